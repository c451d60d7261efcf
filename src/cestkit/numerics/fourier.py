"""Orthonormal Fourier transforms between images and k-space."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from cestkit.numerics.parallel import thread_count

_SPACE = (0, 1, 2)


def _workers(array: np.ndarray) -> int:
    return thread_count() if array.size > 200_000 else 1


def to_kspace(images: np.ndarray) -> np.ndarray:
    """The transform of the first three axes, with both origins at index n // 2."""
    return fft.fftshift(
        fft.fftn(fft.ifftshift(images, _SPACE), axes=_SPACE, norm="ortho", workers=_workers(images)), _SPACE
    )


def to_images(kspace: np.ndarray) -> np.ndarray:
    """The inverse and adjoint of `to_kspace`."""
    return fft.fftshift(
        fft.ifftn(fft.ifftshift(kspace, _SPACE), axes=_SPACE, norm="ortho", workers=_workers(kspace)), _SPACE
    )


@dataclass(frozen=True)
class FineGrid:
    """The transform of the last three axes, from images `factors` times finer than the k-space of `shape`.

    Both origins are at index 0. Each axis is cut down as soon as it is transformed, which saves work on the next.
    """

    shape: tuple[int, ...]
    factors: tuple[int, ...]

    def forward(self, images: np.ndarray) -> np.ndarray:
        for axis in (-1, -2, -3):
            if images.shape[axis] > 1:
                images = _resized(
                    fft.fft(images, axis=axis, norm="ortho", workers=_workers(images)), axis, self.shape[axis]
                )
        return images

    def adjoint(self, kspace: np.ndarray) -> np.ndarray:
        for axis in (-3, -2, -1):
            if kspace.shape[axis] > 1:
                kspace = _resized(kspace, axis, self.shape[axis] * self.factors[axis])
                kspace = fft.ifft(kspace, axis=axis, norm="ortho", workers=_workers(kspace))
        return kspace


def _resized(spectrum: np.ndarray, axis: int, length: int) -> np.ndarray:
    """Cut or zero-fill the high frequencies."""
    if spectrum.shape[axis] == length:
        return spectrum
    shape, shared = list(spectrum.shape), min(length, spectrum.shape[axis])
    shape[axis] = length
    out = np.zeros(shape, spectrum.dtype)
    for part in (slice((shared + 1) // 2), slice(-(shared // 2), None)):
        out.swapaxes(axis, 0)[part] = spectrum.swapaxes(axis, 0)[part]
    return out
