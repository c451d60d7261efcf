"""The sections of the page that show maps, analyses and regions. They know no analysis and no contrast by name."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes

from cestkit import plot
from cestkit.data.maps import Map
from cestkit.data.quantities import B1_EXTRAPOLATION
from cestkit.pipeline.level import Level
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.regions import region_spectra
from cestkit.pipeline.results import Region, Results, Row
from cestkit.plot.spectra import shown_range
from cestkit.report.figures import embedded
from cestkit.report.panels import Section, at_level, example_voxels, map_panel, titled
from cestkit.report.step_sections import step_sections

_MOST_MAPS, _MOST_REGIONS, _MOST_LEVELS, _MAPS_IN_TABLE = 12, 12, 6, 4


def sections(results: Results, statistics: Sequence[Row]) -> list[Section]:
    """All sections in order. `statistics` is the region table."""
    found = [*_contrasts(results), *step_sections(results), *_fields(results)]
    if results.levels:
        first = results.levels[0]
        for outcome in first.outcomes.values():
            found += _analysis(results, outcome, first)
        for outcome in results.across_levels.values():
            found += _analysis(results, outcome, None)
        found.append(_regions(results, statistics))
    return found


def _placed(maps: Iterable[Map], *places: str) -> list[Map]:
    return sorted((one for one in maps if one.quantity.place in places), key=lambda one: one.order)


def _contrasts(results: Results) -> Iterator[Section]:
    """The whole run's, and each level's own where the run has none of that name."""
    panels = [
        map_panel(results, one, at_level(one.label, level))
        for level, maps in results.maps_by_level().items()
        for one in _placed(maps.values(), "contrasts")
        if not level or one.name not in results.typed_maps
    ]
    if panels:
        caption = (
            "Contrasts should follow the anatomy. A bright or dark rim points to motion, and a smooth pattern that "
            "resembles the B0 or B1 map to a field error. The viewer has every map and slice."
        )
        yield Section("Contrast maps", caption, [embedded(panels[:_MOST_MAPS], images=True)])


def _fields(results: Results) -> Iterator[Section]:
    if maps := _placed(results.typed_maps.values(), "fields"):
        caption = "B0 and B1 should be smooth. Speckles or steps mean that the fit failed there, as it does in fat."
        if B1_EXTRAPOLATION.name in results.typed_maps:
            caption += (
                " Where the extrapolation is not 0, the voxel never saw the target B1, and its contrasts are less sure."
            )
        yield Section("Field maps", caption, [embedded([map_panel(results, one) for one in maps], images=True)])


def _analysis(results: Results, outcome: Outcome, level: Level | None) -> Iterator[Section]:
    """Its own maps, or else its curves in a few voxels of its level; and its table."""
    findings, figures = outcome.findings, []
    if maps := [one for one in outcome.maps if one.quantity.place == "analysis"]:
        figures.append(embedded([map_panel(results, one) for one in maps[:_MOST_MAPS]], images=True))
    elif findings.curves and level is not None:
        panels = [
            titled(title, partial(plot.fit, findings, level.z, voxel, legend=number == 0))
            for number, (title, voxel) in enumerate(example_voxels(results).items())
        ]
        figures.append(embedded(panels))
    if findings.charts:
        voxels = example_voxels(results, among=findings.maps[0].values if findings.maps else None)
        panels = [
            titled(title, partial(plot.chart, chart, voxel))
            for chart in findings.charts
            for title, voxel in voxels.items()
        ]
        figures.append(embedded(panels[:_MOST_MAPS]))
    if figures or findings.table:
        title = outcome.analysis.title[0].upper() + outcome.analysis.title[1:]
        yield Section(at_level(title, level.name if level else ""), outcome.analysis.caption, figures, findings.table)


def _regions(results: Results, statistics: Sequence[Row]) -> Section:
    regions = [region for region in results.regions if len(region.voxels)][:_MOST_REGIONS]
    main = _placed(results.typed_maps.values(), "contrasts", "analysis", "fields")[:_MAPS_IN_TABLE]
    values = {(row["source"], row["label"], row["map"]): row for row in statistics if not row["level"]}
    table = []
    for region in regions:
        cells: Row = {"region": region.name, "voxels": len(region.voxels)}
        for one in main:
            row = values[region.source, region.label, one.name]
            if row["count"]:
                cells[one.label] = f"{row['mean']:.4f} ± {row['sd'] or 0:.4f}"
        table.append(cells)
    panels = [
        titled(f"Mean spectra {level.name}", partial(_mean_spectra, level, regions))
        for level in results.levels[:_MOST_LEVELS]
    ]
    caption = (
        "Mean ± SD of the main maps; rois.csv has every map and region, and roi_spectra.csv these spectra. After "
        "denoising, neighboring voxels are not independent, so SD / √count understates the error of a mean."
    )
    return Section("Regions", caption, [embedded(panels)], table)


def _mean_spectra(level: Level, regions: Sequence[Region], ax: Axes) -> None:
    lines, names = [], []
    for region in regions:
        spectra = region_spectra(level.z, region)
        if len(spectra):
            lines += ax.plot(level.z.offsets_ppm, spectra.mean(0, float), ".-", markersize=3, linewidth=1)
            names.append(f" {region.name[:30]}")  # Matplotlib would hide a name that starts with _
    ax.set(xlim=shown_range(level.z), xlabel="Offset (ppm)", ylabel="Z (fraction of M0)")
    ax.legend(lines, names, frameon=False, fontsize="small", loc="lower left")
