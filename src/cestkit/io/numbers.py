"""Numbers as people type them and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Literal

import numpy as np

from cestkit.data.errors import CestError

Comma = Literal["decimal", "thousands"]
_MOST_NUMBERS = 100_000
_PLAIN = re.compile(r"[+-]?(\d{1,30}(\.\d{0,40})?|\.\d{1,40})(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d{1,30},\d{1,40}(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3}){1,5}(\.\d{1,40})?", re.ASCII)
_UNIT = re.compile(r"(?<![a-z])(ppm|hz)(?![a-z])", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans("−–‒—﹣－\u00a0\u202f\ufeff０１２３４５６７８９．", "------   0123456789.")
OFFSET_WORDS = re.compile(r"offset|ppm|hz|freq|ω|^w$", re.IGNORECASE)


def tidy(text: str) -> str:
    """Typographic minus signs and spaces as plain ones, and no quotes or padding around the text."""
    return text.translate(_TYPOGRAPHY).strip().strip("\"'").strip()


def unit_named(text: str) -> str | None:
    """ "ppm" or "hz", if the text names just one of them."""
    units = {unit.lower() for unit in _UNIT.findall(text)}
    return units.pop() if len(units) == 1 else None


def without_unit(cell: str) -> str:
    return _UNIT.sub("", tidy(cell)).strip()


def comma_meaning(cells: Iterable[str]) -> Comma:
    """What a comma inside a number means in these cells. Refuses where both readings fit, or neither."""
    cells = list(cells)
    commas = [cell for cell in cells if "," in cell and (_DECIMAL_COMMA.fullmatch(cell) or _THOUSANDS.fullmatch(cell))]
    points = [cell for cell in cells if "." in cell and (_PLAIN.fullmatch(cell) or _THOUSANDS.fullmatch(cell))]
    decimals = [cell for cell in commas if not _THOUSANDS.fullmatch(cell)]
    if decimals and points:
        raise CestError(f"'{decimals[0]}' and '{points[0]}' mix decimal commas and points: use one of them.")
    if commas and not decimals and not points:
        raise CestError(f"The comma in '{commas[0]}' may mark decimals or thousands: save it with decimal points only.")
    return "decimal" if decimals else "thousands"


def to_number(cell: str, comma: Comma = "decimal") -> float | None:
    """The finite value of a cell, or None."""
    cell = tidy(cell)
    if "," in cell and (_DECIMAL_COMMA if comma == "decimal" else _THOUSANDS).fullmatch(cell):
        cell = cell.replace(",", "." if comma == "decimal" else "")
    return float(cell) if _PLAIN.fullmatch(cell) and math.isfinite(float(cell)) else None


def is_counting(values: np.ndarray) -> bool:
    """Whether these are row numbers."""
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def parse_numbers(text: str) -> tuple[np.ndarray, str | None]:
    """A list of numbers and MATLAB ranges, under any title or header, and the unit that the text names."""
    if bracketed := re.search(r"\(\s*\d+([.,]\d+)?\s*\)\W*$", text[text.find("\n") :], re.MULTILINE):
        raise CestError(f"{bracketed[0].strip()!r} may be a negative number: write it with a minus sign.")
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
    in_numbers = all(_DECIMAL_COMMA.fullmatch(part) or _THOUSANDS.fullmatch(part) for part in commas)
    numbered = (
        len(commas) == len(parts) and in_numbers and is_counting(np.array([float(p.split(",")[0]) for p in parts]))
    )
    return loose if in_numbers and len(parts) > 1 and not numbered else tight


def _is_numeric(cell: str) -> bool:
    parts = cell.split(":")
    return len(parts) <= 3 and all(to_number(p) is not None or to_number(p, "thousands") is not None for p in parts)


def _named_column(lines: list[str]) -> str | None:
    """Of a table with a header, the column that holds the offsets, under its name."""
    lines = [line for line in lines if line.strip(",; \t") and not line.startswith("#")]
    for top, delimiter in product(range(min(len(lines) - 2, 20)), "\t;,"):
        header, *rows = (
            next(csv.reader([line[:1000].replace("\0", "")], delimiter=delimiter)) for line in lines[top : top + 3]
        )
        if (
            sum(map(bool, header)) < 2
            or any(len(row) != len(header) for row in rows)
            or any(map(_is_numeric, map(without_unit, header)))
        ):
            continue
        if not any(_is_numeric(without_unit(cell)) for cell in rows[0]):
            continue
        named = [index for index, name in enumerate(header) if OFFSET_WORDS.search(name)]
        if len(named) != 1:
            raise CestError(f"It has the columns {', '.join(header)[:80]}: keep only the one with the offsets.")
        cells = [
            [*row, *[""] * len(header)][named[0]]
            for row in csv.reader((line[:1000].replace("\0", "") for line in lines[top + 1 :]), delimiter=delimiter)
        ]
        if strange := [cell for cell in cells if not _is_numeric(without_unit(cell))]:
            raise CestError(f"{strange[0][:40]!r} in the column {header[named[0]][:40]} is not a number.")
        return "\n".join([f"offsets {unit_named(header[named[0]]) or ''}", *cells])
    return None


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
