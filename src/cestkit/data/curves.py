"""What a model says about each voxel's spectrum, in a form that figures and the viewer can draw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cestkit.data.brief import Brief

Voxel = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Brief):
    """A curve that is a formula of the offset and of a few maps.

    Attributes
    ----------
    function : of the offsets from water in ppm, and of one voxel's `parameters` by name. It may use operators and
        NumPy's elementwise functions, but no `if`: the report runs it once on symbols, and hands the viewer the result.
    parameters : (x, y, z) by name.
    pool : whose share of the spectrum it shows, rising from 0. Without one, the curve stands for the whole of Z.
    """

    label: str
    function: Callable[[Any, Mapping[str, Any]], Any] = field(repr=False)
    parameters: Mapping[str, np.ndarray]
    pool: str = ""

    def at(self, voxel: Voxel, offsets_ppm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offsets (point,) and one voxel's values there."""
        return offsets_ppm, self.function(offsets_ppm, {name: maps[voxel] for name, maps in self.parameters.items()})


@dataclass(frozen=True, eq=False, repr=False)
class SampledCurve(Brief):
    """A curve that has no formula, such as a simulation: its `values` (x, y, z, point) at `offsets_ppm` (point,)."""

    label: str
    offsets_ppm: np.ndarray
    values: np.ndarray
    pool: str = ""

    def at(self, voxel: Voxel, offsets_ppm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Curve.at`, but at the curve's own offsets."""
        return self.offsets_ppm, self.values[voxel]
