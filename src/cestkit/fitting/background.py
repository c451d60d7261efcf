"""Water and MT as two Lorentzian lines, fitted where no other pool resonates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.line_shape import line
from cestkit.fitting.lines import lorentzians
from cestkit.fitting.pools import QUANTITIES
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels
from cestkit.numerics.least_squares import Problem

_WATER_PPM = 1.05
_POOLS_PPM = (-6.5, 5.9)
"""NOE and the exchanging protons lie between these, and beyond `_WATER_PPM` from water."""
_TAPER_PPM = 0.2
"""An offset fades into the water window over this distance, lest the maps jump with B0."""
_FEWEST_AT_WATER, _FEWEST_A_WING = 5, 2
_LINES = ("water", "mt")
_RANGES = {  # start, lower bound, upper bound
    "baseline": (1.0, 0.5, 1.1),
    "water_amplitude": (0.8, 0.02, 1.1),
    "water_width": (1.4, 0.1, 10.0),
    "water_center": (0.0, -1.0, 1.0),
    "mt_amplitude": (0.1, 0.0, 0.8),
    "mt_width": (40.0, 20.0, 150.0),
    "mt_center": (-1.5, -3.0, 0.0),
}
_WORST_RESIDUAL = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class BackgroundFit(VoxelFit):
    """A `VoxelFit` with a baseline, and the amplitude, width and center of "water" and "mt"."""

    def at(self, offset_ppm: float) -> np.ndarray:
        """(x, y, z) the fitted Z at this offset from water."""
        water, mt = (line(offset_ppm, amplitude, width, center) for amplitude, width, center in map(self._line, _LINES))
        return self.maps["baseline"] - water - mt

    def errors_at(self, offsets_ppm: Sequence[float]) -> list[np.ndarray]:
        """The standard error (x, y, z) of `at` each of these offsets."""
        covariance, errors = self.voxels.rows(self.covariance(*self.names)), []
        for offset in offsets_ppm:
            slopes = [np.ones(len(covariance), np.float32)]
            for name in _LINES:
                amplitude, width, center = map(self.voxels.rows, self._line(name))
                shape = line(offset, 1, width, center)
                by_center = -8 * amplitude * shape**2 * (offset - center) / width**2
                slopes += [-shape, by_center * (offset - center) / width, by_center]
            gradient = np.column_stack(slopes)[..., None]
            variance = (gradient * (covariance @ gradient)).sum((1, 2))
            errors.append(self.voxels.image(np.sqrt(np.maximum(variance, 0))))
        return errors

    def _line(self, name: str) -> list[np.ndarray]:
        return [self.maps[f"{name}_{quantity}"] for quantity in QUANTITIES]


def background_problem(offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets cannot pin down water and MT, or None."""
    offsets, (low, high) = np.unique(offsets_ppm), _POOLS_PPM
    near = offsets[abs(offsets) <= _WATER_PPM]
    if len(near) < _FEWEST_AT_WATER or not near.min() < 0 < near.max():
        return f"The water line needs {_FEWEST_AT_WATER} offsets within 1 ppm of it, on both sides."
    if min((offsets < low).sum(), (offsets > high).sum()) < _FEWEST_A_WING:
        return f"MT needs {_FEWEST_A_WING} offsets below {low:g} ppm, and as many from {high:.0f} ppm up."
    return None


def fit_background(z: ZSpectra, mask: ArrayLike | None) -> BackgroundFit:
    """Fit the spectra in `mask` (x, y, z) within 1 ppm of their water line, and beyond all pools."""
    if problem := background_problem(z.offsets_ppm):
        raise UnsupportedError(problem)
    voxels = Voxels.of(z, mask)
    shifts = np.zeros(np.count_nonzero(voxels.usable), np.float32) if z.b0_ppm is None else voxels.rows(z.b0_ppm)
    in_wings = (z.offsets_ppm < _POOLS_PPM[0]) | (z.offsets_ppm > _POOLS_PPM[1])
    from_water = abs(z.offsets_ppm.astype(np.float32) - np.nan_to_num(shifts)[:, None])
    weights = np.maximum(np.clip(1 + (_WATER_PPM - from_water) / _TAPER_PPM, 0, 1), in_wings)
    used = weights.any(0)
    start, lower, upper = np.array(list(_RANGES.values())).T
    fitted = Problem(lorentzians, z.offsets_ppm[used], lower, upper, [0, 0], shifts, weights[:, used])
    solution = fitted.solve(voxels.rows(z.data)[:, used], start)
    # The residual of a fit counts every point, but only those with weight were fitted.
    solution = replace(solution, cost=solution.cost / np.square(weights[:, used]).mean(1))
    stage = Solved(list(_RANGES), fitted, solution)
    return BackgroundFit(voxels, [stage], noise=z.noise, worst_residual=_WORST_RESIDUAL)
