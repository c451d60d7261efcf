"""An analysis that the rest of the code has never heard of gets all that the built-in ones get."""

from dataclasses import dataclass

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses import registry
from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.spectra import Spectra
from cestkit.data.curves import Curve
from cestkit.data.maps import Map, Quantity
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.undenoised import without_denoising
from cestkit.report.formula import formula_of
from tests.builders import OFFSETS, csv_rows, lorentzian_z, nifti, uniform

DEPTH = Quantity("depth_{pool}", "Depth {pool}", "fraction")
ERROR = 0.01


@dataclass(frozen=True)
class Depth(Analysis):
    """1 - Z at 5 ppm and at water."""

    name, title, quantities, by_default = "depth", "depth", (DEPTH,), True

    @classmethod
    def plan(cls, spectra, options):
        return cls()

    def run(self, spectra):
        z = spectra.corrected
        depths = {pool: 1 - z.data[..., abs(z.offsets_ppm - x).argmin()] for pool, x in (("far", 5), ("dip", 0))}
        maps = [Map(DEPTH, values, pool, np.full_like(values, ERROR)) for pool, values in depths.items()]
        return Findings(maps=maps, methods="Depths were read.")


class Frames(Depth):
    """The number of frames that it was given."""

    name, title, across_levels = "frames", "frames", True

    def run(self, spectra):
        count = np.where(spectra.mask, len(spectra.z.frame_table), np.nan)
        return Findings(maps=[Map(Quantity("frames", "Frames", "count"), count / 1000)])


@pytest.fixture(autouse=True)
def only_these(monkeypatch):
    monkeypatch.setattr(registry, "ANALYSES", (Depth, Frames))


def level(b1_ut):
    return ck.ZSpectra(uniform(lorentzian_z(OFFSETS, {"water": (0.8, 2 * b1_ut, 0)})), OFFSETS, b1_ut=b1_ut)


def test_errors_are_corrected_for_b1(tmp_path):
    results = ck.run([level(1), level(2), level(2)], b1_map=np.ones((6, 5)), b0_correction=False)
    ck.save(results, tmp_path, report=False)
    weights = np.array([0.5 * 1.5 / 1, 0.5 * 1.5 / 2])  # of a parabola through the origin, at 1.5 between 1 and 2
    np.testing.assert_allclose(nifti(tmp_path / "depth_far.nii.gz"), weights @ [0.8 / 26, 0.8 / 7.25], rtol=1e-5)
    errors = [one.maps["depth_far_se"][0, 0, 0] for one in results.levels]
    # The errors of each level and of the corrected map are each scaled by their own scatter in a few noisy copies.
    np.testing.assert_allclose(nifti(tmp_path / "depth_far_se.nii.gz"), np.linalg.norm(weights * errors), rtol=0.1)
    np.testing.assert_allclose(results.maps["frames"], 3 * len(OFFSETS) / 1000)
    assert {"depth_far", "frames"} <= {row["map"] for row in csv_rows(tmp_path / "rois.csv")}


def test_each_row_of_a_table_gets_its_values_and_errors():
    spectra = np.array([lorentzian_z(OFFSETS, {"water": (depth, 1, 0)}) for depth in (0.4, 0.8)])
    shallow, deep = ck.fit_tables(SpectrumTable(ck.ZSpectra(spectra[:, None], OFFSETS), {}), b0_correction=False).rows
    assert (shallow["depth_dip"], shallow["depth_dip_se"]) == pytest.approx((0.4, ERROR))
    assert (deep["depth_dip"], deep["note"]) == (pytest.approx(0.8), "")


def test_region_means_and_undenoised_spectra_get_the_same_analyses(small_scan):
    results = ck.run(small_scan.series, rois=small_scan.head.lesions, b0_correction=False)
    (only,) = results.levels
    measured = 1 - only.measured.data[..., abs(only.z.offsets_ppm - 5).argmin()]
    plain = without_denoising(results).typed_maps
    assert list(plain) == ["depth_far", "depth_dip"]
    lean = results.maps["fat"] == 0
    np.testing.assert_array_equal(plain["depth_far"].values[lean], measured[lean])
    regions = [region.voxels for region in results.regions if len(region.voxels)]
    means = only.maps_from(Spectra(only.measured, results.mask).means(regions))["depth_far"]
    np.testing.assert_allclose(means.values.ravel(), [measured.take(voxels).mean() for voxels in regions], atol=1e-6)


def test_a_curve_becomes_a_formula_or_says_why_not():
    curve = Curve("decay", lambda x, p: np.exp(-x / p["t"]) + 1, {})
    assert formula_of(curve, {"t": 3}) == ["add", ["exp", ["divide", ["negative", "offset"], {"column": 3}]], 1.0]
    with pytest.raises(TypeError, match="branch"):
        formula_of(Curve("step", lambda x, p: 1 if x > 0 else 0, {}), {})
