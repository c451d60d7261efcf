"""The noise level, from the data alone: how it varies over the image, and from frame to frame."""

import numpy as np
from scipy import ndimage

from cestkit.denoising.rank import informative
from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import noise_edge, principal_axes, second_moments
from cestkit.numerics.parallel import chunks, parallel_map

_ROUNDS, _DEAD_BAND, _FRAMES_AROUND = 15, 0.1, 11
_PRIOR = 0.03
"""Pulls the noise of a frame that the signal components all but own toward that of the others."""


def voxel_noise(rows: np.ndarray, region: Region, sigma: float = 3.0) -> np.ndarray:
    """The noise of each voxel: the local RMS of the weaker half of the principal components."""
    values, vectors = principal_axes(rows)
    count = len(informative(values))
    power = mean_square(rows, vectors[:, count // 2 : count].astype(rows.dtype))
    # By chance, the weaker half is weaker than the noise: this is the mean of the lower Marchenko-Pastur half.
    bias = max(1 - 8 / (3 * np.pi) * np.sqrt(count / len(rows)), 0.2)
    typical = max(np.median(power), 1e-14 * values.mean(), 1e-30)
    return np.sqrt(np.maximum(region.local_mean(power, sigma), 1e-3 * typical) / bias).astype(np.float32)


def mean_square(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(voxel,): that of the parts which `rows` (voxel, frame) have in `directions` (frame, direction)."""

    def task(part: slice) -> np.ndarray:
        scores = rows[part] @ directions
        return np.einsum("ij,ij->i", scores, scores.conj()).real / directions.shape[1]

    return np.concatenate(parallel_map(task, chunks(len(rows), 8192)))


def frame_variances(moments: np.ndarray, samples: float) -> np.ndarray:
    """Each frame's noise variance relative to the median frame, by factor analysis of their second moments.

    Frames differ where they were resampled for motion, averaged, or come from series with their own gain.
    """
    variance = np.ones(len(moments))
    for _ in range(_ROUNDS):
        values, vectors = np.linalg.eigh(moments / np.sqrt(np.outer(variance, variance)))
        noise = values < 1.5 * noise_edge(len(values), samples) * np.median(values)
        values, share = np.maximum(values[noise], 0), np.square(vectors[:, noise])
        if not values.any():
            break
        variance = (variance * (share @ values) / values.mean() + _PRIOR) / (share.sum(1) + _PRIOR)
        variance = np.clip(variance / np.median(variance), 1e-2, 1e2)
    return variance


def frame_noise(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The factor by which each frame's noise differs from the rest, where it clearly does. `order` is by offset.

    Small departures are mostly signal that the components missed, and following them does harm. So is the excess
    of a few frames over those around them, as in the water dip or at a narrow line.
    """
    departure = np.log(frame_variances(second_moments(rows), len(rows))) / 2
    departure[order] = np.minimum(departure[order], ndimage.median_filter(departure[order], _FRAMES_AROUND))
    return np.exp(departure * np.clip(abs(departure) / _DEAD_BAND - 1, 0, 1)).astype(np.float32)
