"""Finding the best minimum of an exchange fit, with a small dictionary that is made on the spot."""

from dataclasses import replace

import numpy as np

from cestkit.data.progress import Progress, portion, silent
from cestkit.fitting.exchange.model import curves
from cestkit.fitting.exchange.parameters import FreeParameters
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


def solve(
    ringing: Problem, dephased: Problem, data: np.ndarray, free: FreeParameters, noise: float, progress: Progress
) -> tuple[Problem, Solution]:
    """Fit each row of `data` with the one of the two problems that suits a few of them better.

    `noise` is that of a typical point before any denoising, or 0 if it is unknown.
    """
    ringing, dephased = (replace(one, tolerance=_NEGLIGIBLE_GAIN / data.shape[1]) for one in (ringing, dephased))
    assert dephased.known is not None
    entries = _spread(free, min(_ENTRIES_PER_PARAMETER * len(free.names) + len(data) // 4, _MOST_ENTRIES))
    their_rows = np.arange(len(entries)) * len(data) // len(entries)
    dictionary = curves_of(dephased, entries, dephased.known[their_rows])
    entries = np.pad(entries, ((0, 0), (0, np.size(dephased.lower) - len(free.names))), constant_values=1)

    # Ringing makes many false minima, so the search is without it.
    pilots = np.unique(np.arange(_PILOTS) * len(data) // _PILOTS)
    starts = _nearest(data[pilots], dictionary, _PILOT_STARTS)
    starts[:, -1] = 0  # the spin system's own values
    piloted = _from_several(dephased, data, pilots, entries[starts], portion(progress, 0, 0.06))
    # One parameter can hold a fit in a side minimum while the others are right.
    but_one = np.where(np.eye(len(free.names), entries.shape[1]), entries[0], piloted.parameters[:, None])
    piloted = piloted.or_better(_from_several(dephased, data, pilots, but_one, portion(progress, 0.06, 0.09)))
    problem, rung = dephased, _from_several(ringing, data, pilots, piloted.parameters[:, None], silent)
    if np.median(rung.cost) <= _WORTH_DEPHASING * np.median(piloted.cost):
        problem, piloted = ringing, rung
    if len(pilots) == len(data):
        return problem, piloted
    # Denoising lowers the cost and not the errors, so a far larger share of it is negligible.
    share = _NEGLIGIBLE_GAIN * noise**2 / max(np.median(piloted.cost), 1e-20)
    problem = replace(problem, tolerance=np.clip(share, problem.tolerance, _MOST_TOLERANCE))
    entries, dictionary = np.r_[entries, piloted.parameters], np.r_[dictionary, data[pilots]]
    return problem, _from_dictionary(problem, data, entries[_nearest(data, dictionary, 1)[:, 0]], progress)


def _from_dictionary(problem: Problem, data: np.ndarray, starts: np.ndarray, progress: Progress) -> Solution:
    """Rows that end worse than most start again from the well-fitted row that is most like them."""
    first = problem.solve(data, starts, portion(progress, 0.1, 0.8))
    is_suspect = ~(first.cost < _SUSPECT_COST * np.median(np.minimum(first.cost, 1e30))) | ~first.converged
    suspects, sound = np.flatnonzero(is_suspect), np.flatnonzero(~is_suspect)
    if not len(suspects) or not len(sound):
        return first
    sound = sound[:: len(sound) // _MOST_ENTRIES + 1]
    alike = sound[_nearest(data[suspects], data[sound], 1)]
    second = _from_several(problem, data, suspects, first.parameters[alike], portion(progress, 0.8, 1))
    again = Solution(first.parameters.copy(), first.cost.copy(), first.converged.copy())
    again.parameters[suspects], again.cost[suspects] = second.parameters, second.cost
    again.converged[suspects] = second.converged
    return first.or_better(again)


def _spread(free: FreeParameters, count: int) -> np.ndarray:
    """The system's own values, and then points that fill the bounds evenly in any number of dimensions."""
    dimensions, ratio = len(free.names), 2.0
    for _ in range(30):  # Roberts' generalized golden ratio
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    shares = (0.5 + np.arange(count - 1)[:, None] / ratio ** np.arange(1, dimensions + 1)) % 1
    return np.vstack([free.start, free.lower + shares * (free.upper - free.lower)])


def curves_of(problem: Problem, entries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(row, point) for parameters (row, parameter) and known values (row, k), on threads."""
    tasks = chunks(len(entries), problem.rows_per_task)
    return np.concatenate(parallel_map(lambda rows: curves(problem.constants, entries[rows], known[rows]), tasks))


def _nearest(rows: np.ndarray, dictionary: np.ndarray, count: int) -> np.ndarray:
    """(row, count): the closest rows of the dictionary."""
    center = rows.mean(0)  # without it, single precision could not tell the curves apart
    entries = np.nan_to_num(dictionary - center, nan=1e3, posinf=1e3, neginf=1e3).astype(np.float32)
    half_squares = np.square(entries).sum(1) / 2

    def closest(part: slice) -> np.ndarray:
        distances = half_squares - (rows[part] - center) @ entries.T
        return distances.argmin(1)[:, None] if count == 1 else distances.argsort(1)[:, :count]

    return np.concatenate(parallel_map(closest, chunks(len(rows), 256)))


def _from_several(
    problem: Problem, data: np.ndarray, rows: np.ndarray, starts: np.ndarray, progress: Progress
) -> Solution:
    """The best fit of each of these rows, from its `starts` (row, start, parameter)."""
    assert problem.known is not None
    tries = starts.shape[1]
    repeated = np.repeat(rows, tries)
    some = replace(problem, known=problem.known[repeated])
    found = some.solve(data[repeated], starts.reshape(len(repeated), -1), progress)
    best = np.arange(len(rows)) * tries + found.cost.reshape(-1, tries).argmin(1)
    return Solution(found.parameters[best], found.cost[best], found.converged[best])
