"""Faint contrast in a region of 100 voxels survives denoising, in every kind of scan."""

from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.denoising.region import Region
from cestkit.denoising.regional_means import restore_regional_means

DENSE = np.arange(-6, 6.1, 0.2)
FAINT = 0.003
"""A tenth of amide."""


@pytest.fixture(scope="module")
def healthy():
    return ck.make_head((70, 86, 1), (2.5, 2.5, 3), lesions=False, seed=3)


def ball(grid, center=(23.2, 45.3, 0), voxels=100):
    distance = np.linalg.norm(np.moveaxis(np.indices(grid), 0, -1) - center, axis=-1)
    return distance < np.sort(distance, None)[voxels]


def lorentzian(offsets, center, width):
    return 1 / (1 + 4 * (offsets - center) ** 2 / width**2)


def share_kept(series, dip, mask=None):
    without, with_dip = (
        ck.denoise(replace(series, data=data), mask=mask).series.data for data in (series.data, series.data - dip)
    )
    return ((without - with_dip) * dip).sum() / (dip**2).sum()


@pytest.mark.parametrize(("grid", "least"), [((64, 64, 1), 0.78), ((64, 64, 2), 0.78), ((40, 40, 30), 0.66)])
@pytest.mark.parametrize("unit", [np.float32(1), np.complex64(0.6 + 0.8j)])
def test_a_region_comes_back_from_nothing_and_little_noise_with_it(grid, least, unit):
    region, inside = Region.of(np.ones(grid, bool), None), ball(grid, np.subtract(grid, 0.7) / 2).ravel()
    noise = np.random.default_rng(0).standard_normal((inside.size, 20), np.float32)
    measured = unit * np.c_[inside, noise].astype(np.float32)
    clean = np.zeros_like(measured)
    moments = restore_regional_means(measured, clean, region)
    assert least < (clean[inside, 0].mean() / unit).real < 1
    assert np.mean(abs(clean[:, 1:]) ** 2) < 0.03
    np.testing.assert_allclose(moments, clean.conj().T @ clean / len(clean), atol=1e-5)


@pytest.mark.parametrize(
    ("offsets", "center", "width"),
    [(DENSE, 3.5, 1), (DENSE, 2, 0.2), (DENSE[::3], 3, 1), (np.arange(-80, 81, 2.0), 50, 6), (DENSE, 0, 40)],
    ids=["amide", "narrow", "sparse", "paraCEST", "MT"],
)
def test_a_faint_line_in_a_slice(healthy, offsets, center, width):
    series = healthy.scan(offsets_ppm=offsets, motion=0, artifacts=0.5).series
    dip = FAINT * (healthy.m0 * ball(series.grid))[..., None] * lorentzian(series.offsets_ppm, center, width)
    assert share_kept(series, dip, healthy.brain) == pytest.approx(1, abs=0.22)


@pytest.mark.parametrize(
    ("offsets", "center", "width"), [(DENSE, 3.5, 1), (np.arange(-80, 81, 4.0), 50, 10)], ids=["amide", "paraCEST"]
)
def test_a_faint_line_in_a_volume(offsets, center, width):
    head = ck.make_head((40, 48, 10), (4, 4, 4), lesions=False, seed=3)
    series = head.scan(offsets_ppm=offsets, motion=0).series
    lesion = ball(series.grid, (13.2, 25.3, 4.6))
    dip = FAINT * (head.m0 * lesion)[..., None] * lorentzian(series.offsets_ppm, center, width)
    assert share_kept(series, dip, head.brain) == pytest.approx(1, abs=0.36)


@pytest.mark.parametrize("offsets", [[1.2], np.arange(-3, 3.1, 0.25)], ids=["one offset", "spectra"])
def test_a_faint_uptake_in_a_time_course(healthy, offsets):
    series = healthy.scan(offsets_ppm=np.resize(offsets, 75), noise=0.015, motion=0).series
    uptake = np.clip(np.arange(-25, 51) / 25, 0, 1) * lorentzian(series.offsets_ppm, 1.2, 1.5)
    dip = FAINT * (healthy.m0 * ball(series.grid))[..., None] * uptake
    assert share_kept(series, dip, healthy.brain) == pytest.approx(1, abs=0.22)


def test_a_faint_change_from_a_scan_before(healthy):
    before, later = (healthy.scan(motion=0, seed=seed).series for seed in range(2))
    lesion = ball(later.grid)
    dip = FAINT * (healthy.m0 * lesion)[..., None] * lorentzian(later.offsets_ppm, 4.2, 1)

    def change(data, **options):
        options |= {"before": before, "mask": healthy.brain, "motion": False, "analysis": "change", "change_ppm": 4.2}
        return ck.run(replace(later, data=data), **options).maps["change_4.2ppm"][lesion].mean()

    seen, true = (
        change(later.data - dip, denoiser=one) - change(later.data, denoiser=one) for one in ("grouped", "none")
    )
    assert abs(true) == pytest.approx(FAINT, rel=0.2)
    assert seen / true == pytest.approx(1, abs=0.22)


def test_a_faint_cage_in_xenon():
    offsets, grid, rng = np.r_[-300, np.linspace(-150, -110, 41)], (48, 48, 1), np.random.default_rng(0)
    vessel, tube, faint = ball(grid, (24, 24, 0), 1400), ball(grid, (32, 26, 0), 80), ball(grid, (16, 22, 0))
    signal = vessel[..., None] * (1 - 0.6 * tube[..., None] * lorentzian(offsets, -132, 4))
    series = ck.Series(abs(signal + rng.normal(0, 0.08, (*signal.shape, 2)) @ [1, 1j]), offsets, nucleus="129Xe")
    assert share_kept(series, 0.02 * faint[..., None] * lorentzian(offsets, -120, 3)) == pytest.approx(1, abs=0.22)


def test_the_mean_spectrum_of_the_mask_stays_even_with_sparse_offsets(healthy):
    series = healthy.scan(offsets_ppm=np.linspace(-6, 6, 25), noise=0.005, motion=0, artifacts=1).series
    removed = ck.denoise(series, mask=healthy.brain).residual[healthy.brain].mean(0)
    assert abs(removed[abs(series.offsets_ppm) > 1.5]).max() < 1e-4 * healthy.m0[healthy.brain].mean()
