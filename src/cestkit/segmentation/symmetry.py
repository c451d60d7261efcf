"""Whether an outline is mirrored about the midline, as a brain is in its head and a muscle in a limb is not."""

import numpy as np
from scipy import ndimage

from cestkit.data.geometry import disc_radius

_ANGLES = np.radians(np.arange(0, 180, 3))
_MOST_OFF_AXIS = 0.15
"""Of the head's radius: how far its center may lie from the midline, for an ear or a tumor."""
_LEAST_OVERLAP = 0.94
"""Measured brains have 0.97, and a calf and its muscles 0.92."""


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
