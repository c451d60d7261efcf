"""The columns that describe a cohort's scans: whose they are, and which hold groups and which numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from cestkit.comparison.cohort import Scan
from cestkit.data.account import listed
from cestkit.data.errors import CestError
from cestkit.io.cells import read_sheet
from cestkit.io.numbers import comma_meaning, is_number, plain_typography, to_number
from cestkit.io.sources import split_source
from cestkit.io.text import blaming, key_name, plain_name

SCAN_COLUMNS = ("name", "scan")
INPUT_COLUMNS = ("input", "inputs", "path", "file")
SUBJECT_COLUMNS = ("subject", "participant_id", "id", "subject_id", "participant", "patient_id", "animal_id")
VISIT_COLUMNS = ("visit", "session", "session_id", "timepoint", "time_point")
_NOT_GIVEN = ("", "n/a", "na", "n.a.", "nan", "#n/a", "null", "-", "?")
_BIDS_ENTITIES = {"subject": (SUBJECT_COLUMNS, r"(?:^|_)(sub-[^\W_]+)"), "session": (VISIT_COLUMNS, r"_ses-([^\W_]+)")}
_BIDS_PREFIX = re.compile(r"^(sub|ses)-")
_MOST_NAMED = 6
_MOST_CODES = 10
"""A column with more different numbers holds no codes of groups, even if all recur, as ages in a large study do."""

Column = Mapping[str, str] | Mapping[str, float]
"""By the name of each scan that has one, its group or its number."""


def first_among(names: Iterable[str], columns: Collection[str]) -> str:
    """The first of the `names` that is one of the `columns`, or else nothing."""
    return next((name for name in names if name in columns), "")


def some_of(names: Iterable[str]) -> str:
    """The first few, for a sentence."""
    names = list(names)
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[: _MOST_NAMED - 1])} and {len(names) - _MOST_NAMED + 1} more"
    return listed(names)


def folded(text: str) -> str:
    """The same for two spellings of one name, such as Control and control, or 1 and 1.0."""
    value = to_number(text)
    return normalize("NFKC", plain_name(text)).casefold().removesuffix(".") if value is None else repr(value + 0.0)


def columns_of(scans: Iterable[Scan]) -> list[str]:
    return list(dict.fromkeys(column for scan in scans for column in scan.labels))


def column_named(typed: str, scans: Sequence[Scan]) -> str:
    columns = columns_of(scans)
    if key_name(typed) not in columns:
        raise CestError(
            f"The cohort has no column '{typed}', only {', '.join(columns) or 'names'}: give more with `table`."
        )
    return key_name(typed)


def with_bids_entities(scans: Sequence[Scan]) -> list[Scan]:
    """A name such as sub-01_ses-a_cest tells the subject and the session, unless a column does."""
    columns = columns_of(scans)
    patterns = {new: pattern for new, (names, pattern) in _BIDS_ENTITIES.items() if not first_among(names, columns)}

    def entities(name: str) -> dict[str, str]:
        return {column: match[1] for column, pattern in patterns.items() if (match := re.search(pattern, name))}

    return [replace(scan, labels={**scan.labels, **entities(scan.name)}) for scan in scans]


def groups_in(column: str, scans: Iterable[Scan]) -> dict[str, str]:
    """Each scan's group, spelled as it is where the table first names it."""
    cells = {scan.name: scan.labels.get(column, "") for scan in scans}
    spellings: dict[str, str] = {}
    return {
        name: spellings.setdefault(folded(cell), cell)
        for name, cell in cells.items()
        if plain_typography(cell).lower() not in _NOT_GIVEN
    }


def numbers_in(column: str, scans: Iterable[Scan]) -> dict[str, float]:
    cells = groups_in(column, scans)
    if name := next((name for name, cell in cells.items() if not is_number(cell)), ""):
        raise CestError(
            f"The {column} of {name} is '{cells[name]}', which is not a number: correct it with `table`, or give "
            f"`categorical={column}` if the column holds groups."
        )
    with blaming(f"The column {column}"):
        comma = comma_meaning(map(plain_typography, cells.values()))
    return {name: value for name, cell in cells.items() if (value := to_number(cell, comma)) is not None}


