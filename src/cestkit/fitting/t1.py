"""T1 from a saturation- or inversion-recovery series."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.series import RecoverySeries
from cestkit.fitting.shapes import starts_from_grid, unit_curves
from cestkit.fitting.voxels import Solved, VoxelFit
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.simd import where

_SHORTEST_T1_S, _LONGEST_T1_S = 0.02, 15.0
_FEWEST_DELAYS = 4
_LEAST_SWING = 0.2
"""A curve that peaks at 1 and changes by less than this does not recover."""
_MOST_SWING_OVER_LEVEL = 2.6
"""A perfect inversion has 2, and noise adds a little."""
_LEAST_SHARE_FOUND = 0.2


@kernel(MODEL)
def recovery(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """|a - b exp(-x / T1)| for a, b and T1. Saturation has b = a, and a perfect inversion b = 2a."""
    for i in range(len(x)):
        decay = np.exp(-x[i] / parameters[2])
        signed = parameters[0] - parameters[1] * decay
        sign = where(signed < 0, -1, 1)
        out[0, i], out[1, i] = sign, -sign * decay
        out[2, i] = -sign * parameters[1] * decay * x[i] / (parameters[2] * parameters[2])
        out[3, i] = sign * signed


@takes_volumes
def fit_t1(series: RecoverySeries, *, mask: ArrayLike | None = None) -> np.ndarray:
    """Fit T1 in every voxel of a saturation- or inversion-recovery series.

    Parameters
    ----------
    series : magnitude or complex images with their delays in seconds.
    mask : (x, y, z); by default every voxel.

    Returns
    -------
    (x, y, z) T1 in seconds, NaN where the signal does not recover.

    Examples
    --------
    >>> t1_s = ck.fit_t1(ck.load_recovery("recovery.nii", delays_s=(0.1, 0.5, 1, 2, 6)))
    """
    delay_count = len(np.unique(series.delays_s))
    if delay_count < _FEWEST_DELAYS:
        raise CestError(f"A T1 fit needs at least {_FEWEST_DELAYS} different delays, not {delay_count}.")
    voxels, rows = unit_curves(series.data, mask)
    problem = Problem(recovery, series.delays_s, [0, 0, _SHORTEST_T1_S], [20, 40, _LONGEST_T1_S])
    starts = starts_from_grid(problem, rows, 1.0, np.arange(0.7, 2.05, 0.1), np.geomspace(0.05, 10, 100))
    solved = Solved(("level", "swing", "t1_s"), problem, problem.solve(rows, starts))
    level, swing, _ = solved.values.T
    t1_on_bound = solved.on_bound[:, 2]
    found = (swing > _LEAST_SWING) & (swing < _MOST_SWING_OVER_LEVEL * level) & ~t1_on_bound
    if found.mean() < _LEAST_SHARE_FOUND:
        raise CestError("The T1 series does not recover with its delays: check `t1_delays_s` and their order.")
    return VoxelFit(voxels, [solved], rejected=~found).maps["t1_s"]
