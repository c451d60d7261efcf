"""The figures of a plan, against B1 or the saturation time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from cestkit.planning.choice import LEAST_SPECIFICITY

_AXES = {"b1_ut": "B1 (µT)", "saturation_s": "Saturation time (s)"}
_PANELS = {
    "specificity": "Specificity",
    "size": "Size (fraction of M0)",
    "error": "Error in one voxel",
    "voxels": "Voxels to see 10 %",
}
_VOXEL_LIMITS = (1, 1e6)
_SPECIFICITY_TICKS = (0, 0.5, 1, 2, 5, 10, 20)
_MOST_ROWS = 6
_LIKE_MTR_LD = "mtr_rex_"


def plan_figure(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """The setting with more values is on the x axis, and the other has a row of panels for each of its first six."""
    values = {name: sorted({row[name] for row in rows}) for name in _AXES}
    along, down = sorted(_AXES, key=lambda name: -len(values[name]))
    names = list(dict.fromkeys(row["map"] for row in rows if not row["map"].startswith(_LIKE_MTR_LD)))
    shown = values[down][:_MOST_ROWS]
    height_in = 3.0 * len(shown) + 0.9
    figure = Figure(figsize=(14, height_in))
    margins = {"left": 0.05, "right": 0.99, "top": 1 - 0.3 / height_in, "bottom": 1.3 / height_in}
    margins |= {"wspace": 0.3, "hspace": 0.4}
    grid = figure.subplots(len(shown), len(_PANELS), squeeze=False, gridspec_kw=margins)
    for value, axes in zip(shown, grid, strict=True):
        for number, name in enumerate(names):
            own = sorted((row for row in rows if (row["map"], row[down]) == (name, value)), key=lambda row: row[along])
            x, is_default = np.array([row[along] for row in own]), np.array([row["default"] for row in own], bool)
            color = colormaps["tab20"]((2 * number + number // 10) % 20)
            for ax, column in zip(axes, _PANELS, strict=True):
                y = np.array([row[column] for row in own], float)
                ax.plot(x, y, "o-", color=color, markerfacecolor="white", markersize=4, linewidth=1, label=name)
                ax.plot(x[is_default], y[is_default], "o", color=color, markersize=4)
        for ax, label in zip(axes, _PANELS.values(), strict=True):
            ax.set(xlabel=_AXES[along], ylabel=label)
        axes[0].set_yscale("symlog", linthresh=LEAST_SPECIFICITY)
        axes[0].set_yticks(_SPECIFICITY_TICKS, map(str, _SPECIFICITY_TICKS))
        axes[-1].set(yscale="log", ylim=_VOXEL_LIMITS)
        axes[0].axhline(LEAST_SPECIFICITY, color="0.6", linewidth=0.8)
        axes[0].set_title(f"{_AXES[down]}: {value:g}", loc="left", fontsize="medium")
    title = "A default run writes the maps with filled dots."
    figure.legend(*grid[0, 1].get_legend_handles_labels(), loc="lower center", ncols=8, frameon=False, title=title)
    return figure
