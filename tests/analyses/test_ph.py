"""pH of samples that the Bloch-McConnell equations made, with base-catalyzed exchange."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cestkit as ck
from cestkit.data.table import SpectrumTable
from tests.builders import csv_rows, lorentzian_z

OFFSETS = np.r_[-12, -10, -8, -6, np.arange(-3, 8.01, 0.25), 9, 10, 12]
PROTOCOL = {"larmor_mhz": 300.0, "b1_ut": 2.0, "saturation_s": 6.0}
KNOWN_PH = np.arange(6.2, 7.45, 0.15).round(2)
PLAIN = {"motion": False, "denoiser": "none"}


def samples(ph, millimolar=20.0, t1_s=3.0, b0_ppm=0.0):
    ph, millimolar, t1_s, b0_ppm = np.broadcast_arrays(np.atleast_1d(ph), millimolar, t1_s, b0_ppm)
    system = replace(ck.load_spin_system("iopamidol"), larmor_mhz=300.0)
    low, high = (min(system.pools, key=lambda name, x=x: abs(system.pools[name].dw - x)) for x in (4.2, 5.5))
    vary = {f"{low}_f": 2 * millimolar / 111e3, f"{high}_f": millimolar / 111e3, "water_t1": t1_s, "b0_ppm": b0_ppm}
    vary |= {f"{low}_k": 600 * 10 ** (ph - 7), f"{high}_k": 2400 * 10 ** (ph - 7)}
    return ck.bloch_mcconnell(system, ck.block_sequence(OFFSETS, 2.0, 6.0), vary=vary)


def table(z, **labels):
    noise = np.random.default_rng(0).normal(0, 3e-4, z.shape)
    texts = {name: tuple(map(str, values)) for name, values in labels.items()}
    return SpectrumTable(ck.ZSpectra((z + noise)[:, None], OFFSETS, **PROTOCOL), texts)


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    path = tmp_path_factory.mktemp("ph") / "calibration.json"
    ck.calibrate_ph(table(samples(KNOWN_PH), pH=KNOWN_PH)).calibration.write(path)
    return path


def ph_of(z, calibration):
    return np.array([row["ph"] for row in ck.fit_tables(table(z), analysis="ph", ph_calibration=calibration).rows])


def test_concentration_t1_and_b0_cancel(calibration):
    ph = np.array([6.55, 6.7, 6.9, 7.1])
    z = samples(ph, millimolar=[10, 40, 10, 30], t1_s=[2, 3, 3.5, 2], b0_ppm=[0.3, -0.2, 0, 0.1])
    np.testing.assert_allclose(ph_of(z, calibration), ph, atol=0.08)


def test_there_is_no_ph_outside_the_range_or_without_the_agent(calibration):
    assert np.isnan(ph_of(samples([8.2, 6.9], millimolar=[20, 0]), calibration)).all()


def test_a_calibration_ends_where_its_ratio_stops_rising(tmp_path):
    known = np.arange(6.05, 8.2, 0.16).round(2)
    with pytest.raises(ck.CestError, match="turns back"):
        ck.calibrate_ph(table(samples(known), pH=known))
    known = known[known < 7.7]
    calibration = ck.calibrate_ph(table(samples(known), pH=known)).calibration
    calibration.write(tmp_path / "wide.json")
    assert 6.8 < calibration.ph_range[1] < 7.1
    rows = ck.fit_tables(table(samples(known)), ph_calibration=tmp_path / "wide.json").rows
    found, errors = np.array([(row["ph"], row["ph_se"]) for row in rows]).T
    assert np.isfinite(found).sum() >= 4 and np.nanmax(abs(found - known)) < 0.15
    assert np.nanmin(errors) >= 0.99 * calibration.left_out_rms > 0


def test_an_earlier_scan_takes_the_tissue_away(calibration):
    grid, agent = (30, 30, 1), np.indices((30, 30, 1))[0] < 15
    tissue = 1 / lorentzian_z(OFFSETS, {"amide": (0.1, 1.5, 3.5), "mt": (0.35, 40, -2)}) - 1
    without, full = (1 / (1 / z + tissue) for z in samples(6.9, millimolar=[0, 30]))
    random = np.random.default_rng(1)
    after, before = (
        ck.ZSpectra(z + random.normal(0, 0.002, (*grid, len(OFFSETS))), OFFSETS, **PROTOCOL)
        for z in (np.where(agent[..., None], full, without), without)
    )
    maps = ck.run(after, before=before, analysis="ph", ph_calibration=calibration, **PLAIN).maps
    assert maps["ph"][agent].mean() == pytest.approx(6.9, abs=0.04)
    assert np.isfinite(maps["ph"][~agent]).sum() <= 1
    assert np.isnan(ck.run(after, analysis="ph", ph_calibration=calibration, **PLAIN).maps["ph"]).all()
    assert maps["ph"][agent].std() < 1.2 * maps["ph_se"][agent].mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"b1_ut": 3.5}, "2 µT and the scan at 3.5 µT"), ({"larmor_mhz": 400}, "300 MHz"), ({"b1_ut": None}, "`b1_ut`")],
)
def test_another_protocol_gets_the_ratio_and_no_ph(calibration, change, message):
    z = replace(table(samples(6.9)).spectra, **change)
    results = ck.fit_tables(SpectrumTable(z, {}), ph_calibration=calibration)
    assert "ph" not in results.rows[0] and message in results.steps["ratiometric pH"].verdicts[0].advice
    row = results.rows[0]
    assert row["ph_ratio"] == pytest.approx(row["ph_peak_4.2ppm"] / row["ph_peak_5.5ppm"], rel=1e-4)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"acidity": KNOWN_PH}, "no column 'pH'"),
        ({"pH": [7.0] * 9}, "at 1\\."),
        ({"pH": KNOWN_PH[[4, 0, 8, 2, 6, 1, 7, 3, 5]]}, "hardly depends"),
        ({"pH": ["neutral"] * 9}, "not a pH"),
        ({"pH": KNOWN_PH, "Temp (°C)": [22] * 4 + [37] * 5}, "22 to 37"),
    ],
)
def test_a_table_that_cannot_calibrate_says_why(labels, message):
    with pytest.raises(ck.CestError, match=message):
        ck.calibrate_ph(table(samples(KNOWN_PH), **labels))


def test_the_commands_with_decimal_commas_and_a_sample_of_unknown_ph(cli):
    cells = [["PH", "B1 (µT)", *OFFSETS], *([ph, 2, *z] for ph, z in zip(KNOWN_PH, samples(KNOWN_PH), strict=True))]
    cells[5][0] = ""
    Path("tubes.csv").write_text("\n".join(";".join(map(str, row)).replace(".", ",") for row in cells), "utf-8")
    assert "--larmor-mhz" in cli("calibrate tubes.csv --normalized -o cal", fails=True)
    assert "at 300 MHz, 2 µT" in cli("calibrate tubes.csv --normalized --larmor-mhz 300 -o cal")
    assert [bool(row["ph_when_left_out"]) for row in csv_rows(Path("cal/samples.csv"))[3:6]] == [True, False, True]
    cli("fit tubes.csv --normalized --larmor-mhz 300 --analysis ph --ph-calibration cal --no-report -o out")
    # The peaks' share levels off above pH 7.1. The parabola through the others is 0.08 too high here, noise or not.
    assert float(csv_rows(Path("out/fit.csv"))[4]["ph"]) == pytest.approx(KNOWN_PH[4], abs=0.09)
    assert "--ph-calibration" in cli("fit tubes.csv --normalized --analysis ph --no-report -o other")
    assert all(row["ph_ratio"] for row in csv_rows(Path("other/fit.csv")))
