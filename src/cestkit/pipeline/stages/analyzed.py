"""Stage 4: the analyses of each level, then what spans the levels: tissue classes, B1 correction and regions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.fat import Fat
from cestkit.data.frames import FrameTable
from cestkit.data.quantities import B0, FAT_FRACTION
from cestkit.pipeline.errors import TrueErrors
from cestkit.pipeline.field_errors import with_field_errors
from cestkit.pipeline.level import Level
from cestkit.pipeline.level_spectra import B0_CORRECTION, FAULTY, LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import Outcome, analyses_by_reach, analyze, suited
from cestkit.pipeline.regions import find_regions
from cestkit.pipeline.results import Results, results_of
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.images import Prepared
from cestkit.pipeline.stages.spectra import Normalized
from cestkit.pipeline.steps import b1
from cestkit.pipeline.steps.fat import FAT_CHECK, found_fat, without_ruined
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.protocol import CHOICE_OF_MAPS, acquired_offsets, chosen_maps
from cestkit.pipeline.steps.tissue import tissue_classes
from cestkit.pipeline.trials import Trials
from cestkit.planning.choice import Choice

_TISSUE = "tissue classes"


def analyze_spectra(normalized: Normalized, trials: Trials, settings: Settings, log: Log) -> Results:
    prepared, fields, mask = normalized.prepared, normalized.prepared.fields, normalized.prepared.mask.voxels
    by_level, spanning = analyses_by_reach(settings, normalized.levels[0].z.nucleus)
    true_errors = TrueErrors(trials)
    levels = _levels(normalized, by_level, true_errors, settings, log)
    across: Mapping[str, Outcome] = {}
    withheld: dict[str, str] = {}
    if (frames := normalized.all_frames) is not None:
        across, withheld = _outcomes(
            frames, spanning, _spectra(frames, mask, fields, log), levels[0].fat, settings, log
        )
        across = true_errors.across_levels(across)
        across = _with_field_errors(across, trials.all_frames, frames, log)
    sound = [level for level, spectra in zip(levels, normalized.levels, strict=True) if not spectra.refusal]
    refusal = next((spectra.refusal for spectra in normalized.levels if spectra.refusal), "")
    tissue = _tissue(prepared, sound, refusal, log)

    maps = [one for one in levels[0].typed_maps.values() if one.quantity in (B0, FAT_FRACTION) or not levels[0].name]
    maps += [one for outcome in across.values() for one in outcome.maps]
    at_target = _b1_corrected(prepared, levels, bool(by_level), settings, log)
    if at_target is not None:
        if at_target.measured is None or at_target.z is None:
            maps += [*true_errors.of_maps_at_target(at_target.maps, at_target.interpolation), at_target.extrapolation]
        else:
            spectra = LevelSpectra("", at_target.measured, at_target.z, refusal)
            reached = mask & np.isfinite(at_target.z.data[..., 0])
            even = replace(fields, b1_rel=None)  # these spectra have the target B1 in every voxel
            level = analyzed_level(spectra, by_level, reached, even, settings, log)
            levels.insert(0, true_errors.of_level_at_target(level, at_target.interpolation))
            maps += [at_target.extrapolation, *levels[0].typed_maps.values()]

    origin, made = prepared.origin, {one.name for one in maps}
    return replace(
        results_of(prepared, maps, settings, log),
        denoising=normalized.denoising,
        withheld={name: why for name, why in (_withheld_at(levels) | withheld).items() if name not in made},
        levels=levels,
        across_levels=across,
        b1_interpolation=at_target.interpolation if at_target and at_target.maps else None,
        tissue=tissue,
        regions=find_regions(mask, tissue, origin.given.rois, origin.extras.roi_names),
    )


def _withheld_at(levels: Sequence[Level]) -> dict[str, str]:
    """The maps that any level lacks, each with the reason at the weakest such level."""
    return {
        name: f"At {level.name}: {reason}" if any(name in other.typed_maps for other in levels) else reason
        for level in reversed(levels)
        for name, reason in level.withheld.items()
    }


def _levels(
    normalized: Normalized, analyses: Sequence[type[Analysis]], true_errors: TrueErrors, settings: Settings, log: Log
) -> list[Level]:
    """Each level analyzed, with errors that allow for denoising and for a drift that was not measured."""
    mask, fields = normalized.prepared.mask.voxels, normalized.prepared.fields
    acquired = normalized.prepared.origin.frames
    levels: list[Level] = []
    for spectra in normalized.levels:
        first = levels[0].outcomes if levels else None
        level = analyzed_level(spectra, analyses, mask, fields, settings, log, first=first, acquired=acquired)
        levels.append(true_errors.of_level(level))
    for index, (level, spectra) in enumerate(zip(levels, normalized.levels, strict=True)):
        outcomes = _with_field_errors(level.outcomes, true_errors.trials.by_level.get(level.name), spectra, log)
        levels[index] = replace(level, outcomes=outcomes)
    return levels


def _with_field_errors(
    outcomes: Mapping[str, Outcome], sample: Spectra | None, level: LevelSpectra, log: Log
) -> Mapping[str, Outcome]:
    if sample is None or level.field is None or level.z.nucleus != "1H":
        return outcomes
    return log.required(B0_CORRECTION, with_field_errors, outcomes, level, sample)


def _b1_corrected(
    prepared: Prepared, levels: Sequence[Level], are_analyzed: bool, settings: Settings, log: Log
) -> b1.AtTarget | None:
    """The levels at one B1. If that cannot be had, the log gets the verdict on leaving B1 as it is."""
    b1_rel, at_target = prepared.fields.b1_rel, None
    has_powers = are_analyzed and len({level.z.b1_ut for level in levels}) > 1  # else a level may have several
    if settings.b1_target_ut or has_powers or (are_analyzed and b1_rel is not None):
        at_target = log.optional("B1 correction", b1.at_target, levels, b1_rel, prepared.mask.voxels, settings)
    if at_target is None:
        log.required(SPECTRUM_CHECK, b1.uncorrected, levels, b1_rel, prepared.mask)
    return at_target


def analyzed_level(
    level: LevelSpectra,
    analyses: Sequence[type[Analysis]],
    mask: np.ndarray,
    fields: Fields,
    settings: Settings,
    log: Log,
    *,
    first: Mapping[str, Outcome] | None = None,
    acquired: FrameTable | None = None,
    separate: bool = False,
) -> Level:
    """A level with its outcomes.

    Parameters
    ----------
    first : the outcomes of the run's first level.
    acquired : the frames of the run, before any were left out.
    separate : as in `Spectra`.
    """
    spectra = replace(_spectra(level, mask, fields, log), separate=separate)
    measured, before = level.measured, None if level.before is None else level.before.measured
    fat = None if level.refusal == FAULTY else log.required(FAT_CHECK, found_fat, level.name, spectra)
    if level.z.b0_ppm is not None or separate:
        corrected = spectra.corrected  # first, while the memory that the images have just left is quick to get
        outcomes, withheld = _outcomes(level, analyses, spectra, fat, settings, log, first, acquired)
        return Level(level.name, measured, corrected, outcomes, before, fields, withheld, fat)
    outcomes, withheld = _outcomes(level, analyses, spectra, fat, settings, log, first, acquired)
    found_b0 = [one.values for outcome in outcomes.values() for one in outcome.maps if one.quantity is B0]
    if found_b0:  # an image without B0 takes what an analysis found
        measured, spectra = measured.with_shift(found_b0[0]), replace(spectra, z=level.z.with_shift(found_b0[0]))
    return Level(level.name, measured, spectra.corrected, outcomes, before, fields, withheld, fat)


def _spectra(level: LevelSpectra, mask: np.ndarray, fields: Fields, log: Log) -> Spectra:
    before = None if level.before is None else level.before.z
    return replace(fields.beside(level.z, mask, before), progress=log.progress)


def _outcomes(
    level: LevelSpectra,
    analyses: Sequence[type[Analysis]],
    spectra: Spectra,
    fat: Fat | None,
    settings: Settings,
    log: Log,
    first: Mapping[str, Outcome] | None = None,
    acquired: FrameTable | None = None,
) -> tuple[dict[str, Outcome], dict[str, str]]:
    """As `analyze` gives them. A broken scan gets no contrasts, and any other those that its protocol can give."""
    analyses, choices = suited(analyses, spectra, settings), None
    if level.refusal:
        choices = {kind.name: Choice.refused(kind.map_names(spectra, settings), level.refusal) for kind in analyses}
    elif spectra.z.nucleus == "1H" and any(kind.lines(spectra.z, settings) for kind in analyses):
        offsets_ppm = acquired_offsets(acquired or spectra.z.frame_table, spectra.z)
        choices = log.required(CHOICE_OF_MAPS, chosen_maps, analyses, spectra, offsets_ppm, settings)
    outcomes, withheld = analyze(analyses, spectra, choices or {}, settings, log, first)
    if fat is not None:
        outcomes = log.required(FAT_CHECK, without_ruined, outcomes, spectra, fat)
    return outcomes, withheld


def _tissue(prepared: Prepared, levels: Sequence[Level], refusal: str, log: Log) -> np.ndarray | None:
    given, mask = prepared.origin.given.tissue, prepared.mask
    if given is not None:
        return (given * mask.voxels).astype(np.uint8)
    if not mask.outline.is_brain:
        return None
    if not levels:
        log.leave_out(_TISSUE, refusal)
        return None
    # The highest power has the most magnetization transfer.
    return log.optional(_TISSUE, tissue_classes, levels[-1].z, mask, prepared.fields)
