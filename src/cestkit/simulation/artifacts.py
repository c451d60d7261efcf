"""What a living subject adds to each frame besides thermal noise."""

from dataclasses import dataclass

import numpy as np

from cestkit.numerics.filters import blur

_GAIN, _GAIN_MM = 0.005, 35.0
"""The gain wavers by this share, alike over this distance."""
_PULSATION, _PULSATION_MM = 0.025, 5.0
"""Fluid flows in and out of a voxel."""
_BREATHING = 0.005
"""Breathing changes each phase-encoding line by this share."""
_VESSELS, _VESSEL_FLOW = 4, 0.15


@dataclass(frozen=True, eq=False)
class Artifacts:
    """The sources of a head's artifacts, as (x, y, z) maps from 0 to 1. Phase is encoded along y."""

    fluid: np.ndarray
    vessels: np.ndarray
    voxel_mm: np.ndarray

    @classmethod
    def of(cls, fluid: np.ndarray, brain: np.ndarray, voxel_mm: np.ndarray, rng: np.random.Generator) -> "Artifacts":
        """With a few vessels that run through all slices, at random places in the `brain`."""
        centers = np.zeros(brain.shape[:2], np.float32)
        centers[tuple(rng.choice(np.argwhere(brain.any(2)), _VESSELS).T)] = 1
        vessels = blur(centers, (1, 1))
        return cls(fluid, vessels[..., None] / vessels.max(), voxel_mm)

    def added_to(self, image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
        """One frame (x, y, z) as a complex image with ghosts. A `strength` of 1 is typical of a measured scan."""
        wavering = _GAIN * self._field(_GAIN_MM, rng) + _PULSATION * self.fluid * self._field(_PULSATION_MM, rng)
        # Each line is acquired at its own moment, so whatever changes between them is smeared along y.
        breath, breath_phase, flow = strength * rng.standard_normal((3, 1, image.shape[1], 1))
        lines = np.fft.fft(image * (1 + strength * wavering), axis=1)
        lines *= 1 + _BREATHING * (breath + 1j * breath_phase)
        lines += _VESSEL_FLOW * flow * np.fft.fft(image * self.vessels, axis=1)
        return np.fft.ifft(lines, axis=1)

    def _field(self, sigma_mm: float, rng: np.random.Generator) -> np.ndarray:
        field = blur(rng.standard_normal(self.fluid.shape, np.float32), sigma_mm / self.voxel_mm, "wrap")
        return field / np.sqrt(np.square(field).mean())
