"""What a user sees of the library in a notebook."""

import doctest
import inspect
import pickle
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import cestkit as ck
from cestkit.data import keywords
from cestkit.data.errors import options_in
from cestkit.jobs.settings import JobSettings
from cestkit.pipeline.settings import Settings
from tests.analyses import test_ph
from tests.builders import csv_rows, nifti, save_nifti
from tests.pulseq_files import spectrum_protocol

PUBLIC = {name: getattr(ck, name) for name in ck.__all__} | {f"plot.{n}": getattr(ck.plot, n) for n in ck.plot.__all__}
FUNCTIONS = {name: member for name, member in PUBLIC.items() if inspect.isfunction(member)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_shows_and_explains_every_parameter(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    entries = re.findall(r"^([\w, *]+?)(?: :|$)", inspect.getdoc(FUNCTIONS[name]), re.MULTILINE)
    explained = {word.strip("*") for entry in entries for word in entry.split(", ")}
    assert [parameter.name for parameter in parameters if parameter.name not in explained] == []
    assert not any(parameter.kind is parameter.VAR_KEYWORD and parameter.name == "options" for parameter in parameters)


def test_each_function_has_an_example():
    assert [name for name, member in FUNCTIONS.items() if ">>> " not in member.__doc__] == []


def test_editors_see_the_current_options():
    made = runpy.run_path(str(Path(__file__).parents[1] / "docs/make_reference.py"))["keywords"]()
    assert made == inspect.getsource(keywords), "run python docs/make_reference.py"
    assert keywords.RunKeywords.__optional_keys__ == set(Settings.model_fields)


def test_results_have_short_reprs(small_scan):
    results = ck.run(small_scan.series, brain=True, b1_map=np.ones(small_scan.series.grid))
    level, xenon = results.levels[0], ck.simulate_xenon(size=32, lines=12, center_lines=5)
    outcome = level.outcomes["lorentzian"]
    shown = [results, results.steps, level, level.z, level.z.frame_table, outcome, outcome.findings.fit]
    shown += [results.motion, results.regions, results.typed_maps["b0"], small_scan.series, xenon.kspace]
    assert "mtr_ld_amide" in repr(results)
    assert [type(one).__name__ for one in shown if len(repr(one)) > 1200 or repr(one).count("\n") > 6] == []


def test_the_librarys_notes_name_options_that_exist(small_scan):
    results = ck.run(ck.Series(small_scan.series.data, small_scan.series.offsets_ppm), b1_target_ut=1, asym_ppm=120)
    notes = " ".join(note for step in results.steps.values() for note in step.notes)
    assert {"larmor_mhz", "b1_ut"} <= set(options_in(notes)) <= set(JobSettings.model_fields) and "--" not in notes


@pytest.fixture(scope="module")
def results(small_scan):
    return ck.run(small_scan.series, mask=small_scan.head.brain, motion=False, denoiser="pca")


def mirrored(values, affine):
    """The same map in the patient, stored from the other side and so on a grid of the same shape."""
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = len(values) - 1
    return ck.Volume(values[::-1], affine @ flip)


def write_a_users_files(folder):
    head = ck.make_head((52, 64, 1), (3.4, 3.4, 3))
    t1_s, x = 1 / np.maximum(head.properties["r1_hz"], 0.2), np.linspace(-2, 2, 31)
    recovery = 1 - np.exp(-np.array([0.1, 0.5, 1, 2, 6]) / t1_s[..., None])
    for name, values in {"mask": head.brain, "b0": head.b0_ppm, "b1": head.b1_rel, "t1": t1_s, "t2": t1_s / 40}.items():
        save_nifti(folder / f"{name}.nii", values, head.affine)
    save_nifti(folder / "recovery.nii", recovery, head.affine)
    ck.write_series(folder / "cest.nii", head.scan().series)
    effective = np.hypot(157.5, 298 * x)
    wasabi = np.tile(abs(1 - 2 * (157.5 / effective * np.sin(np.pi * 0.005 * effective)) ** 2), (4, 4, 1))
    ck.write_series(folder / "wasabi.nii", ck.ZSpectra(wasabi, x, larmor_mhz=298, b1_ut=3.7, pulse_s=0.005))
    ck.write_kspace(folder / "kspace.cfl", ck.simulate_xenon(size=32, lines=12, center_lines=5).kspace)
    spectrum_protocol([-3.5, 3.5]).write(folder / "protocol.seq")
    tubes = np.column_stack([test_ph.KNOWN_PH, 0 * test_ph.KNOWN_PH + 2, test_ph.samples(test_ph.KNOWN_PH)])
    header = ",".join(map(str, ["pH", "b1_ut", *test_ph.OFFSETS]))
    np.savetxt(folder / "tubes.csv", tubes, "%g", ",", header=header, comments="")


def test_the_examples_in_the_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_a_users_files(tmp_path)
    pyplot.switch_backend("agg")
    runner, parse = doctest.DocTestRunner(verbose=False), doctest.DocTestParser().get_doctest
    opening = parse(ck.__doc__, {}, "cestkit", None, 0)
    runner.run(opening, clear_globs=False)
    for name, member in PUBLIC.items():
        runner.run(parse(inspect.getdoc(member), opening.globs, name, None, 0))
        pyplot.close()
    assert runner.failures == 0 and runner.tries > len(FUNCTIONS)


def test_results_can_be_pickled_and_go_on_in_another_process(results, tmp_path):
    (tmp_path / "results").write_bytes(pickle.dumps(results))
    program = "import pickle, cestkit; cestkit.save(pickle.load(open('results', 'rb')), 'out', report=False)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_equal(dict(ck.load_results(tmp_path / "out").maps), dict(results.maps))


@pytest.mark.parametrize(
    "step",
    [
        lambda z, mask, _: ck.denoise(z, method="pca", mask=mask).series.data,
        lambda z, mask, _: ck.fit_water_line(z, mask=mask),
        lambda z, mask, _: ck.fit_lorentzian(z, mask=mask).maps["amide_amplitude"],
        lambda z, mask, _: ck.mtr_asym(z, mask=mask),
        lambda z, mask, field: ck.correct_b0(z, field, mask=mask).data,
        lambda z, mask, _: ck.label_tissue(z, mask),
        lambda z, _, field: ck.arex(ck.fit_lorentzian(z), "amide", field),
    ],
)
def test_a_step_takes_volumes_by_their_place_in_the_patient(step, results):
    x = np.indices(results.mask.shape)[0]
    mask, field = results.mask & (x < 30), (x / 256).astype(np.float32)
    given = step(results.z, mirrored(mask, results.affine), mirrored(field, results.affine))
    np.testing.assert_allclose(given, step(results.z, mask, field), atol=1e-6)


def test_a_fit_and_own_maps_give_tables_and_files(results, small_scan, tmp_path):
    fit, lesions = results.fits["lorentzian"], small_scan.head.lesions
    own = {"amide less NOE": results.maps["mtr_ld_amide"] - results.maps["mtr_ld_noe"]}
    for source, name, values in ((fit, "noe_width", fit.maps["noe_width"]), (own, *own, *own.values())):
        rois = mirrored(lesions, results.affine) if source is fit else lesions
        rows = {(row["region"], row["map"]): row for row in ck.region_table(source, rois, roi_names={1: "core"})}
        assert rows["core", name]["mean"] == pytest.approx(values[lesions == 1].mean())
        ck.save(source, tmp_path / name, affine=None if source is fit else results.affine)
        np.testing.assert_array_equal(nifti(tmp_path / name / f"{name}.nii.gz"), values)
        np.testing.assert_allclose(ck.load_results(tmp_path / name).affine, results.affine, atol=1e-4)
        assert name in {row["map"] for row in csv_rows(tmp_path / name / "rois.csv")}
    np.testing.assert_array_equal(nifti(tmp_path / "noe_width/noe_width_se.nii.gz"), fit.errors["noe_width"])


@pytest.mark.parametrize("name", ["mask", "Provenance", "inner/map", ""])
def test_an_own_map_needs_a_name_that_suits_a_file(name, tmp_path):
    with pytest.raises(ck.CestError, match="cannot be the name"):
        ck.save({name: np.ones((3, 3))}, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_new_regions_need_no_new_run(results, small_scan):
    head = small_scan.head
    again = ck.run(small_scan.series, mask=head.brain, motion=False, denoiser="pca", rois=head.lesions)
    assert ck.region_table(results, head.lesions) == ck.region_table(again)


def test_results_and_tables_show_themselves_in_a_notebook(results):
    page = replace(results, withheld={"other": "a < b"})._repr_html_()
    assert f"<td>{np.nanmedian(results.maps['mtr_ld_amide']):.4g}</td>" in page and "<td>a &lt; b</td>" in page
    assert "<td>whole mask</td>" in ck.region_table(results)._repr_html_()


def test_pandas_takes_a_table_as_it_is(results):
    table = pytest.importorskip("pandas").DataFrame(ck.region_table(results)).set_index("map")
    assert table.loc["b0", "median"] == pytest.approx(np.nanmedian(results.maps["b0"]))
    assert (table["count"].dtype, table["measured"].dtype) == (int, float)
