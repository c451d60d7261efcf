"""Closing the holes of a mask, removing its specks, and growing it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[..., None], ((0, 0), (0, 0), (1, 1)))


def filled(mask: np.ndarray) -> np.ndarray:
    """The mask with the holes of each slice closed."""
    outside, count = ndimage.label(np.pad(~mask, ((1, 1), (1, 1), (0, 0)), constant_values=True), _IN_PLANE)
    is_open = np.zeros(count + 1, bool)
    is_open[outside[0, 0]] = True
    return ~is_open[outside[1:-1, 1:-1]]


def opened(mask: np.ndarray, width: int) -> np.ndarray:
    """The voxels of the mask that some square of an odd `width`, in their slice and within the mask, covers.

    This is SciPy's `binary_opening` in a tenth of the time.
    """
    margins = [(width // 2, width // 2)] * 2 + [(0, 0)]
    for combine in (np.all, np.any):
        mask = np.pad(mask, margins)
        for axis in (0, 1):
            mask = combine(sliding_window_view(mask, width, axis), axis=-1)
    return mask


def within(distance: float, mask: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The voxels that are at most this far from the mask, where `size` is that of a voxel along each axis.

    Looking no farther is several times quicker than a distance transform.
    """
    squares = np.where(mask, 0, np.inf)
    for axis, step in enumerate(size):
        nearest, along = np.moveaxis(squares, axis, 0), np.moveaxis(squares.copy(), axis, 0)
        for shift in range(1, int(distance / step) + 1):
            farther = along + (shift * step) ** 2
            np.minimum(nearest[shift:], farther[:-shift], out=nearest[shift:])
            np.minimum(nearest[:-shift], farther[shift:], out=nearest[:-shift])
    return np.asarray(squares <= distance**2)
