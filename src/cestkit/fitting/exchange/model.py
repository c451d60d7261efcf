"""The Bloch-McConnell equations as a model of the fitting engine, with derivatives by finite differences."""

import math
from dataclasses import dataclass

import numpy as np

from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import LANES, as_numbers
from cestkit.physics.packing import pack, unpack
from cestkit.physics.playing import play
from cestkit.physics.propagators import workspace

UNITY = -1
"""In place of a readout: a point that is 1 times the factor, as M0 over itself is."""
_LOG_STEP, _PPM_STEP = 1e-5, 1e-6  # rounding leaves about 1e-11 in a signal
_PROGRAM, _VALUES, _FREE, _KNOWN, _READOUTS, _M0, _SWITCHES = range(7)


@dataclass(frozen=True, eq=False)
class Comparison:
    """How the simulated readouts are compared with the data.

    Attributes
    ----------
    readouts : (point,) the readout of each point, or `UNITY`.
    m0_readouts : the signal is divided by their mean, if there are any.
    magnitude : whether the data have lost their sign.
    unit_rms : whether curves and data are scaled to a root mean square of 1.
    """

    readouts: np.ndarray
    m0_readouts: tuple[int, ...]
    magnitude: bool
    unit_rms: bool


def model_constants(
    program: np.ndarray,
    values: np.ndarray,
    free: list[tuple[int, bool]],
    known: list[int],
    readout_count: int,
    comparison: Comparison,
) -> np.ndarray:
    """The constants of `exchange`: doubles, which pass through the engine as pairs of singles.

    `free` has each parameter's place in `values` and whether its logarithm is fitted, and `known` the places of the
    values that each voxel brings. A shift that is both is fitted as a correction to the known one.
    """
    switches = readout_count, comparison.magnitude, comparison.unit_rms
    return pack(program, values, free, known, comparison.readouts, comparison.m0_readouts, switches).view(np.float32)


@subroutine()
def _curve(packed: np.ndarray, values: np.ndarray, room: np.ndarray, signals: np.ndarray, out: np.ndarray) -> None:
    readouts, m0_readouts = unpack(packed, _READOUTS)[0], unpack(packed, _M0)[0]
    _, magnitude, unit_rms = unpack(packed, _SWITCHES)[0]
    play(unpack(packed, _PROGRAM)[0], values, room, signals)
    m0 = 0.0 if len(m0_readouts) else 1.0
    for readout in m0_readouts:
        m0 += signals[int(readout)] / len(m0_readouts)
    squares = 0.0
    for i in range(len(out)):
        value = 1.0 if readouts[i] == UNITY else signals[int(readouts[i])] / m0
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
        place = int(free[a, 0])
        if free[a, 1]:
            values[place] = math.exp(fitted[a])
        elif (known == place).any():
            values[place] += fitted[a]
        else:
            values[place] = fitted[a]
    return values


@kernel()
def curves(constants: np.ndarray, fitted: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(row, point) without derivatives or factor, for the parameters (row, parameter) and known values (row, k)."""
    packed = constants.view(np.float64)
    room, signals = workspace(unpack(packed, _PROGRAM)[0]), np.empty(int(unpack(packed, _SWITCHES)[0, 0]))
    out = np.empty((len(fitted), unpack(packed, _READOUTS).shape[1]))
    for row in range(len(fitted)):
        _curve(packed, _values(packed, fitted[row], given[row]), room, signals, out[row])
    return out


@kernel(MODEL)
def exchange(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """The parameters are the free ones of `model_constants`, and may end with a factor on the whole curve.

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
            step = _LOG_STEP if free[a, 1] else _PPM_STEP
            fitted[a] += step
            _curve(packed, _values(packed, fitted, given), room, signals, moved)
            fitted[a] -= step
            for i in range(len(x)):
                rows[a, i, lane] = factor * (moved[i] - curve[i]) / step
