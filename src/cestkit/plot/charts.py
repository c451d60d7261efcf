"""An analysis' measured points and fit in one voxel."""

from itertools import cycle

from matplotlib.axes import Axes

from cestkit.data.chart import Chart
from cestkit.data.curves import Voxel
from cestkit.plot.style import POOL_COLORS, axes


def chart(shown: Chart, voxel: Voxel, *, ax: Axes | None = None) -> Axes:
    """Draw one of an analysis' charts, such as the omega plot.

    Parameters
    ----------
    shown : one of the `charts` of its findings.
    voxel : the indices (x, y, z).
    ax : by default pyplot's current axes.
    """
    ax, measured, fitted = axes(ax), shown.measured[tuple(voxel)], shown.fitted[tuple(voxel)]
    for (label, points), color in zip(shown.lines.items(), cycle(POOL_COLORS)):
        ax.plot(shown.x[points], measured[points], ".", color=color, markersize=3 if len(shown.x) > 40 else 7)
        ax.plot(shown.x[points], fitted[points], color=color, linewidth=1, label=label)
    ax.set(xlabel=shown.x_label, ylabel=shown.y_label)
    ax.xaxis.set_inverted(shown.falling)
    if 1 < len(shown.lines) <= len(POOL_COLORS):
        ax.legend(fontsize="x-small", frameon=False, loc="lower right", labelspacing=0.2)
    return ax
