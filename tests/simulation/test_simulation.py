import numpy as np
import pytest
from scipy.linalg import expm

import cestkit as ck
from cestkit.simulation.saturation import Solute, z_spectrum


def bloch_mcconnell(offset_hz, nutation_hz, r1, r2, solute, fraction, larmor_mhz, duration_s):
    """Two pools of three components each, and a constant for the recovery."""
    matrix, w1 = np.zeros((7, 7)), 2 * np.pi * nutation_hz
    for start, shift, transverse, size in ((0, 0, r2, 1), (3, solute.shift_ppm * larmor_mhz, solute.r2_hz, fraction)):
        w = 2 * np.pi * (offset_hz - shift)
        matrix[start : start + 3, start : start + 3] = [[-transverse, -w, 0], [w, -transverse, w1], [0, -w1, -r1]]
        matrix[start + 2, 6] = r1 * size
    matrix[:6, :6] += np.kron(solute.exchange_hz * np.array([[-fraction, 1], [fraction, -1]]), np.eye(3))
    return (expm(matrix * duration_s) @ [0, 0, 1, 0, 0, fraction, 1])[2]


@pytest.mark.parametrize("solute", [Solute(3.5, 45, 260), Solute(2.0, 800, 80)])
def test_spectra_match_the_bloch_mcconnell_equations(solute):
    offsets_hz = np.arange(-5, 5.1, 0.25) * 298
    expected = [bloch_mcconnell(x, 30, 0.6, 20, solute, 1e-3, 298, 3.5) for x in offsets_hz]
    found = z_spectrum(offsets_hz, np.array(30.0), np.array(0.6), np.array(20.0), [(solute, np.array(1e-3))], 298, 3.5)
    np.testing.assert_allclose(found, expected, atol=0.008)


def test_the_brain_has_rician_noise_lesions_and_its_dip_at_b0(scan):
    head = scan.head
    sigma = 0.01 * head.m0[head.brain].mean()
    assert scan.series.data[head.m0 == 0].mean() == pytest.approx(sigma * np.sqrt(np.pi / 2), rel=0.01)
    fine = np.arange(-1, 1, 0.01)
    np.testing.assert_allclose(
        fine[head.z(offsets_ppm=fine).data[head.brain].argmin(1)], head.b0_ppm[head.brain], atol=0.011
    )
    asymmetry = ck.mtr_asym(head.z(fields=False))
    assert asymmetry[head.lesions == 1].mean() > asymmetry[(head.tissue == 3) & (head.lesions == 0)].mean() + 0.02


def test_a_seed_repeats_its_scan():
    one, again, other = (ck.simulate_brain(slices=1, seed=seed).series.data for seed in (3, 3, 4))
    assert np.array_equal(one, again) and not np.array_equal(one, other)


def test_the_xenon_signal_follows_equation_7():
    few, full = (ck.simulate_xenon(lines=lines) for lines in (22, 64))
    assert few.truth[few.outer][:, 0].mean() == pytest.approx(1 / np.sqrt(22), rel=0.02)
    np.testing.assert_allclose(few.truth, full.truth * np.sqrt(64 / 22), atol=1e-6)
