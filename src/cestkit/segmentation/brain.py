"""The brain without the scalp."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.casorati import bounding_box
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import voxel_size
from cestkit.data.series import OffsetImages
from cestkit.segmentation.foreground import bright_image, filled, object_in

_SKULL_LEVEL = 0.5  # of the head's median signal
_SMALLEST_HEAD_MM = 25  # radius
_SCALP_SHARE = 0.075  # of the head's radius: the scalp is nowhere twice this thick
_LEAST_PART = 0.15  # of the largest part: the hemispheres may be apart in a slice, and the eyes are smaller


def brain_mask(scan: OffsetImages, *, mask: ArrayLike | None = None) -> np.ndarray:
    """A boolean (x, y, z) mask of a human brain.

    The skull is dark and the scalp is thin, so the brain is what remains after eroding the bright voxels,
    grown back by as much.

    Parameters
    ----------
    scan : raw signal of a human head.
    mask : (x, y, z) the head. By default the foreground.
    """
    image = bright_image(scan)
    head = object_in(scan, image) if mask is None else scan.usable(mask)
    return without_scalp(image, head, scan.affine, check_size=mask is None)


def without_scalp(image: np.ndarray, head: np.ndarray, affine: np.ndarray | None, *, check_size: bool) -> np.ndarray:
    """`brain_mask` from the `bright_image` and the `head`, both (x, y, z). `check_size` refuses an animal's head."""
    box, size = bounding_box(head, 1), voxel_size(affine)
    solid = head[box] & (image[box] > _SKULL_LEVEL * np.median(image[head]))
    head_radius = np.sqrt(head.sum((0, 1)).max() * size[0] * size[1] / np.pi)
    if check_size and affine is not None and head_radius < _SMALLEST_HEAD_MM:
        raise UnsupportedError("This is too small for a human head, whose scalp `brain` removes: give `mask` too.")
    depth = max(_SCALP_SHARE * head_radius, 1.5 * size[:2].min())
    labels = ndimage.label(ndimage.distance_transform_edt(solid, size) > depth)[0]
    sizes = np.bincount(labels.ravel())[1:]
    if not len(sizes):
        raise UnsupportedError("Nothing in the images is thick enough to be a brain: give `mask` instead of `brain`.")
    core = np.r_[False, sizes >= _LEAST_PART * sizes.max()][labels]
    grown = solid & (ndimage.distance_transform_edt(~core, size) <= depth + 0.75 * size[:2].mean())
    brain = np.zeros_like(head)
    brain[box] = filled(grown)
    return brain & head
