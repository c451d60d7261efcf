"""The pipeline for spectrum tables. Their rows have no neighbors, so no spatial step runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Unpack, cast

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.corrections.repeats import average_repeats
from cestkit.data.account import listed
from cestkit.data.errors import CestError, as_flags
from cestkit.data.keywords import FitTablesKeywords
from cestkit.data.maps import Map, arrays_by_name, pool_label
from cestkit.data.options import with_keywords
from cestkit.data.series import ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.io.tables.conditions import sample_labels
from cestkit.pipeline.advice import with_fitting_advice
from cestkit.pipeline.analysis import analyze_level
from cestkit.pipeline.corrections import CORRECTIONS
from cestkit.pipeline.describe import describe
from cestkit.pipeline.level import FAULTY, Level, LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import analyses_by_reach, check_analyses
from cestkit.pipeline.quality.faults import SPECTRUM_CHECK, Subject, faulty_levels, judged_level
from cestkit.pipeline.results import Row, TableResults
from cestkit.pipeline.settings import IMAGE_ONLY, Settings
from cestkit.pipeline.spectra import OVER_RMS, over_rms
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.levels import NORMALIZATION, as_spectra, checked_normalization, repeats_in

_OF_FRAMES = ("b1_ut", "saturation_s", "recovery_s")
_OF_TRAINS = {"pulses": int, "pulse_s": float, "duty_cycle": float}
Labels = Mapping[str, Sequence[str]]
_LABELS_IN_TITLE = 2
_UNUSABLE = "It has missing values, or no positive M0."
_NO_B0 = "It has no clear water dip within the offsets, so it gets no B0 and no contrasts."


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a table, analyzed together.

    Attributes
    ----------
    usable : (row, 1, 1) which of them have a spectrum.
    refusal : why none of them has contrasts, if so.
    places : (row,) numbers that sort the rows of all parts as the table has them.
    """

    level: Level
    usable: np.ndarray
    refusal: str
    labels: Labels
    places: np.ndarray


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
    inputs = [describe(table.spectra) for table in tables]
    return with_fitting_advice(TableResults(settings, log.record(), inputs, rows, titles, levels))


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


def alike_rows(table: SpectrumTable, z: ZSpectra, b1_ut: Sequence[float]) -> Iterator[tuple[np.ndarray, SpectrumTable]]:
    """The rows that were saturated alike: their indices, and a table of them whose spectra know that saturation.

    The parameters are those of `joined_samples`.
    """
    conditions = _conditions(table, z, b1_ut)
    rows_of: dict[tuple[float, ...], list[int]] = {}
    for row, setting in enumerate(_settings(conditions, z.grid[0])):
        rows_of.setdefault(setting, []).append(row)
    for rows in rows_of.values():
        yield np.array(rows), _table_of(np.array(rows)[:, None], z, table.labels, conditions)


def joined_samples(table: SpectrumTable, z: ZSpectra, b1_ut: Sequence[float]) -> Iterator[SpectrumTable]:
    """Tables with a row for each sample. Samples share a table if they were saturated alike.

    Parameters
    ----------
    z : the table's normalized spectra. What they know of their saturation wins over what the table says.
    b1_ut : the user's B1: none, one for all spectra, or one for each.
    """
    count, conditions = z.grid[0], _conditions(table, z, b1_ut)
    settings = _settings(conditions, count)
    labels = table.labels
    samples_of_rows: list[tuple[str, ...]] = [(str(row),) for row in range(count)]
    if len(set(settings)) > 1:
        labels = sample_labels(labels)
        if len(b1_ut) > 1:  # the names of the columns then tell powers apart, not samples
            labels.pop("column", None)
        samples_of_rows = [tuple(texts[row] for texts in labels.values()) for row in range(count)]
    rows_of: dict[tuple[str, ...], list[int]] = {}
    for row, sample in enumerate(samples_of_rows):
        rows_of.setdefault(sample, []).append(row)

    alike: dict[tuple[object, ...], list[list[int]]] = {}
    for rows in rows_of.values():
        alike.setdefault(tuple(settings[row] for row in rows), []).append(rows)
    for samples in alike.values():
        yield _table_of(np.array(samples), z, labels, conditions)


def _conditions(table: SpectrumTable, z: ZSpectra, b1_ut: Sequence[float]) -> dict[str, np.ndarray]:
    count = z.grid[0]
    conditions = {name: values for name, values in table.conditions.items() if getattr(z, name, None) is None}
    if b1_ut:
        if len(b1_ut) not in (1, count):
            raise CestError(f"There are {count} spectra but {len(b1_ut)} values of `b1_ut`: give one for each.")
        conditions["b1_ut"] = np.broadcast_to(b1_ut, count)
    return conditions


def _settings(conditions: dict[str, np.ndarray], count: int) -> list[tuple[float, ...]]:
    """Each row's saturation, as far as it is stated."""
    names = [name for name in (*_OF_FRAMES, *_OF_TRAINS) if name in conditions]
    return [tuple(conditions[name][row] for name in names) for row in range(count)]


