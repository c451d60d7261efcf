"""Whether a protocol can carry a fit, and whether a model suits a scan. Each answer is a reason, or None."""

import numpy as np

from cestkit.fitting.pools import WATER, LorentzianModel
from cestkit.fitting.result import LorentzianFit
from cestkit.fitting.voxels import bound_flag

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


def unsuited_pools(fit: LorentzianFit, index: int = 0) -> dict[str, str]:
    """The pools that the fit of a mean spectrum, at this flat index, shows to be meaningless, with the reasons."""

    def on_bound(parameter: str) -> bool:
        return bool(status & bound_flag(names.index(parameter)))

    residual, status, names = fit.residual.flat[index], int(fit.status.flat[index]), fit.names
    if not residual < _WORST_MEAN_RESIDUAL:
        return dict.fromkeys(fit.model.solutes, f"the fit misses the spectrum by {residual:.3f} in Z")
    reasons = {}
    for name, pool in fit.model.solutes.items():
        if on_bound(f"{name}_amplitude"):
            if fit.maps[f"{name}_amplitude"].flat[index] > sum(pool.amplitude[1:]) / 2:
                reasons[name] = "its amplitude ends on its upper bound"
        elif not pool.broad and on_bound(f"{name}_center") and on_bound(f"{name}_width"):
            reasons[name] = "its center and width end on their bounds"
    return reasons
