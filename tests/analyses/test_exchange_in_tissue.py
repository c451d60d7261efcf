"""Exchange fits of many voxels, of faint agents, and of tissue."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import csv_rows

QUICK = {"motion": False, "denoiser": "none"}
GRAY = ck.load_spin_system("gray-matter-3t", larmor_mhz=128)
BRAIN = replace(GRAY, pools={name: GRAY.pools[name] for name in ("water", "amide", "mt")})
TRAIN = {"pulse_shape": "gauss", "pulses": 20, "duty_cycle": 0.8}
PPM = np.array([-20, -8, -4, -3.5, -2, -1, -0.4, 0.4, 1, 2, 3, 3.25, 3.5, 3.75, 4, 5, 8])
POOLS = """
water_pool: {t1: 1.82, t2: 0.099}
mt_pool: {f: 0.05, k: 40, dw: 0, t1: 1, t2: 9.1e-6, lineshape: SuperLorentzian}
"""


def test_polynomials_give_the_values_and_errors_of_the_exact_equations():
    rng, count, sequence = np.random.default_rng(0), 400, ck.block_sequence(PPM, 1.5, 1.5, **TRAIN)
    truth = {name: BRAIN.parameters[name] * rng.uniform(0.6, 1.6, count) for name in ("amide_f", "mt_f", "water_t2")}
    known = {"b1_rel": rng.uniform(0.8, 1.2, count), "b0_ppm": rng.uniform(-0.2, 0.2, count)}
    known["b1_rel"][0] = 2.5  # far from all the others
    z = ck.bloch_mcconnell(BRAIN, sequence, vary=truth | known) + rng.normal(0, 0.002, (count, len(PPM)))

    def fitted(rows, **keywords):
        maps = {name: values[rows, None, None] for name, values in known.items()}
        scan = ck.ZSpectra(z[rows, None, None], PPM)
        return ck.fit_exchange(scan, BRAIN, sequence, free=list(truth), known=maps, **keywords)

    fit, exact = fitted(slice(None)), fitted(slice(1, 9), surrogates=None)
    assert len(fit.parts[0].rows) > 0.9 * count and 0 < fit.parts[0].checked_error < 1 / 3
    for name, values in truth.items():
        deviations = (fit.maps[name].ravel() - values) / fit.errors[name].ravel()
        assert abs(deviations.mean()) < 0.25 and 0.7 < deviations.std() < 1.3 and abs(deviations[0]) < 4
        assert (abs(fit.maps[name][1:9] - exact.maps[name]) < 2.5 * fit.errors[name][1:9]).all()
    again = fitted(slice(1, 9), surrogates=fit.surrogates)
    assert again.surrogates == fit.surrogates
    np.testing.assert_allclose(again.maps["mt_f"], fit.maps["mt_f"][1:9], rtol=1e-3)


def test_a_faint_or_absent_agent_has_a_concentration_and_no_rate():
    system = replace(ck.load_spin_system("creatine", larmor_mhz=400), dephased=True).with_values(water_t2=0.2)
    ppm, b1_ut = (values.ravel() for values in np.meshgrid([-5, -3, -2, -1, 1, 1.5, 1.9, 2.3, 3, 5], [0.6, 1.5, 4]))
    millimolar = np.array([0, 2, 30])
    vary = {"creatine_f": millimolar * 4 / 111e3, "creatine_k": [400]}
    z = ck.bloch_mcconnell(system, ck.block_sequence(ppm, b1_ut, 3), vary=vary)
    z = z[:, None, None] + np.random.default_rng(0).normal(0, 0.008, (3, 40, 1, len(ppm)))
    scan = ck.ZSpectra(z, ppm, b1_ut=b1_ut, saturation_s=3, larmor_mhz=400)
    maps = ck.run(scan, pools="creatine", mask=np.ones(scan.grid), b0_correction=False, **QUICK).maps
    found = maps["concentration_creatine"][..., 0]
    assert np.isfinite(found).mean() > 0.97 and np.nanmin(found) < 0
    np.testing.assert_allclose(np.nanmean(found, 1), millimolar, atol=0.25, rtol=0.02)
    assert np.isnan(maps["exchange_rate_creatine"][0]).all() and np.isfinite(maps["exchange_rate_creatine"][2]).all()


def test_a_tables_header_states_its_train_and_mt_gets_a_rate(cli):
    Path("pools.yaml").write_text(POOLS)
    system, powers = ck.load_spin_system("pools.yaml", larmor_mhz=128).with_values(mt_f=0.11, mt_k=25), (0.6, 2, 4)
    train = {"pulse_shape": "spin-lock", "pulses": 10, "pulse_s": 0.1, "larmor_mhz": 128}
    z = [ck.bloch_mcconnell(system, ck.block_sequence(PPM, b1_ut, 1.9, **train)) for b1_ut in powers]
    table = [["Frequency [MHz]", 128], ["Saturation time [s]", 1.9], ["n of pulses", 10], ["Duty cycle", "50%"]]
    table += [["Pulse shape", "SPINLOCK"], [], ["ppm", *(f"{b1_ut} µT" for b1_ut in powers)]]
    with Path("t.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(table + np.column_stack([PPM, *z]).tolist())
    cli("fit t.csv --normalized --no-b0-correction --pools pools.yaml --no-report -o out")
    (row,) = csv_rows(Path("out/fit.csv"))
    assert (float(row["fraction_mt"]), float(row["exchange_rate_mt"])) == pytest.approx((0.11, 25), rel=0.01)


def test_the_lines_of_one_substance_share_a_concentration():
    muscle, ppm = ck.load_spin_system("muscle", larmor_mhz=128), np.linspace(1.3, 3.5, 23)
    sequence = ck.block_sequence(ppm, 0.6, 0.8)
    halved = muscle.with_values(**{f"{pool}_f": muscle.pools[pool].f / 2 for pool in ("pcr", "pcr_2")})
    scan = ck.ZSpectra(ck.bloch_mcconnell(halved, sequence)[None, None, None], ppm)
    fit = ck.fit_exchange(scan, muscle, sequence, free=["pcr_f", "cr_f"])
    assert [fit.concentration_mm(pool)[0].item() for pool in ("pcr", "cr")] == pytest.approx([15, 13], rel=0.01)


def test_a_simulated_scan_carries_its_train_to_the_run(cli):
    cli(
        "simulate spectrum --pools creatine --larmor-mhz 128 --offsets 2,3 --b1-ut 1 -o s --pulse-shape hann",
        *["--pulses", "5", "--pulse-s", "0.1", "--duty-cycle", "0.5"],
    )
    assert {float(row["saturation_s"]) for row in csv_rows(Path("s/spectrum.csv"))} == {0.9}
    cli("simulate brain --slices 1 --offsets -3.5,3.5 --pulse-shape block --pulses 5 --duty-cycle 0.5 -o b")
    scan = ck.load("b/cest.nii.gz")
    assert scan.offsets_ppm.tolist() == [-300, -3.5, 3.5]
    assert (scan.pulse_shape, scan.pulses, scan.duty_cycle, scan.saturation_s) == ("block", 5, 0.5, 3.5)


def test_a_plan_plays_the_train():
    given = {"larmor_mhz": 298, "b1_ut": 0.6, "saturation_s": 2, "snr": 1e4}
    block, train = (
        {row["map"]: row for row in ck.plan("-6:0.5:6", **given, **own)} for own in ({}, TRAIN | {"duty_cycle": 0.3})
    )
    assert {name: row["default"] for name, row in train.items()} == {
        name: row["default"] for name, row in block.items()
    }
    assert 0.2 < train["mtr_ld_noe"]["size"] / block["mtr_ld_noe"]["size"] < 0.7


def test_far_from_water_t2_is_not_fitted_but_taken_from_its_map(tmp_path):
    (tmp_path / "pools.yaml").write_text(POOLS)
    system = ck.load_spin_system(tmp_path / "pools.yaml", larmor_mhz=300)
    ppm, b1_ut = (values.ravel() for values in np.meshgrid([6, 8, 10, 14], [0.5, 1.5, 4]))
    t2_s = np.array([0.03, 0.06])
    z = ck.bloch_mcconnell(system, ck.block_sequence(ppm, b1_ut, 2.5), vary={"water_t2": t2_s, "mt_k": [27]})
    scan = ck.ZSpectra(np.tile(z[:, None, None], (1, 2, 1, 1)), ppm, b1_ut=b1_ut, saturation_s=2.5, larmor_mhz=300)
    given = {"pools": tmp_path / "pools.yaml", "mask": np.ones(scan.grid), "b0_correction": False, **QUICK}
    np.save(tmp_path / "t2.npy", 1000 * t2_s[:, None, None] * np.ones(scan.grid))
    found = ck.run(scan, t2_map=ck.load_t2_map(tmp_path / "t2.npy"), **given)
    np.testing.assert_allclose(found.maps["exchange_rate_mt"], 27, rtol=0.01)
    without = ck.run(scan, **given).steps["exchange fit"]
    assert without.facts["free"] == ["mt_f", "mt_k"] and "give `t2_map`" in " ".join(without.notes)


def test_a_fingerprint_needs_no_file_if_the_scan_states_its_schedule():
    rng, arginine = np.random.default_rng(0), replace(ck.load_spin_system("arginine", larmor_mhz=400), reset=False)
    ppm, stated = (
        np.full(20, 3.0),
        {"b1_ut": rng.uniform(0.3, 5, 20), "saturation_s": 3, "recovery_s": 1, "flip_deg": 60},
    )
    signal = ck.bloch_mcconnell(
        arginine.with_values(arginine_k=200), ck.block_sequence(ppm, **stated), signal="transverse"
    )
    scan = ck.Series(np.tile(500 * signal, (2, 2, 1, 1)), ppm, larmor_mhz=400, **stated)
    maps = ck.run(scan, pools="arginine", fingerprint=True, mask=np.ones(scan.grid), **QUICK).maps
    np.testing.assert_allclose(maps["exchange_rate_arginine"], 200, rtol=0.02)


def test_spectra_that_were_divided_by_a_saturated_frame(tmp_path):
    (tmp_path / "pools.yaml").write_text(POOLS)
    ppm, b1_ut = (values.ravel() for values in np.meshgrid([3, 6, 12, 25, 60], [1, 4]))
    system = ck.load_spin_system(tmp_path / "pools.yaml", larmor_mhz=128).with_values(mt_f=0.12)
    z = ck.bloch_mcconnell(system, ck.block_sequence(ppm, b1_ut, 2)).reshape(2, -1)
    scan = ck.ZSpectra(np.tile((z / z[:, -1:]).ravel(), (2, 2, 1, 1)), ppm, b1_ut=b1_ut, saturation_s=2, larmor_mhz=128)
    maps = ck.run(scan, pools=tmp_path / "pools.yaml", mask=np.ones(scan.grid), b0_correction=False, **QUICK).maps
    np.testing.assert_allclose(maps["fraction_mt"], 0.12, rtol=0.01)
