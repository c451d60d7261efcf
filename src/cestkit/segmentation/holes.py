"""Closing the holes of a mask."""

import numpy as np
from scipy import ndimage

_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[..., None], ((0, 0), (0, 0), (1, 1)))


def filled(mask: np.ndarray) -> np.ndarray:
    """The mask with the holes of each slice closed."""
    outside, count = ndimage.label(np.pad(~mask, ((1, 1), (1, 1), (0, 0)), constant_values=True), _IN_PLANE)
    is_open = np.zeros(count + 1, bool)
    is_open[outside[0, 0]] = True
    return ~is_open[outside[1:-1, 1:-1]]
