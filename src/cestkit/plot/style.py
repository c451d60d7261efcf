"""How each map is named, colored and oriented, the same in figures and in the viewer."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from cestkit.data.geometry import voxel_size

POOL_COLORS = ("#0072B2", "#D55E00", "#009E73", "#7F7F7F", "#CC79A7", "#E69F00", "#56B4E9")
OUTSIDE_COLOR = "#c9ccd1"
_SIGNED, _PLAIN = "RdBu_r", "viridis"
_STYLES = {  # by the start of a map's name: label, unit, colors
    "mtr_ld": ("MTR_LD", "fraction", _PLAIN),
    "mtr_rex": ("MTR_Rex", "fraction", _PLAIN),
    "mtr_asym": ("MTRasym", "fraction", _SIGNED),
    "arex": ("AREX", "1/s", _PLAIN),
    "b0": ("ΔB0", "ppm", _SIGNED),
    "b1_extrapolation": ("B1 extrapolation", "share beyond the levels", _SIGNED),
    "b1": ("B1", "relative", "magma"),
    "t1": ("T1", "s", "magma"),
    "cest_effect": ("CEST effect", "fraction", _PLAIN),
    "cest_band": ("Band integral", "ppm", _PLAIN),
    "cest_separated": ("Separated effect", "fraction", _PLAIN),
    "line_position": ("Line position", "ppm", "cividis"),
    "line_width": ("Line width", "ppm", "cividis"),
    "anatomy": ("Anatomy", "a.u.", "gray"),
    "noise": ("Noise", "input's units", "magma"),
    "removed": ("Removed", "noise levels", _SIGNED),
    "residual": ("Fit residual", "RMS of Z", "magma"),
    "tissue": ("Tissue", "1 CSF, 2 gray, 3 white", "cividis"),
    "left_slab": ("Left the slab", "1 yes, 0 no", "cividis"),
}
_POOL_NAMES = {"noe": "NOE", "mt": "MT"}
_OPPOSITE = {"R": "L", "A": "P", "S": "I"}


@dataclass(frozen=True)
class MapStyle:
    label: str
    unit: str
    colors: str
    limits: tuple[float, float]


@dataclass(frozen=True)
class View:
    """How a slice is shown. `across` is the voxel axis that runs left to right; `sides` name left and right."""

    across: int
    reverse_across: bool
    reverse_up: bool
    sides: tuple[str, str] | None
    aspect: float


def pool_label(name: str) -> str:
    return _POOL_NAMES.get(name, name)


def map_style(name: str, values: np.ndarray) -> MapStyle:
    """The limits hold nearly all values, and are symmetric for a signed map."""
    start = next((start for start in _STYLES if name == start or name.startswith(f"{start}_")), "")
    label, unit, colors = _STYLES.get(
        start, ("", "ppm" if name.endswith(("_width", "_center")) else "fraction", _PLAIN)
    )
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite[:: 1 + finite.size // 50_000], [2, 98]).tolist() if finite.size else (0.0, 1.0)
    if colors == _SIGNED:
        low, high = -max(-low, high, 1e-3), max(-low, high, 1e-3)
    elif start in ("tissue", "left_slab"):
        low, high = 0, 3 if start == "tissue" else 1
    elif start.startswith(("cest", "anatomy")):
        low = 0
    elif start.startswith("mtr"):  # stretching a map of next to nothing would show its noise as contrast
        high = max(high, low + 0.01)
    elif start.startswith("line"):
        low, high = min(low, (low + high) / 2 - 0.5), max(high, (low + high) / 2 + 0.5)
    rest = pool_label(name[len(start) :].strip("_")).replace("_", " ")
    return MapStyle(f"{label} {rest}".strip(), unit, colors, (low, high if high > low else low + 1))


def view_of(affine: np.ndarray | None) -> View:
    """Radiological where the geometry is known. Otherwise rows run down, as MATLAB shows them."""
    if affine is None:
        return View(1, False, True, None, 1.0)
    size = voxel_size(affine)
    world = abs(affine[:3, :2]).argmax(0)
    across, up = (0, 1) if world[0] <= world[1] else (1, 0)
    toward = "RAS"[world[across]]
    reverse_across, reverse_up = affine[world[across], across] > 0, affine[world[up], up] < 0
    return View(
        across, bool(reverse_across), bool(reverse_up), (toward, _OPPOSITE[toward]), float(size[up] / size[across])
    )


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()
