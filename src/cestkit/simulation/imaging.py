"""From each frame's true signal to the magnitude images that a scanner stores of a living head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cestkit.data.geometry import voxel_size
from cestkit.numerics.filters import blur
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.rigid import rigid_matrices
from cestkit.numerics.splines import interpolating_spline, resample
from cestkit.simulation.anatomy import CENTER_MM

_DRIFT, _JERK = 0.04, (0.3, 0.8)  # mm or degrees: the standard deviation of a step, and the range of one sudden move
_THROUGH_PLANE, _THINNEST_MM = 0.4, 15  # the share of that motion out of the plane, in a slab at least this thick
_GAIN, _GAIN_MM = 0.005, 35.0
"""The gain wavers by this share, alike over this distance."""
_PULSATION, _PULSATION_MM = 0.025, 5.0
"""Fluid flows in and out of a voxel."""
_BREATHING = 0.005
"""Breathing changes each phase-encoding line by this share."""
_VESSELS, _VESSEL_FLOW = 4, 0.15


@dataclass(frozen=True)
class Imaging:
    """The faults of a scan, as in `BrainOptions`."""

    noise: float
    motion: float
    artifacts: float
    seed: int

    def acquire(
        self,
        signals: Sequence[np.ndarray | float],
        m0: np.ndarray,
        fluid: np.ndarray,
        brain: np.ndarray,
        affine: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The images (x, y, z, frame), and the head's transforms (frame, 4, 4).

        `signals` holds each frame's signal over `m0`, and `fluid` each voxel's share of CSF. Maps are (x, y, z).
        """
        sigma, voxel_mm = self.noise * float(m0[brain].mean()), voxel_size(affine)
        transforms = self._head_motion(len(signals), m0.shape[2] * voxel_mm[2])
        sources = Artifacts.of(fluid, brain, voxel_mm, np.random.default_rng(0))
        data = np.empty((*m0.shape, len(signals)), np.float32)

        def acquire_frame(frame: int) -> None:
            image = m0 * signals[frame]
            if self.motion:
                resample(interpolating_spline(image), np.linalg.inv(transforms[frame] @ affine) @ affine, image)
            if self.artifacts:
                image = sources.added_to(image, self.artifacts, np.random.default_rng([self.seed, 3, frame]))
            rng = np.random.default_rng([self.seed, 2, frame])
            real, imaginary = sigma * rng.standard_normal((2, *m0.shape), np.float32)
            data[..., frame] = np.hypot(image.real + real, image.imag + imaginary)

        parallel_map(acquire_frame, range(len(signals)))
        return data, transforms

    def _head_motion(self, frames: int, thickness_mm: float) -> np.ndarray:
        """A drift and one jerk, in world coordinates. A slab too thin to register in 3-D moves only in its plane."""
        rng = np.random.default_rng([self.seed, 1])
        poses = np.cumsum(rng.normal(0, _DRIFT, (frames, 6)), 0)
        jerk_frame = rng.integers(frames // 4, max(3 * frames // 4, 1))
        poses[jerk_frame:] += rng.uniform(*_JERK, 6) * rng.choice([-1, 1], 6)
        through = _THROUGH_PLANE if thickness_mm >= _THINNEST_MM else 0
        poses = self.motion * (poses - poses[0]) * [1, 1, through, through, through, 1]
        return rigid_matrices(poses[:, :3], np.radians(poses[:, 3:]), CENTER_MM)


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
