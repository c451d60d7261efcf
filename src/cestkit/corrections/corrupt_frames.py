"""Frames that no rigid transform can repair: ghosts, motion during the readout, lost signal."""

import numpy as np

_NEAR_WATER_PPM = 1.5


def corrupt_frames(values: np.ndarray, offsets_ppm: np.ndarray, saturated: np.ndarray) -> np.ndarray:
    """For each frame of aligned samples (frame, point): whether the other frames cannot explain it, or it is dark."""
    level, frames = values.mean(1), len(values)
    blank = np.ptp(values, axis=1) <= 1e-6 * level.max()
    if frames < 12:
        return blank
    moments = np.cov(values) + 1e-8 * level.max() ** 2 * np.eye(frames)
    unexplained = 1 / np.sqrt(np.diag(np.linalg.inv(moments)))
    # M0 and the frames in the water dip have few like them, so more of a sound one stays unexplained.
    unique = (abs(offsets_ppm) < _NEAR_WATER_PPM) | ~saturated
    strange = unexplained > np.maximum(6 * np.median(unexplained), np.where(unique, 0.2, 0.025) * level.max())
    order = np.argsort(offsets_ppm, kind="stable")
    beside = np.pad(level[order], 1, mode="reflect")
    dark = np.empty(frames, bool)
    dark[order] = level[order] < 0.4 * np.minimum(beside[:-2], beside[2:])
    return blank | strange | (dark & (abs(offsets_ppm) >= _NEAR_WATER_PPM))
