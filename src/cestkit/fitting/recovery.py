"""T1 from a saturation- or inversion-recovery series."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import from_casorati
from cestkit.data.errors import CestError
from cestkit.data.series import RecoverySeries
from cestkit.fitting.shapes import unit_curves
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.matching import best_match
from cestkit.numerics.simd import where

_T1_RANGE_S = (0.02, 15.0)


@kernel(MODEL)
def recovery(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, out: np.ndarray) -> None:
    """|a - b exp(-x / T1)| for a, b and T1. Saturation has b = a, and a perfect inversion b = 2a."""
    for i in range(len(x)):
        decay = np.exp(-x[i] / parameters[2])
        signed = parameters[0] - parameters[1] * decay
        sign = where(signed < 0, -1, 1)
        out[0, i], out[1, i] = sign, -sign * decay
        out[2, i] = -sign * parameters[1] * decay * x[i] / (parameters[2] * parameters[2])
        out[3, i] = sign * signed


def fit_t1(series: RecoverySeries, *, mask: ArrayLike | None = None) -> np.ndarray:
    """T1 in seconds, (x, y, z). NaN where the signal does not recover."""
    if len(np.unique(series.delays_s)) < 4:
        raise CestError(f"A T1 fit needs at least 4 different delays, not {len(np.unique(series.delays_s))}.")
    voxels, rows = unit_curves(series.data, mask)
    grid = np.stack(np.meshgrid(1.0, np.arange(0.7, 2.05, 0.1), np.geomspace(0.05, 10, 100)), -1).reshape(-1, 3)
    index, scale = best_match(rows, evaluate(recovery, series.delays_s, grid))
    start = grid[index]
    start[:, :2] *= scale[:, None]
    problem = Problem(recovery, series.delays_s, [0, 0, _T1_RANGE_S[0]], [20, 40, _T1_RANGE_S[1]])
    level, swing, t1_s = problem.solve(rows, start).parameters.T
    found = (swing > 0.2) & (swing < 2.6 * level) & (t1_s > np.float32(_T1_RANGE_S[0])) & (t1_s < _T1_RANGE_S[1])
    if found.mean() < 0.2:
        raise CestError("The T1 series does not recover with its delays: check --t1-delays-s and their order.")
    return from_casorati(np.where(found, t1_s, np.nan), voxels)
