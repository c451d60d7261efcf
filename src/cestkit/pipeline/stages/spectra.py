"""Stage 3: the spectra of each level, normalized, averaged, and with their B0 shift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.analyses.dynamic import is_time_course
from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.noise import with_noise_of_images
from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.joint import join_frames
from cestkit.data.series import OffsetImages, ZSpectra, as_real
from cestkit.denoising.denoise import Denoised
from cestkit.pipeline.level_spectra import FAULTY, LevelSpectra, with_field_of, with_fields
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import analyses_by_reach
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.slices import denoised_in, fullest_slice, scan_in
from cestkit.pipeline.stages.images import Prepared, denoised_if_wanted
from cestkit.pipeline.steps import averaging, drift, faults, levels
from cestkit.pipeline.steps.averaging import AVERAGING
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK, Subject
from cestkit.pipeline.steps.levels import Grouping, Groups, means_of

OVER_RMS = "Fingerprints are matched up to a factor, so each is divided by its root mean square."


@dataclass(frozen=True, eq=False, repr=False)
class Normalized(Brief):
    """The spectra of a run.

    Attributes
    ----------
    levels : weakest saturation first.
    all_frames : the examination as it was acquired, if an analysis works across levels.
    denoising : all that has been done so far, to images or to spectra.
    grouping : how the frames became the levels.
    before : the same for an earlier scan to compare with.
    """

    prepared: Prepared
    levels: Sequence[LevelSpectra]
    all_frames: LevelSpectra | None
    denoising: Sequence[Denoised]
    grouping: Grouping
    before: "Normalized | None" = None

    def without_images(self) -> "Normalized":
        """With only that slice of the aligned and the denoised images which the report shows."""
        z = fullest_slice(self.prepared.mask.voxels)
        motion = [replace(one, series=scan_in(slice(z, z + 1), one.series)) for one in self.prepared.motion]
        prepared = replace(self.prepared, measured=(), motion=motion, denoising=())
        return replace(self, prepared=prepared, denoising=[denoised_in(z, one) for one in self.denoising], before=None)


def make_spectra(
    prepared: Prepared, settings: Settings, log: Log, *, is_changing: bool = False, later: LevelSpectra | None = None
) -> Normalized:
    """The spectra of the prepared images.

    Parameters
    ----------
    is_changing : whether the subject is meant to change from pass to pass, as after an injection.
    later : the scan that this one is to be compared with.
    """
    if is_fingerprinting(settings):
        return _fingerprints(prepared, settings, log)
    if not prepared.denoising:
        scans = [with_noise_of_images(scan, prepared.mask.voxels) for scan in prepared.measured]
        prepared = replace(prepared, measured=scans)
    measured = _normalized(prepared, settings, log)
    subject, grouping, faulty = _sorted_out(measured, prepared, settings, log, is_changing)
    mask = subject.voxels
    prepared = replace(prepared, mask=replace(prepared.mask, voxels=mask))
    groups = grouping.groups(measured)
    if faulty:  # by their new names, since the sound inputs of a level now stand alone
        faulty, _ = faults.faulty_levels(groups, subject)
    measured_levels = means_of(groups)
    clean, clean_levels = measured, measured_levels
    if prepared.denoising:
        clean = levels.as_spectra([one.series for one in prepared.denoising], settings.m0_drift)
        clean_levels = means_of(grouping.groups(clean))

    clocks = grouping.groups(drift.clocks(measured))
    times = {name: drift.read_clocks(clock)[0] for name, clock in means_of(clocks).items()}
    shifted = [
        LevelSpectra(name, measured_levels[name], z, FAULTY if name in faulty else "", times=times[name])
        for name, z in clean_levels.items()
    ]
    if later is not None and settings.b0_correction:
        shifted = [with_field_of(later, level, mask) for level in shifted]
    else:
        shifted = with_fields(shifted, mask, prepared.fields, settings, log)

    denoising = list(prepared.denoising)
    shows_noise = not any(found.history and not found.denoised for found in prepared.origin.reconstructions)
    for index, level in enumerate(shifted):
        if settings.denoise_on == "corrected":
            for found in denoised_if_wanted([Spectra(level.z, mask).corrected], mask, settings, log):
                level = shifted[index] = replace(level, z=found.series)
                denoising.append(found)
        repeats = levels.repeats_in(groups[level.name])
        log.required(
            SPECTRUM_CHECK,
            faults.judged_level,
            level.name,
            level.measured,
            level.z,
            subject,
            repeats,
            shows_noise=shows_noise,
        )
    if all(level.rejects_map for level in shifted):
        prepared = replace(prepared, fields=replace(prepared.fields, b0_ppm=None, b0_after_ppm=None))

    _, spanning = analyses_by_reach(settings, measured[0].nucleus)
    all_frames = _all_frames(measured, clean, shifted, clocks) if spanning else None
    return Normalized(prepared, shifted, all_frames, denoising, grouping)


def _normalized(prepared: Prepared, settings: Settings, log: Log) -> list[ZSpectra]:
    if isinstance(prepared.measured[0], ZSpectra):
        log.leave_out("normalization", "The input is normalized already.")
        return levels.as_spectra(prepared.measured, settings.m0_drift)
    return log.required("normalization", levels.normalized, prepared.measured, prepared.mask.voxels, settings.m0_drift)


def _sorted_out(
    measured: Sequence[ZSpectra], prepared: Prepared, settings: Settings, log: Log, is_changing: bool
) -> tuple[Subject, Grouping, set[str]]:
    """What may be averaged: the voxels whose passes agree, and the inputs that do. Also the levels with a fault."""
    subject, grouping = Subject.of(prepared.mask), Grouping(apart=settings.repeats == "apart")
    groups = grouping.groups(measured)
    faulty = log.required(SPECTRUM_CHECK, faults.faulty_levels, groups, subject)
    if not levels.has_repeats(groups) or is_time_course(settings):  # whose passes are meant to differ
        return subject, replace(grouping, unlike=faulty), faulty
    may_part = settings.repeats != "pooled"
    unlike = log.required(AVERAGING, averaging.unlike_levels, groups, subject.voxels, faulty, may_part)
    may_drop, rois = may_part and not is_changing, prepared.origin.given.rois
    steady = log.required(AVERAGING, averaging.steady_voxels, groups, subject.voxels, rois, faulty, may_drop)
    return replace(subject, voxels=steady), replace(grouping, unlike=unlike), faulty


def _all_frames(
    measured: Sequence[ZSpectra], clean: Sequence[ZSpectra], by_level: Sequence[LevelSpectra], clocks: Groups
) -> LevelSpectra:
    """With the first level's field. A later level adds the step of the frequency that its water line shows."""
    first, times = by_level[0], drift.read_clocks(*drift.clocks(measured))[0]
    refusal = FAULTY if any(level.refusal == FAULTY for level in by_level) else first.refusal
    b0_ppm, drift_ppm = first.measured.b0_ppm, None
    if first.field is not None:
        drift_ppm = first.field.drift_ppm * (times - first.field.time).astype(float)
        for level in by_level[1:]:
            if (own := level.field) is not None and own is not first.field:
                frames = drift.read_clocks(*clocks[level.name])[1]
                margin_ppm = first.field.line.tolerance_ppm + own.line.bias_ppm  # a fit of all levels feels 0.01 ppm
                drift_ppm[frames] += own.line.step_from(first.field.at(own.time), margin_ppm)
        drift_ppm = drift_ppm if drift_ppm.any() else None
    before, after = (joined(spectra).with_shift(b0_ppm, drift_ppm) for spectra in (measured, clean))
    return LevelSpectra("", before, after, refusal, times=times, field=first.field)


