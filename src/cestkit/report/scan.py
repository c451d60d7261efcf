"""The report of one scan."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from cestkit.numerics.parallel import thread_count
from cestkit.pipeline.quality import verdicts
from cestkit.pipeline.results import Results, Row
from cestkit.report.methods import methods_paragraph
from cestkit.report.page import render
from cestkit.report.sections import sections
from cestkit.report.viewer import viewer_data

_NOT_METHODS = ("reading", "writing", "report")
_NAMES_IN_TITLE = 3


def scan_report(results: Results, regions: list[Row], names: Sequence[str] = (), subject: str = "") -> str:
    """The page as text.

    Parameters
    ----------
    regions : the region table.
    names : the inputs' file names, without folders.
    subject : the scan's name in a cohort, whose page lies in the folder above.
    """
    with ThreadPoolExecutor(1) as beside:
        # Matplotlib can use only one core, so the viewer's fits run meanwhile.
        pending = beside.submit(copy_context().run, lambda: viewer_data(results) if results.levels else None)
        if thread_count() == 1:
            pending.result()
        parts, viewer = sections(results, regions), pending.result()
    methods, references = methods_paragraph(results)
    titles = names if len(names) == len(results.inputs) else [f"Series {n + 1}" for n in range(len(results.inputs))]
    title = ", ".join(names[:_NAMES_IN_TITLE])
    if len(names) > _NAMES_IN_TITLE:
        title += " …"
    return render(
        "scan.html",
        title=title,
        subject=subject,
        stem=subject or next(iter(names), "").partition(".")[0],
        inputs=list(zip(titles, results.inputs, strict=True)),
        steps=[step for step in results.steps.values() if step.notes or step.name not in _NOT_METHODS],
        verdicts=verdicts(results),
        sections=parts,
        viewer=viewer,
        methods=methods,
        references=references,
    )
