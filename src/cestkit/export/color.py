"""A map as secondary captures in color, with a bar. The picture keeps its place in the patient."""

from collections.abc import Iterator
from dataclasses import replace
from textwrap import fill

import numpy as np
from matplotlib import colormaps, style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from cestkit import __version__
from cestkit.data.maps import Map
from cestkit.export.headers import RESEARCH_ONLY, decimals, image_of, series_header
from cestkit.export.source import Source

_LEAST_PIXELS = 512
"""Small matrices are enlarged to this, so that the text beside them can be read."""
_BAR_PIXELS, _TITLE_PIXELS, _FOOTER_PIXELS, _LEAST_BAR_HEIGHT = 128, 64, 32, 256
_LETTER_PIXELS = 13
_NO_VALUE_COLOR = "#303030"  # some scales begin at black
_DPI = 128  # a power of two, so that sizes in inches give back whole pixels


def color_series(
    one: Map, limits: tuple[float, float], source: Source, number: int, derivation: str
) -> Iterator[Dataset]:
    """The images of a (column, row, slice) map, in its quantity's colors between `limits`, and gray where it is NaN."""
    voxel_mm = source.voxel_mm[:2]
    zoom = _zoom(np.array(source.shape[:2]), voxel_mm)
    pixel_mm = voxel_mm / zoom
    width, height = zoom * source.shape[:2]
    colors = ScalarMappable(Normalize(*limits), colormaps[one.quantity.colors].with_extremes(bad=_NO_VALUE_COLOR))
    left, top = max(_LEAST_PIXELS - width, 0) // 2, _TITLE_PIXELS
    legend = _legend(one, colors, max(width, _LEAST_PIXELS), max(height, _LEAST_BAR_HEIGHT))

    header = series_header(source, SecondaryCaptureImageStorage, number, f"{one.label} color", derivation)
    header.ConversionType = "WSD"  # made on a workstation
    header.SecondaryCaptureDeviceSoftwareVersions = __version__
    header.PixelSpacing = decimals(pixel_mm[::-1])
    header.PatientOrientation = None
    # From the center of the first voxel to that of the picture's first pixel, which lies above the title.
    corner_mm = (pixel_mm - voxel_mm) / 2 - pixel_mm * (left, top)
    for z, where in enumerate(source.slices):
        plane = colors.to_rgba(one.values[:, :, z].T, bytes=True)[..., :3]
        picture = legend.copy()
        picture[top : top + height, left : left + width] = plane.repeat(zoom[1], 0).repeat(zoom[0], 1)
        yield image_of(header, z + 1, replace(where, position=where.position + corner_mm @ source.directions), picture)


def _zoom(counts: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """Pixels for each voxel, along a row and down a column: whole numbers that leave the pixels nearly square."""
    pixel_mm = min((counts * voxel_mm).max() / _LEAST_PIXELS, voxel_mm.min())
    return np.ceil((voxel_mm / pixel_mm).round(3)).astype(int)


def _legend(one: Map, colors: ScalarMappable, width: int, height: int) -> np.ndarray:
    """(row, column, 3): title, bar and footer around an empty area of this size."""
    columns, rows = width + _BAR_PIXELS, _TITLE_PIXELS + height + _FOOTER_PIXELS
    title = fill(f"{one.label} [{one.quantity.unit}]", columns // _LETTER_PIXELS, max_lines=2)
    with style.context(["default", "dark_background", {"text.parse_math": False, "font.size": 10}]):
        figure = Figure(figsize=(columns / _DPI, rows / _DPI), dpi=_DPI)
        figure.text(0.5, 1 - _TITLE_PIXELS / 2 / rows, title, ha="center", va="center", size=12)
        figure.text(0.5, _FOOTER_PIXELS / 2 / rows, RESEARCH_ONLY, ha="center", va="center")
        left, bottom = width + _BAR_PIXELS / 8, _FOOTER_PIXELS + 0.1 * height
        bar = figure.add_axes((left / columns, bottom / rows, _BAR_PIXELS / 6 / columns, 0.8 * height / rows))
        ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=one.quantity.whole_numbers)
        figure.colorbar(colors, cax=bar, ticks=ticks, format="{x:.4g}")
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
