"""Rows of panels as images for the page."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

Panel = Callable[..., object]
"""Draws on the axes that it gets as `ax`."""
_drawing = threading.Lock()  # Matplotlib's style is global, and a cluster's worker may run several scans at once
_WIDTH_IN, _DPI = 11.0, 110
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # users' names are text
}


def png(panels: Sequence[Panel], *, images: bool = False) -> bytes:
    """Plots three to a row, or `images` four. Margins are fixed, since automatic layout doubles the time."""
    columns = 4 if images else 3 if len(panels) > 2 else 2
    rows, row_in = -(-len(panels) // columns), 2.5 if images else 2.9
    cell_in = _WIDTH_IN / columns
    left, right, bottom, top = (0.05, 0.85, 0.1, 0.3) if images else (0.8, 0.15, 0.5, 0.3)
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is whole in the tables
        figure = Figure((_WIDTH_IN, rows * row_in), _DPI)
        for index, panel in enumerate(panels):
            row, column = divmod(index, columns)
            x, y = (column * cell_in + left) / _WIDTH_IN, ((rows - 1 - row) * row_in + bottom) / (rows * row_in)
            ax = figure.add_axes(
                (x, y, (cell_in - left - right) / _WIDTH_IN, (row_in - bottom - top) / (rows * row_in))
            )
            panel(ax=ax)
        stream = io.BytesIO()
        figure.savefig(stream, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return stream.getvalue()


def embedded(panels: Sequence[Panel], *, images: bool = False) -> str:
    return "data:image/png;base64," + base64.b64encode(png(panels, images=images)).decode()