def holds_numbers(column: str, scans: Sequence[Scan], subjects: Mapping[str, str]) -> bool:
    """Two values are two groups. A few whole numbers that all recur may be doses, or the codes of groups."""
    cells = groups_in(column, scans)
    subjects_with = Counter(cell for cell, _ in {(cell, subjects[name]) for name, cell in cells.items()})
    numbers = [cell for cell in subjects_with if is_number(cell)]
    if len(subjects_with) <= 2 or 2 * len(numbers) <= len(subjects_with):
        return False
    are_few = len(subjects_with) <= _MOST_CODES and min(subjects_with.values()) > 1
    if are_few and all((to_number(cell) or 0) % 1 == 0 for cell in numbers):
        raise CestError(
            f"The column {column} has only {some_of(subjects_with)}: give `categorical={column}` if these stand "
            f"for groups, or `continuous={column}` if they are a continuous variable."
        )
    return True


def with_table(scans: Sequence[Scan], source: str) -> tuple[list[Scan], list[str]]:
    """The scans with the columns of a further table and in its order, and the names of its rows that have no scan.

    A row is about the scan of its name, or else about all scans of its subject, or of its subject and visit.
    """
    path, sheet = split_source(source)
    columns = columns_of(scans)
    subject, visit = first_among(SUBJECT_COLUMNS, columns), first_among(VISIT_COLUMNS, columns)
    by_name: dict[str, dict[str, Scan]] = {}
    for scan in scans:
        for name in (scan.name, scan.labels.get(subject, scan.name)):
            by_name.setdefault(_identifier(name), {})[scan.name] = scan
    added: dict[str, dict[str, str]] = {}
    without_scan = []
    with blaming(path):
        key, rows = _named_rows(path, sheet)
        for row in rows:
            own = list(by_name.get(_identifier(row[key]), {}).values())
            if visit and key not in SCAN_COLUMNS and (when := row.get(first_among(VISIT_COLUMNS, row))):
                own = [scan for scan in own if _identifier(scan.labels.get(visit, when)) == _identifier(when)]
            if not own:
                without_scan.append(row[key])
            for scan in own:
                _add(added.setdefault(scan.name, {}), row, scan.name)
        if not added:
            raise CestError(f"Its column {key} names none of the cohort's scans, such as {scans[0].name}.")
    place = {name: index for index, name in enumerate(added)}
    ordered = sorted(scans, key=lambda scan: place.get(scan.name, len(place)))
    return [replace(scan, labels={**scan.labels, **added.get(scan.name, {})}) for scan in ordered], without_scan


def _identifier(name: str) -> str:
    """BIDS tables have sub-01 where a user's own may have 01, of which a spreadsheet makes 1."""
    return folded(_BIDS_PREFIX.sub("", name))


def _named_rows(path: Path, sheet: str | None) -> tuple[str, list[dict[str, str]]]:
    """The column that names a scan or subject, and the cells that are not empty of each row that has a name."""
    grid = read_sheet(path, sheet)
    for top, header in enumerate(grid):
        keys = list(map(key_name, header))
        if key := first_among((*SCAN_COLUMNS, *SUBJECT_COLUMNS), keys):
            if twice := next((one for one in keys if one and keys.count(one) > 1), ""):
                raise CestError(f"It has the column {twice} twice.")
            rows = (zip(keys, cells, strict=True) for cells in grid[top + 1 :])
            filled = ({column: plain_name(cell) for column, cell in row if column and cell} for row in rows)
            return key, [row for row in filled if row.get(key, "total").lower() != "total"]
    raise CestError("It needs a column named scan, subject or participant_id.")


def _add(labels: dict[str, str], row: Mapping[str, str], scan: str) -> None:
    """The rows of one scan's B1 levels differ in its settings, which are no labels."""
    for column, cell in row.items():
        if column not in (*SCAN_COLUMNS, *INPUT_COLUMNS, "b1_ut") and labels.setdefault(column, cell) != cell:
            raise CestError(f"Two rows are about the scan {scan}, but disagree on {column}.")
