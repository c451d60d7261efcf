"""The result of a PLOF fit: its curves, and each pool's effect on Z with its error."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cestkit.data.curves import Curve
from cestkit.data.maps import pool_label
from cestkit.fitting.line_shape import line
from cestkit.fitting.lorentzian.model import QUANTITIES
from cestkit.fitting.plof.model import Background, PlofModel
from cestkit.fitting.voxels import VoxelFit
from cestkit.physics.r1rho import alignment, saturated_z

LEAST_RATE = 0.01
"""In 1/s. A background with a slope could otherwise reach 0."""
_RELATIVE_STEP, _LEAST_STEP = 1e-4, 1e-6
Values = Mapping[str, Any]
"""The parameters, and "r1", "b1_ppm" and "b0_ppm", as numbers, maps or the viewer's symbols."""


def background_rate(offset_ppm: Any, level: Any, slope: Any, water: Any, water_width: Any) -> tuple[Any, Any]:
    """R1ρ without the pools, as `Background` defines it; and its derivative by `water`."""
    wing = 1 / (offset_ppm * offset_ppm + water_width * water_width * 0.25)
    return level + slope * offset_ppm + water * wing, wing


@dataclass(frozen=True)
class PlofCurves:
    """A model's curves, for anything that NumPy's functions take."""

    model: PlofModel
    saturation_s: float

    def z(self, offsets_ppm: Any, values: Values, without: tuple[str, ...] = ()) -> Any:
        """Z at offsets from water, if the pools `without` were absent."""
        rate = background_rate(offsets_ppm, *(values[name] for name in Background.model_fields))[0]
        for pool in self.model.pools:
            if pool not in without:
                rate = rate + line(offsets_ppm, *(values[f"{pool}_{quantity}"] for quantity in QUANTITIES))
        along = alignment(offsets_ppm, values["b1_ppm"])
        return saturated_z(along, values["r1"], np.maximum(rate, LEAST_RATE), self.saturation_s, 1)[0]

    def effect(self, pool: str, offsets_ppm: Any, values: Values) -> Any:
        """By how much Z would be higher without this pool."""
        return self.z(offsets_ppm, values, (pool,)) - self.z(offsets_ppm, values)

    def drawn(self, pool: str, without: tuple[str, ...], offsets_ppm: Any, values: Values) -> Any:
        """Z, or a pool's effect, at the offsets of the spectra. It is NaN outside the window, so no line is drawn."""
        from_water = offsets_ppm - values["b0_ppm"]
        curve = self.effect(pool, from_water, values) if pool else self.z(from_water, values, without)
        inside = self.model.covers(from_water)
        with np.errstate(invalid="ignore"):
            return curve * inside / inside  # 0 / 0 outside, which the viewer's formulas can say too


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PlofFit(VoxelFit):
    """A `VoxelFit` whose `maps` are the background's parameters, and POOL_amplitude, POOL_width and POOL_center.

    Attributes
    ----------
    model : as it was fitted, with any shared widths and centers fixed.
    known : (x, y, z) "r1" in 1/s and "b1_ppm", as given or assumed.
    b0_ppm : (x, y, z) ΔB0 if the peaks themselves had to show it.
    """

    model: PlofModel
    saturation_s: float
    known: Mapping[str, np.ndarray]
    b0_ppm: np.ndarray | None = None

    def effect(self, pool: str) -> np.ndarray:
        """(x, y, z): by how much Z at the pool's center would be higher without it."""
        return self.voxels.image(self._effect_rows(pool, self._rows).astype(np.float32))

    def effect_error(self, pool: str) -> np.ndarray:
        """(x, y, z): the standard error of `effect`, to first order."""
        effect, derivatives = self._effect_rows(pool, self._rows), {}
        for name in self.model.free:
            step = _LEAST_STEP + _RELATIVE_STEP * abs(self._rows[name])
            changed = self._effect_rows(pool, self._rows | {name: self._rows[name] + step})
            derivatives[name] = self.voxels.image((changed - effect) / step)
        return self.with_error_factors({}).error_of(derivatives) * self.error_factors.get(pool, 1)

    @property
    def curves(self) -> list[Curve]:
        """The fitted Z, the background, and each pool's effect, to be drawn over the spectra that were fitted."""
        return self.curves_around(self.b0_ppm)

    def curves_around(self, b0_ppm: np.ndarray | None) -> list[Curve]:
        """The `curves` for spectra that have water at these offsets (x, y, z), or else at 0."""
        if b0_ppm is None:
            b0_ppm = np.zeros_like(self.residual)
        values, drawn = {**self.maps, **self.known, "b0_ppm": b0_ppm}, self._equations.drawn
        return [
            Curve("PLOF fit", partial(drawn, "", ()), values),
            Curve("PLOF background", partial(drawn, "", tuple(self.model.pools)), values),
            *(Curve(f"PLOF {pool_label(pool)}", partial(drawn, pool, ()), values, pool) for pool in self.model.pools),
        ]

    @property
    def _equations(self) -> PlofCurves:
        return PlofCurves(self.model, self.saturation_s)

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        return {name: self.voxels.rows(values).astype(float) for name, values in {**self.maps, **self.known}.items()}

    def _effect_rows(self, pool: str, values: Values) -> np.ndarray:
        return self._equations.effect(pool, values[f"{pool}_center"], values)
