"""A simulated head, and its scans. The default protocol follows Breitling et al. 2019."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.series import Series, ZSpectra
from cestkit.fitting.line_shape import line
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.simulate import approximated
from cestkit.simulation.imaging import Imaging
from cestkit.simulation.options import BRAIN_DEFAULTS
from cestkit.simulation.saturation import Solute, spin_system, z_spectrum

_ONE_SIDE = np.r_[
    0.25, 0.5, 0.75, 1, 1.25, np.arange(1.5, 3.1, 0.3), 3.25, 3.5, 3.75, 4, 4.4, 4.8, 5.3, 6, 7, 9, 12, 18, 30, 50
]
OFFSETS_PPM = np.r_[-100, -75, -_ONE_SIDE[::-1], 0, _ONE_SIDE, 75].round(2)
"""54 uneven offsets."""
M0_PPM, SATURATION_S = -300.0, 3.5
_NOISE_OVER_ERROR = 5
_SOLUTES = {
    "amide": Solute(3.5, 45, 260),
    "amine": Solute(2.0, 800, 80),
    "noe": Solute(-3.4, 14, 2000),
    "mt": Solute(-2.4, 30, 35_000),
}


@dataclass(frozen=True, eq=False, repr=False)
class Head(Brief):
    """The truth, as (x, y, z) maps.

    Attributes
    ----------
    fractions : (x, y, z, 5) CSF, gray matter, white matter, muscle and fat.
    lesions : 1, 2 and 3 in the lesions of 20, 10 and 6 mm.
    properties : each voxel's relaxation rates and pool sizes.
    """

    affine: np.ndarray
    fractions: np.ndarray
    lesions: np.ndarray
    properties: dict[str, np.ndarray]
    m0: np.ndarray
    b0_ppm: np.ndarray
    b1_rel: np.ndarray
    larmor_mhz: float

    @property
    def brain(self) -> np.ndarray:
        return self.fractions[..., :3].sum(-1) > 0.9

    @property
    def tissue(self) -> np.ndarray:
        """1 CSF, 2 gray matter, 3 white matter."""
        return ((self.fractions[..., :3].argmax(-1) + 1) * self.brain).astype(np.uint8)

    @property
    def _fat(self) -> np.ndarray:
        return self.fractions[..., 4] / np.maximum(self.fractions.sum(-1), 1e-6)

    def z(
        self, b1_ut: float = BRAIN_DEFAULTS.b1_ut, offsets_ppm: ArrayLike = OFFSETS_PPM, *, fields: bool = True
    ) -> ZSpectra:
        """Noise-free spectra, 0 outside the head.

        Parameters
        ----------
        b1_ut : the nominal amplitude of a block pulse of 3.5 s.
        offsets_ppm : (frame,) its offsets.
        fields : whether they have the head's errors of B0 and B1.
        """
        offsets, inside = np.asarray(offsets_ppm, np.float32), self.m0 > 0
        maps = self.properties | {"fat": self._fat}
        columns = {name: to_casorati(values, inside)[:, None] for name, values in maps.items()}
        b0, b1 = to_casorati(self.b0_ppm, inside)[:, None], to_casorati(self.b1_rel, inside)[:, None]
        if not fields:
            b0, b1 = np.zeros_like(b0), np.ones_like(b1)

        def task(rows: slice) -> np.ndarray:
            local = {name: values[rows] for name, values in columns.items()}
            x, nutation = offsets - b0[rows], PROTON_MHZ_PER_T * float(b1_ut) * b1[rows]
            solutes = [(solute, local[name]) for name, solute in _SOLUTES.items()]
            water = z_spectrum(
                x * self.larmor_mhz, nutation, local["r1_hz"], local["r2_hz"], solutes, self.larmor_mhz, SATURATION_S
            )
            return water + local["fat"] * (_z_of_fat(x) - water)

        rows = np.concatenate(parallel_map(task, chunks(len(b0), 2048)))
        return ZSpectra(
            from_casorati(rows, inside, 0),
            np.asarray(offsets_ppm),
            self.affine,
            larmor_mhz=self.larmor_mhz,
            b1_ut=b1_ut,
        )

    def scan(
        self,
        b1_ut: float = BRAIN_DEFAULTS.b1_ut,
        offsets_ppm: ArrayLike = OFFSETS_PPM,
        *,
        noise: float = BRAIN_DEFAULTS.noise,
        motion: float = BRAIN_DEFAULTS.motion,
        artifacts: float = BRAIN_DEFAULTS.artifacts,
        seed: int = BRAIN_DEFAULTS.seed,
    ) -> "BrainScan":
        """Magnitude images with an M0 frame first, as a scanner would store them.

        Parameters
        ----------
        b1_ut, offsets_ppm : as for `z`.
        noise : the Rician noise level, over the brain's mean M0.
        motion : the size of the head's motion: 1 is about a millimeter, and 0 is none.
        artifacts : pulsation, ghosts and wavering gain: 1 is typical of a living subject, and 0 is none.
        seed : chooses all three.
        """
        z = self.z(b1_ut, offsets_ppm)
        offsets = np.r_[M0_PPM, z.offsets_ppm]
        data, transforms = self._acquire([1.0, *np.moveaxis(z.data, -1, 0)], Imaging(noise, motion, artifacts, seed))
        return BrainScan(Series(data, offsets, self.affine, **z.acquisition), self, z, transforms)

    def play(
        self,
        sequence: PulseSequence,
        *,
        noise: float = BRAIN_DEFAULTS.noise,
        motion: float = BRAIN_DEFAULTS.motion,
        artifacts: float = BRAIN_DEFAULTS.artifacts,
        seed: int = BRAIN_DEFAULTS.seed,
    ) -> "BrainScan":
        """As `scan`, with a frame for each readout of a sequence, by the Bloch-McConnell equations in every voxel.

        Each readout leaves the spins at equilibrium. A polynomial stands in where it errs by a fifth of the `noise`.

        Parameters
        ----------
        sequence : from `load_sequence` or `block_sequence`.
        noise, motion, artifacts, seed : as for `scan`.
        """
        inside, offsets = self.m0 > 0, sequence.offsets_ppm(self.larmor_mhz)
        maps = {f"{name}_f": self.properties[name] for name in _SOLUTES}
        maps |= {"b0_ppm": self.b0_ppm, "b1_rel": self.b1_rel}
        maps |= {"water_t1": 1 / self.properties["r1_hz"], "water_t2": 1 / self.properties["r2_hz"]}
        vary = {name: to_casorati(values, inside) for name, values in maps.items()}
        water = approximated(spin_system(_SOLUTES, self.larmor_mhz), sequence, vary, noise / _NOISE_OVER_ERROR)
        fat = to_casorati(self._fat, inside)[:, None] * (sequence.saturation["duration_s"] > 0)
        signal = abs(water + fat * (_z_of_fat(offsets - vary["b0_ppm"][:, None]) - water)).astype(np.float32)

        images = from_casorati(signal, inside, 0)
        data, transforms = self._acquire(list(np.moveaxis(images, -1, 0)), Imaging(noise, motion, artifacts, seed))
        b1_ut, seconds = sequence.b1_ut(PROTON_MHZ_PER_T).round(3), sequence.saturation["duration_s"]
        series = Series(
            data,
            offsets,
            self.affine,
            m0_frames=sequence.m0_frames or None,
            larmor_mhz=self.larmor_mhz,
            b1_ut=b1_ut if b1_ut.any() else None,
            saturation_s=seconds if seconds.any() else None,
        )
        if not series.saturated.all():
            signal /= signal[:, ~series.saturated].mean(1, keepdims=True)
        z = series.as_spectra(from_casorati(signal[:, series.saturated], inside, 0))
        return BrainScan(series, self, z, transforms)

    def _acquire(self, signals: list[np.ndarray | float], imaging: Imaging) -> tuple[np.ndarray, np.ndarray]:
        return imaging.acquire(signals, self.m0, self.fractions[..., 0], self.brain, self.affine)


def _z_of_fat(offsets_ppm: np.ndarray) -> np.ndarray:
    return 1 - line(offsets_ppm, 0.85, 1.2, -3.4)


@dataclass(frozen=True, eq=False, repr=False)
class BrainScan(Brief):
    """A simulated series and its truth: the head, the noise-free `z`, and `transforms` as in `correct_motion`."""

    series: Series
    head: Head
    z: ZSpectra
    transforms: np.ndarray
