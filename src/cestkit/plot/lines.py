"""A plot of lines as data, which Matplotlib draws for the user and the browser for the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cestkit.plot.style import axes

if TYPE_CHECKING:  # slow to import, and the report does without it
    from matplotlib.axes import Axes

Stroke = Literal["solid", "dashed", "dotted", "none"]


@dataclass(frozen=True, eq=False)
class Line:
    """Values `y` (point,) over `x` (point,). With a `label` it is in the legend; without a `color` it gets the next."""

    x: np.ndarray
    y: np.ndarray
    color: str | None = None
    label: str = ""
    _: KW_ONLY
    stroke: Stroke = "solid"
    dots: bool = False


@dataclass(frozen=True, eq=False)
class Plot:
    """Lines and their axes.

    Attributes
    ----------
    x_limits, y_limits : left and right, and bottom and top. By default they hold all values.
    falling : whether x falls from left to right, where it has no limits.
    dividers, bands : the x of gray vertical lines, and of red bands that are 1 wide.
    shades : (y, x) from 0 for white to 1 for black, which fill the limits.
    """

    x_label: str
    y_label: str
    lines: Sequence[Line] = ()
    _: KW_ONLY
    title: str = ""
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    falling: bool = False
    logarithmic: bool = False
    legend: bool = True
    dividers: Sequence[float] = ()
    bands: Sequence[float] = ()
    shades: np.ndarray | None = None


def draw(plot: Plot, ax: Axes | None, **style: Any) -> Axes:
    """Draw on `ax`, or on pyplot's current axes. `style` has keywords for `Axes.plot`, which win."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    ax, style = axes(ax), normalize_kwargs(style, Line2D)
    for line in plot.lines:
        own: dict[str, Any] = {"color": line.color, "label": line.label, "linestyle": line.stroke, "linewidth": 1.2}
        if line.dots:
            own["marker"] = "."
        ax.plot(line.x, line.y, **own | style)
        style.pop("label", None)  # one entry in the legend stands for all lines
    for x in plot.dividers:
        ax.axvline(x, color="#999999", linewidth=0.8)
    for x in plot.bands:
        ax.axvspan(x - 0.5, x + 0.5, color="red", alpha=0.25, linewidth=0)
    if plot.shades is not None and plot.x_limits and plot.y_limits:
        extent = (*plot.x_limits, *plot.y_limits)
        ax.imshow(
            plot.shades, "gray_r", vmin=0, vmax=1, origin="lower", aspect="auto", interpolation="nearest", extent=extent
        )
    if plot.logarithmic:
        ax.set_yscale("log")
    if plot.falling:
        ax.xaxis.set_inverted(True)
    ax.set(xlabel=plot.x_label, ylabel=plot.y_label)
    if plot.x_limits:
        ax.set_xlim(plot.x_limits)
    if plot.y_limits:
        ax.set_ylim(plot.y_limits)
    if plot.title:
        ax.set_title(plot.title, y=1.0)
    if plot.legend and any(line.label for line in plot.lines):
        ax.legend(fontsize="small", frameon=False, labelspacing=0.2)
    return ax
