"""Stage 3: the spectra of each level, normalized, averaged, and with their B0 shift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.analyses.dynamic import is_time_course
from cestkit.analyses.exchange import is_fingerprinting
from cestkit.analyses.registry import chosen_analyses
from cestkit.analyses.spectra import Spectra
from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.joint import join_frames
from cestkit.data.series import OffsetImages, ZSpectra, as_real
from cestkit.denoising.denoise import Denoised
from cestkit.pipeline.level_spectra import FAULTY, LevelSpectra, with_shift
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.slices import denoised_in, fullest_slice, scan_in
from cestkit.pipeline.stages.images import Prepared, denoised_if_wanted
from cestkit.pipeline.steps import averaging, drift, faults, levels
from cestkit.pipeline.steps.averaging import AVERAGING
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK, Subject

OVER_RMS = "Fingerprints are matched up to a factor, so each is divided by its root mean square."


@dataclass(frozen=True, eq=False, repr=False)
class Normalized(Brief):
    """The spectra of a run.

    Attributes
    ----------
    levels : weakest saturation first.
    all_frames : the examination as it was acquired, if an analysis works across levels. It has the first level's B0.
    denoising : all that has been done so far, to images or to spectra.
    before : the same for an earlier scan to compare with.
    """

    prepared: Prepared
    levels: Sequence[LevelSpectra]
    all_frames: LevelSpectra | None
    denoising: Sequence[Denoised]
    before: "Normalized | None" = None

    def without_images(self) -> "Normalized":
        """With only that slice of the aligned and the denoised images which the report shows."""
        z = fullest_slice(self.prepared.mask.voxels)
        motion = [replace(one, series=scan_in(slice(z, z + 1), one.series)) for one in self.prepared.motion]
        prepared = replace(self.prepared, measured=(), motion=motion, denoising=())
        return replace(self, prepared=prepared, denoising=[denoised_in(z, one) for one in self.denoising], before=None)


def make_spectra(prepared: Prepared, settings: Settings, log: Log, *, is_changing: bool = False) -> Normalized:
    """`is_changing` says that the subject is meant to change from pass to pass, as after an injection."""
    if is_fingerprinting(settings):
        return _fingerprints(prepared, log)
    mask, apart = prepared.mask.voxels, settings.repeats == "apart"
    if isinstance(prepared.measured[0], ZSpectra):
        log.leave_out("normalization", "The input is normalized already.")
        measured = levels.as_spectra(prepared.measured, settings.m0_drift)
    else:
        measured = log.required("normalization", levels.normalized, prepared.measured, mask, settings.m0_drift)
    groups, subject = levels.grouped(measured, apart), Subject.of(prepared.mask)
    unlike = faulty = log.required(SPECTRUM_CHECK, faults.faulty_levels, groups, subject)
    if levels.has_repeats(groups) and not is_time_course(settings):  # whose passes are meant to differ
        may_part = settings.repeats != "pooled"
        unlike = log.required(AVERAGING, averaging.unlike_levels, groups, mask, faulty, may_part)
        may_drop, rois = may_part and not is_changing, prepared.origin.given.rois
        mask = log.required(AVERAGING, averaging.steady_voxels, groups, mask, rois, faulty, may_drop)
        prepared, subject = replace(prepared, mask=replace(prepared.mask, voxels=mask)), replace(subject, voxels=mask)
    if unlike:
        groups = levels.grouped(measured, apart, unlike)
    if faulty:  # by their new names, since the sound inputs of a level now stand alone
        faulty = faults.faulty_levels(groups, subject)[0]
    measured_levels = levels.means_of(groups)
    clean, clean_levels = measured, measured_levels
    if prepared.denoising:
        clean = levels.as_spectra([one.series for one in prepared.denoising], settings.m0_drift)
        clean_levels = levels.means_of(levels.grouped(clean, apart, unlike))

    shifted, denoising = [], list(prepared.denoising)
    shows_noise = not any(found.history and not found.denoised for found in prepared.origin.reconstructions)
    clocks = levels.means_of(levels.grouped(drift.clocks(measured), apart, unlike))
    for name, z in clean_levels.items():
        level = LevelSpectra(name, measured_levels[name], z, FAULTY if name in faulty else "")
        level = with_shift(level, mask, prepared.fields, clocks[name].data.ravel(), settings, log)
        if settings.denoise_on == "corrected":
            for found in denoised_if_wanted([Spectra(level.z, mask).corrected], mask, settings, log):
                level = replace(level, z=found.series)
                denoising.append(found)
        shifted.append(level)
        judged = (name, level.measured, level.z, subject, levels.repeats_in(groups[name]), shows_noise)
        log.required(SPECTRUM_CHECK, faults.judged_level, *judged)
    if all(level.rejects_map for level in shifted):
        prepared = replace(prepared, fields=replace(prepared.fields, b0_ppm=None, b0_after_ppm=None))

    all_frames = None
    if any(analysis.across_levels for analysis in chosen_analyses(settings.analysis, measured[0].nucleus)):
        b0_ppm = shifted[0].measured.b0_ppm
        doubt = FAULTY if any(level.doubt == FAULTY for level in shifted) else shifted[0].doubt
        all_frames = LevelSpectra("", joined(measured, b0_ppm), joined(clean, b0_ppm), doubt)
    return Normalized(prepared, shifted, all_frames, denoising)


def _fingerprints(prepared: Prepared, log: Log) -> Normalized:
    """Frames that each have their own saturation make no spectrum. They stay as they are."""
    if len(prepared.measured) > 1:
        raise CestError("Fingerprinting takes one series at a time.")
    log.leave_out("normalization", OVER_RMS)
    before = over_rms(prepared.measured[0])
    after = over_rms(prepared.denoising[0].series) if prepared.denoising else before
    shifted = LevelSpectra("", before.with_shift(prepared.fields.b0_ppm), after.with_shift(prepared.fields.b0_ppm))
    return Normalized(prepared, [LevelSpectra("", before, after)], shifted, prepared.denoising)


def over_rms(scan: OffsetImages) -> ZSpectra:
    """All frames of each voxel over their root mean square, in the type that the analyses take."""
    signal = as_real(scan.data)
    rms = np.where(scan.sound, np.sqrt(np.square(signal, dtype=float).mean(-1)), np.nan).astype(np.float32)
    noise = None if scan.noise is None else scan.noise / rms
    return ZSpectra(
        signal / rms[..., None], scan.offsets_ppm, scan.affine, noise=noise, denoised=scan.denoised, **scan.acquisition
    )


def joined(spectra: Sequence[ZSpectra], b0_ppm: np.ndarray | None) -> ZSpectra:
    """All their frames in turn, with this shift pending."""
    frames = FrameTable.joined([z.frame_table for z in spectra]).keywords()
    return replace(spectra[0], data=join_frames(spectra), b0_ppm=b0_ppm, **frames)
