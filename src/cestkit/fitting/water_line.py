"""B0 from the direct saturation of water, in a CEST scan or a WASSR scan."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import UnsupportedError
from cestkit.data.series import OffsetImages
from cestkit.fitting.lines import lorentzians
from cestkit.fitting.shapes import saturated_curves
from cestkit.fitting.support import water_dip_problem
from cestkit.fitting.voxels import Solved, VoxelFit
from cestkit.numerics.interpolate import merge_repeats
from cestkit.numerics.least_squares import Problem

_SEARCH_PPM = 2.0  # a dip farther out is more likely fat's, at -3.4 ppm
_LEAST_DEPTH = 0.1
_LEAST_SHARE_FOUND = 0.1
_LEAST_REACH_PPM, _MOST_REACH_PPM = 1.0, 2.5


def fit_water_line(scan: OffsetImages, *, mask: ArrayLike | None = None) -> np.ndarray:
    """Find ΔB0, which is where the water dip sits on the nominal offsets.

    A Lorentzian is fitted in a window that is centered on each voxel's own dip, so its center is the center of
    symmetry, as WASSR defines it (Kim et al., doi 10.1002/mrm.21873). The window reaches 1 ppm to each side, or
    as far as a broad line or coarse sampling needs.

    Parameters
    ----------
    scan : a CEST or WASSR scan, raw or normalized.
    mask : (x, y, z); by default every voxel.

    Returns
    -------
    (x, y, z) ΔB0 in ppm, NaN where there is no dip.
    """
    return water_line(scan, mask).maps["center"]


def water_line(scan: OffsetImages, mask: ArrayLike | None) -> VoxelFit:
    """The whole fit behind `fit_water_line`, with the maps "baseline", "depth", "width" and "center"."""
    voxels, rows, offsets = saturated_curves(scan, mask)
    if reason := water_dip_problem(offsets):
        raise UnsupportedError(reason)
    offsets, rows = merge_repeats(offsets, rows)
    near = abs(offsets) <= 2.5 * _SEARCH_PPM
    offsets, rows = offsets[near].astype(np.float32), rows[:, near]
    searched = abs(offsets) <= _SEARCH_PPM
    center = offsets[searched][rows[:, searched].argmin(1)]
    width = _typical_width(offsets, rows)
    distances = np.sort(abs(offsets - np.median(center)))
    fifth_nearest = distances[min(4, len(offsets) - 1)]
    reach = max(_LEAST_REACH_PPM, min(width / 2, _MOST_REACH_PPM), 0.9 * fifth_nearest)
    lower, upper = [0.2, 0, width / 10, -_SEARCH_PPM], [2, 2, width * 10, _SEARCH_PPM]
    fitted = np.column_stack(np.broadcast_arrays(1, 1 - rows.min(1), width, center))
    for _ in range(2):  # the second window is centered on the first fit
        # A taper keeps the map from jumping where an offset enters the window.
        weights = np.clip(2.5 - 2 * abs(offsets - fitted[:, 3:].astype(np.float32)) / np.float32(reach), 0, 1)
        problem = Problem(lorentzians, offsets, lower, upper, [0], weights=weights)
        solution = problem.solve(rows, fitted)
        fitted = solution.parameters
    _, depth, _, center = fitted.T
    found = (depth > _LEAST_DEPTH) & (abs(center) < _SEARCH_PPM)
    if found.mean() < _LEAST_SHARE_FOUND:
        raise UnsupportedError("The spectra show no water dip near 0 ppm: check the offsets and their order.")
    return VoxelFit(voxels, [Solved(("baseline", "depth", "width", "center"), problem, solution)], rejected=~found)


def _typical_width(offsets: np.ndarray, rows: np.ndarray) -> float:
    """The median extent of the offsets at which a voxel is below half its dip."""
    some = rows[:: len(rows) // 2000 + 1]
    below = some < (some.min(1, keepdims=True) + some.max(1, keepdims=True)) / 2
    return float(max(np.median(below @ np.gradient(offsets)), np.diff(offsets).min()))
