import csv
import runpy
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.io import loadmat

import cestkit as ck
from tests import bloch
from tests.pulseq_files import Writer, spectrum_protocol

PPM, POWERS = np.r_[-6, -4:4.1:0.5, -1.9, -0.25, 0.25, 1.9, 6], (0.6, 1.5, 4.0)
CREATINE = ck.load_spin_system("creatine", larmor_mhz=400)
TUBES = np.pad(np.repeat([[1, 2, 3]], 6, 0).repeat(4, 1), 3)[..., None]
"""Tube 3 holds only buffer."""
MM, RATES = np.array([0, 20, 50, 0]), np.array([1, 400, 1500, 1])
FIELDS = {
    "water_t1": np.where(TUBES == 1, 2.0, 2.8),
    "b1_rel": np.linspace(0.85, 1.15, TUBES.shape[0])[:, None, None] + 0 * TUBES,
    "b0_ppm": np.linspace(-0.15, 0.15, TUBES.shape[1])[:, None] + 0 * TUBES,
}
QUICK = {"motion": False, "denoiser": "none"}


def images(sequence, system=CREATINE, noise=0.002):
    vary = FIELDS | {
        "creatine_f": MM[TUBES] * 4 / 111e3,
        "creatine_k": RATES[TUBES],
        "water_t2": np.full(TUBES.shape, 0.4),
    }
    signal = ck.bloch_mcconnell(system, sequence, vary={name: values.ravel() for name, values in vary.items()})
    clean = signal.reshape(*TUBES.shape, -1) * (TUBES > 0)[..., None]
    return 1000 * abs(clean + np.random.default_rng(len(sequence)).normal(0, noise, clean.shape))


def series(b1_ut, **keywords):
    offsets = np.r_[-300, PPM]
    data = images(ck.block_sequence(offsets, b1_ut, 3))
    return ck.Series(data, offsets, **{"b1_ut": b1_ut, "saturation_s": 3, "larmor_mhz": 400} | keywords)


def rows_of(path):
    with Path(path).open() as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def results():
    maps = {"t1_map": FIELDS["water_t1"], "b1_map": FIELDS["b1_rel"], "mask": TUBES > 0}
    return ck.run(list(map(series, POWERS)), pools="creatine", analysis=["exchange", "quesp"], **maps, **QUICK)


@pytest.mark.parametrize(
    ("concentration", "rate", "tolerance"),
    [
        ("concentration_creatine", "exchange_rate_creatine", 0.03),
        ("quesp_concentration_creatine", "quesp_rate_creatine", 0.1),
        ("omega_concentration_creatine", "omega_rate_creatine", 0.15),
    ],
)
def test_tubes_get_their_values_and_buffer_gets_no_rate(results, concentration, rate, tolerance):
    for tube in 1, 2:
        assert np.median(results.maps[concentration][tube == TUBES]) == pytest.approx(MM[tube], rel=tolerance)
        assert np.median(results.maps[rate][tube == TUBES]) == pytest.approx(RATES[tube], rel=tolerance)
    assert np.isnan([results.maps[name][TUBES == 3] for name in (rate, f"{rate}_se")]).all()
    in_buffer = results.maps[concentration][TUBES == 3]
    if "omega" not in concentration:
        assert np.isfinite(in_buffer).mean() > 0.9 and abs(np.nanmean(in_buffer)) < 0.2


def test_the_results_folder_and_the_report(results, tmp_path):
    ck.save(results, tmp_path)
    assert np.nanmedian(nib.load(tmp_path / "exchange/water_t2.nii.gz").get_fdata()) == pytest.approx(0.4, rel=0.05)
    assert (tmp_path / "concentration_creatine_se.nii.gz").exists()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Bloch-McConnell equations", "The omega plot should", "Exchange fit"))


def test_one_point_on_the_line_at_one_power_determines_no_rate():
    scan = series(0.3)
    found = ck.run(
        scan.frames((scan.offsets_ppm < -1) | (scan.offsets_ppm == 1.9)), pools="creatine", mask=TUBES == 2, **QUICK
    )
    assert np.isnan(found.maps["exchange_rate_creatine"]).all()
    assert "945 /s is assumed for creatine" in [one.figure for one in found.steps["exchange fit"].verdicts]
    assert any("more powers" in note for note in found.steps["exchange fit"].notes)


