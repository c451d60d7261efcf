"""Quantitative Hyper-CEST: exchange rate and bound fraction of xenon from spectra at several powers.

Z = exp(-λ t), where each host adds to λ a Lorentzian of height f k ω1² / (ω1² + k²) and width 2 √(ω1² + k²).
The line leans toward the free xenon, by the squared ratio of the host's and the pulse's distances from it. No
relaxation time is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.progress import Progress, portion, silent
from cestkit.data.series import ZSpectra
from cestkit.fitting.exchange.frames import saturation_times_s, unknown_settings
from cestkit.fitting.exchange.parameters import known_map
from cestkit.fitting.hyperpolarized import SAME_PPM, are_apart, center_bounds, host_name
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels, shift_map
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, Solution, evaluate
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.simd import every

XENON_HZ_PER_UT = 11.777
FACTOR = "factor"
_FRACTIONS, _RATES, _FACTORS = (1e-7, 0.5), (1.0, 1e5), (0.5, 1.5)
_FIRST_RATES = (30.0, 300.0, 3000.0)
_CENTER_RANGE_PPM = 3.0
_WATER_FROM_GAS_PPM, _NEAREST_HOST_PPM = 196.0, 20.0


@kernel(MODEL)
def hypercest(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """Z for log f, log k and the center in ppm of each host, and then a factor. The known values are B1 and B0.

    The constants are rad/s per ppm, the free xenon's offset, ω1 at each point, and the time at each point.
    """
    size, points = len(parameters), len(x)
    one_ppm, free_ppm = constants[0], constants[1]
    nutation, seconds = constants[2 : 2 + points], constants[2 + points :]
    for i in range(points):
        out[size, i] = every(0)
    for host in range(0, size - 1, 3):
        f, k = np.exp(parameters[host]), np.exp(parameters[host + 1])
        shift = (parameters[host + 2] - free_ppm) * one_ppm
        for i in range(points):
            amplitude, detuning = nutation[i] * known[0], (x[i] - known[1] - parameters[host + 2]) * one_ppm
            spread = 1 / (amplitude * amplitude + k * k + detuning * detuning)
            from_free = (x[i] - known[1] - free_ppm) * one_ppm
            leaning = shift * shift / (amplitude * amplitude + from_free * from_free)
            exponent = -seconds[i] * f * k * amplitude * amplitude * spread * leaning
            out[host, i], out[host + 1, i] = exponent, exponent * (1 - 2 * k * k * spread)
            out[host + 2, i] = exponent * 2 * one_ppm * (detuning * spread + 1 / shift)
            out[size, i] += exponent
    for i in range(points):
        out[size - 1, i] = np.exp(out[size, i])
        out[size, i] = parameters[size - 1] * out[size - 1, i]
        for a in range(size - 1):
            out[a, i] *= out[size, i]


@dataclass(frozen=True, eq=False, repr=False)
class HypercestFit(VoxelFit):
    """A `VoxelFit` of each host's line."""

    def curves(self) -> np.ndarray:
        """(x, y, z, frame): the fitted Z."""
        problem, fitted = self.stages[0].problem, self.stages[0].solution.parameters
        return self.image(evaluate(hypercest, problem.x, fitted, problem.constants, problem.known))


