"""Cartesian k-space of a CEST series."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from cestkit.data.acquisition import Acquisition
from cestkit.data.errors import CestError
from cestkit.data.geometry import checked_affine
from cestkit.data.offsets import checked_offsets


@dataclass(frozen=True, eq=False)
class KSpace(Acquisition):
    """Whole readout lines, with the center of k-space at index n // 2 of each axis.

    Attributes
    ----------
    data : (kx, ky, kz, frame, coil) complex64; the coil axis may be left out. Lines that are not `sampled` become 0.
    sampled : (ky, kz, frame), True where a line was acquired.
    m0_frames : handed on to the reconstructed `Series`.
    """

    data: np.ndarray
    sampled: np.ndarray
    offsets_ppm: np.ndarray
    affine: np.ndarray | None = None
    _: KW_ONLY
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
        if (filled & ~sampled).any():
            data = np.where(sampled[..., None], data, 0)
        if not np.isfinite(data).all():
            raise CestError("k-space holds NaN or infinite samples.")
        for name, value in {
            "data": data,
            "sampled": sampled,
            "offsets_ppm": offsets,
            "affine": checked_affine(self.affine),
        }.items():
            object.__setattr__(self, name, value)


def filled_lines(data: np.ndarray) -> np.ndarray:
    """(ky, kz, frame): the lines of (kx, ky, kz, frame[, coil]) that are not empty."""
    return np.asarray(data.any((0, *range(4, data.ndim))))


def _check_pattern(sampled: np.ndarray, filled: np.ndarray) -> None:
    if sampled.shape != filled.shape:
        raise CestError(f"The sampling pattern has the shape {sampled.shape}, but (ky, kz, frame) is {filled.shape}.")
    if not (sampled & filled).any():
        raise CestError("k-space is empty: no line holds data.")
    if (sampled & ~filled).any():
        raise CestError(f"{(sampled & ~filled).sum()} lines are marked as sampled but are empty: check the pattern.")
    if not sampled.any((0, 1)).all():
        raise CestError(f"Frame {sampled.any((0, 1)).argmin()} of k-space has no sampled line.")
