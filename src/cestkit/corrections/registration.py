"""Groupwise rigid registration of frames whose contrast changes.

No frame can serve as the target for the others: near water the contrast vanishes or inverts, and follows B0.
So each block of the image is modeled as a few spatial patterns, mixed anew in each frame, and the poses of all
frames take one Gauss-Newton step together toward the best such model. A random-walk prior carries the poses
through frames that say little. Lengths are in in-plane voxels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.rigid import rigid_matrices
from cestkit.numerics.splines import sample_with_gradient, smoothing_spline

FEWEST_SLICES_FOR_3D = 5
_SCHEDULE = ((2.0, 1, 8), (0.7, 1, 3), (0.7, 2, 2), (0.7, 3, 3))
"""Blur, patterns a block, and most steps. Few patterns cannot absorb motion; more are needed for accuracy."""
_SETTLED = 0.04
_POINTS, _BLOCK_EDGE, _BLOCK_POINTS, _FEWEST_BLOCK_POINTS = 16_000, 12, 250, 50
_RADIUS = 30.0  # a turn is counted as the arc at this distance, so that all six parameters are lengths
_DRIFT = 0.03  # the prior's usual step from frame to frame
_INDEPENDENT_SHARE = 0.02  # blurred neighbors repeat each other, and the model's errors are not noise


@dataclass(frozen=True, eq=False)
class Registration:
    """`matrices` (frame, 4, 4) map voxel indices of the first frame to those of each frame.

    `points` (point, 3) are the voxel indices that were compared, and `values` (frame, point) the aligned signal.
    """

    matrices: np.ndarray
    points: np.ndarray
    values: np.ndarray


@dataclass(eq=False)
class _Block:
    """Neighboring points. Each step lowers the weights of the frames and points that the model fits badly."""

    points: slice
    frame_weights: np.ndarray
    point_weights: np.ndarray


def register(frames: np.ndarray, steps: np.ndarray, breaks: Sequence[int], progress: Progress) -> Registration:
    """Register finite magnitudes (frame, x, y, z). `steps` is the voxel's size along each axis.

    `breaks` are the frames that start a new series, where the pose may jump.
    """
    in_plane = frames.shape[3] < FEWEST_SLICES_FOR_3D
    free = [0, 1, 5] if in_plane else list(range(6))
    mean = frames.mean(0)
    indices, parts = _choose_points(mean, steps, in_plane)
    points, level = indices * steps, mean[tuple(indices.T)].mean()
    center, scale = points.mean(0), np.diag([*steps, 1.0])
    arms = ((points - center) / _RADIUS).astype(np.float32)
    poses = np.zeros((len(frames), 6))
    samples = np.empty((len(frames), 4, len(points)), np.float32)
    blocks = [
        _Block(part, np.ones(len(frames), np.float32), np.ones(part.stop - part.start, np.float32)) for part in parts
    ]

    def to_indices() -> np.ndarray:
        return np.linalg.inv(scale) @ rigid_matrices(poses[:, :3], poses[:, 3:] / _RADIUS, center)

    blurred = 0.0
    splines: list[np.ndarray] = []
    for number, (sigma, rank, most) in enumerate(_SCHEDULE):
        if sigma != blurred:
            blurred, splines = sigma, []
            sigmas = np.where([True, True, not in_plane], sigma / steps, 0.01)
            splines = parallel_map(partial(smoothing_spline, sigmas=sigmas), frames)
        for _ in range(most):
            work = zip(splines, to_indices(), samples, strict=True)
            parallel_map(lambda job: sample_with_gradient(job[0], job[1], points, job[2]), work)
            samples /= level
            normal, gradient = _normal_equations(samples, arms, blocks, min(rank, len(frames) // 3), free)
            before = poses[:, free]
            poses[:, free] = _step(normal, gradient, before, breaks, loose=number == 0)
            if abs(poses[:, free] - before).max() < _SETTLED * sigma:
                break
        progress((number + 1) / len(_SCHEDULE))
    return Registration(to_indices() @ scale, indices, samples[:, 0])


def _choose_points(mean: np.ndarray, steps: np.ndarray, in_plane: bool) -> tuple[np.ndarray, list[slice]]:
    """A sample of the object's voxels, sorted into blocks."""
    bright = mean > 0.25 * np.percentile(mean, 98)
    if not in_plane:
        bright[:, :, [0, -1]] = False  # what enters the outer slices was never imaged
    indices = np.argwhere(bright)
    share = min(1, _POINTS / max(len(indices), 1))
    indices = indices[np.random.default_rng(0).random(len(indices)) < share]
    depth = -(-mean.shape[2] // -(-mean.shape[2] * steps[2] // (2 * _BLOCK_EDGE)))
    edge = max(_BLOCK_EDGE, min(np.sqrt(_BLOCK_POINTS / (share * depth)), 4 * _BLOCK_EDGE * (share < 1)))
    labels = (indices // [edge, edge, depth]) @ [1e8, 1e4, 1]
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    order = np.argsort(labels, kind="stable")
    order, counts = order[counts[labels[order]] >= _FEWEST_BLOCK_POINTS], counts[counts >= _FEWEST_BLOCK_POINTS]
    if len(counts) < 2:
        raise UnsupportedError("The object has too few voxels to register.")
    return indices[order], [slice(end - count, end) for count, end in zip(counts, np.cumsum(counts), strict=True)]


def _normal_equations(
    samples: np.ndarray, arms: np.ndarray, blocks: list[_Block], rank: int, free: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss-Newton matrix and gradient for all poses, with the patterns and their mixing eliminated."""
    frames = len(samples)
    variance = max(np.median(np.linalg.eigvalsh(np.cov(samples[:, 0, ::4]))), 1e-7)
    gradient, own, shared = np.zeros((frames, len(free))), np.zeros((frames, len(free), len(free))), []
    for block in blocks:
        mixing, roots, slope = _block_terms(samples[..., block.points], arms[block.points], block, variance, rank, free)
        gradient += slope
        own += roots @ roots.swapaxes(1, 2)
        # What the patterns can follow says nothing about the poses.
        shared.append((roots[..., None] * mixing[:, None, None]).reshape(frames * len(free), -1))
    absorbed = np.hstack(shared)
    normal = -(absorbed @ absorbed.T).reshape(frames, len(free), frames, len(free))
    normal[np.arange(frames), :, np.arange(frames)] += own
    return _INDEPENDENT_SHARE * normal.reshape(gradient.size, -1), _INDEPENDENT_SHARE * gradient.ravel()


def _block_terms(
    samples: np.ndarray, arms: np.ndarray, block: _Block, variance: float, rank: int, free: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One block's mixing (frame, pattern), a square root of each frame's normal matrix, and the gradient."""
    trust, weights = block.point_weights, block.frame_weights
    values = samples[:, 0] * trust
    # An offset and a linear shading in each frame stand for smooth changes of B0 and B1.
    shading = (arms - arms.mean(0))[:, np.ptp(arms, axis=0) > 0] * values.mean(0)[:, None]
    smooth = np.linalg.qr(np.column_stack([trust, shading]))[0]
    values -= values @ smooth @ smooth.T
    for _ in range(2 if (weights == 1).all() else 1):
        weights = block.frame_weights
        weighted = values * weights[:, None]
        mixing = _leading_mixing(weighted, rank)
        patterns = mixing.T @ weighted
        residual = weighted - mixing @ patterns
        misfit = np.square(residual)
        block.frame_weights = 1 / np.sqrt(misfit.mean(1) / weights**2 + np.float32(variance))
    if rank > 1:  # by now the motion is mostly gone, and what still misfits is fat, flow or pulsation
        block.point_weights = 1 / np.sqrt(1 + np.square(misfit.mean(0) / trust**2 / 1.5))
    # The gradients of the patterns have far less noise than those of the frames.
    by_x, by_y, by_z = (mixing * weights[:, None]).T @ samples[:, 1:].swapaxes(0, 1) * trust
    x, y, z = arms.T
    by_pose = np.stack([by_x, by_y, by_z, y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x], 1)
    by_pose = by_pose[:, free].reshape(-1, len(arms))
    known = np.hstack([smooth, patterns.T / (np.linalg.norm(patterns, axis=1) + np.float32(1e-20))])
    by_pose -= by_pose @ known @ known.T
    strengths, axes = np.linalg.eigh((by_pose @ by_pose.T).astype(float))
    root = (axes * np.sqrt(np.maximum(strengths, 0))).reshape(rank, -1)
    slope = np.einsum("fr,frk->fk", mixing, (residual @ by_pose.T).reshape(len(values), rank, -1))
    return mixing, (mixing @ root).reshape(len(values), len(free), -1), slope


def _leading_mixing(weighted: np.ndarray, rank: int) -> np.ndarray:
    """The first left singular vectors, by power iteration: a full decomposition would take most of the time."""
    moments = (weighted @ weighted.T).astype(float)
    basis = np.linalg.qr(moments @ moments[:, :: max(len(moments) // (rank + 4), 1)])[0]
    return (basis @ np.linalg.eigh(basis.T @ moments @ basis)[1][:, -rank:]).astype(np.float32)


def _step(
    normal: np.ndarray, gradient: np.ndarray, poses: np.ndarray, breaks: Sequence[int], loose: bool
) -> np.ndarray:
    """New poses under a random-walk prior whose heavy tails allow a jerk. The first frame stays put."""
    size = poses.shape[1]
    differences = np.diff(np.eye(len(poses)), axis=0)
    new = poses.copy()
    for round_ in range(5):
        jumps = np.square(np.diff(new, axis=0)).mean(1)
        stiffness = 1 / (_DRIFT**2 + jumps + (0.035 if loose and round_ == 0 else 0))
        stiffness[[start - 1 for start in breaks]] = 1e-2
        prior = np.kron(differences.T @ (stiffness[:, None] * differences), np.eye(size))
        change = np.linalg.solve((normal + prior)[size:, size:], (gradient + prior @ poses.ravel())[size:])
        new[1:] = poses[1:] - change.reshape(-1, size)
    return new
