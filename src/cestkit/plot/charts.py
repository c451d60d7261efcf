"""An analysis' measured points and fit in one voxel."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

from cestkit.data.chart import Chart
from cestkit.data.curves import Voxel
from cestkit.plot.lines import Line, Plot, draw
from cestkit.plot.style import POOL_COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def chart(shown: Chart, voxel: Voxel, *, ax: Axes | None = None) -> Axes:
    """Draw one of an analysis' charts, such as the omega plot.

    Parameters
    ----------
    shown : one of the `charts` of its findings.
    voxel : the indices (x, y, z).
    ax : by default pyplot's current axes.

    Examples
    --------
    >>> ax = ck.plot.chart(results.across_levels["quesp"].findings.charts[0], (26, 32, 0))  # doctest: +SKIP
    """
    return draw(chart_plot(shown, voxel), ax)


def chart_plot(shown: Chart, voxel: Voxel) -> Plot:
    measured, fitted = shown.measured[tuple(voxel)], shown.fitted[tuple(voxel)]
    lines = []
    for (label, points), color in zip(shown.lines.items(), cycle(POOL_COLORS)):
        lines.append(Line(shown.x[points], measured[points], color, stroke="none", dots=True))
        lines.append(Line(shown.x[points], fitted[points], color, label))
    colors_tell_apart = 1 < len(shown.lines) <= len(POOL_COLORS)
    return Plot(shown.x_label, shown.y_label, lines, falling=shown.falling, legend=colors_tell_apart)
