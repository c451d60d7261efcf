"""Normal equations of many small problems at once. Every array here holds `simd.Lanes`."""

import numpy as np

from cestkit.numerics.jit import subroutine
from cestkit.numerics.simd import every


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
