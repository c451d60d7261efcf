"""B0 and B1 from the Rabi oscillations of a WASABI scan (Schuenke et al., doi 10.1002/mrm.26133)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.errors import CestError
from cestkit.data.series import OffsetImages
from cestkit.fitting.shapes import saturated_curves, starts_from_grid
from cestkit.fitting.voxels import Solved, VoxelFit
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.simd import where

_LEAST_B1, _MOST_B1 = 0.2, 2.0
_FEWEST_OFFSETS = 8
_WORST_RESIDUAL, _LEAST_DEPTH = 0.15, 0.2  # of a curve that peaks at 1


@dataclass(frozen=True, eq=False, repr=False)
class WasabiFit(VoxelFit):
    """A `VoxelFit` with the `maps` "level", "depth", "b1_rel" and "b0_ppm"."""

    @property
    def b0_ppm(self) -> np.ndarray:
        """(x, y, z): where water sits on the nominal offsets."""
        return self.maps["b0_ppm"]

    @property
    def b1_rel(self) -> np.ndarray:
        """(x, y, z): B1 over its nominal value."""
        return self.maps["b1_rel"]


@kernel(MODEL)
def wasabi(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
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


@takes_volumes
def fit_wasabi(scan: OffsetImages, *, mask: ArrayLike | None = None) -> WasabiFit:
    """Fit B0 and B1 in every voxel, from the best point of a grid.

    Parameters
    ----------
    scan : a WASABI scan that knows its `larmor_mhz`, `b1_ut` and `pulse_s`.
    mask : (x, y, z); by default every voxel.

    Returns
    -------
    `b0_ppm`, `b1_rel` and the RMS `residual`, each (x, y, z) and NaN where the fit failed.

    Examples
    --------
    >>> fields = ck.fit_wasabi(ck.load("wasabi.nii"))
    >>> b0_ppm, b1_rel = fields.b0_ppm, fields.b1_rel
    """
    if isinstance(scan.b1_ut, np.ndarray):
        raise CestError("WASABI needs one B1 for all frames: give `wasabi_b1_ut`.")
    if not (scan.larmor_mhz and scan.b1_ut and scan.pulse_s):
        needs = {"`larmor_mhz`": scan.larmor_mhz, "`wasabi_b1_ut`": scan.b1_ut, "`wasabi_tp_s`": scan.pulse_s}
        raise CestError(f"WASABI needs {' and '.join(option for option, value in needs.items() if not value)}.")
    voxels, rows, offsets = saturated_curves(scan, mask)
    if len(np.unique(offsets)) < _FEWEST_OFFSETS:
        raise CestError(f"WASABI needs at least {_FEWEST_OFFSETS} offsets, not {len(np.unique(offsets))}.")
    b1_ppm = PROTON_MHZ_PER_T * scan.b1_ut / scan.larmor_mhz
    radians_per_ppm = np.pi * scan.pulse_s * scan.larmor_mhz
    farthest = float(abs(offsets).max())
    lower, upper = [0, 0, _LEAST_B1, -farthest], [3, 6, _MOST_B1, farthest]
    problem = Problem(wasabi, offsets, lower, upper, [b1_ppm, radians_per_ppm])
    shifts = np.arange(-0.75 * farthest, 0.75 * farthest, max(0.2 / radians_per_ppm, farthest / 100))
    starts = starts_from_grid(problem, rows, 1.0, [1.1, 1.5, 1.9], np.arange(0.3, 1.8, 0.05), shifts)
    solved = Solved(("level", "depth", "b1_rel", "b0_ppm"), problem, problem.solve(rows, starts))
    too_shallow, b1_on_bound = ~(solved.values[:, 1] > _LEAST_DEPTH), solved.on_bound[:, 2]
    return WasabiFit(voxels, [solved], rejected=too_shallow | b1_on_bound, worst_residual=_WORST_RESIDUAL)