@pytest.mark.parametrize(
    ("mhz", "powers_ut", "medium", "analysis", "fewest"),
    [
        (400, (1, 2, 4), "buffer", "quesp", 6),
        (128, (0.3, 0.6, 1), "tissue", "quesp", 0),
        (128, (0.3, 0.6, 1), "gel", "exchange", 4),
    ],
)
def test_rates_beyond_a_methods_reach_are_empty(mhz, powers_ut, medium, analysis, fewest):
    sweep = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/support_of_rates.py"))
    levels = sweep["tubes"]("glutamate", mhz, powers_ut, medium, sweep["RATES"], 2, 0.003)
    errors = [error for _, error, _ in sweep["errors"](levels, "glutamate", sweep["RATES"], [analysis])]
    assert len(errors) >= fewest and max(errors, default=0) < 1 / 3


def test_the_wrong_pools_give_no_values():
    found = ck.run(
        list(map(series, POWERS)), pools="arginine", free=["arginine_f", "arginine_k"], mask=TUBES == 2, **QUICK
    )
    assert np.isnan(found.maps["concentration_arginine"]).all()
    assert ("Exchange fit", "poor") in [(one.topic, one.grade) for one in found.steps["exchange fit"].verdicts]


def test_a_pulseq_file_gives_the_offsets_the_levels_and_the_sequence(cli):
    offsets = np.r_[-300, PPM]
    protocol = spectrum_protocol(
        np.tile(offsets, 3), 400, b1_ut=np.repeat(POWERS, len(offsets)), offsets_ppm=offsets, M0_offset=-300
    )
    Path("pools.yaml").write_text(
        "water_pool: {t1: 2.8, t2: 1}\ncest_pool: {creatine: {f: 1e-3, k: 500, dw: 1.9, t1: 1, t2: 0.1}}\nscale: 0.2"
    )
    np.save("scan.npy", images(ck.load_sequence(protocol.write(Path("p.seq"))), replace(CREATINE, scale=0.2)))
    np.save("mask.npy", TUBES == 2)
    np.save("b1.npy", FIELDS["b1_rel"])
    free = "--free creatine_k=50:1e4 --free creatine_f --free water_t2 --free b0_ppm"
    cli(f"fit scan.npy --offsets p.seq --pools pools.yaml {free} --mask mask.npy --b1-map b1.npy --no-report -o out")
    medians = {row["map"]: float(row["median"]) for row in rows_of("out/rois.csv") if not row["level"]}
    assert medians["exchange_rate_creatine"] == pytest.approx(1500, rel=0.03)
    assert medians["fraction_creatine"] == pytest.approx(200 / 111e3, rel=0.03)


def test_one_pulseq_file_stands_for_scans_at_other_powers_in_any_order(tmp_path):
    path = spectrum_protocol(np.r_[-300, PPM], 400, b1_ut=1.5, saturation_s=3, M0_offset=-300).write(tmp_path / "p.seq")
    scans, maps = (
        [series(b1_ut) for b1_ut in (4.0, 0.6, 1.5)],
        {"t1_map": FIELDS["water_t1"], "b1_map": FIELDS["b1_rel"]},
    )
    found = ck.run(scans, pools="creatine", sequence=path, mask=TUBES == 2, **maps, **QUICK)
    assert np.nanmedian(found.maps["exchange_rate_creatine"]) == pytest.approx(1500, rel=0.03)


