"""The one least-squares engine: many small bounded problems that share a model, on threads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.progress import Progress, silent
from cestkit.numerics import levenberg
from cestkit.numerics.parallel import chunks, parallel_map, thread_count

_MOST_PER_LEAST_ROWS = 8


@dataclass(frozen=True)
class Solution:
    """Parameters (row, parameter), the sum of squared residuals, and whether each row settled in time."""

    parameters: np.ndarray
    cost: np.ndarray
    converged: np.ndarray

    def of_rows(self, rows: np.ndarray) -> "Solution":
        return Solution(self.parameters[rows], self.cost[rows], self.converged[rows])

    def or_better(self, other: "Solution") -> "Solution":
        """Row by row, the solution with the lower cost."""
        wins = other.cost < self.cost
        return Solution(
            np.where(wins[:, None], other.parameters, self.parameters),
            np.where(wins, other.cost, self.cost),
            np.where(wins, other.converged, self.converged),
        )


@dataclass(frozen=True)
class Problem:
    """Minimize, for each row, Σ (weight (model(x - shift) - data))² with the parameters between their bounds.

    Attributes
    ----------
    model : a kernel with the signature `levenberg.MODEL`.
    x : (point,) positions.
    lower, upper : (parameter,) bounds. Equal bounds fix a parameter.
    constants : (constant,) numbers that the model gets for every row.
    shifts : (row,), or None for no shift.
    weights : (row, point), or None for equal weights.
    known : (row, k) numbers that the model gets for each row and that are not fitted, such as T1 or B1.
    rows_per_task : the fewest rows that are worth a thread. Lanes idle while a task's last rows finish, so it must be
        many, unless the model skips idle lanes.
    tolerance : a row is done once a step lowers its cost by less than this share.
    """

    model: levenberg.Model
    x: np.ndarray
    lower: ArrayLike
    upper: ArrayLike
    constants: ArrayLike = ()
    shifts: np.ndarray | None = None
    weights: np.ndarray | None = None
    known: np.ndarray | None = None
    rows_per_task: int = 512
    tolerance: float = 2e-5

    def of_rows(self, rows: np.ndarray | slice) -> "Problem":
        """The same problem for some of its rows."""
        by_row = {name: getattr(self, name) for name in ("shifts", "weights", "known")}
        return replace(self, **{name: values[rows] for name, values in by_row.items() if values is not None})

    def solve(self, data: np.ndarray, start: ArrayLike, progress: Progress = silent) -> Solution:
        """Fit each row of `data` (row, point) from `start`, which is (parameter,) for all or (row, parameter)."""
        starts = np.broadcast_to(start, (len(data), np.shape(start)[-1]))
        out = self._over_rows(
            lambda *given: levenberg.minimize(*given, self.tolerance), data, starts, progress=progress
        )
        return Solution(out[:, :-2], out[:, -2], out[:, -1] < levenberg.MAX_ITERATIONS)

    def standard_errors(self, parameters: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(row, parameter): the square root of the diagonal of `covariance`."""
        diagonal = [(index, index) for index in range(parameters.shape[1])]
        return np.sqrt(self._covariance_entries(parameters, noise, diagonal))

    def covariance(self, parameters: np.ndarray, noise: np.ndarray, among: Sequence[int] | None = None) -> np.ndarray:
        """The linearized covariance of fitted parameters, for independent noise.

        The bounds count as weak prior knowledge, which caps an error at half of its parameter's range.

        Parameters
        ----------
        parameters : (row, parameter), as `solve` found them.
        noise : (row,) standard deviation of a point of weight 1.
        among : the indices of the n parameters that are wanted; by default all.

        Returns
        -------
        (row, n, n)
        """
        if among is None:
            among = range(parameters.shape[1])
        entries = self._covariance_entries(parameters, noise, list(product(among, among)))
        return entries.reshape(len(parameters), len(among), len(among))

    def _covariance_entries(
        self, parameters: np.ndarray, noise: np.ndarray, entries: list[tuple[int, int]]
    ) -> np.ndarray:
        pairs = np.array(entries, np.int64).reshape(-1, 2)
        of_bounds = np.diag(np.square(np.subtract(self.upper, self.lower) / 2))[tuple(pairs.T)]

        def covariances(*given: np.ndarray) -> np.ndarray:
            found = levenberg.covariances(*given, pairs)
            # Single precision cannot invert every degenerate fit. All that is then known of it are its bounds.
            found[np.isinf(found).any(1)] = of_bounds
            return found

        return self._over_rows(covariances, parameters, np.square(noise))

    def _over_rows(
        self, engine: Callable[..., np.ndarray], *by_row: np.ndarray, progress: Progress = silent
    ) -> np.ndarray:
        count = len(by_row[0])
        known, weights = _or_no_columns(self.known, count), _or_no_columns(self.weights, count)
        shifts = np.zeros(count) if self.shifts is None else self.shifts

        def task(rows: slice) -> np.ndarray:
            problems = self.constants, known[rows], self.x, shifts[rows], weights[rows], self.lower, self.upper
            return engine(self.model, *map(_single, problems), *(_single(array[rows]) for array in by_row))

        tasks = thread_count() * math.ceil(count / (_MOST_PER_LEAST_ROWS * self.rows_per_task * thread_count()))
        rows_per_task = max(math.ceil(count / tasks), self.rows_per_task)
        return np.concatenate(parallel_map(task, chunks(count, rows_per_task), progress))


def evaluate(
    model: levenberg.Model,
    x: ArrayLike,
    parameters: ArrayLike,
    constants: ArrayLike = (),
    known: np.ndarray | None = None,
) -> np.ndarray:
    """The model's curves (row, point) at `x` (point,), for `parameters` (row, parameter) and `known` (row, k)."""
    rows = _single(parameters)
    return levenberg.values(model, _single(constants), _single(_or_no_columns(known, len(rows))), _single(x), rows)


def _or_no_columns(rows: np.ndarray | None, count: int) -> np.ndarray:
    return np.empty((count, 0)) if rows is None else rows


def _single(values: ArrayLike) -> np.ndarray:
    return np.require(values, np.float32, ["C", "W"])
