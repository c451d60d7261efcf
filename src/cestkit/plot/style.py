"""How maps are colored and oriented, the same in figures and in the viewer."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cestkit.data.geometry import voxel_size
from cestkit.data.maps import Map

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POOL_COLORS = ("#0072B2", "#D55E00", "#009E73", "#7F7F7F", "#CC79A7", "#E69F00", "#56B4E9")
CURVE_COLOR, OUTSIDE_COLOR = "#222222", "#c9ccd1"
_COMMON_POOLS = dict(zip(("water", "amide", "noe", "mt", "amine", "guan"), POOL_COLORS, strict=False))
_OTHER_POOL_COLORS = ("#56B4E9", "#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#8C510A", "#EE6677")
_OPPOSITE = {"R": "L", "A": "P", "S": "I"}
_SHOWN_PERCENTILES, _VALUES_FOR_LIMITS = (2, 98), 50_000
_MOST_WIDENING = 1.5
"""Of the span between the percentiles, at each end, so that the bulk of the voxels keeps a quarter of the colors."""
_LEAST_SYMMETRIC_LIMIT = 1e-3


@dataclass(frozen=True)
class View:
    """How a slice is shown. `across` is the voxel axis that runs left to right; `sides` name left and right."""

    across: int
    reverse_across: bool
    reverse_up: bool
    sides: tuple[str, str] | None
    aspect: float

    def upright(self, plane: np.ndarray) -> np.ndarray:
        """An (x, y) slice as the rows of a picture, from top to bottom."""
        if self.across == 0:
            plane = plane.T
        if self.reverse_across:
            plane = plane[:, ::-1]
        return plane if self.reverse_up else plane[::-1]


def color_limits(one: Map) -> tuple[float, float]:
    """Limits that hold nearly all values, and every patch such as a lesion, as the map's quantity wants them."""
    quantity, finite = one.quantity, one.values[np.isfinite(one.values)]
    if quantity.limits is not None:
        return quantity.limits
    low, high = 0.0, 1.0
    if finite.size:
        sample = finite[:: 1 + finite.size // _VALUES_FOR_LIMITS].astype(np.float32)
        low, high = np.percentile(sample, _SHOWN_PERCENTILES).tolist()
    if one.values.ndim == 3 and quantity.place != "fields":
        low, high = _widened_to_patches(one.values, low, high)
    if quantity.scale == "symmetric":
        reach = max(-low, high, quantity.least_span / 2, _LEAST_SYMMETRIC_LIMIT)
        return -reach, reach
    if quantity.scale == "from zero":
        low = 0.0
    if high - low < quantity.least_span:  # widened about the middle, but not from above zero to below it
        low = max((low + high - quantity.least_span) / 2, min(low, 0))
        high = low + quantity.least_span
    return (low, high) if high > low else (low, low + 1)


def _widened_to_patches(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Limits that reach the median of each 3 x 3 patch, which a single wild voxel or a thin rim does not move."""
    inner = values[1:-1, 1:-1]
    x, y, z = (index[:, None] for index in np.nonzero((inner < low) | (inner > high)))
    dx, dy = np.divmod(np.arange(9), 3)
    patches = values[x + dx, y + dy, z]
    medians = np.sort(patches[np.isfinite(patches).all(1)])[:, 4]
    reach = _MOST_WIDENING * (high - low)
    return max(float(medians.min(initial=low)), low - reach), min(float(medians.max(initial=high)), high + reach)


def curve_colors(pools: Iterable[str]) -> list[str]:
    """A color for the curve of each pool, where "" is the whole spectrum.

    It follows from the pool's name, so it is the same in every report, unless an earlier pool of the plot has it.
    """
    pools = list(pools)
    colors = {"": CURVE_COLOR, **_COMMON_POOLS}
    for pool in sorted(set(pools) - set(colors)):
        first = zlib.crc32(pool.encode()) % len(_OTHER_POOL_COLORS)
        in_turn = _OTHER_POOL_COLORS[first:] + _OTHER_POOL_COLORS[:first]
        colors[pool] = next((color for color in in_turn if color not in colors.values()), in_turn[0])
    return [colors[pool] for pool in pools]


def view_of(affine: np.ndarray | None) -> View:
    """Radiological where the geometry is known. Otherwise rows run down, as MATLAB shows them."""
    if affine is None:
        return View(1, False, True, None, 1.0)
    size = voxel_size(affine)
    world = abs(affine[:3, :2]).argmax(0)
    across, up = (0, 1) if world[0] <= world[1] else (1, 0)
    toward = "RAS"[world[across]]
    reverse_across, reverse_up = bool(affine[world[across], across] > 0), bool(affine[world[up], up] < 0)
    return View(across, reverse_across, reverse_up, (toward, _OPPOSITE[toward]), float(size[up] / size[across]))


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()
