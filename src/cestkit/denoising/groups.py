"""Filters within groups of like voxels: shrinkage gives a first estimate, which then steers a Wiener filter.

Each voxel's scores are stacked with the means of its neighbors', so that a filter on rows also acts in space.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from cestkit.data.progress import Progress, portion
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.lowrank import noise_edge, principal_axes, second_moments
from cestkit.numerics.parallel import chunks, parallel_map

Grouping = tuple[float, float]
"""The voxels of a group, over the length of a stack; and the weight of their place against their spectral shape."""
GroupFilter = Callable[["_Batch", np.ndarray], np.ndarray]
"""From some groups and their centered stacks to the matrices (group, column, component) that clean those."""

_FULL_EFFORT_VOXELS, _MOST_GROUPS = 12_000, 1000
"""A larger scan gets fewer groupings, as each further one adds about 1 %. It also gets larger groups, since it has
more voxels of each kind."""
_FEWEST_WIENER_GROUPINGS = 5
"""So that some are by place, which does more for fitted maps than for Z."""
_BATCH_ROWS = 4096
_SHAPE_COMPONENTS = 10
_STRONG_COMPONENTS = 12
"""Only these have a mean of the nearest neighbors. Weaker ones show less detail, and
each further column makes a group's covariance less certain."""


def filter_in_groups(
    scores: np.ndarray, noise: np.ndarray, region: Region, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Denoised `scores` (voxel, component), which have unit noise. `noise` holds components without signal.

    Beside them, the mean gain (component, component) with which a voxel's own noise passes.
    """
    rank, stacker = scores.shape[1], _Stacker.for_noise(noise, region)
    stacks = stacker.stack(scores)
    wide = region.steps > 0
    place = _standardized(np.argwhere(region.mask)[:, wide] / region.steps[wide])

    groupings = _groupings(
        stacker.nearest_mean(stacks, rank), place, GROUPED.shrinkage_groupings, stacks.shape[1], fewest=1
    )
    pilot, _ = _averaged(
        stacks, rank, lambda batch, rows: _shrinker(rows, batch.sizes, rank), groupings, portion(progress, 0, 0.5)
    )

    groupings = _groupings(pilot, place, GROUPED.wiener_groupings, stacks.shape[1], fewest=_FEWEST_WIENER_GROUPINGS)
    pilot = stacker.stack(pilot)

    def wiener(batch: _Batch, _: np.ndarray) -> np.ndarray:
        return _wiener(batch.centered(pilot)[0], batch.sizes, rank)

    clean, matrix = _averaged(stacks, rank, wiener, groupings, portion(progress, 0.5, 1))
    return clean, stacker.mixing(rank)[:rank] @ matrix


def _averaged(
    stacks: np.ndarray, rank: int, filter_of: GroupFilter, groupings: list[list[np.ndarray]], progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The filtered scores, and the filter's matrix, each as a mean over all groupings."""
    total, total_matrix = np.zeros((len(stacks), rank), np.float32), np.zeros((stacks.shape[1], rank))

    def add(groups: list[np.ndarray]) -> np.ndarray:
        batch = _Batch.of(groups)
        rows, means = batch.centered(stacks)
        matrices = filter_of(batch, rows)
        clean = rows @ matrices.astype(np.float32)
        clean += means[..., :rank]
        clean += total.take(batch.members, 0)
        total[batch.members[batch.is_member]] = clean[batch.is_member]
        return (batch.sizes * matrices).sum(0)

    for done, groups in enumerate(groupings, 1):
        total_matrix += sum(parallel_map(add, _batches(groups)))
        progress(done / len(groupings))
    total /= len(groupings)
    return total, total_matrix / (len(groupings) * len(stacks))


def _batches(groups: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Groups of about one size together. One by one, threads would mostly wait for each other in Python."""
    waiting, batches = sorted(groups, key=len, reverse=True), []
    while waiting:
        count = 1 + _BATCH_ROWS // len(waiting[0])
        batches.append(waiting[:count])
        del waiting[:count]
    return batches


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some groups, padded to one length. `members` (group, place) are row numbers, and `sizes` is (group, 1, 1)."""

    members: np.ndarray
    is_member: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, groups: list[np.ndarray]) -> "_Batch":
        sizes = np.array([len(group) for group in groups])
        is_member = np.arange(sizes.max()) < sizes[:, None]
        members = np.zeros(is_member.shape, int)
        members[is_member] = np.concatenate(groups)
        return cls(members, is_member, sizes[:, None, None])

    def centered(self, stacks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(group, place, column): their stacks less their mean, and 0 in the padding. Then those means."""
        rows = stacks.take(self.members, 0)
        means = (self.is_member[:, None] / self.sizes).astype(np.float32) @ rows
        rows -= means
        rows[~self.is_member] = 0
        return rows, means


def _groupings(
    guide: np.ndarray, place: np.ndarray, plans: tuple[Grouping, ...], columns: int, *, fewest: int
) -> list[list[np.ndarray]]:
    """Several ways to group the voxels by `place` (voxel, axis) and the shape of `guide` (voxel, component)."""
    shape = _spectral_shape(guide)
    excess = max(len(guide) / _FULL_EFFORT_VOXELS, 1)

    def grouping(number: int) -> list[np.ndarray]:
        size, place_weight = plans[number]
        features = np.hstack([np.float32(place_weight) * place, shape])
        voxels = max(size * columns * np.cbrt(excess), len(guide) / _MOST_GROUPS)
        return like_groups(features, voxels, np.random.default_rng(number))

    return parallel_map(grouping, range(max(round(len(plans) / np.sqrt(excess)), fewest)))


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


def _center(rows: np.ndarray) -> None:
    rows -= np.full(len(rows), 1 / len(rows), rows.dtype) @ rows  # several times quicker than `mean`


def _shrinker(stacks: np.ndarray, sizes: np.ndarray, rank: int) -> np.ndarray:
    """The optimal shrinkage of Gavish and Donoho (doi 10.1109/TIT.2017.2653801)."""
    columns, samples = stacks.shape[-1], np.maximum(sizes - 1, 1)
    values, vectors = np.linalg.eigh(_scatter(stacks) / samples)
    # At the edge of the noise, the gain is zero.
    values, aspect = np.maximum(values[:, None], noise_edge(columns, samples)), columns / samples
    gain = np.sqrt(np.maximum((values - aspect - 1) ** 2 - 4 * aspect, 0)) / values
    return (vectors * gain) @ vectors[:, :rank].mT


def _wiener(pilot_stacks: np.ndarray, sizes: np.ndarray, rank: int) -> np.ndarray:
    """The Wiener filter for unit noise, and a signal with the covariance of the first estimate."""
    identity = np.eye(pilot_stacks.shape[-1])
    own = identity[:, :rank]
    return own - np.linalg.solve(_scatter(pilot_stacks) / sizes + identity, own)


def _scatter(rows: np.ndarray) -> np.ndarray:
    """In double precision, as the strongest component may be 100,000 times the noise."""
    rows = rows.astype(float)
    return rows.mT @ rows


@dataclass(frozen=True, eq=False)
class _Stacker:
    """Makes stacks in which noise is white, however it is correlated in space.

    `whiten` is (layer, layer) and lower triangular. The layers are the voxel itself, which it leaves as it is, and the
    mean of each neighborhood.
    """

    region: Region
    whiten: np.ndarray

    @classmethod
    def for_noise(cls, noise: np.ndarray, region: Region) -> "_Stacker":
        """`noise` (voxel, a few) holds components without signal."""
        layers = [noise, *(region.neighbors_mean(noise, sigma) for sigma in GROUPED.neighborhood_voxels)]
        covariance = second_moments(np.stack(layers, -1).reshape(-1, len(layers)))
        covariance += (1e-5 * covariance[0, 0] + 1e-30) * np.eye(len(layers))
        return cls(region, np.linalg.inv(np.linalg.cholesky(covariance / covariance[0, 0])).astype(np.float32))

    def stack(self, scores: np.ndarray) -> np.ndarray:
        """The stacks (voxel, column) of `scores` (voxel, component), which are their first columns."""
        layers = _layers(scores.shape[1])
        stacks, mixing = np.empty((len(scores), layers[-1].stop), np.float32), self.mixing(scores.shape[1])
        stacks[:, layers[0]] = scores
        for layer, sigma in zip(layers[1:], GROUPED.neighborhood_voxels, strict=True):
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
