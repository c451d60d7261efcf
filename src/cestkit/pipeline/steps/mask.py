"""Which voxels are processed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.account import Account, Verdict, listed
from cestkit.data.brief import Brief
from cestkit.data.casorati import checked_mask
from cestkit.data.errors import CestError
from cestkit.data.series import Images, OffsetImages, Series, as_real
from cestkit.pipeline.inputs import Given
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.segmentation.brain import brain_in
from cestkit.segmentation.dim_parts import faint_outside
from cestkit.segmentation.foreground import bright_image, foreground, object_in
from cestkit.segmentation.morphology import filled
from cestkit.segmentation.options import Species

_MASK = "mask"
_LOST_SHARE_LIMITS = (0.25, 0.9)
"""The fraction of a region that may lie outside the mask. A drawn outline always includes some background."""
_MOST_REGIONS_NAMED = 5


@dataclass(frozen=True, eq=False, repr=False)
class Outline(Brief):
    """The object, before voxels are taken out for their data.

    Attributes
    ----------
    anatomy : (x, y, z) a bright image.
    voxels : (x, y, z) the object.
    was_found : whether it was found in these images, and neither given nor handed over.
    brain_of : the species, if the object is a brain without the rest of its head.
    """

    anatomy: np.ndarray
    voxels: np.ndarray
    was_found: bool
    brain_of: Species | None = None

    @property
    def is_brain(self) -> bool:
        return self.brain_of is not None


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
    if bad.any() and (bad & scan.valid).any():
        bad &= foreground(scan)
        if bad.any():
            return replace(scan, data=np.where(bad[..., None], np.float32(np.nan), scan.data))
    return scan


def find_mask(scans: Sequence[OffsetImages], given: Given, settings: Settings, log: Log) -> Mask:
    with log.step(_MASK):
        outline = log.keep(_outlined(scans[0], given.mask, given.rois))
    if settings.wants_brain:
        name, find = ("scalp removal", _brain_only) if given.mask is None else (_MASK, _given_brain)
        with log.step(name, optional=True):
            outline = log.keep(find(scans[0], outline, settings.species))
    with log.step(_MASK):
        return log.keep(_usable(scans, outline, given.rois))


def _outlined(scan: OffsetImages, given: np.ndarray | None, rois: np.ndarray | None) -> tuple[Outline, Account]:
    """The given mask, else the one that an earlier command used, else the foreground and the `rois` outside it."""
    anatomy = bright_image(scan)
    if given is not None:
        voxels, note = checked_mask(given, scan.grid), "The mask was given."
    elif scan.processing.mask is not None:
        voxels, note = (
            checked_mask(scan.processing.mask, scan.grid),
            "The mask is the one that the scan was denoised in.",
        )
    else:
        found = Outline(anatomy, object_in(scan, anatomy, rois), was_found=True)
        notes = ["The mask is the foreground, found automatically."]
        if isinstance(scan, Series) and (faint := faint_outside(anatomy, found.voxels)):
            notes.append(f"{faint} faint voxels were left out as ghosts or noise. To keep them, give `mask` or `rois`.")
        return found, Account(notes=notes)
    return Outline(anatomy, voxels, was_found=False), Account(notes=[note])


def _brain_only(scan: OffsetImages, head: Outline, species: Species) -> tuple[Outline, Account]:
    voxels = scan.usable(head.voxels)
    brain, found = brain_in(head.anatomy, voxels, scan.affine, species, check_size=head.was_found)
    notes, methods = [], "The scalp was removed by morphological opening."
    if species == "auto" and (found == "rodent" or scan.affine is None):
        notes.append(f"The head was recognized as that of a {found}. If that is wrong, give `species`.")
    if found == "rodent":
        notes.append("A rodent's skull is hard to see, so check the mask in the report.")
        methods = "The brain was outlined in each slice by dynamic programming along its edge."
    account = Account(notes=notes, facts={"species": found}, methods=methods)
    return replace(head, voxels=brain, brain_of=found), account


def _given_brain(scan: OffsetImages, brain: Outline, species: Species) -> tuple[Outline, Account]:
    """A given mask is used unchanged. The species is recognized from the head around it."""
    if species == "auto":
        species = brain_in(brain.anatomy, object_in(scan, brain.anatomy), scan.affine, species, check_size=False)[1]
    note = f"Your mask was used unchanged, as the brain of a {species}."
    return replace(brain, brain_of=species), Account(notes=[note], facts={"species": species})


def _usable(scans: Sequence[OffsetImages], outline: Outline, rois: np.ndarray | None) -> tuple[Mask, Account]:
    """The outline without the voxels whose data is unusable in any of the scans."""
    valid = np.all([_valid_as_measured(scan) for scan in scans], axis=0)
    meant = outline.voxels
    if outline.was_found and not valid.all():  # the foreground has lost its broken voxels, which are among its holes
        meant = filled(meant) & scans[0].data.any(-1)
    left_slab = np.zeros_like(valid)
    for scan in scans:
        if scan.processing.left_slab is not None:
            left_slab |= checked_mask(scan.processing.left_slab, scan.grid) & outline.voxels & valid
    voxels = outline.voxels & valid & ~left_slab
    if not voxels.any():
        raise CestError("No voxel of the mask has usable data.")

    notes, broken = [], int((meant & ~valid).sum())
    if broken:
        notes.append(
            f"{broken} voxel(s) with NaN, infinite or absent values, or without a positive M0, were removed from "
            "the mask."
        )
    if left_slab.any():
        notes.append(
            f"{left_slab.sum()} voxel(s) moved out of the imaged volume during the scan, and were removed from the "
            "mask."
        )
    facts = {"unusable_voxels": broken, "voxels": int(voxels.sum())}
    verdicts = [] if rois is None else [regions_kept(voxels, rois)]
    return Mask(outline, voxels, left_slab), Account(notes=notes, facts=facts, verdicts=verdicts)


def _valid_as_measured(scan: OffsetImages) -> np.ndarray:
    """A voxel that denoising has emptied stays in the mask, as it does in a whole run, where its fits then fail."""
    if scan.processing.mask is None:
        return scan.valid
    return scan.valid | checked_mask(scan.processing.mask, scan.grid)


def regions_kept(voxels: np.ndarray, rois: np.ndarray) -> Verdict:
    """How much of each named region is among the (x, y, z) `voxels`."""
    labels, numbers, sizes = np.unique(rois[rois > 0], return_inverse=True, return_counts=True)
    lost = np.bincount(numbers, ~voxels[rois > 0]) / sizes
    worst = [index for index in np.argsort(-lost, kind="stable") if lost[index] > _LOST_SHARE_LIMITS[0]]
    figure = f"at most {lost.max():.0%} of a region is outside the mask"
    if worst:
        named = listed(f"{lost[index]:.0%} of region {labels[index]}" for index in worst[:_MOST_REGIONS_NAMED])
        figure = f"{len(worst)} partly or wholly outside the mask: {named}"
    advice = (
        "Those voxels have no signal, or lie outside the given mask or the brain. Check that the regions fit the scan."
    )
    return Verdict.of("Regions", float(lost.max()), _LOST_SHARE_LIMITS, figure, advice)
