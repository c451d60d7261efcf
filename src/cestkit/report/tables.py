"""The figure of a spectrum table's fits."""

from functools import partial

from matplotlib.axes import Axes

from cestkit import plot
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import TableResults
from cestkit.report.figures import png

MOST_PANELS = 48


def table_figure(results: TableResults) -> bytes:
    """A panel for each of the first spectra, as PNG."""

    def panel(level: Level, index: int, title: str, ax: Axes) -> None:
        with_curves = [outcome.findings for outcome in level.outcomes.values() if outcome.findings.curves]
        if with_curves:
            plot.fit(with_curves[0], level.measured, (index, 0, 0), ax=ax, legend=index == 0)
        else:
            plot.spectrum(level.measured, (index, 0, 0), ax=ax)
        ax.set_title(title[:45], y=1.0)

    places = [(level, index) for level in results.levels for index in range(level.z.grid[0])]
    return png(
        [partial(panel, *place, title) for place, title in zip(places, results.titles, strict=True)][:MOST_PANELS]
    )
