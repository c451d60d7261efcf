"""The one least-squares engine: many small bounded problems that share a model, on threads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.progress import Progress, silent
from cestkit.numerics import levenberg
from cestkit.numerics.parallel import chunks, parallel_map, thread_count

_ROWS_PER_TASK = 4096  # lanes idle while a task's last rows finish, so tasks must be long


@dataclass(frozen=True)
class Solution:
    """Parameters (row, parameter), the sum of squared residuals, and whether each row settled in time."""

    parameters: np.ndarray
    cost: np.ndarray
    converged: np.ndarray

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
    shifts : (row,), or None for no shift.
    weights : (row, point), or None for equal weights.
    """

    model: levenberg.Model
    x: np.ndarray
    lower: ArrayLike
    upper: ArrayLike
    constants: ArrayLike = ()
    shifts: np.ndarray | None = None
    weights: np.ndarray | None = None

    def solve(self, data: np.ndarray, start: ArrayLike, progress: Progress = silent) -> Solution:
        """Fit each row of `data` from `start`, which is one row for all or one for each."""
        inside = np.clip(_single(start), _single(self.lower), _single(self.upper))
        out = self._over_rows(
            levenberg.minimize, data, np.broadcast_to(inside, (len(data), inside.shape[-1])), progress
        )
        return Solution(out[:, :-2], out[:, -2], out[:, -1] < levenberg.MAX_ITERATIONS)

    def standard_errors(self, parameters: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Standard errors for independent noise with the standard deviation `noise` (row,).

        The bounds count as weak prior knowledge, which caps an error at half of its parameter's range.
        """
        return np.sqrt(self._over_rows(levenberg.variances, parameters, np.square(noise)[:, None], silent))

    def _over_rows(
        self, engine: Callable[..., np.ndarray], first: np.ndarray, second: np.ndarray, progress: Progress
    ) -> np.ndarray:
        count = len(first)
        shifts = np.zeros(count) if self.shifts is None else self.shifts
        weights = np.empty((count, 0)) if self.weights is None else self.weights

        def task(rows: slice) -> np.ndarray:
            arrays = self.constants, self.x, shifts[rows], weights[rows], first[rows], second[rows]
            return engine(self.model, *map(_single, (*arrays, self.lower, self.upper)))

        tasks = thread_count() * -(-count // (_ROWS_PER_TASK * thread_count()))
        return np.concatenate(parallel_map(task, chunks(count, max(-(-count // tasks), 512)), progress))


def evaluate(model: levenberg.Model, x: ArrayLike, parameters: ArrayLike, constants: ArrayLike = ()) -> np.ndarray:
    """The model's curve at `x` for each row of `parameters`."""
    return levenberg.values(model, _single(constants), _single(x), _single(parameters))


def _single(values: ArrayLike) -> np.ndarray:
    return np.require(values, np.float32, ["C", "W"])
