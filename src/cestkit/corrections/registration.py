"""Groupwise rigid registration of frames whose contrast changes.

No frame can serve as the target for the others: near water the contrast vanishes or inverts, and follows B0.
So each block of the image is modeled as a few spatial patterns, mixed anew in each frame, and the poses of all
frames take one Gauss-Newton step together toward the best such model. A random-walk prior carries the poses
through frames that say little. Lengths are in in-plane voxels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from cestkit.corrections.block_model import BlockModel
from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion
from cestkit.numerics.rigid import rigid_matrices
from cestkit.numerics.splines import empty_splines, fill_smoothing_splines, sample_with_gradient

FEWEST_SLICES_FOR_3D = 5
_SCHEDULE = ((2.0, 1, 8), (0.7, 2, 3), (0.7, 3, 3))
"""Blur, patterns a block, and most steps. Few patterns cannot absorb motion; more are needed for accuracy."""
_MOST_FRAMES, _ANCHORS = 130, 8
_FREE_IN_PLANE = [0, 1, 5]  # of a pose's three shifts and three turns
_THINNEST = 7  # voxels; anything thinner is taken for scalp
_DIM = 0.6  # of the median frame's brightness
_SETTLED = 0.04  # the last step, over the blur
_POINTS, _POINTS_IN_PLANE, _BLOCK_POINTS, _FEWEST_BLOCK_POINTS = 16_000, 5000, 150, 50
_RADIUS = 30.0  # a turn is counted as the arc at this distance, so that all six parameters are lengths
_DRIFT = 0.025  # the prior's usual step from frame to frame
_LOOSE_VARIANCE = 0.035  # on the coarse scale, so that the prior does not hold back a jerk that is yet to be found
_STIFFNESS_BETWEEN_SERIES = 1e-2


@dataclass(frozen=True, eq=False)
class Registration:
    """`matrices` (frame, 4, 4) map voxel indices of the first frame to those of each frame.

    `points` (point, 3) are the voxel indices that were compared, and `values` (frame, point) the aligned signal.
    """

    matrices: np.ndarray
    points: np.ndarray
    values: np.ndarray


def register(frames: np.ndarray, steps: np.ndarray, breaks: Sequence[int], progress: Progress) -> Registration:
    """Register finite magnitudes (frame, x, y, z). `steps` is the voxel's size along each axis.

    `breaks` are the frames that start a new series, where the pose may jump.
    """
    mean = frames.mean(0)
    blocks = _choose_points(mean, steps, frames.shape[3] < FEWEST_SLICES_FOR_3D)
    indices = blocks.reshape(-1, 3)
    align = partial(_align, blocks=blocks, steps=steps, level=float(mean[tuple(indices.T)].mean()))
    # The solve grows with the cube of the frames, so more of them are aligned in batches, tied by a few bright ones.
    # Each batch is spread over the whole scan: one that began or ended in the water dip would run away there.
    count = math.ceil(len(frames) / _MOST_FRAMES)
    series_numbers = np.searchsorted(breaks, np.arange(len(frames)), "right")
    matrices, values = np.empty((len(frames), 4, 4)), np.empty((len(frames), len(indices)), np.float32)
    brightness = frames[:, *indices.T].mean(1)
    is_dim, anchors = brightness < _DIM * np.median(brightness), np.empty(0, int)
    for number in range(count):
        own = np.arange(number, len(frames), count)
        batch = np.union1d(anchors, own)
        gaps = np.where(is_dim[batch[1:]] | is_dim[batch[:-1]], 1.0, np.diff(batch))  # dim frames need the tight prior
        gaps[np.diff(series_numbers[batch]) > 0] = np.inf
        share = portion(progress, number / count, (number + 1) / count)
        found, sampled = align([frames[i] for i in batch], gaps, share)
        is_own = np.isin(batch, own)
        if number == 0:
            parts = np.array_split(np.arange(1, len(own)), _ANCHORS)
            anchors = own[[0, *(part[brightness[own[part]].argmax()] for part in parts if len(part))]]
        else:
            found = found @ (np.linalg.inv(found[~is_own]) @ matrices[anchors]).mean(0)
        matrices[own], values[own] = found[is_own], sampled[is_own]
    return Registration(matrices, indices, values)


def _align(
    frames: list[np.ndarray],
    gaps: np.ndarray,
    progress: Progress,
    *,
    blocks: np.ndarray,
    steps: np.ndarray,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices and values of a `Registration`, from coarse to fine. `gaps` are as in `_step`."""
    in_plane = frames[0].shape[2] < FEWEST_SLICES_FOR_3D
    free = _FREE_IN_PLANE if in_plane else list(range(6))
    points = blocks.reshape(-1, 3) * steps
    center, scale = points.mean(0), np.diag([*steps, 1.0])
    poses = np.zeros((len(frames), 6))
    samples = np.empty((len(frames), 4, len(points)), np.float32)
    model = BlockModel(((points - center) / _RADIUS).reshape(blocks.shape), len(frames), free)

    def to_indices() -> np.ndarray:
        return np.linalg.inv(scale) @ rigid_matrices(poses[:, :3], poses[:, 3:] / _RADIUS, center)

    blurred, splines = 0.0, empty_splines(len(frames), frames[0].shape)
    for number, (sigma, rank, most) in enumerate(_SCHEDULE):
        if sigma != blurred:
            fill_smoothing_splines(splines, frames, np.where([True, True, not in_plane], sigma / steps, 0.01))
            blurred = sigma
        for _ in range(most):
            sample_with_gradient(splines, to_indices(), points, samples)
            samples /= level
            normal, gradient = model.normal_equations(samples, min(rank, len(frames) // 3))
            before = poses[:, free]
            poses[:, free] = _step(normal, gradient, before, gaps, loose=number == 0)
            if number == 0:
                poses[:] = _held_by_bright_frames(poses, samples[:, 0].mean(1))
            if abs(poses[:, free] - before).max() < _SETTLED * sigma:
                break
        progress((number + 1) / len(_SCHEDULE))
    return to_indices() @ scale, samples[:, 0]


def _choose_points(mean: np.ndarray, steps: np.ndarray, in_plane: bool) -> np.ndarray:
    """(block, point, 3): a sample of the object's voxels, cut into compact blocks of equal size."""
    bright = mean > 0.25 * np.percentile(mean, 98)
    if in_plane:
        # Fat in the thin scalp shifts with the offset, and one slice has too little else to outweigh it.
        thick = ndimage.binary_opening(bright, np.ones((_THINNEST, _THINNEST, 1)))
        bright = thick if thick.sum() > bright.sum() / 2 else bright
    else:
        bright[:, :, [0, -1]] = False  # what enters the outer slices was never imaged
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(bright))
    indices = np.column_stack(np.unravel_index(shuffled[: _POINTS_IN_PLANE if in_plane else _POINTS], bright.shape))
    size = min(_BLOCK_POINTS, len(indices) // 2)
    if size < _FEWEST_BLOCK_POINTS:
        raise UnsupportedError("The object has too few voxels to register.")

    def cut(points: np.ndarray) -> list[np.ndarray]:
        if len(points) == size:
            return [points[np.lexsort(points.T[::-1])]]
        # Deep blocks see a tilt best, so the slice axis is cut last.
        longest = np.argmax(np.ptp(points, axis=0) * steps * [1, 1, 0.5])
        halves = np.split(points[np.argsort(points[:, longest], kind="stable")], [len(points) // size // 2 * size])
        return [block for half in halves for block in cut(half)]

    return np.array(cut(indices[: len(indices) // size * size]))


def _held_by_bright_frames(poses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Dim frames show B0, not anatomy, and would run away on the coarse scale: keep them between their neighbors."""
    bright = np.flatnonzero(levels >= _DIM * np.median(levels))
    frames = np.arange(len(poses))
    before = poses[bright[np.maximum(np.searchsorted(bright, frames, "right") - 1, 0)]]
    after = poses[bright[np.minimum(np.searchsorted(bright, frames), len(bright) - 1)]]
    return np.clip(poses, np.minimum(before, after), np.maximum(before, after)) * (frames > 0)[:, None]


def _step(normal: np.ndarray, gradient: np.ndarray, poses: np.ndarray, gaps: np.ndarray, loose: bool) -> np.ndarray:
    """New poses under a random-walk prior whose heavy tails allow a jerk. The first frame stays put.

    `gaps` count the frames of the scan from each pose to the next, and are infinite between series.
    """
    size = poses.shape[1]
    differences = np.diff(np.eye(len(poses)), axis=0)
    new = poses.copy()
    for round_ in range(5):
        jumps = np.square(np.diff(new, axis=0)).mean(1)
        variances = _DRIFT**2 * gaps + jumps
        if loose and round_ == 0:
            variances += _LOOSE_VARIANCE
        stiffness = np.where(np.isinf(gaps), _STIFFNESS_BETWEEN_SERIES, 1 / variances)
        prior, matrix = differences.T @ (stiffness[:, None] * differences), normal.astype(float)
        for parameter in range(size):
            matrix[parameter::size, parameter::size] += prior
        change = np.linalg.solve(matrix[size:, size:], (gradient + (prior @ poses).ravel())[size:])
        new[1:] = poses[1:] - change.reshape(-1, size)
    return new
