"""Each voxel's scores side by side with the means of its neighbors', so that a filter on rows also acts in space."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import second_moments
from cestkit.numerics.parallel import chunks, parallel_map

_NEIGHBORHOODS = (1.15, 0.5)
"""As Gaussians' sigmas in voxels. The first holds all components, and the second only the strong ones."""
_STRONG_COMPONENTS = 12
"""Weaker ones show less detail, and each further column makes a group's covariance less certain."""


@dataclass(frozen=True, eq=False)
class Stacker:
    """Makes stacks in which noise is white, however it is correlated in space.

    `whiten` is (layer, layer) and lower triangular. The layers are the voxel itself, which it leaves as it is, and the
    mean of each neighborhood.
    """

    region: Region
    whiten: np.ndarray

    @classmethod
    def for_noise(cls, noise: np.ndarray, region: Region) -> "Stacker":
        """`noise` (voxel, a few) holds components without signal."""
        layers = [noise, *(region.neighbors_mean(noise, sigma) for sigma in _NEIGHBORHOODS)]
        covariance = second_moments(np.stack(layers, -1).reshape(-1, len(layers)))
        covariance += (1e-5 * covariance[0, 0] + 1e-30) * np.eye(len(layers))
        return cls(region, np.linalg.inv(np.linalg.cholesky(covariance / covariance[0, 0])).astype(np.float32))

    def stack(self, scores: np.ndarray) -> np.ndarray:
        """The stacks (voxel, column) of `scores` (voxel, component), which are their first columns."""
        layers = _layers(scores.shape[1])
        stacks, mixing = np.empty((len(scores), layers[-1].stop), np.float32), self.mixing(scores.shape[1])
        stacks[:, layers[0]] = scores
        for layer, sigma in zip(layers[1:], _NEIGHBORHOODS, strict=True):
            stacks[:, layer] = self.region.neighbors_mean(scores[:, : layer.stop - layer.start], sigma)
        parallel_map(lambda part: np.matmul(stacks[part], mixing, out=stacks[part]), chunks(len(stacks), 2048))
        return stacks

    def mixing(self, rank: int) -> np.ndarray:
        """(column, column): `whiten` for all components at once. Its first rows say how a stack follows its voxel."""
        widths = [layer.stop - layer.start for layer in _layers(rank)]
        layer, component = np.repeat(np.arange(len(widths)), widths), np.concatenate([*map(np.arange, widths)])
        return self.whiten.T[np.ix_(layer, layer)] * (component[:, None] == component)

    def nearest_mean(self, stacks: np.ndarray, rank: int) -> np.ndarray:
        """(voxel, strong component): the mean of the nearest neighbors, which lacks the voxel's own noise."""
        return stacks @ np.linalg.inv(self.mixing(rank))[:, _layers(rank)[2]]


def _layers(rank: int) -> list[slice]:
    """The columns of each layer."""
    strong = min(rank, _STRONG_COMPONENTS)
    return [slice(*ends) for ends in pairwise(accumulate((0, rank, rank, strong)))]
