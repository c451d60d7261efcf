"""Rows of panels as images for the page."""

import base64
import io
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

Panel = Callable[..., object]
"""Draws on the axes that it gets as `ax`."""
_drawing = threading.Lock()  # Matplotlib's style is global, and a cluster's worker may run several scans at once
_MOST_PANELS = 24
"""In a `grid`. Each takes some 40 ms to draw."""
_WIDTH_IN, _DPI = 11.0, 110
_IMAGE_MARGINS_IN, _PLOT_MARGINS_IN = (0.05, 0.85, 0.05, 0.45), (0.8, 0.15, 0.5, 0.3)  # left, right, bottom, top
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # users' names are text
}


def png(panels: Sequence[Panel], *, images: bool = False) -> bytes:
    """Plots three to a row, or `images` four. Margins are fixed, since automatic layout doubles the time."""
    if images:
        columns, row_in, (left, right, bottom, top) = 4, 2.6, _IMAGE_MARGINS_IN
    else:
        columns, row_in, (left, right, bottom, top) = min(max(len(panels), 2), 3), 2.9, _PLOT_MARGINS_IN
    rows, cell_in = math.ceil(len(panels) / columns), _WIDTH_IN / columns
    width, height = (cell_in - left - right) / _WIDTH_IN, (row_in - bottom - top) / (rows * row_in)
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is whole in the tables
        figure = Figure((_WIDTH_IN, rows * row_in), _DPI)
        for index, panel in enumerate(panels):
            row, column = divmod(index, columns)
            x, y = (column * cell_in + left) / _WIDTH_IN, ((rows - 1 - row) * row_in + bottom) / (rows * row_in)
            panel(ax=figure.add_axes((x, y, width, height)))
        stream = io.BytesIO()
        figure.savefig(stream, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return stream.getvalue()


def embedded(panels: Sequence[Panel], *, images: bool = False) -> str:
    return "data:image/png;base64," + base64.b64encode(png(panels, images=images)).decode()


def grid(panels: Sequence[Panel], *, images: bool = False) -> tuple[str, str]:
    """`embedded` for any number of panels, and a sentence for the caption if some had to be left out."""
    cut = ""
    if len(panels) > _MOST_PANELS:
        cut = f" These are the first {_MOST_PANELS} of {len(panels)} panels; the viewer has the rest."
    return embedded(panels[:_MOST_PANELS], images=images), cut
