"""Water dips that are too jagged to place B0, and what their neighbors in the slice can mend.

In a fluid, whose T2 outlasts the pauses between pulses, the pulses have sidebands and turn the magnetization instead
of saturating it. Z then swings from one offset to the next, with B0 and B1, and no fit finds the center.
"""

import numpy as np
from scipy import ndimage

from cestkit.numerics.filters import along_axis
from cestkit.numerics.robust import noise_in_bends

_LEAST_MISFIT, _MISFIT_OVER_NOISE = 0.025, 3
"""In Z. Tissue's dips depart from the fitted line by less than the first."""
_LEAST_ERROR_PPM = 0.015
"""Finely sampled swings average out, and leave less."""
_WILD_ERROR_PPM, _WILD_ERROR_FACTOR = 0.15, 5
"""A center that is this unsure, and so much more than the typical one, is lost in fat or noise."""
_WINDOW = (13, 13)
"""B0 is about linear across so many voxels, which span a ventricle."""
_LEAST_COVER = 0.3
"""The share of the window from which on neighbors count. A table, which has one column, never reaches it."""
_PINHOLE_COVER = 0.75
"""The middle of a ventricle, which is left over, takes the values that its rim was given."""


def is_jagged(rows: np.ndarray, misfit: np.ndarray, error_ppm: np.ndarray) -> np.ndarray:
    """(voxel,) for spectra (voxel, offset), with the RMS misfit of their dips and the errors of their centers."""
    jagged = (misfit > _LEAST_MISFIT) & (error_ppm > _LEAST_ERROR_PPM)
    if jagged.any():
        jagged[jagged] = misfit[jagged] > _MISFIT_OVER_NOISE * noise_in_bends(rows[jagged])
    return jagged | (error_ppm > max(_WILD_ERROR_PPM, _WILD_ERROR_FACTOR * np.nanmedian(error_ppm)))


def mended(b0_ppm: np.ndarray, jagged: np.ndarray) -> np.ndarray:
    """The (x, y, z) map, in which a `jagged` voxel has the mean of its smooth neighbors, or NaN if they are few."""
    if not jagged.any():
        return b0_ppm
    has_dip = np.isfinite(b0_ppm)
    # Amid jagged dips, one is smooth only by chance.
    is_amid_jagged = _window_mean(jagged) > np.maximum(_window_mean(has_dip), _LEAST_COVER) / 2
    smooth = has_dip & ~jagged & ~is_amid_jagged
    b0_ppm = np.where(smooth, b0_ppm, np.nan)
    for least_cover in (_LEAST_COVER, _PINHOLE_COVER):
        is_known = np.isfinite(b0_ppm)
        cover, total = _window_mean(is_known), _window_mean(np.where(is_known, b0_ppm, 0))
        np.divide(total, cover, out=b0_ppm, where=has_dip & ~is_known & (cover > least_cover))
    return b0_ppm


def _window_mean(values: np.ndarray) -> np.ndarray:
    means = values.astype(np.float32)
    for axis, width in enumerate(_WINDOW):
        box = ndimage.uniform_filter1d(np.eye(values.shape[axis], dtype=np.float32), width, axis=0, mode="constant")
        means = along_axis(box, means, axis)
    return means
