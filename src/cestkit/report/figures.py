"""Rows of plots as images for the page."""

import base64
import io
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from matplotlib import rc_context
from matplotlib.figure import Figure

Item = TypeVar("Item")
Panel = Callable[..., object]
"""Draws on the axes that it gets as `ax`."""
_drawing = threading.Lock()  # Matplotlib's style is global, and a cluster's worker may run several scans at once
_MOST_PANELS = 24
"""In one figure of the page."""
_WIDTH_IN, _ROW_IN, _DPI = 11.0, 2.9, 110
_MARGINS_IN = (0.8, 0.15, 0.5, 0.3)  # left, right, bottom, top
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # users' names are text
}


def png(panels: Sequence[Panel]) -> bytes:
    """Three to a row. Margins are fixed, since automatic layout doubles the time."""
    columns, (left, right, bottom, top) = min(max(len(panels), 2), 3), _MARGINS_IN
    rows, cell_in = math.ceil(len(panels) / columns), _WIDTH_IN / columns
    width, height = (cell_in - left - right) / _WIDTH_IN, (_ROW_IN - bottom - top) / (rows * _ROW_IN)
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is whole in the tables
        figure = Figure((_WIDTH_IN, rows * _ROW_IN), _DPI)
        for index, panel in enumerate(panels):
            row, column = divmod(index, columns)
            x, y = (column * cell_in + left) / _WIDTH_IN, ((rows - 1 - row) * _ROW_IN + bottom) / (rows * _ROW_IN)
            panel(ax=figure.add_axes((x, y, width, height)))
        stream = io.BytesIO()
        figure.savefig(stream, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return stream.getvalue()


def data_url(image: bytes) -> str:
    """A URL that holds this PNG."""
    return "data:image/png;base64," + base64.b64encode(image).decode()


def embedded(panels: Sequence[Panel]) -> str:
    return data_url(png(panels))


def limited(panels: Sequence[Item]) -> tuple[Sequence[Item], str]:
    """As many as one figure takes, and a sentence for the caption if some had to be left out."""
    cut = ""
    if len(panels) > _MOST_PANELS:
        cut = f" These are the first {_MOST_PANELS} of {len(panels)} panels; the viewer has the rest."
    return panels[:_MOST_PANELS], cut


def grid(panels: Sequence[Panel]) -> tuple[str, str]:
    """`embedded` for those that are left when they are `limited`, and its sentence."""
    shown, cut = limited(panels)
    return embedded(shown), cut
