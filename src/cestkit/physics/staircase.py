"""A finely sampled pulse as the few equal steps that play it accurately."""

import math

import numpy as np

from cestkit.io.pulseq.shapes import Runs

MOST_STEPS = 2**14
_PLAYED_AS_GIVEN = 256
"""Up to this many steps, a shape is taken to be a staircase on purpose."""
_LOST_POWER = 5e-5
"""Averaging within steps loses power, and Z changes by a quarter of that share at most."""
_MOST_FLIP = 1.0
"""In radians a step, so that a step's propagator is a polynomial of low degree in its amplitude."""
_CHOICES = np.geomspace(1, 2, 12)
_LONGEST_STEP_S, _CLEARANCE = 5e-4, 0.25
"""Sidebands stay this share of the rate of steps away from water: 500 Hz or more."""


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


def steps_for_pulses(shape: Runs, seconds: np.ndarray, flips: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """The steps for each pulse of this shape, from its length, its flip at the peak amplitude and its offset's cycles.

    Steps have sidebands at multiples of their rate, and one that falls on water would saturate it. So each pulse takes
    the first of a few numbers that keeps them clear. Pulses with equal numbers are computed together.
    """
    given = _given_steps(shape)
    least = max(steps_for_shape(shape), min(seconds.max(initial=0) / _LONGEST_STEP_S, MOST_STEPS))
    choices = np.minimum(np.ceil(least * _CHOICES), given)
    in_rates = abs(cycles[:, None]) / choices
    clearance = abs(in_rates - np.maximum(in_rates.round(), 1))
    steps = choices[np.minimum(clearance, _CLEARANCE).argmax(1)] if least < given else np.full(len(cycles), given)
    splits = np.exp2(np.ceil(np.log2(np.maximum(flips / (_MOST_FLIP * steps), 1))))
    return (steps * splits).astype(int)


def staircase(shape: Runs, count: int) -> np.ndarray:
    """(count,): the mean of the shape in equal steps."""
    area = np.r_[0, np.cumsum(shape.values * shape.counts)]
    edges = np.linspace(0, shape.length, count + 1)
    return np.diff(np.interp(edges, np.r_[0, shape.ends], area)) * count / shape.length


def _given_steps(shape: Runs) -> int:
    return shape.length // int(np.gcd.reduce(shape.ends))
