"""The fit's two Gaussian priors, whose covariances are learned place by place from an earlier estimate.

Images are real, (y, z, component, x), periodic, and in units of the noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.numerics.jit import kernel
from cestkit.reconstruction.images import SPACE, blurred, inverted, weighted
from cestkit.reconstruction.settings import SETTINGS

# Steps (y, z, x) to a voxel's neighbors, with x 0 or 1. The diagonals let an oblique edge be smoothed along its course.
_IN_SLICE, _ACROSS_SLICES = [(1, 0, 0), (0, 0, 1), (1, 0, 1), (-1, 0, 1)], [(0, 1, 0)]
_FAINTEST = 0.1  # the signal of the background
_OBJECT = 0.2  # of the bright voxels' signal


@dataclass(frozen=True, eq=False)
class EdgePrior:
    """The cost Σ w gᵀ W g / 2 over voxels and `steps` (direction, 3), where g holds the components' differences.

    W is the inverse of their local covariance, as `precision` (y, z, component, component, x), and the `weights`
    (direction, y, z, 1, x) w tell the directions apart. An edge is thus cheap where an earlier estimate had one, and
    cheapest with the direction and the spectrum that it had there.
    """

    steps: np.ndarray
    precision: np.ndarray
    weights: np.ndarray

    def add_gradient(self, images: np.ndarray, out: np.ndarray) -> None:
        """Add the gradient of the cost at `images` to `out`."""
        _add_gradient(images, self.precision, self.weights, self.steps, out)

    def curvature(self) -> np.ndarray:
        """(y, z, component, component, x): the cost's second derivatives within each voxel."""
        total = self.weights.sum(0)[:, :, None] * self.precision
        for step, weights in zip(self.steps, self.weights, strict=True):
            for row in range(total.shape[2]):  # to keep the temporaries small
                total[:, :, row] += np.roll(weights * self.precision[:, :, row], step, SPACE)
        return total


def learned_edges(images: np.ndarray, power: np.ndarray, *, rough: bool = False) -> EdgePrior:
    """The prior that suits `images`. `power` (component,) is each component's signal, relative to the first.

    Of a `rough` estimate, only the places of the edges are believed, and not their spectra.
    """
    ny, nz, rank, nx = images.shape
    steps = np.array(_IN_SLICE + _ACROSS_SLICES * (nz > 1))
    sigma, flat = SETTINGS.edge_width, SETTINGS.flat_variance
    differences = np.stack([np.roll(images, -step, SPACE) - images for step in steps])
    by_step = np.stack([blurred(np.square(one).sum(2, keepdims=True), sigma) for one in differences])
    activity = by_step.mean(0)

    covariance = np.zeros((ny, nz, rank, rank, nx), np.float32)
    if not rough:
        for a in range(rank):  # row by row, since the whole is the largest array of a reconstruction
            products = np.einsum("dyzx,dyzbx->yzbx", differences[..., a, :] / len(steps), differences[..., a:, :])
            covariance[:, :, a, a:] = covariance[:, :, a:, a] = blurred(products, sigma)
    strength = (power**SETTINGS.component_exponent).astype(np.float32)[:, None]
    diagonal = np.arange(rank)
    covariance[:, :, diagonal, diagonal] += ((1 if rough else SETTINGS.any_spectrum) * activity + flat) * strength
    weights = 2 / len(steps) * (by_step + flat) ** (SETTINGS.edge_exponent - 1) * (activity + flat)
    return EdgePrior(steps, inverted(covariance), weights.astype(np.float32))


