"""Filters within groups of like voxels: shrinkage gives a first estimate, which then steers a Wiener filter."""

from collections.abc import Callable

import numpy as np

from cestkit.data.progress import Progress, portion
from cestkit.denoising.region import Region
from cestkit.denoising.stacks import Stacker
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.lowrank import noise_edge, principal_axes
from cestkit.numerics.parallel import parallel_map

Grouping = tuple[float, float]
"""The voxels of a group, over the length of a stack; and the weight of their place against their spectral shape."""
GroupFilter = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From a group's row numbers and its stacks, less their mean, to the matrix (column, component) that cleans those."""

_FIRST_GROUPINGS = ((5, 0.3), (12, 0.3), (3, 0.2), (6, 4), (4, 1), (8, 4))
_SECOND_GROUPINGS = ((2, 0.15), (1.2, 0.15), (1, 0.3), (1.5, 1), (2, 2), (4, 1))
"""The results of several random groupings are averaged. Small groups need the first estimate, which is less noisy."""
_FULL_EFFORT_VOXELS, _MOST_GROUPS = 12_000, 1000
"""A larger scan gets fewer groupings, as each further one adds about 1 %. It also gets larger groups, since it has
more voxels of each kind."""
_MOST_DILUTION = 1.6
"""Larger groups dilute the variance of a small lesion. Up to this factor, the Wiener filter makes up for that."""
_SHAPE_COMPONENTS = 10


def filter_in_groups(
    scores: np.ndarray, noise: np.ndarray, region: Region, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Denoised `scores` (voxel, component), which have unit noise. `noise` holds components without signal.

    Beside them, the mean gain (component, component) with which a voxel's own noise passes.
    """
    rank, stacker = scores.shape[1], Stacker.for_noise(noise, region)
    stacks = stacker.stack(scores)
    wide = region.steps > 0
    place = _standardized(np.argwhere(region.mask)[:, wide] / region.steps[wide])

    groupings = _groupings(stacker.nearest_mean(stacks, rank), place, _FIRST_GROUPINGS, stacks.shape[1], fewest=1)
    pilot, _ = _averaged(stacks, rank, lambda _, rows: _shrinker(rows, rank), groupings, portion(progress, 0, 0.5))

    groupings = _groupings(pilot, place, _SECOND_GROUPINGS, stacks.shape[1], fewest=2)
    pilot = stacker.stack(pilot)
    pilot *= np.float32(np.sqrt(min(np.cbrt(_excess(pilot)), _MOST_DILUTION)))
    clean, matrix = _averaged(
        stacks, rank, lambda group, _: _wiener(pilot.take(group, 0), rank), groupings, portion(progress, 0.5, 1)
    )
    return clean, stacker.mixing(rank)[:rank] @ matrix


def _averaged(
    stacks: np.ndarray, rank: int, filter_of: GroupFilter, groupings: list[list[np.ndarray]], progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The filtered scores, and the filter's matrix, each as a mean over all groupings."""
    total, total_matrix = np.zeros((len(stacks), rank), np.float32), np.zeros((stacks.shape[1], rank))

    def add(group: np.ndarray) -> np.ndarray:
        rows = stacks.take(group, 0)
        mean = _center(rows)
        matrix = filter_of(group, rows)
        total[group] += rows @ matrix.astype(np.float32) + mean[:rank]
        return len(group) * matrix

    for done, groups in enumerate(groupings, 1):
        total_matrix += sum(parallel_map(add, groups))
        progress(done / len(groupings))
    total /= len(groupings)
    return total, total_matrix / (len(groupings) * len(stacks))


def _groupings(
    guide: np.ndarray, place: np.ndarray, plans: tuple[Grouping, ...], columns: int, *, fewest: int
) -> list[list[np.ndarray]]:
    """Several ways to group the voxels by `place` (voxel, axis) and the shape of `guide` (voxel, component)."""
    shape = _spectral_shape(guide)
    excess = _excess(guide)

    def grouping(number: int) -> list[np.ndarray]:
        size, place_weight = plans[number]
        features = np.hstack([np.float32(place_weight) * place, shape])
        voxels = max(size * columns * np.cbrt(excess), len(guide) / _MOST_GROUPS)
        return like_groups(features, voxels, np.random.default_rng(number))

    return parallel_map(grouping, range(max(round(len(plans) / np.sqrt(excess)), fewest)))


def _excess(rows: np.ndarray) -> float:
    """How many times larger the scan is than one that gets the full effort, and at least 1."""
    return max(len(rows) / _FULL_EFFORT_VOXELS, 1)


def _spectral_shape(scores: np.ndarray) -> np.ndarray:
    """(voxel, feature), whatever a voxel's brightness. All features count alike, and have a variance of 1 together."""
    shape = scores[:, 1 : 1 + _SHAPE_COMPONENTS] / np.maximum(abs(scores[:, :1]), 1)
    if not shape.size:
        return shape
    _center(shape)
    values, vectors = principal_axes(shape)
    return shape @ (vectors / np.sqrt(len(values) * values + 1e-20)).astype(np.float32)


def _standardized(features: np.ndarray) -> np.ndarray:
    features = features.astype(np.float32)
    _center(features)
    return features / np.float32(np.sqrt(np.square(features).sum(dtype=float) / len(features) + 1e-20))


def _center(rows: np.ndarray) -> np.ndarray:
    """Take their mean from `rows`, and return it."""
    mean = np.full(len(rows), 1 / len(rows), rows.dtype) @ rows  # several times quicker than `mean`
    rows -= mean
    return mean


def _shrinker(stacks: np.ndarray, rank: int) -> np.ndarray:
    """The optimal shrinkage of Gavish and Donoho (doi 10.1109/TIT.2017.2653801)."""
    samples = max(len(stacks) - 1, 1)
    values, vectors = np.linalg.eigh(_scatter(stacks) / samples)
    above_noise = values > noise_edge(len(values), samples)
    values, vectors, aspect = values[above_noise], vectors[:, above_noise], len(values) / samples
    gain = np.sqrt(np.maximum((values - aspect - 1) ** 2 - 4 * aspect, 0)) / values
    return (vectors * gain) @ vectors[:rank].T


def _wiener(pilot_stacks: np.ndarray, rank: int) -> np.ndarray:
    """The Wiener filter for unit noise, and a signal with the covariance of the first estimate."""
    _center(pilot_stacks)
    identity = np.eye(pilot_stacks.shape[1])
    own = identity[:, :rank]
    signal = _scatter(pilot_stacks) / len(pilot_stacks)
    return own - np.linalg.solve(signal + identity, own)


def _scatter(rows: np.ndarray) -> np.ndarray:
    """In double precision, as the strongest component may be 100,000 times the noise."""
    rows = rows.astype(float)
    return rows.T @ rows
