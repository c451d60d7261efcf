"""A results folder back in memory, whichever release wrote it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from cestkit.analyses.registry import typed_map
from cestkit.data.account import listed
from cestkit.data.brief import Table
from cestkit.data.errors import CestError
from cestkit.data.geometry import as_map
from cestkit.data.maps import Map, MapsByName, arrays_by_name
from cestkit.io.cells import read_rows
from cestkit.io.map_sidecar import read_map_sidecar
from cestkit.io.nifti import read_nifti, stored_shape
from cestkit.io.numbers import Comma, comma_meaning, tidy, to_number
from cestkit.io.sidecar import sidecar_path
from cestkit.io.text import blaming, key_name, read_json, reading, without_version
from cestkit.outputs.folder import PROVENANCE, read_provenance
from cestkit.pipeline.results import Maps, joined_with_errors

_SUFFIX = ".nii.gz"
_LABEL_IMAGES = ("mask", "tissue", "rois")
_TEXT_COLUMNS, _WHOLE_COLUMNS = ("source", "region", "level", "map", "moved_by"), ("label", "count", "on_bound")
_MEASURE_COLUMNS = ("mean", "sd", "median", "q1", "q3", "measured", "measured_se", "specificity")
_NEEDED_COLUMNS, _SOURCES = {"source", "region", "map", "mean"}, ("mask", "tissue", "rois")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StoredResults(Maps):
    """What `load_results` gives: `maps`, `typed_maps`, `withheld`, `mask`, `tissue` and `affine` as in `Results`.

    Attributes
    ----------
    folders : the maps of each folder within, such as "fit" for the parameters or "b1-0.6uT" for a level.
    rows : those of rois.csv.
    provenance : the content of provenance.json, with the steps and the verdicts.

    Examples
    --------
    >>> width = ck.load_results("maps").folders["fit"]["amide_width"]
    """

    folders: Mapping[str, Mapping[str, np.ndarray]]
    rows: Table
    provenance: Mapping[str, Any]


def load_results(folder: str | Path) -> StoredResults:
    """Read the maps and the region table of a results folder, also of an earlier release.

    Parameters
    ----------
    folder : as `save` or a command wrote it. Its spectra stay on disk, and `load` reads them from z.nii.gz.

    Examples
    --------
    >>> amide = ck.load_results("maps").maps["mtr_ld_amide"]
    """
    folder = Path(folder).expanduser()
    if not (provenance := read_provenance(folder)):
        raise CestError(f"{folder} holds no finished results: it has no {PROVENANCE} that cestkit wrote.")
    with blaming(PROVENANCE):
        provenance = without_version(provenance)
    files = provenance["files"]
    if f"mask{_SUFFIX}" not in files:
        raise CestError(f"{folder} holds no maps: give the results of one scan's images.")
    images = _images(folder, files)
    labels = {name: images[""].pop(name, None) for name in _LABEL_IMAGES}
    typed = {inner: joined_with_errors(maps) for inner, maps in images.items()}
    mask, tissue = labels["mask"], labels["tissue"]
    assert mask is not None
    return StoredResults(
        affine=read_nifti(folder / f"mask{_SUFFIX}").affine,
        mask=mask.values > 0,
        tissue=None if tissue is None else tissue.values,
        typed_maps=typed.pop(""),
        withheld=provenance.get("withheld_in_python", {}),
        folders={inner: MapsByName(arrays_by_name(maps.values()), {}) for inner, maps in typed.items()},
        rows=_region_rows(folder / "rois.csv") if "rois.csv" in files else Table(),
        provenance=provenance,
    )


def _images(folder: Path, files: Sequence[str]) -> dict[str, dict[str, Map]]:
    """The maps by inner folder and name, without the series and what their sidecars name, such as M0."""
    paths = {folder / file: PurePosixPath(file.removesuffix(_SUFFIX)) for file in files if file.endswith(_SUFFIX)}
    of_series = {path for path in paths if len(stored_shape(path)) > 3}
    for path in list(of_series):
        of_series |= {
            path.with_name(name) for key, name in read_json(sidecar_path(path)).items() if key.endswith("_file")
        }
    images: dict[str, dict[str, Map]] = {}
    for path, name in paths.items():
        if path not in of_series:
            one = typed_map(name.name, as_map(read_nifti(path).data), read_map_sidecar(path))
            images.setdefault("/".join(name.parts[:-1]), {})[name.name] = one
    return images


def _region_rows(path: Path) -> Table:
    """A spreadsheet may have saved the table again, with its own way of writing numbers and with further columns."""
    with reading(path, "a region table"):
        rows = [{_column_name(name): cell for name, cell in row.items()} for row in read_rows(path)]
        if not rows or not rows[0].keys() >= _NEEDED_COLUMNS:
            raise CestError(f"It must start with a header that has {listed(sorted(_NEEDED_COLUMNS))}, and have rows.")
        comma = comma_meaning(tidy(cell) for row in rows for name, cell in row.items() if name in _MEASURE_COLUMNS)
        for row in rows:
            if row["source"].lower() not in _SOURCES:
                raise CestError(f"Its row with the source '{row['source']:.40}' does not describe a region: remove it.")
            row["source"] = row["source"].lower()
        return Table({name: _value(name, cell, comma) for name, cell in row.items()} for row in rows)


def _column_name(name: str) -> str:
    """Ours in any spelling. A column that the user added keeps its name."""
    return key_name(name) if key_name(name) in (*_TEXT_COLUMNS, *_WHOLE_COLUMNS, *_MEASURE_COLUMNS) else name


def _value(column: str, cell: str, comma: Comma) -> object:
    if column not in (*_WHOLE_COLUMNS, *_MEASURE_COLUMNS):
        return cell
    if cell.lower() in ("", "nan"):
        return None
    if column in _WHOLE_COLUMNS:  # where a separator before three digits can only mark thousands
        cell = re.sub(r"[,.\s](?=\d{3}\b)", "", cell)
    number = float(cell) if cell in ("inf", "-inf") else to_number(cell, comma)
    if number is None or (column in _WHOLE_COLUMNS and not number.is_integer()):
        raise CestError(f"Its column {column} has '{cell:.40}' in place of a number.")
    return int(number) if column in _WHOLE_COLUMNS else number
