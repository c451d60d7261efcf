"""B1 correction from two or more saturation levels (Windschuh et al., doi 10.1002/nbm.3283)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.geometry import as_map

_FARTHEST = 2.5
"""No value is given where the target is beyond the sampled B1 by more than this factor."""


@dataclass(frozen=True, eq=False, repr=False)
class B1Interpolation(Brief):
    """How much each level counts in each voxel. Only the two levels nearest to the target count at all.

    Attributes
    ----------
    extrapolation : (x, y, z) 0 where the target lies between the B1 values that the voxel saw. Elsewhere it is
        target / nearest - 1: +0.2 means that the target is 20 % above the voxel's highest B1.
    line_weights, parabola_weights : (level, x, y, z), for a straight line and for a parabola through the origin.
    """

    target_ut: float
    extrapolation: np.ndarray
    line_weights: np.ndarray
    parabola_weights: np.ndarray

    @classmethod
    def of(cls, b1_ut: Sequence[float], b1_rel: ArrayLike, target_ut: float | None) -> "B1Interpolation":
        """With the parameters of `correct_b1`."""
        if len(b1_ut) < 2 or len(set(b1_ut)) != len(b1_ut):
            raise CestError("A B1 correction needs two or more levels, each with its own nominal B1.")
        if target_ut is None:
            target_ut = float(np.mean(b1_ut))
        relative, nominal = as_map(b1_rel).astype(np.float32), np.asarray(b1_ut, np.float32)
        ascending = np.sort(nominal)
        wanted = target_ut / np.where(relative > 0, relative, np.nan)  # the nominal B1 that would have hit the target
        beyond = wanted / np.clip(wanted, ascending[0], ascending[-1])
        wanted[(beyond > _FARTHEST) | (beyond < 1 / _FARTHEST)] = np.nan

        pair = np.clip(np.searchsorted(ascending, wanted) - 1, 0, len(ascending) - 2)
        low, high = ascending[pair], ascending[pair + 1]
        share = (wanted - low) / (high - low)
        line = np.array([(low == level) * (1 - share) + (high == level) * share for level in nominal])
        return cls(target_ut, beyond - 1, line, line * wanted / nominal[:, None, None, None])

    def at(self, voxels: np.ndarray) -> "B1Interpolation":
        """For the voxels with these flat indices, on the grid (voxel, 1, 1)."""
        x, y, z = np.unravel_index(voxels[:, None, None], self.extrapolation.shape)
        line, parabola = (weights[:, x, y, z] for weights in (self.line_weights, self.parabola_weights))
        return B1Interpolation(self.target_ut, self.extrapolation[x, y, z], line, parabola)

    def through_zero(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """A contrast (x, y, z) at the target, from that at each level."""
        return _weighted_sum(maps, self.parabola_weights)

    def error_through_zero(self, errors: Sequence[np.ndarray]) -> np.ndarray:
        """The standard error of `through_zero`, from the independent ones (x, y, z) of the levels."""
        return np.sqrt(_weighted_sum([np.square(error) for error in errors], np.square(self.parabola_weights)))

    def linear(self, spectra: Sequence[np.ndarray]) -> np.ndarray:
        """Z (x, y, z, offset) at the target, from that at each level."""
        return _weighted_sum(spectra, self.line_weights[..., None])


@dataclass(frozen=True, eq=False, repr=False)
class B1Correction(Brief):
    """`data` at `target_ut`, and the `extrapolation` (x, y, z) as in `B1Interpolation`."""

    data: np.ndarray
    target_ut: float
    extrapolation: np.ndarray


def correct_b1(
    levels: Sequence[np.ndarray], b1_ut: Sequence[float], b1_rel: ArrayLike, *, target_ut: float | None = None
) -> B1Correction:
    """Interpolate each voxel, which was sampled at `b1_rel` times each nominal `b1_ut`, to one target.

    Parameters
    ----------
    levels : for each level a contrast (x, y, z), which follows a parabola through the origin since there is none
        without saturation; or Z-spectra (x, y, z, offset), which follow a straight line.
    b1_ut : each level's nominal B1 in µT.
    b1_rel : (x, y, z) B1 over its nominal value.
    target_ut : in µT; by default the mean of the nominal values.

    Examples
    --------
    >>> amide = [ck.mtr_ld(ck.fit_lorentzian(head.z(b1_ut), mask=mask), "amide") for b1_ut in (0.6, 0.9)]
    >>> at_target = ck.correct_b1(amide, [0.6, 0.9], head.b1_rel, target_ut=0.75).data
    """
    if len(levels) != len(b1_ut):
        raise CestError("A B1 correction needs two or more levels, each with its own nominal B1.")
    interpolation = B1Interpolation.of(b1_ut, b1_rel, target_ut)
    if any(level.shape != levels[0].shape or level.shape[:3] != interpolation.extrapolation.shape for level in levels):
        raise CestError("A B1 correction needs the levels and the B1 map on one grid, with the same offsets.")
    data = interpolation.through_zero(levels) if levels[0].ndim == 3 else interpolation.linear(levels)
    return B1Correction(data, interpolation.target_ut, interpolation.extrapolation)


def _weighted_sum(levels: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """A level of weight zero adds nothing, even where it is NaN."""
    total = np.zeros(levels[0].shape, np.float32)
    for values, weight in zip(levels, weights, strict=True):
        total += np.where(weight == 0, np.float32(0), values) * weight
    return total
