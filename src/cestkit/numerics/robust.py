"""Noise levels from medians, which pass over the few values that are signal."""

import math

import numpy as np

_MEDIAN_OVER_SIGMA = 0.6745  # the median of |x| for a standard normal x


def noise_in(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The standard deviation along `axis` of values that are mostly noise about zero."""
    return np.median(abs(values), axis) / _MEDIAN_OVER_SIGMA


def noise_in_bends(curves: np.ndarray) -> np.ndarray:
    """The noise of one point of each curve (..., point). Most second differences are too sharp to be signal."""
    return noise_in(np.diff(curves, 2)) / math.sqrt(6)
