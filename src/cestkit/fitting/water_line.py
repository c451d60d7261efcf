"""B0 from the direct saturation of water, in a CEST scan or a WASSR scan."""

from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.brief import Brief
from cestkit.data.coverage import DIP_PPM, DIP_RANGE_PPM, water_dip_problem
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import OffsetImages
from cestkit.fitting.shapes import saturated_curves, taper
from cestkit.numerics.filters import along_axis
from cestkit.numerics.interpolate import merge_repeats
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, Solution
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.robust import noise_in_bends
from cestkit.numerics.simd import every

_NEAR_PPM = 5.0
_LEAST_DEPTH, _LEAST_RISE = 0.1, 0.03
_LEAST_SHARE_FOUND = 0.1
_MOST_SHARE_JAGGED = 0.5
"""Where more dips are jagged, the rest are smooth by chance, and are as far off."""
_MOST_REACH_PPM = 2.5
_TAPER_END = 1.25  # in reaches
_TOLERANCES = (0.1, 0.003)
"""The first fit only places the window."""
_DEPTH, _WIDTH, _CENTER = 1, 2, 3
_MOST_SKEW = 2.0  # in 1/ppm
_FEWEST_FOR_SKEW = 7
_SURE_PULL, _LEAST_PULL_PPM = 3.0, 0.02
"""A pull counts beyond so many standard errors, and beyond what the tails of tissue's pools do to any line."""
_LEAST_SHARED_PULL_PPM = 0.035
"""The dips of a measured brain share a skew of up to 0.03 ppm that its field map does not bear out."""
_NEIGHBORS, _INDEPENDENT_NEIGHBORS, _LEAST_COVER = (7, 7, 1), 20, 0.3
"""Denoising makes neighbors alike. A table, which has one column, never covers so much of the window."""
_LEFT_OF_PULL, _PULLED_SHARE = 0.15, 0.1
"""The share of a pull that the skewed line leaves, and that of the voxels which must have it for it to count."""
_LEAST_MISFIT, _MISFIT_OVER_NOISE = 0.025, 3
"""In Z. Tissue's dips depart from the fitted line by less than the first."""
_LEAST_ERROR_PPM = 0.015
"""Finely sampled swings average out, and leave less."""
_WILD_ERROR_PPM, _WILD_ERROR_FACTOR = 0.15, 5
"""A center that is this unsure, and so much more than the typical one, is lost in fat or noise."""
_WINDOW = (13, 13)
"""B0 is about linear across so many voxels, which span a ventricle."""
_PINHOLE_COVER = 0.75
"""The middle of a ventricle, which is left over, takes the values that its rim was given."""


class JaggedDipsError(UnsupportedError):
    """So many dips are jagged that none is trusted."""


@dataclass(frozen=True, eq=False, repr=False)
class WaterDip(Brief):
    """Where the water dips are.

    Attributes
    ----------
    b0_ppm : (x, y, z) ΔB0, NaN where there is no dip or it is jagged.
    jagged_share : of the dips, those that do not place B0, and whose neighbors do not either.
    error_ppm, width_ppm : in the other voxels, the median standard error by the fits' residuals, and line width.
    pull_ppm : by how much the centers typically lie above the minima of skewed lines, as a fast pool makes them.
    bias_ppm : about how far off they may be through that, and through what the skewed lines leave.
    """

    b0_ppm: np.ndarray
    jagged_share: float
    error_ppm: float
    width_ppm: float
    pull_ppm: float
    bias_ppm: float


@dataclass(frozen=True, eq=False)
class _Line:
    """(voxel,) a fitted line's depth and width, its center with the standard error, and its RMS misfit."""

    depth: np.ndarray
    width: np.ndarray
    center: np.ndarray
    error: np.ndarray
    misfit: np.ndarray

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "_Line":
        free, fitted = np.count_nonzero(np.less(problem.lower, problem.upper)), solution.parameters
        weights = np.asarray(problem.weights)
        misfit = np.sqrt(solution.cost / np.maximum(np.vecdot(weights, weights) - free, 1))
        error = np.sqrt(problem.covariance(fitted, misfit, [_CENTER])[:, 0, 0])
        return cls(fitted[:, _DEPTH], fitted[:, _WIDTH], fitted[:, _CENTER], error, misfit)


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


@takes_volumes
def fit_water_line(scan: OffsetImages, *, mask: ArrayLike | None = None) -> np.ndarray:
    """Find ΔB0, which is where the water dip sits on the nominal offsets.

    A Lorentzian is fitted in a window that is centered on each voxel's own dip, so its center is the center of
    symmetry, as WASSR defines it (Kim et al., doi 10.1002/mrm.21873). The window reaches 1 ppm to each side, or
    as far as a broad line or coarse sampling needs. A fast-exchanging pool widens one flank and pulls that center.
    Where a skewed line shows this clearly, in the voxel or its neighbors, its minimum is taken instead. A dip that is
    jagged beyond its noise, as pulses leave it in a fluid, places no B0: such a voxel takes its neighbors'.

    Parameters
    ----------
    scan : a CEST or WASSR scan, raw or normalized.
    mask : (x, y, z); by default every voxel.

    Returns
    -------
    (x, y, z) ΔB0 in ppm, NaN where no dip lies between the offsets and within ±2 ppm, and in wide jagged areas.

    Examples
    --------
    >>> b0_ppm = ck.fit_water_line(scan, mask=mask)
    """
    return water_dip(scan, mask).b0_ppm


