"""QUESP and the omega plot: exchange rate and fraction from the asymmetry at one offset and several powers.

The closed form is that of Zaiss et al. 2018, doi 10.1002/mrm.26813.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.casorati import to_casorati
from cestkit.data.coverage import is_sampled
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_normalized
from cestkit.fitting.exchange.frames import is_block, stated_sequence
from cestkit.fitting.exchange.parameters import known_map
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels, shift_map, shifts_of
from cestkit.numerics.interpolate import merge_repeats, rows_at, sample_rows
from cestkit.numerics.jit import kernel
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.matching import best_match
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.simd import every
from cestkit.physics.sequence import PulseSequence, is_train

_FEWEST_POWERS = 3
_FRACTIONS, _RATES = (1e-7, 0.1), (1.0, 1e6)
_FIRST_RATES = np.geomspace(10, 1e5, 48)
_NEWTON_STEPS = 30
_LEAST_REACH_PPM, _REACH_SHARE = 0.4, 0.2
_PEAK_GRID, _FEWEST_OFFSETS_FOR_A_PEAK, _TOP_OF_PEAK = 81, 4, 0.85
_LEAST_Z = 0.02  # below it, Z no longer tells the rate

# What the closed form leaves out.
_POOL_R2 = 20.0
"""In 1/s. The closed form takes it to be 0."""
_B0_ERROR_PPM = 0.03
_BY_POWER, _BY_TILT = 0.03, 0.3
"""The share by which the term may be off at the highest and the lowest power, and besides for each unit of sin²θ."""
_OF_BACKGROUND, _OF_SLOW_POOLS = 0.05, 0.5
"""The shares of the reference's background, and of the part that levels off with the power, that the label may lack."""


@kernel(MODEL)
def exchange_term(
    parameters: np.ndarray, nutation: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray
) -> None:
    """f k ω1² / (ω1² + k² + Δ²) at the pool, minus the same line at the opposite offset, for log f and log k.

    `nutation` is the nominal ω1 in rad/s. The known values are the relative B1, and for each power Δ, by which its
    frame missed the pool, in rad/s. The constants are the distance between the two offsets in rad/s, the duty cycle,
    and the levels of the pulse, over which the term is averaged.
    """
    distance, duty_cycle, levels = constants[0], constants[1], constants[2:]
    k = np.exp(parameters[1])
    height = np.exp(parameters[0]) * k * (duty_cycle / len(levels))
    for i in range(len(nutation)):
        labeled, slope = every(0), every(0)
        for level in levels:
            amplitude = nutation[i] * known[0] * level
            power = amplitude * amplitude
            near = 1 / (power + k * k + known[1 + i] * known[1 + i])
            far = 1 / (power + k * k + distance * distance)
            labeled += power * (near - far)
            slope -= 2 * k * k * power * (near * near - far * far)
        out[0, i] = out[2, i] = height * labeled
        out[1, i] = height * (labeled + slope)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuespFit(VoxelFit):
    """A `VoxelFit` of "f", the pool's share of water's protons, and "k", its exchange rate in 1/s.

    Attributes
    ----------
    b1_ut : (level,) the nominal powers.
    measured, fitted : (x, y, z, level) the exchange term in 1/s. In the steady state it is MTR_Rex over T1.
    omega_f, omega_k : (x, y, z) by the omega plot: the straight line through 1 / `measured` against 1 / ω1².
        That line holds only for block pulses, so they are NaN for shaped ones.
    omega_line : (x, y, z, level) that line, in seconds.
    model_error : (x, y, z) the share by which `f` or `k` may be off through what the closed form leaves out: the pool's
        R2, frames beside its peak, and pools at the opposite offset. The standard errors do not include it.
    """

    b1_ut: np.ndarray
    measured: np.ndarray
    fitted: np.ndarray
    omega_f: np.ndarray
    omega_k: np.ndarray
    omega_line: np.ndarray
    model_error: np.ndarray

    def fraction_at(self, k: float) -> np.ndarray:
        """(2, x, y, z): `f` and its error if the rate is `k`. Noise may take it below zero."""
        problem = self.stages[0].problem
        assert problem.weights is not None
        parameters = np.tile([0, np.log(k)], (len(problem.weights), 1))
        shape = evaluate(exchange_term, problem.x, parameters, problem.constants, problem.known) * problem.weights
        term, norm = np.nan_to_num(self.voxels.rows(self.measured)) * problem.weights, np.linalg.norm(shape, axis=1)
        noise = np.fmax(self.point_noise, np.nanmedian(self.point_noise))  # a few powers hardly show a voxel's own
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.array([self.image((shape * term).sum(1) / norm**2), noise / self.image(norm)], np.float32)


