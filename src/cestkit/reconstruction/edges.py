"""A Gaussian prior on the differences between neighbors, whose covariance is learned voxel by voxel.

Its cost is Σ gᵀ W g / 2 over voxels and axes, where g holds the forward differences of all components and W is the
inverse of their local covariance. An edge is thus cheap where an earlier estimate had one, and cheapest with the
spectrum that it had there. Images are real, (y, z, component, x), periodic, and in units of the noise.
"""

from dataclasses import dataclass

import numpy as np

from cestkit.numerics.jit import kernel
from cestkit.reconstruction.images import SPACE, blurred
from cestkit.reconstruction.voxel_matrices import inverted

_NEIGHBORHOOD, _WIDEST = 0.32, 1.1
"""In voxels, times the root of the components' number: a larger covariance needs more voxels to be learned from."""
_ANY_SPECTRUM = 0.2
"""The share of an edge's power that is granted to spectra that the estimate does not show there."""
_FLAT = 0.02  # the variance of differences where the estimate has none
_STRENGTH_POWER = 0.39  # weak components are expected to vary less, but not in proportion to their power
_EDGE_POWER = 0.08  # strong edges are not quite free
_FIRST_VARIANCE = 0.4  # of a rough estimate's differences, which are mostly noise


@dataclass(frozen=True, eq=False)
class EdgePrior:
    """`weights` holds W as (y, z, component, component, x) for each of `axes`."""

    axes: tuple[int, ...]
    weights: tuple[np.ndarray, ...]

    def add_gradient(self, images: np.ndarray, out: np.ndarray) -> None:
        """Add the gradient of the cost at `images` to `out`."""
        for axis, weights in zip(self.axes, self.weights, strict=True):
            _add_gradient(images, weights, axis, out)

    def curvature(self) -> np.ndarray:
        """(y, z, component, component, x): the cost's second derivatives within each voxel."""
        total = np.zeros_like(self.weights[0])
        for axis, weights in zip(self.axes, self.weights, strict=True):
            total += weights
            own, neighbors = np.moveaxis(total, axis, 0), np.moveaxis(weights, axis, 0)
            own[1:] += neighbors[:-1]  # `np.roll` would copy what is the largest array of a reconstruction
            own[0] += neighbors[-1]
        return total


def learned_edges(images: np.ndarray, power: np.ndarray, *, weight: float = 1.0, rough: bool = False) -> EdgePrior:
    """The prior that suits `images`. `power` (component,) is each component's signal, relative to the first.

    `weight` scales its cost. Of a `rough` estimate, only the places of the edges are believed, and not their spectra.
    """
    axes = tuple(axis for axis in SPACE if axis != 1 or images.shape[1] > 1)
    strength = (power**_STRENGTH_POWER).astype(np.float32)[:, None]
    diagonal, identity = np.arange(len(power)), np.eye(len(power), dtype=np.float32)[..., None]
    sigma = min(_NEIGHBORHOOD * np.sqrt(len(power)), _WIDEST)
    weights = []
    for axis in axes:
        differences = np.roll(images, -1, axis) - images
        activity = blurred(np.square(differences).sum(2, keepdims=True), sigma)
        if rough:
            covariance = (_FIRST_VARIANCE * (activity + _FLAT) * strength)[:, :, None] * identity
        else:
            covariance = blurred(differences[:, :, :, None] * differences[:, :, None], sigma)
            covariance[:, :, diagonal, diagonal] += (_ANY_SPECTRUM * activity + _FLAT) * strength
        precision = inverted(covariance)
        precision *= (weight * 2 / len(axes) * (activity + _FLAT) ** _EDGE_POWER)[:, :, None]
        weights.append(precision)
    return EdgePrior(axes, tuple(weights))


@kernel(fastmath=True)
def _add_gradient(images: np.ndarray, weights: np.ndarray, axis: int, out: np.ndarray) -> None:
    ny, nz, rank, nx = images.shape
    differences, pull = np.empty((rank, nx), np.float32), np.empty(nx, np.float32)
    for y in range(ny):
        for z in range(nz):
            next_y, next_z = (y + (axis == 0)) % ny, (z + (axis == 1)) % nz
            for a in range(rank):
                if axis >= 0:
                    for x in range(nx):
                        differences[a, x] = images[next_y, next_z, a, x] - images[y, z, a, x]
                else:
                    for x in range(nx - 1):
                        differences[a, x] = images[y, z, a, x + 1] - images[y, z, a, x]
                    differences[a, nx - 1] = images[y, z, a, 0] - images[y, z, a, nx - 1]
            for a in range(rank):
                for x in range(nx):
                    pull[x] = 0
                for b in range(rank):
                    for x in range(nx):
                        pull[x] += weights[y, z, a, b, x] * differences[b, x]
                for x in range(nx):
                    out[y, z, a, x] -= pull[x]
                if axis >= 0:
                    for x in range(nx):
                        out[next_y, next_z, a, x] += pull[x]
                else:
                    for x in range(nx - 1):
                        out[y, z, a, x + 1] += pull[x]
                    out[y, z, a, 0] += pull[nx - 1]
