"""Spectrum tables: one spectrum a row with the offsets as column names, or one a column beside the offsets."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.cells import Grid, read_cells
from cestkit.io.numbers import OFFSET_WORDS, comma_meaning, is_counting, is_number, to_number, unit_named, without_unit
from cestkit.io.stored import Protocol, Stored
from cestkit.io.text import blaming

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_FEWEST_OFFSETS = 3


@dataclass(frozen=True, eq=False)
class StoredTable:
    """`stored.data` is (spectrum, 1, 1, offset)."""

    stored: Stored
    labels: dict[str, tuple[str, ...]]


def read_tables(path: Path, sheet: str | None, layout: str | None) -> list[StoredTable]:
    """One table for a CSV file, or one for each sheet that holds numbers."""
    sheets = read_cells(path)
    if sheet is not None and sheet not in sheets:
        raise CestError(f"{path.name} has no sheet '{sheet}', only {', '.join(sheets)}.")
    tables = []
    with blaming(path):
        for name, grid in sheets.items():
            if sheet in (None, name) and (table := parse_table(grid, layout)):
                named = {"sheet": (name,) * len(table.stored.data)} if name else {}
                tables.append(replace(table, labels=named | table.labels))
        if not tables:
            raise CestError(f"It holds no spectrum: that takes at least {_FEWEST_OFFSETS} offsets and their values.")
    return tables


def parse_table(grid: Grid, layout: str | None = None) -> StoredTable | None:
    """The spectra below any titles and settings, or None if there is no block of numbers."""
    loose = np.array([[is_number(without_unit(cell)) for cell in row] for row in grid], bool)
    if loose.ndim != 2 or loose.sum(1).max(initial=0) < 2:
        return None
    top = int(np.argmax(loose.sum(1) >= max(2, loose.sum(1).max() / 2)))
    rows = [row for row in range(top, len(grid)) if loose[row].any()]
    block = [grid[row] for row in rows]
    spectral = loose[rows].sum(0) > len(rows) / 2
    comma = comma_meaning(without_unit(cell) for row in block for cell, use in zip(row, spectral, strict=True) if use)
    numbers = np.array([[to_number(without_unit(cell), comma) for cell in row] for row in block], float)

    header = _text_header(grid[:top], loose[:top], spectral)
    # Without one, a first row of numbers is the header if it has text, or nothing, above a column of numbers.
    own_header = header is None and not loose[top, spectral.argmax()]
    header = header or (block[0] if own_header else [""] * len(block[0]))
    body = slice(int(own_header), None)
    axis = _offset_column(header, numbers[body], spectral)
    layout = layout or _layout(numbers[0], numbers[body, axis], header[axis], block[0])
    table = _by_rows(block, numbers) if layout == "rows" else _by_columns(header, block[body], numbers[body], axis)
    protocol = table.stored.protocol.over(_settings(grid[:top]))
    return replace(table, stored=replace(table.stored, protocol=protocol))


def _text_header(above: Grid, has_number: np.ndarray, spectral: np.ndarray) -> list[str] | None:
    """The rows of names and units right above the numbers, joined."""
    rows: Grid = []
    for row, numbers in zip(above[::-1], has_number[::-1], strict=True):
        named = [bool(cell) for cell, use in zip(row, spectral, strict=True) if use]
        if numbers.any() or sum(named) < max(len(named) - 1, 1 + bool(rows)):
            break
        rows.insert(0, row)
    return [" ".join(cell for cell in column if cell.strip("-")) for column in zip(*rows, strict=True)] or None


def _offset_column(header: list[str], numbers: np.ndarray, spectral: np.ndarray) -> int:
    candidates = np.flatnonzero(spectral).tolist() or [0]
    named = sorted(
        (i for i in candidates if OFFSET_WORDS.search(header[i])), key=lambda i: unit_named(header[i]) == "hz"
    )
    return (named or [i for i in candidates if not is_counting(numbers[:, i])] or candidates)[0]


def _layout(first_row: np.ndarray, column: np.ndarray, column_name: str, first_cells: list[str]) -> str:
    """Offsets lie on both sides of water, or have a name that says what they are, or head a table with labels."""
    across, down = first_row[np.isfinite(first_row)], column[np.isfinite(column)]
    tests: list[Callable[[], tuple[bool, bool]]] = [
        lambda: (len(across) >= _FEWEST_OFFSETS, len(down) >= _FEWEST_OFFSETS),
        lambda: ((across < 0).sum() > 1 and across.max() > 0, (down < 0).sum() > 1 and down.max() > 0),
        lambda: (False, bool(OFFSET_WORDS.search(column_name)) and not is_number(without_unit(column_name))),
        lambda: (any(first_cells[i] for i in np.flatnonzero(np.isnan(first_row))), False),
    ]
    for test in tests:
        rows, columns = test()
        if rows != columns:
            return "rows" if rows else "columns"
    raise CestError("The offsets may be its first row or its first column: give `table_layout` rows or columns.")


def _by_rows(block: Grid, numbers: np.ndarray) -> StoredTable:
    is_offset = np.isfinite(numbers[0])
    columns = np.flatnonzero(is_offset)
    if len(block) < 2 or not len(columns):
        raise CestError("It has no row of offsets with spectra below it.")
    inside = [name for name in block[0][columns[0] : columns[-1]] if not is_number(without_unit(name))]
    if inside:
        raise CestError(f"The column name {inside[0]!r} stands among the offsets but is not a number.")
    _check_numbers([[row[i] for i in columns] for row in block[1:]], numbers[1:, columns])
    labels: dict[str, tuple[str, ...]] = {}
    for i in np.flatnonzero(~is_offset):
        name = block[0][i] if block[0][i] and block[0][i] not in labels else f"{block[0][i] or 'column'} {i + 1}"
        labels[name] = tuple(row[i] for row in block[1:])
    unit = unit_named(" ".join(block[0][i] for i in columns))
    return _table(
        numbers[1:, columns], numbers[0, columns], unit, labels or {"row": tuple(map(str, range(1, len(block))))}
    )


def _by_columns(header: list[str], body: Grid, numbers: np.ndarray, axis: int) -> StoredTable:
    if np.isnan(numbers[:, axis]).any():
        raise CestError(
            f"{body[np.isnan(numbers[:, axis]).argmax()][axis]!r} stands among the offsets but is not a number."
        )
    others = [
        i
        for i in range(numbers.shape[1])
        if i != axis and not is_counting(numbers[:, i]) and "offset" not in header[i].lower()
    ]
    columns = [i for i in others if np.isfinite(numbers[:, i]).any()]
    texts = [
        i for i in others if i not in columns and all(row[i] for row in body) and len({row[i] for row in body}) > 1
    ]
    if not columns or (texts and len(set(numbers[:, axis])) <= len(body) / 2):
        raise CestError("Each spectrum needs a column of its own beside the offsets, or a row of its own.")
    _check_numbers([[row[i] for i in columns] for row in body], numbers[:, columns])
    names = tuple(header[i] or f"column {i + 1}" for i in columns)
    unit = unit_named(header[axis]) or unit_named(body[0][axis] if body else "")
    return _table(numbers[:, columns].T, numbers[:, axis], unit, {"column": names})


def _check_numbers(cells: Grid, numbers: np.ndarray) -> None:
    for row, column in np.argwhere(np.isnan(numbers)):
        if cells[row][column].lower() not in _MISSING:
            raise CestError(f"{cells[row][column][:40]!r} in row {row + 1} of the data is not a number.")


def _table(
    spectra: np.ndarray, offsets: np.ndarray, unit: str | None, labels: dict[str, tuple[str, ...]]
) -> StoredTable:
    return StoredTable(Stored(spectra[:, None, None], protocol=Protocol(offsets, unit)), labels)


def _settings(rows: Grid) -> Protocol:
    """Name-and-value rows above the table, as in qCEST workbooks."""
    pairs = [(row[0].lower(), to_number(row[1])) for row in rows if len(row) > 1]
    frequency = next((value for name, value in pairs if "mhz" in name and value), None)
    normalized = any(re.match(r"normali[sz]ed", name) and (value is not None) for name, value in pairs)
    notes = ("The settings above the table say that it is normalized.",) * normalized
    return Protocol(larmor_mhz=frequency, normalized=normalized or None, notes=notes)
