"""The scans of a cohort's folder, as this release or 0.2.0 wrote it."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cestkit.analyses.registry import typed_map
from cestkit.comparison.options import Statistic
from cestkit.data.account import GRADES, Verdict
from cestkit.data.errors import CestError
from cestkit.data.maps import Map
from cestkit.data.options import choices_of
from cestkit.io.cells import read_rows
from cestkit.io.numbers import to_number
from cestkit.io.region_names import repeated_names, unique_names
from cestkit.io.text import key_name, plain_name
from cestkit.outputs.folder import read_provenance

REGIONS, STATUS, PAGE = SUMMARY_FILES = ("rois.csv", "status.csv", "index.html")
STATUS_COLUMNS = ("scan", "status", "quality", "cause", "doubts", "folder")
_REGION_COLUMNS = (
    *("scan", "source", "label", "region", "level", "map", "count", "mean", "sd", "median", "q1", "q3"),
    *("measured", "measured_se"),
)
"""Those that are no labels in the cohort's rois.csv of release 0.2.0."""
STATISTICS = tuple(choices_of(Statistic))
_RENAMED = "scan_"
"""In the cohort's tables, it stands before a label that is named as one of their own columns."""
_DEVICE = re.compile(r"\A(con|prn|aux|nul|com\d|lpt\d)(?=\.|\Z)", re.IGNORECASE)
"""Names that Windows gives to no folder. CON is a common name for a control."""

RegionKey = tuple[str, int, str]
"""A region's source, label and name, as its scan's tables have them."""


class MapKey(NamedTuple):
    """A map of the region tables. The level is empty for the maps that stand for a whole run."""

    level: str
    name: str

    @property
    def file(self) -> Path:
        return Path(self.level, f"{self.name}.nii.gz")

    @property
    def typed(self) -> Map:
        """The tables have only a map's name, so its quantity is looked up."""
        return typed_map(self.name, np.empty(0))

    @property
    def label(self) -> str:
        return f"{self.typed.label}, {self.level}" if self.level else self.typed.label


@dataclass(frozen=True, eq=False)
class Scan:
    """One examination of a cohort.

    Attributes
    ----------
    labels : its descriptive columns, such as a group or an age.
    left_out : why it has no part in a comparison, if it has none.
    regions : the name that each of its regions has throughout the cohort.
    values : for a region's name and a map, the `STATISTICS`. They are NaN where its table has none.
    """

    name: str
    folder: Path
    labels: Mapping[str, str]
    left_out: str = ""
    provenance: Mapping[str, Any] = field(default_factory=dict, repr=False)
    regions: Mapping[RegionKey, str] = field(default_factory=dict, repr=False)
    values: Mapping[tuple[str, MapKey], Sequence[float]] = field(default_factory=dict, repr=False)

    @property
    def verdicts(self) -> list[Verdict]:
        return [Verdict(**verdict) for verdict in self.provenance.get("quality", ())]

    @property
    def grade(self) -> str:
        return overall_grade(self.verdicts) if self.provenance else "failed"

    def value(self, region: str, key: MapKey, statistic: str) -> float:
        found = self.values.get((region, key))
        return found[STATISTICS.index(statistic)] if found else np.nan

    def without(self, reason: str) -> "Scan":
        """This scan, left out. The first reason stands."""
        return replace(self, left_out=self.left_out or reason)


def overall_grade(verdicts: Iterable[Verdict]) -> str:
    """The worst of the verdicts. A scan that nothing has judged needs a look."""
    return max((verdict.grade for verdict in verdicts), key=GRADES.index, default="check")


def folder_name(scan: str) -> str:
    folder = re.sub(r"[^\w.-]", "_", scan)[:100].strip(".") or "_"
    return _DEVICE.sub(r"\1_", folder) if os.name == "nt" else folder


def label_columns(labels: Mapping[str, Any], own_columns: Collection[str]) -> dict[str, Any]:
    """A scan's labels for a table, whose own columns they must not replace."""
    return {_RENAMED + name if name in own_columns else name: text for name, text in labels.items()}


def _labels_in(row: Mapping[str, str], own_columns: Collection[str]) -> dict[str, str]:
    """The inverse of `label_columns`."""
    original = {_RENAMED + name: name for name in own_columns}
    labels = {name: text for name, text in row.items() if text and name not in own_columns}
    return {original.get(name, key_name(name)): plain_name(text) for name, text in labels.items()}