@takes_volumes
def fit_hypercest(
    z: ZSpectra,
    agents_ppm: Sequence[float],
    *,
    free_xenon_ppm: float | None = None,
    b1_rel: ArrayLike = 1.0,
    mask: ArrayLike | None = None,
    progress: Progress = silent,
) -> HypercestFit:
    """Fit each xenon host's exchange rate and bound fraction in every voxel.

    Parameters
    ----------
    z : with `larmor_mhz`, and with the `b1_ut` and `saturation_s` of its block pulses. The offsets may count from the
        gas or from the free xenon, but must keep clear of the free xenon's own line.
    agents_ppm : about where each host resonates.
    free_xenon_ppm : about where the free xenon resonates. Hosts lie below it, so by default this is 0 if their offsets
        are below -20, and else 196, as in water on the scale of the gas.
    b1_rel : the relative B1, as a number or (x, y, z).
    mask : (x, y, z); by default every voxel.
    progress : called with the share that is done.

    Returns
    -------
    A fit whose maps are named as in "76.3ppm_f": `f` is bound over free xenon, `k` the rate of release in 1/s, and
    `dw` the resonance in ppm. Its "factor" takes up the noise of the off-resonant frame.

    Examples
    --------
    >>> system, ppm = ck.load_spin_system("xenon-cryptophane", larmor_mhz=110), np.linspace(-150, -110, 21)
    >>> mz = ck.bloch_mcconnell(system, ck.block_sequence(ppm, 10, 5)).reshape(1, 1, -1)
    >>> tube = ck.ZSpectra(mz, ppm, nucleus="129Xe", larmor_mhz=110, b1_ut=10, saturation_s=5)
    >>> maps = ck.fit_hypercest(tube, [-132]).maps
    """
    centers = np.sort(np.atleast_1d(agents_ppm)).astype(float)
    if not len(centers) or not are_apart(centers):
        raise CestError(f"`agents_ppm` must name one host or more, over {SAME_PPM:g} ppm apart.")
    if free_xenon_ppm is None:
        free_xenon_ppm = 0.0 if centers[0] < -_NEAREST_HOST_PPM else _WATER_FROM_GAS_PPM
    constants = _constants(z, free_xenon_ppm)
    if len(z.offsets_ppm) <= 3 * len(centers) + 1:
        raise UnsupportedError(f"{len(z.offsets_ppm)} frames are too few for the lines of {len(centers)} hosts.")
    b1_map, b0_map = known_map("b1_rel", b1_rel, z.grid), shift_map(z)
    voxels = Voxels.of(z, mask).where((b1_map > 0) & np.isfinite(b0_map))

    def parameters(f: ArrayLike, k: ArrayLike, ppm: np.ndarray, factor: float) -> np.ndarray:
        return np.r_[np.column_stack(np.broadcast_arrays(np.log(f), np.log(k), ppm)).ravel(), factor]

    lowest, highest = center_bounds(centers, _CENTER_RANGE_PPM)
    problem = Problem(
        hypercest,
        z.true_offsets_ppm,
        parameters(_FRACTIONS[0], _RATES[0], lowest, _FACTORS[0]),
        parameters(_FRACTIONS[1], _RATES[1], highest, _FACTORS[1]),
        constants,
        known=np.column_stack([voxels.rows(b1_map), voxels.rows(b0_map)]),
    )
    solutions = []
    for number, k in enumerate(_FIRST_RATES):  # each with a fraction that gives a line of middling depth
        share = portion(progress, number / len(_FIRST_RATES), (number + 1) / len(_FIRST_RATES))
        f = 1 / (k * constants[-len(z.offsets_ppm) :].max())
        solutions.append(problem.solve(voxels.rows(z.data), parameters(f, k, centers, 1), share))
    best = reduce(Solution.or_better, solutions)

    is_log = np.r_[np.tile([True, True, False], len(centers)), False]
    slopes = np.exp(np.where(is_log, best.parameters, 0))
    names = [f"{host_name(center)}_{quantity}" for center in centers for quantity in ("f", "k", "dw")]
    solved = Solved([*names, FACTOR], problem, best, np.where(is_log, slopes, best.parameters), slopes)
    return HypercestFit(voxels, [solved], noise=z.noise)


def _constants(z: ZSpectra, free_xenon_ppm: float) -> np.ndarray:
    if not isinstance(z, ZSpectra) or z.nucleus != "129Xe":
        raise CestError("A Hyper-CEST fit needs ZSpectra of the nucleus 129Xe.")
    b1_ut, seconds, larmor_mhz = z.frame_table.b1_ut, saturation_times_s(z), np.array(z.larmor_mhz or np.nan)
    if missing := unknown_settings(larmor_mhz=larmor_mhz, b1_ut=b1_ut, saturation_s=seconds):
        raise UnsupportedError(f"The exchange rate of xenon needs {missing}.")
    return np.r_[2 * np.pi * larmor_mhz, free_xenon_ppm, 2 * np.pi * XENON_HZ_PER_UT * b1_ut, seconds]
