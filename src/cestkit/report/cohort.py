"""The page of a cohort."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np

from cestkit.analyses.registry import QUANTITIES
from cestkit.data.account import Verdict
from cestkit.data.maps import map_named
from cestkit.report.page import REGION_COLORS, write_page

_STATISTICS = ("mean", "median")
_USUAL_GROUPING = "group"
_RANK_OF_UNKNOWN = 1000


class Scan(Protocol):
    """What became of one scan of a cohort. One that failed has a `cause`."""

    @property
    def name(self) -> str: ...
    @property
    def folder(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def has_report(self) -> bool: ...
    @property
    def verdicts(self) -> Sequence[Verdict]: ...


def write_cohort_report(
    path: Path, scans: Sequence[Scan], labels: Mapping[str, Mapping[str, str]], regions: Sequence[Mapping[str, str]]
) -> None:
    """Write the page.

    Parameters
    ----------
    scans : in the order of the page's table.
    labels : for each scan's name its descriptive columns, such as a group or an age.
    regions : the rows of the cohort's rois.csv.
    """
    topics = list(dict.fromkeys(verdict.topic for scan in scans for verdict in scan.verdicts))
    processed = [scan for scan in scans if not scan.cause]
    comparison = _comparison(processed, labels, regions)
    write_page(path, "cohort.html", scans=scans, topics=topics, comparison=comparison, stem="cohort")


def _comparison(
    scans: Sequence[Scan], labels: Mapping[str, Mapping[str, str]], rows: Sequence[Mapping[str, str]]
) -> dict[str, Any] | None:
    """What cohort.js reads. `values` is indexed by region, map, statistic and scan."""
    rows = [row for row in rows if row["mean"]]
    if not rows:
        return None
    regions = {region: index for index, region in enumerate(dict.fromkeys(row["region"] for row in rows))}
    described = {key: _described(*key) for key in dict.fromkeys((row["level"], row["map"]) for row in rows)}
    maps = {key: index for index, key in enumerate(sorted(described, key=lambda key: described[key]["order"]))}
    places = {scan.name: index for index, scan in enumerate(scans)}
    values: list[dict[int, dict[str, list[float | None]]]] = [{} for _ in regions]
    for row in rows:
        by_statistic = values[regions[row["region"]]].setdefault(maps[row["level"], row["map"]], {})
        for statistic in _STATISTICS:
            if statistic not in by_statistic:
                by_statistic[statistic] = [None] * len(scans)
            by_statistic[statistic][places[row["scan"]]] = float(row[statistic])
    return {
        "scans": [{"name": scan.name, "labels": labels[scan.name], "report": _link(scan)} for scan in scans],
        "regions": list(regions),
        "maps": [described[key] for key in maps],
        "statistics": _STATISTICS,
        "groupings": _groupings([labels[scan.name] for scan in scans]),
        "values": values,
        "colors": REGION_COLORS,
    }


def _link(scan: Scan) -> str | None:
    return f"{quote(scan.folder)}/report.html" if scan.has_report else None


def _described(level: str, name: str) -> dict[str, Any]:
    """The table has only a map's name, so its quantity is looked up."""
    text, unit, order = name, "", (_RANK_OF_UNKNOWN, True)
    if (one := map_named(name, QUANTITIES, np.empty(0))) is not None:
        text, unit, order = one.label, one.quantity.unit, one.order
    label = f"{text}, {level}" if level else text
    return {"name": f"{name} {level}".strip(), "label": label, "quantity": text, "unit": unit, "order": (level, *order)}


def _groupings(labels: Sequence[Mapping[str, str]]) -> list[str]:
    """The descriptive columns, the likeliest to hold groups first: that of the usual name, or one with few values."""
    columns = dict.fromkeys(column for own in labels for column in own)
    distinct = {column: len({own.get(column) for own in labels}) for column in columns}
    return sorted(columns, key=lambda column: (column != _USUAL_GROUPING, distinct[column] == 1, distinct[column]))