def water_dip(scan: OffsetImages, mask: ArrayLike | None) -> WaterDip:
    """`fit_water_line`, with what is known of its quality."""
    voxels, rows, offsets = saturated_curves(scan, mask)
    if reason := water_dip_problem(offsets):
        raise UnsupportedError(reason)
    offsets, rows = merge_repeats(offsets, rows)
    near = abs(offsets) <= _NEAR_PPM
    offsets, rows = offsets[near].astype(np.float32), rows.compress(near, axis=1)
    searched = abs(offsets) <= DIP_RANGE_PPM
    lowest = np.flatnonzero(searched)[rows.compress(searched, axis=1).argmin(1)]
    line, taken_out, left_in = _unpulled_line(offsets, rows, offsets[lowest])

    # Only a sample with a higher one on each side shows a dip. Any other is on the flank of fat, or of water beyond.
    around = np.take_along_axis(rows, np.clip(lowest[:, None] + [-1, 0, 1], 0, len(offsets) - 1), 1)
    is_bracketed = (around.min(1) == around[:, 1]) & (lowest > 0) & (lowest < len(offsets) - 1)
    is_sampled = (line.center > max(offsets[0], -DIP_RANGE_PPM)) & (line.center < min(offsets[-1], DIP_RANGE_PPM))
    is_valley = np.maximum(rows[:, 0], rows[:, -1]) - around[:, 1] > _LEAST_RISE  # and no hollow beside a hump
    found = (line.depth > _LEAST_DEPTH) & is_bracketed & is_sampled & is_valley
    if found.mean() < _LEAST_SHARE_FOUND:
        raise UnsupportedError("The spectra show no water dip near 0 ppm: check the offsets and their order.")

    jagged = found & is_jagged(rows, line.misfit, line.error)
    if jagged.sum() > _MOST_SHARE_JAGGED * found.sum():
        raise JaggedDipsError(
            "Most water dips are too jagged to find B0 from, as happens with pulsed saturation of a liquid."
        )
    smooth = found & ~jagged
    shared = voxels.rows(_shared_pull(voxels.image(np.where(smooth, left_in, np.nan))))
    b0_ppm = mended(
        voxels.image(np.where(found, line.center - shared, np.nan)), voxels.image(jagged.astype(np.float32)) > 0
    )
    jagged_share = 1 - np.isfinite(b0_ppm).sum() / found.sum()
    error_ppm, width_ppm = (float(np.nanmedian(values[smooth])) for values in (line.error, line.width))
    pull_ppm = float(np.nanmedian((left_in - shared)[smooth]))
    clear = np.nanquantile(abs(taken_out + shared)[smooth], 1 - _PULLED_SHARE)
    bias_ppm = abs(pull_ppm) + _LEFT_OF_PULL * float(clear)
    return WaterDip(b0_ppm, float(jagged_share), error_ppm, width_ppm, pull_ppm, bias_ppm)


def _unpulled_line(
    offsets: np.ndarray, rows: np.ndarray, lowest_ppm: np.ndarray
) -> tuple[_Line, np.ndarray, np.ndarray]:
    """The symmetric line, with the skewed line's center as far as the two clearly differ.

    Then (voxel,) the parts of that difference in ppm which were taken out, and left in.
    """
    width = _typical_width(offsets, rows)
    distances = np.sort(abs(offsets - np.median(lowest_ppm)))
    fifth_nearest = distances[min(4, len(offsets) - 1)]
    reach = max(DIP_PPM, min(width / 2, _MOST_REACH_PPM), 0.9 * fifth_nearest)
    lower, upper = [0.2, 0, width / 10, -DIP_RANGE_PPM], [2, 2, width * 10, DIP_RANGE_PPM]
    fitted = np.column_stack(np.broadcast_arrays(1, 1 - rows.min(1), width, lowest_ppm, 0)).astype(np.float32)
    for tolerance in _TOLERANCES:  # the second window is centered on the first fit
        center = fitted[:, _CENTER, None]
        reached = (offsets > center.min() - _TAPER_END * reach) & (offsets < center.max() + _TAPER_END * reach)
        # A taper keeps the map from jumping where an offset enters the window.
        weights = taper(offsets[reached], center[:, 0], _TAPER_END * reach, reach / 2)
        problem = Problem(skewed_line, offsets[reached], [*lower, 0], [*upper, 0], weights=weights, tolerance=tolerance)
        in_reach = rows.compress(reached, axis=1)
        solution = problem.solve(in_reach, fitted)
        fitted = solution.parameters
    symmetric = _Line.of(problem, solution)
    problem = replace(problem, lower=[*lower, -_MOST_SKEW], upper=[*upper, _MOST_SKEW])
    skewed = _Line.of(problem, problem.solve(in_reach, fitted))

    pull = symmetric.center - skewed.center
    trust = _trust(pull, skewed.error, _LEAST_PULL_PPM) * (np.count_nonzero(weights > 0.5, 1) >= _FEWEST_FOR_SKEW)
    error = symmetric.error + trust * (skewed.error - symmetric.error)
    line = replace(symmetric, center=symmetric.center - trust * pull, error=error, misfit=skewed.misfit)
    return line, trust * pull, (1 - trust) * pull


