"""The noise level, from the data alone: how it varies over the image, and from frame to frame."""

import math

import numpy as np

from cestkit.denoising.axis import Sweep
from cestkit.denoising.rank import informative
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.denoising.shapes import rough_directions
from cestkit.numerics.lowrank import noise_edge, principal_axes, second_moments
from cestkit.numerics.parallel import chunks, parallel_map

_ROUNDS, _DEAD_BAND = 15, 0.1
_PRIOR = 0.03
"""Pulls the noise of a frame that the signal components all but own toward that of the others."""
_SMOOTH_COMPONENT, _STRONG_COMPONENT = 0.1, 3.0
"""A component is signal if it has under this share of the roughness of noise, and over this many times its power."""
_CHANCE_ERRORS = 2.0
_LARGEST_FACTOR = 10.0
"""Where thermal noise is this much weaker still, what looks rough is as likely the true fine shape of a line."""


def voxel_noise(rows: np.ndarray, region: Region, sigma: float = GROUPED.thermal_noise_voxels) -> np.ndarray:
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


def _frame_variances(moments: np.ndarray, samples: float) -> np.ndarray:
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


def frame_noise(rows: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The factor by which each frame's noise differs from the rest, where it clearly does. `series` numbers theirs.

    Small departures are mostly signal that the components missed, and following them does harm. So is the excess
    of some frames over the rest of their series, as in the water dip or at a narrow line.
    """
    departure = np.log(_frame_variances(second_moments(rows), len(rows))) / 2
    for number in np.unique(series):
        own = series == number
        departure[own] = np.minimum(departure[own], np.median(departure[own]))
    return np.exp(departure * np.clip(abs(departure) / _DEAD_BAND - 1, 0, 1)).astype(np.float32)


def artifact_factor(
    white: np.ndarray, region: Region, sweeps: tuple[Sweep, ...], frame_noise: np.ndarray
) -> np.ndarray:
    """(voxel,): the noise with its artifacts over the thermal noise, measured where no line can be.

    Pulsation, ghosts and wavering gain have structure in space, but are rough along the offsets.

    `white` (voxel, frame) has a thermal noise of 1, for which its frames were divided by `frame_noise`.
    """
    if not sweeps:
        return np.ones(len(white), np.float32)
    frames = np.eye(white.shape[1])
    rough = np.hstack([frames[:, sweep.frames] @ rough_directions(sweep) for sweep in sweeps])
    rough = np.linalg.qr(rough * frame_noise[:, None])[0]
    values, vectors = principal_axes(white)
    roughness = np.square(rough.T @ vectors).mean(0) * len(frames)
    signal = vectors[:, (roughness < _SMOOTH_COMPONENT) & (values > _STRONG_COMPONENT)]
    rough = np.linalg.qr(rough - signal @ (signal.T @ rough))[0].astype(np.float32)
    excess = region.local_mean(mean_square(white, rough), GROUPED.artifact_voxels) - 1
    # An excess that chance explains would only make the map itself noisy.
    by_chance = _CHANCE_ERRORS * math.sqrt(2 / rough.shape[1]) * region.noise_in_blur(GROUPED.artifact_voxels)
    excess = np.maximum(excess, by_chance)
    return np.sqrt(np.clip(1 + excess - by_chance**2 / excess, 1, _LARGEST_FACTOR**2))


def share_of_artifacts(factor: np.ndarray) -> float:
    """Their mean share of the noise's variance, over the voxels whose `artifact_factor` is credible."""
    return float(np.mean((1 - factor**-2) * (factor < _LARGEST_FACTOR)))
