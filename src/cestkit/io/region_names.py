"""The names of a label image's regions."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from cestkit.data.errors import CestError
from cestkit.io.cells import Grid, read_sheet
from cestkit.io.drawn import is_drawn, read_drawn
from cestkit.io.numbers import to_number
from cestkit.io.sources import split_source
from cestkit.io.text import blaming, plain_name


def load_region_names(source: str | Path) -> dict[int, str]:
    """Read the name of each label, from a table or from the regions that a report saved.

    Parameters
    ----------
    source
        A table has rows of a label and its name, in either order, under any header. A space may stand for the
        delimiter. `FILE.xlsx::SHEET` picks a sheet.
    """
    if is_drawn(source):
        return read_drawn(source).names
    path, sheet = split_source(source)
    with blaming(path):
        names: dict[int, str] = {}
        for row in _rows_below_the_header(read_sheet(path, sheet)):
            label, name = _label_and_name(row)
            if label is None or label % 1 or not name or int(label) in names:
                raise CestError(f"The row {' '.join(row)[:60]!r} is not a new whole number and a name.")
            names[int(label)] = plain_name(name)
        if not names:
            raise CestError("It has no row with a label and a name.")
    return names


def unique_names(names: Mapping[int, str], taken: Iterable[str], repeated: Collection[str] = ()) -> dict[int, str]:
    """The name of each label, changed where it would be mistaken for another region's.

    A name that several labels share, here or among the `repeated_names` of other scans, gets the label: "lesion (2)".
    One that is `taken`, as by a tissue class, gets its source: "white matter (rois)".
    """
    shared, taken = {*repeated, *repeated_names(names.values())}, {name.casefold() for name in taken}
    unique = {}
    for label, name in names.items():
        if name.casefold() in shared:
            name = f"{name} ({label})"
        elif name.casefold() in taken:
            name = f"{name} (rois)"
        unique[label] = name
    return unique if unique == names else unique_names(unique, taken)  # a new name may be one that the user gave


def repeated_names(names: Iterable[str]) -> set[str]:
    """In lower case, those that occur more than once."""
    return {name for name, count in Counter(map(str.casefold, names)).items() if count > 1}


def _rows_below_the_header(grid: Grid) -> Grid:
    """The cells that are not empty. Titles have one cell, and a header has no label."""
    if grid and len(grid[0]) == 1:
        grid = [line.split(maxsplit=1) for (line,) in grid]
    rows = [list(filter(None, row)) for row in grid]
    while rows and len(rows[0]) == 1 and to_number(rows[0][0]) is None:
        del rows[0]
    if rows and _label_and_name(rows[0])[0] is None:
        del rows[0]
    return rows


def _label_and_name(row: list[str]) -> tuple[float | None, str]:
    first, second, *_ = *row, ""
    if to_number(first) is None:
        return to_number(second), first
    return to_number(first), second
