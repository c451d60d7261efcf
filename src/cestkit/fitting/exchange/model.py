"""The Bloch-McConnell equations as a model of the fitting engine, with derivatives by finite differences."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cestkit.data.progress import Progress, silent
from cestkit.fitting.exchange.parameters import FreeParameters
from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.least_squares import Problem
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.packing import pack, unpack
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.numerics.simd import LANES, as_numbers
from cestkit.physics.options import Signal
from cestkit.physics.playing import play
from cestkit.physics.program import compile_program
from cestkit.physics.propagators import workspace
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.spin_system import SpinSystem

UNITY = -1
"""In place of a readout: a point that is 1 times the factor, as M0 over itself is."""
_LOG_STEP, _PPM_STEP = 1e-5, 1e-6  # rounding leaves about 1e-11 in a signal
_FACTOR_BOUNDS = (0.5, 1.5)
_ROWS_PER_TASK = 16
# The tables of the constants, and the columns of that of the free parameters.
_PROGRAM, _VALUES, _FREE, _KNOWN, _TIES, _READOUTS, _M0, _SWITCHES = range(8)
_PLACE, _IS_LOG, _USUAL = range(3)


@dataclass(frozen=True, eq=False)
class Comparison:
    """How the simulated readouts are compared with the data.

    Attributes
    ----------
    readouts : (point,) the readout of each point, or `UNITY`.
    m0_readouts : the signal is divided by their mean, if there are any.
    references : (point,) a readout that divides the point in their place, or `UNITY`.
    magnitude : whether the data have lost their sign.
    unit_rms : whether curves and data are scaled to a root mean square of 1.
    """

    readouts: np.ndarray
    m0_readouts: tuple[int, ...]
    references: np.ndarray
    magnitude: bool
    unit_rms: bool

    @property
    def has_factor(self) -> bool:
        """Whether a factor on the whole curve is fitted too."""
        return bool(self.unit_rms or UNITY in self.readouts)


@dataclass(frozen=True, eq=False, repr=False)
class Equations:
    """The exact model of a scan's rows.

    Attributes
    ----------
    known_names, known : the parameters that each row brings, and their values (row, k). A shift that is also `free` is
        fitted as a correction to the known one.
    """

    system: SpinSystem
    sequence: PulseSequence
    signal: Signal
    comparison: Comparison
    free: FreeParameters
    known_names: tuple[str, ...]
    known: np.ndarray

    def of_rows(self, rows: np.ndarray) -> "Equations":
        return replace(self, known=self.known[rows])

    def with_dephasing(self, dephased: bool) -> "Equations":
        return replace(self, system=replace(self.system, dephased=dephased))

    @cached_property
    def problem(self) -> Problem:
        lower, upper, points = self.free.lower, self.free.upper, self.comparison.readouts
        if self.comparison.has_factor:
            lower, upper = np.r_[lower, _FACTOR_BOUNDS[0]], np.r_[upper, _FACTOR_BOUNDS[1]]
        return Problem(exchange, points, lower, upper, self._constants, known=self.known, rows_per_task=_ROWS_PER_TASK)

    def curves(self, fitted: np.ndarray, progress: Progress = silent) -> np.ndarray:
        """(row, point) without the factor, for fitted numbers (row, parameter)."""
        constants, fitted = self._constants, np.ascontiguousarray(fitted, float)
        tasks = chunks(len(fitted), _ROWS_PER_TASK)
        return np.concatenate(parallel_map(lambda at: _curves(constants, fitted[at], self.known[at]), tasks, progress))

    @property
    def is_correction(self) -> np.ndarray:
        """(parameter,): which of the free ones are added to a known value."""
        return np.array([self.system.named(name) in self.known_names for name in self.free.names])

    def inputs(self, fitted: np.ndarray) -> np.ndarray:
        """(row, input): all that a row's curve depends on. The free parameters come first, with any known part."""
        columns = dict(zip(map(self.system.named, self.free.names), fitted.T.astype(float), strict=False))
        for name, values in zip(self.known_names, self.known.T, strict=True):
            is_time = name.endswith(("_t1", "_t2"))
            columns[name] = columns.get(name, 0) + (np.log(values) if is_time else values)
        return np.column_stack(list(columns.values()))

    @cached_property
    def _constants(self) -> np.ndarray:
        """Doubles, which pass through the engine as pairs of singles."""
        system, comparison = self.system, self.comparison
        varied = {*map(system.named, self.free.names), *self.known_names}
        ties = [
            (system.index(f"{line}_f"), system.index(f"{first}_f"), system.pools[line].f / system.pools[first].f)
            for first, further in system.further_lines.items()
            for line in further
            if f"{line}_f" not in varied and system.pools[first].f
        ]
        return pack(
            compile_program(system, self.sequence, self.signal),
            system.vector,
            np.column_stack([list(map(system.index, self.free.names)), self.free.is_log, self.free.usual_fraction]),
            list(map(system.index, self.known_names)),
            np.reshape(ties, (-1, 3)),
            [comparison.readouts, comparison.references],
            comparison.m0_readouts,
            (len(self.sequence), comparison.magnitude, comparison.unit_rms),
        ).view(np.float32)


