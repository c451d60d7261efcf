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
from cestkit.pipeline.log import SWITCHED_OFF, Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.images import Prepared, denoised_if_wanted
from cestkit.pipeline.steps import b0, drift, faults, levels
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK

B0_CORRECTION = "B0 correction"
_NO_DIP = "The spectra show no water dip near 0 ppm: check the saturation, and the offsets and their order."
OVER_RMS = "Fingerprints are matched up to a factor, so each is divided by its root mean square."


@dataclass(frozen=True, eq=False, repr=False)
class LevelSpectra(Brief):
    """One level before it is analyzed.

    Attributes
    ----------
    measured, z : before and after denoising, with any B0 shift pending.
    is_in_doubt : whether it lacks the saturation or the water dip that its offsets promise. It then gets no contrasts.
    before : the spectra of an earlier scan to compare with.
    field_drift : what is known of B0 in time, if B0 was corrected.
    """

    name: str
    measured: ZSpectra
    z: ZSpectra
    is_in_doubt: bool = False
    before: "LevelSpectra | None" = None
    field_drift: drift.Drift | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Normalized(Brief):
    """The spectra of a run.

    Attributes
    ----------
    levels : weakest saturation first.
    all_frames : the examination as it was acquired, if an analysis works across levels. It has the first level's B0.
    denoising : all that has been done so far, to images or to spectra.
    """

    prepared: Prepared
    levels: Sequence[LevelSpectra]
    all_frames: LevelSpectra | None
    denoising: Sequence[Denoised]


def make_spectra(prepared: Prepared, settings: Settings, log: Log) -> Normalized:
    if is_fingerprinting(settings):
        return _fingerprints(prepared, log)
    mask, apart = prepared.mask.voxels, settings.repeats == "apart"
    if isinstance(prepared.measured[0], ZSpectra):
        log.leave_out("normalization", "The input is normalized already.")
        measured = levels.as_spectra(prepared.measured, settings.m0_drift)
    else:
        measured = log.required("normalization", levels.normalized, prepared.measured, mask, settings.m0_drift)
    groups = levels.grouped(measured, apart)
    unlike = faulty = log.required(SPECTRUM_CHECK, faults.faulty_levels, groups, prepared.mask)
    if levels.has_repeats(groups) and not is_time_course(settings):  # whose passes are meant to differ
        unlike = log.required("averaging", levels.unlike_levels, groups, mask, faulty, settings.repeats != "pooled")
    if unlike:
        groups = levels.grouped(measured, apart, unlike)
    in_doubt: set[str] = set()
    if faulty and settings.b0_correction:  # by their new names, since the sound inputs of a level now stand alone
        in_doubt = faults.faulty_levels(groups, prepared.mask)[0]
    measured_levels = levels.means_of(groups)
    clean, clean_levels = measured, measured_levels
    if prepared.denoising:
        clean = levels.as_spectra([one.series for one in prepared.denoising], settings.m0_drift)
        clean_levels = levels.means_of(levels.grouped(clean, apart, unlike))

    shifted, denoising = [], list(prepared.denoising)
    shows_noise = not any(found.history and not found.denoised for found in prepared.origin.reconstructions)
    clocks = levels.means_of(levels.grouped(drift.clocks(measured), apart, unlike))
    for name, z in clean_levels.items():
        as_measured, field_drift, b0_ppm = measured_levels[name], None, prepared.fields.b0_ppm
        if settings.b0_correction and name not in in_doubt:
            field_drift = drift.drift_of(z, clocks[name], mask, prepared.fields)
            b0_ppm, as_measured = field_drift.b0_ppm, field_drift.removed_from(as_measured)
            if field_drift.total_ppm:
                z = log.required(drift.FIELD_DRIFT, drift.corrected, field_drift, z, prepared.fields)
        if name in in_doubt:
            log.leave_out(B0_CORRECTION, _NO_DIP)
            is_in_doubt = True
        else:
            z, is_in_doubt = with_shift(z, mask, b0_ppm, settings, log)
        level = LevelSpectra(name, as_measured.with_shift(z.b0_ppm), z, is_in_doubt, field_drift=field_drift)
        if settings.denoise_on == "corrected":
            for found in denoised_if_wanted([Spectra(z, mask).corrected], mask, settings, log):
                level = replace(level, z=found.series)
                denoising.append(found)
        shifted.append(level)
        repeats = levels.repeats_in(groups[name])
        judged = (name, level.measured, level.z, prepared.mask, repeats, shows_noise)
        log.required(SPECTRUM_CHECK, faults.judged_level, *judged)

    all_frames = None
    if any(analysis.across_levels for analysis in chosen_analyses(settings.analysis, measured[0].nucleus)):
        b0_ppm, any_in_doubt = shifted[0].measured.b0_ppm, shifted[0].is_in_doubt or bool(in_doubt)
        all_frames = LevelSpectra("", _joined(measured, b0_ppm), _joined(clean, b0_ppm), any_in_doubt)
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


def with_shift(
    z: ZSpectra, mask: np.ndarray, given_ppm: np.ndarray | None, settings: Settings, log: Log
) -> tuple[ZSpectra, bool]:
    """`z` with its B0 shift pending, if there is one to be had; and whether it lacks a dip that it should have."""
    if not settings.b0_correction:
        log.leave_out(B0_CORRECTION, SWITCHED_OFF)
        return z, False
    if given_ppm is None and z.b0_ppm is not None:
        given_ppm = np.where(mask, z.b0_ppm, np.nan)
    own = b0.water_line(z, mask)
    return log.optional(B0_CORRECTION, b0.shifted, z, own, given_ppm) or z, own.is_missing


def _joined(spectra: Sequence[ZSpectra], b0_ppm: np.ndarray | None) -> ZSpectra:
    frames = FrameTable.joined([z.frame_table for z in spectra]).keywords()
    return replace(spectra[0], data=join_frames(spectra), b0_ppm=b0_ppm, **frames)