@dataclass(frozen=True)
class _Saturation:
    """`nutation` (level,) is the nominal ω1 in rad/s, and `shift` the pool's distance from water in rad/s."""

    nutation: np.ndarray
    seconds: np.ndarray
    shift: float
    duty_cycle: float
    pulse_levels: np.ndarray

    @property
    def is_block(self) -> bool:
        return is_block(self.pulse_levels)


@takes_volumes
def fit_quesp(
    z: ZSpectra,
    offset_ppm: float,
    *,
    t1_s: ArrayLike,
    b1_rel: ArrayLike = 1.0,
    sequence: PulseSequence | None = None,
    mask: ArrayLike | None = None,
) -> QuespFit:
    """Fit the growth of a pool's effect with the saturation power, in every voxel.

    Z at the offset and opposite it is each turned into R1ρ, which removes spillover and MT and allows for a saturation
    that ends before the steady state. Each frame is taken to start from M0. The frame nearest to the pool counts at its
    true distance from water and from the pool, so a single pair of offsets will do under B0 too.

    Parameters
    ----------
    z : with `larmor_mhz`, and `b1_ut` for each frame. Without `saturation_s`, the steady state is assumed.
    offset_ppm : where the pool resonates.
    t1_s : water's T1, as a number or (x, y, z).
    b1_rel : the relative B1, as a number or (x, y, z).
    sequence : gives the shape and the duty cycle of pulses, whose RMS `b1_ut` then is. By default, the scan tells.
    mask : (x, y, z); by default every voxel.

    Returns
    -------
    `maps` and `errors` (x, y, z) of "f" and "k", the `model_error`, and the omega plot's `omega_f` and `omega_k`.

    Examples
    --------
    >>> ppm, b1_ut = np.tile([1.9, -1.9], 4), np.repeat([1, 2, 3, 4], 2)
    >>> mz = ck.bloch_mcconnell(ck.load_spin_system("creatine", larmor_mhz=600), ck.block_sequence(ppm, b1_ut, 10))
    >>> tube = ck.ZSpectra(mz.reshape(1, 1, -1), ppm, larmor_mhz=600, b1_ut=b1_ut, saturation_s=10)
    >>> rate = ck.fit_quesp(tube, 1.9, t1_s=3).maps["k"]
    """
    levels = _levels(z, offset_ppm)
    saturation = _saturation(levels, offset_ppm, sequence)
    t1_map, b1_map = known_map("water_t1", t1_s, z.grid), known_map("b1_rel", b1_rel, z.grid)
    voxels = Voxels.of(z, mask).where((t1_map > 0) & (b1_map > 0) & np.isfinite(shift_map(z)))
    r1, b1 = 1 / voxels.rows(t1_map)[:, None], voxels.rows(b1_map)[:, None]
    sides = np.stack([_read(level, offset_ppm, voxels.usable) for level in levels], -1)
    (label, label_ppm), (reference, reference_ppm) = sides
    distances = label_ppm / offset_ppm, -reference_ppm / offset_ppm
    term, background, weights = _exchange_term((label, reference), distances, r1, b1, saturation)
    missed = abs((distances[0] - 1) * saturation.shift)
    known = np.column_stack([b1, missed])

    constants = np.r_[2 * saturation.shift, saturation.duty_cycle, saturation.pulse_levels]
    lower, upper = np.log([_FRACTIONS, _RATES]).T
    problem = Problem(exchange_term, saturation.nutation, lower, upper, constants, weights=weights, known=known)
    solution = problem.solve(term, _starts(term, saturation.nutation, constants))
    values = np.exp(solution.parameters)
    omega_weights = weights if saturation.is_block else np.zeros_like(weights)
    omega_f, omega_k = _omega_plot(term, omega_weights, saturation.nutation * b1, missed, saturation.duty_cycle)
    width = np.hypot(omega_k[:, None], missed)
    omega_line = (1 + np.square(width / (saturation.nutation * b1))) / (omega_f * omega_k)[:, None]
    by_widening = _error_by_widening(values[:, 1], missed.mean(1), saturation.shift / offset_ppm)
    rescaled = abs(1 - np.square(distances[0] / distances[1]))
    by_term = _error_by_term(problem, solution.parameters, term, background, rescaled, saturation.shift)
    return QuespFit(
        voxels,
        [Solved(["f", "k"], problem, solution, values, values)],
        noise=z.noise,
        rejected=np.count_nonzero(weights, axis=1) < _FEWEST_POWERS,
        b1_ut=saturation.nutation / (2 * np.pi * PROTON_MHZ_PER_T),
        measured=voxels.image(np.where(weights > 0, term, np.nan)),
        fitted=voxels.image(evaluate(exchange_term, saturation.nutation, solution.parameters, constants, known)),
        omega_f=voxels.image(omega_f),
        omega_k=voxels.image(omega_k),
        omega_line=voxels.image(omega_line / saturation.duty_cycle),
        model_error=voxels.image(np.hypot(by_widening, by_term).astype(np.float32)),
    )


