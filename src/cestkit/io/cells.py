"""CSV files and workbooks as grids of text, and rows back to CSV."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from cestkit.data.errors import CestError
from cestkit.io.numbers import to_number
from cestkit.io.text import read_text, reading

Grid = list[list[str]]
_UNREAD_WORKBOOKS = (".xls", ".ods")
WORKBOOK_SUFFIXES = (".xlsx", *_UNREAD_WORKBOOKS)
_MOST_CELLS, _MOST_BYTES = 25_000_000, 256 * 2**20
"""A table of that size takes about 2 GB as text cells."""
_LINES_TO_JUDGE = 1000
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def read_cells(path: Path, sheet: str | None = None) -> dict[str, Grid]:
    """By sheet name ("" for a CSV file), the rows that are not empty, all of one length. `sheet` picks one."""
    with reading(path, "a table"):
        if path.suffix.lower() in _UNREAD_WORKBOOKS:
            raise CestError(f"Workbooks in the format {path.suffix} are not read: save it as .xlsx or CSV.")
        if path.suffix.lower() == ".xlsx":
            sheets = _workbook(path)
        else:
            sheets = {"": _split_csv(read_text(path, _MOST_BYTES))}
        if sheet is not None and sheet not in sheets:
            raise CestError(f"{path.name} has no sheet '{sheet}', only {', '.join(sheets) or 'one without a name'}.")
        return {name: _rectangular(rows) for name, rows in sheets.items() if sheet in (None, name)}


def read_sheet(path: Path, sheet: str | None = None) -> Grid:
    """The cells of a CSV file, or of one sheet of a workbook: by default the first."""
    return next(iter(read_cells(path, sheet).values()), [])


def read_rows(path: Path, needs: Iterable[str] = ()) -> list[dict[str, str]]:
    """The inverse of `write_rows`, with cells as text. The table is refused if it lacks a column that it `needs`."""
    header, *rows = read_sheet(path) or [[]]
    if rows and (lacking := [name for name in needs if name not in header]):
        raise CestError(f"{path.name} has no column {lacking[0]}.")
    header = list(map(_unescaped, header))
    return [dict(zip(header, map(_unescaped, row), strict=True)) for row in rows]


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(_STARTS_A_FORMULA) else cell


def _split_csv(text: str) -> Grid:
    """The delimiter is the one that most lines have: a tab or semicolon rather than a comma, which may be decimal."""
    text = re.sub(r"\Asep=.\s", "", text)
    first_lines = islice(filter(str.strip, io.StringIO(text, newline=None)), _LINES_TO_JUDGE)
    lines = [re.sub(r'"[^"]*"', "", line) for line in first_lines]
    delimiter = next((d for d in "\t;,|" if sum(d in line for line in lines) > len(lines) / 2), ",")
    try:
        return list(csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise CestError(f"It is not a CSV table: {error}.") from None


def _workbook(path: Path) -> dict[str, Grid]:
    import zipfile

    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MOST_BYTES:
            raise CestError(f"It unpacks to over {_MOST_BYTES >> 20} MB, too much for a table.")
    sheets: dict[str, Grid] = {}
    with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:  # of styles that are not read
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True):
            sheet.reset_dimensions()  # the stated ones may span the whole grid
            sheets[sheet.title] = [["" if cell is None else str(cell) for cell in row] for row in sheet.values if row]
    return sheets


def _rectangular(rows: Grid) -> Grid:
    rows = [cells for row in rows if any(cells := list(map(str.strip, row)))]
    width = max(map(len, rows), default=0)
    if width * len(rows) > _MOST_CELLS:
        raise CestError(f"It has more than {_MOST_CELLS:,} cells: split it.")
    for row in rows:
        row += [""] * (width - len(row))
    used = [index for index in range(width) if any(row[index] for row in rows)]
    if len(used) == width:
        return rows
    return [[row[index] for index in used] for row in rows]


def write_rows(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """A CSV file with a header. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    text = stream.getvalue()
    # Excel reads a µ only after a byte order mark, which some other programs take for a letter.
    path.write_text(text, encoding="ascii" if text.isascii() else "utf-8-sig", newline="")


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(_STARTS_A_FORMULA) and to_number(value) is None:
        return f"'{value}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    return value
