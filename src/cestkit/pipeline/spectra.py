"""From images to the spectra of each level: normalized, averaged and corrected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from cestkit.analyses.dynamic import is_time_course
from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.joint import join_frames
from cestkit.data.series import OffsetImages, ZSpectra, as_real
from cestkit.pipeline.corrections import CORRECTIONS
from cestkit.pipeline.images import Prepared
from cestkit.pipeline.level import FAULTY, LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.monte_carlo import MonteCarlo, Versions
from cestkit.pipeline.outcome import analyses_by_reach
from cestkit.pipeline.quality import averaging, faults
from cestkit.pipeline.quality.averaging import AVERAGING
from cestkit.pipeline.quality.faults import SPECTRUM_CHECK, Subject
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps import b0_field, levels
from cestkit.pipeline.steps.denoising import with_noise
from cestkit.pipeline.steps.levels import NORMALIZATION, Grouping, Groups, means_of

OVER_RMS = "Fingerprints have no M0, so each was divided by its root mean square."


@dataclass(frozen=True, eq=False, repr=False)
class Normalized(Brief):
    """The spectra of a run.

    Attributes
    ----------
    levels : weakest saturation first.
    all_frames : the examination as it was acquired, if an analysis works across levels.
    """

    prepared: Prepared
    levels: Sequence[LevelSpectra]
    all_frames: LevelSpectra | None


def make_spectra(prepared: Prepared, settings: Settings, log: Log) -> Normalized:
    """The spectra of the prepared images. If the last is from before an injection, it becomes their `before`."""
    monte_carlo = MonteCarlo.within(prepared.mask.voxels)
    if prepared.origin.auxiliary.before is None:
        return _spectra_of(prepared, monte_carlo, settings, log)
    spectra = _spectra_of(prepared.part(np.s_[:-1]), monte_carlo, settings, log)
    averaged = settings.model_copy(update={"repeats": "average"})
    before, *others = _spectra_of(prepared.part(np.s_[-1:]), monte_carlo, averaged, log, spectra.levels[0]).levels
    if others or len({level.z.b1_ut for level in spectra.levels}) > 1:
        raise CestError("With `before`, both scans must have one level of saturation: run each level by itself.")
    refusal = before.refusal and f"The earlier scan cannot be used. {before.refusal}"
    with_before = [replace(level, before=before, refusal=level.refusal or refusal) for level in spectra.levels]
    return replace(spectra, levels=with_before)


def _spectra_of(
    prepared: Prepared, monte_carlo: MonteCarlo, settings: Settings, log: Log, later: LevelSpectra | None = None
) -> Normalized:
    """`later` is the scan that this one is to be compared with."""
    images = _versions(prepared, monte_carlo)
    if is_fingerprinting(settings):
        return _fingerprints(prepared, images, monte_carlo, settings, log)
    parts = _normalized(images, prepared.mask.voxels, settings, log)
    subject, grouping, faulty = _sorted_out(parts.measured, prepared, settings, log)
    mask, fields, groups = subject.voxels, prepared.fields, grouping.groups(parts.measured)
    if faulty:  # by their new names, since the valid inputs of a level now stand alone
        faulty, _ = faults.faulty_levels(groups, subject)
    means = parts.each(lambda spectra: means_of(grouping.groups(spectra)))
    clocks = grouping.groups(b0_field.clocks(parts.measured))
    by_level = []
    for name, clock in means_of(clocks).items():
        level = LevelSpectra.of(name, means.each(itemgetter(name)), monte_carlo)
        refusal, times = FAULTY if name in faulty else "", b0_field.read_clocks(clock)[0]
        by_level.append(replace(level, refusal=refusal, later=later, times=times))

    for correct in CORRECTIONS:
        by_level = correct(by_level, mask, fields, settings, log)

    hidden_noise = max((found.acquired_noise_in_z(mask) for found in prepared.origin.reconstructions), default=0.0)
    with log.step(SPECTRUM_CHECK):
        for level in by_level:
            repeats = levels.repeats_in(groups[level.name])
            log.add(SPECTRUM_CHECK, faults.judged_level(level, subject, repeats, hidden_noise))
    if all(level.rejects_map for level in by_level):
        fields = replace(fields, b0_ppm=None, b0_after_ppm=None)
    denoising = [*prepared.denoising, *(level.denoising for level in by_level if level.denoising)]
    prepared = replace(prepared, mask=replace(prepared.mask, voxels=mask), fields=fields, denoising=denoising)
    _, spanning = analyses_by_reach(settings, by_level[0].z.nucleus)
    all_frames = _all_frames(parts, by_level, clocks, monte_carlo) if spanning else None
    return Normalized(prepared, [replace(level, later=None, denoising=None) for level in by_level], all_frames)


def _versions(prepared: Prepared, monte_carlo: MonteCarlo) -> Versions[Sequence[OffsetImages]]:
    """Each scan knows its noise, so that an analysis gives the same errors for a voxel as for its copies."""
    measured, denoised = prepared.measured, [one.series for one in prepared.denoising]
    if not denoised:
        measured = denoised = [with_noise(scan, prepared.mask.voxels) for scan in measured]
    return Versions(measured, denoised, [monte_carlo.copies_of(scan) for scan in denoised])


def _normalized(
    images: Versions[Sequence[OffsetImages]], mask: np.ndarray, settings: Settings, log: Log
) -> Versions[list[ZSpectra]]:
    normalize = partial(levels.as_spectra, m0_drift=settings.m0_drift)
    if isinstance(images.measured[0], ZSpectra):
        log.leave_out(NORMALIZATION, "The input is normalized already.")
        return images.each(normalize)
    with log.step(NORMALIZATION):
        spectra = images.each(normalize)
        log.add(NORMALIZATION, levels.checked_normalization(images.measured, spectra.measured, mask, settings.m0_drift))
    return spectra


def _sorted_out(
    measured: Sequence[ZSpectra], prepared: Prepared, settings: Settings, log: Log
) -> tuple[Subject, Grouping, set[str]]:
    """What may be averaged: the voxels whose passes agree, and the inputs that do. Also the levels with a fault."""
    subject, grouping = Subject.of(prepared.mask), Grouping(apart=settings.repeats == "apart")
    groups = grouping.groups(measured)
    with log.step(SPECTRUM_CHECK):
        faulty = log.keep(faults.faulty_levels(groups, subject))
    if not levels.has_repeats(groups) or is_time_course(settings):  # whose passes are meant to differ
        return subject, replace(grouping, unlike=faulty), faulty
    may_part = settings.repeats != "pooled"
    may_drop = (
        may_part and prepared.origin.auxiliary.before is None
    )  # after an injection, the subject is meant to change
    with log.step(AVERAGING):
        unlike = log.keep(averaging.unlike_levels(groups, subject.voxels, faulty, may_part))
        steady = log.keep(averaging.steady_voxels(groups, subject.voxels, prepared.origin.given.rois, faulty, may_drop))
    return replace(subject, voxels=steady), replace(grouping, unlike=unlike), faulty


def _all_frames(
    parts: Versions[list[ZSpectra]], by_level: Sequence[LevelSpectra], clocks: Groups, monte_carlo: MonteCarlo
) -> LevelSpectra:
    """With the first level's field. A later level adds the step of the frequency that its water line shows."""
    first, times = by_level[0], b0_field.read_clocks(*b0_field.clocks(parts.measured))[0]
    refusal = FAULTY if any(level.refusal == FAULTY for level in by_level) else first.refusal
    b0_ppm, drift_ppm = first.measured.b0_ppm, None
    if first.field is not None:
        drift_ppm = first.field.drift_ppm * (times - first.field.time).astype(float)
        for level in by_level[1:]:
            if (own := level.field) is not None and own is not first.field:
                frames = b0_field.read_clocks(*clocks[level.name])[1]
                margin_ppm = first.field.line.tolerance_ppm + own.line.bias_ppm  # a fit of all levels feels 0.01 ppm
                drift_ppm[frames] += own.line.step_from(first.field.at(own.time), margin_ppm)
        drift_ppm = drift_ppm if drift_ppm.any() else None
    whole = parts.each(joined)
    measured, z = (spectra.with_shift(b0_ppm, drift_ppm) for spectra in (whole.measured, whole.denoised))
    copies = whole.copies.with_shift(first.copies.b0_ppm if first.copies else None, drift_ppm)
    return LevelSpectra("", measured, z, copies, monte_carlo, refusal, times=times, field=first.field)


