"""Spectrum tables: one spectrum a row with the offsets as column names, or one a column beside the offsets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.cells import Grid, read_cells
from cestkit.io.numbers import tidy, to_number
from cestkit.io.stored import Protocol, Stored
from cestkit.io.tables.conditions import condition_named, conditions_of, shape_above
from cestkit.io.tables.frames import columns_of, stacked_spectra
from cestkit.io.tables.layout import FEWEST_OFFSETS, Block, find_block, layout_of
from cestkit.io.text import blaming
from cestkit.io.units import names_another_quantity, offset_columns, unit_named, unit_of_name

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_TOTAL = re.compile(r"\W*((grand |sub-?)?totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_NEARLY_AN_OFFSET = re.compile(r"(?!m0$)[\W_]*(m|n|neg|minus|x)?[\W_]*\d", re.IGNORECASE)
"""Such as (4.5), 4.5-, m4.5, R's X.4.5, or a number that a spreadsheet has made a date of."""
_DESCRIPTIVE = re.compile(r"[(\[]\D+[)\]]|(?<![a-z])(ph|id|no|nr|mm|t[12]|conc\w*|temp\w*)(?![a-z])", re.IGNORECASE)
"""The name of a quantity, or one with a unit in brackets."""
_M0 = re.compile(r"\W*[ms][0₀]\W*", re.IGNORECASE)
_M0_PPM = -300.0
_LEAST_STEP = 0.1
_M0_OVER_SPECTRUM = 0.8, 5
"""M0 over the highest value of its spectrum, if they are on one scale."""


@dataclass(frozen=True, eq=False)
class StoredTable:
    """`stored.data` is (spectrum, 1, 1, offset)."""

    stored: Stored
    labels: dict[str, tuple[str, ...]]
    conditions: dict[str, np.ndarray] = field(default_factory=dict)


def read_tables(path: Path, sheet: str | None, layout: str | None) -> list[StoredTable]:
    """One table for a CSV file, or for each sheet that holds numbers; several if its spectra differ in their frames."""
    tables = []
    with blaming(path):
        for name, grid in read_cells(path, sheet).items():
            for table in _parse_tables(grid, layout):
                named = {"sheet": (name,) * len(table.stored.data)} if name else {}
                tables.append(replace(table, labels=named | table.labels))
        if not tables:
            raise CestError(f"It holds no spectrum: that takes at least {FEWEST_OFFSETS} offsets and their values.")
    return tables


def _parse_tables(grid: Grid, layout: str | None) -> Iterator[StoredTable]:
    """The spectra below any titles and settings, if there is a block of numbers."""
    block = find_block(grid)
    if block is None:
        return
    block, notes = _without_totals(block)
    for table in [_by_rows(block)] if (layout or layout_of(block)) == "rows" else _by_columns(block):
        protocol = table.stored.protocol.over(_settings(block.above))
        protocol = protocol.over(Protocol(pulse_shape=shape_above(block.above), notes=notes))
        conditions = conditions_of(block.above, table.labels, block.comma)
        yield StoredTable(replace(table.stored, protocol=protocol), table.labels, conditions)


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
    spectra, protocol = (
        numbers[1:, columns],
        Protocol(numbers[0, columns], _unit_of_cells([header[i] for i in columns])),
    )
    labels: dict[str, tuple[str, ...]] = {}
    m0 = None
    for i in np.flatnonzero(~is_offset):
        name, values = header[i], numbers[1:, i]
        if _is_m0(name, values, spectra):
            m0 = values
            continue
        holds_numbers = np.isfinite(values).any()
        if columns[0] < i < columns[-1] or (holds_numbers and _NEARLY_AN_OFFSET.match(tidy(name))):
            raise CestError(f"The column name {name!r} stands among the offsets but is not a number.")
        if i > columns[-1] and holds_numbers and not name:
            raise CestError(f"Column {i + 1} has numbers but no name: name it, or put cells with a comma in quotes.")
        if i in (columns[0] - 1, columns[-1] + 1):
            _check_no_frame(name, values, spectra if i < columns[0] else spectra[:, ::-1])
        if not name or name in labels:
            name = f"{name or 'column'} {i + 1}"
        labels[name] = tuple(row[i] for row in body)
    _check_numbers(body, numbers[1:], columns)
    return _table(spectra, protocol, labels or {"row": counted(len(body))}, m0)


