"""PLOF models as data: the window, the background, the pools, and the presets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from cestkit.data.options import Options
from cestkit.fitting.lorentzian.model import QUANTITIES, WATER, Range
from cestkit.fitting.model_files import check_line, presets_in, read_model

PRESETS = presets_in(Path(__file__).parent / "presets")
SHIFT = "shift"
_SPARE_OFFSETS = 3
_SLACK_PPM = 0.05  # offsets in Hz seldom end on a round ppm
_NEAR_PPM, _FEWEST_NEAR = 0.55, 3
"""So many offsets must lie this near a pool."""


class Background(Options):
    """level + slope x + water / (x² + water_width² / 4), in 1/s at x ppm from water."""

    level: Range = (1.0, 0.0, 50.0)
    slope: Range = (0.0, -3.0, 3.0)
    water: Range = (1.0, 0.0, 500.0)
    water_width: Range = (0.4, 0.1, 3.0)


class PlofPool(Options):
    """amplitude / (1 + 4 (x - center)² / width²), in 1/s."""

    amplitude: Range = (0.05, 0.0, 10.0)
    width: Range
    center: Range


class PlofModel(Options):
    """The rate R1ρ as a smooth background plus a Lorentzian for each pool.

    Attributes
    ----------
    window_ppm : the offsets from water that are fitted.
    needs_ppm : the offsets must reach from the first of these to the second, to show the background on both sides.
    slope_needs_ppm : unless the offsets reach this far, the background's slope and water width stay at their starts.
    t1_s, saturation_s : stand in where the scan's are not known.
    shared_shapes : whether an image's voxels all take the widths and centers of its mean spectrum.
    """

    name: str = "custom"
    window_ppm: tuple[float, float]
    needs_ppm: tuple[float, float] | None = None
    slope_needs_ppm: float | None = None
    t1_s: float = Field(1.5, gt=0, le=10)
    saturation_s: float = Field(2.0, gt=0, le=1000)
    shared_shapes: bool = True
    background: Background = Background()
    pools: dict[str, PlofPool] = Field(min_length=1)

    def __repr__(self) -> str:
        return f"<PlofModel {self.name}: {', '.join(self.pools)}>"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = sorted(self.window_ppm)
        for name, pool in self.pools.items():
            check_line(name, pool.width[1])
            if name == WATER:
                raise ValueError("water is part of the background, and no pool")
            if not low < pool.center[0] < high:
                raise ValueError(f"the center of {name} lies outside window_ppm")
        return self

    @property
    def parameters(self) -> dict[str, Range]:
        """By name, in the order of the kernel. The shift is fixed at 0."""
        ranges = {SHIFT: (0.0, 0.0, 0.0)} | dict(self.background)
        for name, pool in self.pools.items():
            ranges |= {f"{name}_{quantity}": getattr(pool, quantity) for quantity in QUANTITIES}
        return ranges

    @property
    def free(self) -> list[str]:
        """The `parameters` that are not fixed."""
        return [name for name, (_, lower, upper) in self.parameters.items() if lower < upper]

    def covers(self, offsets_ppm: np.ndarray) -> np.ndarray:
        """Which of these offsets from water lie in the window."""
        return (offsets_ppm >= min(self.window_ppm)) & (offsets_ppm <= max(self.window_ppm))

    def starting_at(self, values: Mapping[str, float]) -> Self:
        """This model with other starts, by parameter."""

        def moved(part: Options, prefix: str) -> Options:
            return part.model_copy(update={key: (values[prefix + key], *ends[1:]) for key, ends in dict(part).items()})

        pools = {name: moved(pool, f"{name}_") for name, pool in self.pools.items()}
        return self.model_copy(update={"background": moved(self.background, ""), "pools": pools})

    def with_fixed_shapes(self) -> Self:
        """This model with each pool's width and center fixed at its start."""
        pools = {
            name: pool.model_copy(update={"width": pool.width[:1] * 3, "center": pool.center[:1] * 3})
            for name, pool in self.pools.items()
        }
        return self.model_copy(update={"pools": pools, "shared_shapes": False})

    def for_offsets(self, offsets_ppm: np.ndarray) -> Self:
        """This model as these offsets can determine it. In a narrow window, a slope would trade against the peaks."""
        reach_ppm = abs(offsets_ppm[self.covers(offsets_ppm)]).max(initial=0)
        if self.slope_needs_ppm is None or reach_ppm >= abs(self.slope_needs_ppm) - _SLACK_PPM:
            return self
        fixed = {name: getattr(self.background, name)[:1] * 3 for name in ("slope", "water_width")}
        return self.model_copy(update={"background": self.background.model_copy(update=fixed)})

    def problem_with(self, offsets_ppm: np.ndarray) -> str | None:
        """Why these offsets cannot pin down this model, or None."""
        offsets = np.unique(offsets_ppm[self.covers(offsets_ppm)])
        for name, pool in self.pools.items():
            if (abs(offsets - pool.center[0]) <= _NEAR_PPM).sum() < _FEWEST_NEAR:
                return f"The {name} pool of {self.name} needs {_FEWEST_NEAR} offsets close to {pool.center[0]:g} ppm."
        if self.needs_ppm:
            low, high = sorted(self.needs_ppm)
            if offsets.min() > low or offsets.max() < high - _SLACK_PPM:
                return f"The background of {self.name} needs offsets from {low:g} to {high:g} ppm."
        free = len(self.free)
        if len(offsets) < free + _SPARE_OFFSETS:
            return f"{len(offsets)} offsets in its window are too few for the {free} parameters of {self.name}."
        return None


def load_plof_model(model: str | Path | PlofModel) -> PlofModel:
    """A preset, "brain" or "muscle", or a TOML file."""
    if isinstance(model, PlofModel):
        return model
    return read_model(PlofModel, model, PRESETS, "PLOF model")
