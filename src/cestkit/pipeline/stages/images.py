"""Stage 2: the images aligned, masked and denoised, with their field maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.corrections.dim_frames import dim_frames
from cestkit.corrections.motion import Motion
from cestkit.corrections.normalization import check_scale, require_m0
from cestkit.data.brief import Brief
from cestkit.data.series import OffsetImages, Series, ZSpectra
from cestkit.denoising.check import PlantedPeak
from cestkit.denoising.denoise import Denoised
from cestkit.pipeline.extras import Given
from cestkit.pipeline.log import SWITCHED_OFF, Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.read import Origin, Read
from cestkit.pipeline.steps import denoising, fields, mask, motion
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.mask import Mask

MOTION, DENOISING = "motion correction", "denoising"


@dataclass(frozen=True, eq=False, repr=False)
class Prepared(Brief):
    """The images, ready to become spectra.

    Attributes
    ----------
    measured : aligned, and not denoised by this run.
    motion, denoising : one for each scan, or none if the step did not run.
    """

    origin: Origin
    measured: Sequence[OffsetImages]
    mask: Mask
    fields: Fields = field(default_factory=Fields)
    motion: Sequence[Motion] = ()
    denoising: Sequence[Denoised] = ()
    check: Sequence[PlantedPeak] = ()


def prepare(read: Read, settings: Settings, log: Log) -> Prepared:
    scans, origin = read.scans, read.origin
    del read  # so that the raw images are freed once they are aligned
    _check_normalizable(scans, origin.given, settings)
    scans = [mask.without_bad_m0(scan) for scan in scans]
    found_motion = _motion(scans, settings, log)
    if found_motion:
        scans = [motion.marked(one) for one in found_motion]
    scans = sound_frames(scans, log)
    masked = masked_voxels(scans, origin.given, settings, log)
    target = fields.Target(scans[0], masked.voxels, register=bool(found_motion))
    prepared = Prepared(origin, scans, masked, _fields(origin, target, log), found_motion)
    prepared = replace(prepared, check=lesion_check(scans[0], masked.voxels, settings, log))
    if settings.denoise_on == "raw":
        prepared = replace(prepared, denoising=denoised_if_wanted(scans, masked.voxels, settings, log))
    return prepared


def sound_frames(scans: Sequence[OffsetImages], log: Log) -> Sequence[OffsetImages]:
    scans = [motion.with_corrupt(scan, dim_frames(scan)) for scan in scans]  # which needs no motion correction
    if not any(scan.handover.corrupt_frames for scan in scans):
        return scans
    return log.required("corrupt frames", motion.without_corrupt_frames, scans)


def masked_voxels(scans: Sequence[OffsetImages], given: Given, settings: Settings, log: Log) -> Mask:
    outline = log.required("mask", mask.outlined, scans[0], given.mask, given.rois)
    if settings.wants_brain:
        step, find = ("scalp removal", mask.brain_only) if given.mask is None else ("mask", mask.given_brain)
        outline = log.optional(step, find, scans[0], outline, settings.species) or outline
    return log.required("mask", mask.usable, scans, outline, given.rois)


def lesion_check(scan: OffsetImages, voxels: np.ndarray, settings: Settings, log: Log) -> list[PlantedPeak]:
    if not settings.check:
        return []
    return log.optional("lesion check", denoising.lesions_checked, scan, voxels, settings.check_ppm, log.progress) or []


def denoised_if_wanted(
    scans: Sequence[OffsetImages], voxels: np.ndarray, settings: Settings, log: Log
) -> list[Denoised]:
    if reason := denoising.reason_not_to_denoise(scans, settings):
        log.leave_out(DENOISING, reason)
        return []
    return log.optional(DENOISING, denoising.denoised, scans, voxels, settings, log.progress) or []


def _check_normalizable(scans: Sequence[OffsetImages], given: Given, settings: Settings) -> None:
    for scan in scans:
        if isinstance(scan, ZSpectra):
            check_scale(scan, given.mask, by_user=True)
        elif isinstance(scan, Series) and not is_fingerprinting(settings):
            require_m0(scan)


def _motion(scans: Sequence[OffsetImages], settings: Settings, log: Log) -> list[Motion]:
    if not settings.motion:
        log.leave_out(MOTION, SWITCHED_OFF)
        return []
    if scans[0].nucleus != "1H":
        log.leave_out(MOTION, f"{scans[0].nucleus} images are too noisy, and change too much, to register.")
        return []
    return log.optional(MOTION, motion.registered, scans, log.progress) or []


def _fields(origin: Origin, target: fields.Target, log: Log) -> Fields:
    """A given map wins over WASSR, and WASSR over WASABI."""
    extras, given = origin.extras, origin.given
    found = Fields(given.b0_map, given.b1_map, given.t1_map, given.b0_map_after)
    if extras.wassr is not None:
        found = found.over(log.required("WASSR", fields.from_wassr, extras.wassr, target, found))
    if extras.wasabi is not None:
        found = found.over(log.required("WASABI", fields.from_wasabi, extras.wasabi, target, found))
    if extras.t1_series is not None:
        found = found.over(log.required("T1 fit", fields.from_recovery, extras.t1_series, target, found))
    return found.within(target.mask)
