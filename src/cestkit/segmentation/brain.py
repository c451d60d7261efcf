"""The brain without the rest of the head."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.casorati import bounding_box
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.geometry import disc_radius, radius_mm, voxel_size
from cestkit.data.series import OffsetImages
from cestkit.numerics.regrid import takes_volumes
from cestkit.segmentation.foreground import bright_image, object_in
from cestkit.segmentation.morphology import filled, within
from cestkit.segmentation.options import Species
from cestkit.segmentation.rodent import rodent_brain
from cestkit.segmentation.shading import without_shading

_SKULL_LEVEL = 0.5  # of the head's median signal
_SMALLEST_HEAD_MM = 25  # radius
_SCALP_SHARE = 0.075  # of the head's radius: the scalp is nowhere twice this thick
_LEAST_PART = 0.15  # of the largest part: the hemispheres may be apart in a slice, and the eyes are smaller
_ANGLES = np.radians(np.arange(0, 180, 3))
_MOST_OFF_AXIS = 0.15
"""Of the head's radius: how far its center may lie from the midline, for an ear or a tumor."""
_LEAST_OVERLAP = 0.94
"""Measured brains have 0.97, and a calf and its muscles 0.92."""


@takes_volumes
def brain_mask(scan: OffsetImages, *, mask: ArrayLike | None = None, species: Species = "auto") -> np.ndarray:
    """A boolean (x, y, z) mask of the brain of a human, a mouse or a rat.

    A human skull is dark and the scalp is thin, so the brain is what remains after eroding the bright voxels,
    grown back by as much. A rodent's brain is found by its outline against bone and muscle.

    Parameters
    ----------
    scan : raw signal of a head.
    mask : (x, y, z) the head. By default the foreground.
    species : "auto" goes by the head's size. If that is small or unknown, it is a rodent's if it shows such an outline,
        and the brain must be mirrored about a midline.

    Examples
    --------
    >>> brain = ck.brain_mask(scan)
    """
    if species not in get_args(Species):
        raise CestError(f"`species` must be auto, human or rodent, not {species!r}.")
    image = bright_image(scan)
    head = object_in(scan, image) if mask is None else scan.usable(mask)
    return brain_in(image, head, scan.affine, species, check_size=mask is None)[0]


def brain_in(
    image: np.ndarray, head: np.ndarray, affine: np.ndarray | None, species: Species, *, check_size: bool
) -> tuple[np.ndarray, Species]:
    """`brain_mask` from the `bright_image` and the `head`, both (x, y, z); and the species that it was made for.

    With `check_size`, a head that is too small for a human's, or of unknown size and lopsided, is not taken for one.
    """
    size = voxel_size(affine)
    radius = disc_radius(head, size)
    if species == "auto" and (radius_mm(head, affine) or 0) >= _SMALLEST_HEAD_MM:
        species = "human"
    image = without_shading(image, head & (image > 0))
    if species != "human":
        brain = rodent_brain(image, head, size, is_certain=species == "rodent") & head
        if brain.any() and (species == "rodent" or is_bilateral(filled(brain), filled(head), size)):
            return brain, "rodent"
        if species == "rodent":
            raise UnsupportedError("No outline of a rodent's brain stands out in these images: give `mask`.")
        if check_size and affine is not None and radius < _SMALLEST_HEAD_MM:
            raise UnsupportedError("This is too small for a human head, and shows no rodent's brain: give `mask`.")
    brain = _without_scalp(image, head, size, radius)
    if species == "auto" and check_size and not is_bilateral(filled(brain), filled(head), size):
        raise UnsupportedError("Nothing in the images has the symmetry of a brain. If this is a head, give `species`.")
    return brain, "human"


def _without_scalp(image: np.ndarray, head: np.ndarray, size: np.ndarray, radius: float) -> np.ndarray:
    box = bounding_box(head, 1)
    solid = head[box] & (image[box] > _SKULL_LEVEL * np.median(image[head]))
    depth = max(_SCALP_SHARE * radius, 1.5 * size[:2].min())
    labels = ndimage.label(~within(depth, ~solid, size))[0]
    sizes = np.bincount(labels.ravel())[1:]
    if not len(sizes):
        raise UnsupportedError("Nothing in the images is thick enough to be a brain: give `mask` instead of `brain`.")
    core = np.r_[False, sizes >= _LEAST_PART * sizes.max()][labels]
    grown = solid & within(depth + 0.75 * size[:2].mean(), core, size)
    brain = np.zeros_like(head)
    brain[box] = filled(grown)
    return brain & head


def is_bilateral(part: np.ndarray, head: np.ndarray, size: np.ndarray) -> bool:
    """Whether the (x, y, z) `part` covers its mirror image, about a line through its center and that of the `head`.

    The slice with the most of it counts. `size` (3,) has the edges of a voxel.
    """
    z = int(part.sum((0, 1)).argmax())
    points, head_points = np.argwhere(part[..., z]) * size[:2], np.argwhere(head[..., z]) * size[:2]
    center, radius = points.mean(0), disc_radius(head[..., [z]], size)
    normals = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    normals = normals[abs(normals @ (head_points.mean(0) - center)) <= _MOST_OFF_AXIS * radius]
    plane = part[..., z].astype(np.float32)
    for normal in normals:
        mirrored = points - 2 * np.outer((points - center) @ normal, normal)
        is_covered = ndimage.map_coordinates(plane, (mirrored / size[:2]).T, order=0, mode="grid-constant")
        if is_covered.mean() >= _LEAST_OVERLAP:
            return True
    return False
