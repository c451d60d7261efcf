"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cestkit.analyses.registry import chosen_analyses
from cestkit.corrections.repeats import average_repeats
from cestkit.data.maps import arrays_by_name
from cestkit.data.options import with_keywords
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.describe import describe
from cestkit.pipeline.level import Level
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Row, TableResults
from cestkit.pipeline.settings import IMAGE_ONLY, Settings
from cestkit.pipeline.stages.analyzed import analyzed_level
from cestkit.pipeline.stages.spectra import LevelSpectra, with_shift
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.levels import normalized

_LABELS_IN_TITLE = 2
_UNUSABLE = "It has missing values, or no positive M0."


@with_keywords(Settings, without=IMAGE_ONLY)
def fit_tables(tables: SpectrumTable | Sequence[SpectrumTable], **options: Any) -> TableResults:
    """Normalize each spectrum, correct its B0, and analyze it.

    Parameters
    ----------
    tables : one or several, from `load_tables`.

    Returns
    -------
    `rows`: for each spectrum its labels, contrasts and parameters, as in fit.csv.
    """
    return run_tables([tables] if isinstance(tables, SpectrumTable) else tables, Settings.checked(**options), Log())


def run_tables(tables: Sequence[SpectrumTable], settings: Settings, log: Log) -> TableResults:
    levels: list[Level] = []
    rows: list[Row] = []
    titles: list[str] = []
    for table in tables:
        for level, usable in _levels(table, settings, log):
            levels.append(level)
            labels = dict(table.labels)
            if level.name:
                labels["level"] = (level.name,) * len(usable)
            values = {name: column.ravel().tolist() for name, column in _columns(level).items()}
            values["note"] = _notes(level, usable)
            columns = {f"input_{name}" if name in values else name: texts for name, texts in labels.items()}
            names = [*columns, *values]
            rows += [
                dict(zip(names, row, strict=True)) for row in zip(*columns.values(), *values.values(), strict=True)
            ]
            titles += _titles(labels, len(usable))
    return TableResults(settings, log.record(), [describe(table.spectra) for table in tables], rows, titles, levels)


def _levels(table: SpectrumTable, settings: Settings, log: Log) -> Iterator[tuple[Level, np.ndarray]]:
    """Each level of the table, and which of its spectra are usable."""
    (spectra,) = log.required("normalization", normalized, [table.spectra], None, "voxel")  # rows have no neighbors
    analyses = chosen_analyses(settings.analysis, spectra.nucleus)
    # A table has one row for each spectrum, so an analysis across levels takes it whole.
    by_name = {"": spectra} if any(one.across_levels for one in analyses) else average_repeats(spectra).levels()
    for name, z in by_name.items():
        usable = z.usable()
        z, is_in_doubt = with_shift(z, usable, None, settings, log)
        level = LevelSpectra(name, z, z, is_in_doubt)
        yield analyzed_level(level, analyses, usable, Fields(), settings, log, separate=True), usable


def _columns(level: Level) -> dict[str, np.ndarray]:
    columns = {} if level.measured.b0_ppm is None else {"b0_ppm": level.measured.b0_ppm}
    columns |= arrays_by_name(one for outcome in level.outcomes.values() for one in outcome.maps)
    for outcome in level.outcomes.values():
        parameters = arrays_by_name(outcome.findings.parameters)
        columns |= {outcome.column(name): values for name, values in parameters.items()}
        if residual := outcome.residual:
            columns[residual.name] = residual.values
    return columns


def _notes(level: Level, usable: np.ndarray) -> list[str]:
    notes = ["" if is_usable else _UNUSABLE for is_usable in usable.ravel().tolist()]
    for outcome in level.outcomes.values():
        for row, doubts in outcome.doubts_by_row.items():
            sentences = [f"{name} is withheld: {reason}." for name, reason in doubts.items()]
            notes[row] = " ".join([notes[row], *sentences]).lstrip()
    return notes


def _titles(labels: Mapping[str, Sequence[str]], count: int) -> list[str]:
    shown = [("" if name == "sheet" else f"{name} ", labels[name]) for name in list(labels)[:_LABELS_IN_TITLE]]
    return [", ".join(start + texts[row] for start, texts in shown) for row in range(count)]
