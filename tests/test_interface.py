"""What a user sees of the library in a notebook."""

import inspect
import re

import numpy as np
import pytest

import cestkit as ck
from cestkit.data.errors import options_in
from cestkit.jobs.settings import JobSettings

PUBLIC = {name: getattr(ck, name) for name in ck.__all__} | {f"plot.{n}": getattr(ck.plot, n) for n in ck.plot.__all__}
FUNCTIONS = {name: member for name, member in PUBLIC.items() if inspect.isfunction(member)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_shows_and_explains_every_parameter(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    entries = re.findall(r"^([\w, *]+?)(?: :|$)", inspect.getdoc(FUNCTIONS[name]), re.MULTILINE)
    explained = {word.strip("*") for entry in entries for word in entry.split(", ")}
    assert [parameter.name for parameter in parameters if parameter.name not in explained] == []
    assert not any(parameter.kind is parameter.VAR_KEYWORD and parameter.name == "options" for parameter in parameters)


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
    assert {"larmor_mhz", "asym_ppm"} <= set(options_in(notes)) <= set(JobSettings.model_fields) and "--" not in notes
