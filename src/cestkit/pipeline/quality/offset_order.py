"""Checks that the offsets are in the right order, and finds the likeliest order if they are not."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cestkit.contrasts.fat import FAT_PPM, FAT_REACH_PPM
from cestkit.data.coverage import DIP_RANGE_PPM
from cestkit.numerics.interpolate import merge_repeats
from cestkit.numerics.robust import noise_in_bends

LEAST_DEPTH = 0.1
_CENTERED_PPM = 0.3
_CLEAR_STEP = 0.05  # of the dip's depth
_MOST_TURNS, _MOST_TURN_SHARE = 6, 0.15
"""Water, fat and an agent or two turn a coarsely sampled spectrum no more often than this."""
_FEW_ROWS, _MOST_ROW_NOISE = 20, 0.03
"""The scatter of fewer rows does not show their noise. Bends of more than this are not noise but disorder."""
_NOE_PPM, _LEAST_MIRRORED, _LOW_POWER_Z = 3.5, 0.015, 0.65
"""At low power, which leaves Z this high, a brain's NOE outweighs its amide."""


@dataclass(frozen=True)
class Shape:
    """Of a typical spectrum.

    Attributes
    ----------
    dip_ppm : where it is lowest.
    is_jagged : whether it jumps up and down from one offset to the next.
    is_water : whether it is smooth, and about as low near 0 ppm as anywhere.
    travel : the sum of its steps up and down.
    """

    dip_ppm: float
    is_jagged: bool
    is_water: bool
    travel: float

    @classmethod
    def of(cls, offsets_ppm: np.ndarray, spectrum: np.ndarray, error: float) -> "Shape":
        """From a `spectrum` (frame,) in any order, whose values have this standard `error`."""
        offsets, values = merge_repeats(offsets_ppm, spectrum)
        steps, clear = np.diff(values), _CLEAR_STEP * max(np.ptp(values), LEAST_DEPTH) + 5 * error
        slopes = np.sign(steps) * (abs(steps) > clear)
        turns = np.count_nonzero(slopes[:-1] * slopes[1:] < 0)
        is_jagged = bool(turns > max(_MOST_TURNS, _MOST_TURN_SHARE * len(offsets)))
        is_low_at_water = values[abs(offsets) <= DIP_RANGE_PPM].min(initial=np.inf) <= values.min() + clear
        return cls(float(offsets[values.argmin()]), is_jagged, is_low_at_water and not is_jagged, abs(steps).sum())

    @property
    def is_fat(self) -> bool:
        return abs(self.dip_ppm - FAT_PPM) <= FAT_REACH_PPM and not self.is_jagged


def error_of_median(offsets_ppm: np.ndarray, rows: np.ndarray) -> float:
    """The standard error of the typical spectrum of `rows` (voxel, frame), whatever order its frames are in."""
    if len(rows) >= _FEW_ROWS:
        return float(np.median(rows.std(0)) / np.sqrt(len(rows)))
    if len(np.unique(offsets_ppm)) < 3:
        return 0.0
    spectrum, orders = np.median(rows, 0), [offsets_ppm, *(order for _, order in _usual_orders(offsets_ppm))]
    return min(_MOST_ROW_NOISE, *(float(noise_in_bends(spectrum[np.argsort(order)])) for order in orders))


def is_mirrored(offsets_ppm: np.ndarray, spectrum: np.ndarray) -> bool:
    """Whether a brain's `spectrum` (frame,) has its NOE on the side of the amide."""
    ascending = merge_repeats(offsets_ppm, spectrum)
    upfield, downfield = np.interp([-_NOE_PPM, _NOE_PPM], *ascending, left=np.nan, right=np.nan)
    return bool(upfield > _LOW_POWER_Z and upfield - downfield > _LEAST_MIRRORED)


def likeliest_order(offsets_ppm: np.ndarray, spectrum: np.ndarray, error: float) -> str | None:
    """The usual order of these offsets that makes one valley at 0 ppm of the `spectrum` (frame,), if there is one."""
    fitting = []
    for name, offsets in _usual_orders(offsets_ppm):
        shape = Shape.of(offsets, spectrum, error)
        if shape.is_water and abs(shape.dip_ppm) <= _CENTERED_PPM:
            fitting.append((round(shape.travel, 1), name))
    if not fitting:
        return None
    return min(fitting, key=lambda pair: pair[0])[1]


def _usual_orders(offsets: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A spectrum hardly tells its two sides apart, so mirrored orders have one name."""
    ascending = np.sort(offsets)
    if np.ptp(np.sign(np.diff(offsets))) == 0:
        yield "in the opposite order", offsets[::-1]
    for steady in (ascending, ascending[::-1]):
        yield "in ascending or descending order", steady
    for sign in (1, -1):
        outward = ascending[np.lexsort((sign * ascending, abs(ascending).round(2)))]
        yield "alternating in sign, from water outward", outward
        yield "alternating in sign, toward water", outward[::-1]
    yield "in the opposite order", offsets[::-1]
