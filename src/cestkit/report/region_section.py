"""The section of the page with the run's regions: their main values and mean spectra."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cestkit.data.maps import Map
from cestkit.data.profile import Profile
from cestkit.pipeline.level import Level
from cestkit.pipeline.regions import region_spectra
from cestkit.pipeline.results import Region, Results, Row
from cestkit.plot.spectra import runs_leftward, shown_range
from cestkit.report.data_sets import DataSet, field_maps
from cestkit.report.figures import Panel, embedded, grid
from cestkit.report.page import REGION_COLORS
from cestkit.report.panels import Section, at_level, titled

_MOST_SPECTRA, _MOST_LEVELS = len(REGION_COLORS), 8
_LONGEST_NAME, _MOST_DECIMALS = 36, 6
_MASK_COLOR, _TISSUE_COLORS = "#000000", ("#9AD0EC", "#8E8E8E", "#D2B48C")


def region_section(results: Results, sets: Sequence[DataSet], statistics: Sequence[Row]) -> Section:
    """`statistics` is the region table."""
    caption = (
        "Mean ± SD of the main maps, with n where only some of a region's voxels have a value. "
        "rois.csv has every map, and roi_spectra.csv every spectrum."
    )
    if results.denoising:
        caption += (
            " After denoising, neighboring voxels are not independent, so SD / √n understates the error of a mean."
        )
    levels = [(data_set.label, data_set.level) for data_set in sets if data_set.level is not None]
    drawn, cut = _drawn(results)
    caption += cut
    if len(levels) > _MOST_LEVELS:
        caption += f" The figure has the first {_MOST_LEVELS} of {len(levels)} levels."
    panels: list[Panel] = [
        titled(at_level("Mean spectra", label), partial(_mean_spectra, level, drawn))
        for label, level in levels[:_MOST_LEVELS]
    ]
    figure = embedded([*panels, partial(_legend, drawn)])
    tabled = _tabled(results, sets)
    if len(tabled) == 1 and tabled[0][0].label:
        caption = f"Values: {tabled[0][0].label}. {caption}"
    return Section("Regions", caption, [figure], _table(results, tabled, statistics))


def profile_figure(results: Results, profiles: Sequence[Profile]) -> tuple[str, str]:
    """Each profile's mean in each region, and sentences for the caption on what was left out."""
    drawn, cut = _drawn(results)
    panels: list[Panel] = [titled(one.label, partial(_mean_profiles, one, drawn)) for one in profiles]
    figure, more_cut = grid([*panels[:1], partial(_legend, drawn), *panels[1:]])
    return figure, cut + more_cut


def _drawn(results: Results) -> tuple[list[Region], str]:
    """As many regions as there are colors, and a sentence if there are more."""
    regions = [region for region in results.regions if len(region.voxels)]
    cut = ""
    if len(regions) > _MOST_SPECTRA:
        cut = f" The figure has the first {_MOST_SPECTRA} of {len(regions)} regions; the viewer has the rest."
    return regions[:_MOST_SPECTRA], cut


def _tabled(results: Results, sets: Sequence[DataSet]) -> list[tuple[DataSet, list[Map]]]:
    """The data sets of the table with their main maps. Levels whose contrasts were all corrected for B1 are none."""
    shown: list[tuple[DataSet, list[Map]]] = []
    for data_set in sets:
        maps = data_set.placed("contrasts") or data_set.placed("analysis")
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


def _line(region: Region) -> dict[str, Any]:
    """One of the user's regions has the color that it has in the viewer."""
    colors = {"mask": (_MASK_COLOR,), "tissue": _TISSUE_COLORS}.get(region.source, REGION_COLORS)
    return {"color": colors[(region.label - 1) % len(colors)], "marker": ".", "markersize": 3, "linewidth": 1}


def _mean_spectra(level: Level, regions: Sequence[Region], ax: Axes) -> None:
    for region in regions:
        spectra = region_spectra(level.z, region)
        if len(spectra):
            ax.plot(level.z.offsets_ppm, spectra.mean(0, float), **_line(region))
    ax.set(xlim=shown_range(level.z), xlabel="Offset (ppm)", ylabel="Z (fraction of M0)")


def _mean_profiles(profile: Profile, regions: Sequence[Region], ax: Axes) -> None:
    for region in regions:
        ax.plot(profile.axis.values, profile.over(region.voxels)[1], **_line(region))
    ax.axhline(0, color="0.7", linewidth=0.8)
    ax.set(xlabel=profile.axis.label, ylabel=f"{profile.label} ({profile.unit})")
    ax.xaxis.set_inverted(runs_leftward(profile))


def _legend(regions: Sequence[Region], ax: Axes) -> None:
    """In a panel of its own, where it covers no spectrum."""
    lines = [Line2D([], [], **_line(region)) for region in regions]
    names = [f" {_shortened(region.name)}" for region in regions]  # Matplotlib would hide a name that starts with _
    ax.legend(lines, names, frameon=False, loc="center left", bbox_to_anchor=(-0.2, 0.5), labelspacing=0.3)
    ax.set_axis_off()


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
