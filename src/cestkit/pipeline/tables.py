"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Unpack, cast

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.corrections.repeats import average_repeats
from cestkit.data.keywords import FitTablesKeywords
from cestkit.data.options import with_keywords
from cestkit.data.series import ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.pipeline.analysis import analyze_level
from cestkit.pipeline.corrections import CORRECTIONS
from cestkit.pipeline.describe import describe
from cestkit.pipeline.level import Level
from cestkit.pipeline.level_spectra import FAULTY, LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import analyses_by_reach, check_analyses
from cestkit.pipeline.results import Row, TableResults
from cestkit.pipeline.settings import IMAGE_ONLY, Settings
from cestkit.pipeline.spectra import OVER_RMS, over_rms
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK, Subject, faulty_levels, judged_level
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.levels import NORMALIZATION, as_spectra, checked_normalization, repeats_in
from cestkit.pipeline.table_levels import alike_rows, joined_samples
from cestkit.pipeline.table_rows import Part, rows_of, titles_of


@with_keywords(Settings, without=IMAGE_ONLY)
def fit_tables(tables: SpectrumTable | Sequence[SpectrumTable], **options: Unpack[FitTablesKeywords]) -> TableResults:
    """Normalize each spectrum, correct its B0, and analyze it.

    Parameters
    ----------
    tables : one or several, from `load_tables`.

    Returns
    -------
    `rows`: for each spectrum its labels, contrasts and parameters, as in fit.csv.

    Examples
    --------
    >>> rows = ck.fit_tables(ck.load_tables("tubes.csv", normalized=True, larmor_mhz=300), analysis="asymmetry").rows
    """
    if isinstance(tables, SpectrumTable):
        tables = [tables]
    return run_tables(tables, Settings.checked(**options), Log())


def run_tables(tables: Sequence[SpectrumTable], settings: Settings, log: Log) -> TableResults:
    check_analyses(settings)
    levels: list[Level] = []
    rows: list[Row] = []
    titles: list[str] = []
    for table in tables:
        parts = _parts(table, settings, log)
        rows += rows_of(parts)
        levels += [part.level for part in parts]
        titles += [title for part in parts for title in titles_of(part)]
    return TableResults(settings, log.record(), [describe(table.spectra) for table in tables], rows, titles, levels)


def _parts(table: SpectrumTable, settings: Settings, log: Log) -> list[Part]:
    """The rows that share their saturation, level by level, and then the samples with their levels joined."""
    if is_fingerprinting(settings):
        log.leave_out(NORMALIZATION, OVER_RMS)
        spectra = over_rms(table.spectra)
    else:
        with log.step(NORMALIZATION):
            (spectra,) = as_spectra([table.spectra], "voxel")  # no neighbors
            log.add(NORMALIZATION, checked_normalization([table.spectra], [spectra], None, "voxel"))
    spectra.usable()  # refuses a table without any complete row
    by_level, across = analyses_by_reach(settings, spectra.nucleus)
    parts = list(_by_level(table, spectra, by_level, settings, log))
    if not across:
        return parts
    samples = list(joined_samples(table, spectra, settings.b1_ut))
    is_same_rows = len(parts) == len(samples) == 1 and samples[0].spectra.grid == spectra.grid
    for joined in samples:
        z = cast(ZSpectra, joined.spectra)
        weakest = _shifted("", next(iter(z.levels().values())), settings, log)  # whose water line is the narrowest
        z, first = z.with_shift(weakest.z.b0_ppm), sum(len(part.places) for part in parts)
        places = first + np.arange(z.grid[0])
        parts.append(_analyzed(LevelSpectra("", z, z, refusal=weakest.refusal), joined, across, places, settings, log))
    if is_same_rows:
        outcomes = {**parts[0].level.outcomes, **parts[1].level.outcomes}
        return [replace(parts[0], level=replace(parts[0].level, outcomes=outcomes))]
    return parts


def _by_level(
    table: SpectrumTable, spectra: ZSpectra, analyses: Sequence[type[Analysis]], settings: Settings, log: Log
) -> Iterator[Part]:
    if not analyses:
        return
    for places, alike in alike_rows(table, spectra, settings.b1_ut):
        for number, (name, z) in enumerate(cast(ZSpectra, alike.spectra).levels().items()):
            level = _shifted(name, z, settings, log)
            yield _analyzed(level, alike, analyses, places + number * spectra.grid[0], settings, log)


def _shifted(name: str, as_listed: ZSpectra, settings: Settings, log: Log) -> LevelSpectra:
    """The rows of one level, judged, with their repeats averaged and their B0 shift pending."""
    z = average_repeats(as_listed)
    level, subject = LevelSpectra(name, z, z), Subject(z.valid)
    if is_fingerprinting(settings) or not z.valid.any():  # all may be incomplete, though the table has others
        return level
    with log.step(SPECTRUM_CHECK):
        if log.keep(faulty_levels({name: [as_listed]}, subject)):
            level = replace(level, refusal=FAULTY)
        log.add(SPECTRUM_CHECK, judged_level(level, subject, repeats_in([as_listed])))
    for correct in CORRECTIONS:
        (level,) = correct([level], z.valid, Fields(), settings, log)
    return level


def _analyzed(
    spectra: LevelSpectra,
    table: SpectrumTable,
    analyses: Sequence[type[Analysis]],
    places: np.ndarray,
    settings: Settings,
    log: Log,
) -> Part:
    usable, level = spectra.z.valid, Level(spectra.name, spectra.z, spectra.z, {})
    if usable.any():
        level = analyze_level(spectra, analyses, usable, _fields(table), settings, log, separate=True)
    return Part(level, usable, spectra.refusal, table.labels, places)


def _fields(table: SpectrumTable) -> Fields:
    if "t1_s" not in table.conditions:
        return Fields()
    return Fields(t1_s=table.conditions["t1_s"][:, None, None])
