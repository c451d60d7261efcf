"""Products and exponentials of small affine matrices, one in each lane of `simd.Doubles`.

A matrix is (n, n + 1). Its last row is not stored: zeros, and then 1 for a propagator or 0 for a generator.
Single precision would not do: 15 s of saturation at 300 ppm turn the spins through millions of radians.
"""

import math

import numpy as np

from cestkit.numerics.jit import subroutine

_TAYLOR_REACH = 0.3
"""Up to this size of an eigenvalue, the Taylor polynomial of degree 8 changes it by less than 2e-10 of itself."""

# That polynomial in three products (Bader, Blanes and Casas 2019, doi 10.3390/math7121174).
_ROOT, _X3 = math.sqrt(177), 2 / 3
_X1, _X2 = _X3 * (1 + _ROOT) / 88, _X3 * (1 + _ROOT) / 352
_X4, _X5 = (29 * _ROOT - 271) / (315 * _X3), 11 * (_ROOT - 1) / (1260 * _X3)
_X6, _X7 = 11 * (_ROOT - 9) / (5040 * _X3), (89 - _ROOT) / (5040 * _X3**2)
_Y2 = (857 - 58 * _ROOT) / 630
SCRATCH_MATRICES = 4

# These kernels allocate nothing, and counting references to their arrays would take as long as their arithmetic.
leaf = subroutine(_nrt=False)


@leaf
def multiply(a: np.ndarray, b: np.ndarray, corner: float, out: np.ndarray) -> None:
    """out = a b, where `corner` ends the last row of b. Tiles of 3 x 3 sums, a pool's worth, stay in registers."""
    n = np.uint64(len(a))  # unsigned indices need no check for wrapping around
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    tiled = n - n % three
    for i in range(0, tiled, three):
        i0 = np.uint64(i)
        i1, i2 = i0 + one, i0 + two
        for j in range(0, tiled, three):
            j0 = np.uint64(j)
            j1, j2 = j0 + one, j0 + two
            u0, u1, u2, v0, v1, v2 = a[i0, 0], a[i1, 0], a[i2, 0], b[0, j0], b[0, j1], b[0, j2]
            s00, s01, s02 = u0 * v0, u0 * v1, u0 * v2
            s10, s11, s12 = u1 * v0, u1 * v1, u1 * v2
            s20, s21, s22 = u2 * v0, u2 * v1, u2 * v2
            for k in range(one, n):
                u0, u1, u2, v0, v1, v2 = a[i0, k], a[i1, k], a[i2, k], b[k, j0], b[k, j1], b[k, j2]
                s00, s01, s02 = s00 + u0 * v0, s01 + u0 * v1, s02 + u0 * v2
                s10, s11, s12 = s10 + u1 * v0, s11 + u1 * v1, s12 + u1 * v2
                s20, s21, s22 = s20 + u2 * v0, s21 + u2 * v1, s22 + u2 * v2
            out[i0, j0], out[i0, j1], out[i0, j2] = s00, s01, s02
            out[i1, j0], out[i1, j1], out[i1, j2] = s10, s11, s12
            out[i2, j0], out[i2, j1], out[i2, j2] = s20, s21, s22
        for column in range(tiled, n + one):
            last = corner * (column == n)
            s0, s1, s2 = a[i0, n] * last, a[i1, n] * last, a[i2, n] * last
            for k in range(n):
                v = b[k, column]
                s0, s1, s2 = s0 + a[i0, k] * v, s1 + a[i1, k] * v, s2 + a[i2, k] * v
            out[i0, column], out[i1, column], out[i2, column] = s0, s1, s2
    for row in range(tiled, n):
        for column in range(n + one):
            total = a[row, n] * (corner * (column == n))
            for k in range(n):
                total += a[row, k] * b[k, column]
            out[row, column] = total


@leaf
def copy(matrix: np.ndarray, factor: float, out: np.ndarray) -> None:
    """out = factor matrix."""
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            out[i, j] = factor * matrix[i, j]


@leaf
def exponentiate(generator: np.ndarray, size: float, scratch: np.ndarray, out: np.ndarray) -> None:
    """out = exp(generator), by scaling and squaring. `size` bounds its eigenvalues. Uses up the generator."""
    squarings = max(math.frexp(size / _TAYLOR_REACH)[1], 0)
    rows, columns = generator.shape
    a, a2, a4, left, right = generator, scratch[0], scratch[1], scratch[2], scratch[3]
    copy(a, math.ldexp(1.0, -squarings), a)
    multiply(a, a, 0.0, a2)
    for i in range(rows):
        for j in range(columns):
            right[i, j] = _X1 * a[i, j] + _X2 * a2[i, j]
    multiply(a2, right, 0.0, a4)
    for i in range(rows):
        for j in range(columns):
            left[i, j] = _X3 * a2[i, j] + a4[i, j]
            right[i, j] = _X5 * a[i, j] + _X6 * a2[i, j] + _X7 * a4[i, j]
        right[i, i] += _X4
    multiply(left, right, _X4, a4)

    power, spare = (left, out) if squarings % 2 else (out, left)  # so that the last square lands in `out`
    for i in range(rows):
        for j in range(columns):
            power[i, j] = a[i, j] + _Y2 * a2[i, j] + a4[i, j]
        power[i, i] += 1.0
    for _ in range(squarings):
        multiply(power, power, 1.0, spare)
        power, spare = spare, power
