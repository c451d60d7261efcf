"""The result of a Lorentzian fit: its curves, and how the noise of single frames reaches them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.curves import Curve
from cestkit.data.maps import pool_label
from cestkit.fitting.line_shape import line, line_slopes
from cestkit.fitting.lorentzian.model import QUANTITIES, LorentzianModel
from cestkit.fitting.voxels import Solved, VoxelFit
from cestkit.numerics.parallel import chunks, parallel_map

# The columns of a stage: its level, then the amplitude, width and center of each pool.
_LEVEL, _AMPLITUDES, _WIDTHS, _CENTERS = np.s_[:1], np.s_[1::3], np.s_[2::3], np.s_[3::3]
_ROWS_PER_TASK = 4096  # their covariance matrices stay in the cache


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """A model with values for its parameters, which may be numbers or maps.

    Attributes
    ----------
    flat_ppm : half the width of a flat top.
    """

    model: LorentzianModel
    maps: Mapping[str, np.ndarray]
    flat_ppm: float = 0.0

    def pool(self, name: str, offsets_ppm: ArrayLike) -> np.ndarray:
        """One pool's line at offsets from water, which broadcast against the parameters."""
        amplitude, width, center = (self.maps[f"{name}_{quantity}"] for quantity in QUANTITIES)
        flat_ppm = self.flat_ppm if self.model.pools[name].flat_top else 0.0
        return line(offsets_ppm, amplitude, width, center, flat_ppm)

    def background(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The curve of stage 1."""
        return self.maps["baseline"] - sum(self.pool(name, offsets_ppm) for name in self.model.stage(1))

    def curve(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The fitted Z. A second stage holds only inside its windows."""
        if self.model.second_stage is None:
            return self.background(offsets_ppm)
        rest = self.maps["constant"] + sum(self.pool(name, offsets_ppm) for name in self.model.stage(2))
        return self.background(offsets_ppm) - rest * self.model.second_stage.covers(offsets_ppm)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LorentzianFit(VoxelFit):
    """A `VoxelFit` whose `maps` are "baseline", and POOL_amplitude, POOL_width and POOL_center for each pool.

    Attributes
    ----------
    flat_ppm : half the width of a flat top.

    Examples
    --------
    >>> fitted_z = fit.curve(3.5)
    """

    model: LorentzianModel
    flat_ppm: float = 0.0

    def pool(self, name: str, offsets_ppm: ArrayLike) -> np.ndarray:
        """One pool's line at offsets from water, which broadcast against (x, y, z)."""
        return Curves(self.model, self.maps, self.flat_ppm).pool(name, offsets_ppm)

    def curve(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The fitted Z at offsets from water, which broadcast against (x, y, z)."""
        return Curves(self.model, self.maps, self.flat_ppm).curve(offsets_ppm)

    def at(self, flat_index: int | np.ndarray) -> Curves:
        """The curves of the voxels with these indices into the flattened maps."""
        return Curves(self.model, {name: values.take(flat_index) for name, values in self.maps.items()}, self.flat_ppm)

    @property
    def curves(self) -> list[Curve]:
        """The fitted Z and each pool's line, for figures and the viewer."""
        lines = [Curve(pool_label(pool), partial(self._drawn, pool), self.maps, pool) for pool in self.model.pools]
        return [Curve("fit", partial(self._drawn, ""), self.maps), *lines]

    def _drawn(self, pool: str, offsets_ppm: Any, parameters: Mapping[str, Any]) -> Any:
        curves = Curves(self.model, parameters, self.flat_ppm)
        return curves.pool(pool, offsets_ppm) if pool else curves.curve(offsets_ppm)

    def _standard_errors(self, stage: Solved) -> np.ndarray:
        """Linearized errors from the noise at each offset, widened for two things that they miss."""
        values, errors = stage.values, super()._standard_errors(stage)
        # A weak line latches on to a spike of noise, so its shape is judged as if its amplitude were lower.
        sureness = np.maximum(1 - errors[:, _AMPLITUDES] / np.maximum(values[:, _AMPLITUDES], 1e-6), 0.01)
        half_range = (np.subtract(stage.problem.upper, stage.problem.lower) / 2).astype(np.float32)
        for shape in (_WIDTHS, _CENTERS):
            errors[:, shape] = np.minimum(errors[:, shape] / sureness, half_range[shape])
        for height in (_LEVEL, _AMPLITUDES):  # the noise of M0 scales the whole spectrum
            errors[:, height] = np.hypot(errors[:, height], values[:, height] * self._noise_rows[:, None])
        return errors


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """The variances of Z_lab and Z_ref at a pool's offset, and their covariance. Each is (x, y, z)."""

    label: np.ndarray
    reference: np.ndarray
    between: np.ndarray

    def error(self, by_label: np.ndarray | float, by_reference: np.ndarray | float) -> np.ndarray:
        """The standard error of a contrast with these derivatives by Z_lab and Z_ref."""
        variance = by_label**2 * self.label + by_reference**2 * self.reference
        return np.sqrt(np.maximum(variance + 2 * by_label * by_reference * self.between, 0))


def spreads(fit: LorentzianFit, pools: Sequence[str], *, measured_label: bool = False) -> dict[str, Spread]:
    """The `Spread` of each pool, to first order, for independent noise of `fit.point_noise` in each frame.

    Parameters
    ----------
    measured_label : whether Z_lab is read from the data. `Spread.label` then holds only that part of its variance
        which the fit follows, and the caller replaces it.
    """
    noise = np.nan_to_num(fit.voxels.rows(fit.point_noise))

    def task(rows: slice) -> np.ndarray:
        stages = [_Stage.of(fit, number, solved, rows, noise[rows]) for number, solved in enumerate(fit.stages, 1)]
        return _moments(fit.model, stages, pools, measured_label)

    moments = np.concatenate(parallel_map(task, chunks(len(noise), _ROWS_PER_TASK)))
    return {pool: Spread(*parallel_map(fit.voxels.image, moments[:, index].T)) for index, pool in enumerate(pools)}


@dataclass(frozen=True, eq=False, repr=False)
class _Stage:
    """Some rows of one stage, in the engine's own parameters: a level, then three for each pool.

    Attributes
    ----------
    parameters : (row, parameter).
    covariance : (row, parameter, parameter), were the earlier stage exact.
    from_water, weights : (row, point) the offsets, and how much each counts. `weights` includes the noise.
    """

    pools: list[str]
    flats: np.ndarray
    parameters: np.ndarray
    covariance: np.ndarray
    from_water: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, fit: LorentzianFit, number: int, solved: Solved, rows: slice, noise: np.ndarray) -> "_Stage":
        problem, parameters = solved.problem.of_rows(rows), solved.solution.parameters[rows]
        from_water = problem.x.astype(np.float32)[None]
        weights = 1 / np.maximum(noise, 1e-9).astype(np.float32)[:, None]
        if problem.shifts is not None:
            from_water = from_water - problem.shifts[:, None]
        if problem.weights is not None:
            weights = weights * problem.weights
        flats, covariance = np.asarray(problem.constants, np.float32), problem.covariance(parameters, noise)
        return cls(list(fit.model.stage(number)), flats, parameters, covariance, from_water, weights)

    def slopes(self, offsets_ppm: np.ndarray) -> np.ndarray:
        """(row, parameter, point): the derivatives of the stage's curve at offsets (row or 1, point)."""
        return line_slopes(self.parameters, offsets_ppm, self.flats)


def _moments(model: LorentzianModel, stages: list[_Stage], pools: Sequence[str], measured_label: bool) -> np.ndarray:
    """(row, pool, 3): the fields of `Spread`."""
    offsets = np.array([model.pools[pool].offset_ppm for pool in pools], np.float32)
    in_windows = np.zeros(len(pools), bool) if model.second_stage is None else model.second_stage.covers(offsets)
    gradients = []  # for each stage (row, parameter, 2 pool): the labels, then the references
    for stage, counts in zip(stages, (True, in_windows), strict=False):
        label = stage.slopes(offsets[None]) * counts
        reference = label.copy()
        for index, pool in enumerate(pools):
            if pool in stage.pools:
                first = 1 + 3 * stage.pools.index(pool)
                reference[:, first : first + 3, index] = 0
        gradients.append(np.concatenate([label, reference], -1))
    if len(stages) == 2:
        inherited = _inherited(stages[0], stages[1], gradients[1])
        if measured_label:  # a point in the windows is no part of the first stage
            inherited[..., : len(pools)] = gradients[0][..., : len(pools)] * in_windows
        gradients[0] -= inherited

    moments = np.zeros((len(gradients[0]), len(pools), 3), np.float32)
    for stage, gradient in zip(stages, gradients, strict=True):
        label, reference = np.split(gradient, 2, -1)
        with_label, with_reference = np.split(stage.covariance @ gradient, 2, -1)
        for index, pair in enumerate(((label, with_label), (reference, with_reference), (label, with_reference))):
            moments[..., index] += np.einsum("rpq,rpq->rq", *pair)
    return moments


def _inherited(first: _Stage, second: _Stage, gradient: np.ndarray) -> np.ndarray:
    """The second stage fits what the first leaves, so it takes up part of the first one's error, with opposite sign.

    Returns the derivatives of that part by the first stage's parameters, for quantities with this `gradient` by the
    second's.
    """
    used = second.weights.any(0)
    offsets, weights = second.from_water[:, used], second.weights[:, used, None]
    by_point = second.slopes(offsets).swapaxes(1, 2) @ (second.covariance @ gradient) * weights**2
    return first.slopes(offsets) @ by_point
