"""The smooth phase of the images. With it in the encoding they are all but real, which halves the unknowns."""

import numpy as np

from cestkit.numerics.lowrank import principal_axes
from cestkit.reconstruction.images import SPACE, blurred, unit_phase, voxel_rows

_SCALES = (8.0, 4.0, 2.0)  # voxels
_SIGNIFICANT = 5.0  # standard deviations
_NEGLIGIBLE = 0.02  # radians; so little is left to a component of its own
_FRAME_SCALE = 1 / 24  # of the field of view: drift, breathing and eddy currents all vary slowly in space


def smooth_phase(image: np.ndarray, noise: float) -> np.ndarray:
    """The phase of `image` (y, z, 1, x), in as much detail as stands out from its `noise`."""
    phase = _ramp(image)
    phase *= unit_phase(blurred(image * phase.conj(), _SCALES[0]))
    dimensions = sum(image.shape[axis] > 1 for axis in SPACE)
    for sigma in _SCALES[1:]:
        local = blurred(image * phase.conj(), sigma)
        local_noise = noise * (4 * np.pi * sigma**2) ** (-dimensions / 4)
        doubt = _NEGLIGIBLE**2 + (_SIGNIFICANT * local_noise) ** 2 / (np.square(abs(local)) + 1e-12)
        angle = np.angle(local)
        phase *= np.exp(1j * blurred(angle * np.maximum(1 - doubt / (np.square(angle) + 1e-12), 0), sigma / 2))
    return phase


def frame_phase(images: np.ndarray) -> np.ndarray:
    """(y, z, frame, x): the smooth phase by which each of `images` differs from their leading component."""
    leading = principal_axes(voxel_rows(images))[1][:, 0].astype(np.complex64)
    # The brightest frame keeps its signal everywhere, where a sum of frames of unlike phase can cancel.
    difference = images * images[:, :, [np.argmax(abs(leading))]].conj()
    sigma = _FRAME_SCALE * max(images.shape[0], images.shape[-1])
    phase = _ramp(difference)
    for _ in range(2):  # a mean over a region is pulled toward its bright side; the second pass takes that back
        phase *= unit_phase(blurred(difference * phase.conj(), sigma))
    return phase


def _ramp(images: np.ndarray) -> np.ndarray:
    """Each image's linear phase, which an echo off the center of k-space gives, and which a blur would cancel."""
    phase = np.ones(images.shape, np.complex64)
    for axis in SPACE:
        slope = np.angle((np.roll(images, -1, axis) * images.conj()).sum(SPACE, keepdims=True))
        position = np.arange(images.shape[axis], dtype=np.float32) - images.shape[axis] // 2
        phase *= np.exp(1j * slope * np.moveaxis(position[:, None, None, None], 0, axis))
    return phase
