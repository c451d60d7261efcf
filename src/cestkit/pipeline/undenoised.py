"""The maps that a run would have given without denoising, for comparison."""

from contextlib import suppress

import numpy as np

from cestkit.contrasts.asymmetry import mtr_asym
from cestkit.contrasts.hypercest import analyze_agents
from cestkit.data.errors import UnsupportedError
from cestkit.fitting.lorentzian import fit_lorentzian
from cestkit.pipeline.analysis import pool_maps
from cestkit.pipeline.b1_levels import corrected_maps
from cestkit.pipeline.results import Level, Results


def undenoised_maps(results: Results, voxels: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """Like `Results.maps_by_level`, for the contrasts in `voxels`. B0 stays that of the denoised spectra."""
    by_level = {
        level.name: _maps(level, voxels & np.isfinite(level.z.data[..., 0]), results) for level in results.levels
    }
    if "b1_extrapolation" in results.maps and "" not in by_level:
        by_level[""] = corrected_maps(list(by_level.values()), results)
    return by_level


def _maps(level: Level, voxels: np.ndarray, results: Results) -> dict[str, np.ndarray]:
    z, settings = level.measured, results.settings
    maps: dict[str, np.ndarray] = {}
    if not voxels.any():
        return {}
    if level.agents:
        centers = [agent.center_ppm for agent in level.agents.agents]
        maps |= analyze_agents(z, agents_ppm=centers, band_ppm=settings.band_ppm, mask=voxels).maps
    if "mtr_asym" in level.maps:
        with suppress(UnsupportedError):
            maps["mtr_asym"] = mtr_asym(z, settings.asym_ppm, mask=voxels)
    if level.fit:
        fit = fit_lorentzian(z, model=level.fit.model, mask=voxels)
        maps |= pool_maps(fit, z, level.withheld, results.maps.get("t1"), settings)
    return maps
