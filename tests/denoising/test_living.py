"""The default denoiser on scans with artifacts, and what it must never flatten."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import cestkit as ck
from tests.builders import squared_error

DENSE = np.arange(-6, 6.1, 0.25)


@pytest.fixture(scope="module")
def healthy():
    return ck.make_head((70, 86, 1), (2.5, 2.5, 3), lesions=False, seed=3)


def share_kept(series, dip, mask):
    """How much of `dip`, which is taken from the signal, shows in the denoised signal."""
    without, with_dip = (
        ck.denoise(replace(series, data=d), mask=mask).series.data for d in (series.data, series.data - dip)
    )
    return ((without - with_dip) * dip)[mask].sum() / (dip**2)[mask].sum()


def lorentzian(offsets, center, width):
    return 1 / (1 + 4 * (offsets - center) ** 2 / width**2)


def test_artifacts_count_as_noise_and_are_removed(healthy):
    mask, calm, living = healthy.brain, *(healthy.scan(noise=0.005, motion=0, artifacts=a) for a in (0, 1))
    truth = healthy.scan(noise=0, motion=0).series.data
    found, without = (ck.denoise(scan.series, mask=mask) for scan in (living, calm))
    true_noise = (living.series.data - truth).std(-1)
    assert np.median((found.noise / true_noise)[mask]) == pytest.approx(1, abs=0.2)
    assert np.corrcoef(found.noise[mask], true_noise[mask])[0, 1] > 0.7
    assert found.rank <= without.rank + 5
    assert 2 * squared_error(found.series.data, truth, mask) < squared_error(living.series.data, truth, mask)


@pytest.mark.parametrize(
    ("offsets", "center", "width"),
    [(DENSE, -1.5, 0.2), (np.arange(1, 5, 0.1), 2.5, 0.3), (np.arange(-80, 81, 2.0), 50, 6), (DENSE[::4], 3, 0.5)],
)
def test_a_line_in_all_gray_matter_is_not_flattened(healthy, offsets, center, width):
    series = healthy.scan(offsets_ppm=offsets, motion=0, artifacts=0.5).series
    dip = 0.03 * (healthy.m0 * healthy.fractions[..., 1])[..., None] * lorentzian(series.offsets_ppm, center, width)
    assert share_kept(series, dip, healthy.brain) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_line_that_one_offset_samples_is_not_flattened(healthy, seed):
    series = healthy.scan(offsets_ppm=DENSE[::2], motion=0, seed=seed).series
    dip = 0.02 * (healthy.m0 * healthy.fractions[..., 1])[..., None] * lorentzian(series.offsets_ppm, 5, 0.4)
    assert share_kept(series, dip, healthy.brain) > 0.8


@pytest.mark.parametrize(("radius", "height"), [(1.5, 0.08), (3, 0.05), (7, 0.025), (14, 0.02)])
@pytest.mark.parametrize("artifacts", [0, 0.5])
def test_what_stands_out_in_a_region_s_mean_survives(healthy, radius, height, artifacts):
    series = healthy.scan(noise=0.015, motion=0, artifacts=artifacts).series
    x, y, _ = np.indices(series.grid)
    lesion = (np.hypot(x - 23, y - 45) <= radius) & healthy.brain
    height *= 1 + artifacts  # they add to the error of a region's mean
    dip = height * (healthy.m0 * lesion)[..., None] * lorentzian(series.offsets_ppm, 5.3, 1)
    assert share_kept(series, dip, healthy.brain) == pytest.approx(1, abs=0.2)


def test_a_faint_large_lesion_is_not_raised_by_its_own_noise():
    head = ck.make_head((70, 86, 8), (2.5, 2.5, 3), lesions=False, seed=3)
    series = head.scan(noise=0.04, motion=0, seed=1).series
    x, y, _ = np.indices(series.grid)
    lesion = (np.hypot(x - 23, y - 45) <= 7) & head.brain
    dip = 0.012 * (head.m0 * lesion)[..., None] * lorentzian(series.offsets_ppm, 5.3, 1)
    assert share_kept(series, dip, head.brain) == pytest.approx(1, abs=0.15)


def test_m0_is_not_moved_to_suit_a_sweep_that_ends_near_water(healthy):
    gray = healthy.brain & (healthy.fractions[..., 1] > 0.6)
    changes = []
    for seed in range(4):
        series = healthy.scan(offsets_ppm=np.arange(1, 5, 0.1), motion=0, artifacts=0.5, seed=seed).series
        clean = ck.denoise(series, mask=healthy.brain).series.data
        changes.append(np.divide(*(one[gray, 1:].mean() / one[gray, 0].mean() for one in (clean, series.data))))
    assert np.mean(changes) == pytest.approx(1, abs=0.003)  # the regional means of M0 are not given back


def test_a_time_course_keeps_its_step(healthy):
    series = healthy.scan(offsets_ppm=np.r_[DENSE[::2], [1.25] * 30], motion=0).series
    dip = 0.02 * (healthy.m0 * healthy.fractions[..., 1])[..., None] * (np.arange(56) >= 40)
    assert share_kept(series, dip, healthy.brain) > 0.9


def test_mislabeled_offsets_are_not_smoothed_into_a_plausible_spectrum(healthy):
    series = healthy.scan(motion=0).series
    shuffled = replace(series, offsets_ppm=np.r_[-300, np.random.default_rng(0).permutation(series.offsets_ppm[1:])])
    found = ck.denoise(shuffled, mask=healthy.brain)
    assert found.residual[healthy.brain].std() < 1.1 * 0.01 * healthy.m0[healthy.brain].mean()


def test_an_m0_frame_before_the_steady_state_stays_apart(healthy):
    series = healthy.scan(offsets_ppm=np.r_[-300, -300, DENSE], motion=0, artifacts=1).series
    series.data[..., 0] *= 1.1
    clean = ck.denoise(series, mask=healthy.brain).series.data[healthy.brain]
    assert clean[:, 0].mean() / clean[:, 1:3].mean() == pytest.approx(1.1, abs=0.015)


def test_the_amide_map_of_a_measured_brain_is_smooth_in_white_matter(measured):
    scan = loadmat(measured / "brain7t/Example_data.mat", simplify_cells=True)
    series = ck.Series(scan["Mz_stack"], scan["P"]["SEQ"]["w"], m0=scan["M0_stack"])
    white = ndimage.binary_erosion(np.isfinite(scan["B1map"]) & (scan["T1map"] > 900) & (scan["T1map"] < 1550))

    def speckle(**options):
        amide = ck.run(series, brain=True, **options).maps["mtr_ld_amide"][..., 0]
        return np.nanstd(np.diff(amide, axis=0)[white[1:] & white[:-1]])

    assert speckle() < speckle(denoiser="none", m0_drift="voxel") / 3


def test_a_small_lesion_keeps_a_new_line_in_a_measured_mouse(measured):
    scan = loadmat(measured / "mouse_brain/MouseBrain.mat", simplify_cells=True)
    series = ck.Series(scan["zImg"], scan["offs"], m0=scan["m0Img"])
    (peak,) = ck.check_denoising(series, offset_ppm=5.3, diameters_voxels=[5], heights=[0.03], mask=scan["brainMask"])
    assert peak.kept["grouped"] > 0.85
