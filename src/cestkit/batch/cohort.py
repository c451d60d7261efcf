"""The scans of a cohort, from a table or a folder."""

import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from unicodedata import normalize

from cestkit.data.errors import CestError
from cestkit.data.options import choices_of
from cestkit.io.cells import read_cells
from cestkit.io.nifti import is_nifti
from cestkit.io.sidecar import read_sidecar, sidecar_path
from cestkit.io.text import blaming, key_name
from cestkit.jobs.settings import FILE_OPTIONS, JobSettings, with_absolute_paths
from cestkit.outputs.folder import PROVENANCE

SUMMARY_FILES = ("rois.csv", "status.csv", "index.html")
_DEVICE = re.compile(r"\A(con|prn|aux|nul|com\d|lpt\d)(?=\.|\Z)", re.IGNORECASE)
"""Names that Windows gives to no folder. CON is a common name for a control."""
_NAME_COLUMNS = ("name", "scan", "subject", "participant_id", "id")
_INPUT_COLUMNS = ("input", "inputs", "path", "file")
_PER_INPUT = ("inputs", "b1_ut")
_OPTIONS_TO_SUGGEST = [name for name in JobSettings.model_fields if name != "center"]  # a centre is no typing error


@dataclass(frozen=True)
class Member:
    """One examination. `values` are its own settings, and `labels` its other columns, such as a group or an age.

    `protected` are the inputs of any scan that lie in its results folder.
    """

    name: str
    values: dict[str, Any]
    labels: dict[str, str] = field(default_factory=dict)
    protected: tuple[Path, ...] = ()

    @property
    def folder(self) -> str:
        folder = re.sub(r"[^\w.-]", "_", self.name)[:100].strip(".") or "_"
        return _DEVICE.sub(r"\1_", folder) if os.name == "nt" else folder


def named_files(values: dict[str, Any]) -> list[Path]:
    """The files that these settings name. They have been made absolute, which tells them from typed lists."""
    named: list[Any] = []
    for option in FILE_OPTIONS:
        value = values.get(option)
        named += value if isinstance(value, list | tuple) else [value]
    paths = (Path(text.partition("::")[0]) for text in named if isinstance(text, str))
    return [path for path in paths if path.is_absolute()]


def find_members(source: Path, output: Path) -> list[Member]:
    with blaming(source):
        members = _from_folder(source, output) if source.is_dir() else _from_table(source)
        taken = dict.fromkeys((PROVENANCE, *SUMMARY_FILES), "")
        for member in members:
            if taken.setdefault(member.folder.lower(), member.name) != member.name:
                raise CestError(f"The name '{member.name}' gives a folder name that is taken: rename it.")
    return members


def _from_folder(folder: Path, output: Path) -> list[Member]:
    """NIfTI files whose sidecar lists offsets, or that are named as CEST. Derived files are passed over."""
    results = {
        output.resolve(),
        *(path.parent.resolve() for path in folder.rglob("settings.toml") if path.with_name(PROVENANCE).exists()),
    }
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if is_nifti(path)
        and path.suffix != ".hdr"  # its .img stands for the pair
        and not any(part in ("derivatives", "truth") or part.startswith(".") for part in path.relative_to(folder).parts)
        and not (results - {folder.resolve()}) & set(path.resolve().parents)
        and _is_scan(path)
    ]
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


def _from_table(path: Path) -> list[Member]:
    """Rows with the same name are the B1 levels or repeats of one examination."""
    grid = next(iter(read_cells(path).values()), [])
    top = next((i for i, row in enumerate(grid) if set(map(key_name, row)) & set(_INPUT_COLUMNS)), None)
    if top is None or top == len(grid) - 1:
        raise CestError("It needs a column named input, with a row for each scan.")
    keys = ["inputs" if key in _INPUT_COLUMNS else key for key in map(key_name, grid[top])]
    for key in keys:
        if key and keys.count(key) > 1:
            raise CestError(f"It has the column {key} twice.")
        if key not in JobSettings.model_fields and (close := get_close_matches(key, _OPTIONS_TO_SUGGEST, 1, 0.85)):
            raise CestError(f"The column '{key}' is no option: did you mean '{close[0]}'?")
    name_key = next((key for key in _NAME_COLUMNS if key in keys), None)
    rows: dict[str, list[dict[str, str]]] = {}
    for cells in grid[top + 1 :]:
        row = {key: cell for key, cell in zip(keys, cells, strict=True) if key and cell}
        name = row.pop(name_key or "", "") or re.sub(
            r"\.(nii(\.gz)?|hdr|img|PAR|REC|mat|np[yz])\b", "", row.get("inputs", "unnamed")
        )
        if name.lower() != "total" or "inputs" in row:
            rows.setdefault(normalize("NFC", name), []).append(row)
    options = set(JobSettings.model_fields)
    if "center" in keys and _names_hospitals([cells[keys.index("center")] for cells in grid[top + 1 :]]):
        options.remove("center")
    return [_member(name, own, options, path.parent) for name, own in rows.items()]


def _names_hospitals(cells: list[str]) -> bool:
    """A column named center is PCA's option only if it holds that option's words, or nearly."""
    choices = choices_of(JobSettings.model_fields["center"].annotation)
    return not any(get_close_matches(cell.lower(), choices, 1, 0.75) for cell in cells)


def _member(name: str, rows: list[dict[str, str]], options: set[str], base: Path) -> Member:
    merged: dict[str, Any] = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        cells = [_with_point(key, row[key]) for row in rows if key in row]
        if key not in options:  # an accent has two spellings, but a path must keep its own
            cells = [normalize("NFC", cell) for cell in cells]
        if (key in _PER_INPUT and len(cells) != len(rows)) or (key not in _PER_INPUT and len(set(cells)) > 1):
            raise CestError(
                f"The rows named '{name}' are one examination, but disagree on {key}: give them other names."
            )
        merged[key] = cells if key in _PER_INPUT else cells[0]
    values = {key: value for key, value in merged.items() if key in options}
    return Member(name, with_absolute_paths(values, base), {key: merged[key] for key in merged if key not in values})


def _with_point(key: str, cell: str) -> str:
    """An option that holds one quantity can only mean a decimal by a comma."""
    return cell.replace(",", ".") if key.endswith(("_ut", "_mhz", "_ms", "_tp_s", "pulse_s", "asym_ppm")) else cell
