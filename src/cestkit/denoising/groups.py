"""Optimal shrinkage within groups of like voxels, each voxel stacked with the means of its neighbors."""

import numpy as np

from cestkit.data.progress import Progress
from cestkit.denoising.region import Region
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.filters import gaussian_matrix
from cestkit.numerics.lowrank import noise_edge, principal_axes, second_moments
from cestkit.numerics.parallel import chunks, parallel_map

_NEIGHBORHOODS = (0.5, 1.0, 2.0)
_GROUP_SIZES = (4, 8, 16) * 2 + (2, 2)
"""Voxels a group, over the length of a stack. Each entry is one random grouping; their results are averaged."""
_FULL_EFFORT_VOXELS, _FEWEST_GROUPINGS = 60_000, 4  # each further grouping adds about 1 %
_OUTLIER = 4.0  # times the group's variance


def shrink_in_groups(scores: np.ndarray, noise: np.ndarray, region: Region, progress: Progress) -> list[np.ndarray]:
    """Denoised `scores` (voxel, component), which have unit noise, and what it takes to spare the outliers.

    `noise` holds components without signal.
    """
    voxels, rank = scores.shape
    # Whitening by the measured covariance takes care of any correlation of the noise between voxels.
    covariance = second_moments(_with_neighbors(noise, region).swapaxes(1, 2).reshape(noise.size, -1))
    covariance = covariance / (covariance[0, 0] or 1) + 1e-5 * np.eye(len(covariance))
    whiten = np.linalg.inv(np.linalg.cholesky(covariance / covariance[0, 0])).astype(np.float32)
    stack = _with_neighbors(scores, region)
    features = _likeness(stack[:, 1], region)
    for part in chunks(voxels, 8192):
        stack[part] = whiten @ stack[part]
    rows, total = stack.reshape(voxels, -1), np.zeros((voxels, 2 * rank), np.float32)

    def grouping(number: int) -> list[np.ndarray]:
        return like_groups(features, _GROUP_SIZES[number] * rows.shape[1], np.random.default_rng(number))

    def add(group: np.ndarray) -> None:
        total[group] += _shrunk(rows[group], rank)

    count = max(
        min(len(_GROUP_SIZES), round(len(_GROUP_SIZES) * (_FULL_EFFORT_VOXELS / voxels) ** 0.5)), _FEWEST_GROUPINGS
    )
    for number, groups in enumerate(parallel_map(grouping, range(count))):
        parallel_map(add, groups)
        progress((number + 1) / count)
    return [np.ascontiguousarray(half) / count for half in np.hsplit(total, 2)]


def _with_neighbors(scores: np.ndarray, region: Region) -> np.ndarray:
    """(voxel, layer, component): the voxel itself, then means of ever wider neighborhoods that leave it out."""
    counted = np.column_stack([scores, np.ones(len(scores), np.float32)])
    stack = np.empty((len(scores), 1 + len(_NEIGHBORHOODS), scores.shape[1]), np.float32)
    stack[:, 0] = scores
    for layer, sigma in enumerate(_NEIGHBORHOODS, 1):
        own = np.prod([gaussian_matrix(1, step)[0, 0] for step in sigma * region.steps if step], dtype=np.float32)
        others = region.blur(counted, sigma)
        others -= (own - np.float32(1e-4)) * counted  # a lone voxel stands for itself
        np.divide(others[:, :-1], others[:, -1:], out=stack[:, layer])
    return stack


def _likeness(neighbors: np.ndarray, region: Region) -> np.ndarray:
    """What voxels are grouped by: their place, and their neighbors' spectral shape, which lacks their own noise."""

    def standardized(part: np.ndarray) -> np.ndarray:
        return ((part - part.mean(0)) / np.sqrt(part.var(0).sum() + 1e-20)).astype(np.float32)

    place = standardized(np.argwhere(region.mask)[:, region.steps > 0] / region.steps[region.steps > 0]) / 2
    if neighbors.shape[1] == 1:
        return place
    shape = neighbors[:, 1:6] / np.maximum(abs(neighbors[:, :1]), 1)
    values, vectors = principal_axes(shape, shape.mean(0))
    return np.hstack([place, standardized(shape @ vectors / (values + 1e-20) ** 0.25)])


def _shrunk(group: np.ndarray, rank: int) -> np.ndarray:
    """The first `rank` columns after the shrinker of Gavish and Donoho (doi 10.1109/TIT.2017.2653801).

    Beside them: what it took from outliers.
    """
    mean = group.mean(0, float)
    centered, samples = group - mean, max(len(group) - 1, 1)
    values, vectors = np.linalg.eigh(centered.T @ centered / samples)
    keep = values > noise_edge(len(values), samples)
    values, vectors, aspect = values[keep], vectors[:, keep], len(values) / samples
    gain = np.sqrt(np.maximum((values - aspect - 1) ** 2 - 4 * aspect, 0)) / values
    scores = centered @ vectors
    # A voxel far out along a component is no draw from the group's Gaussian, and shrinking it would erase a lesion.
    outlying = np.clip(np.square(scores) / (_OUTLIER * values) - 1, 0, 1)
    return np.hstack(
        [scores * gain @ vectors[:rank].T + mean[:rank], scores * (1 - gain) * outlying @ vectors[:rank].T]
    )
