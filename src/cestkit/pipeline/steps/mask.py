"""Which voxels are processed, and their tissue classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.account import Account
from cestkit.data.brief import Brief
from cestkit.data.casorati import checked_mask
from cestkit.data.errors import CestError
from cestkit.data.series import Images, OffsetImages, Series, ZSpectra, as_real
from cestkit.segmentation.brain import without_scalp
from cestkit.segmentation.foreground import bright_image, filled, foreground, object_in
from cestkit.segmentation.tissue import label_tissue


@dataclass(frozen=True, eq=False, repr=False)
class Outline(Brief):
    """The object, before voxels are taken out for their data.

    Attributes
    ----------
    anatomy : (x, y, z) a bright image.
    voxels : (x, y, z) the object.
    was_found : whether it was found in these images, and neither given nor handed over.
    is_brain : whether its scalp has been removed.
    """

    anatomy: np.ndarray
    voxels: np.ndarray
    was_found: bool
    is_brain: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Mask(Brief):
    """(x, y, z): the `voxels` that are processed, and those of the outline that would be but `left_slab`."""

    outline: Outline
    voxels: np.ndarray
    left_slab: np.ndarray


def without_bad_m0(scan: Images) -> Images:
    """Voxels of the object whose M0 is not positive become NaN, so that no step mixes them into their neighbors."""
    if not isinstance(scan, Series) or scan.m0_choice is None:
        return scan
    m0 = as_real(scan.data[..., scan.m0_choice.frames] if scan.m0 is None else scan.m0)
    bad = np.asarray(~((m0 > 0) & (m0 < np.inf)).all(-1))
    if bad.all():
        raise CestError("M0 is nowhere positive: check `m0` and `m0_frames`.")
    if bad.any() and (bad & scan.sound).any():
        bad &= foreground(scan)
        if bad.any():
            return replace(scan, data=np.where(bad[..., None], np.float32(np.nan), scan.data))
    return scan


def outlined(scan: OffsetImages, given: np.ndarray | None) -> tuple[Outline, Account]:
    """The given mask, else the one that an earlier command used, else the foreground."""
    anatomy = bright_image(scan)
    if given is not None:
        voxels, note = checked_mask(given, scan.grid), "The mask was given."
    elif scan.handover.mask is not None:
        voxels, note = checked_mask(scan.handover.mask, scan.grid), "The mask is the one that the scan was denoised in."
    else:
        found = Outline(anatomy, object_in(scan, anatomy), was_found=True)
        return found, Account(notes=["The mask is the foreground, found automatically."])
    return Outline(anatomy, voxels, was_found=False), Account(notes=[note])


def brain_only(scan: OffsetImages, head: Outline) -> tuple[Outline, Account]:
    brain = without_scalp(head.anatomy, scan.usable(head.voxels), scan.affine, check_size=head.was_found)
    methods = "The scalp was removed by morphological opening."
    return replace(head, voxels=brain, is_brain=True), Account(methods=methods)


def usable(scans: Sequence[OffsetImages], outline: Outline) -> tuple[Mask, Account]:
    """The outline without the voxels whose data is unusable in any of the scans."""
    sound = np.all([_sound_as_measured(scan) for scan in scans], axis=0)
    meant = outline.voxels
    if outline.was_found and not sound.all():  # the foreground has lost its broken voxels, which are among its holes
        meant = filled(meant) & scans[0].data.any(-1)
    left_slab = np.zeros_like(sound)
    for scan in scans:
        if scan.handover.left_slab is not None:
            left_slab |= checked_mask(scan.handover.left_slab, scan.grid) & outline.voxels & sound
    voxels = outline.voxels & sound & ~left_slab
    if not voxels.any():
        raise CestError("No voxel of the mask has usable data.")

    notes, broken = [], int((meant & ~sound).sum())
    if broken:
        notes.append(f"{broken} voxel(s) with NaN, infinite or absent values, or without a positive M0, left the mask.")
    if left_slab.any():
        notes.append(f"{left_slab.sum()} voxel(s) moved out of the imaged volume during the scan, and left the mask.")
    facts = {"unusable_voxels": broken, "voxels": int(voxels.sum())}
    return Mask(outline, voxels, left_slab), Account(notes=notes, facts=facts)


def _sound_as_measured(scan: OffsetImages) -> np.ndarray:
    """A voxel that denoising has emptied stays in the mask, as it does in a whole run, where its fits then fail."""
    if scan.handover.mask is None:
        return scan.sound
    return scan.sound | checked_mask(scan.handover.mask, scan.grid)


def tissue_classes(z: ZSpectra, brain: np.ndarray, b1_rel: np.ndarray | None) -> tuple[np.ndarray, Account]:
    methods = "CSF, gray and white matter were labeled by their magnetization transfer at 6 to 20 ppm."
    return label_tissue(z, brain, b1_rel=b1_rel), Account(methods=methods)
