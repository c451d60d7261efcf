"""Which maps a run makes. The scans are from the Bloch-McConnell equations, in other tissues than the reference."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

import cestkit as ck
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.quality.verdicts import verdicts
from tests.builders import OFFSETS, POOLS, csv_rows, lorentzian_z, uniform

PLAIN = {"motion": False, "denoiser": "none"}
ONE_SIDE = np.r_[np.arange(8, 4, -0.2), np.arange(4, -0.61, -0.1)]


def scan(tissue, mhz, b1_ut, offsets=OFFSETS, told=True, **factors):
    system = ck.load_spin_system(tissue, larmor_mhz=mhz)
    system = system.with_values(**{name: factor * system.parameters[name] for name, factor in factors.items()})
    z = uniform(ck.bloch_mcconnell(replace(system, dephased=True), ck.block_sequence(offsets, b1_ut, 2)))
    return ck.ZSpectra(z, offsets, larmor_mhz=mhz, **({"b1_ut": b1_ut, "saturation_s": 2} if told else {}))


def pool_maps(results):
    return {name for name, one in results.typed_maps.items() if one.specificity and "rex" not in name}


def grades(results):
    return {one.topic: one.grade for one in verdicts(results)}


@pytest.mark.parametrize("b1_ut", [0.6, 1, 2])
def test_how_much_of_a_pool_a_subject_has_decides_nothing(b1_ut):
    subjects = [scan("white-matter-3t", 128, b1_ut, amide_f=factor) for factor in (0, 0.5, 2)]
    subjects.append(replace(scan("tumor", 128, b1_ut), larmor_mhz=127.96))
    first, *others = (set(ck.run(one, **PLAIN).maps) for one in subjects)
    assert "mtr_ld_noe" in first and all(names == first for names in others)


def test_a_lost_frame_decides_nothing():
    whole = scan("white-matter-7t", 298, 0.6)
    lost = tuple(np.flatnonzero(abs(OFFSETS - 3.5) < 0.3).tolist())
    damaged = ck.run(replace(whole, processing=replace(whole.processing, corrupt_frames=lost)), **PLAIN)
    assert len(damaged.levels[0].z.offsets_ppm) == len(OFFSETS) - 3
    assert (
        damaged.typed_maps["mtr_ld_amide"].specificity == ck.run(whole, **PLAIN).typed_maps["mtr_ld_amide"].specificity
    )


@pytest.mark.parametrize(
    ("tissue", "mhz", "b1_ut", "offsets", "expected"),
    [
        ("white-matter-3t", 128, 0.6, OFFSETS, {"mtr_ld_amide", "mtr_ld_noe", "mtr_ld_mt"}),
        ("white-matter-3t", 128, 0.6, OFFSETS[abs(OFFSETS) <= 10], {"mtr_ld_amide", "mtr_ld_noe"}),
        ("white-matter-3t", 128, 0.8, ONE_SIDE, {"plof_amide"}),
        ("white-matter-3t", 128, 3, OFFSETS[abs(OFFSETS) <= 10], set()),
        ("muscle", 128, 0.6, np.linspace(1.3, 3.5, 50), {"plof_pcr"}),
        ("creatine", 128, 0.6, OFFSETS, set()),
    ],
)
@pytest.mark.parametrize("told", [True, False])
def test_the_maps_of_a_protocol(tissue, mhz, b1_ut, offsets, expected, told):
    results = ck.run(scan(tissue, mhz, b1_ut, offsets, told), **PLAIN)
    assert pool_maps(results) == expected
    assert not results.withheld.keys() & results.maps.keys()
    assert ("mtr_ld_amide" in results.withheld) == ("mtr_ld_amide" not in expected)
    if expected:
        assert any("`b1_ut`" in note for note in results.steps["choice of maps"].notes) != told


def test_a_liquid_at_an_unknown_high_power_is_no_tissue():
    results = ck.run(scan("creatine", 128, 3, OFFSETS[abs(OFFSETS) <= 5], told=False), **PLAIN)
    assert results.steps["choice of maps"].facts["answers"]["sample"] == "liquid" and "mtr_asym" in results.maps


def test_the_user_may_answer_for_the_scan():
    assert not pool_maps(ck.run(scan("tumor", 128, 0.6), sample="liquid", **PLAIN))
    assert "mtr_ld_amide" in ck.run(scan("tumor", 128, 3, told=False), power="low", **PLAIN).maps
    assert "plof_pcr" in ck.run(scan("muscle", 128, 0.6, ONE_SIDE), sample="muscle", **PLAIN).maps


def test_specificity_is_what_a_study_finds():
    """In subjects that differ at random, a map's regression on the causes gives the same ratios."""
    system, rng = ck.load_spin_system("gray-matter-7t", larmor_mhz=298), np.random.default_rng(0)
    causes = [*(f"{pool}_f" for pool in list(system.pools)[1:]), "water_t2", "water_t1", "b1_rel"]
    logarithms = rng.normal(0, 0.1, (200, len(causes)))
    vary = {name: system.parameters[name] * np.exp(own) for name, own in zip(causes, logarithms.T, strict=True)}
    z = ck.bloch_mcconnell(system, ck.block_sequence(OFFSETS, 0.6, 2), vary=vary).reshape(20, 10, 1, -1)
    results = ck.run(
        ck.ZSpectra(z, OFFSETS, larmor_mhz=298, b1_ut=0.6, saturation_s=2), mask=np.ones((20, 10)), **PLAIN
    )
    for pool in ("noe", "mt"):
        found = results.typed_maps[f"mtr_ld_{pool}"]
        fitted = np.linalg.lstsq(np.c_[logarithms, np.ones(200)], found.values.ravel())[0]
        slopes = dict(zip(causes, fitted, strict=False))
        own = slopes[f"{pool}_f"]
        assert found.specificity.slope == pytest.approx(own, rel=0.25)
        assert found.specificity.others["B1"] == pytest.approx(slopes["b1_rel"] / own, rel=0.25)
        assert found.specificity.others["T1"] == pytest.approx(slopes["water_t1"] / own, rel=0.25)


