"""The section of the page with the run's regions: their main values and mean spectra."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from cestkit.data.maps import Map
from cestkit.data.profile import Profile
from cestkit.pipeline.regions import z_profile
from cestkit.pipeline.results import Region, Results, Row
from cestkit.plot.lines import Line, Plot
from cestkit.plot.spectra import over_offsets, runs_leftward
from cestkit.report.data_sets import DataSet, field_maps
from cestkit.report.page import REGION_COLORS
from cestkit.report.panels import Panels, Section, at_level, limited

_MOST_SPECTRA, _MOST_LEVELS, _MOST_SIDE_BY_SIDE = len(REGION_COLORS), 8, 10
_LONGEST_NAME, _MOST_DECIMALS = 36, 6
_MASK_COLOR, _TISSUE_COLORS = "#000000", ("#9AD0EC", "#8E8E8E", "#D2B48C")


def region_section(results: Results, sets: Sequence[DataSet], statistics: Sequence[Row]) -> Section:
    """`statistics` is the region table."""
    caption = (
        "Mean ± SD of the main maps, with n where only some of a region's voxels have a value. "
        "rois.csv has every map, and roi_spectra.csv every spectrum."
    )
    if any(level.z.denoised for level in results.levels):
        caption += (
            " After denoising, neighboring voxels are not independent, so SD / √n understates the error of a mean."
        )
    levels = [(data_set.label, data_set.level) for data_set in sets if data_set.level is not None]
    drawn, cut = _drawn(results)
    caption += cut
    if len(levels) > _MOST_LEVELS:
        caption += f" The figure has the first {_MOST_LEVELS} of {len(levels)} levels."
    figure = [
        replace(over_offsets(level.z, _lines(z_profile(level), drawn)), title=at_level("Mean spectra", label))
        for label, level in levels[:_MOST_LEVELS]
    ]
    tabled = _tabled(results, sets)
    if len(tabled) == 1 and tabled[0][0].label:
        caption = f"Values: {tabled[0][0].label}. {caption}"
    table = _table(results, tabled, statistics)
    return Section("Regions", caption, [figure], table, side_by_side=len(table) <= _MOST_SIDE_BY_SIDE)


def profile_figure(results: Results, profiles: Sequence[Profile]) -> tuple[Panels, str]:
    """Each profile's mean in each region, and sentences for the caption on what was left out."""
    drawn, cut = _drawn(results)
    figure, more_cut = limited([_mean_profiles(one, drawn) for one in profiles])
    return figure, cut + more_cut


def _drawn(results: Results) -> tuple[list[Region], str]:
    """As many regions as there are colors, and a sentence if there are more."""
    regions = [region for region in results.regions if len(region.voxels)]
    cut = ""
    if len(regions) > _MOST_SPECTRA:
        cut = f" The figure has the first {_MOST_SPECTRA} of {len(regions)} regions; the viewer has the rest."
    return regions[:_MOST_SPECTRA], cut


def _tabled(results: Results, sets: Sequence[DataSet]) -> list[tuple[DataSet, list[Map]]]:
    """The data sets of the table with their main maps. A level is left out if B1 correction took all its maps."""
    shown: list[tuple[DataSet, list[Map]]] = []
    for data_set in sets:
        maps = data_set.placed("contrasts", "analysis")
        if not data_set.folder or not all(one.name in results.typed_maps for one in maps):
            shown.append((data_set, maps))
    if not any(maps for _, maps in shown):
        return [(sets[0], field_maps(results))]
    return shown


def _table(results: Results, shown: Sequence[tuple[DataSet, list[Map]]], statistics: Sequence[Row]) -> list[Row]:
    found = {(row["source"], row["label"], row["level"], row["map"]): row for row in statistics}
    table = []
    for region in results.regions:
        for data_set, maps in shown:
            cells: Row = {"region": region.name}
            if len(shown) > 1:
                cells["level"] = data_set.label
            cells["voxels in the mask"] = len(region.voxels)
            for one in maps:
                folder = "" if results.typed_maps.get(one.name) is one else data_set.folder
                row = found[region.source, region.label, folder, one.name]
                cells[f"{one.label} ({one.quantity.unit})"] = _mean_and_sd(row, len(region.voxels))
            table.append(cells)
    return table


def _mean_and_sd(row: Row, voxels: int) -> str:
    if not row["count"]:
        return "none"
    text = f"{row['mean']:.4g}"
    if sd := cast(float | None, row["sd"]):
        decimals = min(max(1 - math.floor(math.log10(sd)), 0), _MOST_DECIMALS)  # for two digits of the SD
        text = f"{row['mean']:.{decimals}f} ± {sd:.{decimals}f}"
    if row["count"] != voxels:
        text += f" (n = {row['count']})"
    return text


def _lines(profile: Profile, regions: Sequence[Region]) -> list[Line]:
    """Each region's mean. One of the user's regions has the color that it has in the viewer."""
    lines = []
    for region in regions:
        colors = {"mask": (_MASK_COLOR,), "tissue": _TISSUE_COLORS}.get(region.source, REGION_COLORS)
        color, mean = colors[(region.label - 1) % len(colors)], profile.over(region.voxels)[1]
        lines.append(Line(profile.axis.values, mean, color, _shortened(region.name), dots=True))
    return lines


def _mean_profiles(profile: Profile, regions: Sequence[Region]) -> Plot:
    lines, label = _lines(profile, regions), f"{profile.label} ({profile.unit})"
    return Plot(profile.axis.label, label, lines, title=profile.label, falling=runs_leftward(profile))


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
