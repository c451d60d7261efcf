"""Playing a program on the magnetization. Simulations and fits both come here."""

import math

import numpy as np
from numba import types

from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.packing import unpack
from cestkit.numerics.simd import DOUBLE_LANES
from cestkit.physics.equations import WATER_Z, F, of_pool, state_size, turn, z_row
from cestkit.physics.matrices import leaf
from cestkit.physics.program import (
    ACTIONS,
    FULL_POOLS,
    HAS_MT,
    KIND,
    RESETS,
    SCALE,
    SETTINGS,
    TRANSVERSE,
    TURN_COS,
    TURN_SIN,
    WHICH_PULSE,
)
from cestkit.physics.propagators import make_propagators, workspace
from cestkit.physics.sequence import PULSE, RELAX, SPOIL


@subroutine(inline="always")
def play(program: np.ndarray, values: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (readout,) with water's signal for one vector of values. `room` is a `workspace`."""
    make_propagators(program, values, room)
    settings = unpack(program, SETTINGS)[0]
    states = np.zeros((3, state_size(settings), 1))
    for pool in range(int(settings[FULL_POOLS] + settings[HAS_MT])):
        states[0, z_row(settings, pool), 0] = of_pool(values, pool, F)
    _follow(unpack(program, ACTIONS), settings, room, states, out)


@kernel(types.float64[:, ::1](types.float64[::1], types.float64[:, ::1], types.int64))
def play_each(program: np.ndarray, variants: np.ndarray, readouts: int) -> np.ndarray:
    """(variant, readout) for a vector of values in each row of `variants`."""
    room, out = workspace(program), np.empty((len(variants), readouts))
    for variant in range(len(variants)):
        play(program, variants[variant], room, out[variant])
    return out


@leaf
def _follow(actions: np.ndarray, settings: np.ndarray, room: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    equilibrium, state, spare = states[0], states[1], states[2]
    n, readout = len(state), 0
    _scaled(equilibrium, settings[SCALE], state)
    for action in range(len(actions)):
        kind = actions[action, KIND]
        if kind == PULSE:
            turn(state, actions[action, TURN_COS], actions[action, TURN_SIN])
            group, lane = divmod(np.uint64(actions[action, WHICH_PULSE]), np.uint64(DOUBLE_LANES))
            for i in range(n):
                total = room[group, i, n, lane]
                for k in range(n):
                    total += room[group, i, k, lane] * state[k, 0]
                spare[i, 0] = total
            state, spare = spare, state
        elif kind == SPOIL:
            turn(state, 0.0, 0.0)
        elif kind == RELAX:
            _scaled(equilibrium, 1.0, state)
        else:
            out[readout] = math.hypot(state[0, 0], state[1, 0]) if settings[TRANSVERSE] else state[WATER_Z, 0]
            readout += 1
            if settings[RESETS]:
                _scaled(equilibrium, settings[SCALE], state)


@leaf
def _scaled(state: np.ndarray, factor: float, out: np.ndarray) -> None:
    for i in range(len(state)):
        out[i, 0] = factor * state[i, 0]
