"""The analyses of one level: which maps it gets, where fat distorts them, and their standard errors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.fat import Fat
from cestkit.data.frames import FrameTable
from cestkit.data.quantities import B0
from cestkit.pipeline.level import FAULTY, Level, LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import Outcome, analyze, suited
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.standard_errors import with_field_errors, with_true_errors
from cestkit.pipeline.steps.b0 import B0_CORRECTION
from cestkit.pipeline.steps.fat import FAT_CHECK, found_fat, without_ruined
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.protocol import CHOICE_OF_MAPS, acquired_offsets, chosen_maps
from cestkit.planning.choice import Choice


def analyze_level(
    level: LevelSpectra,
    analyses: Sequence[type[Analysis]],
    mask: np.ndarray,
    fields: Fields,
    settings: Settings,
    log: Log,
    *,
    first: Level | None = None,
    acquired: FrameTable | None = None,
    separate: bool = False,
) -> Level:
    """A level with its outcomes.

    Parameters
    ----------
    first : the run's first level, if this is a later one.
    acquired : the frames of the run, before any were left out.
    separate : as in `Spectra`.
    """
    spectra = replace(level.spectra(mask, fields), separate=separate, progress=log.progress)
    fat = None
    if level.refusal != FAULTY:
        with log.step(FAT_CHECK):
            fat = log.keep(found_fat(level.name, spectra))
    is_placed = level.z.b0_ppm is not None or separate
    corrected = spectra.corrected if is_placed else None  # now, while the memory that the images left is quick to get
    earlier = first.outcomes if first else {}
    outcomes, withheld = outcomes_of(level, analyses, spectra, fields, fat, settings, log, earlier, acquired)
    measured = level.measured
    if corrected is None:  # an image without B0 takes what an analysis found
        if found := [one.values for outcome in outcomes.values() for one in outcome.maps if one.quantity is B0]:
            measured, spectra = measured.with_shift(found[0]), replace(spectra, z=level.z.with_shift(found[0]))
        corrected = spectra.corrected
    before = level.before.measured if level.before else None
    return Level(level.name, measured, corrected, outcomes, before, fields, withheld, fat)


def outcomes_of(
    level: LevelSpectra,
    analyses: Sequence[type[Analysis]],
    spectra: Spectra,
    fields: Fields,
    fat: Fat | None,
    settings: Settings,
    log: Log,
    first: Mapping[str, Outcome] | None = None,
    acquired: FrameTable | None = None,
) -> tuple[dict[str, Outcome], dict[str, str]]:
    """As `analyze` gives them. A broken scan gets no contrasts, and any other those that its protocol can give."""
    analyses = suited(analyses, spectra, settings)
    choices: dict[str, Choice] = {}
    if level.refusal:
        choices = {kind.name: Choice.refused(kind.map_names(spectra, settings), level.refusal) for kind in analyses}
    elif spectra.z.nucleus == "1H" and any(kind.lines(spectra.z, settings) for kind in analyses):
        offsets_ppm = acquired_offsets(acquired or spectra.z.frame_table, spectra.z)
        with log.step(CHOICE_OF_MAPS):
            choices = log.keep(chosen_maps(analyses, spectra, offsets_ppm, settings))
    outcomes, withheld = analyze(analyses, spectra, choices, settings, log, first)
    if fat is not None:
        with log.step(FAT_CHECK):
            outcomes = log.keep(without_ruined(outcomes, spectra, fat))
    if (copies := level.noisy_spectra(fields)) is not None and level.monte_carlo is not None:
        for name in outcomes:  # one by one, so that the unscaled errors of only one are held twice
            outcomes[name] = with_true_errors(outcomes[name], copies, level.monte_carlo.voxels)
        if level.field is not None and level.z.nucleus == "1H":
            with log.step(B0_CORRECTION):
                outcomes = log.keep(with_field_errors(outcomes, level, copies))
    return outcomes, withheld


def withheld_at(levels: Sequence[Level]) -> dict[str, str]:
    """The maps that any level lacks, each with the reason at the weakest such level."""
    return {
        name: f"At {level.name}: {reason}" if any(name in other.typed_maps for other in levels) else reason
        for level in reversed(levels)
        for name, reason in level.withheld.items()
    }
