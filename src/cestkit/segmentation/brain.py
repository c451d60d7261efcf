"""The brain without the scalp."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.casorati import bounding_box, usable_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import voxel_size
from cestkit.data.series import OffsetImages
from cestkit.segmentation.foreground import bright_image, filled, foreground

_SKULL_LEVEL = 0.5  # of the head's median signal
_SMALLEST_HEAD_MM = 25  # radius
_SCALP_SHARE = 0.075  # of the head's radius: the scalp is nowhere twice this thick


def brain_mask(scan: OffsetImages, *, mask: ArrayLike | None = None) -> np.ndarray:
    """A boolean (x, y, z) mask of a human brain, within the head's `mask`.

    The skull is dark and the scalp is thin, so the brain is what remains after eroding the bright voxels,
    grown back by as much.
    """
    head = foreground(scan) if mask is None else usable_voxels(scan.data, mask)
    box, size = bounding_box(head, 1), voxel_size(scan.affine)
    image = bright_image(scan)[box]
    solid = head[box] & (image > _SKULL_LEVEL * np.median(image[head[box]]))
    radius = _SCALP_SHARE * np.sqrt(head.sum((0, 1)).max() * size[0] * size[1] / np.pi)
    if mask is None and scan.affine is not None and radius < _SCALP_SHARE * _SMALLEST_HEAD_MM:
        raise UnsupportedError("This is too small for a human head, whose scalp --brain removes: give --mask too.")
    radius = max(radius, 1.5 * size[:2].min())
    labels = ndimage.label(ndimage.distance_transform_edt(solid, size) > radius)[0]
    sizes = np.bincount(labels.ravel())[1:]
    if not len(sizes):
        raise UnsupportedError("Nothing in the images is thick enough to be a brain: give --mask instead of --brain.")
    core = np.r_[False, sizes >= 0.15 * sizes.max()][labels]
    grown = solid & (ndimage.distance_transform_edt(~core, size) <= radius + 0.75 * size[:2].mean())
    brain = np.zeros_like(head)
    brain[box] = filled(grown)
    return brain & head
