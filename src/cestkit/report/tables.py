"""The figure of a spectrum table's fits."""

import io
import math
import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from cestkit.pipeline.level import Level
from cestkit.pipeline.results import TableResults
from cestkit.plot.charts import chart_plot
from cestkit.plot.lines import Plot, draw
from cestkit.plot.spectra import fit_plot, spectrum_plot

_MOST_PANELS = 48
_TITLE_LETTERS = 45
_drawing = threading.Lock()  # Matplotlib's style is global, and a cluster's worker may run several scans at once
_WIDTH_IN, _ROW_IN, _DPI = 11.0, 2.9, 110
_MARGINS_IN = (0.8, 0.15, 0.5, 0.3)  # left, right, bottom, top
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # users' names are text
}


def table_figure(results: TableResults) -> bytes:
    """The panels of the first spectra, as PNG."""
    places = [(level, index) for level in results.levels for index in range(level.z.grid[0])]
    plots = (
        replace(plot, title=title[:_TITLE_LETTERS])
        for place, title in zip(places, results.titles, strict=True)
        for plot in _plots(*place)
    )
    return _png(list(islice(plots, _MOST_PANELS)))


def _plots(level: Level, index: int) -> list[Plot]:
    findings, voxel = [outcome.findings for outcome in level.outcomes.values()], (index, 0, 0)
    if charts := [chart for one in findings for chart in one.charts]:
        return [chart_plot(chart, voxel) for chart in charts]
    if with_curves := [one for one in findings if one.curves]:
        return [replace(fit_plot(with_curves[0], level.measured, voxel), legend=index == 0)]
    return [spectrum_plot(level.measured, voxel)]


def _png(plots: Sequence[Plot]) -> bytes:
    """Three to a row. Margins are fixed, since automatic layout doubles the time."""
    columns, (left, right, bottom, top) = min(max(len(plots), 2), 3), _MARGINS_IN
    rows, cell_in = math.ceil(len(plots) / columns), _WIDTH_IN / columns
    height_in = rows * _ROW_IN
    size = (cell_in - left - right) / _WIDTH_IN, (_ROW_IN - bottom - top) / height_in
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is whole in the tables
        figure = Figure((_WIDTH_IN, height_in), _DPI)
        for index, plot in enumerate(plots):
            row, column = divmod(index, columns)
            corner = (column * cell_in + left) / _WIDTH_IN, ((rows - 1 - row) * _ROW_IN + bottom) / height_in
            draw(plot, figure.add_axes((*corner, *size)))
        stream = io.BytesIO()
        figure.savefig(stream, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return stream.getvalue()
