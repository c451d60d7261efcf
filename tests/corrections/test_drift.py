import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, lorentzian_z

GRID, Z = (40, 40, 1), lorentzian_z(OFFSETS)
M0_TIMES = np.linspace(0, len(OFFSETS) - 1, 6)


def drifting(gain, noise, layout):
    """A series whose saturated frames are exact, and whose six M0 images have noise. `gain` is the drift in all."""
    rng = np.random.default_rng(0)
    density = rng.uniform(800, 1200, (*GRID, 1))
    signal, m0 = (density * (1 + gain[..., None] * t / M0_TIMES[-1]) for t in (np.arange(len(Z)), M0_TIMES))
    m0 = m0 + rng.normal(0, noise, m0.shape)
    if layout == "stack":
        weights = [np.interp(np.arange(len(Z)), M0_TIMES, unit) for unit in np.eye(6)]
        return ck.Series(signal * Z, OFFSETS, m0=m0 @ np.array(weights))
    places = M0_TIMES.astype(int) + np.arange(6) // 5
    return ck.Series(np.insert(signal * Z, places, m0, axis=3), np.insert(OFFSETS, places, -300))


def bumps(z):
    """How much M0's error changes along each spectrum."""
    return (z.data / Z).std(-1)


@pytest.mark.parametrize("layout", ["stack", "frames"])
def test_the_drift_is_corrected_and_its_noise_stays_out(layout):
    gain = np.broadcast_to(np.linspace(-0.08, -0.04, 40)[:, None, None], GRID)
    scan = drifting(gain, 10, layout)
    assert bumps(ck.normalize(scan, m0_drift="voxel")).mean() > 0.005
    assert bumps(ck.normalize(scan)).mean() < 0.0012  # the drift itself is 0.017


def test_a_small_structure_keeps_a_drift_of_its_own():
    gain = np.zeros(GRID)
    gain[18:22, 18:22] = 0.15
    assert bumps(ck.normalize(drifting(gain, 2, "stack")))[18:22, 18:22].max() < 0.004  # uncorrected, 0.04


def test_broken_m0_voxels_harm_no_neighbor():
    scan = drifting(np.full(GRID, -0.05), 0, "stack")
    scan.m0[5, 5, 0, 3], scan.m0[9, 9, 0, 3] = np.nan, 1e30
    others = np.ones(GRID, bool)
    others[[5, 9], [5, 9]] = False
    np.testing.assert_allclose(ck.normalize(scan).data[others], np.tile(Z, (1598, 1)), atol=1e-4)


def test_the_spectra_of_a_table_drift_each_on_their_own():
    m0 = np.random.default_rng(0).uniform(900, 1100, (30, 1, 1, len(Z)))
    np.testing.assert_allclose(ck.normalize(ck.Series(m0 * Z, OFFSETS, m0=m0)).data[:, 0, 0], [Z] * 30, rtol=1e-5)
