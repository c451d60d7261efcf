"""Spectrum tables: one spectrum a row with the offsets as column names, or one a column beside the offsets."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.cells import Grid, read_cells
from cestkit.io.numbers import is_counting, is_number, tidy, to_number
from cestkit.io.stored import Protocol, Stored
from cestkit.io.table_conditions import conditions_of
from cestkit.io.table_layout import FEWEST_OFFSETS, Block, find_block, layout_of
from cestkit.io.text import blaming
from cestkit.io.units import unit_named, unit_of_name, without_unit

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_TOTAL = re.compile(r"\W*((grand |sub-?)?totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_NEARLY_AN_OFFSET = re.compile(r"(?!m0$)[\W_]*(m|n|neg|minus|x)?[\W_]*\d", re.IGNORECASE)
"""Such as (4.5), 4.5-, m4.5, R's X.4.5, or a number that a spreadsheet has made a date of."""


@dataclass(frozen=True, eq=False)
class StoredTable:
    """`stored.data` is (spectrum, 1, 1, offset)."""

    stored: Stored
    labels: dict[str, tuple[str, ...]]
    conditions: dict[str, np.ndarray] = field(default_factory=dict)


def read_tables(path: Path, sheet: str | None, layout: str | None) -> list[StoredTable]:
    """One table for a CSV file, or one for each sheet that holds numbers."""
    tables = []
    with blaming(path):
        for name, grid in read_cells(path, sheet).items():
            if table := _parse_table(grid, layout):
                named = {"sheet": (name,) * len(table.stored.data)} if name else {}
                tables.append(replace(table, labels=named | table.labels))
        if not tables:
            raise CestError(f"It holds no spectrum: that takes at least {FEWEST_OFFSETS} offsets and their values.")
    return tables


def _parse_table(grid: Grid, layout: str | None) -> StoredTable | None:
    """The spectra below any titles and settings, or None if there is no block of numbers."""
    block = find_block(grid)
    if block is None:
        return None
    block, notes = _without_totals(block)
    if (layout or layout_of(block)) == "rows":
        table = _by_rows(block)
    else:
        table = _by_columns(block)
    protocol = table.stored.protocol.over(Protocol(notes=notes)).over(_settings(block.above))
    conditions = conditions_of(block.above, table.labels, block.comma)
    return StoredTable(replace(table.stored, protocol=protocol), table.labels, conditions)


def _without_totals(block: Block) -> tuple[Block, tuple[str, ...]]:
    """A last row that adds up the others is no spectrum, and nor is a header that is printed again."""
    repeats_header = block.first or np.isnan(block.numbers[0]).any()
    rows = [i for i, row in enumerate(block.cells) if not (i and repeats_header and row == block.cells[0])]
    notes: tuple[str, ...] = ()
    last = block.numbers[rows[-1]]
    texts = [cell for cell, value in zip(block.cells[rows[-1]], last, strict=True) if cell and np.isnan(value)]
    is_called_total = any(map(_TOTAL.fullmatch, texts))
    if is_called_total or (not texts and np.isnan(last).any()):
        # Offsets in the first row may or may not have been added in.
        if any(_is_sum(last, block.numbers[rows[start:-1]]) for start in (0, 1)):
            rows, notes = rows[:-1], ("The last row is the sum of the others, and was left out.",)
        elif is_called_total:
            raise CestError(
                f"Its last row is called {texts[0]}, but is no sum: remove it, or rename it if it is a spectrum."
            )
    return replace(block, cells=[block.cells[i] for i in rows], numbers=block.numbers[rows]), notes


def _is_sum(total: np.ndarray, parts: np.ndarray) -> bool:
    """Whether most of the numbers in `total` are the sums of the rows of `parts`, but for rounding."""
    if len(parts) < 2:
        return False
    return bool(np.isclose(total, np.nansum(parts, 0), rtol=0.01)[np.isfinite(total)].mean() > 0.5)


