"""The Bloch-McConnell equations, as the generator A of d[M; 1]/dt = A [M; 1].

M is x, y and z of each pool, water first, and then z alone of a semisolid pool. In the frame of a pulse along x,

    dx/dt = -x / T2 - δ y + exchange
    dy/dt = -y / T2 + δ x - ω1 z + exchange
    dz/dt = (f - z) / T1 + ω1 y + exchange

with δ the pool's frequency minus the pulse's. A pool loses k of each component to water, and water f k to the pool.

Water that is not along the effective field rings about it, for seconds where T2 is long. In a real voxel, a spread of
1 Hz or 1 % in the fields ends that much sooner. A dephased system stands for this by a faster decay of that part alone,
which leaves R1ρ and the steady state as they are.
"""

import numpy as np

from cestkit.numerics.jit import subroutine
from cestkit.numerics.simd import DOUBLE_LANES
from cestkit.physics.matrices import leaf
from cestkit.physics.mt_line import line_value
from cestkit.physics.program import (
    AMPLITUDE,
    DEPHASED,
    FREQUENCY,
    FULL_POOLS,
    HAS_MT,
    MT_LINE,
    ONE_PPM,
    RECOVERS,
    STEP_S,
)
from cestkit.physics.spin_system import FIELDS, QUANTITIES

B0, B1 = FIELDS.index("b0_ppm"), FIELDS.index("b1_rel")
F, K, DW, T1, T2 = (QUANTITIES.index(name) for name in ("f", "k", "dw", "t1", "t2"))
_FIELD_COUNT, _QUANTITY_COUNT = len(FIELDS), len(QUANTITIES)
WATER_Z = 2
_DEPHASING_RATE, _SHORTEST_DEPHASING_S = 10.0, 0.04  # shorter pulses are meant to ring, as in WASABI

# The rows of a group's drive, a step's length; rates times that length; the tilt of water's effective field.
DRIVE_ROWS = 7
SECONDS, TURN, FLIP, MT_LOSS, DEPHASING, TILT_COS, TILT_SIN = range(DRIVE_ROWS)


@leaf
def state_size(settings: np.ndarray) -> int:
    return int(3 * settings[FULL_POOLS] + settings[HAS_MT])


@subroutine("float64(float64[::1], int64, int64)")
def of_pool(values: np.ndarray, pool: int, quantity: int) -> float:
    return values[_FIELD_COUNT + _QUANTITY_COUNT * pool + quantity]


@leaf
def z_row(settings: np.ndarray, pool: int) -> int:
    """Where a pool's z component is in M."""
    return 3 * pool + 2 if pool < settings[FULL_POOLS] else 3 * pool


@subroutine()
def resting_generator(settings: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n, n + 1): the generator without a pulse, in the frame of the scanner's frequency."""
    n = state_size(settings)
    generator = np.zeros((n, n + 1))
    for pool in range(int(settings[FULL_POOLS] + settings[HAS_MT])):
        f, k, z = of_pool(values, pool, F), of_pool(values, pool, K), z_row(settings, pool)
        generator[z, z] -= 1 / of_pool(values, pool, T1)
        generator[z, n] = settings[RECOVERS] * f / of_pool(values, pool, T1)
        components = 1
        if pool < settings[FULL_POOLS]:
            x, y, components = z - 2, z - 1, 3
            generator[x, x] = generator[y, y] = -1 / of_pool(values, pool, T2)
            generator[y, x] = (of_pool(values, pool, DW) + values[B0]) * settings[ONE_PPM]
            generator[x, y] = -generator[y, x]
        if pool == 0:
            continue
        for back in range(components):
            own, water = z - back, WATER_Z - back
            generator[own, own] -= k
            generator[water, own] += k
            generator[water, water] -= f * k
            generator[own, water] += f * k
    return generator


@leaf
def load_drive(
    settings: np.ndarray,
    values: np.ndarray,
    resting: np.ndarray,
    pulses: np.ndarray,
    mt_table: np.ndarray,
    drive: np.ndarray,
) -> tuple[float, float]:
    """Fill `drive` (row, lane) for a group's pulses.

    Returns bounds on the eigenvalues of one step's generator, and on the part of them that the amplitude makes.
    """
    n, full_pools = len(resting), int(settings[FULL_POOLS])
    fastest_decay = 0.0
    for row in range(n):
        fastest_decay = max(fastest_decay, -resting[row, row])
    fastest_decay -= resting[WATER_Z, WATER_Z]
    size = reach = 0.0
    for lane in range(DOUBLE_LANES):
        frequency, seconds = pulses[lane, FREQUENCY], pulses[lane, STEP_S]
        nutation, saturation = pulses[lane, AMPLITUDE] * values[B1], 0.0
        if settings[HAS_MT] and nutation:
            detuning = frequency - (of_pool(values, full_pools, DW) + values[B0]) * settings[ONE_PPM]
            t2 = of_pool(values, full_pools, T2)
            saturation = nutation**2 * line_value(int(settings[MT_LINE]), detuning, t2, settings[ONE_PPM], mt_table)
        farthest = 0.0
        for pool in range(full_pools):
            farthest = max(farthest, abs(resting[3 * pool + 1, 3 * pool] - frequency))
        drive[SECONDS, lane], drive[TURN, lane] = seconds, frequency * seconds
        drive[FLIP, lane], drive[MT_LOSS, lane] = nutation * seconds, saturation * seconds
        dephasing = 0.0
        if settings[DEPHASED] and nutation and seconds >= _SHORTEST_DEPHASING_S:
            dephasing, of_water = _DEPHASING_RATE, resting[1, 0] - frequency
            field = np.sqrt(of_water**2 + nutation**2)
            drive[TILT_COS, lane], drive[TILT_SIN, lane] = of_water / field, nutation / field
        drive[DEPHASING, lane] = dephasing * seconds
        size = max(size, seconds * np.sqrt(farthest**2 + nutation**2 + (fastest_decay + saturation + dephasing) ** 2))
        reach = max(reach, seconds * (nutation + 2 * saturation))
    return size, reach


@leaf
def step_generator(resting: np.ndarray, drive: np.ndarray, level: float, out: np.ndarray) -> None:
    """The generator times the length of a step, at `level` times each lane's amplitude."""
    n = len(resting)
    seconds = drive[SECONDS]
    for i in range(n):
        for j in range(n + 1):
            out[i, j] = resting[i, j] * seconds
    for x in range(0, n - 2, 3):
        y, z = x + 1, x + 2
        out[y, x] -= drive[TURN]
        out[x, y] += drive[TURN]
        out[y, z], out[z, y] = -level * drive[FLIP], level * drive[FLIP]
    if n % 3:
        out[n - 1, n - 1] -= level * level * drive[MT_LOSS]
    dephasing, cos, sin = drive[DEPHASING], drive[TILT_COS], drive[TILT_SIN]
    out[0, 0] -= dephasing * cos * cos
    out[1, 1] -= dephasing
    out[2, 2] -= dephasing * sin * sin
    out[0, 2] = out[2, 0] = dephasing * sin * cos


@leaf
def turn(matrix: np.ndarray, cos: float, sin: float) -> None:
    """Express each column, a magnetization, in a frame that is ahead by an angle."""
    if sin == 0 and cos == 1:
        return
    for x in range(0, len(matrix) - 2, 3):
        for j in range(matrix.shape[1]):
            along, across = matrix[x, j], matrix[x + 1, j]
            matrix[x, j], matrix[x + 1, j] = cos * along + sin * across, cos * across - sin * along
