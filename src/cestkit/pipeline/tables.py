"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.exchange import is_fingerprinting
from cestkit.analyses.registry import ANALYSES, chosen_analyses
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
from cestkit.pipeline.table_levels import alike_rows, joined_samples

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


@dataclass(frozen=True, eq=False)
class _Part:
    """Some rows of a table, analyzed together.

    Attributes
    ----------
    usable : (row, 1, 1) which of them have a spectrum.
    places : (row,) numbers that sort the rows of all parts as the table has them.
    """

    level: Level
    usable: np.ndarray
    labels: Labels
    places: np.ndarray


def run_tables(tables: Sequence[SpectrumTable], settings: Settings, log: Log) -> TableResults:
    for analysis in ANALYSES:
        analysis.check(settings)
    levels: list[Level] = []
    rows: list[Row] = []
    titles: list[str] = []
    for table in tables:
        parts = _parts(table, settings, log)
        unsorted = [row for part in parts for row in _rows(part)]
        rows += [unsorted[index] for index in np.argsort(np.concatenate([part.places for part in parts]))]
        levels += [part.level for part in parts]
        titles += [title for part in parts for title in _titles(_labels(part), len(part.usable))]
    return TableResults(settings, log.record(), [describe(table.spectra) for table in tables], rows, titles, levels)


def _parts(table: SpectrumTable, settings: Settings, log: Log) -> list[_Part]:
    """The rows that share their saturation, level by level, and then the samples with their levels joined."""
    if is_fingerprinting(settings):
        log.leave_out("normalization", OVER_RMS)
        spectra = over_rms(table.spectra)
    else:
        (spectra,) = log.required("normalization", normalized, [table.spectra], None, "voxel")  # no neighbors
    analyses = chosen_analyses(settings.analysis, spectra.nucleus)
    by_level = [analysis for analysis in analyses if not analysis.across_levels]
    across = [analysis for analysis in analyses if analysis.across_levels]
    count, parts = len(spectra.usable()), []
    for places, alike in alike_rows(table, spectra, settings.b1_ut) if by_level else ():
        for number, (level, usable) in enumerate(_each_level(alike, by_level, settings, log)):
            parts.append(_Part(level, usable, alike.labels, places + number * count))
    samples = list(joined_samples(table, spectra, settings.b1_ut)) if across else []
    if len(parts) == len(samples) == 1 and samples[0].spectra.grid == spectra.grid:  # the same rows twice
        level, outcomes = parts[0].level, _all_levels(samples[0], across, settings, log)[0].outcomes
        return [replace(parts[0], level=replace(level, outcomes={**level.outcomes, **outcomes}))]
    for joined in samples:
        level, usable = _all_levels(joined, across, settings, log)
        first = sum(len(part.places) for part in parts)
        parts.append(_Part(level, usable, joined.labels, first + np.arange(len(usable))))
    return parts


def _each_level(
    alike: SpectrumTable, analyses: Sequence[type[Analysis]], settings: Settings, log: Log
) -> Iterator[tuple[Level, np.ndarray]]:
    for name, z in average_repeats(cast(ZSpectra, alike.spectra)).levels().items():
        if not z.sound.any():  # these rows are all incomplete, though the table has others
            yield Level(name, z, z, {}), z.sound
            continue
        z, is_in_doubt = with_shift(z, z.sound, None, settings, log)
        level = LevelSpectra(name, z, z, is_in_doubt)
        yield analyzed_level(level, analyses, z.sound, _fields(alike), settings, log, separate=True), z.sound


def _all_levels(
    samples: SpectrumTable, analyses: Sequence[type[Analysis]], settings: Settings, log: Log
) -> tuple[Level, np.ndarray]:
    """B0 is that of the weakest saturation, whose water line is the narrowest."""
    z = cast(ZSpectra, samples.spectra)
    usable, weakest = z.usable(), next(iter(z.levels().values()))
    weakest, is_in_doubt = with_shift(average_repeats(weakest), usable, None, settings, log)
    z = z.with_shift(weakest.b0_ppm)
    level = LevelSpectra("", z, z, is_in_doubt)
    return analyzed_level(level, analyses, usable, _fields(samples), settings, log, separate=True), usable


def _fields(table: SpectrumTable) -> Fields:
    t1_s = table.conditions.get("t1_s")
    return Fields(t1_s=None if t1_s is None else t1_s[:, None, None])


def _labels(part: _Part) -> Labels:
    if part.level.name:
        return {**part.labels, "level": (part.level.name,) * len(part.usable)}
    return part.labels


def _rows(part: _Part) -> list[Row]:
    values = {name: column.ravel().tolist() for name, column in _columns(part.level).items()}
    values["note"] = _notes(part.level, part.usable)
    columns = {f"input_{name}" if name in values else name: texts for name, texts in _labels(part).items()}
    names = [*columns, *values]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns.values(), *values.values(), strict=True)]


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