def _shared_pull(pull_ppm: np.ndarray) -> np.ndarray:
    """(x, y, z): the pull that noise hides in each voxel, and that its neighbors in the slice show together."""
    is_known = np.isfinite(pull_ppm)
    known = np.where(is_known, pull_ppm, np.float32(0))
    cover, total, squares = (
        ndimage.uniform_filter(values, _NEIGHBORS, mode="constant")
        for values in (is_known.astype(np.float32), known, np.square(known))
    )
    has_neighbors, shared = is_known & (cover > _LEAST_COVER), np.zeros_like(known)
    mean, mean_square = (values[has_neighbors] / cover[has_neighbors] for values in (total, squares))
    error = np.sqrt(np.maximum(mean_square - mean**2, 0) / (_INDEPENDENT_NEIGHBORS * cover[has_neighbors]))
    shared[has_neighbors] = _trust(mean, error, _LEAST_SHARED_PULL_PPM) * mean
    return shared


def _trust(pull_ppm: np.ndarray, error_ppm: np.ndarray, least_ppm: float) -> np.ndarray:
    """From 0 for a pull that may be chance, to 1 for a clear one."""
    doubt = np.square(np.hypot(_SURE_PULL * error_ppm, least_ppm) / np.maximum(abs(pull_ppm), 1e-6))
    return np.nan_to_num(np.clip(1 - doubt**2, 0, 1)).astype(np.float32)


def _typical_width(offsets: np.ndarray, rows: np.ndarray) -> float:
    """The median extent of the offsets at which a voxel is below half its dip."""
    some = rows[:: len(rows) // 2000 + 1]
    below = some < (some.min(1, keepdims=True) + some.max(1, keepdims=True)) / 2
    return float(max(np.median(below @ np.gradient(offsets)), np.diff(offsets).min()))


def is_jagged(rows: np.ndarray, misfit: np.ndarray, error_ppm: np.ndarray) -> np.ndarray:
    """(voxel,) for spectra (voxel, offset), with the RMS misfit of their dips and the errors of their centers.

    In a fluid, whose T2 outlasts the pauses between pulses, the pulses have sidebands and turn the magnetization
    instead of saturating it. Z then swings from one offset to the next, with B0 and B1, and no fit finds the center.
    """
    jagged = (misfit > _LEAST_MISFIT) & (error_ppm > _LEAST_ERROR_PPM)
    if jagged.any():
        jagged[jagged] = misfit[jagged] > _MISFIT_OVER_NOISE * noise_in_bends(rows[jagged])
    return jagged | (error_ppm > max(_WILD_ERROR_PPM, _WILD_ERROR_FACTOR * np.nanmedian(error_ppm)))


def mended(b0_ppm: np.ndarray, jagged: np.ndarray) -> np.ndarray:
    """The (x, y, z) map, in which a `jagged` voxel has the mean of its smooth neighbors, or NaN if they are few."""
    if not jagged.any():
        return b0_ppm
    has_dip = np.isfinite(b0_ppm)
    # Amid jagged dips, one is smooth only by chance.
    is_amid_jagged = _window_mean(jagged) > np.maximum(_window_mean(has_dip), _LEAST_COVER) / 2
    smooth = has_dip & ~jagged & ~is_amid_jagged
    b0_ppm = np.where(smooth, b0_ppm, np.nan)
    for least_cover in chain([_LEAST_COVER], repeat(_PINHOLE_COVER)):
        is_known = np.isfinite(b0_ppm)
        cover, total = _window_mean(is_known), _window_mean(np.where(is_known, b0_ppm, 0))
        is_reached = has_dip & ~is_known & (cover > least_cover)
        if not is_reached.any():
            break
        np.divide(total, cover, out=b0_ppm, where=is_reached)
    return b0_ppm


def _window_mean(values: np.ndarray) -> np.ndarray:
    means = values.astype(np.float32)
    for axis, width in enumerate(_WINDOW):
        box = ndimage.uniform_filter1d(np.eye(values.shape[axis], dtype=np.float32), width, axis=0, mode="constant")
        means = along_axis(box, means, axis)
    return means
