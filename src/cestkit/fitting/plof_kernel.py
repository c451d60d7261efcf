"""The PLOF model for the engine. `plof_curves` has the same equations for NumPy arrays."""

import numpy as np

from cestkit.fitting.plof_curves import LEAST_RATE
from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL

_FULLY_DECAYED = 30.0
"""Beyond this exponent nothing is left of the transient, and denormal numbers would slow the kernel."""


@kernel(MODEL)
def plof(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """Z = Zss + (1 - Zss) exp(-R t) with Zss = cos²θ R1 / R, where R is a background plus a Lorentzian for each pool.

    The parameters are a shift of all offsets; the background's level, slope, water term and water width; and the
    amplitude, width and center of each pool. The constant is t. Known are R1, and B1 in ppm.
    """
    value, pools, duration = len(parameters), (len(parameters) - 5) // 3, constants[0]
    shift, level, slope, water, water_width = parameters[0], parameters[1], parameters[2], parameters[3], parameters[4]
    r1, b1_squared = known[0], known[1] * known[1]
    for i in range(len(x)):
        offset = x[i] - shift
        squared = offset * offset
        wing = 1 / (squared + water_width * water_width * 0.25)
        rate = level + slope * offset + water * wing
        rate_by_offset = slope - 2 * water * wing * wing * offset
        for pool in range(pools):
            amplitude, width, center = 3 * pool + 5, 3 * pool + 6, 3 * pool + 7
            sharpness = 2 / parameters[width]
            u = (offset - parameters[center]) * sharpness
            shape = 1 / (1 + u * u)
            flank = parameters[amplitude] * shape * shape * u * sharpness
            out[amplitude, i], out[width, i], out[center, i] = shape, flank * u, 2 * flank
            rate += parameters[amplitude] * shape
            rate_by_offset -= 2 * flank
        rate = np.maximum(rate, LEAST_RATE)
        per_rate, per_field = 1 / rate, 1 / (squared + b1_squared)
        steady = squared * per_field * r1 * per_rate
        left = np.exp(-np.minimum(rate * duration, _FULLY_DECAYED))
        by_rate = -(1 - left) * steady * per_rate - (1 - steady) * left * duration
        by_tilt = (1 - left) * r1 * per_rate * 2 * offset * b1_squared * per_field * per_field
        out[0, i] = -by_rate * rate_by_offset - by_tilt
        out[1, i], out[2, i], out[3, i] = by_rate, by_rate * offset, by_rate * wing
        out[4, i] = -by_rate * water * wing * wing * water_width * 0.5
        for index in range(5, value):
            out[index, i] = out[index, i] * by_rate
        out[value, i] = steady + (1 - steady) * left
