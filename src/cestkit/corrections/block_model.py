"""The model that frames are registered to: in each block, a few spatial patterns that every frame mixes anew."""

from typing import NamedTuple

import numpy as np

from cestkit.numerics.parallel import chunks, parallel_map

_INDEPENDENT_SHARE = 0.02  # blurred neighbors repeat each other, and the model's errors are not noise
_BLOCKS_PER_TASK = 16
_MISFIT_SCALE = 1.5  # a point whose misfit is this many variances counts about half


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
