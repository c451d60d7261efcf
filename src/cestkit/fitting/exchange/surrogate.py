"""A polynomial that is fitted to some hundred exact spectra, and then stands in for the equations in many voxels.

All voxels share the protocol, and the signal is smooth in their parameters. Where it is not, as near water under
shaped pulses, the polynomial knows its own error, and the frame gets so little weight that the error cannot matter.
"""

from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.progress import Progress, portion, silent
from cestkit.fitting.exchange.model import Equations
from cestkit.numerics.least_squares import Problem, Solution, evaluate
from cestkit.numerics.polynomial import Polynomial, fit_polynomial, polynomial

_NOISE_OVER_ERROR = 3
"""A frame's weight keeps the polynomial's error this many times below the noise."""
_SCOUTS_PER_INPUT, _LEAST_SAMPLES_PER_INPUT, _MOST_SAMPLES = 20, 70, 3000
_MOST_SCOUTINGS, _SETTLED_SHARE = 4, 0.97
_SCOUTING_SPREAD, _FINAL_SPREAD, _PPM_PER_SPREAD = 0.5, 0.25, 0.2
"""Samples scatter about the voxels' values by so much in a logarithm, and by a fifth of that in ppm."""
_ROWS_CHECKED, _MOST_CHECKED_ERROR = 32, 0.5  # of the noise


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """Some rows of a fit, and the problem that they were solved with.

    Attributes
    ----------
    checked_error : the RMS difference from the exact equations at some of the solutions, over the noise.
    growth : the median factor by which the weights widen the errors of the pools' sizes and rates.
    """

    rows: np.ndarray
    problem: Problem
    solution: Solution
    checked_error: float = 0.0
    growth: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    """Stands for `Equations` around the values of the voxels that it was made for.

    Attributes
    ----------
    curves : (sample, point) the exact ones at the polynomial's samples.
    noise : that of a typical point.
    dephased : whether the equations were.
    """

    polynomial: Polynomial
    curves: np.ndarray
    noise: float
    dephased: bool

    @classmethod
    def around(
        cls,
        exact: Equations,
        data: np.ndarray,
        starts: np.ndarray,
        noise: float,
        rows_per_sample: int,
        progress: Progress,
    ) -> "Surrogate":
        """For the rows of `data`. Rough polynomials first carry some of them from their `starts` to their minima."""
        rng, inputs = np.random.default_rng(0), exact.inputs(starts).shape[1]
        count = min(_LEAST_SAMPLES_PER_INPUT * inputs + len(data) // rows_per_sample, _MOST_SAMPLES)
        rows = np.resize(rng.permutation(len(data)), count)
        exact, data, found = exact.of_rows(rows), data[rows], starts[rows]

        def sampled(some: np.ndarray, spread: float, progress: Progress) -> Surrogate:
            free, known = exact.free, exact.known[some]
            scatter = spread * np.where(free.is_shift, _PPM_PER_SPREAD, 1) * rng.normal(size=(len(some), len(free)))
            fitted = np.clip(found[some, : len(free)] + scatter, free.lower, free.upper)
            there = replace(exact, known=known)
            curves = there.curves(fitted, progress)
            is_finite = np.isfinite(curves).all(1)
            samples, curves = there.inputs(fitted)[is_finite], curves[is_finite]
            return cls(fit_polynomial(samples, curves, noise / _NOISE_OVER_ERROR), curves, noise, exact.system.dephased)

        for number in range(_MOST_SCOUTINGS):
            share = portion(progress, number / _MOST_SCOUTINGS / 3, (number + 1) / _MOST_SCOUTINGS / 3)
            scout = sampled(rng.choice(count, _SCOUTS_PER_INPUT * inputs, replace=False), _SCOUTING_SPREAD, share)
            problem = scout.problem(exact)
            found = problem.solve(data, found).parameters
            if number and _are_within(found, problem, exact).mean() > _SETTLED_SHARE:
                break
        return sampled(np.arange(count), _FINAL_SPREAD, portion(progress, 1 / 3, 1))

    def problem(self, exact: Equations) -> Problem:
        """That of the `exact` equations, with the parameters kept among the samples and a weight for each point."""
        whole, count = exact.problem, len(exact.free)
        lower, upper = np.array(whole.lower), np.array(whole.upper)
        sampled = np.flatnonzero(~exact.is_correction)
        lower[sampled] = np.clip(self.polynomial.samples.min(0)[sampled], lower[sampled], upper[sampled])
        upper[sampled] = np.clip(self.polynomial.samples.max(0)[sampled], lower[sampled], upper[sampled])
        known = exact.inputs(np.zeros((len(exact.known), count)))
        weights = _weights(np.sqrt(np.square(self.polynomial.misses).mean(0)), self.noise)
        weights = np.broadcast_to(weights, (len(known), len(weights)))
        constants = self.polynomial.constants(count)
        return Problem(polynomial, whole.x, lower, upper, constants, weights=weights, known=known)

    def refined(
        self, exact: Equations, data: np.ndarray, first: Solution, most_growth: float, progress: Progress = silent
    ) -> Part:
        """The rows that it serves, fitted again from the `first` solutions with the weights that hold there.

        The weights may widen the errors of the pools' sizes and rates by the factor `most_growth`. A few of the rows
        must pass a check by the exact equations.
        """
        problem, solution, noise = self.problem(exact), first, np.full((len(data), 1), self.noise, np.float32)
        for turn in range(2):  # the first tells the rows that are noisier than most
            errors = self.polynomial.errors_at(exact.inputs(solution.parameters))
            weights = _weights(errors, noise)
            problem, mean_weight = replace(problem, weights=weights), np.square(weights).mean(1)
            solution = problem.solve(data, solution.parameters, portion(progress, turn / 2, (turn + 1) / 2))
            solution = replace(solution, cost=solution.cost / np.maximum(mean_weight, 1e-6))  # as if weighted alike
            noise = np.maximum(noise, np.sqrt(solution.cost / data.shape[1])[:, None])
        with_weights, without = (
            one.standard_errors(solution.parameters, noise[:, 0]) for one in (problem, replace(problem, weights=None))
        )
        of_pools = [index for index, name in enumerate(exact.free.names) if name.lower().endswith(("_f", "_k"))]
        growth = np.where(mean_weight > 0, (with_weights / without)[:, of_pools or slice(None)].max(1), np.inf)
        rows = np.flatnonzero((growth <= most_growth) & _are_within(solution.parameters, problem, exact))
        error = 0.0
        if len(some := rows[:: len(rows) // _ROWS_CHECKED + 1]):
            fitted = solution.parameters[some, : len(exact.free)]
            ours = evaluate(polynomial, problem.x, fitted, problem.constants, exact.of_rows(some).inputs(0 * fitted))
            missed = (ours - exact.of_rows(some).curves(fitted)) * weights[some] / noise[some]
            error = float(np.sqrt(np.square(missed).mean()))
        if not error <= _MOST_CHECKED_ERROR:
            rows = rows[:0]
        return Part(rows, problem.of_rows(rows), solution.of_rows(rows), error, float(np.median(growth)))


def _weights(errors: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    return 1 / np.hypot(1, _NOISE_OVER_ERROR * errors / noise)


def _are_within(found: np.ndarray, problem: Problem, exact: Equations) -> np.ndarray:
    """(row,): whether no parameter was stopped where the samples end, unless its own bound is there."""
    bounds = [problem.lower, problem.upper, exact.problem.lower, exact.problem.upper]
    lower, upper, least, most = np.array(bounds, np.float32)
    return (((found > lower) | (lower <= least)) & ((found < upper) | (upper >= most))).all(1)
