"""The sections of the page that show maps and analyses. They know no analysis and no contrast by name."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from cestkit.data.account import listed
from cestkit.data.maps import Map
from cestkit.data.quantities import B0, B1, B1_EXTRAPOLATION
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.results import Results, Row
from cestkit.pipeline.slices import fullest_slice
from cestkit.plot.charts import chart_plot
from cestkit.plot.spectra import fit_plot
from cestkit.report.data_sets import DataSet, data_sets, field_maps, title_of
from cestkit.report.map_panels import map_panel
from cestkit.report.panels import Section, at_level, example_voxels, limited
from cestkit.report.region_section import profile_figure, region_section
from cestkit.report.specificity_section import specificity_section
from cestkit.report.step_sections import step_sections


def sections(results: Results, statistics: Sequence[Row]) -> list[Section]:
    """All sections in order: the results, and then the evidence for them. `statistics` is the region table."""
    sets = data_sets(results)
    first_of_each: dict[str, tuple[DataSet, Outcome]] = {}
    for data_set in sets:
        for outcome in data_set.outcomes:
            first_of_each.setdefault(outcome.analysis.name, (data_set, outcome))
    contrasts = [one for data_set in sets for one in data_set.placed("contrasts")]
    ranked = [(_rank(contrasts), section) for section in _contrasts(results, sets)]
    for data_set, outcome in first_of_each.values():
        ranked += [(_rank(outcome.maps), section) for section in _analysis(results, data_set, outcome)]
    return [
        *([region_section(results, sets, statistics)] if sets else []),
        *(section for _, section in sorted(ranked, key=itemgetter(0))),
        *specificity_section(results, sets),
        *_fields(results),
        *step_sections(results),
    ]


def _rank(maps: Sequence[Map]) -> float:
    return min((one.quantity.rank for one in maps), default=math.inf)


def _which_slice(results: Results) -> str:
    return f" This is slice {fullest_slice(results.mask)}." if results.mask.shape[2] > 1 else ""


def _contrasts(results: Results, sets: Sequence[DataSet]) -> Iterator[Section]:
    """The whole run's, and each level's own where the run has none of that name."""
    shown = [
        (data_set, one)
        for data_set in sets
        for one in data_set.placed("contrasts")
        if not data_set.folder or one.name not in results.typed_maps
    ]
    if not shown:
        return
    labels = {data_set.label for data_set, _ in shown}
    caption = "Contrasts should follow the anatomy. A bright or dark rim points to motion."
    if fields := [quantity.label for quantity in (B0, B1) if quantity.name in results.typed_maps]:
        caption += f" A smooth pattern like that of {' or '.join(fields)} points to a field error."
    caption += _which_slice(results)
    if len(labels) == 1:
        panels = [map_panel(results, one) for _, one in shown]
        title = at_level("Contrast maps", *labels)
    else:
        panels = [map_panel(results, one, f"{one.label}\n{data_set.label}") for data_set, one in shown]
        title = "Contrast maps"
    figure, cut = limited(panels)
    yield Section("Contrast maps", caption + cut, [figure], heading=title)


def _fields(results: Results) -> Iterator[Section]:
    maps = [one for one in field_maps(results) if one.quantity.place == "fields"]
    if not maps:
        return
    caption = ""
    if smooth := [one.label for one in maps if one.quantity in (B0, B1)]:
        caption = f"{listed(smooth)} should be smooth. Speckles or steps are likely errors, as they are in fat."
    if B1_EXTRAPOLATION.name in results.typed_maps:
        caption += (
            " Where the extrapolation is not 0, the voxel never saw the target B1, and its contrasts are less sure."
        )
    figure, cut = limited([map_panel(results, one) for one in maps])
    yield Section("Field maps", caption + _which_slice(results) + cut, [figure])


def _analysis(results: Results, data_set: DataSet, outcome: Outcome) -> Iterator[Section]:
    """Its own maps, its curves and charts in a few voxels, its profiles by region, and its table."""
    findings, rows = outcome.findings, []
    with_values = findings.maps[0].values if findings.maps else None
    voxels = example_voxels(results, among=with_values)
    if maps := [one for one in outcome.maps if one.quantity.place == "analysis"]:
        rows.append(limited([map_panel(results, one) for one in maps]))
    if findings.curves and data_set.level is not None:
        z, withheld = data_set.level.z, outcome.unmapped_pools
        fits = [replace(fit_plot(findings, z, voxel, withheld), title=title) for title, voxel in voxels.items()]
        rows.append(limited(fits))
    if findings.charts:
        charts = [
            replace(chart_plot(chart, voxel), title=title)
            for chart in findings.charts
            for title, voxel in voxels.items()
        ]
        rows.append(limited(charts))
    if findings.profiles:
        rows.append(profile_figure(results, findings.profiles))
    if rows or findings.table:
        caption = outcome.analysis.caption + "".join(cut for _, cut in rows)
        heading = at_level(title_of(outcome), data_set.label)
        yield Section(title_of(outcome), caption, [figure for figure, _ in rows], findings.table, heading)