@pytest.mark.parametrize("asked", [{"analysis": "lorentzian"}, {"model": "2stage-3t"}])
def test_what_is_asked_for_is_written_whole_with_its_specificity(asked, tmp_path):
    strong = scan("white-matter-3t", 128, 3)
    default = ck.run(strong, **PLAIN)
    with pytest.raises(KeyError, match=r"mtr_ld_amide was not made. At 128 MHz, 3 µT and 2 s .* specificity is 0"):
        default.maps["mtr_ld_amide"]
    assert pickle.loads(pickle.dumps(default.maps)).withheld["mtr_ld_amide"] == default.withheld["mtr_ld_amide"]
    results = ck.run(strong, **asked, **PLAIN)
    assert grades(results)["Specificity"] == "check" and not any("mtr_ld" in name for name in results.withheld)
    ck.save(results, tmp_path)
    rows = {row["map"]: row for row in csv_rows(tmp_path / "rois.csv")}
    sidecar = json.loads((tmp_path / "mtr_ld_amide.json").read_text())
    assert {"mtr_ld_amine", "amine_amplitude"} <= rows.keys() and (tmp_path / "mtr_ld_amine_se.nii.gz").exists()
    assert float(rows["mtr_ld_amide"]["specificity"]) == sidecar["Specificity"] < 1
    assert rows["mtr_ld_amide"]["moved_by"].startswith(next(iter(sidecar["MovedBy"])))
    assert {"B1", "T1", "T2", "MT"} <= sidecar["MovedBy"].keys() and not rows["b0"]["specificity"]
    assert rows["mtr_ld_amide"]["moved_by"] in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_pool_is_known_by_its_place_and_one_that_tissue_lacks_has_no_specificity(tmp_path):
    line = "[pools.{}]\namplitude = [0.05, 0, 1]\nwidth = [{}, 0.1, {}]\ncenter = [{}, {}, {}]\n"
    lines = {"water": (1, 0), "broad": (40, 0), "aliphatic": (3, -3.4), "agent": (1, 7)}
    text = "".join(line.format(name, w, 2 * w, at, at - 0.3, at + 0.3) for name, (w, at) in lines.items())
    (tmp_path / "model.toml").write_text(text)
    maps = ck.run(scan("white-matter-7t", 298, 0.6), model=tmp_path / "model.toml", **PLAIN).typed_maps
    assert maps["mtr_ld_agent"].specificity is None
    assert all(maps[f"mtr_ld_{pool}"].specificity.value > 2 for pool in ("aliphatic", "broad"))