def peak_near(z: ZSpectra, offset_ppm: float, mask: np.ndarray) -> float:
    """Where the mean MTR_Rex of the weaker powers peaks near an offset; the offset itself if no peak is sampled.

    Beside the peak, the line's distance would pass for a faster rate. A broad line's top leans toward water, so an
    offset that is on the top stands.
    """
    levels = _levels(z, offset_ppm)
    reach = _reach_ppm(offset_ppm)
    grid = np.linspace(offset_ppm - reach, offset_ppm + reach, _PEAK_GRID)
    if np.count_nonzero(abs(np.unique(z.offsets_ppm) - offset_ppm) <= reach) < _FEWEST_OFFSETS_FOR_A_PEAK:
        return offset_ppm
    effect = np.zeros(len(grid))
    for level in levels[: (len(levels) + 1) // 2]:
        if not is_sampled(level.offsets_ppm, np.r_[grid, -grid]).all():
            return offset_ppm
        voxels = level.usable(mask)
        shifts = np.nan_to_num(shifts_of(z, voxels))
        label, reference = (
            sample_rows(level.true_offsets_ppm, level.data[voxels], at, shifts).mean(0) for at in (grid, -grid)
        )
        effect += 1 / np.maximum(label, _LEAST_Z) - 1 / np.maximum(reference, _LEAST_Z)
    top = effect.argmax()
    if top in (0, len(grid) - 1):
        return offset_ppm
    near_top = np.maximum(effect - _TOP_OF_PEAK * effect[top], 0)  # its centroid is steadier than its highest point
    if near_top[len(grid) // 2] or not near_top.any():
        return offset_ppm
    return round(float(np.average(grid, weights=near_top)), 2)


def _levels(z: ZSpectra, offset_ppm: float) -> list[ZSpectra]:
    require_normalized(z, "QUESP")
    if z.nucleus != "1H":
        raise UnsupportedError("QUESP is for protons, whose magnetization recovers.")
    if z.larmor_mhz is None:
        raise UnsupportedError("QUESP needs the scanner's frequency: give `larmor_mhz`.")
    sides = np.array([offset_ppm, -offset_ppm])
    levels = [level for level in z.levels().values() if level.b1_ut and _is_near(level.offsets_ppm, sides)]
    powers = len({round(level.frame_table.b1_ut[0], 3) for level in levels})
    if powers < _FEWEST_POWERS or not offset_ppm:
        raise UnsupportedError(
            f"QUESP needs frames at ±{abs(offset_ppm):g} ppm for {_FEWEST_POWERS} or more known powers, not {powers}."
        )
    return levels


def _is_near(offsets_ppm: np.ndarray, at_ppm: np.ndarray) -> bool:
    return bool(abs(offsets_ppm - at_ppm[:, None]).min(1).max() <= _reach_ppm(at_ppm[0]))


def _reach_ppm(offset_ppm: float) -> float:
    return max(_LEAST_REACH_PPM, _REACH_SHARE * abs(offset_ppm))


def _read(level: ZSpectra, offset_ppm: float, voxels: np.ndarray) -> np.ndarray:
    """(side, 2, voxel): Z and its offset from water in ppm, of the frame nearest to the pool and opposite that frame.

    Interpolation would blunt the pool's peak, but serves on the other side wherever the offsets allow it.
    """
    rows = merge_repeats(level.offsets_ppm, to_casorati(level.data, voxels))[1]
    offsets, shifts = merge_repeats(level.offsets_ppm, level.true_offsets_ppm)[1], shifts_of(level, voxels)

    def nearest(to_ppm: np.ndarray | float) -> np.ndarray:
        frame = abs(offsets - (shifts + to_ppm)[:, None]).argmin(1)
        return np.array([rows[np.arange(len(rows)), frame], offsets[frame] - shifts])

    label = nearest(offset_ppm)
    opposite = rows_at(offsets, np.zeros(1), rows, shifts - label[1])[:, 0]
    return np.array([label, np.where(np.isnan(opposite), nearest(-label[1]), [opposite, -label[1]])])


def _saturation(levels: list[ZSpectra], offset_ppm: float, sequence: PulseSequence | None) -> _Saturation:
    first = levels[0]
    seconds = np.nan_to_num([level.frame_table.saturation_s[0] for level in levels], nan=np.inf)
    duty_cycle, pulse_levels = 1.0, np.ones(1)
    if sequence is None and (first.pulse_shape or is_train(seconds, first.pulses, first.pulse_s, first.duty_cycle)):
        sequence = stated_sequence(first)
    if sequence is not None:
        duty_cycle, pulse_levels = float(np.median(sequence.saturation["duty_cycle"])), np.array(sequence.pulse_levels)
    nutation = 2 * np.pi * PROTON_MHZ_PER_T * np.array([level.frame_table.b1_ut[0] for level in levels])
    return _Saturation(nutation, seconds, 2 * np.pi * offset_ppm * (first.larmor_mhz or 0), duty_cycle, pulse_levels)


def _exchange_term(
    sides: Sequence[np.ndarray],
    distances: Sequence[np.ndarray],
    r1: np.ndarray,
    b1: np.ndarray,
    saturation: _Saturation,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(row, level): the term and the background under it in 1/s, and weights that give the term the noise of Z.

    The weights are 0 where it is unknown.

    Parameters
    ----------
    sides, distances : (row, level) Z at the pool and opposite it, and how far from water, over the pool's distance.
    """
    power = np.square(saturation.nutation * b1)[..., None] * np.square(saturation.pulse_levels)
    is_known = (sides[0] > _LEAST_Z) & (sides[1] > _LEAST_Z)
    rates, slopes = [], []
    for z, distance in zip(sides, distances, strict=True):
        shift = (saturation.shift * distance)[..., None]
        cos2 = 1 - saturation.duty_cycle * np.mean(power / (power + shift**2), axis=-1)
        # A block pulse projects the magnetization on its tilted field and back; a smooth one carries it along.
        projection = cos2 if saturation.is_block else 1.0
        r1rho, slope = _r1rho(np.where(is_known, z, 1), cos2 * r1, projection, saturation.seconds)
        # What saturation adds to R1 goes with tan²θ, and so is brought to the pool's distance from water.
        rates.append((r1rho / cos2 - r1) * distance**2)
        slopes.append(distance**2 / (cos2 * slope))
    return (rates[0] - rates[1]).astype(np.float32), rates[1], np.where(is_known, 1 / np.hypot(*slopes), 0)


def _r1rho(
    z: np.ndarray, recovery: np.ndarray, start: np.ndarray | float, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve Z = (start - Zss) exp(-R t) + Zss with Zss = recovery / R for R, and give dZ/dR there.

    Z is convex in R, so Newton's steps from the steady state's solution do not stray.
    """
    rate = recovery / z
    seconds = np.minimum(seconds, 1e3 / rate)
    for _ in range(_NEWTON_STEPS):
        steady, decay = recovery / rate, np.exp(-rate * seconds)
        slope = -steady / rate * (1 - decay) - seconds * (start - steady) * decay
        step = (z - (start - steady) * decay - steady) / slope
        rate = np.maximum(rate + step, rate / 2)
        if (abs(step) < 1e-7 * rate).all():
            break
    return rate, slope


def _starts(term: np.ndarray, nutation: np.ndarray, constants: np.ndarray) -> np.ndarray:
    grid = np.log(np.column_stack([np.ones(len(_FIRST_RATES)), _FIRST_RATES]))
    known = np.tile(np.r_[1, np.zeros(len(nutation))], (len(grid), 1))
    index, fraction = best_match(term, evaluate(exchange_term, nutation, grid, constants, known))
    return np.column_stack([np.log(np.maximum(fraction, _FRACTIONS[0])), grid[index, 1]])


def _omega_plot(
    term: np.ndarray, weights: np.ndarray, nutation: np.ndarray, missed: np.ndarray, duty_cycle: float
) -> tuple[np.ndarray, np.ndarray]:
    """f and k from 1 / term = 1 / (f k) + (k / f) / ω1², with each point weighted by its precision.

    For a frame that `missed` the pool by Δ in rad/s, ω1² + Δ² stands for ω1², and the term grows by as much.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        is_used, growth = (term > 0) & (weights > 0), 1 + np.square(missed / nutation)
        term, weights = term * growth, weights / growth
        x, y = 1 / (np.square(nutation) * growth), np.where(is_used, duty_cycle / term, 0)
        share = np.where(is_used, np.square(weights * np.square(term, dtype=float)), 0)
        share /= share.sum(1, keepdims=True)
        mean_x, mean_y = (share * x).sum(1), (share * y).sum(1)
        spread = x - mean_x[:, None]
        slope = (share * spread * y).sum(1) / (share * np.square(spread)).sum(1)
        intercept = mean_y - slope * mean_x
        k = np.where((is_used.sum(1) >= _FEWEST_POWERS) & (intercept > 0), np.sqrt(slope / intercept), np.nan)
        return (1 / (intercept * k)).astype(np.float32), k.astype(np.float32)


def _error_by_widening(found_k: np.ndarray, missed: np.ndarray, per_ppm: float) -> np.ndarray:
    """(row,) for rates in 1/s, which take up k R2, and the error in the square of what the frames `missed` the pool by.

    That distance is in rad/s, of which there are so many `per_ppm`.
    """
    half_r2, error = _POOL_R2 / 2, _B0_ERROR_PPM * per_ppm
    true_k = np.sqrt(np.maximum(np.square(found_k) - error * (2 * missed + error), 0) + half_r2**2) - half_r2
    return np.log(found_k / np.maximum(true_k, 1))


def _error_by_term(
    problem: Problem, found: np.ndarray, term: np.ndarray, background: np.ndarray, rescaled: np.ndarray, shift: float
) -> np.ndarray:
    """(row,) by how much a fit moves if its `term` is as far off as it may be, in either direction.

    Parameters
    ----------
    found : (row, 2) log f and log k.
    term, background : (row, level) in 1/s, for the powers of the `problem`.
    rescaled : (row, level) the share by which the background was rescaled as water's, though it may be MT's.
    shift : the pool's distance from water in rad/s.
    """
    power, strongest = np.square(problem.x), problem.x.argmax()
    from_low_to_high = np.interp(np.log(power), np.log([power.min(), power.max()]), (-1, 1))
    of_formula = term * (_BY_POWER * from_low_to_high + _BY_TILT * power / (power + shift**2))
    # Water and MT grow with the power. What levels off is a slow pool at the opposite offset, such as NOE.
    slow_pools = np.maximum(background - background[:, [strongest]] * power / power[strongest], 0)
    of_reference = (_OF_BACKGROUND + rescaled) * background + _OF_SLOW_POOLS * slow_pools

    def moved_by(change: np.ndarray) -> np.ndarray:
        refits = np.array([problem.solve(term + sign * change, found).parameters for sign in (1, -1)])
        return abs(refits - found).max((0, 2))

    return np.hypot(moved_by(of_formula), moved_by(of_reference))