@kernel(fastmath=True)
def _add_gradient(
    images: np.ndarray, precision: np.ndarray, weights: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    ny, nz, rank, nx = images.shape
    differences, pull = np.empty((rank, nx), np.float32), np.empty(nx, np.float32)
    for y in range(ny):
        for z in range(nz):
            for number in range(len(steps)):
                next_y, next_z = (y + steps[number, 0]) % ny, (z + steps[number, 1]) % nz
                shift = int(steps[number, 2] > 0)
                for a in range(rank):
                    for x in range(nx - shift):
                        differences[a, x] = images[next_y, next_z, a, x + shift]
                    for x in range(shift):
                        differences[a, nx - shift + x] = images[next_y, next_z, a, x]
                    for x in range(nx):
                        differences[a, x] = (differences[a, x] - images[y, z, a, x]) * weights[number, y, z, 0, x]
                for a in range(rank):
                    for x in range(nx):
                        pull[x] = 0
                    for b in range(rank):
                        for x in range(nx):
                            pull[x] += precision[y, z, a, b, x] * differences[b, x]
                    for x in range(nx):
                        out[y, z, a, x] -= pull[x]
                    for x in range(nx - shift):
                        out[next_y, next_z, a, x + shift] += pull[x]
                    for x in range(shift):
                        out[next_y, next_z, a, x] += pull[nx - shift + x]


@dataclass(frozen=True, eq=False)
class TexturePrior:
    """A prior on the cosine transforms of small overlapping patches.

    The prior on edges turns slopes into stairs, and flattens faint detail. This one keeps both, but lets noise in
    around a sharp edge. `transforms` holds the matrices (coefficient, voxel) along y and x, and `weights` the inverse
    covariances.
    """

    transforms: tuple[np.ndarray, np.ndarray]
    weights: np.ndarray

    def add_gradient(self, images: np.ndarray, out: np.ndarray) -> None:
        """Add the gradient of the cost at `images` to `out`."""
        along_y, along_x = self.transforms
        pull = weighted(self.weights, _in_plane(along_y, along_x, images))
        out += _in_plane(along_y.T, along_x.T, pull)

    def curvature(self) -> np.ndarray:
        """(y, z, component, component, x): the cost's second derivatives within each voxel."""
        along_y, along_x = self.transforms
        return _in_plane(np.square(along_y.T), np.square(along_x.T), self.weights)


def texture_share(images: np.ndarray, voxel: float) -> float:
    """From 0 for an object that varies only in steps, to 1 for one with as many gentle slopes as anatomy has.

    `voxel` is the step of the images' grid, in voxels of the scan.
    """
    signal = np.linalg.norm(images, axis=2)
    typical = np.median(signal[signal >= _OBJECT * np.percentile(signal, 99)])
    variation = sum(np.square(np.roll(images, 1, axis) - images).sum(2) for axis in (0, -1))
    gentle = variation < np.square(SETTINGS.step_height * voxel * np.maximum(signal, typical))
    return float(np.interp(np.sum(variation * gentle) / (np.sum(variation) + 1e-12), SETTINGS.slope_shares, (0, 1)))


def learned_texture(images: np.ndarray) -> TexturePrior:
    """The prior that suits `images`, whose components must have orthonormal spectra."""
    (ny, _, rank, nx), patch = images.shape, SETTINGS.patch
    along_y, along_x = _patch_transform(ny), _patch_transform(nx)
    coefficients = _in_plane(along_y, along_x, images)
    products = coefficients[:, :, :, None] * coefficients[:, :, None]
    covariance = _in_plane(_neighbors(len(along_y)), _neighbors(len(along_x)), products)

    diagonal = np.arange(rank)
    activity = covariance[:, :, diagonal, diagonal].sum(2, keepdims=True)
    # A patch's first coefficient is its mean, times its width.
    signal = np.sqrt(activity[::patch, ..., ::patch]).repeat(patch, 0).repeat(patch, -1) / patch
    fy, fx = (np.arange(len(matrix), dtype=np.float32) % patch for matrix in (along_y, along_x))
    falloff = (patch / 2) ** 2 / (1 + fy[:, None, None, None] ** 2 + fx**2)
    power = np.square(images).mean((0, 1, 3))[:, None] + np.float32(1e-12)
    strength = (power / power.max()) ** SETTINGS.component_exponent
    covariance[:, :, diagonal, diagonal] += (
        SETTINGS.any_spectrum * activity + SETTINGS.unseen_detail * (signal + _FAINTEST) * falloff
    ) * strength

    weights = inverted(covariance)
    weights *= SETTINGS.texture_weight * ny * nx / (len(along_y) * len(along_x))  # each voxel is in several patches
    return TexturePrior((along_y, along_x), weights)


def _in_plane(along_y: np.ndarray, along_x: np.ndarray, images: np.ndarray) -> np.ndarray:
    return along_axis(along_y, along_axis(along_x, images, images.ndim - 1), 0)


def _patch_transform(length: int) -> np.ndarray:
    """(patch and frequency, voxel): the cosine transforms of all patches along one axis."""
    voxels = (np.arange(0, length, SETTINGS.patch // 2)[:, None] + np.arange(SETTINGS.patch)) % length
    return fft.dct(np.eye(length, dtype=np.float32)[voxels], norm="ortho", axis=1).reshape(-1, length)


def _neighbors(coefficients: int) -> np.ndarray:
    """A blur of one axis of the coefficients, across patches and across frequencies."""
    patch, width = SETTINGS.patch, SETTINGS.patch_width
    return np.kron(gaussian_matrix(coefficients // patch, width, "wrap"), gaussian_matrix(patch, width, "nearest"))
