"""A methods paragraph for a manuscript, made from the sentences of the steps that ran."""

from collections.abc import Iterator

from cestkit import __version__
from cestkit.data.account import listed
from cestkit.data.references import numbered
from cestkit.pipeline.results import Results
from cestkit.report.data_sets import data_sets


def methods_paragraph(results: Results) -> tuple[str, list[str]]:
    """The text with numbered citations, and the references in that order."""
    sentences = [step.methods for step in results.steps.values() if step.methods]
    opening = f"The data were processed with cestkit {__version__}."
    return numbered(" ".join([opening, *sentences, *_withheld(results)]))


def _withheld(results: Results) -> Iterator[str]:
    """An analysis writes its sentence before it is judged, so what was withheld of its maps is said here."""
    levels_by_labels: dict[tuple[str, ...], list[str]] = {}
    sets = data_sets(results)
    for data_set in sets:
        if labels := tuple(one.label for one in data_set.maps if one.withheld):
            levels_by_labels.setdefault(labels, []).append(data_set.label)
    for labels, levels in levels_by_labels.items():
        where = ""
        if len(levels) < len(sets):
            where = f" ({', '.join(levels)})"
        yield f"The data did not support maps of {listed(labels)}{where}, which are therefore not reported."
