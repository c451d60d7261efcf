"""Maps that say what they hold, so that outputs, plots and the report need not guess it from a name.

This module loads without NumPy, since the analyses declare their quantities beside their options.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np

ERROR_SUFFIX, ERROR_COLORS = "_se", "magma"
_POOL_LABELS = {"noe": "NOE", "mt": "MT", "pcr": "phosphocreatine", "cr": "creatine", "guan": "guanidinium"}
_LEADING_POOL = "amide"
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

    def pool_in(self, map_name: str) -> str | None:
        """The pool for which a map of this quantity has that name ("" for none), or None if there is no such map."""
        if map_name == _filled(self.name, ""):
            return ""
        match = re.fullmatch(re.escape(self.name).replace(re.escape("{pool}"), "(.+)"), map_name)
        return match[1] if match else None


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """One quantity in every voxel.

    Attributes
    ----------
    values : (x, y, z) in the quantity's unit, NaN where there is none.
    pool : the pool or agent that it belongs to, if any.
    error : (x, y, z) the standard error, which is written as NAME_se.
    withheld : why the scan does not support this map, which is then not written. Empty if it does.
    """

    quantity: Quantity
    values: np.ndarray
    pool: str = ""
    error: np.ndarray | None = None
    withheld: str = ""

    def __repr__(self) -> str:
        state = f", withheld: {self.withheld}" if self.withheld else ""
        return f"<Map {self.name} in {self.quantity.unit}, {' x '.join(map(str, self.values.shape))}{state}>"

    @property
    def name(self) -> str:
        """The key in `Results.maps`, and the file's name."""
        return _filled(self.quantity.name, self.pool)

    @property
    def label(self) -> str:
        return _filled(self.quantity.label, pool_label(self.pool))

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


def arrays_by_name(maps: Iterable[Map]) -> dict[str, np.ndarray]:
    """The values of the maps, and then their errors."""
    maps = list(maps)
    values = {one.name: one.values for one in maps}
    return values | {one.name + ERROR_SUFFIX: one.error for one in maps if one.error is not None}


def _filled(template: str, pool: str) -> str:
    if pool:
        return template.format(pool=pool)
    return template.format(pool="").strip("_: ")
