"""The R1ρ solution of the Bloch-McConnell equations (Zaiss and Bachert, doi 10.1002/nbm.2887).

It serves the fits' kernels, NumPy arrays and the viewer's formulas alike, and needs no Numba. Rates are in 1/s.
"""

from typing import Any

import numpy as np

_FULLY_DECAYED = 30.0
"""Beyond this exponent nothing is left of the transient, and denormal numbers would slow a kernel."""


def alignment(offset: Any, nutation: Any) -> Any:
    """cos² of the effective field's tilt from z, for an offset and a pulse amplitude in one unit."""
    return offset * offset / (offset * offset + nutation * nutation)


def exchange_rate_term(offset: Any, nutation: Any, along: Any, shift: Any, fraction: Any, k: Any, r2: Any) -> Any:
    """What a pool at `shift` with its own `r2` adds to R1ρ. Frequencies are in rad/s, and `along` is `alignment`."""
    power, decay = nutation * nutation, k + r2
    height = k * (1 - along) * (shift * shift + r2 * decay) + r2 * power
    return fraction * height / (power * decay / k + decay * decay + (offset - shift) * (offset - shift))


def saturated_z(along: Any, r1: Any, r1rho: Any, seconds: Any, start: Any) -> tuple[Any, Any, Any]:
    """Z after a block pulse with this `alignment`; its steady state; and the share of the way there that is left."""
    steady = along * r1 / r1rho
    left = np.exp(-np.minimum(r1rho * seconds, _FULLY_DECAYED))
    return steady + (start - steady) * left, steady, left