def test_a_train_of_shaped_pulses_is_fitted_clear_of_water(tmp_path):
    offsets, bell = np.r_[-300, -4, -0.3, 0, 0.3, 1.5:2.6:0.2, 4], np.hanning(40_000)
    protocol = Writer(offsets_ppm=offsets, M0_offset=-300, FREQ=400)
    for b1_ut in 1, 4:
        for ppm in offsets:
            for number in range(25):
                protocol.pulse(b1_ut * bloch.GAMMA, bell, round(ppm * 400, 3), 2.4 * number**2).wait(5000)
            protocol.spoil().read()
    path = protocol.write(tmp_path / "train.seq")
    fields = {"b0_ppm": np.linspace(-0.01, 0.01, 15), "creatine_k": [600]}
    voxel = abs(ck.bloch_mcconnell(CREATINE, ck.load_sequence(path), vary=fields).mean(0))
    np.save(tmp_path / "scan.npy", np.tile(voxel, (2, 2, 1, 1)))
    scan = ck.load(tmp_path / "scan.npy", offsets=path)
    found = ck.run(scan, pools="creatine", sequence=path, mask=np.ones((2, 2, 1)), b0_correction=False, **QUICK)
    assert "within 0.6 ppm of water are left out" in " ".join(found.steps["exchange fit"].notes)
    np.testing.assert_allclose(found.maps["exchange_rate_creatine"], 600, rtol=0.02)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [({"saturation_s": None}, "give `sequence`, or `saturation_s`"), ({"pulse_s": 0.1}, "train of pulses")],
)
def test_an_unknown_saturation_leaves_the_fit_out(keywords, reason):
    found = ck.run(series(1.0, **keywords), pools="creatine", **QUICK)
    assert reason in " ".join(found.steps["exchange fit"].notes)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--analysis exchange", "Give --pools"),
        ("--pools gray-matter-3t", "name the parameters to fit with --free"),
        ("--pools creatine --free amide_k", "no parameter amide_k"),
        ("--pools creatine --free creatine_k=5", "as in amine_k=10:2e4"),
        ("--pools creatine --fingerprint", "needs the --sequence"),
        ("--pools creatine --sequence p.seq", "The sequence has 3 readouts but the scan has 23 frames"),
    ],
)
def test_bad_options(cli, words, message):
    ck.write_series("scan.nii.gz", series(1.0))
    spectrum_protocol([-3, 1, 2], 400).write(Path("p.seq"))
    assert message in cli(f"fit scan.nii.gz {words} -o out", fails=True)


