"""SimpleITK, which is an extra, and its form of an image."""

from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import voxel_size

TO_LPS = np.diag([-1.0, -1, 1, 1])
"""From NIfTI's RAS millimeters to ITK's, and back."""


def simple_itk() -> Any:
    try:
        import SimpleITK
    except ImportError:
        raise CestError(
            'Registration needs SimpleITK: install cestkit with its extra, as in pip install ".[registration]".'
        ) from None
    return SimpleITK


def itk_image(values: np.ndarray, affine: np.ndarray) -> Any:
    """From (x, y, z) values, or (x, y, z, 3) vectors that are already in ITK's directions."""
    image = simple_itk().GetImageFromArray(values.swapaxes(0, 2), isVector=values.ndim == 4)
    affine, size = TO_LPS @ affine, voxel_size(affine)
    image.SetSpacing(size.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / size).ravel().tolist())
    return image
