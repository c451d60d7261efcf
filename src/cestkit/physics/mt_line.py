"""The absorption line of a semisolid pool: it saturates at the rate ω1² times the line's value, in seconds."""

import math
from functools import cache

import numpy as np

from cestkit.numerics.jit import subroutine

NO_LINE, LORENTZIAN, SUPER_LORENTZIAN = range(3)
LINES = {"none": NO_LINE, "lorentzian": LORENTZIAN, "superlorentzian": SUPER_LORENTZIAN}
_LOG_FIRST, _LOG_LAST, _ENTRIES = math.log(1e-4), math.log(20.0), 512


@cache
def super_lorentzian_table() -> np.ndarray:
    """log G(x) + x²/2, which is smooth, at even steps of log x. The line is T2 G(Δω T2).

    G(x) = √(2π) ∫ exp(-2 (x / d)²) / |d| du from 0 to 1, with d = 3u² - 1 (Morrison and Henkelman 1995).
    """
    x = np.exp(np.linspace(_LOG_FIRST, _LOG_LAST, _ENTRIES))[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(128)
    magic, log_range = 3**-0.5, 14.0
    share = np.exp(log_range * (nodes - 1) / 2)  # the nodes crowd at the magic angle, where d is 0
    total = np.zeros(_ENTRIES)
    for reach in (-magic, 1 - magic):
        d = abs(3 * np.square(magic + reach * share) - 1)
        total += np.exp(x**2 / 2 - 2 * np.square(x / d)) / d @ (weights * share * abs(reach) * log_range / 2)
    return np.log(math.sqrt(2 * math.pi) * total)


@subroutine()
def _super_lorentzian(x: float, table: np.ndarray) -> float:
    place = (math.log(x) - _LOG_FIRST) / (_LOG_LAST - _LOG_FIRST) * (_ENTRIES - 1)
    entry = min(max(int(place), 0), _ENTRIES - 2)
    return math.exp(table[entry] + (place - entry) * (table[entry + 1] - table[entry]) - x * x / 2)


@subroutine()
def line_value(line: int, detuning: float, t2: float, one_ppm: float, table: np.ndarray) -> float:
    """The line at `detuning` from its center. That and `one_ppm` are in rad/s.

    The super-Lorentzian is infinite at its center, so within 1 ppm a parabola continues it without a kink.
    """
    if line == NO_LINE:
        return 0.0
    if line == LORENTZIAN:
        return t2 / (1 + (detuning * t2) ** 2)
    if abs(detuning) >= one_ppm:
        return t2 * _super_lorentzian(abs(detuning) * t2, table)
    edge = one_ppm * t2
    fall = (_super_lorentzian(0.95 * edge, table) - _super_lorentzian(1.05 * edge, table)) / 0.1
    return t2 * (_super_lorentzian(edge, table) + fall * (1 - (detuning / one_ppm) ** 2) / 2)