def _fingerprints(
    prepared: Prepared, images: Versions[Sequence[OffsetImages]], monte_carlo: MonteCarlo, settings: Settings, log: Log
) -> Normalized:
    """Frames that each have their own saturation make no spectrum. They stay as they are."""
    if len(images.measured) > 1:
        raise CestError("Fingerprinting takes one series at a time.")
    log.leave_out(NORMALIZATION, OVER_RMS)
    level = LevelSpectra.of("", images.each(lambda scans: over_rms(scans[0])), monte_carlo)
    level = all_frames = replace(level, times=b0_field.read_clocks(*b0_field.clocks([level.measured]))[0])
    if settings.b0_correction and (b0_ppm := prepared.fields.b0_ppm) is not None:
        all_frames = level.in_field(b0_field.between_maps(b0_ppm, prepared.fields.b0_after_ppm, time=0.5))
    return Normalized(prepared, [level], all_frames)


def over_rms(scan: OffsetImages) -> ZSpectra:
    """All frames of each voxel over their root mean square, in the type that the analyses take."""
    signal = as_real(scan.data)
    rms = np.where(scan.valid, np.sqrt(np.square(signal, dtype=float).mean(-1)), np.nan).astype(np.float32)
    noise = None if scan.noise is None else scan.noise / rms
    return ZSpectra(
        signal / rms[..., None], scan.offsets_ppm, scan.affine, noise=noise, denoised=scan.denoised, **scan.acquisition
    )


def joined(spectra: Sequence[ZSpectra]) -> ZSpectra:
    """All their frames in turn."""
    frames = FrameTable.joined([z.frame_table for z in spectra]).keywords()
    return replace(spectra[0], data=join_frames(spectra), drift_ppm=None, **frames)
