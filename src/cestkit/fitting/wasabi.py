"""B0 and B1 from the Rabi oscillations of a WASABI scan (Schuenke et al., doi 10.1002/mrm.26133)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.casorati import from_casorati
from cestkit.data.errors import CestError
from cestkit.data.series import OffsetImages
from cestkit.fitting.shapes import saturated_curves
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.matching import best_match
from cestkit.numerics.simd import where

_B1_RANGE = (0.2, 2.0)
_WORST_RESIDUAL = 0.15


@dataclass(frozen=True, eq=False)
class WasabiFit:
    """(x, y, z) maps, NaN where the fit failed: ΔB0, B1 over its nominal value, and the RMS residual."""

    b0_ppm: np.ndarray
    b1_rel: np.ndarray
    residual: np.ndarray


@kernel(MODEL)
def wasabi(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, out: np.ndarray) -> None:
    """|c - d f² / (f² + Δ²) sin²(π tp √(f² + Δ²))| for c, d, relative B1 and ΔB0.

    The constants are the nominal f in ppm, and π tp in radians per ppm.
    """
    c, d, f = parameters[0], parameters[1], parameters[2] * constants[0]
    for i in range(len(x)):
        delta = x[i] - parameters[3]
        squared = f * f + delta * delta
        angle = constants[1] * np.sqrt(squared)
        tilt, sine = f * f / squared, np.sin(angle)
        signed = c - d * tilt * sine * sine
        sign = where(signed < 0, -1, 1)
        by_squared = tilt * sine * (np.cos(angle) * angle - sine) / squared
        out[0, i], out[1, i] = sign, -sign * tilt * sine * sine
        out[2, i] = -sign * d * 2 * f * (sine * sine / squared + by_squared) * constants[0]
        out[3, i] = sign * d * 2 * delta * by_squared
        out[4, i] = sign * signed


def fit_wasabi(scan: OffsetImages, *, mask: ArrayLike | None = None) -> WasabiFit:
    """Fit every voxel, from the best point of a grid. The scan must know `larmor_mhz`, `b1_ut` and `pulse_s`."""
    if not (scan.larmor_mhz and scan.b1_ut and scan.pulse_s):
        needs = {"--larmor-mhz": scan.larmor_mhz, "--wasabi-b1-ut": scan.b1_ut, "--wasabi-tp-s": scan.pulse_s}
        raise CestError(f"WASABI needs {' and '.join(flag for flag, value in needs.items() if not value)}.")
    voxels, rows, offsets = saturated_curves(scan, mask)
    if len(np.unique(offsets)) < 8:
        raise CestError(f"WASABI needs at least 8 offsets, not {len(np.unique(offsets))}.")
    constants = [PROTON_MHZ_PER_T * scan.b1_ut / scan.larmor_mhz, np.pi * scan.pulse_s * scan.larmor_mhz]
    farthest = float(abs(offsets).max())
    shifts = np.arange(-0.75 * farthest, 0.75 * farthest, max(0.2 / constants[1], farthest / 100))
    grid = np.stack(np.meshgrid(1.0, [1.1, 1.5, 1.9], np.arange(0.3, 1.8, 0.05), shifts), -1).reshape(-1, 4)
    index, scale = best_match(rows, evaluate(wasabi, offsets, grid, constants))
    start = grid[index]
    start[:, :2] *= scale[:, None]
    problem = Problem(wasabi, offsets, [0, 0, _B1_RANGE[0], -farthest], [3, 6, _B1_RANGE[1], farthest], constants)
    solution = problem.solve(rows, start)
    _, depth, b1_rel, b0_ppm = solution.parameters.T
    residual = np.sqrt(solution.cost / len(offsets))
    found = (residual < _WORST_RESIDUAL) & (depth > 0.2) & (b1_rel > _B1_RANGE[0]) & (b1_rel < _B1_RANGE[1])
    return WasabiFit(*(from_casorati(np.where(found, v, np.nan), voxels) for v in (b0_ppm, b1_rel, residual)))
