"""The B1 correction of a run with several levels."""

from dataclasses import replace

import numpy as np

from cestkit.corrections.b1 import B1Correction, correct_b1
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import shared_points
from cestkit.pipeline.analysis import analyzed, corrected
from cestkit.pipeline.log import Log
from cestkit.pipeline.results import Level, Results

_CONTRASTS = ("mtr_", "arex_", "cest_")


def correct_levels(results: Results, log: Log) -> None:
    """Add the corrected contrasts to the run's maps, or the corrected spectra as a level without a name."""
    levels, settings, mask = list(results.levels), results.settings, np.asarray(results.mask)
    nominal = [float(level.z.b1_ut or 0) for level in levels]
    combined = None
    with log.step("B1 correction") as step:
        if len(set(nominal)) < 2:
            raise UnsupportedError("It takes two or more B1 levels, so the maps are not corrected for B1.")
        if "b1" not in results.maps:
            raise UnsupportedError("There is no B1 map (--b1-map or --wasabi), so each level's maps are uncorrected.")
        if len(set(nominal)) < len(nominal):
            raise UnsupportedError("Repeats were kept apart, so each level's maps are uncorrected.")
        found = _corrected([mask] * len(levels), results)
        if settings.b1_on == "z":
            combined = (
                _spectra([corrected(level.measured, mask) for level in levels], results),
                _spectra([level.z for level in levels], results),
            )
        else:
            results.maps |= corrected_maps([level.maps for level in levels], results)
        results.maps["b1_extrapolation"] = found.extrapolation
        share = float(np.mean(found.extrapolation[mask] != 0))
        step.facts = {"target_ut": found.target_ut, "levels_ut": nominal, "on": settings.b1_on, "extrapolated": share}
        step.note(f"The results are corrected to {found.target_ut:g} µT; {share:.0%} of the voxels were extrapolated.")
    if combined:
        level = analyzed(
            "", *combined, mask & np.isfinite(combined[1].data[..., 0]), results.maps.get("t1"), settings, log
        )
        results.levels.insert(0, level)
        results.maps |= level.maps


def corrected_maps(by_level: list[dict[str, np.ndarray]], results: Results) -> dict[str, np.ndarray]:
    """The contrasts that every named level has, at the target B1."""
    names = [name for name in by_level[0] if name.startswith(_CONTRASTS) and all(name in maps for maps in by_level)]
    return {name: _corrected([maps[name] for maps in by_level], results).data for name in names}


def _corrected(values: list[np.ndarray], results: Results) -> B1Correction:
    named: list[Level] = [level for level in results.levels if level.name]
    nominal = [float(level.z.b1_ut or 0) for level in named]
    return correct_b1(values, nominal, results.maps["b1"], target_ut=results.settings.b1_target_ut)


def _spectra(levels: list[ZSpectra], results: Results) -> ZSpectra:
    """At the offsets that all levels have."""
    shared = shared_points(*(z.offsets_ppm for z in levels))
    if shared[0].mean() < 0.5:
        raise UnsupportedError("The levels have different offsets, so B1 can only be corrected with --b1-on maps.")
    found = _corrected([z.data[..., frames] for z, frames in zip(levels, shared, strict=True)], results)
    return replace(levels[0].frames(shared[0]), data=found.data, b1_ut=found.target_ut)