def _by_rows(block: Block) -> StoredTable:
    header, body, numbers = block.cells[0], block.cells[1:], block.numbers
    is_offset = np.isfinite(numbers[0])
    columns = np.flatnonzero(is_offset)
    if not body or not len(columns):
        raise CestError("It has no row of offsets with spectra below it.")
    labels: dict[str, tuple[str, ...]] = {}
    for i in np.flatnonzero(~is_offset):
        holds_numbers = np.isfinite(numbers[1:, i]).any()
        if columns[0] < i < columns[-1] or (holds_numbers and _NEARLY_AN_OFFSET.match(tidy(header[i]))):
            raise CestError(f"The column name {header[i]!r} stands among the offsets but is not a number.")
        if i > columns[-1] and holds_numbers and not header[i]:
            raise CestError(f"Column {i + 1} has numbers but no name: name it, or put cells with a comma in quotes.")
        name = header[i]
        if not name or name in labels:
            name = f"{name or 'column'} {i + 1}"
        labels[name] = tuple(row[i] for row in body)
    _check_numbers(body, numbers[1:], columns)
    unit = _unit_of_cells([header[i] for i in columns])
    return _table(numbers[1:, columns], numbers[0, columns], unit, labels or {"row": counted(len(body))})


def _by_columns(block: Block) -> StoredTable:
    names, body, numbers, axis = block.names, block.cells[block.first :], block.numbers[block.first :], block.axis
    if np.isnan(numbers[:, axis]).any():
        strange = body[np.isnan(numbers[:, axis]).argmax()][axis]
        raise CestError(f"{strange!r} stands among the offsets but is not a number.")
    others = [i for i, name in enumerate(names) if i != axis and not _describes_frames(name, numbers[:, i])]
    columns = [i for i in others if np.isfinite(numbers[:, i]).any()]
    texts = [
        i for i in others if i not in columns and all(row[i] for row in body) and len({row[i] for row in body}) > 1
    ]
    is_long_format = texts and len(set(numbers[:, axis])) <= len(body) / 2
    if not columns or is_long_format:
        raise CestError("Each spectrum needs a column of its own beside the offsets, or a row of its own.")
    if _TOTAL.fullmatch(names[columns[-1]]) and _is_sum(numbers[:, columns[-1]], numbers[:, columns[:-1]].T):
        columns.pop()
    _check_numbers(body, numbers, np.array(columns))
    unit = unit_of_name(names[axis]) or _unit_of_cells([row[axis] for row in body])
    labels = {"column": tuple(names[i] or f"column {i + 1}" for i in columns)}
    return _table(numbers[:, columns].T, numbers[:, axis], unit, labels)


def _describes_frames(name: str, values: np.ndarray) -> bool:
    """Whether a column beside the offsets is no spectrum: row numbers, or a quantity in ppm or Hz such as B0.

    A spectrum may be named for its B1 in Hz, but then the name has a number of its own.
    """
    has_number = any(map(is_number, re.split(r"[\s=_()]+", without_unit(name))))
    return is_counting(values) or (not has_number and (bool(unit_named(name)) or "offset" in name.lower()))


def _unit_of_cells(offsets: list[str]) -> str | None:
    units = {unit_named(cell) for cell in offsets} - {None}
    if len(units) > 1:
        raise CestError("It has offsets in both ppm and Hz: use one unit.")
    return next(iter(units), None)


def counted(count: int) -> tuple[str, ...]:
    """The labels of spectra that have none: their numbers, from 1."""
    return tuple(map(str, range(1, count + 1)))


def _check_numbers(cells: Grid, numbers: np.ndarray, columns: np.ndarray) -> None:
    for row, index in np.argwhere(np.isnan(numbers[:, columns])):
        cell = cells[row][columns[index]]
        if cell.lower() not in _MISSING:
            raise CestError(f"{cell[:40]!r} in row {row + 1} of the data is not a number.")


def _table(
    spectra: np.ndarray, offsets: np.ndarray, unit: str | None, labels: dict[str, tuple[str, ...]]
) -> StoredTable:
    return StoredTable(Stored(spectra[:, None, None], protocol=Protocol(offsets, unit)), labels)


def _settings(rows: Grid) -> Protocol:
    """Name-and-value rows above the table, as in qCEST workbooks."""
    pairs = [(row[0].lower(), to_number(row[1])) for row in rows if len(row) > 1]
    frequency = next((value for name, value in pairs if "mhz" in name and value), None)
    # Its value is the offset of the reference, or 0 for M0.
    if any(re.match(r"normali[sz]ed", name) and value is not None for name, value in pairs):
        note = "The settings above the table say that it is normalized."
        return Protocol(larmor_mhz=frequency, normalized=True, notes=(note,))
    return Protocol(larmor_mhz=frequency)
