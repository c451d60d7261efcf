"""The heights of an agent's two peaks in 1 / Z, where effects add and the concentration is a common factor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.ph_calibration import PhAgent
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.lines import lorentzians
from cestkit.fitting.pools import QUANTITIES
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels, shifts_of
from cestkit.numerics.interpolate import rows_at
from cestkit.numerics.least_squares import Problem

LINES = ("water", "first", "second")
HEIGHTS = ("first_amplitude", "second_amplitude")
_WATER_WIDTH_PPM = 0.6
"""Only the wings of water are fitted. They fall as 1 / offset², whatever its width."""
_NO_BOUND = 1e4
_LEAST_Z = 0.05
_NEAR_PPM, _FEWEST_NEAR, _FEWEST_OFFSETS = 0.55, 2, 8
_EACH_OVER_ERROR, _BOTH_OVER_ERROR = 1, 3
"""At either end of the range of pH one peak is small. Their sum must be surer, or noise alone would often pass."""


@dataclass(frozen=True, eq=False, repr=False)
class TwoPeaks(VoxelFit):
    """A `VoxelFit` of -1 / Z as a baseline minus the `LINES`, whose shapes are fixed."""

    @cached_property
    def stand_out(self) -> np.ndarray:
        """(x, y, z): where both peaks are above their errors."""
        first, second = (self.maps[name] > _EACH_OVER_ERROR * self.errors[name] for name in HEIGHTS)
        return first & second & (self._sum > _BOTH_OVER_ERROR * self.error_of(dict.fromkeys(HEIGHTS, 1.0)))

    @cached_property
    def share(self) -> np.ndarray:
        """(x, y, z): the second peak over the sum of both, where they `stand_out`."""
        return self.maps[HEIGHTS[1]] / np.where(self.stand_out, self._sum, np.nan)

    @cached_property
    def share_error(self) -> np.ndarray:
        total = np.where(self.stand_out, self._sum, np.nan)
        return self.error_of(dict(zip(HEIGHTS, (-self.share / total, (1 - self.share) / total), strict=True)))

    @property
    def far_z(self) -> np.ndarray:
        """(x, y, z): Z far from water and the peaks, unless a difference was fitted."""
        return -1 / self.maps["baseline"]

    @property
    def _sum(self) -> np.ndarray:
        return self.maps[HEIGHTS[0]] + self.maps[HEIGHTS[1]]


def fit_two_peaks(z: ZSpectra, agent: PhAgent, mask: ArrayLike | None, before: ZSpectra | None = None) -> TwoPeaks:
    """Fit 1 / Z, or its rise since `before`, as a constant, the wings of water and the agent's two lines.

    Each point is weighted by its noise, so that the residual is in units of Z.
    """
    _require_offsets(z.offsets_ppm, agent)
    voxels = Voxels.of(z, mask)
    if before is not None:
        _require_offsets(before.offsets_ppm, agent)
        voxels = voxels.where(before.usable(voxels.usable))
    shifts = shifts_of(z, voxels.usable)
    inside = agent.covers(z.true_offsets_ppm.astype(np.float32) - np.nan_to_num(shifts)[:, None])
    used = inside.any(0)
    offsets, inverse = z.true_offsets_ppm[used], 1 / np.maximum(voxels.rows(z.data)[:, used], _LEAST_Z)
    variance = inverse**4
    if before is not None:  # read at the same distances from its own water line, as far as it sampled them
        apart = shifts_of(before, voxels.usable) - shifts
        earlier = 1 / np.maximum(rows_at(before.true_offsets_ppm, offsets, voxels.rows(before.data), apart), _LEAST_Z)
        inverse, variance = np.nan_to_num(inverse - earlier), variance + earlier**4
    weights = np.nan_to_num(inside[:, used] / np.sqrt(variance))

    shapes = [(_WATER_WIDTH_PPM, 0.0), *((peak.width, peak.center) for peak in agent.peaks)]
    lower, upper = (np.r_[bound, *([bound, *shape] for shape in shapes)] for bound in (-_NO_BOUND, _NO_BOUND))
    problem = Problem(lorentzians, offsets, lower, upper, np.zeros(len(LINES)), shifts, weights)
    names = ["baseline", *(f"{line}_{quantity}" for line in LINES for quantity in QUANTITIES)]
    return TwoPeaks(voxels, [Solved(names, problem, problem.solve(-inverse, (lower + upper) / 2))], noise=z.noise)


def _require_offsets(offsets_ppm: np.ndarray, agent: PhAgent) -> None:
    offsets = np.unique(offsets_ppm[agent.covers(offsets_ppm)])
    for peak in agent.peaks:
        if (abs(offsets - peak.center) <= max(_NEAR_PPM, peak.width / 2)).sum() < _FEWEST_NEAR:
            raise UnsupportedError(f"The offsets do not resolve the peak of {agent.name} at {peak.center:g} ppm.")
    if len(offsets) < _FEWEST_OFFSETS:
        raise UnsupportedError(f"Fewer than {_FEWEST_OFFSETS} offsets lie on and around the peaks of {agent.name}.")
