"""The exchange term of R1ρ as a function of the saturation power (Zaiss et al. 2018, doi 10.1002/mrm.26813)."""

import numpy as np

from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import every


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
