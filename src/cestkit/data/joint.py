"""Several series of one examination as one stack of frames, for steps that treat them jointly."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.data.casorati import valid_voxels
from cestkit.data.errors import CestError
from cestkit.data.geometry import same_grid
from cestkit.data.series import Images, OffsetImages, Series

_SAME_SCANNER = 0.01
"""Frequencies within this share of each other count as one."""


def check_one_examination(scans: Sequence[OffsetImages]) -> None:
    """Refuse series that cannot be processed together."""
    if not scans:
        raise CestError("There is no series to process.")
    for number, scan in enumerate(scans[1:], 2):
        if type(scan) is not type(scans[0]) or scan.nucleus != scans[0].nucleus:
            raise CestError(f"Series 1 and {number} must be of one nucleus, and both raw or both normalized.")
        own_mhz, first_mhz = scan.larmor_mhz, scans[0].larmor_mhz
        if own_mhz and first_mhz and abs(own_mhz / first_mhz - 1) > _SAME_SCANNER:
            raise CestError(f"Series 1 and {number} were measured at different frequencies: run them apart.")
        if not same_grid(scan, scans[0]):
            raise CestError(
                f"Series 1 {scans[0].grid} and {number} {scan.grid} differ in shape or position: run them apart."
            )


def single_m0(scan: OffsetImages) -> np.ndarray | None:
    """A separate M0 that is one measured image. A stack with one for each frame may be interpolated, and is not."""
    if isinstance(scan, Series) and scan.m0 is not None and scan.m0.shape[3] == 1:
        return scan.m0
    return None


def frame_slices(scans: Sequence[OffsetImages]) -> list[slice]:
    """Where each series' own frames lie in the joined stack. Its single M0, if any, is the frame before."""
    slices, stop = [], 0
    for scan in scans:
        start = stop + (single_m0(scan) is not None)
        stop = start + scan.data.shape[3]
        slices.append(slice(start, stop))
    return slices


def join_frames(scans: Sequence[OffsetImages]) -> np.ndarray:
    """All measured frames as (x, y, z, frame). May be the input's own array, so do not write to it."""
    check_one_examination(scans)
    parts = [part for scan in scans for part in (single_m0(scan), scan.data) if part is not None]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, -1)


def valid_in(joined: np.ndarray, scans: Sequence[OffsetImages]) -> np.ndarray:
    """The `valid_voxels` of `join_frames(scans)`. A lone series knows its own."""
    return scans[0].valid if joined is scans[0].data else valid_voxels(joined)


def split_frames(joined: np.ndarray, scans: Sequence[Images]) -> list[Images]:
    """The inverse of `join_frames`: copies of `scans` that hold the frames of `joined`."""
    copies = []
    for scan, frames in zip(scans, frame_slices(scans), strict=True):
        parts: dict[str, Any] = {"data": joined[..., frames]}
        if single_m0(scan) is not None:
            parts["m0"] = joined[..., frames.start - 1 : frames.start]
        copies.append(replace(scan, **parts))
    return copies
