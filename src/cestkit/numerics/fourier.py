"""Orthonormal Fourier transforms between images and k-space."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from cestkit.numerics.parallel import thread_count

_SPACE = (0, 1, 2)


def _workers(array: np.ndarray) -> int:
    return thread_count() if array.size > 200_000 else 1


def to_kspace(images: np.ndarray, axes: tuple[int, ...] = _SPACE) -> np.ndarray:
    """The transform along `axes`, with both origins at index n // 2."""
    return _centered(fft.fftn, images, axes)


def to_images(kspace: np.ndarray, axes: tuple[int, ...] = _SPACE) -> np.ndarray:
    """The inverse and adjoint of `to_kspace`."""
    return _centered(fft.ifftn, kspace, axes)


def _centered(transform: Callable[..., np.ndarray], array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    axes = tuple(axis for axis in axes if array.shape[axis] > 1) or axes
    shifted = fft.ifftshift(array, axes)
    return fft.fftshift(transform(shifted, axes=axes, norm="ortho", overwrite_x=True, workers=_workers(array)), axes)


def interpolation_matrix(length: int, finer: int) -> np.ndarray:
    """(finer, length) float32: the periodic sinc interpolation of real samples."""
    spectra = fft.rfft(np.eye(length), axis=0)
    if length % 2 == 0 and finer > length:
        spectra[-1] /= 2  # the highest frequency stands for both its signs
    return (fft.irfft(spectra, finer, axis=0) * finer / length).astype(np.float32)
