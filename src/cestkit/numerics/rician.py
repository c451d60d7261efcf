"""The bias that noise leaves in magnitudes (Koay and Basser, doi 10.1016/j.jmr.2006.01.016)."""

from functools import cache

import numpy as np
from scipy.special import i0e, i1e

from cestkit.numerics.jit import kernel
from cestkit.numerics.parallel import chunks, parallel_map

_TABLE_END, _TABLE_STEPS = 30, 100  # in noise levels, and steps for each; beyond it the bias is 1 / (2 mean)
_LEAST_THERMAL_SHARE = 0.5


def remove_rician_bias(means: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Turn expected magnitudes (row, column) into the signals behind them, in place.

    `spread` is each row's standard deviation of magnitudes, which at low signal is less than the noise level.
    Returns the noise level.
    """
    levels = spread.copy()
    parallel_map(lambda part: _correct(means[part], levels[part], *_tables()), chunks(len(means), 8192))
    return levels


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """The squared signal and the variance of the magnitude, by its mean, at a noise level of 1."""
    signal = np.linspace(0, _TABLE_END + 1, 6000)
    q = signal**2 / 4
    mean = np.sqrt(np.pi / 2) * ((1 + 2 * q) * i0e(q) + 2 * q * i1e(q))
    at = np.arange(_TABLE_END * _TABLE_STEPS + 2) / _TABLE_STEPS
    return np.interp(at, mean, signal**2), np.interp(at, mean, 2 + signal**2 - mean**2)


@kernel()
def _correct(means: np.ndarray, levels: np.ndarray, squared_signal: np.ndarray, variance: np.ndarray) -> None:
    for row in range(len(means)):
        level = spread = levels[row]
        lowest = np.inf
        for mean in means[row]:  # an array's `min` takes half a second to compile
            lowest = min(lowest, mean)
        for _ in range(8):
            share = 0.0
            for mean in means[row]:
                share += variance[int(min(max(mean / level, 0), _TABLE_END) * _TABLE_STEPS)]
            level, before = spread / np.sqrt(share / means.shape[1]), level
            if level < 1.02 * before:
                break
        # No expected magnitude lies much under the noise level. Where one seems to, that level counts artifacts too.
        level = min(level, max(lowest, _LEAST_THERMAL_SHARE * level))
        levels[row] = level
        for column, mean in enumerate(means[row]):
            position = max(mean / level, 0) * _TABLE_STEPS
            if position < _TABLE_END * _TABLE_STEPS:
                i = int(position)
                squared = squared_signal[i] + (position - i) * (squared_signal[i + 1] - squared_signal[i])
                means[row, column] = level * np.sqrt(squared)
            else:
                means[row, column] = mean - level * level / (2 * mean)
