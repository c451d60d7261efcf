"""Lists of numbers, such as offsets, from typed text or a text file."""

import csv
import re
from itertools import product

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.numbers import (
    DECIMAL_COMMA,
    OFFSET_WORDS,
    THOUSANDS,
    comma_meaning,
    is_counting,
    is_number,
    tidy,
    to_number,
    unit_named,
    without_unit,
)

_MOST_NUMBERS = 100_000


def parse_numbers(text: str) -> tuple[np.ndarray, str | None]:
    """A list of numbers and MATLAB ranges, under any title or header, and the unit that the text names."""
    if bracketed := re.search(r"\(\s*\d+([.,]\d+)?\s*\)\W*$", text[text.find("\n") :], re.MULTILINE):
        raise CestError(f"{bracketed[0].strip()!r} may be a negative number: write it with a minus sign.")
    if text.count("\n") > _MOST_NUMBERS or len(text) > 40 * _MOST_NUMBERS:
        raise CestError("It is far too long for a list of offsets.")
    text = _named_column(text.splitlines()) or text
    lines = [tidy(re.sub(r"[\[\](){}\"']|\.\.\.|…", " ", re.split("[#%]", line)[0])) for line in text.splitlines()]
    lines = [line for line in lines if line.strip(",; \t")]
    rows = _split(lines)
    numeric = [bool(row) and all(map(_is_numeric, row)) for row in rows]
    if not any(numeric) and rows:  # a label before the numbers, as in "offsets = -1 0 1"
        rest = _split([re.sub(r"^[^\d=:,;\t]+?(=|:|[,;\s](?=[\s+-]*[\d.]))", "", lines[-1])])[0]
        rows[-1], numeric[-1] = rest, len(rest) > (":" not in "".join(rest)) and all(map(_is_numeric, rest))
    if not any(numeric):
        raise CestError(f"There is no list of numbers in {text.strip()[:60]!r}.")
    first = numeric.index(True)
    for line, row in zip(lines[first:], rows[first:], strict=True):
        if strange := [cell for cell in row if not _is_numeric(cell)]:
            raise CestError(f"{strange[0][:40]!r} in the line {line[:60]!r} is not a number.")
    cells = _without_row_numbers(rows[first:])
    comma = comma_meaning(part for cell in cells for part in cell.split(":"))
    values: list[float] = []
    for cell in cells:
        values += _expanded([to_number(part, comma) or 0.0 for part in cell.split(":")], cell)
        if len(values) > _MOST_NUMBERS:
            raise CestError(f"The list has more than {_MOST_NUMBERS:,} numbers.")
    return np.array(values), unit_named(" ".join(lines[max(first - 1, 0) :]) if first else text)


def _split(lines: list[str]) -> list[list[str]]:
    """Cells by line. Commas separate, unless all that stand between digits can be part of a number."""
    lines = [re.sub(r" ?: ?", ":", " ".join(without_unit(line).split())) for line in lines]
    loose = [[cell.strip(",") for cell in re.split(r"[;\s]", line) if cell.strip(",")] for line in lines]
    tight = [[part for cell in row for part in cell.split(",") if part] for row in loose]
    parts = [
        part
        for row, cut in zip(loose, tight, strict=True)
        if all(map(_is_numeric, cut))
        for cell in row
        for part in cell.split(":")
    ]
    commas = [part for part in parts if "," in part]
    in_numbers = all(DECIMAL_COMMA.fullmatch(part) or THOUSANDS.fullmatch(part) for part in commas)
    numbered = (
        len(commas) == len(parts) and in_numbers and is_counting(np.array([float(p.split(",")[0]) for p in parts]))
    )
    return loose if in_numbers and len(parts) > 1 and not numbered else tight


def _is_numeric(cell: str) -> bool:
    parts = cell.split(":")
    return len(parts) <= 3 and all(map(is_number, parts))


def _named_column(lines: list[str]) -> str | None:
    """Of a table with a header, the column that holds the offsets, under its name."""
    lines = [line[:1000].replace("\0", "") for line in lines if line.strip(",; \t") and not line.startswith("#")]
    for top, delimiter in product(range(min(len(lines) - 2, 20)), "\t;,"):
        header, *rows = (next(csv.reader([line], delimiter=delimiter)) for line in lines[top:])
        if not _heads_a_table(header, rows[:2]):
            continue
        named = [index for index, name in enumerate(header) if OFFSET_WORDS.search(name)]
        if delimiter == "," and named != [1] and all(DECIMAL_COMMA.fullmatch(tidy(line)) for line in lines[top + 1 :]):
            raise CestError(f"The comma in {lines[top + 1]!r} may mark decimals or columns: remove the line above it.")
        if len(named) != 1:
            raise CestError(f"It has the columns {', '.join(header)[:80]}: keep only the one with the offsets.")
        cells = ["".join(row[named[0] : named[0] + 1]) for row in rows]
        if strange := [cell for cell in cells if not is_number(without_unit(cell))]:
            raise CestError(f"{strange[0][:40]!r} in the column {header[named[0]][:40]} is not a number.")
        return "\n".join([f"offsets {unit_named(header[named[0]]) or ''}", *cells])
    return None


def _heads_a_table(header: list[str], rows: list[list[str]]) -> bool:
    if sum(map(bool, header)) < 2 or [len(row) for row in rows] != [len(header)] * 2:
        return False
    return not any(is_number(without_unit(cell)) for cell in header) and any(
        is_number(without_unit(cell)) for cell in rows[0]
    )


def _without_row_numbers(rows: list[list[str]]) -> list[str]:
    """All cells in reading order, unless the first of two columns only counts the rows."""
    numbered = all(len(row) == 2 for row in rows) and is_counting(np.array([to_number(row[0]) or 0 for row in rows]))
    return [cell for row in rows for cell in row[numbered:]]


def _expanded(parts: list[float], cell: str) -> list[float]:
    if len(parts) == 1:
        return parts
    start, step, stop = parts if len(parts) == 3 else (parts[0], 1.0, parts[1])
    if step == 0 or not 0 <= (stop - start) / step <= _MOST_NUMBERS:
        raise CestError(f"The range {cell} is empty or endless: write it as start:step:stop.")
    return [round(start + i * step, 10) for i in range(int((stop - start) / step + 1e-9) + 1)]
