"""By how much QUESP may be off through what its closed form leaves out. Each error is that of a logarithm."""

import numpy as np

from cestkit.numerics.least_squares import Problem

_POOL_R2 = 20.0
"""In 1/s. The closed form takes it to be 0."""
_B0_ERROR_PPM = 0.03
_WIDEST_STEP = 0.2
"""Of the peak's offset. Frames that are farther apart were put on a known peak, and do not serve to find it."""
_BY_POWER, _BY_TILT = 0.03, 0.3
"""The share by which the term may be off at the highest and the lowest power, and besides for each unit of sin²θ."""
_OF_BACKGROUND, _OF_SLOW_POOLS = 0.05, 0.5
"""The shares of the reference's background, and of the part that levels off with the power, that the label may lack."""


def beside_peak_ppm(offsets_ppm: np.ndarray, peak_ppm: np.ndarray) -> np.ndarray:
    """(row,) how far beside a pool's line Z is in effect read, if each row's peak is taken to be at `peak_ppm`."""
    offsets = np.unique(offsets_ppm)
    above = np.searchsorted(offsets, peak_ppm).clip(1, len(offsets) - 1)
    nearer, farther = np.sort(abs(offsets[[above - 1, above]] - peak_ppm), 0)
    step = offsets[above] - offsets[above - 1]
    between_frames = np.where(
        step <= _WIDEST_STEP * abs(peak_ppm), np.hypot(np.sqrt(nearer * farther), step / 3), nearer
    )
    return np.hypot(between_frames, _B0_ERROR_PPM)


def error_by_widening(found_k: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """(row,) for rates that were found as √(k² + k R2 + beside²), all in 1/s."""
    half_r2 = _POOL_R2 / 2
    true_k = np.sqrt(np.maximum(np.square(found_k) - np.square(beside), 0) + half_r2**2) - half_r2
    return np.log(found_k / np.maximum(true_k, 1))


def error_by_term(
    problem: Problem, found: np.ndarray, term: np.ndarray, background: np.ndarray, shift: float
) -> np.ndarray:
    """(row,) by how much a fit moves if its `term` is as far off as it may be, in either direction.

    Parameters
    ----------
    found : (row, 2) log f and log k.
    term, background : (row, level) in 1/s, for the powers of the `problem`.
    shift : the pool's distance from water in rad/s.
    """
    power, strongest = np.square(problem.x), problem.x.argmax()
    from_low_to_high = np.interp(np.log(power), np.log([power.min(), power.max()]), (-1, 1))
    of_formula = term * (_BY_POWER * from_low_to_high + _BY_TILT * power / (power + shift**2))
    # Water and MT grow with the power. What levels off is a slow pool at the opposite offset, such as NOE.
    slow_pools = np.maximum(background - background[:, [strongest]] * power / power[strongest], 0)
    of_reference = _OF_BACKGROUND * background + _OF_SLOW_POOLS * slow_pools

    def moved_by(change: np.ndarray) -> np.ndarray:
        refits = np.array([problem.solve(term + sign * change, found).parameters for sign in (1, -1)])
        return abs(refits - found).max((0, 2))

    return np.hypot(moved_by(of_formula), moved_by(of_reference))
