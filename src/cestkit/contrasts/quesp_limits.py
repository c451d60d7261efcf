"""By how much QUESP may be off through what its closed form leaves out. Each error is that of a logarithm."""

import numpy as np

from cestkit.numerics.least_squares import Problem

_POOL_R2 = 20.0
"""In 1/s. The closed form takes it to be 0."""
_B0_ERROR_PPM = 0.03
_BY_POWER, _BY_TILT = 0.03, 0.3
"""The share by which the term may be off at the highest and the lowest power, and besides for each unit of sin²θ."""
_OF_BACKGROUND, _OF_SLOW_POOLS = 0.05, 0.5
"""The shares of the reference's background, and of the part that levels off with the power, that the label may lack."""


def error_by_widening(found_k: np.ndarray, missed: np.ndarray, per_ppm: float) -> np.ndarray:
    """(row,) for rates in 1/s, which take up k R2, and the error in the square of what the frames `missed` the pool by.

    That distance is in rad/s, of which there are so many `per_ppm`.
    """
    half_r2, error = _POOL_R2 / 2, _B0_ERROR_PPM * per_ppm
    true_k = np.sqrt(np.maximum(np.square(found_k) - error * (2 * missed + error), 0) + half_r2**2) - half_r2
    return np.log(found_k / np.maximum(true_k, 1))


def error_by_term(
    problem: Problem, found: np.ndarray, term: np.ndarray, background: np.ndarray, rescaled: np.ndarray, shift: float
) -> np.ndarray:
    """(row,) by how much a fit moves if its `term` is as far off as it may be, in either direction.

    Parameters
    ----------
    found : (row, 2) log f and log k.
    term, background : (row, level) in 1/s, for the powers of the `problem`.
    rescaled : (row, level) the share by which the background was rescaled as water's, though it may be MT's.
    shift : the pool's distance from water in rad/s.
    """
    power, strongest = np.square(problem.x), problem.x.argmax()
    from_low_to_high = np.interp(np.log(power), np.log([power.min(), power.max()]), (-1, 1))
    of_formula = term * (_BY_POWER * from_low_to_high + _BY_TILT * power / (power + shift**2))
    # Water and MT grow with the power. What levels off is a slow pool at the opposite offset, such as NOE.
    slow_pools = np.maximum(background - background[:, [strongest]] * power / power[strongest], 0)
    of_reference = (_OF_BACKGROUND + rescaled) * background + _OF_SLOW_POOLS * slow_pools

    def moved_by(change: np.ndarray) -> np.ndarray:
        refits = np.array([problem.solve(term + sign * change, found).parameters for sign in (1, -1)])
        return abs(refits - found).max((0, 2))

    return np.hypot(moved_by(of_formula), moved_by(of_reference))