def read_cohort(folder: Path) -> list[Scan]:
    """All its scans in the order of its table, also those that failed."""
    if not (folder / STATUS).is_file():
        raise CestError(f"{folder} has no {STATUS}, so it is not the folder of a finished `cestkit batch`.")
    rows = read_rows(folder / STATUS, needs=("scan", "cause"))
    labels = {row["scan"]: _labels_in(row, STATUS_COLUMNS) for row in rows}
    if rows and "folder" not in rows[0] and (folder / REGIONS).is_file():
        stored = _labels_beside_regions(folder / REGIONS)
        labels = {name: stored.get(name, {}) | added for name, added in labels.items()}
    return read_scans(folder, ((row["scan"], labels[row["scan"]], row["cause"]) for row in rows))


def _labels_beside_regions(path: Path) -> dict[str, dict[str, str]]:
    """Release 0.2.0 stored them only here, and so not for a scan that failed."""
    rows = {row["scan"]: row for row in read_rows(path, needs=("scan",))}
    return {name: _labels_in(row, _REGION_COLUMNS) for name, row in rows.items()}


def read_scans(cohort: Path, listed: Iterable[tuple[str, Mapping[str, str], str]]) -> list[Scan]:
    """The results of the scans that are `listed` with their name, their labels, and the cause if they failed."""
    scans, tables = [], []
    for name, labels, cause in listed:
        scan, table = _read_results(Scan(name, cohort / folder_name(name), labels), cause)
        scans.append(scan)
        tables.append(table)
    names = _region_names([dict.fromkeys(region for region, _ in table) for table in tables])
    return [
        replace(scan, regions=own, values={(own[region], key): values for (region, key), values in table.items()})
        for scan, own, table in zip(scans, names, tables, strict=True)
    ]


def _read_results(scan: Scan, cause: str) -> tuple[Scan, dict[tuple[RegionKey, MapKey], list[float]]]:
    if cause:
        return scan.without(f"It failed: {cause}"), {}
    scan = replace(scan, provenance=read_provenance(scan.folder))
    if not scan.provenance:
        return scan.without("Its results are not in the cohort's folder."), {}
    if not (scan.folder / REGIONS).is_file():
        return scan.without(f"Its results have no {REGIONS}."), {}
    try:
        return scan, {
            (region_key(row), MapKey(row["level"], row["map"])): [number(row.get(name, "")) for name in STATISTICS]
            for row in scan_table(scan, REGIONS, ("map", "mean"))
        }
    except CestError as error:
        return scan.without(f"Its results are damaged. {error}"), {}


def scan_table(scan: Scan, name: str, needs: Sequence[str]) -> list[dict[str, str]]:
    """One of a scan's tables by region."""
    return read_rows(scan.folder / name, needs=("source", "label", "region", "level", *needs))


def region_key(row: Mapping[str, str]) -> RegionKey:
    return row["source"], int(number(row["label"] or "0")), row["region"]


def number(cell: str) -> float:
    """NaN for an empty cell."""
    try:
        return float(cell or "nan")
    except ValueError:  # a spreadsheet has saved the table again
        if (value := to_number(cell)) is None:
            raise CestError(f"A table has '{cell:.40}' in place of a number.") from None
        return value


def _region_names(by_scan: Sequence[Collection[RegionKey]]) -> list[dict[RegionKey, str]]:
    """Names that mean one region in all scans.

    A run tells its regions apart, but 0.2.0 did not, and a scan without tissue classes knows nothing of the others'.
    """
    taken = {name for regions in by_scan for source, _, name in regions if source != "rois"}
    drawn = [{label: name for source, label, name in regions if source == "rois"} for regions in by_scan]
    repeated = set().union(*(repeated_names(names.values()) for names in drawn))
    renamed = (unique_names(names, taken, repeated) for names in drawn)
    return [
        {(source, label, name): new[label] if source == "rois" else name for source, label, name in regions}
        for regions, new in zip(by_scan, renamed, strict=True)
    ]


def regions_and_maps(scans: Sequence[Scan]) -> tuple[list[str], list[MapKey]]:
    """Those in which any of these scans has a value, with the maps that users look for first."""
    found = dict.fromkeys(place for scan in scans for place, values in scan.values.items() if not isnan(values[0]))
    maps = sorted(dict.fromkeys(key for _, key in found), key=lambda key: (key.level, key.typed.order))
    return list(dict.fromkeys(region for region, _ in found)), maps
