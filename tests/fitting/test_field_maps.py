import numpy as np
import pytest

import cestkit as ck
from tests.builders import lorentzian_z, raw, uniform


def test_water_line_on_the_simulated_brain(scan):
    found = ck.fit_water_line(scan.z, mask=scan.head.brain)
    assert abs(found - scan.head.b0_ppm)[scan.head.tissue > 1].max() < 0.01


def test_wassr_finds_the_center_of_symmetry_of_a_line_that_is_no_lorentzian():
    x, centers = np.linspace(-1, 1, 41), np.linspace(-0.4, 0.4, 30).reshape(6, 5, 1, 1)
    found = ck.fit_water_line(ck.Series(500 * (1 - 0.7 * np.exp(-((x - centers) ** 2) / 0.03)), x))
    np.testing.assert_allclose(found, centers[..., 0], atol=0.003)


def test_fat_and_flat_spectra_get_no_b0():
    x = np.arange(-6, 6.1, 0.25)
    data = uniform(lorentzian_z(x))
    data[0, 0], data[0, 1] = lorentzian_z(x, {"fat": (0.9, 1.5, -3.4)}), 1
    assert np.argwhere(np.isnan(ck.fit_water_line(ck.ZSpectra(data, x))))[:, 1].tolist() == [0, 1]
    with pytest.raises(ck.UnsupportedError, match="no water dip"):
        ck.fit_water_line(ck.ZSpectra(uniform(np.ones(len(x))), x))


@pytest.mark.parametrize(("larmor_mhz", "reach"), [(123.2, 2.0), (298.0, 1.5)])
def test_wasabi_against_a_rotating_spin(larmor_mhz, reach):
    """The signal is the z component after a rotation about the effective field."""
    from scipy.spatial.transform import Rotation

    x, (b1, b0) = np.linspace(-reach, reach, 31), np.meshgrid(np.linspace(0.5, 1.5, 15), np.linspace(-0.9, 0.9, 13))
    field_hz = np.stack(np.broadcast_arrays(42.5764 * 3.7 * b1[..., None], 0, (x - b0[..., None]) * larmor_mhz), -1)
    z = abs(Rotation.from_rotvec(2 * np.pi * 0.005 * field_hz.reshape(-1, 3)).apply([0, 0, 0.9])[:, 2]).reshape(
        13, 15, 31
    )
    z += np.random.default_rng(0).normal(0, 0.005, z.shape)
    fit = ck.fit_wasabi(ck.Series(raw(z), np.r_[-300, x], larmor_mhz=larmor_mhz, b1_ut=3.7, pulse_s=0.005))
    np.testing.assert_allclose(fit.b1_rel[..., 0], b1, atol=0.02)
    np.testing.assert_allclose(fit.b0_ppm[..., 0], b0, atol=0.01)


def test_wasabi_names_what_it_lacks():
    with pytest.raises(ck.CestError, match="`wasabi_b1_ut` and `wasabi_tp_s`"):
        ck.fit_wasabi(ck.Series(np.ones((2, 2, 9)), np.arange(9), larmor_mhz=123))


def test_wasabi_on_the_measured_phantom(siemens):
    scan = ck.load(siemens / "wasabi", offsets=siemens / "wasabi.seq")
    fit = ck.fit_wasabi(scan, mask=ck.foreground(scan))
    b1_ut = 3.7 * fit.b1_rel[:, ::-1, 1].T  # as DICOM rows and columns
    for (row, column), expected in {(72, 92): 3.58, (110, 120): 4.14, (146, 96): 3.81}.items():
        assert b1_ut[row - 2 : row + 3, column - 2 : column + 3].mean() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("swing", [1.0, 1.9], ids=["saturation", "inversion"])
def test_t1_from_magnitudes(swing):
    delays, t1 = np.geomspace(0.05, 10, 14), np.linspace(0.3, 4.2, 30).reshape(6, 5, 1)
    signal = abs(
        700 * (1 - swing * np.exp(-delays / t1[..., None])) + np.random.default_rng(0).normal(0, 1, (6, 5, 1, 14))
    )
    np.testing.assert_allclose(ck.fit_t1(ck.RecoverySeries(signal, delays)), t1, rtol=0.02)
    with pytest.raises(ck.CestError, match="seconds"):
        ck.RecoverySeries(signal, 1000 * delays)
    with pytest.raises(ck.CestError, match="order"):
        ck.fit_t1(ck.RecoverySeries(1 - np.exp(-delays / t1[..., None]), delays[::-1]))
