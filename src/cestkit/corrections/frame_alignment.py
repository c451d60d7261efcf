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
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion
from cestkit.numerics.parallel import chunks, parallel_map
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
_INDEPENDENT_SHARE = 0.02  # blurred neighbors repeat each other, and the model's errors are not noise
_BLOCKS_PER_TASK = 16
_MISFIT_SCALE = 1.5  # a point whose misfit is this many variances counts about half


@dataclass(frozen=True, eq=False)
class Alignment:
    """`matrices` (frame, 4, 4) map voxel indices of the first frame to those of each frame.

    `points` (point, 3) are the voxel indices that were compared, and `values` (frame, point) the aligned signal.
    """

    matrices: np.ndarray
    points: np.ndarray
    values: np.ndarray


def align_frames(frames: np.ndarray, steps: np.ndarray, breaks: Sequence[int], progress: Progress) -> Alignment:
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
    return Alignment(matrices, indices, values)


def _align(
    frames: list[np.ndarray],
    gaps: np.ndarray,
    progress: Progress,
    *,
    blocks: np.ndarray,
    steps: np.ndarray,
    level: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices and values of an `Alignment`, from coarse to fine. `gaps` are as in `_step`."""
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


class _Terms(NamedTuple):
    """What each block adds to the normal equations."""

    mixing: np.ndarray
    """(block, frame, pattern)"""
    roots: np.ndarray
    """(block, frame, parameter, ...): times its transpose, this is a frame's own normal matrix."""
    gradients: np.ndarray
    """(block, frame, parameter)"""


class _Patterns(NamedTuple):
    """A low-rank fit to blocks of frames that were multiplied by `frame_weights` (block, frame, 1)."""

    frame_weights: np.ndarray
    mixing: np.ndarray
    """(block, frame, pattern)"""
    patterns: np.ndarray
    """(block, pattern, point)"""
    residual: np.ndarray
    """(block, frame, point)"""


class BlockModel:
    """`arms` (block, point, 3) lead from the center of rotation to each point. `free` picks among the six parameters.

    Each use lowers the weights of the frames and points that the model fits badly.
    """

    def __init__(self, arms: np.ndarray, frames: int, free: list[int]) -> None:
        self.arms, self.free = arms.astype(np.float32), free
        self.frame_weights = np.ones((len(arms), frames, 1), np.float32)
        self.point_weights = np.ones((len(arms), 1, arms.shape[1]), np.float32)
        self._spanned_axes = np.ptp(self.arms, axis=(0, 1)) > 0

    def normal_equations(self, samples: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The Gauss-Newton matrix and gradient for all poses, with the patterns and their mixing eliminated.

        Parameters
        ----------
        samples : (frame, 4, block * point): the signal and its three derivatives.
        rank : the number of patterns in a block.
        """
        frames, size = len(samples), len(self.free)
        eigenvalues = np.linalg.eigvalsh(np.cov(samples[:, 0, ::4]))
        noise_variance = np.float32(max(np.median(eigenvalues), 1e-7))
        by_block = samples.reshape(frames, 4, len(self.arms), -1).transpose(1, 2, 0, 3)

        def task(blocks: slice) -> _Terms:
            return self._terms(by_block[:, blocks], blocks, noise_variance, rank)

        parts = parallel_map(task, chunks(len(self.arms), _BLOCKS_PER_TASK))
        terms = _Terms(*map(np.concatenate, zip(*parts, strict=True)))
        roots = terms.roots.transpose(1, 2, 0, 3)  # (frame, parameter, block, ...)
        # What the patterns can follow says nothing about the poses.
        followed = [roots * terms.mixing[..., pattern].T[:, None, :, None] for pattern in range(rank)]
        absorbed = np.concatenate(followed, -1).reshape(frames * size, -1)
        normal = -(absorbed @ absorbed.T).reshape(frames, size, frames, size)
        own = roots.reshape(frames, size, -1)
        normal[np.arange(frames), :, np.arange(frames)] += own @ own.mT
        gradient = terms.gradients.sum(0, float).ravel()
        return _INDEPENDENT_SHARE * normal.reshape(frames * size, -1), _INDEPENDENT_SHARE * gradient

    def _terms(self, samples: np.ndarray, blocks: slice, noise_variance: np.float32, rank: int) -> _Terms:
        """From `samples` (4, block, frame, point) of these `blocks`."""
        point_weights = self.point_weights[blocks].copy()
        values = samples[0] * point_weights
        smooth = self._smooth_basis(values, blocks, point_weights)
        values -= values @ smooth @ smooth.mT
        fit = self._fit_patterns(values, blocks, noise_variance, rank)
        if rank > 1:  # by now the motion is mostly gone, and what still misfits is fat, flow or pulsation
            misfit = np.square(fit.residual).mean(1, keepdims=True) / point_weights**2
            self.point_weights[blocks] = 1 / np.sqrt(1 + np.square(misfit / _MISFIT_SCALE))

        # The gradients of the patterns have far less noise than those of the frames.
        by_position = (fit.mixing * fit.frame_weights).mT @ samples[1:] * point_weights
        by_pose = self._by_pose(by_position, blocks)
        unit_patterns = fit.patterns / (np.linalg.norm(fit.patterns, axis=2, keepdims=True) + 1e-20)
        explained = np.concatenate([smooth, unit_patterns.mT], -1)
        by_pose -= by_pose @ explained @ explained.mT

        strengths, axes = np.linalg.eigh((by_pose @ by_pose.mT).astype(float))
        root_by_pattern = (axes * np.sqrt(np.maximum(strengths, 0))[:, None]).reshape(len(values), rank, -1)
        gradient_by_pattern = (fit.residual @ by_pose.mT).reshape(*fit.mixing.shape, -1)
        gradients = (fit.mixing[..., None] * gradient_by_pattern).sum(2)
        return _Terms(fit.mixing, (fit.mixing @ root_by_pattern).reshape(*gradients.shape, -1), gradients)

    def _smooth_basis(self, values: np.ndarray, blocks: slice, point_weights: np.ndarray) -> np.ndarray:
        """(block, point, term), orthonormal: an offset and a linear shading, which stand for changes of B0 and B1."""
        arms = self.arms[blocks]
        from_center = (arms - arms.mean(1, keepdims=True))[..., self._spanned_axes]
        shading = from_center * values.mean(1)[..., None]
        return np.asarray(np.linalg.qr(np.concatenate([point_weights.mT, shading], -1))[0])

    def _fit_patterns(self, values: np.ndarray, blocks: slice, noise_variance: np.float32, rank: int) -> _Patterns:
        """Fit `values` (block, frame, point), and weight each frame by its misfit for the next time."""
        is_first_use = (self.frame_weights[blocks] == 1).all()
        for _ in range(2 if is_first_use else 1):
            weights = self.frame_weights[blocks].copy()
            weighted = values * weights
            mixing = _leading_mixing(weighted, rank)
            patterns = mixing.mT @ weighted
            residual = weighted - mixing @ patterns
            misfit = np.square(residual).mean(2, keepdims=True) / weights**2
            self.frame_weights[blocks] = 1 / np.sqrt(misfit + noise_variance)
        return _Patterns(weights, mixing, patterns, residual)

    def _by_pose(self, by_position: np.ndarray, blocks: slice) -> np.ndarray:
        """(block, pattern * free parameter, point), from the derivatives (3, block, pattern, point) along the axes."""
        by_x, by_y, by_z = by_position
        x, y, z = np.moveaxis(self.arms[blocks], -1, 0)[:, :, None]
        by_turn = [y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x]
        by_pose = np.stack([by_x, by_y, by_z, *by_turn], 2)[:, :, self.free]
        return by_pose.reshape(len(by_pose), -1, by_pose.shape[-1])


def _leading_mixing(weighted: np.ndarray, rank: int) -> np.ndarray:
    """The first left singular vectors, by power iteration: a full decomposition would take most of the time."""
    moments = (weighted @ weighted.mT).astype(float)
    start = moments[..., :: max(moments.shape[1] // (rank + 4), 1)]
    basis = np.linalg.qr(moments @ start)[0]
    within_basis = np.linalg.eigh(basis.mT @ moments @ basis)[1]
    return (basis @ within_basis[..., -rank:]).astype(np.float32)
