"""B1 correction from two or more saturation levels (Windschuh et al., doi 10.1002/nbm.3283)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.geometry import as_map

_FARTHEST = 2.5
"""No value is given where the target is beyond the sampled B1 by more than this factor."""


@dataclass(frozen=True, eq=False)
class B1Correction:
    """`data` at `target_ut`, and how far each voxel was extrapolated.

    `extrapolation` (x, y, z) is 0 where the target lies between the B1 values that the voxel saw. Elsewhere it is
    target / nearest - 1: +0.2 means that the target is 20 % above the voxel's highest B1.
    """

    data: np.ndarray
    target_ut: float
    extrapolation: np.ndarray


def correct_b1(
    levels: Sequence[np.ndarray], b1_ut: Sequence[float], b1_rel: ArrayLike, *, target_ut: float | None = None
) -> B1Correction:
    """Interpolate each voxel, which was sampled at `b1_rel` times each nominal `b1_ut`, to one target.

    The two levels nearest to the target are used. Contrast maps (x, y, z) follow a parabola through the origin,
    since there is no contrast without saturation. Z-spectra (x, y, z, offset) follow a straight line.
    The target is by default the mean of the nominal values.
    """
    if len(levels) != len(b1_ut) or len(set(b1_ut)) != len(b1_ut) or len(levels) < 2:
        raise CestError("A B1 correction needs two or more levels, each with its own nominal B1.")
    relative = as_map(b1_rel).astype(np.float32)
    if any(level.shape != levels[0].shape or level.shape[:3] != relative.shape for level in levels):
        raise CestError("A B1 correction needs the levels and the B1 map on one grid, with the same offsets.")
    order = np.argsort(b1_ut)
    nominal = np.asarray(b1_ut, np.float32)[order]
    target = float(np.mean(b1_ut)) if target_ut is None else target_ut
    wanted = target / np.where(relative > 0, relative, np.nan)  # the nominal B1 that would have hit the target
    beyond = wanted / np.clip(wanted, nominal[0], nominal[-1])
    wanted[(beyond > _FARTHEST) | (beyond < 1 / _FARTHEST)] = np.nan

    low = np.clip(np.searchsorted(nominal, wanted) - 1, 0, len(nominal) - 2)
    share = (wanted - nominal[low]) / (nominal[low + 1] - nominal[low])
    data = np.zeros(levels[0].shape, np.float32)
    for rank, index in enumerate(order):
        weight = (low == rank) * (1 - share) + (low + 1 == rank) * share
        data += levels[index] * (weight * wanted / nominal[rank] if data.ndim == 3 else weight[..., None])
    return B1Correction(data, target, beyond - 1)
