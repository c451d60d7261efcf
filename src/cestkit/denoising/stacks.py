"""Each voxel's scores side by side with the means of its neighbors', so that a filter on rows also acts in space."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import second_moments

_WIDE_VOXELS, _NEAR_VOXELS = 1.3, 0.5
"""The neighborhoods, as Gaussians' sigmas."""
_NEAR_COMPONENTS = 12
"""Weaker components show no detail this fine, and each further column makes a group's covariance less certain."""


@dataclass(frozen=True, eq=False)
class Stacker:
    """Makes stacks in which noise is white, however it is correlated in space.

    `whiten` is (layer, layer) and lower triangular. The layers are the voxel itself, which it leaves as it is, the wide
    mean and the near mean.
    """

    region: Region
    whiten: np.ndarray

    @classmethod
    def for_noise(cls, noise: np.ndarray, region: Region) -> "Stacker":
        """`noise` (voxel, a few) holds components without signal."""
        layers = noise, _neighbors(noise, region, _WIDE_VOXELS), _neighbors(noise, region, _NEAR_VOXELS)
        covariance = second_moments(np.stack(layers, -1).reshape(-1, len(layers)))
        covariance += (1e-5 * covariance[0, 0] + 1e-30) * np.eye(len(layers))
        return cls(region, np.linalg.inv(np.linalg.cholesky(covariance / covariance[0, 0])).astype(np.float32))

    def stack(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stacks (voxel, column) of `scores` (voxel, component), and the near means as they are."""
        strong = np.s_[:, :_NEAR_COMPONENTS]
        wide = _neighbors(scores, self.region, _WIDE_VOXELS)
        near = _neighbors(scores[strong], self.region, _NEAR_VOXELS)
        for_wide, for_near = self.whiten[1:]
        third = for_near[0] * scores[strong] + for_near[1] * wide[strong] + for_near[2] * near
        wide *= for_wide[1]
        wide += for_wide[0] * scores
        return np.hstack([scores, wide, third]), near

    def own_share(self, rank: int) -> np.ndarray:
        """(component, column): how a voxel's stack follows its own scores."""
        own, wide, near = self.whiten[:, 0, None, None] * np.eye(rank)
        return np.hstack([own, wide, near[:, :_NEAR_COMPONENTS]])


def _neighbors(scores: np.ndarray, region: Region, sigma: float) -> np.ndarray:
    """Each voxel's Gaussian-weighted mean of the other voxels' `scores` (voxel, component)."""
    own_weight = np.prod([kernel.max() for kernel in region.kernels(sigma)])
    left_out = np.float32(own_weight - 1e-4)  # a lone voxel stands for itself
    others = region.blur(scores, sigma)
    others -= left_out * scores
    others /= region.coverage(sigma) - left_out
    return others
