"""The multi-pool Lorentzian fit of Z-spectra."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion, silent
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.lorentzian.kernel import lorentzians
from cestkit.fitting.lorentzian.model import QUANTITIES, WATER, LorentzianModel, default_model, load_model
from cestkit.fitting.lorentzian.result import Curves, LorentzianFit
from cestkit.fitting.voxels import Solved, Voxels
from cestkit.numerics.least_squares import Problem, Solution
from cestkit.numerics.regrid import takes_volumes

_WORST_RESIDUAL = 1.0
"""A curve this far from its data, in RMS of Z, describes nothing."""
_ROWS_FOR_TYPICAL = 2000


@takes_volumes
def fit_lorentzian(
    z: ZSpectra,
    *,
    model: str | Path | LorentzianModel | None = None,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> LorentzianFit:
    """Fit Z(x) = baseline - Σ amplitude / (1 + 4 (x - center)² / width²) in every voxel, by bounded least squares.

    Parameters
    ----------
    z : the spectra. A pending B0 shift moves each voxel's offsets, so they are never interpolated.
    model : a preset's name, a TOML file or a model. By default `2stage-3t` below 200 MHz and `5pool-7t` above,
        or `5pool-narrow-3t` and `5pool-narrow` where the offsets end too near water to show MT.
    mask : (x, y, z); by default every voxel.
    progress : called with the share that is done.

    Returns
    -------
    `maps` and `errors` (x, y, z) by parameter, with widths and centers in ppm, and the `residual` and `status`.

    Examples
    --------
    >>> width = ck.fit_lorentzian(z, model="5pool-7t", mask=mask).maps["amide_width"]
    """
    require_spectra(z, "A fit")
    model = load_model(model or default_model(z.larmor_mhz, z.offsets_ppm))
    offset_count = len(np.unique(z.offsets_ppm))
    if offset_count < len(model.parameters):
        raise UnsupportedError(
            f"The model {model.name} has {len(model.parameters)} parameters, more than the {offset_count} offsets: "
            "choose a smaller `model`."
        )
    voxels = Voxels.of(z, mask)
    shifts = None if z.b0_ppm is None else voxels.rows(z.b0_ppm)
    flat_ppm = 0.0
    if z.pulse_s and z.larmor_mhz:  # half the bandwidth of a pulse
        flat_ppm = 0.5 / (z.pulse_s * z.larmor_mhz)
    stages = _Stages(model, z.true_offsets_ppm, shifts, flat_ppm).solve(voxels.rows(z.data), progress)
    return LorentzianFit(voxels, stages, noise=z.noise, worst_residual=_WORST_RESIDUAL, model=model, flat_ppm=flat_ppm)


@dataclass(frozen=True)
class _Stages:
    """The problems of a model's one or two stages."""

    model: LorentzianModel
    offsets_ppm: np.ndarray
    shifts_ppm: np.ndarray | None
    flat_ppm: float

    def solve(self, spectra: np.ndarray, progress: Progress) -> list[Solved]:
        if self.model.second_stage is None:
            return [self._solve_stage(1, spectra, None, progress)]
        from_water = self.offsets_ppm.astype(np.float32)
        if self.shifts_ppm is not None:
            from_water = from_water - self.shifts_ppm[:, None]
        from_water = np.broadcast_to(from_water, spectra.shape)
        in_windows = self.model.second_stage.covers(from_water)
        first = self._solve_stage(1, spectra, ~in_windows, portion(progress, 0, 0.3))
        columns = dict(zip(first.names, first.values.T[..., None], strict=True))
        unexplained = spectra - Curves(self.model, columns, self.flat_ppm).background(from_water)
        return [first, self._solve_stage(2, unexplained, in_windows, portion(progress, 0.3, 1))]

    def _solve_stage(self, number: int, data: np.ndarray, weights: np.ndarray | None, progress: Progress) -> Solved:
        ranges, pools = self.model.ranges(number), self.model.stage(number)
        signs = np.ones(len(ranges), np.float32)
        if number == 2:  # the kernel adds its first parameter, and the constant is subtracted
            signs[0] = -1
        start, *bounds = signs * np.array(list(ranges.values())).T
        lower, upper = np.sort(bounds, axis=0)
        flats = [self.flat_ppm if pool.flat_top else 0.0 for pool in pools.values()]
        problem = Problem(lorentzians, self.offsets_ppm, lower, upper, flats, self.shifts_ppm, weights)
        minor_pools = [name != WATER and not pool.broad for name, pool in pools.items()]
        minor = np.r_[False, np.repeat(minor_pools, len(QUANTITIES))]
        solution = _solve_twice(problem, data, start, minor, progress)
        reported = signs * solution.parameters + 0  # adding 0 turns -0 into 0
        return Solved(list(ranges), problem, solution, reported, signs)


def _solve_twice(
    problem: Problem, data: np.ndarray, start: np.ndarray, minor: np.ndarray, progress: Progress
) -> Solution:
    """Fit from the typical spectrum's fit, then again with the `minor` parameters reset, and keep the lower cost.

    From either start alone, a good share of voxels ends in a worse local minimum.
    """
    alone = replace(problem, shifts=_typical(problem.shifts), weights=_typical(problem.weights))
    common = alone.solve(np.asarray(_typical(data)), start).parameters
    first = problem.solve(data, common, portion(progress, 0, 0.5))
    if not minor.any():
        return first
    second = problem.solve(data, np.where(minor, start, first.parameters), portion(progress, 0.5, 1))
    return first.or_better(second)


def _typical(rows: np.ndarray | None) -> np.ndarray | None:
    if rows is None:
        return None
    some = rows[:: len(rows) // _ROWS_FOR_TYPICAL + 1]
    return np.nan_to_num(np.median(some, 0, keepdims=True))
