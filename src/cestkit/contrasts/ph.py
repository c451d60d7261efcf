"""pH from an agent with two peaks: the heights of those, and the calibration of their ratio.

The heights are taken in 1 / Z, where effects add and the concentration is a common factor.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from cestkit.data.errors import UnsupportedError
from cestkit.data.options import Options
from cestkit.data.series import ZSpectra
from cestkit.fitting.lorentzian.kernel import lorentzians
from cestkit.fitting.lorentzian.model import QUANTITIES
from cestkit.fitting.model_files import presets_in, read_model
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels, shifts_of
from cestkit.io.text import blaming, read_json, write_json
from cestkit.numerics.interpolate import rows_at
from cestkit.numerics.least_squares import Problem

PRESETS = presets_in(Path(__file__).parent / "ph_agents")
FILE_NAME = "ph_calibration.json"
LINES = ("water", "first", "second")
HEIGHTS = ("first_amplitude", "second_amplitude")
_WATER_WIDTH_PPM = 0.6
"""Only the wings of water are fitted. They fall as 1 / offset², whatever its width."""
_NO_BOUND = 1e4
_LEAST_Z = 0.05
_NEAR_PPM, _FEWEST_NEAR, _FEWEST_OFFSETS = 0.55, 2, 8
_EACH_OVER_ERROR, _BOTH_OVER_ERROR = 1, 3
"""At either end of the range of pH one peak is small. Their sum must be surer, or noise alone would often pass."""


class Peak(Options):
    """A Lorentzian line of fixed shape, in ppm."""

    center: float
    width: float = Field(gt=0)


class PhAgent(Options):
    """Two peaks whose exchange depends differently on pH, and the offsets from water at which they are fitted."""

    name: str = "custom"
    peaks: tuple[Peak, Peak]
    windows_ppm: tuple[tuple[float, float], ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        centers = np.array([peak.center for peak in self.peaks])
        if centers[0] == centers[1] or not self.covers(centers).all():
            raise ValueError("the two peaks need different centers inside windows_ppm")
        return self

    def covers(self, offsets_ppm: np.ndarray) -> np.ndarray:
        inside = [(offsets_ppm >= min(ends)) & (offsets_ppm <= max(ends)) for ends in self.windows_ppm]
        return np.logical_or.reduce(inside)


class PhCalibration(Options):
    """pH as a polynomial of the second peak's share in both, which is 1 / (1 + their ratio).

    Attributes
    ----------
    larmor_mhz, b1_ut, saturation_s, temperature_c : the conditions for which it holds.
    coefficients : of the polynomial, from the constant up.
    ph_range, share_range : the lowest and the highest of the samples.
    samples : how many it rests on.
    left_out_rms : the RMS error of a sample's pH by the curve of all the others.
    """

    agent: PhAgent
    larmor_mhz: float = Field(gt=0)
    b1_ut: float = Field(gt=0)
    saturation_s: float | None = Field(None, gt=0)
    temperature_c: float | None = None
    coefficients: tuple[float, ...] = Field(min_length=2)
    ph_range: tuple[float, float]
    share_range: tuple[float, float]
    samples: int
    left_out_rms: float

    def __repr__(self) -> str:
        return f"<PhCalibration of {self.agent.name} for {self.conditions}>"

    @property
    def conditions(self) -> str:
        """Such as "pH 6.2 to 7.3 at 300 MHz, 2 µT, 6 s, 37 °C"."""
        values = {"MHz": self.larmor_mhz, "µT": self.b1_ut, "s": self.saturation_s, "°C": self.temperature_c}
        known = ", ".join(f"{value:.3g} {unit}" for unit, value in values.items() if value is not None)
        return f"pH {self.ph_range[0]:g} to {self.ph_range[1]:g} at {known}"

    def ph(self, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """pH and its derivative by the share. Both are NaN outside the calibrated range.

        Beyond the samples' shares the curve goes on straight, so that it cannot turn back into that range.
        """
        curve, nearest = Polynomial(self.coefficients), np.clip(share, *self.share_range)
        slope = curve.deriv()(nearest)
        ph = curve(nearest) + slope * (share - nearest)
        inside = (ph >= self.ph_range[0]) & (ph <= self.ph_range[1])
        return np.where(inside, ph, np.nan), np.where(inside, slope, np.nan)

    def write(self, path: str | Path) -> None:
        """As a JSON file, for `ph_calibration`."""
        write_json(Path(path), self.model_dump(mode="json"))


def load_ph_agent(agent: str | Path) -> PhAgent:
    """A preset or a TOML file."""
    return read_model(PhAgent, agent, PRESETS, "agent")


def load_ph_calibration(source: str | Path) -> PhCalibration:
    """From its file, or from the folder that `cestkit calibrate` wrote."""
    path = Path(source) / FILE_NAME if Path(source).is_dir() else Path(source)
    with blaming(path):
        return PhCalibration.checked(**read_json(path))


@dataclass(frozen=True, eq=False, repr=False)
class TwoPeaks(VoxelFit):
    """A `VoxelFit` of -1 / Z as a baseline minus the `LINES`, whose shapes are fixed."""

    @cached_property
    def stand_out(self) -> np.ndarray:
        """(x, y, z): where both peaks are above their errors."""
        first, second = (self.maps[name] > _EACH_OVER_ERROR * self.errors[name] for name in HEIGHTS)
        return first & second & (self._sum > _BOTH_OVER_ERROR * self.error_of(dict.fromkeys(HEIGHTS, 1.0)))

    @cached_property
    def share(self) -> np.ndarray:
        """(x, y, z): the second peak over the sum of both, where they `stand_out`."""
        return self.maps[HEIGHTS[1]] / np.where(self.stand_out, self._sum, np.nan)

    @cached_property
    def share_error(self) -> np.ndarray:
        total = np.where(self.stand_out, self._sum, np.nan)
        return self.error_of(dict(zip(HEIGHTS, (-self.share / total, (1 - self.share) / total), strict=True)))

    @property
    def far_z(self) -> np.ndarray:
        """(x, y, z): Z far from water and the peaks, unless a difference was fitted."""
        return -1 / self.maps["baseline"]

    @property
    def _sum(self) -> np.ndarray:
        return self.maps[HEIGHTS[0]] + self.maps[HEIGHTS[1]]


def fit_two_peaks(z: ZSpectra, agent: PhAgent, mask: ArrayLike | None, before: ZSpectra | None = None) -> TwoPeaks:
    """Fit 1 / Z, or its rise since `before`, as a constant, the wings of water and the agent's two lines.

    Each point is weighted by its noise, so that the residual is in units of Z.
    """
    _require_offsets(z.offsets_ppm, agent)
    voxels = Voxels.of(z, mask)
    if before is not None:
        _require_offsets(before.offsets_ppm, agent)
        voxels = voxels.where(before.usable(voxels.usable))
    shifts = shifts_of(z, voxels.usable)
    inside = agent.covers(z.true_offsets_ppm.astype(np.float32) - np.nan_to_num(shifts)[:, None])
    used = inside.any(0)
    offsets, inverse = z.true_offsets_ppm[used], 1 / np.maximum(voxels.rows(z.data)[:, used], _LEAST_Z)
    variance = inverse**4
    if before is not None:  # read at the same distances from its own water line, as far as it sampled them
        apart = shifts_of(before, voxels.usable) - shifts
        earlier = 1 / np.maximum(rows_at(before.true_offsets_ppm, offsets, voxels.rows(before.data), apart), _LEAST_Z)
        inverse, variance = np.nan_to_num(inverse - earlier), variance + earlier**4
    weights = np.nan_to_num(inside[:, used] / np.sqrt(variance))

    shapes = [(_WATER_WIDTH_PPM, 0.0), *((peak.width, peak.center) for peak in agent.peaks)]
    lower, upper = (np.r_[bound, *([bound, *shape] for shape in shapes)] for bound in (-_NO_BOUND, _NO_BOUND))
    problem = Problem(lorentzians, offsets, lower, upper, np.zeros(len(LINES)), shifts, weights)
    names = ["baseline", *(f"{line}_{quantity}" for line in LINES for quantity in QUANTITIES)]
    return TwoPeaks(voxels, [Solved(names, problem, problem.solve(-inverse, (lower + upper) / 2))], noise=z.noise)


def _require_offsets(offsets_ppm: np.ndarray, agent: PhAgent) -> None:
    offsets = np.unique(offsets_ppm[agent.covers(offsets_ppm)])
    for peak in agent.peaks:
        if (abs(offsets - peak.center) <= max(_NEAR_PPM, peak.width / 2)).sum() < _FEWEST_NEAR:
            raise UnsupportedError(f"The offsets do not resolve the peak of {agent.name} at {peak.center:g} ppm.")
    if len(offsets) < _FEWEST_OFFSETS:
        raise UnsupportedError(f"Fewer than {_FEWEST_OFFSETS} offsets lie on and around the peaks of {agent.name}.")
