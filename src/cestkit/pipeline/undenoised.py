"""What a run would have given without denoising, for comparison."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Results
from cestkit.pipeline.slices import map_in, scan_in
from cestkit.pipeline.steps.b1 import corrected_maps
from cestkit.pipeline.steps.fat import with_ruined


def without_denoising(results: Results, slices: slice = slice(None)) -> Results:
    """The results with each level's analyses repeated on its measured spectra.

    They have only the maps of analyses, and those only for the `slices` along z. B0 and the levels' spectra stay those
    of the denoised run. Analyses across levels are left out.
    """
    levels = [_repeated(level, slices) for level in results.levels]
    by_level = [{one.name: one for outcome in level.outcomes.values() for one in outcome.maps} for level in levels]
    maps: dict[str, Map] = {}
    if not levels[0].name:
        maps |= by_level[0]
    if (whole := results.b1_interpolation) is not None:
        line, parabola = whole.line_weights[..., slices], whole.parabola_weights[..., slices]
        interpolation = replace(whole, line_weights=line, parabola_weights=parabola)
        maps |= {one.name: one for one in corrected_maps(by_level, interpolation)}
    return replace(results, levels=levels, typed_maps=maps, across_levels={}, denoising=())


def _repeated(level: Level, slices: slice) -> Level:
    inside = np.isfinite(level.z.data[:, :, slices, 0])
    if not inside.any():
        return replace(level, outcomes={})
    before = None if level.before is None else scan_in(slices, level.before)
    fields = level.fields.each(partial(map_in, slices))
    spectra = fields.beside(scan_in(slices, level.measured), inside, before)
    outcomes = {}
    for name, outcome in level.outcomes.items():
        with suppress(UnsupportedError):  # the noise may hide what an analysis needs
            ruined = {of: voxels[:, :, slices] for of, voxels in outcome.ruined.items()}
            outcomes[name] = with_ruined(outcome.repeated_on(spectra), ruined)
    return replace(level, outcomes=outcomes)
