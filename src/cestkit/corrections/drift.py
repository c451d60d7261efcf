"""The drift of M0 over a scan, without the noise of the single M0 images."""

import numpy as np

from cestkit.data.casorati import valid_voxels
from cestkit.numerics.filters import blur

_DRIFT_VOXELS = 3.0
"""Heating and gain drift alike over at least this distance (a Gaussian's sigma)."""
_LOCAL_DRIFT = 16.0
"""Where M0 departs from the smooth drift with this many times the typical power, the departure is real."""


def steady_m0(stack: np.ndarray) -> np.ndarray:
    """M0 images (x, y, z, time) as their mean times a drift that is smooth in space.

    Taken as they are, they would write their noise into each spectrum as bumps that look like peaks.
    """
    is_image = sum(length > 1 for length in stack.shape[:3]) > 1  # the spectra of a table are no neighbors
    valid = valid_voxels(stack)
    if stack.shape[3] == 1 or not is_image or not valid.any():
        return stack
    unit = np.abs(stack[valid]).max()
    images = np.where(valid[..., None], stack / unit, np.float32(0))
    mean = images.mean(-1, keepdims=True)
    nearby = (_DRIFT_VOXELS, _DRIFT_VOXELS, _DRIFT_VOXELS / 3)  # slices are thicker, and may drift apart
    drift = blur(images * mean, nearby) / np.maximum(blur(mean * mean, nearby), 1e-20)
    departure = images - mean * drift
    images -= departure * _share_of_noise(departure, mean[..., 0])[..., None]
    return np.where(valid[..., None], images * unit, stack)


def _share_of_noise(departure: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """(x, y, z): 1, falling to 0 where a small structure drifts on its own."""
    power = blur(np.square(departure).mean(-1), (1, 1, 0))
    typical = np.median(power[abs(mean) >= 0.9 * abs(mean).mean()])
    return np.clip(2 - power / (_LOCAL_DRIFT * typical + 1e-20), 0, 1)
