"""Bounded Levenberg-Marquardt with one problem in each SIMD lane. `least_squares` is its interface.

A model is a kernel with the signature `MODEL`. It takes the parameters (p,), the positions (point,), the float
constants that all problems share, and the values (k,) that are known for each problem. It fills rows 0..p-1 of
(p + 1, point) with the derivatives and row p with the value. It arrives as a function pointer, so the engine compiles
and caches once for all models. No lane's arithmetic involves another lane, so a problem's result does not depend on
its company. A lane that holds no problem has NaN as its first parameter, so that a costly model can skip it.
"""

from collections.abc import Callable

import numpy as np
from numba import types

from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.simd import LANES, Lanes, as_lanes, every, lane_zeros, where

MAX_ITERATIONS = 200
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 2e-2, 1e-6, 1e8
_RELAX, _TIGHTEN = 0.5, 4.0

# Rows of the arrays that hold a value for each point, for each parameter, and for each problem.
_POSITION, _WEIGHT, _DATA = range(3)
_CURRENT, _PROPOSED, _SCALE, _FREE, _RIDGE = range(5)
_COST, _DAMPING, _PROMISED, _ITERATIONS, _DONE = range(5)

_VECTOR, _MATRIX = types.float32[::1], types.float32[:, ::1]
_LANE_VECTOR, _LANE_MATRIX = types.Array(Lanes, 1, "C"), types.Array(Lanes, 2, "C")
MODEL = types.void(_LANE_VECTOR, _LANE_VECTOR, _VECTOR, _LANE_VECTOR, _LANE_MATRIX)
Model = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]

# The arguments that state the problems: model, constants, known, x, shifts, weights, lower, upper.
_PROBLEMS = (types.FunctionType(MODEL), _VECTOR, _MATRIX, _VECTOR, _VECTOR, _MATRIX, _VECTOR, _VECTOR)


@subroutine()
def _load_points(x: np.ndarray, shifts: np.ndarray, weights: np.ndarray, row: int, to: np.ndarray, lane: int) -> None:
    for i in range(len(x)):
        to[_POSITION, i, lane] = x[i] - shifts[row]
    for i in range(weights.shape[1]):
        to[_WEIGHT, i, lane] = weights[row, i]


@subroutine()
def _load_row(values: np.ndarray, to: np.ndarray, lane: int) -> None:
    for i in range(len(values)):
        to[i, lane] = values[i]


@subroutine()
def _judge(trial: np.ndarray, normal: np.ndarray, work: np.ndarray, state: np.ndarray, tolerance: float) -> None:
    """Keep the proposals that lowered the cost, adapt the damping, and mark the lanes that are done."""
    size = work.shape[1]
    old, new = state[_COST], trial[size, size]
    better = new < old
    state[_COST] = where(better, new, old)
    state[_DAMPING] = np.maximum(state[_DAMPING] * where(better, _RELAX, _TIGHTEN), _LEAST_DAMPING)
    state[_ITERATIONS] += 1
    state[_DONE] = (
        (better & (old - new < tolerance * new))
        | ((state[_ITERATIONS] > 1) & (state[_PROMISED] < tolerance * old))
        | (state[_DAMPING] > _MOST_DAMPING)
        | (state[_ITERATIONS] >= MAX_ITERATIONS)
        | (state[_COST] >= np.inf)
    )
    for a in range(size):
        work[_CURRENT, a] = where(better, work[_PROPOSED, a], work[_CURRENT, a])
        for b in range(a, size + 1):
            normal[b, a] = where(better, trial[b, a], normal[b, a])


@subroutine()
def _propose(
    normal: np.ndarray, lower: np.ndarray, upper: np.ndarray, work: np.ndarray, state: np.ndarray, factor: np.ndarray
) -> None:
    """A damped Gauss-Newton step in the parameters that no bound holds back, clipped to the bounds."""
    size = work.shape[1]
    for a in range(size):
        slope, value = normal[size, a], work[_CURRENT, a]
        work[_FREE, a] = 1 - (((value <= lower[a]) & (slope > 0)) | ((value >= upper[a]) & (slope < 0)))
        work[_SCALE, a] = np.maximum(normal[a, a], work[_SCALE, a])
        work[_RIDGE, a] = state[_DAMPING] * work[_SCALE, a]
    cholesky(normal, work[_RIDGE], work[_FREE], factor)
    state[_PROMISED] = every(0)
    for a in range(size):
        state[_PROMISED] += factor[size, a] * factor[size, a]
    back_substitute(factor, work[_PROPOSED])
    for a in range(size):
        work[_PROPOSED, a] = np.minimum(np.maximum(work[_CURRENT, a] - work[_PROPOSED, a], lower[a]), upper[a])


