"""Where a grid of cells has its header and its numbers, and which way its spectra run."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.cells import Grid
from cestkit.io.numbers import Comma, comma_meaning, is_counting, to_number
from cestkit.io.units import names_another_quantity, offset_columns, without_unit

FEWEST_OFFSETS = 3
_CHUNK_ROWS = 256
_PLAIN_CHARACTERS = re.compile(r"[\d.eE+\n-]*", re.ASCII)


@dataclass(frozen=True, eq=False)
class Block:
    """The rows of a grid that hold numbers.

    Attributes
    ----------
    above : the titles, settings and names before them.
    cells, numbers : (row, column); NaN where a cell is no number.
    numeric : (column,) whether it is mostly numbers.
    names : the columns' names: the text above, or else the first row, or else empty.
    first : the first row below the names, 0 or 1.
    comma : what a comma means in its numbers.
    """

    above: Grid
    cells: Grid
    numbers: np.ndarray
    numeric: np.ndarray
    names: list[str]
    first: int
    comma: Comma

    @cached_property
    def axis(self) -> int:
        """The column that holds the offsets, if they run down a column."""
        candidates = np.flatnonzero(self.numeric).tolist() or [0]
        # A column that is named for them counts even if its cells are faulty, or another would take its place.
        named = [
            i for i in offset_columns(self.names) if any(re.search(r"\d", row[i]) for row in self.cells[self.first :])
        ]
        values = [i for i in candidates if not is_counting(self.numbers[self.first :, i])]
        return (named or values or candidates)[0]

    @property
    def is_under_names(self) -> bool:
        """Whether the row above has a cell over most of the numbers, unlike a title."""
        if not self.above:
            return False
        named = sum(bool(cell) for cell, use in zip(self.above[-1], self.numeric, strict=True) if use)
        return named > max(1, self.numeric.sum() / 2)


def find_block(grid: Grid) -> Block | None:
    """The numbers below any titles and settings, or None if no row has two."""
    if not grid:
        return None
    readings = {"decimal": _numbers(grid, "decimal")}
    has_commas = any("," in "".join(row) for row in grid)
    readings["thousands"] = _numbers(grid, "thousands") if has_commas else readings["decimal"]
    is_number = np.isfinite(readings["decimal"]) | np.isfinite(readings["thousands"])
    counts = is_number.sum(1)
    if counts.max() < 2:
        return None
    top = int(np.argmax(counts >= max(2, counts.max() / 2)))
    rows = top + np.flatnonzero(counts[top:])
    cells = [grid[row] for row in rows]
    numeric = is_number[rows].sum(0) > len(rows) / 2
    comma: Comma = "decimal"
    if has_commas:
        columns = np.flatnonzero(numeric).tolist()
        comma = comma_meaning(map(without_unit, dict.fromkeys(row[i] for row in cells for i in columns)))
    names, first = _text_header(grid[:top], is_number[:top], numeric), 0
    # A first row of numbers is the header if it has text, or nothing, above the first column of numbers.
    if names is None and not is_number[top, numeric.argmax()]:
        names, first = cells[0], 1
    if names is None and top and sum(map(bool, grid[top - 1])) > 1 and _is_short_header(grid[top - 1], numeric):
        raise CestError("Its rows have more cells than its header: name each column, or put decimal commas in quotes.")
    return Block(grid[:top], cells, readings[comma][rows], numeric, names or [""] * len(numeric), first, comma)


def _is_short_header(row: list[str], numeric: np.ndarray) -> bool:
    """It names the offsets and has no number, unlike a setting, but stops before the numbers do."""
    has_numbers = any(to_number(without_unit(cell)) is not None for cell in row)
    return bool(offset_columns(row)) and not has_numbers and not row[np.flatnonzero(numeric).max(initial=0)]


def _numbers(grid: Grid, comma: Comma) -> np.ndarray:
    """Each cell's value. A run of plain numbers is converted at once, which large tables need."""
    values = np.empty((len(grid), len(grid[0])))
    for start in range(0, len(grid), _CHUNK_ROWS):
        for index, cells in enumerate(zip(*grid[start : start + _CHUNK_ROWS], strict=True)):
            values[start : start + _CHUNK_ROWS, index] = _converted(cells, comma)
    return np.where(np.isfinite(values), values, np.nan)


def _converted(cells: tuple[str, ...], comma: Comma) -> np.ndarray:
    text = "\n".join(cells)
    if comma == "decimal":
        text = text.replace(",", ".")
    if _PLAIN_CHARACTERS.fullmatch(text) and text.count("\n") == len(cells) - 1:
        try:
            return np.array(text.split("\n"), float)
        except ValueError:  # such as an empty cell or a date
            pass
    return np.array([to_number(without_unit(cell), comma) for cell in cells], float)


def _text_header(above: Grid, is_number: np.ndarray, numeric: np.ndarray) -> list[str] | None:
    """The rows of names and units right above the numbers, joined."""
    rows: Grid = []
    for row, numbers in zip(above[::-1], is_number[::-1], strict=True):
        named = [bool(cell) for cell, use in zip(row, numeric, strict=True) if use]
        if numbers.any() or sum(named) < max(len(named) - 1, 1 + bool(rows)):
            break
        rows.insert(0, row)
    return [" ".join(cell for cell in column if cell.strip("-")) for column in zip(*rows, strict=True)] or None


def layout_of(block: Block) -> str:
    """Whether the spectra are "rows" or "columns". Signs of both, or of neither, are refused.

    Offsets lie on both sides of water, or their column is named for them, or their row holds the names of labels.
    """
    across, down = block.numbers[0], block.numbers[block.first :, block.axis]
    name = block.names[block.axis]
    is_named = bool(offset_columns([name]))
    labels = [
        cell for i, cell in enumerate(block.cells[0]) if np.isnan(across[i]) and not (is_named and i == block.axis)
    ]
    has_labels = not block.is_under_names and any(map(_is_label, labels))
    may_be_rows = np.isfinite(across).sum() >= FEWEST_OFFSETS
    may_be_columns = np.isfinite(down).sum() >= FEWEST_OFFSETS
    for_rows = _is_two_sided(across) or (has_labels and not is_named)
    for_columns = is_named or (_is_two_sided(down) and not names_another_quantity(name))
    if may_be_columns and (not may_be_rows or (for_columns and not for_rows)):
        return "columns"
    if may_be_rows and for_rows and not (may_be_columns and for_columns):
        return "rows"
    if may_be_rows and not may_be_columns and not block.is_under_names:
        return "rows"
    if block.is_under_names and not is_named:
        raise CestError(
            "No column is named for the offsets, and the columns' names are not plain numbers: "
            "rename them, or give `table_layout` rows or columns."
        )
    raise CestError("The offsets may be its first row or its first column: give `table_layout` rows or columns.")


def _is_label(cell: str) -> bool:
    """A name such as "0.6 uT" rather heads a spectrum."""
    return bool(cell) and not cell[0].isdigit()


def _is_two_sided(values: np.ndarray) -> bool:
    return bool((values < 0).sum() > 1 and (values > 0).any())
