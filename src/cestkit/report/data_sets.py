"""The data sets of a run, which the page never mixes without saying so."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cestkit.data.maps import Map
from cestkit.pipeline.level import Level
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.results import Results

_ACROSS_LEVELS = "all levels"


@dataclass(frozen=True, eq=False, repr=False)
class DataSet:
    """A level, the levels' maps corrected for B1, or what was found in all levels at once.

    Attributes
    ----------
    name : unique within the run.
    label : for people. That of a run's only data set is empty.
    folder : of its maps, which is also their `level` in the region table.
    level : the one with its spectra, if it has any of its own.
    maps : those that analyses made, in the order in which users look for them.
    """

    name: str
    label: str
    folder: str
    level: Level | None
    maps: Sequence[Map]
    outcomes: Sequence[Outcome]

    def placed(self, *places: str) -> list[Map]:
        """The maps that have one of these places in the report."""
        return [one for one in self.maps if one.quantity.place in places]


def data_sets(results: Results) -> list[DataSet]:
    """What stands for the whole run comes first."""
    across = list(results.across_levels.values())
    if len(results.levels) == 1:
        (only,) = results.levels
        return [_of_outcomes(only.name, only.name, only, [*only.outcomes.values(), *across])]
    sets = []
    if results.b1_interpolation is not None:
        sets.append(_interpolated(results, results.b1_interpolation.target_ut))
    if across:
        sets.append(_of_outcomes(_ACROSS_LEVELS, _ACROSS_LEVELS, None, across))
    for level in results.levels:
        label = level.name or _corrected_to(float(level.z.b1_ut or 0))
        sets.append(_of_outcomes(level.name, label, level, list(level.outcomes.values())))
    return sets


def field_maps(results: Results) -> list[Map]:
    """The maps that belong to the scan, and to no data set."""
    of_analyses = {one.name for _, outcome in results.outcomes() for one in outcome.maps}
    return _ordered(one for name, one in results.typed_maps.items() if name not in of_analyses)


def empty_voxels(results: Results, data_set: DataSet, one: Map) -> str:
    """A sentence on how many voxels of the mask have no value in one of the data set's maps, and why."""
    left = np.flatnonzero(results.mask & ~np.isfinite(one.values))
    count, reasons = len(left), []
    if not count:
        return ""
    levels = [data_set.level] if data_set.level else results.levels
    outcomes = [*data_set.outcomes, *(outcome for level in levels for outcome in level.outcomes.values())]

    def without(fields: Iterable[np.ndarray | None]) -> list[np.ndarray]:
        """The gaps of the fields. A map that has values in them does not need that field."""
        gaps = [np.isnan(values) & results.mask for values in fields if values is not None]
        return [gap for gap in gaps if np.isnan(one.values[gap]).all()]

    causes = {
        "are ruined by fat": [outcome.ruined[one.name] for outcome in outcomes if one.name in outcome.ruined],
        "have no clear water dip, and so no B0": without(level.measured.b0_ppm for level in levels),
        "have no B0 in the earlier scan": without(level.before.b0_ppm for level in levels if level.before),
    }
    for reason, places in causes.items():
        lacking = np.zeros(len(left), bool)
        for voxels in places:
            lacking |= voxels.take(left)
        if lacking.any():
            reasons.append(f"{lacking.sum()} {reason}")
        left = left[~lacking]
    if len(left):
        reasons.append(
            f"in {len(left)} the data do not determine it, as where a fit fails or an offset is out of reach"
        )
    return f"{count} of {results.mask.sum()} voxels are empty: {'; '.join(reasons)}."


def _corrected_to(target_ut: float) -> str:
    return f"B1-corrected to {target_ut:.3g} µT"


def _of_outcomes(name: str, label: str, level: Level | None, outcomes: Sequence[Outcome]) -> DataSet:
    maps = [one for outcome in outcomes for one in outcome.maps]
    return DataSet(name, label, level.name if level else "", level, _ordered(maps), outcomes)


def _interpolated(results: Results, target_ut: float) -> DataSet:
    names = {one.name for level in results.levels for outcome in level.outcomes.values() for one in outcome.maps}
    maps = [one for name, one in results.typed_maps.items() if name in names]
    return DataSet("", _corrected_to(target_ut), "", None, _ordered(maps), ())


def _ordered(maps: Iterable[Map]) -> list[Map]:
    return sorted((one for one in maps if one.quantity.place != "mask"), key=lambda one: one.order)


def title_of(outcome: Outcome) -> str:
    title = outcome.analysis.title
    return title[0].upper() + title[1:]
