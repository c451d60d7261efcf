"""The lines of a hyperpolarized nucleus. Its hosts are known by where they resonate.

Its signal never recovers, so Z = exp(-Σ Lorentzians), and the effects of agents multiply.
"""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.fitting.lorentzian.kernel import lorentzians
from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL

SAME_PPM = 0.1
"""Hosts are named by their resonance to one decimal."""


@kernel(MODEL)
def depolarization(
    parameters: np.ndarray, x: np.ndarray, flats: np.ndarray, known: np.ndarray, out: np.ndarray
) -> None:
    """exp(`lorentzians`), with the same parameters: the baseline is the log of Z far from all lines."""
    lorentzians(parameters, x, flats, known, out)
    value = len(parameters)
    for i in range(len(x)):
        out[value, i] = np.exp(out[value, i])
        for a in range(value):
            out[a, i] *= out[value, i]


def host_name(center_ppm: float) -> str:
    return f"{center_ppm:z.1f}ppm"


def are_apart(centers_ppm: ArrayLike) -> bool:
    """Whether these ascending resonances get different names."""
    return bool(np.diff(centers_ppm).min(initial=np.inf) >= 1.1 * SAME_PPM)


def center_bounds(centers_ppm: np.ndarray, reach_ppm: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest centers within reach of these ascending ones, where no line passes halfway to the next."""
    halfway = np.diff(centers_ppm) / 2
    below, above = np.minimum(np.r_[np.inf, halfway], reach_ppm), np.minimum(np.r_[halfway, np.inf], reach_ppm)
    return centers_ppm - below, centers_ppm + above
