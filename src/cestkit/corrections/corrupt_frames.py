"""Frames that no rigid transform can repair: ghosts, motion during the readout, lost signal."""

import numpy as np

from cestkit.data.frames import FrameTable

_NEAR_WATER_PPM = 1.5
_FEWEST_FRAMES = 12
"""Fewer cannot explain one another."""
_STRANGE_FACTOR = 6
_STRANGE_SHARE, _STRANGE_SHARE_IF_UNIQUE = 0.025, 0.2
"""Of the brightest frame. M0 and the frames in the water dip have few like them, so more of them stays unexplained."""
_DARK_SHARE = 0.4


def corrupt_frames(values: np.ndarray, frames: FrameTable) -> np.ndarray:
    """For each frame of aligned samples (frame, point): whether the other frames cannot explain it, or it is dark."""
    brightness = values.mean(1)
    blank = np.ptp(values, axis=1) <= 1e-6 * brightness.max()
    if len(frames) < _FEWEST_FRAMES:
        return blank
    near_water = abs(frames.offset_ppm) < _NEAR_WATER_PPM

    moments = np.cov(values) + 1e-8 * brightness.max() ** 2 * np.eye(len(frames))
    unexplained = 1 / np.sqrt(np.diag(np.linalg.inv(moments)))
    least = np.where(near_water | frames.is_m0, _STRANGE_SHARE_IF_UNIQUE, _STRANGE_SHARE) * brightness.max()
    strange = unexplained > np.maximum(_STRANGE_FACTOR * np.median(unexplained), least)

    order = frames.spectral_order()
    beside = np.pad(brightness[order], 1, mode="reflect")
    dark = np.empty(len(frames), bool)
    dark[order] = brightness[order] < _DARK_SHARE * np.minimum(beside[:-2], beside[2:])
    return blank | strange | (dark & ~near_water)
