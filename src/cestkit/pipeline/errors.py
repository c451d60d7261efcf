"""Standard errors that allow for denoising, and for the noise of M0 and B0.

An analysis gives its errors for independent noise in each frame. Here it runs again on the noisy copies of `trials`.
Their scatter over its own errors is the factor by which those are scaled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.corrections.b1 import B1Interpolation
from cestkit.data.casorati import some_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map
from cestkit.pipeline.level import Level
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.steps.b1 import corrected_maps, corrected_spectra
from cestkit.pipeline.trials import COPIES, Trials

_FEWEST_VOXELS = 4
_VOXELS_ACROSS_LEVELS = 12
"""Fits of all frames at once are slow."""
_WILD_FACTOR = 3.0
"""A voxel whose scatter is this many times the typical one has a fit that jumps, and counts no further."""


@dataclass(frozen=True, eq=False, repr=False)
class TrueErrors:
    """Scales the errors of a run's results, each in its turn."""

    trials: Trials
    _tried: dict[str, dict[str, Map]] = field(default_factory=dict)
    """The maps of each level's copies, with their true errors."""

    def of_level(self, level: Level) -> Level:
        if not level.outcomes:
            return level
        return self._of_level(level, self.trials.by_level[level.name])

    def of_level_at_target(self, level: Level, interpolation: B1Interpolation) -> Level:
        """For the level that was interpolated from the spectra of the others, and so has one B1 everywhere."""
        others = list(self.trials.by_level.values())
        z = corrected_spectra([one.corrected for one in others], interpolation.at(self.trials.voxels))
        return self._of_level(level, replace(others[0], z=z, mask=np.isfinite(z.data).all(-1), b1_rel=None))

    def of_maps_at_target(self, maps: Sequence[Map], interpolation: B1Interpolation) -> list[Map]:
        """For maps that were interpolated from the levels, whose errors are alike after a joint denoising."""
        return _scaled(maps, corrected_maps(list(self._tried.values()), interpolation.at(self.trials.voxels)))

    def across_levels(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        assert self.trials.all_frames is not None
        copies, voxels = self.trials.all_frames, self.trials.voxels[::COPIES]
        scaled = {}
        for name, outcome in outcomes.items():
            has_values = np.zeros(len(voxels), bool)
            for one in outcome.maps:
                has_values |= np.isfinite(one.values.take(voxels))
            chosen = some_voxels(has_values, _VOXELS_ACROSS_LEVELS + 1)
            mask = copies.mask & np.repeat(chosen, COPIES)[:, None, None]
            scaled[name] = _tried_on(replace(copies, mask=mask), outcome)[0]
        return scaled

    def _of_level(self, level: Level, copies: Spectra) -> Level:
        outcomes, tried = {}, self._tried.setdefault(level.name, {})
        for name, outcome in level.outcomes.items():
            outcomes[name], maps = _tried_on(copies, outcome)
            tried |= {one.name: one for one in maps}
        return replace(level, outcomes=outcomes)


def _tried_on(copies: Spectra, outcome: Outcome) -> tuple[Outcome, list[Map]]:
    """The outcome and the maps of the copies, both with true errors."""
    findings = outcome.findings
    if all(one.error is None for one in (*findings.maps, *findings.parameters)) or not copies.mask.any():
        return outcome, []
    try:
        tried = outcome.analysis.run(copies)
    except UnsupportedError:  # B0 may move an offset out of reach in all of a few voxels
        return outcome, []
    maps = _scaled(findings.maps, tried.maps, outcome.analysis.least_error_share)
    for one, factor in zip(findings.parameters, _factors(findings.parameters, tried.parameters), strict=True):
        if one.error is not None:
            one.error[...] *= factor  # in place, since copies of so many would set the run's peak memory
    return replace(outcome, findings=replace(findings, maps=maps)), _scaled(tried.maps, tried.maps)


def _scaled(maps: Sequence[Map], tried: Sequence[Map], least_factor: float = 0.0) -> list[Map]:
    return [
        one if one.error is None else replace(one, error=one.error * max(factor, least_factor))
        for one, factor in zip(maps, _factors(maps, tried), strict=True)
    ]


def _factors(maps: Sequence[Map], tried: Sequence[Map]) -> list[float]:
    """A map that has values in too few of the copies, as pH may, takes the factor of those that it was made with."""
    factors = {one.name: factor for one in tried if (factor := _factor(one))}
    usual = float(np.median(list(factors.values()) or 1))
    return [factors.get(one.name, usual) for one in maps]


def _factor(tried: Map) -> float | None:
    """The scatter of the copies over their error, if enough voxels show it."""
    if tried.error is None:
        return None
    values, error = tried.values.reshape(-1, COPIES), tried.error.reshape(-1, COPIES)[:, 0]
    scatter = np.sqrt(np.square(values[:, 1:] - values[:, :1]).mean(1))
    telling = (scatter > 0) & (error > 0)
    if telling.sum() < _FEWEST_VOXELS:
        return None
    ratios = scatter[telling] / error[telling]
    return float(np.sqrt(np.square(np.minimum(ratios, _WILD_FACTOR * np.median(ratios))).mean()))
