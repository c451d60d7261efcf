"""The scans of a cohort, from a table or a folder."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from cestkit.comparison.cohort import SUMMARY_FILES, folder_name
from cestkit.comparison.columns import INPUT_COLUMNS, SCAN_COLUMNS, VISIT_COLUMNS, first_among
from cestkit.data.errors import CestError
from cestkit.data.options import choices_of
from cestkit.io.cells import read_sheet
from cestkit.io.nifti import images_among
from cestkit.io.sidecar import read_sidecar, sidecar_path
from cestkit.io.text import blaming, key_name, plain_name
from cestkit.jobs.settings import JobSettings, named_sources, typed_items, with_absolute_paths
from cestkit.outputs.folder import PROVENANCE

Row = dict[str, str]
"""The cells that are not empty, by their column's key."""
_NAME_COLUMNS = (*SCAN_COLUMNS, "subject", "participant_id", "id")
_PER_INPUT = ("inputs", "b1_ut")
_EVERYDAY_WORDS = ("center", "sample", "power")
"""Options whose names are also those of descriptive columns, such as of the hospital."""
_OPTIONS_TO_SUGGEST = [name for name in JobSettings.model_fields if name not in _EVERYDAY_WORDS]
_SUFFIX = re.compile(r"\.(nii(\.gz)?|hdr|img|PAR|REC|mat|np[yz])\b")


@dataclass(frozen=True)
class Member:
    """One examination. `values` are its own settings, and `labels` its other columns, such as a group or an age.

    `protected` are the inputs of any scan that lie in its results folder. `agreed` are settings that the cohort's
    other scans of its protocol decided.
    """

    name: str
    values: dict[str, Any]
    labels: dict[str, str] = field(default_factory=dict)
    protected: tuple[Path, ...] = ()
    agreed: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return folder_name(self.name)


def named_files(values: dict[str, Any]) -> list[Path]:
    """The files that these settings name. They have been made absolute, which tells them from typed lists."""
    paths = (Path(text.partition("::")[0]) for text in named_sources(values))
    return [path for path in paths if path.is_absolute()]


def find_members(source: Path, output: Path) -> list[Member]:
    with blaming(source):
        if source.is_dir():
            members = _from_folder(source, output)
        else:
            members = [Member(*examination) for examination in read_examinations(source)]
        taken = dict.fromkeys((PROVENANCE, *SUMMARY_FILES), "")
        for member in members:
            if taken.setdefault(member.folder.lower(), member.name) != member.name:
                raise CestError(f"The name '{member.name}' gives a folder name that is taken: rename it.")
    return members


def _from_folder(folder: Path, output: Path) -> list[Member]:
    """NIfTI files whose sidecar lists offsets, or that are named as CEST. Derived files are passed over."""
    finished = [path.parent for path in folder.rglob("settings.toml") if path.with_name(PROVENANCE).exists()]
    results = {path.resolve() for path in (output, *finished)} - {folder.resolve()}

    def is_derived(path: Path) -> bool:
        parts = path.relative_to(folder).parts
        is_set_aside = any(part in ("derivatives", "truth") or part.startswith(".") for part in parts)
        return is_set_aside or not results.isdisjoint(path.resolve().parents)

    paths = [path for path in images_among(sorted(folder.rglob("*"))) if not is_derived(path) and _is_scan(path)]
    if not paths:
        raise CestError("It holds no NIfTI file with offsets_ppm in a sidecar.")
    names = [sidecar_path(path).stem for path in paths]
    if len(set(names)) < len(names):
        names = [
            "_".join((*path.relative_to(folder).parts[:-1], name)) for path, name in zip(paths, names, strict=True)
        ]
    if len(set(names)) < len(names):
        raise CestError(f"Two files are both named '{max(names, key=names.count)}': remove one.")
    return [Member(name, {"inputs": [str(path.absolute())]}) for name, path in zip(names, paths, strict=True)]


def _is_scan(path: Path) -> bool:
    sidecar = sidecar_path(path)
    if sidecar.stem.lower().endswith("cest"):  # without its sidecar it should fail, not vanish
        return True
    try:
        return sidecar.is_file() and read_sidecar(sidecar).offsets is not None
    except CestError:
        return True


