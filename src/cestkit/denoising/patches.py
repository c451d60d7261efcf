"""A Wiener filter in small patches, steered by a first estimate."""

import numpy as np

from cestkit.data.casorati import from_casorati
from cestkit.denoising.region import Region
from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.parallel import chunks, parallel_map

_SHARE = 0.3
"""Patches pass more noise than groups do, but other noise, so a blend is better than either."""
_STRONG_COMPONENTS = 8
"""Weaker ones hardly vary within a patch."""
_WIDTH_BY_SLICES = {1: 5, 2: 4, 3: 3}
"""So that a patch has about 27 voxels."""


def blend_in_patches(scores: np.ndarray, clean: np.ndarray, region: Region) -> None:
    """Improve `clean` (voxel, component), an estimate from `scores` with unit noise, in place."""
    strong = np.s_[:, :_STRONG_COMPONENTS]
    filtered = _wiener(scores[strong].copy(), clean[strong].copy(), region)
    clean[strong] += np.float32(_SHARE) * (filtered - clean[strong])


def _wiener(scores: np.ndarray, pilot: np.ndarray, region: Region) -> np.ndarray:
    """`scores`, filtered with the covariance that `pilot` has in each patch."""
    members = _patches(region)
    total = np.zeros((len(scores), scores.shape[1] + 1), np.float32)

    def task(part: slice) -> tuple[int, np.ndarray]:
        first = int(members[part].min(initial=len(scores), where=members[part] >= 0))
        out = np.zeros((members[part].max() + 1 - first, total.shape[1]), np.float32)
        _filter(scores, pilot, members[part], first, out)
        return first, out

    for first, out in parallel_map(task, chunks(len(members), 4096)):
        total[first : first + len(out)] += out
    return total[:, :-1] / total[:, -1:]


def _patches(region: Region) -> np.ndarray:
    """The row numbers of each patch's voxels, with -1 for those outside the mask. Patches overlap."""
    shape = np.array(region.mask.shape)
    size = np.minimum(shape, _WIDTH_BY_SLICES[min(shape.min(), 3)])
    numbers = from_casorati(np.arange(region.mask.sum(), dtype=np.int32), region.mask, -1)
    corners = [np.unique(np.r_[0 : n - width + 1 : 2, n - width]) for n, width in zip(shape, size, strict=True)]
    members = np.lib.stride_tricks.sliding_window_view(numbers, tuple(size))[np.ix_(*corners)].reshape(-1, size.prod())
    return members[members.max(1) >= 0]


@kernel(fastmath=True)
def _filter(scores: np.ndarray, pilot: np.ndarray, members: np.ndarray, first: int, out: np.ndarray) -> None:
    """Add each patch's weighted estimate, and in the last column its weight, to `out`, which starts at row `first`."""
    rank = scores.shape[1]
    rows, means = np.empty(members.shape[1], np.int64), np.empty((2, rank))
    deviation, removed = np.empty(rank), np.empty((rank, rank))
    for patch in members:
        count = 0
        for row in patch:
            if row >= 0:
                rows[count] = row
                count += 1
        for a in range(rank):
            means[0, a] = means[1, a] = 0
            for i in range(count):
                means[0, a] += scores[rows[i], a] / count
                means[1, a] += pilot[rows[i], a] / count
            for b in range(rank):
                removed[a, b] = a == b
        for i in range(count):
            for a in range(rank):
                deviation[a] = pilot[rows[i], a] - means[1, a]
            for a in range(rank):
                share = deviation[a] / count
                for b in range(rank):
                    removed[a, b] += share * deviation[b]
        _invert(removed)
        passed = 1.0  # the noise that gets through: patches that pass less count for more
        for a in range(rank):
            for b in range(rank):
                passed += ((a == b) - removed[a, b]) ** 2
        for i in range(count):
            for a in range(rank):
                deviation[a] = scores[rows[i], a] - means[0, a]
            for a in range(rank):
                value = np.float64(scores[rows[i], a])
                for b in range(rank):
                    value -= removed[a, b] * deviation[b]
                out[rows[i] - first, a] += value / passed
            out[rows[i] - first, rank] += 1 / passed


@subroutine(fastmath=True)
def _invert(matrix: np.ndarray) -> None:
    """Gauss-Jordan in place, for a positive definite matrix. LAPACK's call costs more than the work at this size."""
    for a in range(len(matrix)):
        pivot, matrix[a, a] = 1 / matrix[a, a], 1.0
        for b in range(len(matrix)):
            matrix[a, b] *= pivot
        for other in range(len(matrix)):
            if other != a:
                factor, matrix[other, a] = matrix[other, a], 0.0
                for b in range(len(matrix)):
                    matrix[other, b] -= factor * matrix[a, b]
