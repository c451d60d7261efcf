"""Noise levels from medians, which pass over the few values that are signal."""

import math

import numpy as np

_MEDIAN_OVER_SIGMA = 0.6745  # the median of |x| for a standard normal x


def noise_in(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The standard deviation along `axis` of values that are mostly noise about zero."""
    ascending = np.sort(np.moveaxis(abs(values), axis, -1))  # several times quicker than `np.median`
    count = ascending.shape[-1]
    if not count:
        return np.full(ascending.shape[:-1], np.nan)
    median = (ascending[..., (count - 1) // 2] + ascending[..., count // 2]) / 2
    return np.where(np.isnan(ascending[..., -1]), np.nan, median / _MEDIAN_OVER_SIGMA)[()]


def noise_in_bends(curves: np.ndarray) -> np.ndarray:
    """The noise of one point of each curve (..., point). Most second differences are too sharp to be signal."""
    return noise_in(np.diff(curves, 2)) / math.sqrt(6)
