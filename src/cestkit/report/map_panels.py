"""Slices of maps for the page. The browser draws their titles and color bars, which Matplotlib is slow at."""

import base64
import io
from dataclasses import dataclass
from functools import cache

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from PIL import Image

from cestkit.data.casorati import bounding_box
from cestkit.data.maps import Map
from cestkit.data.quantities import ANATOMY
from cestkit.pipeline.results import Results
from cestkit.pipeline.slices import fullest_slice
from cestkit.plot.style import OUTSIDE_COLOR, color_limits, view_of

_MARGIN_VOXELS = 3
_COLOR_BAR = np.linspace(1, 0, 64)[:, None]


@dataclass(frozen=True)
class MapPanel:
    """What parts.html shows of one map.

    Attributes
    ----------
    image, color_bar : as URLs. The image has a pixel for each voxel, and shows `outside` where there is no value.
    aspect : its width over its height.
    sides : the names of its left and right, if they are known.
    ticks : the text at each height of the color bar, in percent.
    """

    title: str
    image: str
    aspect: float
    sides: tuple[str, str] | None
    color_bar: str
    ticks: dict[float, str]
    unit: str
    outside: str = OUTSIDE_COLOR


def map_panel(results: Results, one: Map, title: str = "", limits: tuple[float, float] | None = None) -> MapPanel:
    """The fullest slice of a map, or its only one, cut to the mask unless it is anatomy.

    The title is by default its label, and the color limits are those of the whole map.
    """
    quantity, view = one.quantity, view_of(results.affine)
    z = fullest_slice(results.mask) if one.values.shape[2] > 1 else 0
    plane: np.ndarray = one.values[:, :, z].astype(np.float32)
    if quantity is not ANATOMY:
        plane = plane[bounding_box(results.mask, _MARGIN_VOXELS)[:2]]
    rows, (low, high) = view.upright(plane), limits or color_limits(one)
    if high <= low:  # given limits of an empty image
        high = low + 1
    ticks = np.round(MaxNLocator(4, integer=quantity.whole_numbers).tick_values(low, high), 12) + 0.0  # not -0
    return MapPanel(
        title=title or one.label,
        image=_colored(rows, quantity.colors, low, high),
        aspect=rows.shape[1] / (rows.shape[0] * view.aspect),
        sides=view.sides,
        color_bar=_color_bar(quantity.colors),
        ticks={100 * (tick - low) / (high - low): f"{tick:g}" for tick in ticks.tolist() if low <= tick <= high},
        unit=quantity.unit,
    )


@cache
def _color_bar(colors: str) -> str:
    return _colored(_COLOR_BAR, colors, 0, 1)


def _colored(rows: np.ndarray, colors: str, low: float, high: float) -> str:
    return png_url(colormaps[colors]((rows - low) / (high - low), bytes=True))


def png_url(pixels: np.ndarray) -> str:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
