"""One slice of a map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from cestkit.data.geometry import as_map
from cestkit.plot.style import OUTSIDE_COLOR, axes, map_style, view_of


def fullest_slice(values: np.ndarray) -> int:
    """The middle one of the slices that show about as much as any."""
    counts = (np.isfinite(values) & (values != 0)).sum((0, 1))
    full = np.flatnonzero(counts >= 0.8 * counts.max())
    return int(full[len(full) // 2])


def maps(
    values: ArrayLike,
    name: str = "",
    *,
    slice_index: int | None = None,
    affine: np.ndarray | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A slice with its color bar. A `name` such as "mtr_ld_amide" or "b0" sets title, unit and colors."""
    ax, volume = axes(ax), as_map(values).astype(np.float32, copy=False)
    style, view = map_style(name, volume), view_of(affine)
    plane = volume[:, :, fullest_slice(volume) if slice_index is None else slice_index]
    low, high = limits or style.limits
    image = ax.imshow(
        plane.T if view.across == 0 else plane,
        style.colors,
        vmin=low,
        vmax=high,
        origin="lower",
        interpolation="nearest",
        aspect=view.aspect,
    )
    ax.xaxis.set_inverted(view.reverse_across)
    ax.yaxis.set_inverted(view.reverse_up)
    ax.set(xticks=[], yticks=[], facecolor=OUTSIDE_COLOR)
    ax.set_title(style.label, y=1.0)
    box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1.5}
    for side, x in zip(view.sides or (), (0.04, 0.96), strict=False):
        ax.text(x, 0.05, side, transform=ax.transAxes, ha="center", va="center", bbox=box, fontsize="small")
    ax.figure.colorbar(
        image,
        cax=ax.inset_axes((1.03, 0, 0.05, 1)),
        label=style.unit,
        ticks=MaxNLocator(4, integer=name in ("tissue", "left_slab")),
    )
    return ax
