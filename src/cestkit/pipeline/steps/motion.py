"""Motion correction, and leaving out the frames that it cannot repair."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from cestkit.corrections.corrupt_frames import dim_frames
from cestkit.corrections.motion import Motion, correct_motion_jointly
from cestkit.data.account import Account, Verdict
from cestkit.data.geometry import voxel_size
from cestkit.data.progress import Progress
from cestkit.data.series import Images, OffsetImages, Series
from cestkit.pipeline.log import SWITCHED_OFF, Log
from cestkit.pipeline.settings import Settings

MOTION, MOTION_TOPIC = "motion correction", "Motion"
_LIMITS_VOXELS = (1.5, 4)
_IN_PLANE_FACTOR = 2
"""Where only in-plane motion can be seen, as much again is likely to go through the slice."""
_MOST_CORRUPT_SHARE = 0.25
"""If a larger fraction of the frames looks corrupt, the likelier cause is an unusual contrast."""


def correct_motion(
    scans: Sequence[OffsetImages], settings: Settings, log: Log, *, has_before: bool
) -> tuple[Sequence[OffsetImages], list[Motion]]:
    """The aligned scans and their motion, or the scans as they are."""
    if not settings.motion:
        log.leave_out(MOTION, SWITCHED_OFF)
    elif scans[0].nucleus != "1H":
        log.leave_out(MOTION, f"{scans[0].nucleus} images are too noisy, and change too much, to register.")
    else:
        with log.step(MOTION, optional=True):
            found = log.keep(registered(scans, log.progress, has_before=has_before))
            return [marked(one) for one in found], found
    return scans, []


def registered(
    scans: Sequence[OffsetImages], progress: Progress, *, has_before: bool = False
) -> tuple[list[Motion], Account]:
    """With `has_before`, the last scan is an earlier one, for which the subject may have been placed anew."""
    found = correct_motion_jointly(cast(Sequence[Series], scans), progress=progress)
    first = found[0]
    displacements = [motion.displacement for motion in found]
    if has_before:
        displacements[-1] = found[-1].own_displacement
    worst = max(float(own[~motion.corrupt].max(initial=0)) for own, motion in zip(displacements, found, strict=True))
    plane = " in-plane" if first.in_plane else ""
    if first.corrected:
        notes = [f"Motion of up to {worst:.2f} {first.unit} was corrected{plane}."]
        methods = (
            f"All frames were rigidly registered{plane} to the first M0 image by groupwise low-rank registration, "
            "and resampled once with cubic B-splines."
        )
    else:
        notes = [f"No motion was detectable ({worst:.2f} {first.unit} at most), so the images are untouched."]
        methods = "Groupwise rigid registration found no detectable motion, so the images were not resampled."
    if has_before and first.corrected:
        distance = np.median(found[-1].displacement)
        notes.append(f"The scan `before` lay {distance:.2f} {first.unit} from the later one, and was aligned{plane}.")
    if first.series.affine is None:
        notes.append("The voxel size is unknown, so motion is in voxels.")
    for number, motion in enumerate(found, 1):
        for frame in np.flatnonzero(motion.corrupt):
            notes.append(f"Frame {frame} of series {number}, at {motion.series.offsets_ppm[frame]:g} ppm, is corrupt.")
    facts = {"corrected": first.corrected, "in_plane": first.in_plane, "worst": worst, "unit": first.unit}
    return found, Account(notes=notes, facts=facts, verdicts=[_verdict(found, worst)], methods=methods)


def marked(motion: Motion) -> OffsetImages:
    """The corrected series, with its corrupt frames and the voxels that left the slab added to its processing."""
    scan = _with_corrupt(motion.series, motion.corrupt)
    if not motion.left_slab.any():
        return scan
    earlier = scan.processing.left_slab
    left_slab = motion.left_slab if earlier is None else motion.left_slab | earlier
    return replace(scan, processing=replace(scan.processing, left_slab=left_slab))


def _with_corrupt(scan: Images, corrupt: np.ndarray) -> Images:
    """The scan, with the frames of `corrupt` (frame,) added to the corrupt ones of its processing."""
    if not corrupt.any():
        return scan
    frames = np.union1d(np.flatnonzero(corrupt), scan.processing.corrupt_frames).astype(int)
    return replace(scan, processing=replace(scan.processing, corrupt_frames=tuple(frames.tolist())))


def without_corrupt_frames(scans: Sequence[Images], log: Log) -> list[Images]:
    """A corrupt frame would bend every fit. An M0 frame goes only if another remains."""
    kept, notes, dropped = [], [], 0
    for number, given in enumerate(scans, 1):
        scan = _with_corrupt(given, dim_frames(given))  # which needs no motion correction
        is_m0 = scan.frame_table.is_m0
        goes = np.isin(np.arange(len(is_m0)), scan.processing.corrupt_frames)
        if goes[is_m0].all():
            goes &= ~is_m0
        if 0 < goes.mean() <= _MOST_CORRUPT_SHARE:
            offsets = ", ".join(f"{ppm:g}" for ppm in scan.offsets_ppm[goes])
            notes.append(f"{goes.sum()} corrupt frame(s) of series {number} were left out, at {offsets} ppm.")
            scan, dropped = scan.frames(~goes), dropped + int(goes.sum())
        elif scan.processing.corrupt_frames:
            notes.append(
                f"Those of series {number} were kept: they are its only M0, or there are too many to leave out."
            )
        kept.append(scan)
    if notes:
        methods = f"{dropped} corrupt frame(s) were left out." if dropped else ""
        log.add("corrupt frames", Account(notes=notes, methods=methods))
    return kept


def _verdict(found: Sequence[Motion], worst: float) -> Verdict:
    first, corrupt = found[0], sum(int(motion.corrupt.sum()) for motion in found)
    voxels = worst / float(voxel_size(first.series.affine)[0])
    if first.in_plane:
        voxels *= _IN_PLANE_FACTOR
    figure = f"up to {worst:.2f} {first.unit}, {'corrected' if first.corrected else 'left alone'}"
    if corrupt:  # each counts as a voxel beyond good
        voxels = max(voxels, _LIMITS_VOXELS[0] + corrupt)
        figure += f"; {corrupt} corrupt frame(s)"
    advice = (
        "Motion also changes B0 and the coil sensitivity, which registration cannot undo. Treat bright or dark "
        "rims in the maps with caution, and use more padding in the next scan."
    )
    return Verdict.of(MOTION_TOPIC, voxels, _LIMITS_VOXELS, figure, advice)