def _table_of(
    places: np.ndarray, z: ZSpectra, labels: dict[str, tuple[str, ...]], conditions: dict[str, np.ndarray]
) -> SpectrumTable:
    """A table with a row for each sample, from the rows at `places` (sample, level)."""
    return SpectrumTable(
        _joined(z, places, conditions),
        {name: tuple(texts[row] for row in places[:, 0]) for name, texts in labels.items()},
        {name: values[places[:, 0]] for name, values in conditions.items() if name not in _OF_FRAMES},
    )


def _joined(z: ZSpectra, places: np.ndarray, conditions: dict[str, np.ndarray]) -> ZSpectra:
    frames, first = len(z.offsets_ppm), places[0]
    keywords = z.frame_table[np.tile(np.arange(frames), len(first))].keywords()
    keywords["repeat"] = None
    keywords |= {name: np.repeat(conditions[name][first], frames) for name in _OF_FRAMES if name in conditions}
    stated = {name: conditions[name][first] for name in _OF_TRAINS if name in conditions}
    if len(stated) == len(_OF_TRAINS):  # their number then follows from each length
        del stated["pulses"]
    if varying := [name for name, values in stated.items() if np.ptp(values)]:
        raise CestError(f"The spectra of one sample differ in `{varying[0]}`, so they cannot be fitted together.")
    keywords |= {name: _OF_TRAINS[name](values[0]) for name, values in stated.items()}
    data = z.data[places, 0, 0].reshape(len(places), 1, 1, -1)
    return replace(z, data=data, noise=None, b0_ppm=None, **keywords)


def rows_of(parts: Sequence[Part]) -> list[Row]:
    """In the order of their table."""
    unsorted = [row for part in parts for row in _rows(part)]
    return [unsorted[index] for index in np.argsort(np.concatenate([part.places for part in parts]))]


def titles_of(part: Part) -> list[str]:
    """For each row, its first labels."""
    shown = []
    for name, texts in list(_labels(part).items())[:_LABELS_IN_TITLE]:
        prefix = "" if name == "sheet" else f"{name} "
        shown.append([prefix + text for text in texts])
    return [", ".join(texts[row] for texts in shown) for row in range(len(part.usable))]


def _labels(part: Part) -> Labels:
    if part.level.name:
        return {**part.labels, "level": (part.level.name,) * len(part.usable)}
    return part.labels


def _rows(part: Part) -> list[Row]:
    values = {name: column.ravel().tolist() for name, column in _columns(part.level).items()}
    values["note"] = _notes(part)
    columns = {f"input_{name}" if name in values else name: texts for name, texts in _labels(part).items()}
    names = [*columns, *values]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns.values(), *values.values(), strict=True)]


def _columns(level: Level) -> dict[str, np.ndarray]:
    columns = {}
    if level.measured.b0_ppm is not None:
        columns["b0_ppm"] = level.measured.b0_ppm
    if level.fat is not None:
        columns["fat"] = level.fat.fraction
    maps = [one for outcome in level.outcomes.values() for one in outcome.maps]
    columns |= arrays_by_name(maps)
    for one in maps:
        if one.specificity:
            columns[f"{one.name}_specificity"] = np.full(level.z.grid, round(one.specificity.value, 2))
    for outcome in level.outcomes.values():
        parameters = arrays_by_name(outcome.findings.parameters)
        columns |= {outcome.column(name): values for name, values in parameters.items()}
        if residual := outcome.residual:
            columns[residual.name] = residual.values
    return columns


def _notes(part: Part) -> list[str]:
    level, notes = part.level, [as_flags(part.refusal)] * len(part.usable)
    if level.measured.b0_ppm is not None:
        for row in np.flatnonzero(np.isnan(level.measured.b0_ppm)).tolist():
            notes[row] = _NO_B0
    for row in np.flatnonzero(~part.usable).tolist():
        notes[row] = _UNUSABLE
    maps = [one for outcome in level.outcomes.values() for one in outcome.maps]
    ruined = {name: rows for outcome in level.outcomes.values() for name, rows in outcome.ruined.items()}
    for row, note in enumerate(notes):
        notes[row] = note or " ".join(_remarks(maps, ruined, row))
    return notes


def _remarks(maps: Sequence[Map], ruined: Mapping[str, np.ndarray], row: int) -> Iterator[str]:
    if by_fat := [name for name, rows in ruined.items() if rows.flat[row]]:
        yield f"Fat distorts {listed(by_fat)}."
    if empty := [one.name for one in maps if np.isnan(one.values.flat[row]) and one.name not in by_fat]:
        yield f"The fit failed, or the data do not determine {listed(empty)}."
    for pool in dict.fromkeys(one.pool for one in maps if one.on_bound is not None and one.on_bound.flat[row]):
        yield f"The amplitude of {pool_label(pool)} is on a bound."
