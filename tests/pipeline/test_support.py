"""A pool's maps are right or withheld. The truth is from the Bloch-McConnell equations."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import loadmat

import cestkit as ck
from cestkit.data.table import SpectrumTable
from cestkit.fitting import twin_model
from cestkit.numerics.least_squares import evaluate
from cestkit.pipeline.quality import verdicts
from tests.builders import OFFSETS, POOLS, lorentzian_z, uniform

sweep = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/support.py")))
LINE = "[pools.{}]\namplitude = [0.05, 0, 1]\nwidth = [{}, 0.1, 20]\ncenter = [{}, {}, {}]\n"


def model_file(folder, **lines):
    text = "".join(LINE.format(name, width, at, at - 0.3, at + 0.3) for name, (width, at) in lines.items())
    (folder / "model.toml").write_text(text, encoding="utf-8")
    return str(folder / "model.toml")


LEVELS = {f"mtr_ld_{pool}" for pool in ("amide", "noe", "mt")}


@pytest.mark.parametrize(
    ("tissue", "tesla", "b1_ut", "kept"),
    [
        ("diseased", 7, 1, {"±100": LEVELS | {"three_point_amide"}, "-2 to 8": {"mtr_ld_amide", "plof_amide"}}),
        ("broad", 3, 0.5, {"±100": {"mtr_ld_amide", "mtr_ld_noe"}, "1.3 to 3.5": set()}),
        ("broad", 3, 3.5, {"±100": set()}),
        ("published", 7, 2, {"±100": {"mtr_ld_mt"}, "±10": set()}),
        ("muscle", 7, 1, {"1.3 to 3.5": {"plof_pcr", "plof_cr"}}),
    ],
)
def test_no_map_of_a_part_of_the_sweep_is_a_third_off(tissue, tesla, b1_ut, kept):
    sample = sweep.sample(tissue, tesla, b1_ut, seed=5)
    for reach, wanted in kept.items():
        written = dict(sweep.errors(sample, sweep.scan(sample, reach, 0.005, "alternating", seed=5)))
        assert max(written.values(), default=0) < 1 / 3 and wanted <= written.keys()


@pytest.mark.parametrize(
    ("tissue", "tesla", "b1_ut", "reach", "order", "seed"),
    [
        pytest.param("muscle", 9.4, 2, "-2 to 8", "alternating", 5, id="phosphocreatine in amine"),
        pytest.param("muscle", 3, 0.5, "-2 to 8", "alternating", 5, id="phosphocreatine in guanidinium"),
        pytest.param("diseased", 3, 0.5, "1.3 to 3.5", "ascending", 2, id="a map that is 0 in all twins"),
        pytest.param("muscle", 3, 0.5, "1.3 to 3.5", "ascending", 7, id="B0 that the peaks miss"),
    ],
)
def test_maps_that_fit_well_and_are_wrong_are_withheld(tissue, tesla, b1_ut, reach, order, seed):
    sample = sweep.sample(tissue, tesla, b1_ut, seed)
    written = dict(sweep.errors(sample, sweep.scan(sample, reach, 0.003, order, seed)))
    assert max(written.values(), default=0) < 1 / 3


def test_an_agent_beside_amide_is_not_mapped_as_amide(monkeypatch):
    brain, vary = sweep.tissue_of("broad", 7)
    *others, semisolid = brain.pools.items()
    agent = {
        "near": ck.Pool(t1=1.3, t2=0.05, f=4e-4, k=900, dw=4.25),
        "far": ck.Pool(t1=1.3, t2=0.05, f=2e-4, k=2000, dw=5.5),
    }
    vary |= {f"{name}_f": np.full(sweep.PATCHES**2, pool.f) for name, pool in agent.items()}
    injected = replace(brain, pools=dict([*others, *agent.items(), semisolid]))
    monkeypatch.setitem(sweep.sample.__globals__, "tissue_of", lambda *_: (injected, vary))
    series = sweep.scan(sweep.sample("broad", 7, 1.5, seed=3), "±100", 0.005, "ascending", seed=3)
    maps = ck.run(series, motion=False).maps
    assert "mtr_ld_amide" not in maps and "mtr_ld_mt" in maps


def test_the_verdict_on_the_model_names_what_is_supported(small_scan):
    results = ck.run(small_scan.series, mask=small_scan.head.brain, motion=False)
    (verdict,) = (one for one in results.steps["Lorentzian fit"].verdicts if one.topic == "Model")
    assert "mtr_ld_amine" in results.withheld
    assert (verdict.grade, verdict.figure) == ("good", "the scan supports maps of amide, NOE and MT")


def test_the_twins_model_is_near_the_bloch_mcconnell_equations():
    t1, k, r2, f, mhz, offsets = 1.8, 50, 100, 1e-3, 300, np.r_[-8:-0.9:0.5, 1:8:0.25]
    pools = {"water": ck.Pool(t1=t1, t2=0.05), "amide": ck.Pool(t1=t1, t2=1 / r2, f=f, k=k, dw=3.5)}
    exact = ck.bloch_mcconnell(ck.SpinSystem(pools=pools, larmor_mhz=mhz), ck.block_sequence(offsets, 1, 2))
    squared_width = np.square((k + r2) / (2 * np.pi * mhz))
    water = [1, 0, np.log(2 / t1), 0, 2 * np.log(42.5764 / mhz), np.log(t1 / 0.05), 0, 0, 0]
    parameters = np.r_[water, np.log(f * k * t1), np.log(squared_width), 3.5]
    known = np.array([[1 + r2 / k, 1]])
    found = evaluate(twin_model.with_priors, np.r_[offsets, 0 * parameters], parameters[None], known=known)
    np.testing.assert_allclose(found[0, : len(offsets)], exact, atol=0.002)


def test_a_named_model_is_fitted_where_the_default_is_left_out():
    sample = sweep.sample("broad", 3, 3.5, seed=5)
    series = sweep.scan(sample, "±10", 0.003, "ascending", seed=5)
    step = ck.run(series, motion=False).steps["Lorentzian fit"]
    assert not step.ran and "lower B1" in step.notes[0]
    named = ck.run(series, motion=False, model="2stage-3t")
    assert "mtr_ld_amide" in named.withheld and "mtr_ld_amide" not in named.maps
    assert np.isfinite(named.levels[0].outcomes["lorentzian"].findings.fit.maps["amide_amplitude"]).any()


def test_a_model_with_water_is_fitted_without_the_dip(tmp_path):
    offsets = np.arange(1.3, 3.5, 0.05)
    z = ck.ZSpectra(uniform(lorentzian_z(offsets, {"water": (0.9, 2, 0), "pcr": (0.02, 0.4, 2.5)})), offsets)
    results = ck.run(z, model=model_file(tmp_path, water=(2, 0), pcr=(0.4, 2.5)))
    fit = results.levels[0].outcomes["lorentzian"].findings.fit
    np.testing.assert_allclose(fit.maps["pcr_amplitude"], 0.02, atol=0.002)


def test_an_agent_in_a_few_voxels_is_judged_there(tmp_path):
    agent = np.zeros((40, 40, 1, 1))
    agent[5:11, 5:11] = 0.08
    z = lorentzian_z(OFFSETS, {"water": (0.98, 0.8, 0), "agent": (agent, 1, 4.3)})
    results = ck.run(ck.ZSpectra(z, OFFSETS, denoised=True), model=model_file(tmp_path, water=(1, 0), agent=(1, 4.3)))
    np.testing.assert_allclose(results.maps["mtr_ld_agent"], agent[..., 0], atol=0.002)


def test_each_row_of_a_table_is_judged_alone():
    without_amide = {name: pool for name, pool in POOLS.items() if name != "amide"}
    spectra = np.array([lorentzian_z(OFFSETS), lorentzian_z(OFFSETS, without_amide)])
    whole, lacking = ck.fit_tables(SpectrumTable(ck.ZSpectra(spectra[:, None], OFFSETS), {})).rows
    assert whole["mtr_ld_amide"] == pytest.approx(POOLS["amide"][0], abs=1e-3)
    assert np.isnan(lacking["mtr_ld_amide"]) and "amide is withheld" in lacking["note"]
    assert lacking["mtr_ld_noe"] == pytest.approx(whole["mtr_ld_noe"], abs=1e-3)


def test_the_stroke_gets_no_amide_map_from_five_lorentzians(measured):
    scan = loadmat(measured / "stroke9t/stroke.mat", simplify_cells=True)
    series = ck.Series(scan["imgs"], scan["fullppm"])
    results = ck.run(series, mask=scan["ROI"], model="5pool-7t", analysis="lorentzian", motion=False)
    assert {"mtr_ld_amide", "mtr_ld_noe", "mtr_ld_mt"} <= results.withheld.keys()


def test_the_whole_head_of_the_stroke_is_told_how_to_get_a_contrast(measured):
    scan = loadmat(measured / "stroke9t/stroke.mat", simplify_cells=True)
    series = ck.Series(scan["imgs"], scan["fullppm"], larmor_mhz=400, b1_ut=1.6)
    (poor,) = (one for one in verdicts(ck.run(series, motion=False)) if one.grade == "poor")
    assert poor.topic == "Contrasts" and "`brain=True`" in poor.advice
    assert "three_point_amide" in ck.run(series, motion=False, brain=True).maps


@pytest.mark.parametrize("seed", [3, 5])
def test_artifacts_that_sharpen_the_amide_line_do_not_cost_its_map(seed):
    head = ck.make_head((104, 128, 1), seed=11)
    series = head.scan(motion=0, noise=0.005, artifacts=1, seed=seed).series
    assert "mtr_ld_amide" in ck.run(series, mask=head.brain, motion=False, analysis="lorentzian").maps
