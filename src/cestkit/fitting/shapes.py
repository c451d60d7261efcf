"""What the field-map fits share: curves whose scale does not matter."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import to_casorati, usable_voxels
from cestkit.data.series import OffsetImages


def unit_curves(images: np.ndarray, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The usable voxels, and their magnitudes as rows that peak at 1."""
    voxels = usable_voxels(images, mask)
    rows = abs(to_casorati(images, voxels))
    return voxels, rows / rows.max(1, keepdims=True)


def saturated_curves(scan: OffsetImages, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`unit_curves` of the frames that are not M0, and the offsets of those frames."""
    frames = scan.saturated
    return *unit_curves(scan.data if frames.all() else scan.data[..., frames], mask), scan.offsets_ppm[frames]
