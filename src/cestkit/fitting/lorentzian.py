"""The multi-pool Lorentzian fit of Z-spectra."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import checked_mask, from_casorati, to_casorati, usable_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion, silent
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.lines import lorentzians
from cestkit.fitting.pools import WATER, LorentzianModel, default_model, load_model
from cestkit.fitting.result import FAILED, OUTSIDE, UNSETTLED, Curves, LorentzianFit, bound_flag
from cestkit.numerics.least_squares import Problem, Solution

_WORST_RESIDUAL = 1.0
"""A curve this far from its data, in RMS of Z, describes nothing."""


@dataclass(frozen=True)
class _Stage:
    problem: Problem
    solution: Solution
    names: list[str]


def fit_lorentzian(
    z: ZSpectra,
    *,
    model: str | Path | LorentzianModel | None = None,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> LorentzianFit:
    """Fit Z(x) = baseline - Σ amplitude / (1 + 4 (x - center)² / width²) in every voxel, by bounded least squares.

    A pending B0 shift moves each voxel's offsets, so the spectra are never interpolated.

    Parameters
    ----------
    model : a preset's name, a TOML file or a model. By default `2stage-3t` below 200 MHz, else `5pool-7t`.
    mask : (x, y, z); by default every voxel.
    """
    require_spectra(z, "A fit")
    model = load_model(model or default_model(z.larmor_mhz))
    if len(np.unique(z.offsets_ppm)) < len(model.parameters):
        raise UnsupportedError(
            f"The model {model.name} has {len(model.parameters)} parameters, more than the "
            f"{len(np.unique(z.offsets_ppm))} offsets: give --model a smaller one."
        )
    wanted = checked_mask(mask, z.grid)
    voxels = usable_voxels(z.data, wanted)
    shifts = None if z.b0_ppm is None else to_casorati(z.b0_ppm, voxels)
    flat_ppm = 0.5 / (z.pulse_s * z.larmor_mhz) if z.pulse_s and z.larmor_mhz else 0.0
    stages = _fit_stages(model, to_casorati(z.data, voxels), z.offsets_ppm, shifts, flat_ppm, progress)

    values = np.hstack([stage.solution.parameters for stage in stages])
    cost = np.sum([stage.solution.cost for stage in stages], axis=0)
    residual = np.sqrt(cost / len(z.offsets_ppm))
    failed = ~(residual < _WORST_RESIDUAL)
    noise = np.sqrt(cost / max(len(z.offsets_ppm) - len(model.parameters), 1))
    if z.noise is not None:  # denoising has taken the noise out of the residual, but not all of it out of the fit
        noise = np.fmax(noise, to_casorati(z.noise, voxels))
    errors = np.hstack([_standard_errors(stage, np.where(failed, 0, noise)) for stage in stages])
    status = np.where(failed, FAILED, _flags(model, values, stages))
    values[failed] = errors[failed] = residual[failed] = np.nan

    def maps(columns: np.ndarray) -> dict[str, np.ndarray]:
        return {name: from_casorati(column, voxels) for name, column in zip(model.parameters, columns.T, strict=True)}

    return LorentzianFit(
        model,
        maps(values),
        flat_ppm,
        errors=maps(errors),
        residual=from_casorati(residual, voxels),
        status=from_casorati(status, voxels, np.where(wanted, FAILED, OUTSIDE)),
    )


def _fit_stages(
    model: LorentzianModel,
    spectra: np.ndarray,
    offsets: np.ndarray,
    shifts: np.ndarray | None,
    flat_ppm: float,
    progress: Progress,
) -> list[_Stage]:
    def stage(number: int, data: np.ndarray, weights: np.ndarray | None, progress: Progress) -> _Stage:
        ranges = model.ranges(number)
        start, lower, upper = np.array(list(ranges.values())).T
        if number == 2:  # the kernel adds its first parameter, and the constant is subtracted
            start[0], lower[0], upper[0] = -start[0], -upper[0], -lower[0]
        pools = model.stage(number)
        flats = [flat_ppm * pool.flat_top for pool in pools.values()]
        problem = Problem(lorentzians, offsets, lower, upper, flats, shifts, weights)
        minor = np.r_[False, np.repeat([name != WATER and not pool.broad for name, pool in pools.items()], 3)]
        solution = _solve_twice(problem, data, start, minor, progress)
        if number == 2:
            solution.parameters[:, 0] = 0 - solution.parameters[:, 0]
        return _Stage(problem, solution, list(ranges))

    if model.second_stage is None:
        return [stage(1, spectra, None, progress)]
    x = np.broadcast_to(offsets.astype(np.float32) - (0 if shifts is None else shifts[:, None]), spectra.shape)
    inside = model.second_stage.covers(x)
    first = stage(1, spectra, ~inside, portion(progress, 0, 0.3))
    columns = dict(zip(first.names, first.solution.parameters.T[..., None], strict=True))
    unexplained = spectra - Curves(model, columns, flat_ppm).background(x)
    return [first, stage(2, unexplained, inside, portion(progress, 0.3, 1))]


def _solve_twice(
    problem: Problem, data: np.ndarray, start: np.ndarray, minor: np.ndarray, progress: Progress
) -> Solution:
    """Fit from the typical spectrum's fit, then again with the `minor` parameters reset, and keep the lower cost.

    From either start alone, a good share of voxels ends in a worse local minimum.
    """

    def typical(rows: np.ndarray | None) -> np.ndarray | None:
        return None if rows is None else np.nan_to_num(np.median(rows[:: len(rows) // 2000 + 1], 0, keepdims=True))

    alone = replace(problem, shifts=typical(problem.shifts), weights=typical(problem.weights))
    common = alone.solve(np.asarray(typical(data)), start).parameters
    first = problem.solve(data, common, portion(progress, 0, 0.5))
    if not minor.any():
        return first
    return first.or_better(problem.solve(data, np.where(minor, start, first.parameters), portion(progress, 0.5, 1)))


def _standard_errors(stage: _Stage, noise: np.ndarray) -> np.ndarray:
    """Linearized errors from the noise at each offset, widened for two things that they miss."""
    problem, values = stage.problem, stage.solution.parameters
    errors = problem.standard_errors(values, noise)
    # A weak line latches on to a spike of noise, so its shape is judged as if its amplitude were lower.
    sureness = np.maximum(1 - errors[:, 1::3] / np.maximum(values[:, 1::3], 1e-6), 0.01)
    half_range = (np.subtract(problem.upper, problem.lower) / 2).astype(np.float32)
    for shape in (np.s_[2::3], np.s_[3::3]):
        errors[:, shape] = np.minimum(errors[:, shape] / sureness, half_range[shape])
    for height in (np.s_[:1], np.s_[1::3]):  # the noise of M0 scales the whole spectrum
        errors[:, height] = np.hypot(errors[:, height], values[:, height] * noise[:, None])
    return errors


def _flags(model: LorentzianModel, values: np.ndarray, stages: list[_Stage]) -> np.ndarray:
    settled = np.all([stage.solution.converged for stage in stages], axis=0)
    flags = np.where(settled, 0, UNSETTLED).astype(np.int32 if bound_flag(values.shape[1]) < 2**31 else np.int64)
    for index, (_, lower, upper) in enumerate(np.array(list(model.parameters.values()), np.float32)):
        if lower < upper:
            flags[(values[:, index] <= lower) | (values[:, index] >= upper)] |= bound_flag(index)
    return flags
