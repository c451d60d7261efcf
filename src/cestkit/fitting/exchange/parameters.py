"""The free and the known parameters of an exchange fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.geometry import map_on
from cestkit.physics.spin_system import LIMITS, SpinSystem, check_values, quantity_of

Bounds = tuple[float, float]
Free = Mapping[str, Bounds | None] | Sequence[str]

_FACTORS = {"f": 100.0, "k": 100.0, "t1": 5.0, "t2": 30.0, "b1_rel": 2.0}
"""By default a parameter may move by this factor either way."""
_LEAST_SHIFT_RANGE_PPM, _SHIFT_RANGE_SHARE, _B0_RANGE_PPM = 0.5, 0.2, 1.0
_NEXT_TO_NOTHING = 1e-5  # of the upper bound; it stands for a lower bound of 0
_LONGEST_PROTON_T1_S, _LONGEST_WATER_T2_S = 30, 4.0


@dataclass(frozen=True, eq=False)
class FreeParameters:
    """The names as the caller gave them, and (parameter,) arrays on the scale that is fitted.

    That scale is ppm for a shift, and the logarithm for a rate, a time or B1. For a fraction it is the inverse sinh of
    its ratio to the `usual_fraction`, which is like a logarithm for large values and passes through zero.
    """

    names: list[str]
    is_log: np.ndarray
    usual_fraction: np.ndarray
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, system: SpinSystem, free: Free) -> "FreeParameters":
        if isinstance(free, str):
            free = [free]
        given = free if isinstance(free, Mapping) else dict.fromkeys(free)
        own_names = [system.named(name) for name in given]
        if not own_names or len(set(own_names)) < len(own_names):
            raise CestError("`free` must name at least one parameter, and each only once.")
        values = np.array([system.parameters[name] for name in own_names])
        lower, upper = np.transpose(
            [_bounds(system, *entry) for entry in zip(own_names, values, given.values(), strict=True)]
        )
        is_fraction = np.array([quantity_of(name) == "f" for name in own_names])
        is_log = np.array([quantity_of(name) in _FACTORS for name in own_names]) & ~is_fraction
        lower = np.where(is_log & (lower == 0), _NEXT_TO_NOTHING * upper, lower)
        table = np.array([np.clip(values, lower, upper), lower, upper])
        usual_fraction = is_fraction * np.where(table[0] > 0, table[0], upper / _FACTORS["f"])
        table[:, is_log] = np.log(table[:, is_log])
        table[:, is_fraction] = np.arcsinh(table[:, is_fraction] / usual_fraction[is_fraction])
        return cls(list(given), is_log, usual_fraction, *table)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_shift(self) -> np.ndarray:
        return ~self.is_log & (self.usual_fraction == 0)

    def values(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values (row, parameter) of fitted numbers, and their slopes. Further columns stay as they are."""
        logs, fractions = np.flatnonzero(self.is_log), np.flatnonzero(self.usual_fraction)
        values, slopes = fitted.copy(), np.ones_like(fitted)
        values[:, logs] = slopes[:, logs] = np.exp(fitted[:, logs])
        values[:, fractions] = self.usual_fraction[fractions] * np.sinh(fitted[:, fractions])
        slopes[:, fractions] = self.usual_fraction[fractions] * np.cosh(fitted[:, fractions])
        return values, slopes


def _bounds(system: SpinSystem, name: str, value: float, given: Bounds | None) -> Bounds:
    if given is None:
        low, high = default_bounds(name, value)
        if name == "water_t2" and not system.hyperpolarized:
            high = min(high, max(_LONGEST_WATER_T2_S, value))
        return low, high
    if np.shape(given) != (2,) or not given[0] < given[1]:
        raise CestError(f"The bounds of {name} in `free` must be a lower and then a higher number, not {given}.")
    may_reach_zero = quantity_of(name) == "f" or not given[0]
    check_values(name, given[1] if may_reach_zero else given)
    return given


def default_bounds(name: str, value: float) -> Bounds:
    quantity = quantity_of(name)
    if quantity not in _FACTORS:
        reach = _B0_RANGE_PPM if name == "b0_ppm" else max(_LEAST_SHIFT_RANGE_PPM, _SHIFT_RANGE_SHARE * abs(value))
        return value - reach, value + reach
    if value == 0:
        raise CestError(f"{name} is 0 in the spin system, which tells nothing of its range: give its bounds in `free`.")
    least, most = LIMITS[quantity]
    return max(value / _FACTORS[quantity], least), min(value * _FACTORS[quantity], most)


def known_map(name: str, given: ArrayLike, grid: tuple[int, ...], hyperpolarized: bool = False) -> np.ndarray:
    """A known parameter as a map (x, y, z), refused if most of it is impossible."""
    values = np.full(grid, given, float) if np.ndim(given) == 0 else map_on(grid, given, f"known {name}").astype(float)
    filled = values[np.isfinite(values) & (values != 0)]
    typical = np.median(filled) if filled.size else values.flat[0]
    check_values(name, typical)
    if name in ("water_t1", "water_t2") and typical > _LONGEST_PROTON_T1_S and not hyperpolarized:
        raise CestError(f"The known {name} is about {typical:.4g}: give it in seconds.")
    return values
