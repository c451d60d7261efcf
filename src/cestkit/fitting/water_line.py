"""B0 from the direct saturation of water, in a CEST scan or a WASSR scan."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import from_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import OffsetImages
from cestkit.fitting.lines import lorentzians
from cestkit.fitting.shapes import saturated_curves
from cestkit.fitting.support import water_dip_problem
from cestkit.numerics.interpolate import merge_repeats
from cestkit.numerics.least_squares import Problem

_SEARCH_PPM = 2.0  # a dip farther out is more likely fat's, at -3.4 ppm
_LEAST_DEPTH = 0.1


def fit_water_line(scan: OffsetImages, *, mask: ArrayLike | None = None) -> np.ndarray:
    """ΔB0 in ppm, (x, y, z): where the water dip sits on the nominal offsets. NaN where there is no dip.

    A Lorentzian is fitted in a window that is centered on each voxel's own dip, so its center is the center of
    symmetry, as WASSR defines it (Kim et al., doi 10.1002/mrm.21873). The window reaches 1 ppm to each side, or
    as far as a broad line or coarse sampling needs.
    """
    voxels, rows, offsets = saturated_curves(scan, mask)
    if problem := water_dip_problem(offsets):
        raise UnsupportedError(problem)
    offsets, rows = merge_repeats(offsets, rows)
    near = abs(offsets) <= 2.5 * _SEARCH_PPM
    offsets, rows = offsets[near].astype(np.float32), rows[:, near]
    searched = abs(offsets) <= _SEARCH_PPM
    center = offsets[searched][rows[:, searched].argmin(1)]
    width = _typical_width(offsets, rows)
    distances = np.sort(abs(offsets - np.median(center)))
    reach = max(1.0, min(width / 2, 2.5), 0.9 * distances[min(4, len(offsets) - 1)])
    lower, upper = [0.2, 0, width / 10, -_SEARCH_PPM], [2, 2, width * 10, _SEARCH_PPM]
    fitted = np.column_stack(np.broadcast_arrays(1, 1 - rows.min(1), width, center))
    for _ in range(2):  # the second window is centered on the first fit
        # A taper keeps the map from jumping where an offset enters the window.
        weights = np.clip(2.5 - 2 * abs(offsets - fitted[:, 3:].astype(np.float32)) / np.float32(reach), 0, 1)
        fitted = Problem(lorentzians, offsets, lower, upper, [0], weights=weights).solve(rows, fitted).parameters
    found = (fitted[:, 1] > _LEAST_DEPTH) & (abs(fitted[:, 3]) < _SEARCH_PPM)
    if found.mean() < 0.1:
        raise UnsupportedError("The spectra show no water dip near 0 ppm: check the offsets and their order.")
    return from_casorati(np.where(found, fitted[:, 3], np.nan), voxels)


def _typical_width(offsets: np.ndarray, rows: np.ndarray) -> float:
    """The median extent of the offsets at which a voxel is below half its dip."""
    some = rows[:: len(rows) // 2000 + 1]
    below = some < (some.min(1, keepdims=True) + some.max(1, keepdims=True)) / 2
    return float(max(np.median(below @ np.gradient(offsets)), np.diff(offsets).min()))
