"""The figure of a spectrum table's fits."""

from functools import partial
from itertools import islice

from cestkit import plot
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import TableResults
from cestkit.report.figures import Panel, png
from cestkit.report.panels import titled

MOST_PANELS = 48


def table_figure(results: TableResults) -> bytes:
    """The panels of the first spectra, as PNG."""
    places = [(level, index) for level in results.levels for index in range(level.z.grid[0])]
    panels = (
        titled(title[:45], panel)
        for place, title in zip(places, results.titles, strict=True)
        for panel in _panels(*place)
    )
    return png(list(islice(panels, MOST_PANELS)))


def _panels(level: Level, index: int) -> list[Panel]:
    findings, voxel = [outcome.findings for outcome in level.outcomes.values()], (index, 0, 0)
    if charts := [chart for one in findings for chart in one.charts]:
        return [partial(plot.chart, chart, voxel) for chart in charts]
    if with_curves := [one for one in findings if one.curves]:
        return [partial(plot.fit, with_curves[0], level.measured, voxel, legend=index == 0)]
    return [partial(plot.spectrum, level.measured, voxel)]
