"""The report of one scan."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.data.account import GRADES
from cestkit.numerics.parallel import meanwhile
from cestkit.pipeline.quality.verdicts import verdicts
from cestkit.pipeline.results import Results, Row
from cestkit.plot.lines import Plot
from cestkit.report.methods import methods_paragraph
from cestkit.report.page import write_page
from cestkit.report.sections import sections
from cestkit.report.viewer import viewer_data

_NOT_METHODS = ("reading", "writing", "report")
_NAMES_IN_TITLE = 3


def write_report(
    path: Path, results: Results, regions: Callable[[], list[Row]], names: Sequence[str], subject: str
) -> None:
    """Write the page.

    Parameters
    ----------
    regions : gives the region table, once it is needed.
    names : the inputs' file names, without folders. That of a scan from before an injection is the last.
    subject : the scan's name in a cohort, whose page lies in the folder above.
    """
    with meanwhile(lambda: viewer_data(results) if results.levels else ({}, [])) as for_viewer:
        parts = sections(results, regions())
        viewer, slices = for_viewer()
    plots = [panel for part in parts for row in part.figures for panel in row if isinstance(panel, Plot)]
    scripts: dict[str, object] = {"plots": [asdict(plot, dict_factory=_for_json) for plot in plots]}
    if viewer:
        scripts = {"viewer": viewer} | scripts
    methods, references = methods_paragraph(results)
    title, inputs = _titles(results, names)
    write_page(
        path,
        "scan.html",
        title=title,
        subject=subject,
        stem=subject or Path(next(iter(names), "").removesuffix(".gz")).stem,
        inputs=list(zip(inputs, results.inputs, strict=True)),
        steps=[step for step in results.steps.values() if step.notes or step.name not in _NOT_METHODS],
        verdicts=sorted(verdicts(results), key=lambda verdict: -GRADES.index(verdict.grade)),
        sections=parts,
        scripts=scripts,
        slices=slices,
        methods=methods,
        references=references,
    )


def _titles(results: Results, names: Sequence[str]) -> tuple[str, list[str]]:
    """That of the page, and that of each input. A scanner's export may name a scan by its number alone."""
    names = [f"scan {name}" if name.isdigit() else name for name in names]
    inputs = list(names)
    if len(names) != len(results.inputs):
        inputs = [f"Series {n + 1}" for n in range(len(results.inputs))]
    against = ""
    if any(level.before for level in results.levels):
        inputs = [*(f"After: {name}" for name in inputs[:-1]), f"Before: {inputs[-1]}"]
        against = f", compared with the earlier {names.pop() if names else 'scan'}"
    title = ", ".join(names[:_NAMES_IN_TITLE]) + (" …" if len(names) > _NAMES_IN_TITLE else "")
    return f"{title}{against}".removeprefix(", "), inputs


def _for_json(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Arrays become lists, with None for what is not finite."""
    arrays = {name: values for name, values in fields if isinstance(values, np.ndarray)}
    return dict(fields) | {name: np.ma.masked_invalid(values).tolist() for name, values in arrays.items()}
