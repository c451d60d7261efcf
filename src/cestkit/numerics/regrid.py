"""Maps and masks from one voxel grid onto another."""

from collections.abc import Sequence
from functools import wraps
from typing import Any, cast

import numpy as np
from scipy import ndimage

from cestkit.data.errors import CestError
from cestkit.data.geometry import Gridded, Volume, same_grid
from cestkit.data.signatures import Function, plain_signature

_MASKS = ("mask", "signal", "background")


def takes_volumes(step: Function) -> Function:
    """Let a step take a `Volume` on any grid for each mask or map. Its first parameter is the scan, or several."""
    signature = plain_signature(step)

    def on_grid(name: str, value: Any, scan: Any) -> Any:
        if isinstance(value, dict):
            return {key: on_grid(key, one, scan) for key, one in value.items()}
        if not isinstance(value, Volume):
            return value
        try:
            return regrid(value, scan[0] if isinstance(scan, Sequence) else scan, labels=name in _MASKS)
        except CestError as error:
            raise CestError(f"`{name}`: {error}") from None

    @wraps(step)
    def with_arrays(*arguments: Any, **keywords: Any) -> Any:
        (first, scan), *others = signature.bind(*arguments, **keywords).arguments.items()
        return step(**{first: scan}, **{name: on_grid(name, value, scan) for name, value in others})

    with_arrays.__signature__ = signature  # type: ignore[attr-defined]
    return cast(Function, with_arrays)


def regrid(volume: Volume, target: Gridded, *, labels: bool = False) -> np.ndarray:
    """`volume` on the grid of `target`: linear and NaN where it has no value, or for `labels` nearest and 0."""
    if same_grid(volume, target):
        return volume.data
    grid = target.data.shape[:3]
    if volume.affine is None or target.affine is None:
        raise CestError(
            f"Its shape {volume.data.shape} is not the scan's {grid}, and without the geometry of both "
            "it cannot be resampled."
        )
    matrix = np.linalg.inv(volume.affine) @ target.affine

    def moved(values: np.ndarray, order: int, mode: str) -> np.ndarray:
        return ndimage.affine_transform(values, matrix, output_shape=grid, order=order, mode=mode)

    covered = moved(np.ones(volume.data.shape, np.uint8), 0, "grid-constant") > 0
    if not covered.any():
        raise CestError("It does not overlap the scan: check that both are of one examination.")
    known = np.isfinite(volume.data)
    values = np.where(known, volume.data, 0).astype(float if labels else np.float32)
    if labels:
        return moved(values, 0, "grid-constant")
    weight = moved(known.astype(np.float32), 1, "nearest")
    return np.where(covered & (weight > 0.25), moved(values, 1, "nearest") / np.maximum(weight, 0.25), np.nan)