@kernel(_MATRIX(*_PROBLEMS, _MATRIX, _MATRIX, types.float32))
def minimize(
    model: Model,
    constants: np.ndarray,
    known: np.ndarray,
    x: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    data: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """For each row of `data`: its parameters, cost and iterations. A lane is refilled as soon as it is done."""
    count, size = len(data), len(lower)
    out = np.empty((count, size + 2), np.float32)
    lane_points, lane_work, lane_state = lane_zeros(3, len(x)), lane_zeros(5, size), lane_zeros(1, 5)
    points, work, state = as_lanes(lane_points), as_lanes(lane_work), as_lanes(lane_state)[0]
    jacobian = as_lanes(lane_zeros(size + 1, len(x)))
    normal, trial = as_lanes(lane_zeros(size + 1, size + 1)), as_lanes(lane_zeros(size + 1, size + 1))
    lane_known = lane_zeros(1, known.shape[1])
    given = as_lanes(lane_known)[0]
    row_of = np.full(LANES, -1)
    waiting = finished = 0
    while True:
        for lane in range(LANES):
            if row_of[lane] >= 0 and lane_state[0, _DONE, lane] > 0:
                row, row_of[lane] = row_of[lane], -1
                for a in range(size):
                    out[row, a] = lane_work[_CURRENT, a, lane]
                out[row, size], out[row, size + 1] = lane_state[0, _COST, lane], lane_state[0, _ITERATIONS, lane]
                finished += 1
            if row_of[lane] < 0 and waiting < count:
                _load_points(x, shifts, weights, waiting, lane_points, lane)
                for i in range(len(x)):
                    lane_points[_DATA, i, lane] = data[waiting, i]
                for k in range(known.shape[1]):
                    lane_known[0, k, lane] = known[waiting, k]
                for a in range(size):
                    first = np.minimum(np.maximum(start[waiting, a], lower[a]), upper[a])
                    lane_work[_CURRENT, a, lane] = lane_work[_PROPOSED, a, lane] = first
                    lane_work[_SCALE, a, lane] = 1e-9
                lane_state[0, _COST, lane], lane_state[0, _ITERATIONS, lane] = np.inf, 0
                lane_state[0, _DAMPING, lane] = _FIRST_DAMPING
                row_of[lane] = waiting
                waiting += 1
            if row_of[lane] < 0:
                lane_work[_PROPOSED, 0, lane] = np.nan
        if finished == count:
            return out
        model(work[_PROPOSED], points[_POSITION], constants, given, jacobian)
        for i in range(len(x)):
            jacobian[size, i] -= points[_DATA, i]
        if weights.shape[1]:
            weigh(jacobian, points[_WEIGHT])
        gram(jacobian, trial)
        _judge(trial, normal, work, state, tolerance)
        _propose(normal, lower, upper, work, state, trial)


@kernel(_MATRIX(*_PROBLEMS, _MATRIX, _VECTOR, types.int64[:, ::1]))
def covariances(
    model: Model,
    constants: np.ndarray,
    known: np.ndarray,
    x: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    parameters: np.ndarray,
    noise_variance: np.ndarray,
    entries: np.ndarray,
) -> np.ndarray:
    """For each row, the `entries` (pairs of indices) of (JᵀJ / σ² + 4 / (upper - lower)²)⁻¹."""
    count, size = parameters.shape
    out = np.empty((count, len(entries)), np.float32)
    lane_points, lane_work, lane_known = lane_zeros(2, len(x)), lane_zeros(5, size), lane_zeros(1, known.shape[1])
    points, work, given = as_lanes(lane_points), as_lanes(lane_work), as_lanes(lane_known)[0]
    jacobian, normal = as_lanes(lane_zeros(size + 1, len(x))), as_lanes(lane_zeros(size + 1, size + 1))
    root, lane_sums = as_lanes(lane_zeros(size, size)), lane_zeros(1, len(entries))
    sums = as_lanes(lane_sums)[0]
    for first in range(0, count, LANES):
        used = min(LANES, count - first)
        for lane in range(used):
            row = first + lane
            _load_points(x, shifts, weights, row, lane_points, lane)
            _load_row(known[row], lane_known[0], lane)
            _load_row(parameters[row], lane_work[_CURRENT], lane)
            for a in range(size):
                lane_work[_RIDGE, a, lane] = 4 * noise_variance[row] / max(upper[a] - lower[a], 1e-6) ** 2
        lane_work[_CURRENT, 0, used:] = np.nan
        model(work[_CURRENT], points[_POSITION], constants, given, jacobian)
        if weights.shape[1]:
            weigh(jacobian, points[_WEIGHT])
        gram(jacobian, normal)
        for a in range(size):
            work[_FREE, a] = every(upper[a] > lower[a])
            work[_RIDGE, a] += 2e-7 * normal[a, a] + 1e-20  # float32 resolves no smaller pivot
        cholesky(normal, work[_RIDGE], work[_FREE], normal)
        invert_factor(normal, root)
        for entry in range(len(entries)):
            a, b = entries[entry, 0], entries[entry, 1]
            sums[entry] = every(0)
            for k in range(max(a, b), size):
                sums[entry] += root[a, k] * root[b, k]
        for lane in range(used):
            for entry in range(len(entries)):
                out[first + lane, entry] = lane_sums[0, entry, lane] * noise_variance[first + lane]
    return out


@kernel(_MATRIX(types.FunctionType(MODEL), _VECTOR, _MATRIX, _VECTOR, _MATRIX))
def values(model: Model, constants: np.ndarray, known: np.ndarray, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """The model at `x` for each row of `parameters` and `known`."""
    count, size = parameters.shape
    out = np.empty((count, len(x)), np.float32)
    positions, current, given = lane_zeros(1, len(x)), lane_zeros(1, size), lane_zeros(1, known.shape[1])
    rows = lane_zeros(size + 1, len(x))
    for i in range(len(x)):
        as_lanes(positions)[0, i] = every(x[i])
    for first in range(0, count, LANES):
        used = min(LANES, count - first)
        for lane in range(used):
            _load_row(parameters[first + lane], current[0], lane)
            _load_row(known[first + lane], given[0], lane)
        current[0, 0, used:] = np.nan
        model(as_lanes(current)[0], as_lanes(positions)[0], constants, as_lanes(given)[0], as_lanes(rows))
        for lane in range(used):
            for i in range(len(x)):
                out[first + lane, i] = rows[size, i, lane]
    return out


@subroutine()
def weigh(rows: np.ndarray, weights: np.ndarray) -> None:
    """Multiply each row by the weights of its points."""
    for a in range(len(rows)):
        for i in range(len(weights)):
            rows[a, i] *= weights[i]


@subroutine()
def gram(rows: np.ndarray, out: np.ndarray) -> None:
    """The lower triangle of rows rowsᵀ. With residuals as the last row, that row gets gradient and cost.

    Tiles of 2 x 3 sums stay in registers, even without AVX-512. One that overhangs the matrix repeats the outer row:
    an odd row is left over at the top, where the triangle is narrow.
    """
    last = len(rows) - 1
    for a1 in range(last % 2, last + 1, 2):
        a0 = max(a1 - 1, 0)
        for b0 in range(0, a1 + 1, 3):
            b1, b2 = min(b0 + 1, last), min(b0 + 2, last)
            s00 = s01 = s02 = s10 = s11 = s12 = every(0)
            for i in range(rows.shape[1]):
                u0, u1, v0, v1, v2 = rows[a0, i], rows[a1, i], rows[b0, i], rows[b1, i], rows[b2, i]
                s00, s01, s02 = s00 + u0 * v0, s01 + u0 * v1, s02 + u0 * v2
                s10, s11, s12 = s10 + u1 * v0, s11 + u1 * v1, s12 + u1 * v2
            out[a0, b0], out[a0, b1], out[a0, b2] = s00, s01, s02
            out[a1, b0], out[a1, b1], out[a1, b2] = s10, s11, s12


@subroutine()
def cholesky(normal: np.ndarray, ridge: np.ndarray, free: np.ndarray, factor: np.ndarray) -> None:
    """Factor the leading block of `normal` plus a diagonal `ridge`.

    The diagonal of `factor` gets the inverse pivots; a zero there takes out a parameter that is not `free`.
    The row below the block is carried along, which makes it the forward substitution of the gradient.
    """
    size = len(ridge)
    for b in range(size):
        inverse_pivot = every(0)
        for a in range(b, size + 1):
            rest = normal[a, b]
            for k in range(b):
                rest -= factor[a, k] * factor[b, k]
            if a == b:
                factor[b, b] = inverse_pivot = free[b] / np.sqrt(np.maximum(rest, 0) + ridge[b])
            else:
                factor[a, b] = rest * inverse_pivot


@subroutine()
def back_substitute(factor: np.ndarray, solution: np.ndarray) -> None:
    """Finish the solve that `cholesky` began. Uses up the last row of `factor`."""
    size = len(solution)
    for a in range(size - 1, -1, -1):
        solution[a] = value = factor[a, a] * factor[size, a]
        for b in range(a):
            factor[size, b] -= factor[a, b] * value


@subroutine()
def invert_factor(factor: np.ndarray, out: np.ndarray) -> None:
    """The inverse of the triangle that `cholesky` made, transposed, so that out outᵀ inverts the matrix itself.

    Only the upper triangle of `out` is written.
    """
    for b in range(len(out)):
        for a in range(b, len(out)):
            rest = every(a == b)
            for k in range(b, a):
                rest -= factor[a, k] * out[b, k]
            out[b, a] = rest * factor[a, a]
