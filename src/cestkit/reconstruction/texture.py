"""A Gaussian prior on the cosine transforms of small overlapping patches, learned from an earlier estimate.

The prior on edges turns slopes into stairs, and flattens faint detail. This one keeps both, but lets noise in around
a sharp edge. Images are real, (y, z, component, x), periodic, and in units of the noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.reconstruction.voxel_matrices import inverted, weighted

_PATCH, _STRIDE = 6, 3  # voxels, within the slice
_ACROSS_PATCHES, _ACROSS_FREQUENCIES = 0.5, 0.4  # the widths of the blur that turns products into a covariance
_ANY_SPECTRUM, _STRENGTH_POWER = 0.1, 0.3  # as for edges
_UNSEEN = 0.1
"""The variance of detail that the estimate does not show, at half the highest frequency, over the local signal."""
_FAINTEST = 0.1  # the signal of the background
_WEIGHT = 1.5
_STEP = 0.37  # of the signal; a larger difference between neighbors is a step
_OBJECT = 0.2  # of the bright voxels' signal
_GENTLE_SHARES = (0.04, 0.13)  # of the squared differences: vessels of liquid lie below, and anatomy above


@dataclass(frozen=True, eq=False)
class TexturePrior:
    """`transforms` holds the matrices (coefficient, voxel) along y and x, and `weights` the inverse covariances."""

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
    gentle = variation < np.square(_STEP * voxel * np.maximum(signal, typical))
    return float(np.interp(np.sum(variation * gentle) / (np.sum(variation) + 1e-12), _GENTLE_SHARES, (0, 1)))


def learned_texture(images: np.ndarray) -> TexturePrior:
    """The prior that suits `images`, whose components must have orthonormal spectra."""
    ny, _, rank, nx = images.shape
    along_y, along_x = _patch_transform(ny), _patch_transform(nx)
    coefficients = _in_plane(along_y, along_x, images)
    products = coefficients[:, :, :, None] * coefficients[:, :, None]
    covariance = _in_plane(_neighbors(len(along_y)), _neighbors(len(along_x)), products)

    diagonal = np.arange(rank)
    activity = covariance[:, :, diagonal, diagonal].sum(2, keepdims=True)
    # A patch's first coefficient is its mean, times its width.
    signal = np.sqrt(activity[::_PATCH, ..., ::_PATCH]).repeat(_PATCH, 0).repeat(_PATCH, -1) / _PATCH
    fy, fx = (np.arange(len(matrix), dtype=np.float32) % _PATCH for matrix in (along_y, along_x))
    falloff = (_PATCH / 2) ** 2 / (1 + fy[:, None, None, None] ** 2 + fx**2)
    power = np.square(images).mean((0, 1, 3))[:, None] + np.float32(1e-12)
    strength = (power / power.max()) ** _STRENGTH_POWER
    covariance[:, :, diagonal, diagonal] += (
        _ANY_SPECTRUM * activity + _UNSEEN * (signal + _FAINTEST) * falloff
    ) * strength

    weights = inverted(covariance)
    weights *= _WEIGHT * ny * nx / (len(along_y) * len(along_x))  # each voxel is in several patches
    return TexturePrior((along_y, along_x), weights)


def _in_plane(along_y: np.ndarray, along_x: np.ndarray, images: np.ndarray) -> np.ndarray:
    return along_axis(along_y, along_axis(along_x, images, images.ndim - 1), 0)


def _patch_transform(length: int) -> np.ndarray:
    """(patch and frequency, voxel): the cosine transforms of all patches along one axis."""
    voxels = (np.arange(0, length, _STRIDE)[:, None] + np.arange(_PATCH)) % length
    return fft.dct(np.eye(length, dtype=np.float32)[voxels], norm="ortho", axis=1).reshape(-1, length)


def _neighbors(coefficients: int) -> np.ndarray:
    """A blur of one axis of the coefficients, across patches and across frequencies."""
    across_patches = gaussian_matrix(coefficients // _PATCH, _ACROSS_PATCHES, "wrap")
    return np.kron(across_patches, gaussian_matrix(_PATCH, _ACROSS_FREQUENCIES, "nearest"))
