"""The Lorentzian line for NumPy arrays. It stands apart from the engine's kernel so that curves need no Numba."""

import numpy as np
from numpy.typing import ArrayLike


def line(x: ArrayLike, amplitude: ArrayLike, width: ArrayLike, center: ArrayLike, flat: float = 0.0) -> np.ndarray:
    """amplitude / (1 + 4 d² / width²), where d is the distance of x from a flat top of half-width `flat`."""
    distance = np.maximum(abs(np.subtract(x, center)) - flat, 0)
    return amplitude / (1 + np.square(2 * distance / width))
