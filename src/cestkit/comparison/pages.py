"""The page of a cohort, and that of a comparison. Both show each subject as a point."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from cestkit.comparison.cohort import STATISTICS, MapKey, Scan, regions_and_maps
from cestkit.comparison.columns import columns_of, groups_in
from cestkit.data.casorati import bounding_box
from cestkit.data.geometry import voxel_size
from cestkit.data.maps import Map, Quantity
from cestkit.pipeline.slices import fullest_slice
from cestkit.plot.style import OUTSIDE_COLOR, color_limits, view_of
from cestkit.report.packing import pack
from cestkit.report.page import REGION_COLORS, write_page

if TYPE_CHECKING:  # a batch needs no statistics, which are slow to import
    from cestkit.comparison.averages import GroupMaps
    from cestkit.comparison.design import Design
    from cestkit.comparison.result import Comparison, Row

_USUAL_GROUPING = "group"
_ALWAYS_SHOWN = ("Motion", "SNR")
_DIFFERENCE = Quantity("difference", "Difference", "", colors="RdBu_r", scale="symmetric")
_COLOR_STEPS, _COLOR_STOPS, _MARGIN_VOXELS = 1000, 17, 2


def write_cohort_page(path: Path, cohort: Path, outcomes: Sequence[Any], scans: Sequence[Scan]) -> None:
    """`outcomes` are those of a batch, in the order of the page's table."""
    verdicts = (verdict for outcome in outcomes for verdict in outcome.verdicts)
    topics = list(dict.fromkeys(one.topic for one in verdicts if one.grade != "good" or one.topic in _ALWAYS_SHOWN))
    scans = [scan for scan in scans if scan.values]
    regions, maps = regions_and_maps(scans)
    groups = {column: groups_in(column, scans) for column in _groupings(scans)}

    def values(region: str, key: MapKey) -> dict[str, list[float | None]]:
        by_statistic = {name: _numbers(scan.value(region, key, name) for scan in scans) for name in STATISTICS}
        return {name: own for name, own in by_statistic.items() if own.count(None) < len(own)}

    points = _choices(regions, maps) | {
        "points": [_point([scan], cohort) for scan in scans],
        "statistics": STATISTICS,
        "groupings": [[column, [own.get(scan.name) for scan in scans]] for column, own in groups.items()],
        "values": [[values(region, key) for key in maps] for region in regions],
    }
    write_page(path, "cohort.html", scans=outcomes, topics=topics, points=points if maps else None, stem="cohort")


def _groupings(scans: Sequence[Scan]) -> list[str]:
    """The descriptive columns, the likeliest to hold groups first: that of the usual name, or one with few values."""
    distinct = {column: len({scan.labels.get(column) for scan in scans}) for column in columns_of(scans)}
    return sorted(distinct, key=lambda column: (column != _USUAL_GROUPING, distinct[column] == 1, distinct[column]))


def write_comparison_page(
    path: Path, folder: Path, comparison: Comparison, panels: Mapping[MapKey, Row | None]
) -> None:
    """`folder` is where the page will lie, and `panels` are from `map_panels`."""
    design, by_sample = comparison.design, comparison.by_sample
    regions, maps = list(dict.fromkeys(region for region, _ in by_sample)), list(panels)
    rows = [_shown_row(row, regions, maps) for row in comparison.rows]
    data = _choices(regions, maps) | {
        "by": design.by,
        "groups": design.groups,
        "paired": design.paired,
        "covariates": design.covariates,
        "statistic": comparison.options.statistic,
        "points": [
            _point(sample.scans, folder) | {"subject": sample.subject, "at": sample.columns[design.by]}
            for sample in design.samples
        ],
        "values": [[_numbers(by_sample.get((region, key), ())) for key in maps] for region in regions],
        "tests": [{name: row[name] for name in ("region", "map", "sentence", "slope")} for row in rows],
        "spectra": [
            {"region": regions.index(region), "level": level, "group": group, "count": int(one.count.max())}
            | {"x": _numbers(one.offsets_ppm), "mean": _numbers(one.mean), "sd": _numbers(one.sd)}
            for (region, level), by_group in comparison.all_spectra.items()
            for group, one in by_group.items()
        ],
        "panels": list(panels.values()),
    }
    links = {scan.name: _link(scan, folder) for scan in comparison.scans}
    write_page(path, "comparison.html", comparison=comparison, rows=rows, links=links, data=data, stem="comparison")


