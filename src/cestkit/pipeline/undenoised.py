"""The maps that a run would have given without denoising, for comparison."""

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.maps import Map
from cestkit.pipeline.results import Results
from cestkit.pipeline.steps.b1 import corrected_maps


def undenoised_maps(results: Results, voxels: np.ndarray) -> dict[str, dict[str, Map]]:
    """Like `Results.maps_by_level`, for the levels' analyses in `voxels`. B0 stays that of the denoised spectra."""
    by_level: dict[str, dict[str, Map]] = {}
    for level in results.levels:
        inside = voxels & np.isfinite(level.z.data[..., 0])
        spectra = Spectra(level.measured, inside, t1_s=results.fields.t1_s, b1_rel=results.fields.b1_rel)
        by_level[level.name] = level.maps_from(spectra) if inside.any() else {}
    if results.b1_interpolation is not None:
        by_level[""] = {one.name: one for one in corrected_maps(list(by_level.values()), results.b1_interpolation)}
    return by_level