@pytest.mark.parametrize("layout", ["columns", "rows"])
def test_a_table_of_two_samples_at_three_powers(cli, layout):
    spectra = {
        (sample, b1_ut): bloch.block_spectrum(CREATINE.with_values(creatine_k=k, water_t1=2), PPM, b1_ut, 3)
        for b1_ut in POWERS
        for sample, k in {"acid": 150, "base": 2000}.items()
    }
    if layout == "columns":
        table = [["T1 (ms)", 2000], ["Saturation time [s]", 3], [], ["ppm", *(f"{s} {b1} µT" for s, b1 in spectra)]]
        table += np.column_stack([PPM, *spectra.values()]).tolist()
    else:
        table = [["tube", "B1 (uT)", "SatTime(ms)", "T1(sec)", *PPM]]
        table += [[sample, b1_ut, 3000, 2, *z] for (sample, b1_ut), z in spectra.items()]
    with Path("t.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(table)
    cli("fit t.csv --normalized --larmor-mhz 400 --pools creatine --no-report -o out")
    rows = rows_of("out/fit.csv")
    assert [row["column" if layout == "columns" else "tube"] for row in rows] == ["acid", "base"]
    assert [float(row["exchange_rate_creatine"]) for row in rows] == pytest.approx([150, 2000], rel=0.01)
    assert [float(row["concentration_creatine"]) for row in rows] == pytest.approx([50, 50], rel=0.01)


@pytest.mark.parametrize("options", [{"analysis": "xenon_exchange"}, {"pools": "xenon-cryptophane"}])
def test_xenon_by_the_closed_form_and_by_the_full_equations(options):
    xenon = ck.load_spin_system("xenon-cryptophane", larmor_mhz=110.7).with_values(bound_k=300, bound_f=1e-3)
    offsets, rng, scans = np.r_[1800, -138:-125.9:0.5], np.random.default_rng(0), []
    for b1_ut in 2, 5, 12:
        clean = (TUBES > 0)[..., None] * bloch.block_spectrum(xenon, offsets, b1_ut, 4)
        data = abs(clean + rng.normal(0, 0.01, clean.shape))
        scans.append(ck.Series(data, offsets, nucleus="129Xe", larmor_mhz=110.7, b1_ut=b1_ut, saturation_s=4))
    maps = ck.run(scans, mask=TUBES > 0, **options, **QUICK).maps
    rate, fraction = (
        next(values for name, values in maps.items() if word in name and not name.endswith("_se"))
        for word in ("rate", "fraction")
    )
    assert (np.nanmedian(rate), np.nanmedian(fraction)) == pytest.approx((300, 1e-3), rel=0.03)


def test_mt_is_not_taken_for_a_solute_at_one_offset():
    b1_ut = np.linspace(0.3, 4, 16)
    sequence = ck.block_sequence(np.full(16, 1.9), b1_ut, 3)
    pools = {"water": CREATINE.pools["water"], "mt": ck.Pool(t1=1, t2=1.5e-5, f=0.02, k=50)}
    gel = replace(CREATINE, pools=pools, mt_line="lorentzian")
    z = np.array([ck.bloch_mcconnell(system, sequence) for system in (CREATINE, gel)])
    z = z[:, None, None] + np.random.default_rng(0).normal(0, 0.002, (2, 6, 1, 16))
    scan = ck.ZSpectra(z, np.full(16, 1.9), larmor_mhz=400, b1_ut=b1_ut, saturation_s=3)
    found = ck.run(scan, pools="creatine", analysis="exchange", free=["creatine_f", "creatine_k"], **QUICK)
    solution, in_gel = found.maps["concentration_creatine"]
    assert solution.mean() == pytest.approx(50, rel=0.05) and np.isnan(in_gel).all()


def test_a_table_of_fingerprints_is_matched_up_to_a_factor(cli):
    rng = np.random.default_rng(4)
    offsets, b1_ut, recovery_s = (
        rng.choice([1.5, 1.9, 2.3], 20),
        rng.uniform(0.3, 5, 20).round(2),
        rng.uniform(1, 3, 20),
    )
    protocol = Writer(offsets_ppm=offsets, FREQ=400, Trec=recovery_s)
    for ppm, b1, seconds in zip(offsets, b1_ut, recovery_s, strict=True):
        protocol.wait(round(seconds * 1e6, -1)).pulse(b1 * bloch.GAMMA, 2_000_000, ppm * 400).spoil().pulse(
            80, 2100
        ).read()
    sequence = ck.load_sequence(protocol.write(Path("p.seq")))
    signal = ck.bloch_mcconnell(
        replace(CREATINE, reset=False), sequence, vary={"creatine_k": [200, 900]}, signal="transverse"
    )
    np.save("t.npy", 700 * signal)
    assert "--signal transverse" in cli("fit t.npy --offsets p.seq --pools creatine --fingerprint -o out", fails=True)
    cli("fit t.npy --offsets p.seq --pools creatine --signal transverse -o out")
    assert [float(row["exchange_rate_creatine"]) for row in rows_of("out/fit.csv")] == pytest.approx(
        [200, 900], rel=0.01
    )


def test_the_paracest_workbook(measured, cli):
    cli(
        "run --pools eu-dota --analysis exchange --analysis quesp --no-report -o out",
        measured / "spectra/paraCEST.xlsx",
    )
    rates = [float(row["exchange_rate_bound"]) for row in rows_of("out/fit.csv")]
    assert rates == pytest.approx([3060, 7010, 19_500], rel=0.1)
    by_quesp = [float(row["quesp_rate_bound"]) for row in rows_of("out/fit.csv")]
    assert by_quesp == pytest.approx(rates, rel=0.3), "the peak moves by 7 ppm, and each sheet must find its own"


def test_the_creatine_table(measured, cli):
    given = "--normalized --larmor-mhz 400 --saturation-s 10 --pools creatine --pool-values water_t1=2.85"
    cli(f"run {given} --analysis exchange --analysis quesp -o out", measured / "spectra/creatine_multiB1.csv")
    (row,) = rows_of("out/fit.csv")
    for method in "exchange", "quesp", "omega":
        assert float(row[f"{method}_rate_creatine"]) == pytest.approx(480, rel=0.1)


def test_the_arginine_fingerprints(measured, cli):
    scan, sequence = measured / "fingerprint/arginine.mat", measured / "fingerprint/acq_protocol.seq"
    words = "run --pools arginine --signal transverse -o out"
    cli(words, f"{scan}::images", "--offsets", sequence, "--rois", f"{scan}::tubes")
    rows = [row for row in rows_of("out/rois.csv") if row["source"] == "rois"]
    assert [float(row["median"]) for row in rows if row["map"] == "concentration_arginine"] == pytest.approx(
        [50] * 3, abs=7
    )
    rates = nib.load("out/exchange_rate_arginine.nii.gz").get_fdata()
    tubes = loadmat(scan)["tubes"]
    assert np.isfinite(rates[tubes > 0]).mean() > 0.99
    assert np.isnan(rates[~ndimage.binary_dilation(tubes > 0, iterations=3)]).all(), "the medium has only MT"
