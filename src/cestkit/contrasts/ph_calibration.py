"""Agents with two peaks, and the curve from those peaks' ratio to pH, as data."""

from pathlib import Path
from typing import Self

import numpy as np
from numpy.polynomial import Polynomial
from pydantic import Field, model_validator

from cestkit.data.options import Options
from cestkit.fitting.model_files import presets_in, read_model
from cestkit.io.text import blaming, read_json, write_json

PRESETS = presets_in(Path(__file__).parent / "ph_agents")
FILE_NAME = "ph_calibration.json"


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
