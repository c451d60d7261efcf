"""Artifacts as noise. Pulsation, ghosts and wavering gain have structure in space, but are rough along the offsets."""

import math

import numpy as np

from cestkit.denoising.axis import Sweep
from cestkit.denoising.families import rough_directions
from cestkit.denoising.noise import mean_square
from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import principal_axes

_ROUGH_SHARE = 0.4
_ROUGHEST_MEAN = 0.02
"""No subject shakes so much that the mean spectrum is typically off by this share. Its offsets are then mislabeled,
or something else than the offset varies, as in fingerprinting."""
_SMOOTH_COMPONENT, _STRONG_COMPONENT = 0.1, 3.0
"""A component is signal if it has under this share of the roughness of noise, and over this many times its power."""
_CHANCE_ERRORS = 2.0
_LARGEST_FACTOR = 10.0
"""Where thermal noise is this much weaker still, what looks rough is as likely the true fine shape of a line."""
_NOISE_VOXELS = 1.3
"""Vessels are small, so the whole noise is mapped finely (a Gaussian's sigma)."""


def smooth_sweeps(sweeps: tuple[Sweep, ...], brightness: np.ndarray) -> tuple[Sweep, ...]:
    """The sweeps along which the mean signal, `brightness` (frame,), is smooth."""
    smooth = []
    for sweep in sweeps:
        rough, spectrum = rough_directions(sweep, _ROUGH_SHARE), brightness[sweep.frames]
        roughness = abs(rough @ (spectrum @ rough))[rough.any(1)]
        if len(roughness) and np.median(roughness) < _ROUGHEST_MEAN * np.median(spectrum):
            smooth.append(sweep)
    return tuple(smooth)


def whole_noise(white: np.ndarray, region: Region, sweeps: tuple[Sweep, ...], frame_noise: np.ndarray) -> np.ndarray:
    """(voxel,): the noise with its artifacts, measured where no line can be.

    `white` (voxel, frame) has a thermal noise of 1, for which its frames were divided by `frame_noise`.
    """
    if not sweeps:
        return np.ones(len(white), np.float32)
    frames = np.eye(white.shape[1])
    rough = np.hstack([frames[:, sweep.frames] @ rough_directions(sweep, _ROUGH_SHARE) for sweep in sweeps])
    rough = np.linalg.qr(rough * frame_noise[:, None])[0]
    values, vectors = principal_axes(white)
    roughness = np.square(rough.T @ vectors).mean(0) * len(frames)
    signal = vectors[:, (roughness < _SMOOTH_COMPONENT) & (values > _STRONG_COMPONENT)]
    rough = np.linalg.qr(rough - signal @ (signal.T @ rough))[0].astype(np.float32)
    excess = region.local_mean(mean_square(white, rough), _NOISE_VOXELS) - 1
    # An excess that chance explains would only make the map itself noisy.
    by_chance = _CHANCE_ERRORS * math.sqrt(2 / rough.shape[1]) * region.noise_in_blur(_NOISE_VOXELS)
    excess = np.maximum(excess, by_chance)
    return np.sqrt(np.clip(1 + excess - by_chance**2 / excess, 1, _LARGEST_FACTOR**2))