def _choices(regions: Sequence[str], maps: Sequence[MapKey]) -> dict[str, Any]:
    described = [
        {"name": f"{key.name} {key.level}".strip(), "level": key.level, "label": key.label}
        | {"quantity": key.typed.label, "unit": key.typed.quantity.unit}
        for key in maps
    ]
    return {"regions": regions, "maps": described, "colors": REGION_COLORS}


def _point(scans: Sequence[Scan], folder: Path) -> dict[str, Any]:
    name = ", ".join(scan.name for scan in scans)
    return {"name": name, "report": _link(scans[0], folder), "poor": any(scan.grade == "poor" for scan in scans)}


def _link(scan: Scan, folder: Path) -> str | None:
    has_report = "report.html" in scan.provenance.get("files", ())
    return f"{quote(relative_path(scan.folder, folder))}/report.html" if has_report else None


def relative_path(path: Path, start: Path) -> str:
    path, start = path.resolve(), start.resolve()
    return Path(os.path.relpath(path, start) if path.drive == start.drive else path).as_posix()


def _numbers(values: Iterable[float]) -> list[float | None]:
    """JSON has no NaN."""
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values]


def _shown_row(row: Row, regions: Sequence[str], maps: Sequence[MapKey]) -> Row:
    """A row of the table with its place in the page's lists, and its result as a sentence for a caption."""
    key, what = MapKey(row["level"], row["map"]), f"Slope on {row['by']}"
    if row["group"]:
        what = f"For {row['group']} minus {row['reference']}"
    sentence = f"{what}: {row['note']}"
    if not row["note"]:
        interval = f"95% CI {row['ci_low']:.3g} to {row['ci_high']:.3g}"
        sentence = (
            f"{what}: {row['difference']:.3g} ({interval}), p = {row['p']:.2g}, corrected {row['p_corrected']:.2g}."
        )
    place = {"region": regions.index(row["region"]), "map": maps.index(key)}
    return place | {"cells": row, "label": key.label, "sentence": sentence, "slope": _numbers([row["difference"]])[0]}


def map_panels(key: MapKey, maps: GroupMaps, design: Design) -> Row | None:
    """One slice of each mean and difference, as comparison.js reads them. It lies in the plane of the scans' slab."""
    covered = np.any([np.isfinite(image) for image in maps.means.values()], axis=0)
    if not covered.any():
        return None
    box = bounding_box(covered, _MARGIN_VOXELS)
    extents_mm = np.array([covered.any(others).sum() for others in ((1, 2), (0, 2), (0, 1))]) * voxel_size(maps.affine)
    normal = 2 - int(np.argmin(extents_mm[::-1]))
    order = [*(axis for axis in range(3) if axis != normal), normal]
    view = view_of(None if maps.affine is None else maps.affine[:, [*order, 3]])
    index = fullest_slice(covered[box].transpose(order))

    def row_of(images: Mapping[str, np.ndarray], quantity: Quantity) -> Row:
        planes = np.array([view.upright(image[box].transpose(order)[:, :, index]) for image in images.values()])
        low, high = color_limits(Map(quantity, planes))
        steps = (planes.reshape(len(planes), -1) - low) / (high - low) * _COLOR_STEPS
        return {
            "titles": list(images),
            "shape": planes.shape[1:],
            "packed": pack(steps, smooth=True),
            "limits": [low, high],
            "step": (high - low) / _COLOR_STEPS,
            "colors": _color_scale(quantity.colors),
        }

    rows = [row_of({group or "all subjects": image for group, image in maps.means.items()}, key.typed.quantity)]
    if maps.differences:
        titled = {f"{group} minus {design.groups[0]}": image for group, image in maps.differences.items()}
        rows.append(row_of(titled, _DIFFERENCE))
    where = f"{'xyz'[normal]} = {index + (box[normal].start or 0)}"
    return {"rows": rows, "aspect": view.aspect, "sides": view.sides, "slice": where, "outside": OUTSIDE_COLOR}


def _color_scale(name: str) -> list[tuple[float, str]]:
    from matplotlib import colormaps, colors

    return [(stop, colors.to_hex(colormaps[name](stop))) for stop in np.linspace(0, 1, _COLOR_STOPS).tolist()]
