"""The Lorentzian line for NumPy arrays. It stands apart from the engine's kernel so that curves need no Numba."""

import numpy as np
from numpy.typing import ArrayLike


def line(x: ArrayLike, amplitude: ArrayLike, width: ArrayLike, center: ArrayLike, flat: float = 0.0) -> np.ndarray:
    """amplitude / (1 + 4 d² / width²), where d is the distance of x from a flat top of half-width `flat`."""
    distance = np.maximum(abs(np.subtract(x, center)) - flat, 0)
    return amplitude / (1 + np.square(2 * distance / width))


def line_slopes(parameters: np.ndarray, offsets_ppm: np.ndarray, flats: np.ndarray) -> np.ndarray:
    """(row, parameter, point): the derivatives of a level minus some lines.

    Parameters
    ----------
    parameters : (row, parameter) the level, then each line's amplitude, width and center.
    offsets_ppm : (row or 1, point).
    flats : (line,) half the width of each line's flat top.
    """
    amplitude, width, center = (parameters[:, first::3, None] for first in (1, 2, 3))
    distance, flat = offsets_ppm[:, None] - center, flats[:, None]
    scaled = (distance - np.minimum(np.maximum(distance, -flat), flat)) * (2 / width)
    shape = 1 / (1 + scaled * scaled)
    by_center = shape * shape * scaled * (-4 * amplitude / width)
    slopes = np.ones((*parameters.shape, offsets_ppm.shape[1]), np.float32)
    slopes[:, 1::3], slopes[:, 2::3], slopes[:, 3::3] = -shape, by_center * scaled / 2, by_center
    return slopes
