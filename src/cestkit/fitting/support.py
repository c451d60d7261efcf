"""Whether a protocol leaves a fit any chance. Each answer is a reason, or None."""

import numpy as np

from cestkit.data.coverage import water_dip_problem
from cestkit.fitting.pools import WATER, LorentzianModel


def protocol_problem(model: LorentzianModel, offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets cannot pin down this model."""
    offsets = np.unique(offsets_ppm)
    if WATER in model.pools and (problem := water_dip_problem(offsets)):
        return problem
    if len(offsets) <= len(model.parameters):
        return f"{len(offsets)} offsets are too few for the {len(model.parameters)} parameters of {model.name}."
    return None
