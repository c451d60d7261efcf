"""Water and MT as two Lorentzian lines, fitted where no other pool resonates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.coverage import DIP_PPM
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.line_shape import line, line_slopes
from cestkit.fitting.lorentzian.kernel import lorentzians
from cestkit.fitting.lorentzian.model import QUANTITIES
from cestkit.fitting.shapes import taper
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels, shifts_of
from cestkit.numerics.least_squares import Problem
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.numerics.slabs import map_rows

_POOLS_PPM = (-6.5, 5.9)
"""NOE and the exchanging protons lie between these, and beyond `DIP_PPM` from water."""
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
_ROWS_AT_ONCE = 4096  # their matrices stay in the cache


@dataclass(frozen=True, eq=False, repr=False)
class BackgroundFit(VoxelFit):
    """A `VoxelFit` with a baseline, and the amplitude, width and center of "water" and "mt"."""

    def at(self, offsets_ppm: Sequence[float]) -> np.ndarray:
        """(x, y, z, offset) the fitted Z at these offsets from water."""
        parameters, offsets = self.stages[0].values, np.array(offsets_ppm, np.float32)
        water, mt = (line(offsets, *of_line) for of_line in _lines(parameters))
        return self.image(parameters[:, :1] - water - mt)

    def errors_at(self, offsets_ppm: Sequence[float]) -> np.ndarray:
        """(x, y, z, offset) the standard error of `at`."""
        parameters, offsets = self.stages[0].values, np.array(offsets_ppm, np.float32)
        problem, noise = self.stages[0].problem, self._noise_rows

        def variances(rows: slice) -> np.ndarray:
            slopes = line_slopes(parameters[rows], offsets[None], np.zeros(len(_LINES), np.float32))
            covariance = problem.of_rows(rows).covariance(parameters[rows], noise[rows])
            return np.einsum("rpq,rpq->rq", slopes, covariance @ slopes)

        variance = np.concatenate(parallel_map(variances, chunks(len(parameters), _ROWS_AT_ONCE)))
        return self.image(np.sqrt(np.maximum(variance, 0)))


def _lines(parameters: np.ndarray) -> np.ndarray:
    """(line, quantity, row, 1) from (row, parameter)."""
    return parameters[:, 1:].T.reshape(len(_LINES), len(QUANTITIES), -1, 1)


def background_problem(offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets cannot pin down water and MT, or None."""
    offsets, (low, high) = np.unique(offsets_ppm), _POOLS_PPM
    near = offsets[abs(offsets) <= DIP_PPM]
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
    shifts = shifts_of(z, voxels.usable)
    in_wings = (z.offsets_ppm < _POOLS_PPM[0]) | (z.offsets_ppm > _POOLS_PPM[1])
    shifts_ppm, reach_ppm = np.nan_to_num(shifts), DIP_PPM + _TAPER_PPM
    used = in_wings | ((z.offsets_ppm > shifts_ppm.min() - reach_ppm) & (z.offsets_ppm < shifts_ppm.max() + reach_ppm))
    weights = taper(z.true_offsets_ppm[used], shifts_ppm, reach_ppm, _TAPER_PPM)
    weights[:, in_wings[used]] = 1
    start, lower, upper = np.array(list(_RANGES.values())).T
    fitted = Problem(lorentzians, z.true_offsets_ppm[used], lower, upper, [0, 0], shifts, weights)
    solution = fitted.solve(map_rows(lambda rows: rows.compress(used, axis=1), voxels.usable, z.data), start)
    # The residual of a fit counts every point, but only those with weight were fitted.
    solution = replace(solution, cost=solution.cost / (np.vecdot(weights, weights) / weights.shape[1]))
    stage = Solved(list(_RANGES), fitted, solution)
    return BackgroundFit(voxels, [stage], noise=z.noise, worst_residual=_WORST_RESIDUAL)
