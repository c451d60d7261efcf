"""The rows of fit.csv, and their titles, from the analyzed parts of a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cestkit.data.account import listed
from cestkit.data.errors import as_flags
from cestkit.data.maps import Map, arrays_by_name, pool_label
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Row

Labels = Mapping[str, Sequence[str]]
_LABELS_IN_TITLE = 2
_UNUSABLE = "It has missing values, or no positive M0."
_NO_B0 = "It has no clear water dip between the offsets, and so no B0 and no contrasts."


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
        yield f"Fat ruins {listed(by_fat)}."
    if empty := [one.name for one in maps if np.isnan(one.values.flat[row]) and one.name not in by_fat]:
        yield f"The fit failed, or the data do not determine {listed(empty)}."
    for pool in dict.fromkeys(one.pool for one in maps if one.on_bound is not None and one.on_bound.flat[row]):
        yield f"The amplitude of {pool_label(pool)} is on a bound."
