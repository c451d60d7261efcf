"""What a protocol's offsets cover: the water dip, and the ranges in which Z can be read between them."""

from itertools import pairwise

import numpy as np

from cestkit.data.offsets import repeat_labels

DIP_PPM = 1.05
"""The water dip reaches 1 ppm to each side. The rest lets in an offset of 1 ppm that was rescaled."""
DIP_RANGE_PPM = 2 * DIP_PPM
"""Where B0 may move the dip. One farther out is more likely fat's, at -3.4 ppm."""
_BOTTOM_PPM, _FEWEST_IN_DIP = 0.5, 4
_WIDEST_STEP_PPM = 1.5
_SAME_PPM = 0.01
"""Z holds so far beside a lone or outermost offset, which allows for its rounding."""
_FAR_PPM, _SAME_SHARE = 10, 0.01
"""Farther out, lines are many ppm wide, and Z holds for this share of the offset."""


def water_dip_problem(offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets miss the water dip: it needs a few on both sides, and one near its bottom."""
    near = np.unique(offsets_ppm[abs(offsets_ppm) <= DIP_RANGE_PPM])
    if len(near) < _FEWEST_IN_DIP or near.min() > 0 or near.max() < 0 or abs(near).min() > _BOTTOM_PPM:
        return "The offsets do not sample the water dip."
    return None


def neighbors(offsets_ppm: np.ndarray) -> list[slice]:
    """Distinct, ascending offsets as runs within which Z can be interpolated.

    A run ends at a gap that skips the bottom of the water dip, or is wide. Far from water the spectrum is smooth,
    so a step may be as wide as its middle is far out.
    """
    low, high = offsets_ppm[:-1], offsets_ppm[1:]
    skips_water = (low <= -_BOTTOM_PPM) & (high >= _BOTTOM_PPM)
    is_wide = high - low > np.maximum(_WIDEST_STEP_PPM, abs(low + high) / 2)
    ends = [0, *(np.flatnonzero(skips_water | is_wide) + 1), len(offsets_ppm)]
    return [slice(start, stop) for start, stop in pairwise(ends)]


def is_sampled(offsets_ppm: np.ndarray, at_ppm: float | np.ndarray) -> np.ndarray:
    """Whether Z can be read there: at a measured offset, or between two `neighbors`."""
    distinct = offsets_ppm[np.unique(repeat_labels(offsets_ppm), return_index=True)[1]]
    ends = np.array([distinct[run][[0, -1]] for run in neighbors(distinct)])
    ends = ends + np.where(abs(ends) < _FAR_PPM, _SAME_PPM, _SAME_SHARE * abs(ends)) * [-1, 1]
    return np.any([(at_ppm >= low) & (at_ppm <= high) for low, high in ends], axis=0)
