"""Arrays as short text for the page. The viewer's unpack.js is the inverse.

A block holds columns of values, one row a voxel, and is packed a slice at a time. Values are rounded to decimal
steps, so that each digit that the page prints is right.
"""

import base64
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from isal import isal_zlib

from cestkit.numerics.robust import noise_in

Packed = dict[str, Any]
_LARGEST_COUNT = 2**28  # differences of two such, doubled for the sign, fit in 32 bits
_SPREAD_PERCENTILES = (5, 95)
_MOST_COMPONENTS, _POINTS_PER_COMPONENT = 12, 5
_COARSER_WEIGHTS = 4
"""The residual makes up for the rounding of the components' weights, so these can be coarse."""
_LARGEST_Z = 30.0
"""A wild spectrum beyond this must not choose the components for all."""


class Block(Protocol):
    def description(self) -> dict[str, Any]:
        """What the page needs to unpack any slice."""

    def packed(self, voxels: np.ndarray) -> Packed:
        """The rows of these voxels, which are indices into a flattened map."""


class Values:
    """(x, y, z) maps. Each is resolved into at least `levels` steps over the spread that it has in the `sample`."""

    def __init__(self, maps: Sequence[np.ndarray], sample: np.ndarray, levels: int) -> None:
        self._maps = [np.ascontiguousarray(values) for values in maps]
        self._steps = np.array([_decimal_step(values.take(sample), levels) for values in self._maps])

    def description(self) -> dict[str, Any]:
        return {"kind": "values", "steps": self._steps.tolist()}

    def packed(self, voxels: np.ndarray) -> Packed:
        return pack(_columns(self._maps, voxels) / self._steps[:, None].astype(np.float32), smooth=True)


class Errors:
    """(x, y, z) maps of standard errors, which span decades, each rounded to so many significant `digits`."""

    def __init__(self, maps: Sequence[np.ndarray], digits: int) -> None:
        self._maps, self._digits = [np.ascontiguousarray(values) for values in maps], digits

    def description(self) -> dict[str, Any]:
        return {"kind": "errors", "digits": self._digits}

    def packed(self, voxels: np.ndarray) -> Packed:
        """Each is stored as its place in the endless list of such numbers, such as ..., 0.9, 1, 2, ..., 9, 10, 20."""
        errors, lowest = _columns(self._maps, voxels), 10 ** (self._digits - 1)
        with np.errstate(all="ignore"):  # an error of 0 is that of a fixed parameter, and becomes missing
            decade = np.floor(np.log10(errors))
            leading_digits = errors * lowest * np.exp(np.float32(-np.log(10)) * decade)
            return pack(9 * lowest * decade + leading_digits - lowest, smooth=True)


class Flags:
    """Maps of yes or no: whether each of the `bits` is set in an (x, y, z) `status`, where that is not negative."""

    def __init__(self, status: np.ndarray, bits: Sequence[int]) -> None:
        self._status, self._bits = status, np.array(bits, status.dtype)

    def description(self) -> dict[str, Any]:
        return {"kind": "flags"}

    def packed(self, voxels: np.ndarray) -> Packed:
        is_set = np.maximum(self._status.take(voxels), 0) & self._bits[:, None] > 0
        return {"columns": len(self._bits), "bits": pack_bits(is_set)}


class Rows:
    """(x, y, z, point) spectra, as the weights of a few components and what those leave.

    That is rounded to `step`, or to `noise_share` of its own typical size in the `sample` if this is more.
    """

    def __init__(self, values: np.ndarray, sample: np.ndarray, step: float, noise_share: float) -> None:
        self._values = values
        rows = self._rows(sample)
        rows = rows[np.isfinite(rows).any(1)]
        rows = np.where(np.isfinite(rows), rows, 0).astype(float)
        count = min(_MOST_COMPONENTS, 1 + rows.shape[1] // _POINTS_PER_COMPONENT)
        tame = rows[abs(rows).max(1, initial=0) < _LARGEST_Z]
        components = np.linalg.eigh(tame.T @ tame)[1][:, ::-1][:, :count].T
        left = (tame - tame @ components.T @ components).ravel()
        noise = float(noise_in(left)) if left.size else 0.0
        self.step = float(f"{max(step, noise_share * noise):.1g}")
        self._components = components.round(4)

    def description(self) -> dict[str, Any]:
        components = (_COARSER_WEIGHTS * self._components).round(4).tolist()
        return {"kind": "rows", "step": self.step, "components": components}

    def packed(self, voxels: np.ndarray) -> Packed:
        steps, components = self._rows(voxels).T / np.float32(self.step), self._components.astype(np.float32)
        tame = np.where(abs(steps) < _LARGEST_COUNT / len(steps), steps, np.float32(0))
        weights = np.rint(components @ tame / _COARSER_WEIGHTS)
        residual = steps - _COARSER_WEIGHTS * components.T @ weights
        return {"weights": pack(weights, smooth=True), "residual": pack(residual, smooth=False)}

    def _rows(self, voxels: np.ndarray) -> np.ndarray:
        return self._values[np.unravel_index(voxels, self._values.shape[:3])].astype(np.float32, copy=False)


def _columns(maps: Sequence[np.ndarray], voxels: np.ndarray) -> np.ndarray:
    return np.stack([values.take(voxels) for values in maps], dtype=np.float32)


def _decimal_step(values: np.ndarray, levels: int) -> float:
    """The largest power of ten that divides the usual range of the values into so many `levels`."""
    finite = np.sort(values[np.isfinite(values)]).astype(float)
    if not finite.any():
        return 1e-6  # the sample may have missed the few voxels that have a value
    low, high = (finite[len(finite) * percent // 100] for percent in _SPREAD_PERCENTILES)
    spread = max(high - low, max(-low, high) / 100) or max(-finite[0], finite[-1])
    return float(f"1e{np.floor(np.log10(spread / levels)):.0f}")


def pack(counts: np.ndarray, *, smooth: bool) -> Packed:
    """(column, voxel) rounded to whole numbers. `smooth` columns are stored as differences from the voxel before.

    The sign goes to the lowest bit, and the bytes of each weight are kept apart, so that small numbers leave zeros.
    """
    is_missing = ~np.isfinite(counts)
    missing = None
    if is_missing.any():
        missing, counts = pack_bits(is_missing), np.where(is_missing, np.float32(0), counts)
    whole = np.rint(counts.clip(-_LARGEST_COUNT, _LARGEST_COUNT)).astype(np.int32, order="C")
    if smooth:
        whole[:, 1:] = np.diff(whole)
    folded = (whole << 1) ^ (whole >> 31)
    shifts = range(0, max(int(folded.max(initial=0)).bit_length(), 1), 8)
    planes = [_text((folded >> shift).astype(np.uint8)) for shift in shifts]
    return {"columns": len(counts), "smooth": smooth, "planes": planes, "missing": missing}


def pack_bits(flags: np.ndarray) -> str:
    return _text(np.packbits(flags.ravel(), bitorder="little"))


def _text(octets: np.ndarray) -> str:
    return base64.b64encode(isal_zlib.compress(octets.data)).decode()
