"""The result of a Lorentzian fit, and the curves that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.fitting.line_shape import line
from cestkit.fitting.pools import QUANTITIES, LorentzianModel

OUTSIDE, FAILED, UNSETTLED = -1, 1, 2
_LAST_BIT = 52  # tools that read integers as doubles keep no more


def bound_flag(index: int) -> int:
    """The status bit which says that the parameter with this index is on a bound."""
    return 1 << min(index + 2, _LAST_BIT)


@dataclass(frozen=True, eq=False)
class Curves:
    """A model with values for its parameters, which may be numbers or maps."""

    model: LorentzianModel
    maps: Mapping[str, np.ndarray]
    flat_ppm: float = 0.0
    """Half the width of a flat top."""

    def pool(self, name: str, offsets_ppm: ArrayLike) -> np.ndarray:
        """One pool's line at offsets from water."""
        amplitude, width, center = (self.maps[f"{name}_{quantity}"] for quantity in QUANTITIES)
        return line(offsets_ppm, amplitude, width, center, self.flat_ppm * self.model.pools[name].flat_top)

    def background(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The curve of stage 1."""
        return self.maps["baseline"] - sum(self.pool(name, offsets_ppm) for name in self.model.stage(1))

    def curve(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The fitted Z. A second stage holds only inside its windows."""
        if self.model.second_stage is None:
            return self.background(offsets_ppm)
        rest = self.maps["constant"] + sum(self.pool(name, offsets_ppm) for name in self.model.stage(2))
        return self.background(offsets_ppm) - rest * self.model.second_stage.covers(np.asarray(offsets_ppm))

    def at(self, flat_index: int | np.ndarray) -> "Curves":
        """The curves of the voxels with these indices into the flattened maps."""
        return Curves(self.model, {name: values.take(flat_index) for name, values in self.maps.items()}, self.flat_ppm)


@dataclass(frozen=True, eq=False, kw_only=True)
class LorentzianFit(Curves):
    """All arrays are (x, y, z), and NaN outside the mask and where the fit failed.

    Attributes
    ----------
    maps : "baseline", and POOL_amplitude, POOL_width and POOL_center for each pool.
    errors : the standard error of each of `maps`.
    residual : root mean square of data minus fit.
    status : `OUTSIDE`, `FAILED`, or a sum of `UNSETTLED` and the `bound_flag` of each parameter on a bound.
    """

    errors: Mapping[str, np.ndarray]
    residual: np.ndarray
    status: np.ndarray

    @property
    def failed(self) -> np.ndarray:
        return self.status == FAILED

    def on_bound(self, parameter: str) -> np.ndarray:
        """Where this parameter ended on one of its bounds."""
        return (self.status > 0) & (self.status & bound_flag(list(self.maps).index(parameter)) > 0)
