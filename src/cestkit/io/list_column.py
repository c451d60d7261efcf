"""The column of offsets in a table that is given as a list."""

import csv
from itertools import product

from cestkit.data.errors import CestError
from cestkit.io.numbers import DECIMAL_COMMA, is_number, may_be_numbered, tidy
from cestkit.io.units import offset_columns, without_unit

_MOST_TITLE_LINES = 20


def offset_column(lines: list[str]) -> tuple[str, str] | None:
    """The column's name, and its cells as lines. None if these lines are no table with a header."""
    lines = [line[:1000].replace("\0", "") for line in lines if not line.startswith("#")]
    for top, delimiter in product(range(min(len(lines) - 2, _MOST_TITLE_LINES)), "\t;,"):
        header, *rows = (next(csv.reader([line], delimiter=delimiter)) for line in lines[top : top + 3])
        if not _heads_a_table(header, rows):
            continue
        rows = [next(csv.reader([line], delimiter=delimiter)) for line in lines[top + 1 :]]
        named = offset_columns(header)
        if delimiter == "," and _may_be_decimals(lines[top + 1 :], named):
            raise CestError(f"The comma in {lines[top + 1]!r} may mark decimals or columns: remove the line above it.")
        if len(named) != 1:
            raise CestError(f"It has the columns {', '.join(header)[:80]}: keep only the one with the offsets.")
        name, cells = header[named[0]], ["".join(row[named[0] : named[0] + 1]) for row in rows]
        for row, cell in zip(rows, cells, strict=True):
            if any(row[len(header) :]):
                raise CestError(f"The row {delimiter.join(row)[:60]!r} has more cells than the header.")
            if not is_number(without_unit(cell)):
                raise CestError(f"{cell[:40]!r} in the column {name[:40]} is not a number.")
        return name, "\n".join(map(tidy, cells))
    return None


def _heads_a_table(header: list[str], rows: list[list[str]]) -> bool:
    """It has several names and no number. pandas leaves out the name of its first column."""
    names = sum(bool(name.strip()) for name in header)
    has_index = len(header) == 2 and not header[0] and all(row[0].isdigit() for row in rows)
    if (names < 2 and not has_index) or any(len(row) != len(header) for row in rows):
        return False
    if any(is_number(without_unit(cell)) for cell in header):
        return False
    return any(is_number(without_unit(cell)) for cell in rows[0])


def _may_be_decimals(lines: list[str], named: list[int]) -> bool:
    """A title with a comma, above numbers with decimal commas, looks like a table of two columns."""
    if not all(DECIMAL_COMMA.fullmatch(tidy(line)) or is_number(line) for line in lines):
        return False
    return not (named == [1] and may_be_numbered(map(tidy, lines)))
