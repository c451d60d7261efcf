"""A methods paragraph for a manuscript, made from the sentences of the steps that ran."""

from cestkit import __version__
from cestkit.data.account import methods_of
from cestkit.data.references import numbered
from cestkit.pipeline.results import Results


def methods_paragraph(results: Results) -> tuple[str, list[str]]:
    """The text with numbered citations, and the references in that order."""
    return numbered(f"The data were processed with cestkit {__version__}. {methods_of(results.steps.values())}")
