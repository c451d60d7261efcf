from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from tests.builders import raw, squared_error


def gain(scan, clean):
    """The averages that one scan is worth, in Z."""
    noisy, clean = (ck.normalize(s).data if isinstance(s, ck.Series) else s.data for s in (scan.series, clean))
    return squared_error(noisy, scan.z.data, scan.head.brain) / squared_error(clean, scan.z.data, scan.head.brain)


@pytest.mark.parametrize(
    ("slices", "frames", "least"), [(1, 54, 9), (2, 54, 11), (4, 54, 12), (1, 17, 4), (1, 200, 14)]
)
def test_gain_for_thin_slabs_and_any_number_of_offsets_in_any_order(slices, frames, least):
    offsets = np.random.default_rng(0).permutation(np.linspace(-6, 6, frames))
    scan = ck.make_head((104, 128, slices)).scan(offsets_ppm=offsets, motion=0)
    assert gain(scan, ck.denoise(scan.series, mask=scan.head.brain).series) > least


def test_evidence_and_the_outside(scan):
    mask, before = scan.head.brain, scan.series.data.copy()
    found, sigma = ck.denoise(scan.series, mask=mask), 0.01 * scan.head.m0[mask].mean()
    assert np.median(found.noise[mask]) == pytest.approx(sigma, rel=0.05)
    assert found.residual[mask].std() == pytest.approx(sigma, rel=0.1)
    assert gain(scan, found.series) > 4 * gain(
        scan, ck.denoise(ck.normalize(scan.series), method="pca", mask=mask).series
    )
    np.testing.assert_array_equal(found.series.data[~mask], before[~mask])
    np.testing.assert_array_equal(scan.series.data, before)


def test_results_are_repeatable_on_any_number_of_threads(scan):
    with ck.threads(1):
        one = ck.denoise(scan.series, mask=scan.head.brain).series.data
    with ck.threads(3):
        np.testing.assert_array_equal(ck.denoise(scan.series, mask=scan.head.brain).series.data, one)


def test_normalized_input_and_no_mask(scan):
    assert gain(scan, ck.denoise(ck.normalize(scan.series), mask=scan.head.brain).series) > 8
    assert gain(scan, ck.denoise(scan.series).series) > 9


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_does_not_matter(scan, scale):
    plain, scaled = (
        ck.denoise(replace(scan.series, data=scan.series.data * s), mask=scan.head.brain) for s in (1, scale)
    )
    assert scaled.rank == plain.rank
    assert squared_error(scaled.series.data / scale, plain.series.data, scan.head.brain) ** 0.5 < 0.1 * np.nanmedian(
        plain.noise
    )


def test_the_rician_floor_is_removed_from_magnitudes_only(head):
    scan, mask = head.scan(noise=0.05, motion=0), head.brain
    dip = scan.z.data < 0.03
    dip &= mask[..., None]
    assert (ck.normalize(scan.series).data - scan.z.data)[dip].mean() > 0.04
    assert abs((ck.normalize(ck.denoise(scan.series, mask=mask).series).data - scan.z.data)[dip].mean()) < 0.01
    signed = scan.z.data + np.random.default_rng(0).normal(0, 0.05, scan.z.data.shape)
    for data in (ck.ZSpectra(signed, scan.z.offsets_ppm), ck.Series(signed, scan.z.offsets_ppm)):
        assert abs((ck.denoise(data, mask=mask).series.data - scan.z.data)[dip].mean()) < 0.004


def test_complex_data_keeps_its_phase(scan):
    rng, mask = np.random.default_rng(0), scan.head.brain
    truth = raw(scan.z.data, scan.head.m0[..., None]) * np.exp(1j * rng.uniform(-3, 3, (104, 128, 1, 1)))
    noisy = truth + rng.normal(0, 8, truth.shape) + 1j * rng.normal(0, 8, truth.shape)
    found = ck.denoise(ck.Series(noisy, scan.series.offsets_ppm), mask=mask).series.data
    assert squared_error(noisy, truth, mask) > 12 * squared_error(found, truth, mask)


def test_noise_that_varies_and_is_correlated(scan):
    mask, truth = scan.head.brain, raw(scan.z.data, scan.head.m0[..., None]) + 200
    noise = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=truth.shape), 0.6, axis=1)
    level = np.linspace(4, 16, 104)[:, None, None]
    noisy = truth + noise / noise.std() * level[..., None]
    found = ck.denoise(ck.Series(noisy, scan.series.offsets_ppm), mask=mask)
    assert squared_error(noisy, truth, mask) > 6 * squared_error(found.series.data, truth, mask)
    np.testing.assert_allclose(np.percentile((found.noise / level)[mask], [5, 95]), 1, atol=0.1)


