"""One slice of a map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from cestkit.analyses.registry import typed_map
from cestkit.data.geometry import Volume, as_map
from cestkit.data.maps import Map
from cestkit.pipeline.results import Maps
from cestkit.pipeline.slices import fullest_slice
from cestkit.plot.style import OUTSIDE_COLOR, axes, color_limits, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


def maps(
    values: Maps | Map | ArrayLike,
    name: str = "",
    *,
    slice_index: int | None = None,
    affine: np.ndarray | None = None,
    cmap: str | Colormap | None = None,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a slice of a map with its color bar.

    Parameters
    ----------
    values : (x, y, z), a `Volume`, one of `Results.typed_maps`, or the results themselves.
    name : for an array or results, a map's name such as "mtr_ld_amide" or "b0", which sets title, unit and colors.
    slice_index : along z. By default the middle one of the fullest.
    affine : (4, 4), to show the slice as radiologists do. By default that of the results or the `Volume`.
    cmap : a Matplotlib color map, in place of the one that suits the map.
    limits : of the colors, in the map's unit. By default they hold nearly all values.
    ax : by default pyplot's current axes.

    Examples
    --------
    >>> ax = ck.plot.maps(results, "mtr_ld_amide", cmap="magma")
    """
    if affine is None and isinstance(values, Maps | Volume):
        affine = values.affine
    if isinstance(values, Maps):
        values = values.typed_maps.get(name) or values.maps[name]
    one = values if isinstance(values, Map) else typed_map(name, as_map(values))
    if slice_index is None:
        slice_index = fullest_slice(one.values)
    ax, quantity, view = axes(ax), one.quantity, view_of(affine)
    plane = one.values[:, :, slice_index].astype(np.float32)
    low, high = limits or color_limits(one)
    image = ax.imshow(
        plane.T if view.across == 0 else plane,
        cmap or quantity.colors,
        vmin=low,
        vmax=high,
        origin="lower",
        interpolation="nearest",
        aspect=view.aspect,
    )
    ax.xaxis.set_inverted(view.reverse_across)
    ax.yaxis.set_inverted(view.reverse_up)
    ax.set(xticks=[], yticks=[], facecolor=OUTSIDE_COLOR)
    ax.set_title(one.label, y=1.0)
    box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1.5}
    for side, x in zip(view.sides or (), (0.04, 0.96), strict=False):
        ax.text(x, 0.05, side, transform=ax.transAxes, ha="center", va="center", bbox=box, fontsize="small")
    ax.figure.colorbar(
        image,
        cax=ax.inset_axes((1.03, 0, 0.05, 1)),
        label=quantity.unit,
        ticks=MaxNLocator(4, integer=quantity.whole_numbers),
    )
    return ax
