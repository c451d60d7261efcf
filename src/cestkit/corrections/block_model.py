"""The model that frames are registered to: in each block, a few spatial patterns that every frame mixes anew."""

import numpy as np

from cestkit.numerics.parallel import chunks, parallel_map

_INDEPENDENT_SHARE = 0.02  # blurred neighbors repeat each other, and the model's errors are not noise
_BLOCKS_PER_TASK = 16


class BlockModel:
    """`arms` (block, point, 3) lead from the center of rotation to each point. `free` picks among the six parameters.

    Each use lowers the weights of the frames and points that the model fits badly.
    """

    def __init__(self, arms: np.ndarray, frames: int, free: list[int]) -> None:
        self.arms, self.free = arms.astype(np.float32), free
        self.frame_weights = np.ones((len(arms), frames, 1), np.float32)
        self.point_weights = np.ones((len(arms), 1, arms.shape[1]), np.float32)

    def normal_equations(self, samples: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The Gauss-Newton matrix and gradient for all poses, with the patterns and their mixing eliminated.

        `samples` are (frame, 4, block * point): the signal and its three derivatives.
        """
        frames, size = len(samples), len(self.free)
        variance = np.float32(max(np.median(np.linalg.eigvalsh(np.cov(samples[:, 0, ::4]))), 1e-7))
        by_block = samples.reshape(frames, 4, len(self.arms), -1).transpose(1, 2, 0, 3)
        terms = parallel_map(
            lambda part: self._terms(by_block[:, part], part, variance, rank), chunks(len(self.arms), _BLOCKS_PER_TASK)
        )
        mixing, roots, slopes = (np.concatenate(parts) for parts in zip(*terms, strict=True))
        roots = roots.transpose(1, 2, 0, 3)
        own = roots.reshape(frames, size, -1)
        # What the patterns can follow says nothing about the poses.
        absorbed = np.concatenate([roots * mixing[..., r].T[:, None, :, None] for r in range(rank)], -1).reshape(
            frames * size, -1
        )
        normal = -(absorbed @ absorbed.T).reshape(frames, size, frames, size)
        normal[np.arange(frames), :, np.arange(frames)] += own @ own.mT
        return _INDEPENDENT_SHARE * normal.reshape(frames * size, -1), _INDEPENDENT_SHARE * slopes.sum(0, float).ravel()

    def _terms(self, samples: np.ndarray, part: slice, variance: np.float32, rank: int) -> tuple[np.ndarray, ...]:
        """For each block: the mixing (frame, pattern), a root of each frame's normal matrix, and the gradient."""
        arms, trust = self.arms[part], self.point_weights[part].copy()
        values = samples[0] * trust
        # An offset and a linear shading in each frame stand for smooth changes of B0 and B1.
        shading = (arms - arms.mean(1, keepdims=True))[..., np.ptp(self.arms, axis=(0, 1)) > 0] * values.mean(1)[
            ..., None
        ]
        smooth = np.linalg.qr(np.concatenate([trust.mT, shading], -1))[0]
        values -= values @ smooth @ smooth.mT
        for _ in range(2 if (self.frame_weights[part] == 1).all() else 1):
            weights = self.frame_weights[part].copy()
            weighted = values * weights
            mixing = _leading_mixing(weighted, rank)
            patterns = mixing.mT @ weighted
            residual = weighted - mixing @ patterns
            misfit = np.square(residual)
            self.frame_weights[part] = 1 / np.sqrt(misfit.mean(2, keepdims=True) / weights**2 + variance)
        if rank > 1:  # by now the motion is mostly gone, and what still misfits is fat, flow or pulsation
            self.point_weights[part] = 1 / np.sqrt(1 + np.square(misfit.mean(1, keepdims=True) / trust**2 / 1.5))

        # The gradients of the patterns have far less noise than those of the frames.
        by_x, by_y, by_z = (mixing * weights).mT @ samples[1:] * trust
        x, y, z = np.moveaxis(arms, -1, 0)[:, :, None]
        by_pose = np.stack([by_x, by_y, by_z, y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x], 2)
        by_pose = by_pose[:, :, self.free].reshape(len(arms), rank * len(self.free), -1)
        known = np.concatenate([smooth, (patterns / (np.linalg.norm(patterns, axis=2, keepdims=True) + 1e-20)).mT], -1)
        by_pose -= by_pose @ known @ known.mT
        strengths, axes = np.linalg.eigh((by_pose @ by_pose.mT).astype(float))
        root = (axes * np.sqrt(np.maximum(strengths, 0))[:, None]).reshape(len(arms), rank, -1)
        slope = (mixing[..., None] * (residual @ by_pose.mT).reshape(*mixing.shape, -1)).sum(2)
        return mixing, (mixing @ root).reshape(*slope.shape, -1), slope


def _leading_mixing(weighted: np.ndarray, rank: int) -> np.ndarray:
    """The first left singular vectors, by power iteration: a full decomposition would take most of the time."""
    moments = (weighted @ weighted.mT).astype(float)
    basis = np.linalg.qr(moments @ moments[..., :: max(moments.shape[1] // (rank + 4), 1)])[0]
    return (basis @ np.linalg.eigh(basis.mT @ moments @ basis)[1][..., -rank:]).astype(np.float32)
