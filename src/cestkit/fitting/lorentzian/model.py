"""Lorentzian models as data: pools, their ranges, and the presets."""

from functools import reduce
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, model_validator

from cestkit.data.coverage import water_dip_problem
from cestkit.data.options import Options
from cestkit.fitting.model_files import check_line, presets_in, read_model

PRESETS = presets_in(Path(__file__).parent / "presets")
QUANTITIES = ("amplitude", "width", "center")
WATER = "water"
_BROAD_PPM = 10
HIGH_FIELD_MHZ = 200
"""Below it, the lines overlap too much for a joint fit."""
BROAD_LINE_REACH_PPM = 19.5
"""MT is some 40 ppm wide. Offsets that end inside that leave its height and width open."""
_BEYOND_POOLS_PPM = 8.0
"""Two stages fit MT on its own, and so need offsets at which the other pools have ended."""


def _ordered(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) != 3 or not values[1] <= values[0] <= values[2]:
        raise ValueError("it must be [start, lower, upper] with the start between the bounds")
    return values


Range = Annotated[tuple[float, ...], AfterValidator(_ordered)]
"""Start, lower bound and upper bound."""


class Pool(Options):
    """One line, amplitude / (1 + 4 (x - center)² / width²)."""

    amplitude: Range
    width: Range
    center: Range
    contrast_ppm: float | None = None
    stage: Literal[1, 2] = 1
    flat_top: bool = False

    @property
    def offset_ppm(self) -> float:
        """Where this pool's contrasts are read."""
        return self.center[0] if self.contrast_ppm is None else self.contrast_ppm

    @property
    def broad(self) -> bool:
        """Whether this is a background such as MT, which only far offsets can pin down."""
        return self.width[0] >= _BROAD_PPM


class SecondStage(Options):
    """The offsets between which the pools of stage 2 are fitted, and a level that is subtracted there."""

    windows_ppm: tuple[tuple[float, float], ...] = Field(min_length=1)
    constant: Range = (0.0, 0.0, 0.0)

    def covers(self, offsets_ppm: ArrayLike) -> np.ndarray:
        inside = [np.greater(offsets_ppm, min(ends)) & np.less(offsets_ppm, max(ends)) for ends in self.windows_ppm]
        return reduce(np.logical_or, inside)


class LorentzianModel(Options):
    """Z = baseline - the sum of the pools' lines, fitted in one stage or two."""

    name: str = "custom"
    baseline: Range = (1.0, 0.5, 1.1)
    pools: dict[str, Pool]
    second_stage: SecondStage | None = None

    def __repr__(self) -> str:
        return f"<LorentzianModel {self.name}: {', '.join(self.pools)}>"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, pool in self.pools.items():
            check_line(name, pool.width[1])
        if not self.stage(1):
            raise ValueError("the model needs at least one pool in stage 1")
        if bool(self.stage(2)) != (self.second_stage is not None):
            raise ValueError("pools with stage = 2 and a [second_stage] table with windows_ppm go together")
        return self

    def stage(self, number: int) -> dict[str, Pool]:
        return {name: pool for name, pool in self.pools.items() if pool.stage == number}

    @property
    def solutes(self) -> dict[str, Pool]:
        """The pools that have contrasts."""
        return {name: pool for name, pool in self.pools.items() if name != WATER}

    def ranges(self, stage: int) -> dict[str, Range]:
        """The parameters of one stage by name, in the order of the kernel."""
        ranges = {"baseline": self.baseline}
        if stage == 2 and self.second_stage:
            ranges = {"constant": self.second_stage.constant}
        for name, pool in self.stage(stage).items():
            ranges |= {f"{name}_{quantity}": getattr(pool, quantity) for quantity in QUANTITIES}
        return ranges

    @property
    def parameters(self) -> dict[str, Range]:
        return self.ranges(1) | (self.ranges(2) if self.second_stage else {})


def load_model(model: str | Path | LorentzianModel) -> LorentzianModel:
    """Read a Lorentzian model.

    Parameters
    ----------
    model : the name of a preset, such as "5pool-7t", or a TOML file with widths and centers in ppm.

    Examples
    --------
    >>> list(ck.load_model("5pool-7t").pools)
    ['water', 'amide', 'noe', 'mt', 'amine']
    """
    if isinstance(model, LorentzianModel):
        return model
    return read_model(LorentzianModel, model, PRESETS, "model")


def default_model(larmor_mhz: float | None, offsets_ppm: np.ndarray) -> str:
    """The preset for the field, and for whether the offsets reach far enough to show MT's shape."""
    reach_ppm = abs(offsets_ppm).max(initial=0)
    if larmor_mhz is not None and larmor_mhz < HIGH_FIELD_MHZ:
        return "2stage-3t" if reach_ppm >= _BEYOND_POOLS_PPM else "5pool-narrow-3t"
    return "5pool-7t" if reach_ppm >= BROAD_LINE_REACH_PPM else "5pool-narrow"


def protocol_problem(model: LorentzianModel, offsets_ppm: np.ndarray) -> str | None:
    """Why these offsets cannot pin down this model."""
    offsets = np.unique(offsets_ppm)
    if WATER in model.pools and (problem := water_dip_problem(offsets)):
        return problem
    if len(offsets) <= len(model.parameters):
        return f"{len(offsets)} offsets are too few for the {len(model.parameters)} parameters of {model.name}."
    return None
