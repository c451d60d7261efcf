"""Whether a protocol leaves a fit any chance. Each answer is a reason, or None."""

import numpy as np

from cestkit.fitting.pools import WATER, LorentzianModel

_DIP_PPM, _FEWEST_IN_DIP, _BOTTOM_PPM = 2.1, 4, 0.5


def water_dip_problem(offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets miss the water dip: it needs a few on both sides, and one near its bottom."""
    near = np.unique(offsets_ppm[abs(offsets_ppm) <= _DIP_PPM])
    if len(near) < _FEWEST_IN_DIP or near.min() > 0 or near.max() < 0 or abs(near).min() > _BOTTOM_PPM:
        return "The offsets do not sample the water dip."
    return None


def protocol_problem(model: LorentzianModel, offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets cannot pin down this model."""
    offsets = np.unique(offsets_ppm)
    if WATER in model.pools and (problem := water_dip_problem(offsets)):
        return problem
    if len(offsets) <= len(model.parameters):
        return f"{len(offsets)} offsets are too few for the {len(model.parameters)} parameters of {model.name}."
    return None
