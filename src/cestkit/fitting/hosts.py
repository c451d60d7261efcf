"""The hosts of a hyperpolarized nucleus, which are known by where they resonate."""

import numpy as np
from numpy.typing import ArrayLike

SAME_PPM = 0.1
"""Hosts are named by their resonance to one decimal."""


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
