"""Each set of spectra is analyzed with the B1 that it really has. pH shows that, as it holds for one B1 only."""

from dataclasses import replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.data.table import SpectrumTable

OFFSETS = np.r_[-12, -10, -8, -6, np.arange(-3, 8.01, 0.25), 9, 10, 12]
PROTOCOL = {"larmor_mhz": 300.0, "saturation_s": 6.0}
CALIBRATED_UT, TRUE_PH = 2.0, 6.9
CURVE_MISS = 0.06  # the peaks' share levels off above pH 7.1, so the calibration's parabola is 0.05 too high at 6.9
IS_WEAK = np.indices((8, 6, 1))[0] >= 4
B1_REL = np.where(IS_WEAK, 0.8, 1.0)


def iopamidol(ph, b1_ut, b1_rel=1.0):
    """(sample, 1, offset), with base-catalyzed exchange."""
    ph, b1_rel = np.broadcast_arrays(ph, b1_rel)
    system = replace(ck.load_spin_system("iopamidol"), larmor_mhz=300.0)
    low, high = (min(system.pools, key=lambda name, x=x: abs(system.pools[name].dw - x)) for x in (4.2, 5.5))
    vary = {f"{low}_k": 600 * 10 ** (ph - 7), f"{high}_k": 2400 * 10 ** (ph - 7), "b1_rel": b1_rel}
    z = ck.bloch_mcconnell(system, ck.block_sequence(OFFSETS, b1_ut, 6.0), vary=vary)
    return (z + np.random.default_rng(0).normal(0, 3e-4, z.shape))[:, None]


def phantom(b1_ut):
    z = iopamidol(TRUE_PH, b1_ut, B1_REL.ravel()).reshape(*B1_REL.shape, -1)
    return ck.ZSpectra(z, OFFSETS, b1_ut=b1_ut, **PROTOCOL)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    known, path = np.arange(6.2, 7.45, 0.15).round(2), tmp_path_factory.mktemp("ph") / "calibration.json"
    z = ck.ZSpectra(iopamidol(known, CALIBRATED_UT), OFFSETS, b1_ut=CALIBRATED_UT, **PROTOCOL)
    ck.calibrate_ph(SpectrumTable(z, {"pH": tuple(map(str, known))})).calibration.write(path)
    return {"analysis": "ph", "ph_calibration": path, "b1_map": B1_REL, "motion": False, "denoiser": "none"}


def test_the_mean_spectrum_of_a_region_has_the_b1_of_its_voxels(options):
    results = ck.run(phantom(CALIBRATED_UT), rois=1 + IS_WEAK, **options)
    right, weak = (row for row in ck.region_table(results) if row["source"] == "rois" and row["map"] == "ph")
    assert right["measured"] == pytest.approx(TRUE_PH, abs=CURVE_MISS)
    assert weak["count"] == 0 and weak["measured"] is None


def test_spectra_that_were_corrected_for_b1_have_the_target_everywhere(options):
    results = ck.run([phantom(2.0), phantom(2.6)], b1_on="z", b1_target_ut=CALIBRATED_UT, **options)
    np.testing.assert_allclose(results.maps["ph"], TRUE_PH, atol=CURVE_MISS)
    assert np.isfinite(results.maps["ph_se"]).all()
