"""The pools of a simulated tissue, and their spectra by the R1ρ solution."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from cestkit.physics.r1rho import alignment, exchange_rate_term, saturated_z
from cestkit.physics.spin_system import WATER, Pool, SpinSystem

_SOLUTE_T1_S = 1e6  # the R1ρ solution has no term for their own recovery


@dataclass(frozen=True)
class Solute:
    """A pool at `shift_ppm` that exchanges with water at `exchange_hz` and has its own `r2_hz`."""

    shift_ppm: float
    exchange_hz: float
    r2_hz: float


def spin_system(solutes: Mapping[str, Solute], larmor_mhz: float) -> SpinSystem:
    """The same pools for the full equations. The last is semisolid; their sizes and water's times are to be varied."""
    pools = {
        name: Pool(t1=_SOLUTE_T1_S, t2=1 / one.r2_hz, f=0, k=one.exchange_hz, dw=one.shift_ppm)
        for name, one in solutes.items()
    }
    return SpinSystem(
        pools={WATER: Pool(t1=1, t2=1)} | pools, mt_line="lorentzian", larmor_mhz=larmor_mhz, dephased=True
    )


def z_spectrum(
    offsets_hz: np.ndarray,
    nutation_hz: np.ndarray,
    r1_hz: np.ndarray,
    r2_hz: np.ndarray,
    solutes: Iterable[tuple[Solute, np.ndarray]],
    larmor_mhz: float,
    duration_s: float,
) -> np.ndarray:
    """Z after a block pulse. Arrays broadcast; each solute comes with its protons as a fraction of water's."""
    nutation, offset = 2 * np.pi * nutation_hz, 2 * np.pi * offsets_hz
    along = alignment(offset, nutation)
    rate = r1_hz * along + r2_hz * (1 - along)
    for solute, fraction in solutes:
        shift = 2 * np.pi * solute.shift_ppm * larmor_mhz
        rate += exchange_rate_term(offset, nutation, along, shift, fraction, solute.exchange_hz, solute.r2_hz)
    return saturated_z(along, r1_hz, rate, duration_s, start=along)[0]
