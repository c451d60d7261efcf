"""The report of one scan."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.numerics.parallel import meanwhile
from cestkit.pipeline.quality import verdicts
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
    names : the inputs' file names, without folders.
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
    titles = names if len(names) == len(results.inputs) else [f"Series {n + 1}" for n in range(len(results.inputs))]
    title = ", ".join(names[:_NAMES_IN_TITLE])
    if len(names) > _NAMES_IN_TITLE:
        title += " …"
    write_page(
        path,
        "scan.html",
        title=title,
        subject=subject,
        stem=subject or next(iter(names), "").partition(".")[0],
        inputs=list(zip(titles, results.inputs, strict=True)),
        steps=[step for step in results.steps.values() if step.notes or step.name not in _NOT_METHODS],
        verdicts=verdicts(results),
        sections=parts,
        scripts=scripts,
        slices=slices,
        methods=methods,
        references=references,
    )


def _for_json(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Arrays become lists, with None for what is not finite."""
    arrays = {name: values for name, values in fields if isinstance(values, np.ndarray)}
    return dict(fields) | {name: np.ma.masked_invalid(values).tolist() for name, values in arrays.items()}