def _by_columns(block: Block) -> Iterator[StoredTable]:
    """A table for the spectra that share their frames. They may stand beside or below each other."""
    names, body, numbers, axis = block.names, block.cells[block.first :], block.numbers[block.first :], block.axis
    if np.isnan(numbers[:, axis]).any():
        strange = body[np.isnan(numbers[:, axis]).argmax()][axis]
        raise CestError(f"{strange!r} stands among the offsets but is not a number.")
    kinds = columns_of(block)
    columns = list(kinds.spectra)
    if not columns:
        raise CestError("Each spectrum needs a column of its own beside the offsets, or a row of its own.")
    if _TOTAL.fullmatch(names[columns[-1]]) and _is_sum(numbers[:, columns[-1]], numbers[:, columns[:-1]].T):
        columns.pop()
    _check_numbers(body, numbers, np.array(columns))
    if block.first and not offset_columns([names[axis]]):  # its first row may be no header
        _check_no_frame(names[axis], block.numbers[0, columns], numbers[:, columns].T)
    unit = unit_of_name(names[axis]) or _unit_of_cells([row[axis] for row in body])
    frames = np.column_stack([numbers[:, axis], *kinds.settings.values()])
    alike: dict[bytes, list[tuple[tuple[str, ...], np.ndarray]]] = {}
    for texts, rows in stacked_spectra(block, kinds.labels):
        alike.setdefault(frames[rows].tobytes(), []).append((texts, rows))
    label_names = [names[i] or f"column {i + 1}" for i in kinds.labels]
    for stacked in alike.values():
        named = [(*texts, names[i] or f"column {i + 1}") for texts, _ in stacked for i in columns]
        labels = dict(zip([*label_names, "column"], zip(*named, strict=True), strict=True))
        spectra = np.concatenate([numbers[rows][:, columns].T for _, rows in stacked])
        first = stacked[0][1]
        yield _table(spectra, Protocol(numbers[first, axis], unit).over(kinds.protocol(first)), labels)


def _is_m0(name: str, values: np.ndarray, spectra: np.ndarray) -> bool:
    """Beside spectra that are normalized already, a raw M0 only describes them."""
    if not _M0.fullmatch(name) or not np.isfinite(values).any():
        return False
    least, most = np.multiply(_M0_OVER_SPECTRUM, np.nanmedian(np.fmax.reduce(spectra, axis=1)))
    return bool(least <= np.nanmedian(values) <= most)


def _check_no_frame(name: str, values: np.ndarray, spectra: np.ndarray) -> None:
    """Refuse (spectrum,) values that go on where the (spectrum, offset) ones begin, under a name that is no offset."""
    if _DESCRIPTIVE.search(name) or names_another_quantity(name) or condition_named(name):
        return
    known = np.isfinite(values + spectra[:, 0])
    values, spectra = values[known], spectra[known]
    if not known.any() or (values[0] in (0, 1) and (np.diff(values) == 1).all()):  # the samples' numbers
        return
    largest_step = np.fmax.reduce(abs(np.diff(spectra)), axis=1, initial=0)
    if (abs(values - spectra[:, 0]) <= np.maximum(largest_step, _LEAST_STEP * abs(spectra[:, 0]))).all():
        raise CestError(
            f"{name[:40]!r} heads values that continue the spectra, but is not a number: "
            "write their offset there or, if they describe the spectra, add a unit in brackets."
        )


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
    spectra: np.ndarray, protocol: Protocol, labels: dict[str, tuple[str, ...]], m0: np.ndarray | None = None
) -> StoredTable:
    if m0 is not None:
        spectra = np.column_stack([m0, spectra])
        protocol = replace(protocol, offsets=np.r_[_M0_PPM, protocol.offsets], m0_frames=(0,))
    return StoredTable(Stored(spectra[:, None, None], protocol=protocol), labels)


def _settings(rows: Grid) -> Protocol:
    """Name-and-value rows above the table, as in qCEST workbooks."""
    pairs = [(row[0].lower(), to_number(row[1])) for row in rows if len(row) > 1]
    frequency = next((value for name, value in pairs if "mhz" in name and value), None)
    # Its value is the offset of the reference, or 0 for M0.
    if any(re.match(r"normali[sz]ed", name) and value is not None for name, value in pairs):
        note = "The settings above the table say that it is normalized."
        return Protocol(larmor_mhz=frequency, normalized=True, notes=(note,))
    return Protocol(larmor_mhz=frequency)
