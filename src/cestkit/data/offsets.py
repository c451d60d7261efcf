"""The saturation offset axis: its checks, and the rules that find the M0 frames on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import Nucleus
from cestkit.data.errors import CestError

UNSATURATED_PPM = 150
"""Proton frames this far from water, or farther, count as unsaturated."""


@dataclass(frozen=True)
class M0Choice:
    """The frames that serve as M0 (none if M0 is a separate image), and the rule that chose them."""

    frames: tuple[int, ...]
    rule: str


def checked_offsets(offsets_ppm: ArrayLike, nucleus: Nucleus) -> np.ndarray:
    """The offsets as a float vector, refused if they are not finite or are evidently in Hz."""
    try:
        offsets = np.atleast_1d(np.asarray(offsets_ppm, float).squeeze())
    except (TypeError, ValueError):
        raise CestError("The offsets must be a list of numbers, one for each frame.") from None
    if offsets.ndim != 1 or not offsets.size or not np.isfinite(offsets).all():
        raise CestError("The offsets must be a list of finite numbers, one for each frame.")
    if _look_like_hz(np.unique(offsets), nucleus):
        raise CestError(
            f"Offsets from {offsets.min():g} to {offsets.max():g} look like Hz, not ppm: "
            "give --offset-unit hz and --larmor-mhz."
        )
    return offsets


def _look_like_hz(distinct: np.ndarray, nucleus: Nucleus) -> bool:
    if len(distinct) < 3:
        return False
    if nucleus == "129Xe":  # dissolved and caged xenon lie within about 300 ppm
        return bool(np.median(abs(distinct)) > 1000 or (len(distinct) >= 7 and np.median(np.diff(distinct)) > 30))
    far = abs(distinct) >= UNSATURATED_PPM
    too_coarse = len(distinct) >= 7 and np.diff(distinct).min() >= 8  # no proton line is sampled so sparsely
    return bool(too_coarse or (far.sum() >= 3 and far.mean() > 0.4))


def m0_frames_by_offset(offsets_ppm: np.ndarray, nucleus: Nucleus) -> M0Choice | None:
    """The M0 frames that the offsets alone reveal, if any."""
    protons = nucleus == "1H"
    far = abs(offsets_ppm) >= UNSATURATED_PPM
    if protons and far.any():
        return M0Choice(tuple(np.flatnonzero(far).tolist()), f"frames {UNSATURATED_PPM} ppm or more from water")
    distance = abs(offsets_ppm - np.median(offsets_ppm))
    outlier = offsets_ppm[distance.argmax()]
    alone = offsets_ppm == outlier
    if alone.mean() < 0.25 and distance.max() >= 5 * distance[~alone].max() and (abs(outlier) >= 50 or not protons):
        return M0Choice(tuple(np.flatnonzero(alone).tolist()), f"frames at {outlier:g} ppm, far from all others")
    return None
