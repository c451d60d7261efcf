"""Cartesian k-space of a CEST series."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from cestkit.data.acquisition import Acquisition
from cestkit.data.errors import CestError
from cestkit.data.geometry import checked_affine
from cestkit.data.offsets import checked_offsets
from cestkit.data.series import Series


@dataclass(frozen=True, eq=False, repr=False)
class KSpace(Acquisition):
    """Whole readout lines, with the center of k-space at index n // 2 of each axis.

    Attributes
    ----------
    data : (kx, ky, kz, frame, coil) complex64; the coil axis may be left out. Lines that are not `sampled` become 0.
        Readout samples that are 0 in every line, as in a partial echo, count as not acquired.
    sampled : (ky, kz, frame), True where a line was acquired.
    offsets_ppm : (frame,) saturation offsets.
    affine : (4, 4) from voxel indices to RAS+ mm, or None if unknown.
    separate_slices : whether the third axis holds 2-D slices, and so is no axis of k-space.
    noise_covariance : (coil, coil), the mean of n nᴴ over noise scans, at any scale. By default it comes from `data`.
    coil_reference : (kx, ky, kz, coil), a separate scan of the central lines that shows the coils' sensitivities.
        Its other lines are 0. By default the central lines of `data` serve.
    image_shape : (x, y, z) the voxels in the field of view, where the encoded one differs, as with oversampling.
    m0_frames : handed on to the reconstructed `Series`.

    Examples
    --------
    >>> full = ck.KSpace(np.ones((8, 8, 1, 3), complex), np.ones((8, 1, 3), bool), [-300, -3.5, 3.5])
    """

    data: np.ndarray
    sampled: np.ndarray
    offsets_ppm: np.ndarray
    affine: np.ndarray | None = None
    _: KW_ONLY
    separate_slices: bool = False
    noise_covariance: np.ndarray | None = None
    coil_reference: np.ndarray | None = None
    image_shape: tuple[int, int, int] | None = None
    m0_frames: tuple[int, ...] | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        data, offsets = np.asarray(self.data), checked_offsets(self.offsets_ppm)
        if data.ndim not in (4, 5) or not data.size:
            raise CestError(f"k-space must have the shape (kx, ky, kz, frame[, coil]), not {data.shape}.")
        if data.dtype.kind != "c":
            raise CestError("k-space must be complex; these real values look like images.")
        if data.shape[3] != len(offsets):
            raise CestError(f"There are {len(offsets)} offsets but {data.shape[3]} frames (k-space is {data.shape}).")
        data = data.reshape(*data.shape[:4], -1).astype(np.complex64, copy=False)
        filled = filled_lines(data)
        sampled = np.asarray(self.sampled).astype(bool)
        _check_pattern(sampled, filled)
        if self.separate_slices and not sampled.any(0).all():
            empty_slice, frame = np.argwhere(~sampled.any(0))[0]
            raise CestError(f"Slice {empty_slice} has no sampled line in frame {frame}.")
        if (filled & ~sampled).any():
            data = np.where(sampled[..., None], data, 0)
        if not np.isfinite(data).all():
            raise CestError("k-space holds NaN or infinite samples.")
        for name, value in {
            "data": data,
            "sampled": sampled,
            "offsets_ppm": offsets,
            "affine": checked_affine(self.affine),
            "noise_covariance": _checked_covariance(self.noise_covariance, data.shape[4]),
            "coil_reference": _checked_reference(self.coil_reference, (*data.shape[:3], data.shape[4])),
        }.items():
            object.__setattr__(self, name, value)

    @cached_property
    def readout(self) -> np.ndarray:
        """(kx,), True from the first to the last sample that any line has."""
        return extent(np.any(self.data, (1, 2, 3, 4)))

    @property
    def slabs(self) -> list[slice]:
        """The parts of the third axis that were each encoded alone: every slice, or the one volume."""
        if self.separate_slices:
            return [slice(index, index + 1) for index in range(self.data.shape[2])]
        return [slice(None)]

    def in_field_of_view(self, series: Series) -> Series:
        """The images of this k-space, cut about their center to `image_shape`, or padded to it with zeros."""
        if self.image_shape is None or self.image_shape == series.grid:
            return series
        shape = np.array(self.image_shape)
        first = np.array(series.grid) // 2 - shape // 2
        kept = tuple(map(slice, np.maximum(first, 0), first + shape))
        added = np.maximum([-first, first + shape - series.grid], 0).T.tolist()
        affine = None if series.affine is None else series.affine.copy()
        if affine is not None:
            affine[:3, 3] += affine[:3, :3] @ first
        noise = None if series.noise is None else np.pad(series.noise[kept], added, "edge")
        return replace(series, data=np.pad(series.data[kept], [*added, (0, 0)]), affine=affine, noise=noise)


def filled_lines(data: np.ndarray) -> np.ndarray:
    """(ky, kz, frame): the lines of (kx, ky, kz, frame[, coil]) that are not empty."""
    return np.asarray(data.any((0, *range(4, data.ndim))))


def extent(acquired: np.ndarray) -> np.ndarray:
    """A boolean vector with the gaps between its first and last True filled."""
    return np.maximum.accumulate(acquired) & np.maximum.accumulate(acquired[::-1])[::-1]


def _check_pattern(sampled: np.ndarray, filled: np.ndarray) -> None:
    if sampled.shape != filled.shape:
        raise CestError(f"The sampling pattern has the shape {sampled.shape}, but (ky, kz, frame) is {filled.shape}.")
    if not (sampled & filled).any():
        raise CestError("k-space is empty: no line holds data.")
    if (sampled & ~filled).any():
        raise CestError(f"{(sampled & ~filled).sum()} lines are marked as sampled but are empty: check the pattern.")
    if not sampled.any((0, 1)).all():
        raise CestError(f"Frame {sampled.any((0, 1)).argmin()} of k-space has no sampled line.")


def _checked_covariance(covariance: np.ndarray | None, coils: int) -> np.ndarray | None:
    if covariance is None:
        return None
    matrix = np.asarray(covariance, complex)
    if matrix.shape != (coils, coils):
        raise CestError(f"The noise covariance has the shape {matrix.shape}, but there are {coils} coil(s).")
    tolerance = 1e-4 * abs(matrix).max()
    hermitian = np.isfinite(matrix).all() and abs(matrix - matrix.conj().T).max() < tolerance
    if not hermitian or np.linalg.eigvalsh(matrix)[0] < -tolerance:
        raise CestError("The noise covariance must be finite, Hermitian and positive.")
    return matrix


def _checked_reference(reference: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if reference is None:
        return None
    values = np.asarray(reference, np.complex64)
    if values.shape != shape:
        raise CestError(f"The coil reference has the shape {values.shape}, but (kx, ky, kz, coil) is {shape}.")
    if not np.isfinite(values).all() or not values.any():
        raise CestError("The coil reference is empty, or holds NaN or infinite samples.")
    return values
