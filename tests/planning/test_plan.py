"""What `plan` foretells, against runs on simulated scans and against closed forms."""

from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from tests.builders import OFFSETS, csv_rows, with_rician_noise
from tests.pulseq_files import spectrum_protocol

BLOCK = {"larmor_mhz": 298, "b1_ut": 0.6, "saturation_s": 2}


def by_map(rows):
    return {row["map"]: row for row in rows}


@pytest.mark.parametrize(("tissue", "mhz", "b1_ut"), [("white-matter-7t", 298, 0.8), ("tumor", 128, 2)])
def test_a_run_gives_the_maps_sizes_and_errors_that_were_foretold(tissue, mhz, b1_ut):
    protocol = {"larmor_mhz": mhz, "b1_ut": b1_ut, "saturation_s": 2}
    rows = by_map(ck.plan(OFFSETS, pools=tissue, snr=300, **protocol))
    z = ck.bloch_mcconnell(ck.load_spin_system(tissue, larmor_mhz=mhz), ck.block_sequence(OFFSETS, b1_ut, 2))
    images = with_rician_noise(np.tile(np.r_[1, z], (30, 30, 1, 1)), 1 / 300, seed=1)
    scan = ck.Series(images, np.r_[-300, OFFSETS], **protocol)
    maps = ck.run(scan, mask=np.ones((30, 30)), motion=False, denoiser="none").maps
    written = {name for name in maps if not name.endswith("_se")} - {"b0"}
    assert written == {name for name, row in rows.items() if row["default"]} and len(written) > 4
    for name in written:
        assert rows[name]["error"] == pytest.approx(maps[name].std(), rel=0.15)
        assert rows[name]["size"] == pytest.approx(maps[name].mean(), abs=0.25 * rows[name]["error"])
    assert all(row["reason"] for row in rows.values() if not row["default"])


def test_a_pair_of_offsets_has_the_closed_form():
    rows = by_map(ck.plan([-3.5, 3.5], larmor_mhz=128, b1_ut=2, saturation_s=2, snr=200))
    row = rows["mtr_asym"]
    assert row["error"] == pytest.approx(np.sqrt(2) / 200, rel=0.1)
    assert row["voxels"] == np.ceil(2 * (2.8 * row["error"] / (0.1 * row["size"])) ** 2)
    assert not rows["aptw"]["default"] and "`b0_map`" in rows["aptw"]["reason"]


def test_muscle_has_its_own_maps():
    rows = by_map(ck.plan("1.3:0.05:3.5", pools="muscle", larmor_mhz=128, b1_ut=0.6, saturation_s=1))
    assert rows["plof_pcr"]["default"] and rows["plof_pcr"]["specificity"] > 1 > rows["plof_cr"]["specificity"]


def test_a_pulseq_file_of_block_pulses_gives_the_same(tmp_path):
    offsets = np.r_[-300, OFFSETS]
    spectrum_protocol(offsets, 298, b1_ut=0.6, offsets_ppm=offsets, M0_offset=-300).write(tmp_path / "cest.seq")
    played = by_map(ck.plan(sequence=tmp_path / "cest.seq"))
    typed = by_map(ck.plan(offsets, **BLOCK | {"saturation_s": played["mtr_asym"]["saturation_s"]}))
    assert {name: row["default"] for name, row in played.items()} == {n: row["default"] for n, row in typed.items()}
    for name in ("mtr_asym", "mtr_ld_noe", "mtr_ld_mt"):
        assert played[name]["size"] == pytest.approx(typed[name]["size"], abs=0.002)


def test_several_powers_are_tabled_and_plotted(cli):
    said = cli("plan --offsets -6:0.25:6 --larmor-mhz 298 --b1-ut 0.6 --b1-ut 3 --saturation-s 2 -o out")
    amide = [row for row in csv_rows(Path("out/plan.csv")) if row["map"] == "mtr_ld_amide"]
    assert [(row["b1_ut"], row["default"]) for row in amide] == [("0.6", "true"), ("3", "false")]
    assert "--analysis lorentzian" in amide[1]["reason"] and "plan.png" in said and Path("out/plan.png").stat().st_size


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--offsets -5:1:5 --b1-ut 1 --saturation-s 2", "all of --offsets, --larmor-mhz"),
        ("--offsets 300 --larmor-mhz 128 --b1-ut 1 --saturation-s 2", "count as M0"),
        ("--offsets -5:1:5 --larmor-mhz 128 --b1-ut 0 --saturation-s 2", "b1_ut must be above 0"),
        ("--offsets -5:1:5 --larmor-mhz 128 --b1-ut 1 --saturation-s 2 --pools liver", "neither a file nor"),
        ("--offsets -5:1:5 --larmor-mhz 128 --b1-ut 1 --saturation-s 2 --pools xenon-cryptophane", "protons"),
    ],
)
def test_a_faulty_plan_is_refused(cli, words, message):
    assert message in cli(f"plan {words} -o out", fails=True) and not Path("out/plan.csv").exists()
