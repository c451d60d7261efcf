"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.exchange import is_fingerprinting
from cestkit.analyses.registry import ANALYSES, chosen_analyses
from cestkit.corrections.repeats import average_repeats
from cestkit.data.errors import as_flags
from cestkit.data.maps import arrays_by_name
from cestkit.data.options import with_keywords
from cestkit.data.series import ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.describe import describe
from cestkit.pipeline.level import Level
from cestkit.pipeline.level_spectra import FAULTY, LevelSpectra, with_shift
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Row, TableResults
from cestkit.pipeline.settings import IMAGE_ONLY, Settings
from cestkit.pipeline.stages.analyzed import analyzed_level
from cestkit.pipeline.stages.spectra import OVER_RMS, over_rms
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK, Subject, faulty_levels, judged_level
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.levels import normalized, repeats_in
from cestkit.pipeline.table_levels import alike_rows, joined_samples

Labels = Mapping[str, Sequence[str]]
_LABELS_IN_TITLE = 2
_UNUSABLE = "It has missing values, or no positive M0."
_NO_B0 = "It has no clear water dip between the offsets, and so no B0 and no contrasts."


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
    doubt : why none of them has contrasts, if so.
    places : (row,) numbers that sort the rows of all parts as the table has them.
    """

    level: Level
    usable: np.ndarray
    doubt: str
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
        for number, (name, z) in enumerate(cast(ZSpectra, alike.spectra).levels().items()):
            level = _shifted(name, z, settings, log)
            parts.append(_analyzed(level, alike, by_level, places + number * count, settings, log))
    samples = list(joined_samples(table, spectra, settings.b1_ut)) if across else []
    is_same_rows = len(parts) == len(samples) == 1 and samples[0].spectra.grid == spectra.grid
    for joined in samples:
        z = cast(ZSpectra, joined.spectra)
        weakest = _shifted("", next(iter(z.levels().values())), settings, log)  # whose water line is the narrowest
        z, first = z.with_shift(weakest.z.b0_ppm), sum(len(part.places) for part in parts)
        places = first + np.arange(z.grid[0])
        parts.append(_analyzed(LevelSpectra("", z, z, weakest.doubt), joined, across, places, settings, log))
    if is_same_rows:
        outcomes = {**parts[0].level.outcomes, **parts[1].level.outcomes}
        return [replace(parts[0], level=replace(parts[0].level, outcomes=outcomes))]
    return parts


def _shifted(name: str, as_listed: ZSpectra, settings: Settings, log: Log) -> LevelSpectra:
    """The rows of one level, judged, with their repeats averaged and their B0 shift pending."""
    z = average_repeats(as_listed)
    level, subject = LevelSpectra(name, z, z), Subject(z.sound)
    if is_fingerprinting(settings) or not z.sound.any():  # all may be incomplete, though the table has others
        return level
    if log.required(SPECTRUM_CHECK, faulty_levels, {name: [as_listed]}, subject):
        level = replace(level, doubt=FAULTY)
    log.required(SPECTRUM_CHECK, judged_level, name, z, z, subject, repeats_in([as_listed]), True)
    return with_shift(level, z.sound, Fields(), np.zeros(len(z.offsets_ppm)), settings, log)


def _analyzed(
    spectra: LevelSpectra,
    table: SpectrumTable,
    analyses: Sequence[type[Analysis]],
    places: np.ndarray,
    settings: Settings,
    log: Log,
) -> _Part:
    usable, level = spectra.z.sound, Level(spectra.name, spectra.z, spectra.z, {})
    if usable.any():
        level = analyzed_level(spectra, analyses, usable, _fields(table), settings, log, separate=True)
    return _Part(level, usable, spectra.doubt, table.labels, places)


def _fields(table: SpectrumTable) -> Fields:
    t1_s = table.conditions.get("t1_s")
    return Fields(t1_s=None if t1_s is None else t1_s[:, None, None])


def _labels(part: _Part) -> Labels:
    if part.level.name:
        return {**part.labels, "level": (part.level.name,) * len(part.usable)}
    return part.labels


def _rows(part: _Part) -> list[Row]:
    values = {name: column.ravel().tolist() for name, column in _columns(part.level).items()}
    values["note"] = _notes(part)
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


def _notes(part: _Part) -> list[str]:
    level, notes = part.level, [as_flags(part.doubt)] * len(part.usable)
    if level.measured.b0_ppm is not None:
        for row in np.flatnonzero(np.isnan(level.measured.b0_ppm)).tolist():
            notes[row] = _NO_B0
    for row in np.flatnonzero(~part.usable).tolist():
        notes[row] = _UNUSABLE
    for outcome in level.outcomes.values():
        for row, doubts in outcome.doubts_by_row.items():
            sentences = [f"{name} is withheld: {reason}." for name, reason in doubts.items()]
            notes[row] = " ".join([notes[row], *sentences]).lstrip()
    return notes


def _titles(labels: Labels, count: int) -> list[str]:
    shown = [("" if name == "sheet" else f"{name} ", labels[name]) for name in list(labels)[:_LABELS_IN_TITLE]]
    return [", ".join(start + texts[row] for start, texts in shown) for row in range(count)]
