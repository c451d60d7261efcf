"""The saturation offset axis: its checks, its repeats, and the rules that find the M0 frames on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import Nucleus
from cestkit.data.errors import CestError

UNSATURATED_PPM = 150
"""Proton frames this far from water, or farther, count as unsaturated, unless the spectrum itself is that wide."""
_MOST_FAR_OFFSETS, _MOST_FAR_SHARE = 8, 0.4
_OUTLIER_FACTOR, _OUTLIER_PPM, _MOST_OUTLIER_SHARE = 5, 50, 0.25
_ROUNDING_PPM, _RESCALING = 0.006, 0.001
_AS_PLAYED = 0.95
"""A round offset may be played at this share of its value: "3 T" is 127.7 MHz on one scanner and 123.2 on another."""


@dataclass(frozen=True)
class M0Choice:
    """The frames that serve as M0 (none if M0 is a separate image), and the rule that chose them."""

    frames: tuple[int, ...]
    rule: str


def checked_offsets(offsets_ppm: ArrayLike) -> np.ndarray:
    """The offsets as a vector of finite floats."""
    try:
        offsets = np.atleast_1d(np.asarray(offsets_ppm, float).squeeze())
    except (TypeError, ValueError):
        raise CestError("The offsets must be a list of numbers, one for each frame.") from None
    if offsets.ndim != 1 or not offsets.size or not np.isfinite(offsets).all():
        raise CestError("The offsets must be a list of finite numbers, one for each frame.")
    return offsets


def repeat_labels(offsets_ppm: np.ndarray) -> np.ndarray:
    """For each offset, its number among the distinct ones, ascending.

    Offsets count as one if they differ by no more than rounding to two decimals or a slight rescaling would do.
    """
    labels, label, first = np.empty(len(offsets_ppm), int), -1, -np.inf
    for index in np.argsort(offsets_ppm, kind="stable"):
        if offsets_ppm[index] - first > _ROUNDING_PPM + _RESCALING * abs(offsets_ppm[index]):
            label, first = label + 1, offsets_ppm[index]
        labels[index] = label
    return labels


def unsaturated(offsets_ppm: np.ndarray, nucleus: Nucleus) -> np.ndarray:
    """(frame,): the proton frames that are too far from water to be saturated.

    Where many different offsets lie that far out, they sample a wide spectrum, such as a paramagnetic agent's.
    """
    far = abs(offsets_ppm) >= _AS_PLAYED * UNSATURATED_PPM
    far_count, count = len(np.unique(offsets_ppm[far])), len(np.unique(offsets_ppm))
    is_wide = far_count > _MOST_FAR_OFFSETS or (far_count >= 3 and far_count > _MOST_FAR_SHARE * count)
    if is_wide or nucleus != "1H":
        return np.zeros(len(offsets_ppm), bool)
    return far


def m0_frames_by_offset(offsets_ppm: np.ndarray, nucleus: Nucleus) -> M0Choice | None:
    """The M0 frames that the offsets alone reveal, if any."""
    far = unsaturated(offsets_ppm, nucleus)
    if far.any():
        return M0Choice(tuple(np.flatnonzero(far).tolist()), f"frames {UNSATURATED_PPM} ppm or more from water")
    distance = abs(offsets_ppm - np.median(offsets_ppm))
    outlier, labels = offsets_ppm[distance.argmax()], repeat_labels(offsets_ppm)
    alone = labels == labels[distance.argmax()]
    far_enough = _OUTLIER_FACTOR * distance[~alone].max(initial=0) * (1 - _RESCALING)
    stands_apart = alone.mean() < _MOST_OUTLIER_SHARE and distance.max() >= far_enough
    if stands_apart and (nucleus != "1H" or abs(outlier) >= _AS_PLAYED * _OUTLIER_PPM):
        return M0Choice(tuple(np.flatnonzero(alone).tolist()), f"frames at {outlier:g} ppm, far from all others")
    return None
