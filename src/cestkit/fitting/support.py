"""Whether a protocol can carry a fit, and whether a model suits a scan. Each answer is a reason, or None."""

import numpy as np

from cestkit.fitting.pools import WATER, LorentzianModel
from cestkit.fitting.result import LorentzianFit

_WINGS_PPM = 6.5
_WORST_MEAN_RESIDUAL = 0.025


def water_dip_problem(offsets_ppm: np.ndarray) -> str | None:
    near = np.unique(offsets_ppm[abs(offsets_ppm) <= 2.1])
    if len(near) < 4 or near.min() > 0 or near.max() < 0 or abs(near).min() > 0.5:
        return "The offsets do not sample the water dip."
    return None


def protocol_problem(model: LorentzianModel, offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets cannot pin down this model."""
    offsets = np.unique(offsets_ppm)
    if WATER in model.pools and (problem := water_dip_problem(offsets)):
        return problem
    if len(offsets) <= len(model.parameters):
        return f"{len(offsets)} offsets are too few for the {len(model.parameters)} parameters of {model.name}."
    for name, pool in model.solutes.items():
        if pool.broad and (abs(offsets) > _WINGS_PPM).sum() < 2:
            return f"The {name} pool of {model.name} needs offsets beyond ±{_WINGS_PPM:g} ppm."
        if not pool.broad and (abs(offsets - pool.offset_ppm) <= max(1.0, pool.width[0] / 2)).sum() < 2:
            return f"The {name} pool of {model.name} needs offsets near {pool.offset_ppm:g} ppm."
    return None


def unsuited_pools(mean: LorentzianFit) -> dict[str, str]:
    """The pools that the fit of a scan's mean spectrum, which has next to no noise, shows to be meaningless."""
    residual = mean.residual.item()
    if not residual < _WORST_MEAN_RESIDUAL:
        return dict.fromkeys(mean.model.solutes, f"it misses the mean spectrum by {residual:.3f} in Z")
    reasons = {}
    for name, pool in mean.model.solutes.items():
        if mean.on_bound(f"{name}_amplitude").item():
            if mean.maps[f"{name}_amplitude"].item() > pool.amplitude[1]:
                reasons[name] = "its amplitude in the mean spectrum is on its upper bound"
        elif not pool.broad and mean.on_bound(f"{name}_center").item() and mean.on_bound(f"{name}_width").item():
            reasons[name] = "its center and width in the mean spectrum are on their bounds"
    return reasons
