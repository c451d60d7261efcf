"""Water and the pools that exchange with it, and the names of their parameters."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.errors import CestError

WATER, MT = "water", "mt"
LineShape = Literal["lorentzian", "superlorentzian", "none"]
WATER_PROTONS_MM = 111_000.0
MAX_POOLS = 32

FIELDS = ("b0_ppm", "b1_rel")
QUANTITIES = ("f", "k", "dw", "t1", "t2")
"""A vector of values holds `FIELDS`, and then these for each pool."""

LIMITS = {  # beyond these, a value is in another unit, or the equations lose their digits
    "b0_ppm": (-1e4, 1e4),
    "b1_rel": (0.0, 5.0),
    "f": (0.0, 10.0),
    "k": (0.0, 1e8),
    "dw": (-1e4, 1e4),
    "t1": (1e-4, 1e9),
    "t2": (1e-7, 1e9),
}


@dataclass(frozen=True, kw_only=True)
class Pool:
    """One kind of spins.

    Attributes
    ----------
    t1, t2 : relaxation times in seconds.
    f : its spins as a fraction of water's.
    k : its rate of exchange to water, in 1/s.
    dw : its chemical shift from water, in ppm.
    protons : exchanging protons a molecule, which turns `f` into a concentration.

    Examples
    --------
    >>> amide = ck.Pool(t1=1.0, t2=0.02, f=0.001, k=30, dw=3.5)
    """

    t1: float
    t2: float
    f: float = 1.0
    k: float = 0.0
    dw: float = 0.0
    protons: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class SpinSystem:
    """Pools that exchange with water, in a scanner. For xenon, the pool `water` is the free gas in solution.

    Attributes
    ----------
    pools : by name, with `water` first.
    mt_line : if given, the last pool is semisolid: it has only a z component, saturated through this line.
    larmor_mhz : the scanner's frequency. If None, the sequence or the scan gives it.
    hz_per_ut : the gyromagnetic ratio over 2π.
    b0_ppm : moves every pool, so that the water dip lies at this offset.
    b1_rel : multiplies every pulse.
    reset : whether each readout sets the magnetization back to `scale` times equilibrium, where it also starts.
    hyperpolarized : whether the magnetization decays to zero, not to where it started.
    dephased : whether water stops ringing during a long block pulse, as in a voxel whose fields are uneven.
    water_protons_mm : the concentration of the spins of `water`.
    notes : what its file asks for that is not modeled, as sentences for the user.

    Examples
    --------
    >>> system = ck.SpinSystem(pools={"water": ck.Pool(t1=1.5, t2=0.07)}, larmor_mhz=298)
    """

    pools: Mapping[str, Pool] = field(hash=False)
    mt_line: LineShape | None = None
    larmor_mhz: float | None = None
    hz_per_ut: float = PROTON_MHZ_PER_T
    b0_ppm: float = 0.0
    b1_rel: float = 1.0
    reset: bool = True
    scale: float = 1.0
    hyperpolarized: bool = False
    dephased: bool = False
    water_protons_mm: float = WATER_PROTONS_MM
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if next(iter(self.pools), None) != WATER:
            raise CestError(f"The first pool must be {WATER}.")
        if len(self.pools) > MAX_POOLS:
            raise CestError(f"There are {len(self.pools)} pools; the limit is {MAX_POOLS}.")
        if self.mt_line and len(self.pools) < 2:
            raise CestError("An MT line needs a pool besides water.")
        for name, value in self.parameters.items():
            check_values(name, value)
        positive: dict[str, tuple[float | None, float]] = {
            "larmor_mhz": (self.larmor_mhz, 2000),
            "hz_per_ut": (self.hz_per_ut, 50),
            "water_protons_mm": (self.water_protons_mm, 1e6),
        }
        positive |= {f"protons of {name}": (pool.protons, 1e6) for name, pool in self.pools.items()}
        for name, (number, most) in positive.items():
            if number is not None and not 0 < number <= most:
                raise CestError(f"{name} must be above 0 and at most {most:g}, not {number:g}: check its unit.")
        if not abs(self.scale) <= 1:
            raise CestError(f"scale must lie between -1 and 1, not {self.scale:g}.")

    def __repr__(self) -> str:
        frequency = f" at {self.larmor_mhz:.6g} MHz" if self.larmor_mhz else ""
        return f"<SpinSystem of {', '.join(self.pools)}{frequency}>"

    @property
    def parameters(self) -> dict[str, float]:
        """All that can be varied or fitted: `b0_ppm`, `b1_rel`, and POOL_f, _k, _dw, _t1 and _t2."""
        of_water_by_definition = {f"{WATER}_{quantity}" for quantity in ("f", "k", "dw")}
        return {name: value for name, value in self._all_values().items() if name not in of_water_by_definition}

    @property
    def solutes(self) -> list[str]:
        """The pools other than water and the semisolid one."""
        return list(self.pools)[1 : -1 if self.mt_line else None]

    @property
    def further_lines(self) -> dict[str, list[str]]:
        """For each substance, its other pools. Those that are named like pcr and pcr_2 are lines of one substance."""
        lines: dict[str, list[str]] = {}
        for pool in list(self.pools)[1:]:
            if (first := re.sub(r"_\d+$", "", pool)) in lines:
                lines[first].append(pool)
            else:
                lines[pool] = []
        return lines

    def _all_values(self) -> dict[str, float]:
        pools = self.pools.items()
        of_pools = {f"{name}_{quantity}": getattr(pool, quantity) for name, pool in pools for quantity in QUANTITIES}
        return {name: getattr(self, name) for name in FIELDS} | of_pools

    @property
    def vector(self) -> np.ndarray:
        """The values in the order that the kernels take."""
        return np.array(list(self._all_values().values()), float)

    def named(self, parameter: str) -> str:
        """A parameter's name as this system spells it."""
        name = next((own for own in self.parameters if own.lower() == parameter.strip().lower()), None)
        if name is None:
            raise CestError(
                f"There is no parameter {parameter[:60]}: there are b0_ppm, b1_rel, water_t1, water_t2, and "
                f"POOL_f, _k, _dw, _t1 and _t2 for the pools {', '.join(list(self.pools)[1:]) or '(none)'}."
            )
        return name

    def index(self, parameter: str) -> int:
        """A parameter's place in `vector`."""
        return list(self._all_values()).index(self.named(parameter))

    def with_values(self, **values: float) -> "SpinSystem":
        """This system with other values of parameters, as in ``with_values(water_t1=2.8, amine_k=300)``."""
        pools, fields = dict(self.pools), {name: getattr(self, name) for name in FIELDS}
        for parameter, value in values.items():
            name = self.named(parameter)
            if name in FIELDS:
                fields[name] = float(value)
            else:
                pool, quantity = name.rsplit("_", 1)
                pools[pool] = replace(pools[pool], **{quantity: float(value)})
        return replace(self, pools=pools, **fields)

    def mm_per_fraction(self, pool: str) -> float | None:
        """The factor from a pool's `f` to the concentration of its molecules in mM, if its protons are given."""
        protons = self.pools[pool].protons
        return None if protons is None else self.water_protons_mm / protons


def quantity_of(parameter: str) -> str:
    """One of `FIELDS` or `QUANTITIES`."""
    return parameter if parameter in FIELDS else parameter.rpartition("_")[2]


def within_limits(parameter: str, values: ArrayLike) -> np.ndarray:
    least, most = LIMITS[quantity_of(parameter)]
    return (np.asarray(values) >= least) & (np.asarray(values) <= most)


def check_values(parameter: str, values: ArrayLike) -> None:
    wrong = np.asarray(values)[~within_limits(parameter, values)]
    if wrong.size:
        least, most = LIMITS[quantity_of(parameter)]
        advice = ": check its unit" if math.isfinite(wrong[0]) else ""
        raise CestError(f"{parameter} must lie between {least:g} and {most:g}, not {wrong[0]:g}{advice}.")
