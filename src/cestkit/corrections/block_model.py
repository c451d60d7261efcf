"""The model that frames are registered to: in each block, a few spatial patterns that every frame mixes anew.

`samples` are (frame, 4, point): the signal and its three derivatives. `arms` lead from the center to each point.
"""

from dataclasses import dataclass

import numpy as np

_INDEPENDENT_SHARE = 0.02  # blurred neighbors repeat each other, and the model's errors are not noise


@dataclass(eq=False)
class Block:
    """Neighboring points. Each step lowers the weights of the frames and points that the model fits badly."""

    points: slice
    frame_weights: np.ndarray
    point_weights: np.ndarray


def normal_equations(
    samples: np.ndarray, arms: np.ndarray, blocks: list[Block], rank: int, free: list[int]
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
    samples: np.ndarray, arms: np.ndarray, block: Block, variance: float, rank: int, free: list[int]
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
