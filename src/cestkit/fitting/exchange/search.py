"""Finding each voxel's best minimum: by surrogates as far as they serve, and else by the exact equations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.progress import Progress, portion, silent
from cestkit.fitting.exchange.model import Equations
from cestkit.fitting.exchange.parameters import FreeParameters
from cestkit.fitting.exchange.surrogate import Part, Surrogate
from cestkit.numerics.least_squares import Problem, Solution
from cestkit.numerics.parallel import chunks, parallel_map

_ENTRIES_PER_PARAMETER, _MOST_ENTRIES = 64, 4096
_PILOTS, _PILOT_STARTS = 8, 6
"""So many rows are fitted from so many starts each. Their minima join the dictionary."""
_WORTH_DEPHASING = 1.2
"""The exact equations stay unless their cost is more than this times that of dephased water."""
_NEGLIGIBLE_GAIN, _MOST_TOLERANCE = 0.02, 4e-3
"""A step that gains this many variances of a point moves the parameters by a seventh of their errors."""
_SUSPECT_COST = 1.5  # times the median
_LEAST_NOISE, _LEFT_BY_DENOISING = 5e-4, 1 / 3
"""No measured voxel has less noise in Z, and denoising leaves at least this share of it."""
_LEAST_SERVED = 1 / 3
"""A surrogate that serves a smaller share of its rows may have led the others away from where it fails."""


@dataclass(frozen=True)
class _Thrift:
    """How much is spent on surrogates, and asked of them.

    Attributes
    ----------
    fewest_rows : the fewest that are worth one.
    rows_per_sample : for so many rows it gets one more exact spectrum.
    most_growth : it serves the rows whose errors its weights widen by at most this factor.
    most_halvings : so often rows that it does not serve are halved, for a surrogate each.
    """

    fewest_rows: int
    rows_per_sample: int
    most_growth: float
    most_halvings: int


_FOR_BLOCKS, _FOR_SHAPED_PULSES = _Thrift(3000, 3, 1.1, 0), _Thrift(50, 10, 8.0, 4)
"""Shaped pulses take fifty times as long to simulate, and leave a fine structure in the frames near water."""


@dataclass(frozen=True, eq=False, repr=False)
class Found:
    """The `parts` hold each row once. `exact` are the equations, with or without ringing, that suit the data."""

    exact: Equations
    parts: list[Part]
    surrogates: list[Surrogate]


def solve(
    ringing: Equations, data: np.ndarray, noise: float, surrogates: Sequence[Surrogate] | None, progress: Progress
) -> Found:
    """Fit each row of `data`.

    Parameters
    ----------
    noise : that of a typical point before any denoising, or 0 if it is unknown.
    surrogates : those of an earlier fit, to which new ones are added as needed; or None for the exact equations alone.
    """
    thrift = _FOR_SHAPED_PULSES if ringing.sequence.shapes else _FOR_BLOCKS
    if surrogates is None or (not surrogates and len(data) < thrift.fewest_rows):
        return _by_exact_equations(ringing, data, noise, progress)
    if surrogates:
        exact, typical_noise = ringing.with_dephasing(surrogates[0].dephased), surrogates[0].noise
        starts = np.empty((len(data), np.size(exact.problem.lower)), np.float32)
    else:
        pilots = _Pilots.of(ringing, data, 0, not ringing.sequence.shapes, portion(progress, 0, 0.05))
        exact, starts = pilots.exact, pilots.solution.parameters[_nearest(data, data[pilots.rows], 1)[:, 0]]
        residual = float(np.sqrt(np.median(pilots.solution.cost) / data.shape[1]))
        typical_noise = max(residual, _LEFT_BY_DENOISING * noise, _LEAST_NOISE)

    def served(surrogate: Surrogate, rows: np.ndarray, progress: Progress) -> Part:
        first = _by_surrogate(surrogate, exact.of_rows(rows), data[rows], portion(progress, 0, 0.4))
        part = surrogate.refined(exact.of_rows(rows), data[rows], first, thrift.most_growth, portion(progress, 0.4, 1))
        starts[rows] = first.parameters
        return replace(part, rows=rows[part.rows])

    parts: list[Part] = []

    def is_left() -> np.ndarray:
        return ~np.isin(np.arange(len(data)), np.concatenate([[], *(part.rows for part in parts)]))

    def share_of(rows: np.ndarray) -> Progress:
        """Most of what is left for these rows: a few always need further work."""
        done = 1 - 0.95 * is_left().mean() ** 0.5
        return portion(progress, done, done + 0.7 * (1 - done) * len(rows) / is_left().sum())

    for surrogate in surrogates:
        if len(rows := np.flatnonzero(is_left())):
            parts.append(served(surrogate, rows, share_of(rows)))
    surrogates, groups = list(surrogates), [(np.flatnonzero(is_left()), 0)]
    while groups:
        rows, halvings = groups.pop()
        if len(rows) < thrift.fewest_rows or halvings > thrift.most_halvings:
            continue
        share = share_of(rows)
        own, sampling = exact.of_rows(rows), portion(share, 0, 0.4)
        new = Surrogate.around(own, data[rows], starts[rows], typical_noise, thrift.rows_per_sample, sampling)
        part = served(new, rows, portion(share, 0.4, 1))
        if len(part.rows) >= _LEAST_SERVED * len(rows):
            parts.append(part)
            surrogates.append(new)
            groups.append((np.setdiff1d(rows, part.rows), halvings))
        else:  # halved along the input in which the signal is least smooth
            roughest = own.inputs(starts[rows])[:, new.polynomial.degrees.sum(0).argmax()]
            groups += [(half, halvings + 1) for half in np.array_split(rows[roughest.argsort()], 2)]
    rows = np.flatnonzero(is_left())
    if len(rows) and thrift is _FOR_BLOCKS:  # a search of their own is cheap, and safer than a poor surrogate's starts
        (part,) = _by_exact_equations(ringing.of_rows(rows), data[rows], noise, share_of(rows)).parts
        parts.append(replace(part, rows=rows))
    elif len(rows):
        problem = _with_tolerance(exact.of_rows(rows).problem, noise, typical_noise**2 * data.shape[1])
        parts.append(Part(rows, problem, _with_restarts(problem, data[rows], starts[rows], share_of(rows))))
    return Found(exact, [part for part in parts if len(part.rows)], surrogates)


def _by_surrogate(surrogate: Surrogate, exact: Equations, data: np.ndarray, progress: Progress) -> Solution:
    nearest = surrogate.polynomial.samples[_nearest(data, surrogate.curves, 1)[:, 0], : len(exact.free)]
    starts = _with_factor(np.where(exact.is_correction, 0, nearest), exact)
    return _with_restarts(surrogate.problem(exact), data, starts, progress)


def _by_exact_equations(ringing: Equations, data: np.ndarray, noise: float, progress: Progress) -> Found:
    pilots = _Pilots.of(ringing, data, len(data) // 4, True, portion(progress, 0, 0.1))
    problem, solution = pilots.exact.problem, pilots.solution
    if len(pilots.rows) < len(data):
        problem = _with_tolerance(problem, noise, float(np.median(solution.cost)))
        entries, curves = np.r_[pilots.entries, solution.parameters], np.r_[pilots.dictionary, data[pilots.rows]]
        solution = _with_restarts(problem, data, entries[_nearest(data, curves, 1)[:, 0]], portion(progress, 0.1, 1))
    return Found(pilots.exact, [Part(np.arange(len(data)), problem, solution)], [])


def _with_tolerance(problem: Problem, noise: float, typical_cost: float) -> Problem:
    """Denoising lowers the cost and not the errors, so a far larger share of it is negligible."""
    share = _NEGLIGIBLE_GAIN * noise**2 / max(typical_cost, 1e-20)
    return replace(problem, tolerance=np.clip(share, _NEGLIGIBLE_GAIN / len(problem.x), _MOST_TOLERANCE))


@dataclass(frozen=True, eq=False, repr=False)
class _Pilots:
    """A few `rows`, fitted from a small `dictionary` (entry, point) of the parameters `entries` (entry, parameter)."""

    rows: np.ndarray
    solution: Solution
    exact: Equations
    entries: np.ndarray
    dictionary: np.ndarray

    @classmethod
    def of(
        cls, ringing: Equations, data: np.ndarray, more_entries: int, is_thorough: bool, progress: Progress
    ) -> "_Pilots":
        """Ringing makes many false minima, so the search is without it. It stays if it then suits the rows as well."""
        free, dephased = ringing.free, ringing.with_dephasing(True)
        count = _ENTRIES_PER_PARAMETER * len(free) + more_entries if is_thorough else _ENTRIES_PER_PARAMETER
        entries = _spread(free, min(count, _MOST_ENTRIES))
        dictionary = dephased.of_rows(np.arange(len(entries)) * len(data) // len(entries)).curves(entries)
        entries = _with_factor(entries, ringing)

        def fitted(exact: Equations, starts: np.ndarray, progress: Progress) -> Solution:
            return _from_several(_with_tolerance(exact.problem, 0, 1), data, rows, starts, progress)

        rows = np.unique(np.arange(_PILOTS) * len(data) // _PILOTS)
        starts = _nearest(data[rows], dictionary, _PILOT_STARTS if is_thorough else 1)
        if is_thorough:
            starts[:, -1] = 0  # the spin system's own values
        best = fitted(dephased, entries[starts], portion(progress, 0, 0.7))
        if is_thorough:  # one parameter can hold a fit in a side minimum while the others are right
            but_one = np.where(np.eye(len(free), entries.shape[1]), entries[0], best.parameters[:, None])
            best = best.or_better(fitted(dephased, but_one, portion(progress, 0.7, 1)))
        rung = fitted(ringing, best.parameters[:, None], silent)
        if np.median(rung.cost) <= _WORTH_DEPHASING * np.median(best.cost):
            return cls(rows, rung, ringing, entries, dictionary)
        return cls(rows, best, dephased, entries, dictionary)


def _with_factor(entries: np.ndarray, exact: Equations) -> np.ndarray:
    return np.pad(entries, ((0, 0), (0, int(exact.comparison.has_factor))), constant_values=1)


def _with_restarts(problem: Problem, data: np.ndarray, starts: np.ndarray, progress: Progress) -> Solution:
    """Rows that end worse than most start again from the well-fitted row that is most like them."""
    first = problem.solve(data, starts, portion(progress, 0, 0.8))
    is_suspect = ~(first.cost < _SUSPECT_COST * np.median(np.minimum(first.cost, 1e30))) | ~first.converged
    suspects, good = np.flatnonzero(is_suspect), np.flatnonzero(~is_suspect)
    if not len(suspects) or not len(good):
        return first
    good = good[:: len(good) // _MOST_ENTRIES + 1]
    alike = good[_nearest(data[suspects], data[good], 1)]
    second = _from_several(problem, data, suspects, first.parameters[alike], portion(progress, 0.8, 1))
    again = Solution(first.parameters.copy(), first.cost.copy(), first.converged.copy())
    again.parameters[suspects], again.cost[suspects] = second.parameters, second.cost
    again.converged[suspects] = second.converged
    return first.or_better(again)


def _spread(free: FreeParameters, count: int) -> np.ndarray:
    """The system's own values, and then points that fill the bounds evenly in any number of dimensions."""
    dimensions, ratio = len(free), 2.0
    for _ in range(30):  # Roberts' generalized golden ratio
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    shares = (0.5 + np.arange(count - 1)[:, None] / ratio ** np.arange(1, dimensions + 1)) % 1
    return np.vstack([free.start, free.lower + shares * (free.upper - free.lower)])


def _nearest(rows: np.ndarray, dictionary: np.ndarray, count: int) -> np.ndarray:
    """(row, count): the closest rows of the dictionary."""
    center = rows.mean(0)  # without it, single precision could not tell the curves apart
    entries = np.nan_to_num(dictionary - center, nan=1e3).clip(-1e3, 1e3).astype(np.float32)
    half_squares = np.square(entries).sum(1) / 2

    def closest(part: slice) -> np.ndarray:
        distances = half_squares - (rows[part] - center) @ entries.T
        return distances.argmin(1)[:, None] if count == 1 else distances.argsort(1)[:, :count]

    return np.concatenate(parallel_map(closest, chunks(len(rows), 256)))


def _from_several(
    problem: Problem, data: np.ndarray, rows: np.ndarray, starts: np.ndarray, progress: Progress
) -> Solution:
    """The best fit of each of these rows, from its `starts` (row, start, parameter)."""
    tries = starts.shape[1]
    repeated = np.repeat(rows, tries)
    found = problem.of_rows(repeated).solve(data[repeated], starts.reshape(len(repeated), -1), progress)
    return found.of_rows(np.arange(len(rows)) * tries + found.cost.reshape(-1, tries).argmin(1))
