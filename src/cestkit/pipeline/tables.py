"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.exchange import is_fingerprinting
from cestkit.analyses.registry import chosen_analyses
from cestkit.corrections.repeats import average_repeats
from cestkit.data.maps import arrays_by_name
from cestkit.data.options import with_keywords
from cestkit.data.series import ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.describe import describe
from cestkit.pipeline.level import Level
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Row, TableResults
from cestkit.pipeline.settings import IMAGE_ONLY, Settings
from cestkit.pipeline.stages.analyzed import analyzed_level
from cestkit.pipeline.stages.spectra import OVER_RMS, LevelSpectra, over_rms, with_shift
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.levels import normalized
from cestkit.pipeline.table_levels import joined_samples

Labels = Mapping[str, Sequence[str]]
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
        for level, usable, own_labels in _levels(table, settings, log):
            levels.append(level)
            labels = dict(own_labels)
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


def _levels(table: SpectrumTable, settings: Settings, log: Log) -> list[tuple[Level, np.ndarray, Labels]]:
    """Each level of the table, and then its samples with their levels joined: the usable rows, and the labels."""
    if is_fingerprinting(settings):
        log.leave_out("normalization", OVER_RMS)
        spectra = over_rms(table.spectra)
    else:
        (spectra,) = log.required("normalization", normalized, [table.spectra], None, "voxel")  # no neighbors
    analyses = chosen_analyses(settings.analysis, spectra.nucleus)
    by_level = [analysis for analysis in analyses if not analysis.across_levels]
    across = [analysis for analysis in analyses if analysis.across_levels]
    apart = list(_each_level(spectra, by_level, settings, log)) if by_level else []
    samples = list(joined_samples(table, spectra, settings.b1_ut)) if across else []
    joined = [(*_all_levels(one, across, settings, log), one.labels) for one in samples]
    if len(apart) == len(joined) == 1 and samples[0].spectra.grid == spectra.grid:  # the same rows twice
        (level, usable), outcomes = apart[0], joined[0][0].outcomes
        return [(replace(level, outcomes={**level.outcomes, **outcomes}), usable, table.labels)]
    return [*((level, usable, table.labels) for level, usable in apart), *joined]


def _each_level(
    spectra: ZSpectra, analyses: Sequence[type[Analysis]], settings: Settings, log: Log
) -> Iterator[tuple[Level, np.ndarray]]:
    for name, z in average_repeats(spectra).levels().items():
        usable = z.usable()
        z, is_in_doubt = with_shift(z, usable, None, settings, log)
        level = LevelSpectra(name, z, z, is_in_doubt)
        yield analyzed_level(level, analyses, usable, Fields(), settings, log, separate=True), usable


def _all_levels(
    samples: SpectrumTable, analyses: Sequence[type[Analysis]], settings: Settings, log: Log
) -> tuple[Level, np.ndarray]:
    """B0 is that of the weakest saturation, whose water line is the narrowest."""
    z, t1_s = cast(ZSpectra, samples.spectra), samples.conditions.get("t1_s")
    usable, weakest = z.usable(), next(iter(z.levels().values()))
    weakest, is_in_doubt = with_shift(average_repeats(weakest), usable, None, settings, log)
    z = z.with_shift(weakest.b0_ppm)
    level, fields = LevelSpectra("", z, z, is_in_doubt), Fields(t1_s=None if t1_s is None else t1_s[:, None, None])
    return analyzed_level(level, analyses, usable, fields, settings, log, separate=True), usable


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


def _titles(labels: Labels, count: int) -> list[str]:
    shown = [("" if name == "sheet" else f"{name} ", labels[name]) for name in list(labels)[:_LABELS_IN_TITLE]]
    return [", ".join(start + texts[row] for start, texts in shown) for row in range(count)]