def read_examinations(path: Path) -> list[tuple[str, dict[str, Any], dict[str, str]]]:
    """The name, settings and labels of each. Rows with the same name are its B1 levels or repeats."""
    keys, rows = _keys_and_rows(path)
    options = set(JobSettings.model_fields) - {word for word in _EVERYDAY_WORDS if _is_descriptive(word, rows)}
    examinations = []
    for name, own in _by_name(keys, rows).items():
        merged = _merged(name, [_tidied(row, options) for row in own])
        values = {key: value for key, value in merged.items() if key in options}
        labels = {key: value for key, value in merged.items() if key not in options}
        examinations.append((name, with_absolute_paths(values, path.parent), labels))
    return examinations


def _by_name(keys: list[str], rows: list[Row]) -> dict[str, list[Row]]:
    """Where subjects name the scans and any has several visits, a name tells both, and the subject is a label too."""
    name_key, visit_key = first_among(_NAME_COLUMNS, keys), first_among(VISIT_COLUMNS, keys)
    by_name: dict[str, list[Row]] = {}
    for row in rows:
        name = row.pop(name_key, "") or _SUFFIX.sub("", row.get("inputs", ""))
        if name.lower() not in ("", "total") or "inputs" in row:  # else it is a row of units or of sums
            by_name.setdefault(plain_name(name), []).append(row)
    visits = ({plain_name(row[visit_key]) for row in own if visit_key in row} for own in by_name.values())
    if name_key in ("", *SCAN_COLUMNS) or all(len(own) < 2 for own in visits):
        return by_name
    by_visit: dict[str, list[Row]] = {}
    for subject, own in by_name.items():
        for row in own:
            if visit_key not in row:
                raise CestError(f"A row of '{subject}' has no {visit_key}, which tells a subject's scans apart.")
            by_visit.setdefault(f"{subject}_{plain_name(row[visit_key])}", []).append({name_key: subject} | row)
    return by_visit


def _keys_and_rows(path: Path) -> tuple[list[str], list[Row]]:
    grid = read_sheet(path)
    top = next((i for i, row in enumerate(grid) if set(map(key_name, row)) & set(INPUT_COLUMNS)), None)
    if top is None or top == len(grid) - 1:
        raise CestError("It needs a column named input, with a row for each scan.")
    keys = ["inputs" if key in INPUT_COLUMNS else key for key in map(key_name, grid[top])]
    for key in keys:
        if key and keys.count(key) > 1:
            raise CestError(f"It has the column {key} twice.")
        if key not in JobSettings.model_fields and (close := get_close_matches(key, _OPTIONS_TO_SUGGEST, 1, 0.85)):
            raise CestError(f"The column '{key}' is not an option: did you mean '{close[0]}'?")
    rows = [{key: cell for key, cell in zip(keys, cells, strict=True) if key and cell} for cells in grid[top + 1 :]]
    return keys, rows


def _is_descriptive(column: str, rows: list[Row]) -> bool:
    """A column named by an everyday word is the option only if it holds that option's words, or nearly."""
    choices = choices_of(JobSettings.model_fields[column].annotation)
    return not any(get_close_matches(row[column].lower(), choices, 1, 0.75) for row in rows if column in row)


def _tidied(row: Row, options: set[str]) -> dict[str, Any]:
    """Labels in one spelling, and options as their values."""
    return {key: _value(key, cell) if key in options else plain_name(cell) for key, cell in row.items()}


def _value(option: str, cell: str) -> str | tuple[str, ...]:
    """Lists are split as flags are, and quantities get a decimal point. A path must keep its own spelling."""
    kind = JobSettings.model_fields[option].annotation
    is_list = get_origin(kind) is tuple and option not in _PER_INPUT
    items = typed_items(cell) if is_list else [cell]
    if option == "b1_ut" or float in (kind, *get_args(kind)):
        items = [item.replace(",", ".") for item in items]
    return tuple(items) if is_list else items[0]


def _merged(name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        cells = [row[key] for row in rows if key in row]
        if key in _PER_INPUT:
            agree, merged[key] = len(cells) == len(rows), cells
        else:
            agree, merged[key] = len(set(cells)) == 1, cells[0]
        if not agree:
            raise CestError(
                f"The rows named '{name}' are one examination, but disagree on {key}: give them other names."
            )
    return merged
