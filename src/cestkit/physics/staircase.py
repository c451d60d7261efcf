"""A finely sampled pulse as the few equal steps that play it accurately."""

import math

import numpy as np

from cestkit.io.pulseq_shapes import Runs

MOST_STEPS = 2**14
_PLAYED_AS_GIVEN = 256
"""Up to this many steps, a shape is taken to be a staircase on purpose."""
_LOST_POWER = 5e-5
"""Averaging within steps loses power, and Z changes by a quarter of that share at most."""
_MOST_FLIP = 1.0
"""In radians a step, so that a step's propagator is a polynomial of low degree in its amplitude."""
_MOST_STEPS_FOR_SIDEBANDS = 2048


def steps_for_shape(shape: Runs) -> int:
    """The fewest steps that keep the pulse's power."""
    given = _given_steps(shape)
    power = np.average(np.square(abs(shape.values)), weights=shape.counts)
    count = 32
    while given > _PLAYED_AS_GIVEN and count < min(given, MOST_STEPS):
        if np.square(abs(staircase(shape, count))).mean() > (1 - _LOST_POWER) * power:
            return count
        count = math.ceil(count * 1.2)
    return min(given, MOST_STEPS)


def steps_for_pulses(shape: Runs, flips: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """The steps for each pulse of this shape, from its flip at the peak amplitude and the cycles of its offset.

    Steps have sidebands at multiples of their rate, and one that falls on water would saturate it. So far offsets get
    more steps, up to where sidebands are too weak to matter. Numbers double, so that pulses can share them.
    """
    least, given = steps_for_shape(shape), _given_steps(shape)
    for_sidebands = least * _power_of_two_above(np.minimum(2 * abs(cycles), _MOST_STEPS_FOR_SIDEBANDS) / least)
    steps = np.minimum(for_sidebands, given)
    return (steps * _power_of_two_above(flips / (_MOST_FLIP * steps))).astype(int)


def staircase(shape: Runs, count: int) -> np.ndarray:
    """(count,): the mean of the shape in equal steps."""
    area = np.r_[0, np.cumsum(shape.values * shape.counts)]
    edges = np.linspace(0, shape.length, count + 1)
    return np.diff(np.interp(edges, np.r_[0, shape.ends], area)) * count / shape.length


def _given_steps(shape: Runs) -> int:
    return shape.length // int(np.gcd.reduce(shape.ends))


def _power_of_two_above(values: np.ndarray) -> np.ndarray:
    return np.exp2(np.ceil(np.log2(np.maximum(values, 1))))
