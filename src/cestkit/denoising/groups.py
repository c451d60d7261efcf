"""Optimal shrinkage within groups of like voxels, each voxel stacked with the means of its neighbors."""

import numpy as np

from cestkit.data.progress import Progress
from cestkit.denoising.region import Region
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.filters import gaussian_matrix
from cestkit.numerics.lowrank import noise_edge, principal_axes, second_moments
from cestkit.numerics.parallel import chunks, parallel_map

_NEIGHBORHOODS = (0.5, 1.4)
"""The Gaussians' sigmas, in voxels."""
_GROUP_SIZES = (4, 16, 8, 2, 12, 6, 3, 1)
"""Voxels a group, over the length of a stack. Each entry is one random grouping; their results are averaged."""
_FULL_EFFORT_VOXELS, _FEWEST_GROUPINGS = 60_000, 4  # each further grouping adds about 1 %
_SHAPE_COMPONENTS = 8


def shrink_in_groups(
    scores: np.ndarray, noise: np.ndarray, region: Region, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Denoised `scores` (voxel, component), which have unit noise. `noise` holds components without signal.

    Beside them, the mean gain (component, component) with which a voxel's own noise passes.
    """
    voxels, rank = scores.shape
    stack = _with_neighbors(scores, region)
    features = _likeness(stack[:, 1], region)
    whiten = _layer_whitening(noise, region)
    for part in chunks(voxels, 8192):
        stack[part] = whiten @ stack[part]
    rows, total = stack.reshape(voxels, -1), np.zeros_like(scores)

    def grouping(number: int) -> list[np.ndarray]:
        return like_groups(features, _GROUP_SIZES[number] * rows.shape[1], np.random.default_rng(number))

    def add(group: np.ndarray) -> np.ndarray:
        shrunk, gain = _shrunk(rows[group], rank)
        total[group] += shrunk
        return len(group) * np.tensordot(whiten[:, 0], gain.reshape(-1, rank, rank), 1) + np.eye(rank)

    affordable = round(len(_GROUP_SIZES) * np.sqrt(_FULL_EFFORT_VOXELS / voxels))
    count = int(np.clip(affordable, _FEWEST_GROUPINGS, len(_GROUP_SIZES)))
    passed = np.zeros((rank, rank))
    for number, groups in enumerate(parallel_map(grouping, range(count))):
        passed += np.sum(parallel_map(add, groups), axis=0)
        progress((number + 1) / count)
    return total / count, passed / (count * voxels)


def _with_neighbors(scores: np.ndarray, region: Region) -> np.ndarray:
    """(voxel, layer, component): the voxel itself, then means of ever wider neighborhoods that leave it out."""
    counted = np.column_stack([scores, np.ones(len(scores), np.float32)])
    stack = np.empty((len(scores), 1 + len(_NEIGHBORHOODS), scores.shape[1]), np.float32)
    stack[:, 0] = scores
    for layer, sigma in enumerate(_NEIGHBORHOODS, 1):
        own_weight = np.prod([gaussian_matrix(1, step)[0, 0] for step in sigma * region.steps if step])
        others = region.blur(counted, sigma)
        others -= np.float32(own_weight - 1e-4) * counted  # a lone voxel stands for itself
        np.divide(others[:, :-1], others[:, -1:], out=stack[:, layer])
    return stack


def _layer_whitening(noise: np.ndarray, region: Region) -> np.ndarray:
    """(layer, layer): makes the noise of a stack white, however it is correlated in space. Layer 0 stays as it is."""
    samples = _with_neighbors(noise, region).swapaxes(1, 2).reshape(noise.size, -1)
    covariance = second_moments(samples)
    covariance += (1e-5 * covariance[0, 0] + 1e-30) * np.eye(len(covariance))
    return np.linalg.inv(np.linalg.cholesky(covariance / covariance[0, 0])).astype(np.float32)


def _likeness(neighbors: np.ndarray, region: Region) -> np.ndarray:
    """What voxels are grouped by: their place, and their neighbors' spectral shape, which lacks their own noise."""
    wide = region.steps > 0
    place = _standardized(np.argwhere(region.mask)[:, wide] / region.steps[wide]) / 2
    if neighbors.shape[1] == 1:
        return place
    brightness = np.maximum(abs(neighbors[:, :1]), 1)
    shape = neighbors[:, 1 : 1 + _SHAPE_COMPONENTS] / brightness
    values, vectors = principal_axes(shape, shape.mean(0))
    half_whitened = shape @ vectors / (values + 1e-20) ** 0.25  # weak directions count, but less than strong ones
    return np.hstack([place, _standardized(half_whitened)])


def _standardized(features: np.ndarray) -> np.ndarray:
    return ((features - features.mean(0)) / np.sqrt(features.var(0).sum() + 1e-20)).astype(np.float32)


def _shrunk(group: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `rank` columns after the shrinker of Gavish and Donoho (doi 10.1109/TIT.2017.2653801).

    Beside them, the matrix that it applied.
    """
    mean = group.mean(0, float)
    centered, samples = group - mean, max(len(group) - 1, 1)
    values, vectors = np.linalg.eigh(centered.T @ centered / samples)
    above_noise = values > noise_edge(len(values), samples)
    values, vectors, aspect = values[above_noise], vectors[:, above_noise], len(values) / samples
    gain = np.sqrt(np.maximum((values - aspect - 1) ** 2 - 4 * aspect, 0)) / values
    matrix = (vectors * gain) @ vectors[:rank].T
    return centered @ matrix + mean[:rank], matrix
