"""The propagator of each different pulse of a program."""

import math

import numpy as np

from cestkit.numerics.jit import subroutine
from cestkit.numerics.packing import unpack
from cestkit.numerics.simd import DOUBLE_LANES, as_lanes, double_zeros
from cestkit.physics.equations import DRIVE_ROWS, load_drive, resting_generator, state_size, step_generator, turn
from cestkit.physics.matrices import SCRATCH_MATRICES, copy, exponentiate, leaf, multiply
from cestkit.physics.program import (
    FIRST_STEP,
    GROUPS,
    LEVEL,
    MT_TABLE,
    PULSES,
    SETTINGS,
    STEP_COS,
    STEP_COUNT,
    STEP_SIN,
    STEPS,
)

_INTERPOLATION_ERROR = 1e-7  # of a whole pulse
_MOST_NODES = 24
_WORK_MATRICES = 2 + SCRATCH_MATRICES + _MOST_NODES


@subroutine()
def workspace(program: np.ndarray) -> np.ndarray:
    """(matrix, n, n + 1, lane): room for the propagators of each group, and after them for making them."""
    n, matrices = state_size(unpack(program, SETTINGS)[0]), len(unpack(program, GROUPS)) + _WORK_MATRICES
    return double_zeros(matrices * n, n + 1).reshape((matrices, n, n + 1, DOUBLE_LANES))


@subroutine(inline="always")
def make_propagators(program: np.ndarray, values: np.ndarray, room: np.ndarray) -> None:
    """Fill the start of a `workspace` for one vector of values."""
    settings, mt_table = unpack(program, SETTINGS)[0], unpack(program, MT_TABLE)[0]
    groups, pulses, steps = unpack(program, GROUPS), unpack(program, PULSES), unpack(program, STEPS)
    resting = resting_generator(settings, values)
    matrices, drive_numbers = as_lanes(room), double_zeros(1, DRIVE_ROWS)[0]
    drive, work, nodes = as_lanes(drive_numbers), matrices[len(groups) :], np.empty((2, _MOST_NODES))
    generator, scratch = work[0], work[2:]
    for group in range(len(groups)):
        members = pulses[group * DOUBLE_LANES : (group + 1) * DOUBLE_LANES]
        size, reach = load_drive(settings, values, resting, members, mt_table, drive_numbers)
        first, count = int(groups[group, FIRST_STEP]), int(groups[group, STEP_COUNT])
        if count:
            _shaped(resting, drive, size, reach, steps[first : first + count + 1], nodes, work, matrices[group])
        else:
            step_generator(resting, drive, 1.0, generator)
            exponentiate(generator, size, scratch, matrices[group])


@leaf
def _shaped(
    resting: np.ndarray,
    drive: np.ndarray,
    size: float,
    reach: float,
    steps: np.ndarray,
    nodes: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """The product over the steps. A step is smooth in its amplitude, so exact ones at a few levels give all others."""
    step, spare, scratch, exact = work[0], work[1], work[2:], work[2 + SCRATCH_MATRICES :]
    count = _node_count(reach, len(steps))
    levels, weights = nodes[0, :count], nodes[1, :count]
    for node in range(count):
        levels[node] = (1 - math.cos(math.pi * node / (count - 1))) / 2
        step_generator(resting, drive, levels[node], step)
        exponentiate(step, size, scratch, exact[node])

    product = out
    copy(exact[0], 0.0, product)
    for i in range(len(product)):
        product[i, i] += 1.0
    turn(product, steps[0, STEP_COS], steps[0, STEP_SIN])
    for row in range(1, len(steps)):
        _interpolate(exact, levels, steps[row, LEVEL], weights, step)
        multiply(step, product, 1.0, spare)
        product, spare = spare, product
        turn(product, steps[row, STEP_COS], steps[row, STEP_SIN])
    copy(product, 1.0, out)


@leaf
def _node_count(reach: float, steps: int) -> int:
    """Interpolating at n Chebyshev points errs by at most 4 (reach / 4)ⁿ / n! in each step."""
    count, error = 2, 2 * (reach / 4) ** 2
    while error * steps > _INTERPOLATION_ERROR and count < _MOST_NODES:
        count += 1
        error *= reach / 4 / count
    return count + count % 2


@leaf
def _interpolate(exact: np.ndarray, levels: np.ndarray, level: float, weights: np.ndarray, out: np.ndarray) -> None:
    """The barycentric formula for an even number of Chebyshev points, which are summed in pairs."""
    count, total = len(levels), 0.0
    for node in range(count):
        distance = level - levels[node]
        weight = (1 - 2 * (node % 2)) / (distance if distance else 1e-100)
        weights[node] = weight / 2 if node in (0, count - 1) else weight
        total += weights[node]
    rows, columns = out.shape
    for node in range(0, count, 2):
        kept, first, second = 1.0 * (node > 0), weights[node] / total, weights[node + 1] / total
        for i in range(rows):
            for j in range(columns):
                out[i, j] = kept * out[i, j] + first * exact[node, i, j] + second * exact[node + 1, i, j]