def _fingerprints(prepared: Prepared, settings: Settings, log: Log) -> Normalized:
    """Frames that each have their own saturation make no spectrum. They stay as they are."""
    if len(prepared.measured) > 1:
        raise CestError("Fingerprinting takes one series at a time.")
    log.leave_out("normalization", OVER_RMS)
    before = over_rms(prepared.measured[0])
    after = over_rms(prepared.denoising[0].series) if prepared.denoising else before
    level = all_frames = LevelSpectra("", before, after, times=drift.read_clocks(*drift.clocks([before]))[0])
    if settings.b0_correction and (b0_ppm := prepared.fields.b0_ppm) is not None:
        all_frames = level.in_field(drift.between_maps(b0_ppm, prepared.fields.b0_after_ppm, time=0.5))
    return Normalized(prepared, [level], all_frames, prepared.denoising, Grouping())


def over_rms(scan: OffsetImages) -> ZSpectra:
    """All frames of each voxel over their root mean square, in the type that the analyses take."""
    signal = as_real(scan.data)
    rms = np.where(scan.sound, np.sqrt(np.square(signal, dtype=float).mean(-1)), np.nan).astype(np.float32)
    noise = None if scan.noise is None else scan.noise / rms
    return ZSpectra(
        signal / rms[..., None], scan.offsets_ppm, scan.affine, noise=noise, denoised=scan.denoised, **scan.acquisition
    )


def joined(spectra: Sequence[ZSpectra]) -> ZSpectra:
    """All their frames in turn."""
    frames = FrameTable.joined([z.frame_table for z in spectra]).keywords()
    return replace(spectra[0], data=join_frames(spectra), drift_ppm=None, **frames)
