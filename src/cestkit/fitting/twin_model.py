"""The R1ρ solution of saturation transfer with prior knowledge of its parameters, as a model for the engine.

Rates are in units of water's R1, and frequencies in ppm. With θ the tilt of the effective field, x the offset from
water and w the nutation frequency (Zaiss and Bachert, doi 10.1002/nbm.2887):

    R = cos²θ + (T1 / T2) sin²θ + Σ amount w² (g - p + p (δ² + w²) / (x² + w²)) / (g w² + h² + (x - δ)²)
    Z = cos²θ (1 / R + (1 - 1 / R) exp(-R t / T1))

A pool at δ has the amount f k T1, the half-width h = k + R2 at low power, and g = 1 + R2 / k. A single kind of proton
has p = 1, which pulls its line toward water; a band of many is nearer to the plain Lorentzian of p = 0. A voxel also
holds a share of fluid, with a narrow line of its own and no pools. The sum runs from a floor to a baseline.
"""

import numpy as np

from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import every

BASELINE, FLOOR, LOG_TIME, WATER_CENTER, LOG_POWER, LOG_T1_OVER_T2, FLUID, LOG_FLUID_RATE, CUSP, FIRST_POOL = range(10)
"""The places of the parameters. The power is w². The first pool is MT."""
LOG_AMOUNT, LOG_SQUARED_WIDTH, CENTER, PER_POOL = range(4)
"""Those of each pool, which follow."""
_WIDEST_CUSP, _CUSP_RANGE = 1 / 20, np.log(6)
"""The cusp's squared width over the whole line's. Fits to the super-Lorentzian give 1 / 40 at 7 T and 1 / 80 at 3 T."""
_ALL_GONE = 50  # a higher exponent would give slow denormal numbers


@kernel(MODEL)
def with_priors(parameters: np.ndarray, x: np.ndarray, unused: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """Z at the first points, and then each parameter itself as one more point. `known` is each pool's g and p."""
    size = len(parameters)
    offsets = len(x) - size
    for column in range(size):
        for row in range(size):
            out[row, offsets + column] = every(1 if row == column else 0)
        out[size, offsets + column] = parameters[column]

    # First R and its derivatives, in the places of Z and its derivatives.
    power, t1_over_t2 = np.exp(parameters[LOG_POWER]), np.exp(parameters[LOG_T1_OVER_T2])
    for i in range(offsets):
        out[size, i], out[WATER_CENTER, i], out[LOG_POWER, i] = every(0), every(0), every(0)
    for pool in range(len(known) // 2):
        first, g, pulled = FIRST_POOL + PER_POOL * pool, known[2 * pool], known[2 * pool + 1]
        strength, center = np.exp(parameters[first + LOG_AMOUNT]) * power, parameters[first + CENTER]
        squared_width = np.exp(parameters[first + LOG_SQUARED_WIDTH])
        for i in range(offsets):
            offset = x[i] - parameters[WATER_CENTER]
            tilt = 1 / (offset * offset + power)
            pull, distance = pulled * (center * center + power) * tilt, offset - center
            line = 1 / (g * power + squared_width + distance * distance)
            rate = strength * line * (g - pulled + pull)
            out[first + LOG_AMOUNT, i] = rate
            out[first + LOG_SQUARED_WIDTH, i] = -squared_width * line * rate
            out[first + CENTER, i] = 2 * line * (strength * pulled * center * tilt + distance * rate)
            out[WATER_CENTER, i] += 2 * line * (strength * pull * offset * tilt + distance * rate)
            out[LOG_POWER, i] += rate + power * line * (strength * tilt * (pulled - pull) - g * rate)
            out[size, i] += rate

    # A super-Lorentzian line has a cusp, for which a second and narrower line of the first pool stands.
    # That pool's p does nothing to so broad a line, and so is free to choose the cusp's width.
    narrowing = _WIDEST_CUSP * np.exp(-_CUSP_RANGE * known[1])
    strength = narrowing * np.exp(parameters[FIRST_POOL + LOG_AMOUNT]) * known[0] * power
    squared_width = narrowing * np.exp(parameters[FIRST_POOL + LOG_SQUARED_WIDTH])
    for i in range(offsets):
        distance = x[i] - parameters[WATER_CENTER] - parameters[FIRST_POOL + CENTER]
        line = 1 / (known[0] * power + squared_width + distance * distance)
        rate = parameters[CUSP] * strength * line
        out[CUSP, i] = strength * line
        out[FIRST_POOL + LOG_AMOUNT, i] += rate
        out[FIRST_POOL + LOG_SQUARED_WIDTH, i] -= squared_width * line * rate
        out[FIRST_POOL + CENTER, i] += 2 * line * distance * rate
        out[WATER_CENTER, i] += 2 * line * distance * rate
        out[LOG_POWER, i] += rate * (1 - known[0] * power * line)
        out[size, i] += rate

    time, span = np.exp(parameters[LOG_TIME]), parameters[BASELINE] - parameters[FLOOR]
    fluid, fluid_rate = parameters[FLUID], np.exp(parameters[LOG_FLUID_RATE])
    for i in range(offsets):
        offset = x[i] - parameters[WATER_CENTER]
        across = power / (offset * offset + power)
        along = 1 - across
        rate = along + t1_over_t2 * across + out[size, i]
        left = np.exp(-np.minimum(rate * time, _ALL_GONE))
        in_tissue, in_fluid = (1 - left) / rate + left, 1 / (1 + fluid_rate * across)
        mixed = in_tissue + fluid * (in_fluid - in_tissue)
        of_tissue, by_fluid_rate = span * along * (1 - fluid), -span * along * fluid * in_fluid * in_fluid
        by_rate = -of_tissue * ((1 - left) / (rate * rate) + time * (1 - 1 / rate) * left)
        by_across = by_rate * (t1_over_t2 - 1) + by_fluid_rate * fluid_rate - span * mixed
        for row in range(CUSP, size):
            out[row, i] *= by_rate
        out[BASELINE, i], out[FLOOR, i] = along * mixed, 1 - along * mixed
        out[LOG_TIME, i] = -of_tissue * (rate - 1) * time * left
        out[WATER_CENTER, i] = by_rate * out[WATER_CENTER, i] + by_across * 2 * offset * across * across / power
        out[LOG_POWER, i] = by_rate * out[LOG_POWER, i] + by_across * across * along
        out[LOG_T1_OVER_T2, i] = by_rate * t1_over_t2 * across
        out[FLUID, i] = span * along * (in_fluid - in_tissue)
        out[LOG_FLUID_RATE, i] = by_fluid_rate * fluid_rate * across
        out[size, i] = parameters[FLOOR] + span * along * mixed