def test_series_help_each_other_whatever_their_gain(head, scan):
    other = head.scan(0.9, motion=0, seed=1).series
    joint = ck.denoise_jointly([scan.series, replace(other, data=3 * other.data)], mask=head.brain)
    assert gain(scan, joint[0].series) > gain(scan, ck.denoise(scan.series, mask=head.brain).series)
    assert np.nanmedian(joint[1].noise / joint[0].noise) == pytest.approx(3, rel=0.1)


def test_an_interpolated_m0_stack_keeps_its_noise_out_of_z_and_of_the_estimates(scan):
    head, offsets, drift = scan.head, scan.z.offsets_ppm, np.linspace(1, 0.94, 54, dtype=np.float32)
    sigma, rng = 0.01 * head.m0[head.brain].mean(), np.random.default_rng(0)
    signal = abs(scan.z.data * head.m0[..., None] * drift + rng.normal(0, sigma, scan.z.data.shape))
    measured = head.m0[..., None] * drift[[0, -1]] + rng.normal(0, sigma, (*head.m0.shape, 2))
    stack = measured @ [np.linspace(1, 0, 54), np.linspace(0, 1, 54)]
    without, found = (ck.denoise(ck.Series(signal, offsets, m0=m0), mask=head.brain) for m0 in (None, stack))
    assert abs(found.rank - without.rank) <= 1
    assert np.nanmedian(found.noise) == pytest.approx(sigma, rel=0.05)
    away = abs(offsets) > 1
    error = squared_error(ck.normalize(found.series).data[..., away], scan.z.data[..., away], head.brain)
    assert error**0.5 < 0.004  # the mean of the two M0 images alone would leave 0.006


def test_broken_voxels_and_degenerate_frames_harm_nothing(scan):
    data, mask = scan.series.data.copy(), scan.head.brain.copy()
    data[50, 30, 0, 4], data[50, 40, 0, 9], data[50, 50, 0, 2] = np.nan, np.inf, 1e30
    data[..., 1], data[..., 3] = 700, data[..., 4]
    found = ck.denoise(replace(scan.series, data=data), mask=mask)
    mask[50, [30, 40, 50]] = False
    truth = raw(scan.z.data, scan.head.m0[..., None])
    assert squared_error(data[..., 5:], truth[..., 5:], mask) > 5 * squared_error(
        found.series.data[..., 5:], truth[..., 5:], mask
    )
    assert found.rank < 30
    np.testing.assert_allclose(found.series.data[mask][:, 1], 700, rtol=1e-3)
    np.testing.assert_array_equal(found.series.data[~mask], data[~mask])


def test_noise_free_input_comes_back(head):
    series = head.scan(noise=0, motion=0).series
    np.testing.assert_allclose(ck.denoise(series, mask=head.brain).series.data, series.data, atol=0.5)
    flat = ck.Series(
        np.tile(series.data[50, 30], (20, 20, 1, 1)) * np.linspace(1, 2, 20)[:, None, None, None], series.offsets_ppm
    )
    np.testing.assert_allclose(ck.denoise(flat).series.data, flat.data, atol=0.05)


@pytest.mark.parametrize("part", [np.s_[50:55, 50:55], np.s_[..., :3], np.s_[..., :7]])
def test_too_little_data_is_refused(scan, part):
    data = scan.series.data[part]
    with pytest.raises(ck.UnsupportedError, match="too few"):
        ck.denoise(ck.Series(data, scan.series.offsets_ppm[: data.shape[3]]))


def test_bad_options_are_refused(scan):
    for options, message in (
        ({"mask": np.zeros((104, 128))}, "empty"),
        ({"rank": 3}, "pca"),
        ({"method": "nlm"}, "grouped"),
    ):
        with pytest.raises(ck.CestError, match=message):
            ck.denoise(scan.series, **options)


def test_the_check_shows_that_pca_loses_a_small_peak_which_the_default_keeps(scan):
    faint, clear = ck.check_denoising(
        scan.series, offset_ppm=5.3, diameters_voxels=[3], heights=[0.002, 0.06], sites=2, mask=scan.head.brain
    )
    assert clear.voxels == 9
    assert clear.kept["grouped"] > 0.8 > 0.4 > clear.kept["pca"]
    assert faint.kept["grouped"] < 0.5


def test_the_check_plants_a_faint_wide_lesion_unasked():
    scan = ck.make_head((52, 64, 1), (3.4, 3.4, 3)).scan(motion=0)
    peaks = ck.check_denoising(scan.series, sites=1, mask=scan.head.brain)
    (faint,) = (peak for peak in peaks if peak.voxels > 80 and peak.height <= 0.003)
    assert faint.kept["grouped"] > 0.78 > 0.5 > faint.kept["pca"]
