import numpy as np
import pytest

import cestkit as ck
from cestkit.corrections.repeats import split_repeats
from tests.builders import OFFSETS, lorentzian_z, uniform

Z = lorentzian_z(OFFSETS)


def test_m0_drift_is_interpolated_in_acquisition_order():
    offsets = np.insert(OFFSETS, [0, 20, len(OFFSETS)], -300)
    signal = np.insert(Z, [0, 20, len(Z)], 1) * np.linspace(1000, 940, len(offsets))
    z = ck.normalize(ck.Series(uniform(signal), offsets))
    np.testing.assert_allclose(z.data, uniform(Z), rtol=1e-5)
    np.testing.assert_array_equal(z.offsets_ppm, OFFSETS)


@pytest.mark.parametrize(("first", "m0"), [(1170, 1000), (1009, 1003)])
def test_a_leading_m0_is_dropped_only_if_it_departs(first, m0):
    z = ck.normalize(ck.Series(uniform(np.r_[first, 1000, 1000, m0 * Z]), np.r_[300, 300, 300, OFFSETS]))
    np.testing.assert_allclose(z.data, uniform(Z), rtol=1e-5)
    assert any("steady state" in note for note in z.notes) == (first == 1170)


@pytest.mark.parametrize("m0", [np.full((6, 5), 500.0), uniform(np.linspace(400, 600, len(Z) + 1))])
def test_a_separate_m0_divides_and_far_frames_stay_out(m0):
    scan = ck.Series(uniform(np.r_[1, Z]) * m0.reshape(6, 5, 1, -1), np.r_[-300, OFFSETS], m0=m0)
    before = scan.data.copy()
    np.testing.assert_allclose(ck.normalize(scan).data, uniform(Z), rtol=1e-5)
    np.testing.assert_array_equal(scan.data, before)


@pytest.mark.parametrize("bad", [0, -3, np.nan, np.inf])
def test_a_bad_m0_spoils_only_its_voxel(bad):
    data = uniform(np.r_[1, Z])
    data[2, 2, 0, 0] = bad
    z = ck.normalize(ck.Series(data, np.r_[-300, OFFSETS]))
    assert np.argwhere(np.isnan(z.data).any(-1)).tolist() == [[2, 2, 0]]


def test_without_m0_the_options_are_named():
    with pytest.raises(ck.CestError, match="`m0` or `m0_frames`, or `normalized=True`"):
        ck.normalize(ck.Series(uniform(Z), OFFSETS))


def test_repeats_are_averaged_and_taken_apart():
    z = ck.ZSpectra(
        uniform(np.r_[Z + 0.01, Z[::-1] - 0.01]), np.r_[OFFSETS, OFFSETS[::-1]], noise=np.full((6, 5), 0.02)
    )
    mean = ck.average_repeats(z)
    np.testing.assert_allclose(mean.data, uniform(Z), atol=1e-6)
    np.testing.assert_allclose(mean.noise, 0.02 / np.sqrt(2), rtol=1e-6)
    np.testing.assert_allclose(split_repeats(z)[1].data, uniform(Z - 0.01), atol=1e-6)


def test_denoised_repeats_are_averaged():
    noise = np.random.default_rng(0).normal(0, 0.01, (30, 30, 1, 2 * len(Z)))
    clean = ck.denoise(ck.ZSpectra(np.r_[Z, Z] + noise, np.r_[OFFSETS, OFFSETS]), method="pca", rank=2).series
    first, second = np.split(clean.data, 2, -1)
    np.testing.assert_allclose(ck.average_repeats(clean).data, (first + second) / 2, atol=1e-6)


def test_b0_correction_moves_the_dips_home():
    x = np.arange(-6, 6.01, 0.1)
    z = ck.ZSpectra(uniform(lorentzian_z(x - 0.3)), x)
    corrected = ck.correct_b0(z, ck.fit_water_line(z)).data[0, 0, 0]
    np.testing.assert_allclose(corrected[5:-5], lorentzian_z(x)[5:-5], atol=0.007)
    amide = (x > 3) & (x < 4.2)
    assert x[corrected.argmin()] == pytest.approx(0, abs=1e-9)
    assert x[amide][corrected[amide].argmin()] == pytest.approx(3.5, abs=0.11)


@pytest.mark.parametrize("nominal", [(0.9, 0.6), (0.5, 1.0, 0.75)])
def test_b1_correction_is_exact_for_a_parabola_through_the_origin(nominal):
    b1 = np.array([0.2, 0.7, 1.0, 1.1, 1.6, np.nan]).reshape(-1, 1, 1)
    found = ck.correct_b1([0.1 * n * b1 - 0.03 * (n * b1) ** 2 for n in nominal], nominal, b1)
    assert found.target_ut == pytest.approx(0.75)
    np.testing.assert_allclose(found.data[1:5], 0.1 * 0.75 - 0.03 * 0.75**2, rtol=1e-5)
    assert np.isnan(found.data[[0, 5]]).all()
    np.testing.assert_array_equal(np.sign(found.extrapolation[1:5].ravel()), [1, 0, 0, -1])


def test_b1_correction_of_spectra_is_linear():
    b1 = np.full((6, 5, 1), 0.9)
    found = ck.correct_b1([uniform(Z - 0.1 * 0.9 * n) for n in (0.6, 0.9)], (0.6, 0.9), b1, target_ut=0.7)
    np.testing.assert_allclose(found.data, uniform(Z - 0.07), atol=1e-6)
