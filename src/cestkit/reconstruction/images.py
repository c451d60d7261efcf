"""Small operations on images (y, z, frame, x), and what they do to noise."""

import numpy as np
from scipy import fft

from cestkit.numerics.filters import along_axis, gaussian_matrix

SPACE = (0, 1, -1)
"""The spatial axes of images, and of k-space (ky, kz, frame, coil, kx)."""
_TINY = 1e-30


def unit_phase(values: np.ndarray) -> np.ndarray:
    """`values` over their magnitude, and 1 where that is 0."""
    magnitude = abs(values)
    return np.divide(values, magnitude, out=np.ones_like(values), where=magnitude > _TINY)


def voxel_rows(images: np.ndarray) -> np.ndarray:
    """(voxel, frame) of (y, z, frame, x)."""
    return np.moveaxis(images, 2, -1).reshape(-1, images.shape[2])


def blurred(images: np.ndarray, sigma: float) -> np.ndarray:
    """A periodic Gaussian filter of `sigma` voxels over the spatial axes."""
    if np.iscomplexobj(images):  # a complex product would cost twice as much
        real, imaginary = (blurred(np.ascontiguousarray(part), sigma) for part in (images.real, images.imag))
        return real + 1j * imaginary
    for axis in (0, 1, images.ndim - 1):
        if images.shape[axis] > 1:
            images = along_axis(gaussian_matrix(images.shape[axis], float(sigma), "wrap"), images, axis)
    return images


def noise_passed(sampled: np.ndarray, readout: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """What is left of white noise of unit variance after zero filling and `blurred`.

    Returns its variance, and the number of independent values in an image of it, each for every frame.
    """

    def power(length: int) -> np.ndarray:
        return np.square(abs(fft.fftshift(fft.fft(gaussian_matrix(length, float(sigma), "wrap")[0]))))

    lines = sampled * np.outer(power(sampled.shape[0]), power(sampled.shape[1]))[..., None]
    samples = readout * power(len(readout))
    lines = np.maximum(lines, 1e-12)  # a frame may have no line that passes
    independent = lines.sum((0, 1)) ** 2 / np.square(lines).sum((0, 1)) * samples.sum() ** 2 / np.square(samples).sum()
    return lines.mean((0, 1)) * samples.mean(), independent
