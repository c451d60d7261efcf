"""Small operations on images (y, z, frame, x), and on a matrix in each of their voxels."""

import numpy as np
from scipy import fft

from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.numerics.jit import kernel
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.slabs import slabs

SPACE = (0, 1, -1)
"""The spatial axes of images, and of k-space (ky, kz, frame, coil, kx)."""
IN_PLANE = (0, -1)
_TINY = 1e-30


def unit_phase(values: np.ndarray) -> np.ndarray:
    """`values` over their magnitude, and 1 where that is 0."""
    magnitude = abs(values)
    return np.divide(values, magnitude, out=np.ones_like(values), where=magnitude > _TINY)


def voxel_rows(images: np.ndarray) -> np.ndarray:
    """(voxel, frame) of (y, z, frame, x)."""
    return np.moveaxis(images, 2, -1).reshape(-1, images.shape[2])


def blurred(images: np.ndarray, sigma: float, axes: tuple[int, ...] = SPACE) -> np.ndarray:
    """A periodic Gaussian filter of `sigma` voxels over the spatial axes."""
    if np.iscomplexobj(images):  # a complex product would cost twice as much
        real, imaginary = (blurred(np.ascontiguousarray(part), sigma, axes) for part in (images.real, images.imag))
        return real + 1j * imaginary
    for axis in axes:
        if images.shape[axis] > 1:
            images = along_axis(gaussian_matrix(images.shape[axis], float(sigma), "wrap"), images, axis % images.ndim)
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


def inverted(matrices: np.ndarray) -> np.ndarray:
    """Positive definite (y, z, n, n, x) float32, inverted in place if contiguous."""
    matrices = np.ascontiguousarray(matrices)
    parallel_map(lambda slab: _invert(matrices[slab].reshape(-1, *matrices.shape[2:])), slabs(matrices))
    return matrices


def weighted(matrices: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Each voxel of `images` (y, z, n, x), times its matrix in (y, z, n, n, x)."""
    out = np.empty(images.shape, np.result_type(matrices, images))

    def multiply(slab: slice) -> None:
        np.einsum("yzabx,yzbx->yzax", matrices[slab], images[slab], out=out[slab])

    parallel_map(multiply, slabs(matrices))
    return out


@kernel(fastmath=True)
def _invert(matrices: np.ndarray) -> None:
    """Gauss-Jordan on a whole readout at once. A call of LAPACK for each voxel costs many times the work."""
    _, size, _, nx = matrices.shape
    factor = np.empty(nx, np.float32)
    for line in range(len(matrices)):
        matrix = matrices[line]
        for a in range(size):
            for x in range(nx):
                factor[x] = 1 / matrix[a, a, x]
                matrix[a, a, x] = 1
            for b in range(size):
                for x in range(nx):
                    matrix[a, b, x] *= factor[x]
            for other in range(size):
                if other != a:
                    for x in range(nx):
                        factor[x] = matrix[other, a, x]
                        matrix[other, a, x] = 0
                    for b in range(size):
                        for x in range(nx):
                            matrix[other, b, x] -= factor[x] * matrix[a, b, x]
