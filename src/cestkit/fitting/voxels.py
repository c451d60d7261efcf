"""The one way to fit voxels: which of them are fitted, and the maps, status and errors that come of it.

A model's function picks the `Voxels`, solves a `Problem` on their rows, and wraps the solution in a `VoxelFit`.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import checked_mask, from_casorati, to_casorati, usable_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.numerics.parallel import parallel_map

if TYPE_CHECKING:  # reading a fit needs no Numba
    from cestkit.numerics.least_squares import Problem, Solution

OUTSIDE, FAILED, UNSETTLED = -1, 1, 2
_FIRST_BOUND_BIT = 2
_LAST_BIT = 52  # tools that read integers as doubles keep no more


def bound_flag(index: int) -> int:
    """The status bit which says that the parameter with this index is on a bound."""
    return 1 << min(index + _FIRST_BOUND_BIT, _LAST_BIT)


def shift_map(z: ZSpectra) -> np.ndarray:
    """(x, y, z) the pending B0 shift in ppm, which is 0 if there is none."""
    return np.zeros(z.grid, np.float32) if z.b0_ppm is None else z.b0_ppm


def placed_indices(has_b0: np.ndarray) -> np.ndarray:
    """The flat indices of the spectra that have a B0, of which there must be some."""
    if not has_b0.any():
        raise UnsupportedError("No voxel has a spectrum that could be corrected for B0.")
    return np.flatnonzero(has_b0)


def shifts_of(z: ZSpectra, voxels: np.ndarray) -> np.ndarray:
    """(voxel,) the `shift_map` in the `voxels` (x, y, z)."""
    return to_casorati(shift_map(z), voxels)


@dataclass(frozen=True, eq=False, repr=False)
class Voxels:
    """(x, y, z) masks of the voxels that the caller wants, and of those among them whose data can be fitted."""

    wanted: np.ndarray
    usable: np.ndarray
    affine: np.ndarray | None = None

    @classmethod
    def of(cls, images: OffsetImages | np.ndarray, mask: ArrayLike | None = None) -> "Voxels":
        """The voxels of a scan or an array (x, y, z, frame) inside `mask` (x, y, z), which by default holds all."""
        if isinstance(images, OffsetImages):
            return cls(checked_mask(mask, images.grid), images.usable(mask), images.affine)
        wanted = checked_mask(mask, images.shape[:3])
        return cls(wanted, usable_voxels(images, wanted))

    def where(self, is_known: np.ndarray) -> "Voxels":
        """These voxels, of which only those are usable where all else that the model needs `is_known` (x, y, z)."""
        return Voxels(self.wanted, self.usable & is_known, self.affine)

    def rows(self, images: np.ndarray) -> np.ndarray:
        """(row, ...): the usable voxels of an (x, y, z, ...) array."""
        return to_casorati(images, self.usable)

    def image(self, rows: np.ndarray) -> np.ndarray:
        """(x, y, z, ...): the rows back in their places, with NaN elsewhere."""
        return from_casorati(rows, self.usable)


@dataclass(frozen=True, eq=False, repr=False)
class Solved:
    """A problem with its solution and the names of its parameters.

    Attributes
    ----------
    reported, slopes : (row, parameter), where the engine fitted something else than is reported, such as logarithms:
        the reported values, and their derivatives by the fitted ones.
    """

    names: Sequence[str]
    problem: "Problem"
    solution: "Solution"
    reported: np.ndarray | None = None
    slopes: np.ndarray | float = 1.0

    @property
    def values(self) -> np.ndarray:
        """(row, parameter), as reported."""
        return self.solution.parameters if self.reported is None else self.reported

    def standard_errors(self, noise: np.ndarray) -> np.ndarray:
        """(row, parameter), for the `noise` (row,) of one point."""
        return self.problem.standard_errors(self.solution.parameters, noise) * abs(self.slopes)

    def covariance(self, noise: np.ndarray, among: Sequence[int]) -> np.ndarray:
        """(row, n, n) of the parameters with the n indices `among`, for the `noise` (row,) of one point."""
        fitted = self.problem.covariance(self.solution.parameters, noise, among)
        if self.reported is None:
            return fitted
        slopes = np.broadcast_to(self.slopes, self.values.shape)[:, among]
        return fitted * slopes[:, :, None] * slopes[:, None, :]

    @property
    def on_bound(self) -> np.ndarray:
        """(row, parameter): whether a parameter that is not fixed ended on a bound."""
        lower, upper = np.asarray(self.problem.lower, np.float32), np.asarray(self.problem.upper, np.float32)
        fitted = self.solution.parameters
        return ((fitted <= lower) | (fitted >= upper)) & (lower < upper)


@dataclass(frozen=True, eq=False, repr=False)
class VoxelFit:
    """A model fitted in every voxel. Its maps are (x, y, z), and NaN outside the mask and where the fit failed.

    Each of them is computed when it is first asked for.

    Attributes
    ----------
    stages : one solved problem, or several that explain the same points in turn, each with its own parameters.
    noise : (x, y, z) standard deviation of one point, if known. Denoising takes noise out of the residual but not all
        of it out of the fit, so errors rest on the larger of the two.
    rejected : (row,) True where the model's own tests find the solution meaningless.
    worst_residual : a fit fails if its RMS residual is not below this.
    error_factors : by parameter or pool, what a run found that the linearized errors must be multiplied by.
    """

    voxels: Voxels
    stages: Sequence[Solved]
    _: KW_ONLY
    noise: np.ndarray | None = None
    rejected: np.ndarray | bool = False
    worst_residual: float = np.inf
    error_factors: Mapping[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        fitted = np.count_nonzero(~self._failed_rows)
        return f"<{type(self).__name__} of {', '.join(self.names)} in {fitted} voxels of {self.voxels.wanted.shape}>"

    @property
    def names(self) -> list[str]:
        """The parameters, in the order of their status bits."""
        return [name for stage in self.stages for name in stage.names]

    @cached_property
    def maps(self) -> Mapping[str, np.ndarray]:
        """Each parameter by name."""
        return self._by_name(np.hstack([stage.values for stage in self.stages]))

    @cached_property
    def errors(self) -> Mapping[str, np.ndarray]:
        """The standard error of each of `maps`."""
        return self.compute_errors()

    def compute_errors(self) -> dict[str, np.ndarray]:
        """The `errors`, which the fit then does not keep: those of a whole brain are large."""
        errors = np.hstack([self._standard_errors(stage) for stage in self.stages])
        return self._by_name(errors * self._factors_of(self.names) if self.error_factors else errors)

    def with_error_factors(self, factors: Mapping[str, float]) -> Self:
        """This fit with other `error_factors`. Its maps are shared, and not computed again."""
        scaled = copy(self)
        vars(scaled).pop("errors", None)
        vars(scaled)["error_factors"] = factors
        return scaled

    def _factors_of(self, parameters: Sequence[str]) -> np.ndarray:
        return np.array([self.error_factors.get(name, 1) for name in parameters], np.float32)

    @cached_property
    def residual(self) -> np.ndarray:
        """The root mean square of data minus fit."""
        return self.image(self._residual_rows)

    @property
    def point_noise(self) -> np.ndarray:
        """The standard deviation of one point: `noise` where that is known, else what the residual shows."""
        rows = self._noise_rows
        if self.noise is not None:
            known = self.voxels.rows(self.noise)
            rows = np.where(known > 0, known, rows)
        return self.image(rows.astype(np.float32))

    @cached_property
    def status(self) -> np.ndarray:
        """`OUTSIDE`, `FAILED`, or a sum of `UNSETTLED` and the `bound_flag` of each parameter on a bound."""
        settled = np.all([stage.solution.converged for stage in self.stages], axis=0)
        dtype = np.int32 if bound_flag(len(self.names)) < 2**31 else np.int64
        flags = np.where(settled, 0, UNSETTLED).astype(dtype)
        for index, on_bound in enumerate(np.hstack([stage.on_bound for stage in self.stages]).T):
            flags[on_bound] |= bound_flag(index)
        flags[self._failed_rows] = FAILED
        return from_casorati(flags, self.voxels.usable, np.where(self.voxels.wanted, FAILED, OUTSIDE))

    @property
    def failed(self) -> np.ndarray:
        """The voxels of the mask that have no values."""
        return self.status == FAILED

    def on_bound(self, parameter: str) -> np.ndarray:
        """Where the parameter of this name ended on one of its bounds."""
        return (self.status > 0) & (self.status & bound_flag(self.names.index(parameter)) > 0)

    @property
    def status_key(self) -> dict[str, object]:
        """What the values of `status` mean, to be stored beside it."""
        on_bounds = {f"{name}_on_bound": bound_flag(index) for index, name in enumerate(self.names)}
        return {"outside_mask": OUTSIDE, "failed": FAILED, "bits": {"iteration_limit": UNSETTLED} | on_bounds}

    def covariance(self, *parameters: str) -> np.ndarray:
        """(x, y, z, n, n): the linearized covariance of n named parameters. Stages count as independent."""
        factors = self._factors_of(parameters)
        return self.image(self.covariance_rows(parameters) * np.outer(factors, factors))

    def error_of(self, derivatives: Mapping[str, ArrayLike]) -> np.ndarray:
        """The standard error (x, y, z) of a quantity that is computed from the parameters.

        Parameters
        ----------
        derivatives : the quantity's derivative by each parameter that it depends on, as a number or (x, y, z).
        """
        grid = self.voxels.usable.shape
        gradient = np.column_stack([self.voxels.rows(np.broadcast_to(d, grid)) for d in derivatives.values()])
        gradient = gradient * self._factors_of(list(derivatives))
        variance = np.einsum("ra,rab,rb->r", gradient, self.covariance_rows(list(derivatives)), gradient)
        return self.image(np.sqrt(np.maximum(variance, 0)).astype(np.float32))

    def _standard_errors(self, stage: Solved) -> np.ndarray:
        return stage.standard_errors(self._noise_rows)

    def covariance_rows(self, parameters: Sequence[str]) -> np.ndarray:
        """(row, n, n): `covariance` for the usable voxels, without `error_factors`, and 0 where the fit failed."""
        if unknown := set(parameters) - set(self.names):
            raise KeyError(f"The fit has no parameter {unknown.pop()}.")
        if len(self.stages) == 1:
            return self.stages[0].covariance(self._noise_rows, list(map(self.names.index, parameters)))
        matrix = np.zeros((len(self._cost), len(parameters), len(parameters)), np.float32)
        for stage in self.stages:
            places = np.flatnonzero([name in stage.names for name in parameters])
            if len(places):
                among = [stage.names.index(parameters[place]) for place in places.tolist()]
                matrix[:, places[:, None], places] = stage.covariance(self._noise_rows, among)
        return matrix

    @cached_property
    def _cost(self) -> np.ndarray:
        return np.sum([stage.solution.cost for stage in self.stages], axis=0)

    @property
    def _points(self) -> int:
        return len(self.stages[0].problem.x)

    @cached_property
    def _residual_rows(self) -> np.ndarray:
        return np.sqrt(self._cost / self._points)

    @cached_property
    def _failed_rows(self) -> np.ndarray:
        return ~(self._residual_rows < self.worst_residual) | self.rejected

    @cached_property
    def _noise_rows(self) -> np.ndarray:
        free = sum(np.count_nonzero(np.less(stage.problem.lower, stage.problem.upper)) for stage in self.stages)
        noise = np.sqrt(self._cost / max(self._points - free, 1))
        if self.noise is not None:
            noise = np.fmax(noise, self.voxels.rows(self.noise))
        return np.where(self._failed_rows, 0, noise)

    def image(self, rows: np.ndarray) -> np.ndarray:
        """(x, y, z, ...) from (row, ...), with NaN where the fit failed."""
        kept = rows.copy()
        kept[self._failed_rows] = np.nan
        return self.voxels.image(kept)

    def _by_name(self, columns: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.names, parallel_map(self.image, columns.T), strict=True))
