"""The one place that turns images into the voxel-by-frame (Casorati) matrix and back."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.geometry import map_on

_WILD = 200
"""A voxel this many times brighter than the brightest half percent is corrupt."""


def checked_mask(mask: ArrayLike | None, grid: tuple[int, ...]) -> np.ndarray:
    """A caller's mask as a boolean (x, y, z) array; every voxel if there is none. NaN counts as outside."""
    if mask is None:
        return np.ones(grid, bool)
    inside = map_on(grid, mask, "mask") > 0
    if not inside.any():
        raise CestError("The mask is empty.")
    return inside


def valid_voxels(images: np.ndarray) -> np.ndarray:
    """The voxels that are finite in every frame, not zero throughout, and not absurdly bright."""
    peaks = np.array([_peaks(plane) for plane in images])
    valid = np.isfinite(peaks) & (peaks > 0)
    if valid.any():
        valid &= peaks <= _WILD * float(np.percentile(peaks[valid], 99.5, method="lower"))
    return valid


def _peaks(rows: np.ndarray) -> np.ndarray:
    """`abs(rows).max(-1)` in half the time. Magnitudes are in the order of their bits, with NaN beyond infinity."""
    magnitudes = abs(rows).ravel()
    bits = np.maximum.reduceat(magnitudes.view(f"i{magnitudes.itemsize}"), np.arange(0, rows.size, rows.shape[-1]))
    return bits.view(magnitudes.dtype).reshape(rows.shape[:-1])


def usable_voxels(images: np.ndarray, mask: ArrayLike | None = None, valid: np.ndarray | None = None) -> np.ndarray:
    """The `valid_voxels` of `mask`, of which there must be some. A caller that knows them gives them as `valid`."""
    if valid is None:
        valid = valid_voxels(images)
    usable = checked_mask(mask, images.shape[:3]) & valid
    if not usable.any():
        if len(lost := np.flatnonzero(~np.isfinite(images).any((0, 1, 2)))):
            raise CestError(f"Frame {lost[0]} is NaN or infinite in every voxel: remove it, and its offset.")
        raise CestError("No voxel has usable data: each is zero throughout, or has a NaN or infinite frame.")
    return usable


def to_casorati(images: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A copy of the masked voxels, one a row."""
    if images.ndim == mask.ndim + 1 and _has_solid_rows(images):
        return _row_by_row(images)[mask][:, None].view(images.dtype)
    return images[mask]


def some_voxels(mask: np.ndarray, about: int) -> np.ndarray:
    """An evenly spread part of the mask."""
    some = np.zeros(mask.shape, bool)
    some.flat[np.flatnonzero(mask)[:: 1 + np.count_nonzero(mask) // about]] = True
    return some


def some_rows(images: np.ndarray, mask: np.ndarray, about: int) -> np.ndarray:
    """An evenly spread sample of `to_casorati`, for statistics that need no more."""
    return to_casorati(images, some_voxels(mask, about))


def from_casorati(rows: np.ndarray, mask: np.ndarray, outside: float | np.ndarray = np.nan) -> np.ndarray:
    """Rows put back as a new (x, y, z, ...) array, with `outside` (a value or whole images) in the other voxels."""
    images = np.full(mask.shape + rows.shape[1:], outside, rows.dtype)
    put_rows(images, mask, rows)
    return images


def put_rows(images: np.ndarray, mask: np.ndarray, rows: np.ndarray) -> None:
    """Write rows into the masked voxels of the `images`."""
    if rows.ndim == 2 and rows.dtype == images.dtype and _has_solid_rows(rows) and _has_solid_rows(images):
        _row_by_row(images)[mask] = _row_by_row(rows)
    else:
        images[mask] = rows


def first_rows(mask: np.ndarray) -> np.ndarray:
    """The row at which each plane along the first axis begins, and then the number of rows."""
    return np.r_[0, np.count_nonzero(mask, (1, 2)).cumsum()]


def _has_solid_rows(array: np.ndarray) -> bool:
    return array.size > 0 and array.strides[-1] == array.itemsize


def _row_by_row(array: np.ndarray) -> np.ndarray:
    """A view whose items are whole rows. NumPy copies those through a mask in runs, and so several times quicker."""
    return array.view(f"V{array.shape[-1] * array.itemsize}")[..., 0]


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The smallest box around the mask, widened by `margin` voxels where the grid allows."""
    axes = range(mask.ndim)
    shadows = [np.flatnonzero(mask.any(tuple(other for other in axes if other != axis))) for axis in axes]
    return tuple(slice(max(int(shadow[0]) - margin, 0), int(shadow[-1]) + margin + 1) for shadow in shadows)
