"""The PLOF model for the engine."""

import numpy as np

from cestkit.fitting.lines import line_derivatives  # as it is shared with kernels there
from cestkit.fitting.plof_curves import LEAST_RATE, background_rate
from cestkit.numerics.jit import kernel, shared_with_kernels
from cestkit.numerics.levenberg import MODEL
from cestkit.physics.r1rho import alignment, saturated_z

shared_with_kernels(background_rate, alignment, saturated_z)


@kernel(MODEL)
def plof(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """Z = Zss + (1 - Zss) exp(-R t) with Zss = cos²θ R1 / R, where R is a background plus a Lorentzian for each pool.

    The parameters are a shift of all offsets; the background's level, slope, water term and water width; and the
    amplitude, width and center of each pool. The constant is t. Known are R1, and B1 in ppm.
    """
    value, pools, duration = len(parameters), (len(parameters) - 5) // 3, constants[0]
    shift, level, slope, water, water_width = parameters[0], parameters[1], parameters[2], parameters[3], parameters[4]
    r1, b1 = known[0], known[1]
    for i in range(len(x)):
        offset = x[i] - shift
        rate, wing = background_rate(offset, level, slope, water, water_width)
        rate_by_offset = slope - 2 * water * wing * wing * offset
        for pool in range(pools):
            amplitude, width, center = 3 * pool + 5, 3 * pool + 6, 3 * pool + 7
            peak = parameters[amplitude]
            shape, by_width, by_center = line_derivatives(offset, peak, parameters[width], parameters[center], 0.0)
            out[amplitude, i], out[width, i], out[center, i] = shape, by_width, by_center
            rate += peak * shape
            rate_by_offset -= by_center
        rate, along = np.maximum(rate, LEAST_RATE), alignment(offset, b1)
        out[value, i], steady, left = saturated_z(along, r1, rate, duration, 1)
        by_rate = -(1 - left) * steady / rate - (1 - steady) * left * duration
        by_tilt = (1 - left) * r1 / rate * 2 * offset * (1 - along) / (offset * offset + b1 * b1)
        out[0, i] = -by_rate * rate_by_offset - by_tilt
        out[1, i], out[2, i], out[3, i] = by_rate, by_rate * offset, by_rate * wing
        out[4, i] = -by_rate * water * wing * wing * water_width * 0.5
        for index in range(5, value):
            out[index, i] = out[index, i] * by_rate
