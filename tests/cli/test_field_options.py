"""The options for field maps and calibration scans, through the command, on spectra made from formulas."""

from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, POOLS, lorentzian_z, nifti, raw, save_nifti, uniform

GRID, LARMOR_MHZ = (6, 5, 1), 300
B0_PPM = np.linspace(-0.3, 0.3, 30).reshape(GRID)


def write_scan(name, z, offsets=OFFSETS, **keywords):
    ck.write_series(name, ck.Series(raw(z), np.r_[-300, offsets], np.eye(4), larmor_mhz=LARMOR_MHZ, **keywords))


def run(cli, options):
    cli(f"run {options} -o out --overwrite --no-report")
    return lambda name: nifti(f"out/{name}.nii.gz")


@pytest.mark.parametrize("field", ["--b0-map b0.nii --b0-unit hz", "--wassr wassr.nii --wassr-offsets=-1:0.05:1"])
def test_b0_from_a_map_or_wassr_corrects_a_scan_without_a_dip(cli, field):
    x, near = np.r_[-4.5:-2.4:0.25, 2.5:4.6:0.25], np.linspace(-1, 1, 41)
    write_scan("cest.nii", lorentzian_z(x - B0_PPM[..., None]), x)
    save_nifti("b0.nii", B0_PPM * LARMOR_MHZ)
    save_nifti("wassr.nii", 500 * lorentzian_z(near - B0_PPM[..., None], {"water": (0.8, 0.3, 0)}))
    read = run(cli, f"cest.nii {field}")
    np.testing.assert_allclose(read("b0"), B0_PPM, atol=1e-3)
    np.testing.assert_allclose(read("mtr_asym"), lorentzian_z(-3.5) - lorentzian_z(3.5), atol=1e-3)
    assert np.ptp(run(cli, "cest.nii")("mtr_asym")) > 0.01


def test_z_lab_measured_sees_what_the_fit_smooths_over(cli):
    write_scan("cest.nii", uniform(lorentzian_z(OFFSETS) - 0.01 * (OFFSETS == -3.5)))
    fitted, measured = (
        run(cli, f"cest.nii --no-b0-correction --z-lab {z}")("mtr_ld_noe") for z in ("fitted", "measured")
    )
    true = 1 - lorentzian_z(-3.5, {"noe": POOLS["noe"]})
    np.testing.assert_allclose(measured, true + 0.01, atol=0.002)
    np.testing.assert_allclose(fitted, true, atol=0.003)


def test_the_b1_target_is_where_the_maps_are_taken(cli):
    for b1_ut in (0.5, 1):
        write_scan(
            f"{b1_ut}.nii", uniform(lorentzian_z(OFFSETS, POOLS | {"amide": (0.04 * b1_ut, 1, 3.5)})), b1_ut=b1_ut
        )
    save_nifti("b1.nii", np.full(GRID, 0.8))
    read = run(cli, "0.5.nii 1.nii --b1-map b1.nii --b1-target-ut 0.96")
    np.testing.assert_allclose(read("mtr_ld_amide"), 0.04 * 0.96 / 0.8, atol=3e-4)
    np.testing.assert_allclose(read("b1_extrapolation"), 0.2, atol=1e-5)


def test_a_t1_series_gives_t1_and_arex(cli):
    delays, t1_s = np.array([0.1, 0.3, 0.7, 1.5, 3, 6]), 1.5 + B0_PPM
    write_scan("cest.nii", uniform(lorentzian_z(OFFSETS)))
    save_nifti("t1.nii", 800 * abs(1 - 2 * np.exp(-delays / t1_s[..., None])))
    np.savetxt("delays.txt", delays)
    read = run(cli, "cest.nii --t1-series t1.nii --t1-delays-s delays.txt")
    np.testing.assert_allclose(read("t1"), t1_s, rtol=1e-3)
    label = lorentzian_z(3.5)
    np.testing.assert_allclose(read("arex_amide"), (1 / label - 1 / (label + 0.04)) / t1_s, rtol=0.01)


def test_only_the_named_analyses_run(cli):
    write_scan("cest.nii", uniform(lorentzian_z(OFFSETS)))
    run(cli, "cest.nii --analysis Asymmetry")
    assert Path("out/mtr_asym.nii.gz").exists() and not Path("out/fit").exists()
    assert "lorentzian" in cli("run cest.nii -o other --analysis gaussian", fails=True)
