"""What a run would have given without denoising, for comparison."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.errors import UnsupportedError
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Results
from cestkit.pipeline.steps.b1 import corrected_maps


def without_denoising(results: Results, voxels: np.ndarray) -> Results:
    """The results with each level's analyses repeated on its measured spectra, in `voxels` (x, y, z).

    B0 and `Level.z` stay those of the denoised run. Analyses across levels are left out, with their maps.
    """
    levels = [_repeated(level, results, voxels) for level in results.levels]
    of_analyses = {one.name for _, outcome in results.outcomes() for one in outcome.maps}
    maps = {name: one for name, one in results.typed_maps.items() if name not in of_analyses}
    for level in levels:
        if not level.name:
            maps |= level.typed_maps
    if results.b1_interpolation is not None:
        corrected = corrected_maps([level.typed_maps for level in levels], results.b1_interpolation)
        maps |= {one.name: one for one in corrected}
    return replace(results, levels=levels, typed_maps=maps, across_levels={}, denoising=())


def _repeated(level: Level, results: Results, voxels: np.ndarray) -> Level:
    inside = voxels & np.isfinite(level.z.data[..., 0])
    if not inside.any():
        return replace(level, outcomes={})
    spectra = Spectra(
        level.measured, inside, t1_s=results.fields.t1_s, b1_rel=results.fields.b1_rel, before=level.before
    )
    outcomes = {}
    for name, outcome in level.outcomes.items():
        with suppress(UnsupportedError):  # the noise may hide what an analysis needs
            outcomes[name] = outcome.repeated_on(spectra)
    return replace(level, outcomes=outcomes)
