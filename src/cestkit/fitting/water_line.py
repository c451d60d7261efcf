"""B0 from the direct saturation of water, in a CEST scan or a WASSR scan."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import OffsetImages
from cestkit.fitting.shapes import saturated_curves
from cestkit.fitting.support import water_dip_problem
from cestkit.numerics.interpolate import merge_repeats
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, Solution
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import every

_SEARCH_PPM = 2.0  # a dip farther out is more likely fat's, at -3.4 ppm
_LEAST_DEPTH = 0.1
_LEAST_SHARE_FOUND = 0.1
_LEAST_REACH_PPM, _MOST_REACH_PPM = 1.0, 2.5
_DEPTH, _CENTER = 1, 3
_MOST_SKEW = 2.0  # in 1/ppm
_FEWEST_FOR_SKEW = 7
_SURE_PULL, _LEAST_PULL_PPM = 3.0, 0.02
"""A pull counts beyond so many standard errors, and beyond what the tails of tissue's pools do to any line."""


@dataclass(frozen=True, eq=False, repr=False)
class WaterDip(Brief):
    """(x, y, z) ΔB0 in ppm and its standard error by the fit's residual, NaN where there is no dip."""

    b0_ppm: np.ndarray
    error_ppm: np.ndarray


@kernel(MODEL)
def skewed_line(parameters: np.ndarray, x: np.ndarray, unused: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """baseline - depth / (1 + 4 d² exp(-skew d) / width²), where d = x - center. Its minimum is at the center."""
    baseline, depth, width, center, skew = parameters[0], parameters[1], parameters[2], parameters[3], parameters[4]
    for i in range(len(x)):
        distance = x[i] - center
        per_distance = 4 * distance * np.exp(-skew * distance) / (width * width)
        squared = per_distance * distance
        shape = 1 / (1 + squared)
        slope = depth * shape * shape
        out[0, i], out[1, i], out[2, i] = every(1), -shape, -2 * slope * squared / width
        out[3, i], out[4, i] = slope * (skew * squared - 2 * per_distance), -slope * squared * distance
        out[5, i] = baseline - depth * shape


def fit_water_line(scan: OffsetImages, *, mask: ArrayLike | None = None) -> np.ndarray:
    """Find ΔB0, which is where the water dip sits on the nominal offsets.

    A Lorentzian is fitted in a window that is centered on each voxel's own dip, so its center is the center of
    symmetry, as WASSR defines it (Kim et al., doi 10.1002/mrm.21873). The window reaches 1 ppm to each side, or
    as far as a broad line or coarse sampling needs. A fast-exchanging pool widens one flank and pulls that center.
    Where a skewed line shows this clearly, its minimum is taken instead.

    Parameters
    ----------
    scan : a CEST or WASSR scan, raw or normalized.
    mask : (x, y, z); by default every voxel.

    Returns
    -------
    (x, y, z) ΔB0 in ppm, NaN where no dip lies between the offsets and within ±2 ppm.
    """
    return water_dip(scan, mask).b0_ppm


def water_dip(scan: OffsetImages, mask: ArrayLike | None) -> WaterDip:
    """`fit_water_line` with its errors."""
    voxels, rows, offsets = saturated_curves(scan, mask)
    if reason := water_dip_problem(offsets):
        raise UnsupportedError(reason)
    offsets, rows = merge_repeats(offsets, rows)
    near = abs(offsets) <= 2.5 * _SEARCH_PPM
    offsets, rows = offsets[near].astype(np.float32), rows[:, near]
    searched = abs(offsets) <= _SEARCH_PPM
    lowest = np.flatnonzero(searched)[rows[:, searched].argmin(1)]
    center = offsets[lowest]
    width = _typical_width(offsets, rows)
    distances = np.sort(abs(offsets - np.median(center)))
    fifth_nearest = distances[min(4, len(offsets) - 1)]
    reach = max(_LEAST_REACH_PPM, min(width / 2, _MOST_REACH_PPM), 0.9 * fifth_nearest)
    lower, upper = [0.2, 0, width / 10, -_SEARCH_PPM], [2, 2, width * 10, _SEARCH_PPM]
    fitted = np.column_stack(np.broadcast_arrays(1, 1 - rows.min(1), width, center, 0))
    for _ in range(2):  # the second window is centered on the first fit
        # A taper keeps the map from jumping where an offset enters the window.
        from_center = abs(offsets - fitted[:, _CENTER, None].astype(np.float32))
        weights = np.clip(2.5 - 2 * from_center / np.float32(reach), 0, 1)
        symmetric = Problem(skewed_line, offsets, [*lower, 0], [*upper, 0], weights=weights)
        solution = symmetric.solve(rows, fitted)
        fitted = solution.parameters
    center, error = fitted[:, _CENTER], _center_error(symmetric, solution)

    skewed = Problem(skewed_line, offsets, [*lower, -_MOST_SKEW], [*upper, _MOST_SKEW], weights=weights)
    unpulled = skewed.solve(rows, fitted)
    pull, pull_error = center - unpulled.parameters[:, _CENTER], _center_error(skewed, unpulled)
    doubt = np.square(np.hypot(_SURE_PULL * pull_error, _LEAST_PULL_PPM) / np.maximum(abs(pull), 1e-6))
    trust = np.where(np.count_nonzero(weights > 0.5, 1) >= _FEWEST_FOR_SKEW, np.clip(1 - doubt**2, 0, 1), 0)
    trust = np.nan_to_num(trust).astype(np.float32)
    center, error = center - trust * pull, error + trust * (pull_error - error)

    # Only a sample with a higher one on each side shows a dip. Any other is on the flank of fat, or of water beyond.
    around = np.take_along_axis(rows, np.clip(lowest[:, None] + [-1, 0, 1], 0, len(offsets) - 1), 1)
    is_bracketed = (around.min(1) == around[:, 1]) & (lowest > 0) & (lowest < len(offsets) - 1)
    is_sampled = (center > max(offsets[0], -_SEARCH_PPM)) & (center < min(offsets[-1], _SEARCH_PPM))
    found = (fitted[:, _DEPTH] > _LEAST_DEPTH) & is_bracketed & is_sampled
    if found.mean() < _LEAST_SHARE_FOUND:
        raise UnsupportedError("The spectra show no water dip near 0 ppm: check the offsets and their order.")
    return WaterDip(*(voxels.image(np.where(found, values, np.nan)) for values in (center, error)))


def _center_error(problem: Problem, solution: Solution) -> np.ndarray:
    free = np.count_nonzero(np.less(problem.lower, problem.upper))
    spare = np.maximum(np.square(np.asarray(problem.weights)).sum(1) - free, 1)
    return np.sqrt(problem.covariance(solution.parameters, np.sqrt(solution.cost / spare), [_CENTER])[:, 0, 0])


def _typical_width(offsets: np.ndarray, rows: np.ndarray) -> float:
    """The median extent of the offsets at which a voxel is below half its dip."""
    some = rows[:: len(rows) // 2000 + 1]
    below = some < (some.min(1, keepdims=True) + some.max(1, keepdims=True)) / 2
    return float(max(np.median(below @ np.gradient(offsets)), np.diff(offsets).min()))
