"""The Cartesian encoding E = pattern · FFT, and its adjoint."""

import numpy as np

from cestkit.numerics.fourier import to_images, to_kspace


def encode(images: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """The k-space (kx, ky, kz, frame, coil) that the pattern (ky, kz, frame) measures."""
    return to_kspace(images) * sampled[..., None]


def zero_filled(kspace: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """The adjoint of `encode`."""
    return to_images(kspace * sampled[..., None])