@subroutine()
def _curve(packed: np.ndarray, values: np.ndarray, room: np.ndarray, signals: np.ndarray, out: np.ndarray) -> None:
    readouts, references = unpack(packed, _READOUTS)[0], unpack(packed, _READOUTS)[1]
    m0_readouts = unpack(packed, _M0)[0]
    _, magnitude, unit_rms = unpack(packed, _SWITCHES)[0]
    play(unpack(packed, _PROGRAM)[0], values, room, signals)
    m0 = 0.0 if len(m0_readouts) else 1.0
    for readout in m0_readouts:
        m0 += signals[int(readout)] / len(m0_readouts)
    squares = 0.0
    for i in range(len(out)):
        divisor = m0 if references[i] == UNITY else signals[int(references[i])]
        value = 1.0 if readouts[i] == UNITY else signals[int(readouts[i])] / divisor
        out[i] = abs(value) if magnitude else value
        squares += value * value
    if unit_rms:
        for i in range(len(out)):
            out[i] /= math.sqrt(squares / len(out))


@subroutine()
def _values(packed: np.ndarray, fitted: np.ndarray, given: np.ndarray) -> np.ndarray:
    values, free, known = unpack(packed, _VALUES)[0].copy(), unpack(packed, _FREE), unpack(packed, _KNOWN)[0]
    for k in range(len(known)):
        values[int(known[k])] = given[k]
    for a in range(len(free)):
        place = int(free[a, _PLACE])
        if free[a, _IS_LOG]:
            values[place] = math.exp(fitted[a])
        elif free[a, _USUAL]:
            values[place] = free[a, _USUAL] * math.sinh(fitted[a])
        elif (known == place).any():
            values[place] += fitted[a]
        else:
            values[place] = fitted[a]
    for place, leader, ratio in unpack(packed, _TIES):
        values[int(place)] = ratio * values[int(leader)]
    return values


@kernel()
def _curves(constants: np.ndarray, fitted: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(row, point) without derivatives or factor, for the parameters (row, parameter) and known values (row, k)."""
    packed = constants.view(np.float64)
    room, signals = workspace(unpack(packed, _PROGRAM)[0]), np.empty(int(unpack(packed, _SWITCHES)[0, 0]))
    out = np.empty((len(fitted), unpack(packed, _READOUTS).shape[1]))
    for row in range(len(fitted)):
        _curve(packed, _values(packed, fitted[row], given[row]), room, signals, out[row])
    return out


@kernel(MODEL)
def exchange(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """The parameters are the free ones of `Equations`, and may end with a factor on the whole curve.

    The simulator has its own lanes, which hold pulses, so the engine's are taken one by one.
    """
    packed = constants.view(np.float64)
    free, size = unpack(packed, _FREE), len(parameters)
    room, signals = workspace(unpack(packed, _PROGRAM)[0]), np.empty(int(unpack(packed, _SWITCHES)[0, 0]))
    curve, moved = np.empty(len(x)), np.empty(len(x))
    all_fitted, all_given, rows = as_numbers(parameters), as_numbers(known), as_numbers(out)
    for lane in range(LANES):
        if np.isnan(all_fitted[0, lane]):
            continue
        fitted, given = all_fitted[:, lane].astype(np.float64), all_given[:, lane].astype(np.float64)
        factor = fitted[-1] if size > len(free) else 1.0
        _curve(packed, _values(packed, fitted, given), room, signals, curve)
        for i in range(len(x)):
            rows[size - 1, i, lane], rows[size, i, lane] = curve[i], factor * curve[i]
        for a in range(len(free)):
            step = _LOG_STEP if free[a, _IS_LOG] or free[a, _USUAL] else _PPM_STEP
            fitted[a] += step
            _curve(packed, _values(packed, fitted, given), room, signals, moved)
            fitted[a] -= step
            for i in range(len(x)):
                rows[a, i, lane] = factor * (moved[i] - curve[i]) / step
