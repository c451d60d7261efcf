"""The result of a Lorentzian fit, and the curves that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.curves import Curve
from cestkit.data.maps import pool_label
from cestkit.fitting.line_shape import line
from cestkit.fitting.pools import QUANTITIES, LorentzianModel
from cestkit.fitting.voxels import Solved, VoxelFit

# The columns of a stage: its level, then the amplitude, width and center of each pool.
_LEVEL, _AMPLITUDES, _WIDTHS, _CENTERS = np.s_[:1], np.s_[1::3], np.s_[2::3], np.s_[3::3]


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """A model with values for its parameters, which may be numbers or maps.

    Attributes
    ----------
    flat_ppm : half the width of a flat top.
    """

    model: LorentzianModel
    maps: Mapping[str, np.ndarray]
    flat_ppm: float = 0.0

    def pool(self, name: str, offsets_ppm: ArrayLike) -> np.ndarray:
        """One pool's line at offsets from water, which broadcast against the parameters."""
        amplitude, width, center = (self.maps[f"{name}_{quantity}"] for quantity in QUANTITIES)
        flat_ppm = self.flat_ppm if self.model.pools[name].flat_top else 0.0
        return line(offsets_ppm, amplitude, width, center, flat_ppm)

    def background(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The curve of stage 1."""
        return self.maps["baseline"] - sum(self.pool(name, offsets_ppm) for name in self.model.stage(1))

    def curve(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The fitted Z. A second stage holds only inside its windows."""
        if self.model.second_stage is None:
            return self.background(offsets_ppm)
        rest = self.maps["constant"] + sum(self.pool(name, offsets_ppm) for name in self.model.stage(2))
        return self.background(offsets_ppm) - rest * self.model.second_stage.covers(offsets_ppm)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LorentzianFit(VoxelFit):
    """A `VoxelFit` whose `maps` are "baseline", and POOL_amplitude, POOL_width and POOL_center for each pool.

    Attributes
    ----------
    flat_ppm : half the width of a flat top.

    Examples
    --------
    >>> fitted_z = fit.curve(3.5)
    """

    model: LorentzianModel
    flat_ppm: float = 0.0

    def pool(self, name: str, offsets_ppm: ArrayLike) -> np.ndarray:
        """One pool's line at offsets from water, which broadcast against (x, y, z)."""
        return Curves(self.model, self.maps, self.flat_ppm).pool(name, offsets_ppm)

    def curve(self, offsets_ppm: ArrayLike) -> np.ndarray:
        """The fitted Z at offsets from water, which broadcast against (x, y, z)."""
        return Curves(self.model, self.maps, self.flat_ppm).curve(offsets_ppm)

    def at(self, flat_index: int | np.ndarray) -> Curves:
        """The curves of the voxels with these indices into the flattened maps."""
        return Curves(self.model, {name: values.take(flat_index) for name, values in self.maps.items()}, self.flat_ppm)

    @property
    def curves(self) -> list[Curve]:
        """The fitted Z and each pool's line, for figures and the viewer."""
        lines = [Curve(pool_label(pool), partial(self._drawn, pool), self.maps, pool) for pool in self.model.pools]
        return [Curve("fit", partial(self._drawn, ""), self.maps), *lines]

    def _drawn(self, pool: str, offsets_ppm: Any, parameters: Mapping[str, Any]) -> Any:
        curves = Curves(self.model, parameters, self.flat_ppm)
        return curves.pool(pool, offsets_ppm) if pool else curves.curve(offsets_ppm)

    def _standard_errors(self, stage: Solved) -> np.ndarray:
        """Linearized errors from the noise at each offset, widened for two things that they miss."""
        values, errors = stage.values, super()._standard_errors(stage)
        # A weak line latches on to a spike of noise, so its shape is judged as if its amplitude were lower.
        sureness = np.maximum(1 - errors[:, _AMPLITUDES] / np.maximum(values[:, _AMPLITUDES], 1e-6), 0.01)
        half_range = (np.subtract(stage.problem.upper, stage.problem.lower) / 2).astype(np.float32)
        for shape in (_WIDTHS, _CENTERS):
            errors[:, shape] = np.minimum(errors[:, shape] / sureness, half_range[shape])
        for height in (_LEVEL, _AMPLITUDES):  # the noise of M0 scales the whole spectrum
            errors[:, height] = np.hypot(errors[:, height], values[:, height] * self._noise_rows[:, None])
        return errors
