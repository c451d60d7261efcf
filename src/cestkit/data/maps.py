"""Maps that say what they hold, so that outputs, plots and the report need not guess it from a name.

This module loads without NumPy, since the analyses declare their quantities beside their options.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, NoReturn

if TYPE_CHECKING:
    import numpy as np

ERROR_SUFFIX, ERROR_COLORS = "_se", "magma"
_POOL_LABELS = {"noe": "NOE", "mt": "MT", "pcr": "phosphocreatine", "cr": "creatine", "guan": "guanidinium"}
_LEADING_POOL = "amide"
_CAUSES_NAMED = 3
_BEFORE_PPM = re.compile(r"(?<=\d)(?=ppm$)")


@dataclass(frozen=True)
class Quantity:
    """What a map measures, and how it is treated and shown. The defaults suit a contrast.

    Attributes
    ----------
    name, label : for files and for people. "{pool}" in them stands for a map's pool, as in "mtr_ld_{pool}".
    unit : as written on a color bar.
    b1_scaling : "through zero" if it vanishes without saturation, and can be interpolated between B1 levels.
    place : where the report shows it besides the viewer: among the "contrasts" or the "fields", in its own
        "analysis" section, or nowhere else ("viewer"). What is about voxels outside the "mask" is not in the viewer.
    rank : lower ranks come first in the report.
    colors : the name of a Matplotlib color map.
    scale : whether the color limits follow the "values", start "from zero", or are "symmetric" about zero.
    least_span : the least distance of those limits, lest a map of next to nothing show its noise as contrast.
    limits : fixed color limits, in place of those.
    whole_numbers : whether the values are labels.
    """

    name: str
    label: str
    unit: str
    _: KW_ONLY
    b1_scaling: Literal["through zero", "none"] = "through zero"
    place: Literal["contrasts", "fields", "analysis", "viewer", "mask"] = "contrasts"
    rank: int = 35
    colors: str = "viridis"
    scale: Literal["values", "from zero", "symmetric"] = "values"
    least_span: float = 0.0
    limits: tuple[float, float] | None = None
    whole_numbers: bool = False

    @property
    def of_error(self) -> Quantity:
        """The quantity of its standard error."""
        name, label = self.name + ERROR_SUFFIX, f"Error of {self.label}"
        return Quantity(name, label, self.unit, place="viewer", colors=ERROR_COLORS, scale="from zero")

    def name_for(self, pool: str) -> str:
        return _filled(self.name, pool)

    def pool_in(self, map_name: str) -> str | None:
        """The pool for which a map of this quantity has that name ("" for none), or None if there is no such map."""
        if map_name == _filled(self.name, ""):
            return ""
        match = re.fullmatch(re.escape(self.name).replace(re.escape("{pool}"), "(.+)"), map_name)
        return match[1] if match else None


@dataclass(frozen=True)
class Specificity:
    """How well a map follows its own pool under a protocol, in simulated tissues.

    Attributes
    ----------
    value : the map's response to its pool, over its responses to all other pools and to T2 together.
    others : its response to each other cause, B1 and T1 included, over that to its pool. The largest comes first.
    slope : the map's change, in its unit, for each share by which its pool grows.
    """

    value: float
    others: Mapping[str, float]
    slope: float

    def __str__(self) -> str:
        return f"{math.floor(10 * self.value) / 10:g}"  # rounded down, so that one under 1 never reads as 1

    @property
    def moved_by(self) -> str:
        """The `others` that matter most, as text."""
        return "; ".join(f"{cause} {ratio:.2f}" for cause, ratio in list(self.others.items())[:_CAUSES_NAMED])


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """One quantity in every voxel.

    Attributes
    ----------
    values : (x, y, z) in the quantity's unit, NaN where there is none.
    pool : the pool or agent that it belongs to, if any.
    error : (x, y, z) the standard error, which is written as NAME_se.
    specificity : for a map that is named for a pool of tissue, how well it follows that pool.
    on_bound : (x, y, z) where the fitted amplitude that it rests on ended on a bound, if it rests on one.
    systematic_error : the part of `error`, in quadrature, that is the same in all voxels and not from noise.

    Examples
    --------
    >>> results.typed_maps["mtr_ld_amide"].quantity.unit
    'fraction'
    """

    quantity: Quantity
    values: np.ndarray
    pool: str = ""
    error: np.ndarray | None = None
    specificity: Specificity | None = None
    on_bound: np.ndarray | None = None
    systematic_error: float = 0.0

    def __repr__(self) -> str:
        return f"<Map {self.name} in {self.quantity.unit}, {' x '.join(map(str, self.values.shape))}>"

    @property
    def name(self) -> str:
        """The key in `Results.maps`, and the file's name."""
        return self.quantity.name_for(self.pool)

    @property
    def label(self) -> str:
        return _filled(self.quantity.label, pool_label(self.pool))

    @property
    def share_on_bound(self) -> float:
        """Of the voxels that have a value."""
        import numpy as np

        known = np.isfinite(self.values)
        return float(self.on_bound[known].mean()) if self.on_bound is not None and known.any() else 0.0

    @property
    def order(self) -> tuple[int, bool]:
        """A sort key that puts the maps that users look for first."""
        return self.quantity.rank, self.pool != _LEADING_POOL


def map_named(
    name: str, quantities: Iterable[Quantity], values: np.ndarray, error: np.ndarray | None = None
) -> Map | None:
    """These values as the map of one of the `quantities`, or of its error, that has this name. None if none has."""
    for quantity in quantities:
        if (pool := quantity.pool_in(name.removesuffix(ERROR_SUFFIX))) is not None:
            return Map(quantity.of_error if name.endswith(ERROR_SUFFIX) else quantity, values, pool, error)
    return None


def pool_label(pool: str) -> str:
    """A pool's name as it is written in text."""
    return _POOL_LABELS.get(pool, _BEFORE_PPM.sub(" ", pool.replace("_", " ")))


class MapsByName(dict[str, Any]):
    """Arrays by the name of their map. Asking for one that was not made gives the reason."""

    def __init__(self, arrays: Mapping[str, np.ndarray], withheld: Mapping[str, str]) -> None:
        super().__init__(arrays)
        self.withheld = withheld

    def __missing__(self, name: str) -> NoReturn:
        if reason := self.withheld.get(str(name).removesuffix(ERROR_SUFFIX)):
            raise KeyError(f"{name} was not made. {reason}")
        raise KeyError(f"There is no map {name}, only {', '.join(n for n in self if not n.endswith(ERROR_SUFFIX))}.")


def arrays_by_name(maps: Iterable[Map]) -> dict[str, np.ndarray]:
    """The values of the maps, and then their errors."""
    maps = list(maps)
    values = {one.name: one.values for one in maps}
    return values | {one.name + ERROR_SUFFIX: one.error for one in maps if one.error is not None}


def _filled(template: str, pool: str) -> str:
    if pool:
        return template.format(pool=pool)
    return template.format(pool="").strip("_: ")