def test_an_amplitude_on_a_bound_says_so(tmp_path):
    z = ck.ZSpectra(uniform(lorentzian_z(OFFSETS, POOLS | {"amide": (0.3, 1, 3.5)})), OFFSETS)
    results = ck.run(z, **PLAIN)
    (verdict,) = (one for one in verdicts(results) if one.topic == "Amplitudes on a bound")
    assert (verdict.grade, verdict.figure) == ("check", "100% of voxels for amide (Lorentzian fit)")
    counts = {row["map"]: row["on_bound"] for row in ck.region_table(results)}
    assert (counts["mtr_ld_amide"], counts["mtr_ld_noe"], counts["mtr_asym"]) == (30, 0, None)
    (row,) = ck.fit_tables(SpectrumTable(replace(z, data=z.data[:1, :1]), {})).rows
    assert row["note"] == "The amplitude of amide is on a bound."


def test_a_poor_fit_and_an_unlike_tissue_get_verdicts_and_keep_their_maps():
    odd = uniform(lorentzian_z(OFFSETS, POOLS | {"mt": (0.2, 35, -2), "water": (0.6, 1.3, 0), "other": (0.45, 3, 6)}))
    results = ck.run(ck.ZSpectra(odd, OFFSETS, larmor_mhz=298, b1_ut=0.6), **PLAIN)
    assert "mtr_ld_amide" in results.maps
    assert (grades(results)["Lorentzian fit"], grades(results)["Reference tissue"]) == ("poor", "check")
    for tissue in ("white-matter-3t", "tumor"):
        assert grades(ck.run(scan(tissue, 128, 0.6), **PLAIN))["Reference tissue"] == "good"


def test_a_broken_scan_gets_no_contrast_even_if_asked():
    shuffled = np.random.default_rng(0).permutation(OFFSETS)
    results = ck.run(ck.ZSpectra(uniform(lorentzian_z(OFFSETS)), shuffled), model="5pool-7t", **PLAIN)
    assert not results.maps and "wrong order" in results.withheld["mtr_ld_amide"]


def test_a_run_says_what_it_wrote_and_no_more(cli):
    ck.write_series("z.nii", scan("white-matter-3t", 128, 0.8, ONE_SIDE))
    said = cli("run z.nii --no-report -o out")
    assert "b0, plof_amide." in said and "Lorentzian" not in said and "three-point" not in said
    assert "both sides of water" in json.loads(Path("out/provenance.json").read_bytes())["withheld"]["mtr_ld_amide"]


def test_the_stroke_gets_plof_and_no_lorentzian_fit(measured):
    stroke = loadmat(measured / "stroke9t/stroke.mat", simplify_cells=True)
    maps = ck.run(ck.Series(stroke["imgs"], stroke["fullppm"], larmor_mhz=400, b1_ut=1.6), **PLAIN).maps
    assert maps["plof_amide"][26:34, 37:44].mean() < 0.9 * maps["plof_amide"][26:34, 20:27].mean()
    assert not any(name.startswith("mtr_ld") for name in maps)


def test_mt_at_high_power_tells_gray_from_white_matter(measured):
    tables = ck.load_tables(measured / "spectra/XLS_qCEST_MultiB0B1.xlsx")[2:]
    rows = [row for row in ck.fit_tables(tables, model="2stage-3t").rows if row["column"] == "4"]
    assert [row["mtr_ld_mt"] for row in rows] == pytest.approx([0.52, 0.57], abs=0.01)
