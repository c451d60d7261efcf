"""A brain CEST scan with known truth. The protocol follows Breitling et al. 2019."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.errors import CestError
from cestkit.data.geometry import voxel_size
from cestkit.data.options import with_keywords
from cestkit.data.series import Series, ZSpectra
from cestkit.fitting.line_shape import line
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.numerics.rigid import rigid_matrices
from cestkit.numerics.splines import interpolating_spline, resample
from cestkit.physics.pulseq import load_sequence
from cestkit.physics.sequence import PulseSequence
from cestkit.physics.simulate import bloch_mcconnell
from cestkit.simulation.anatomy import draw_head, smooth_field
from cestkit.simulation.artifacts import Artifacts
from cestkit.simulation.options import BRAIN_DEFAULTS, BrainOptions
from cestkit.simulation.saturation import Solute, spin_system, z_spectrum

_ONE_SIDE = np.r_[
    0.25, 0.5, 0.75, 1, 1.25, np.arange(1.5, 3.1, 0.3), 3.25, 3.5, 3.75, 4, 4.4, 4.8, 5.3, 6, 7, 9, 12, 18, 30, 50
]
OFFSETS_PPM = np.r_[-100, -75, -_ONE_SIDE[::-1], 0, _ONE_SIDE, 75].round(2)
"""54 uneven offsets."""
_M0_PPM, _SATURATION_S = -300.0, 3.5
_SOLUTES = {
    "amide": Solute(3.5, 45, 260),
    "amine": Solute(2.0, 800, 80),
    "noe": Solute(-3.4, 14, 2000),
    "mt": Solute(-2.4, 30, 35_000),
}
_TISSUES = {  # CSF, gray matter, white matter, muscle, fat
    "density": (1.2, 1.0, 0.85, 0.8, 1.1),
    "r1_hz": (0.24, 0.52, 0.8, 0.6, 1.5),
    "r2_hz": (2.0, 19.0, 26.0, 35.0, 35.0),
    "amide": (1e-4, 1.3e-3, 1.2e-3, 8e-4, 0.0),
    "amine": (5e-5, 6e-4, 5e-4, 1e-3, 0.0),
    "noe": (1e-4, 1.9e-2, 3.0e-2, 1.2e-2, 0.0),
    "mt": (5e-4, 0.065, 0.15, 0.1, 0.0),
}
_LESIONS = (((-27, -42), 10.0), ((30, 34), 5.0), ((31, -36), 3.0))  # in-plane position and radius, in mm
_LESION_GAINS = {"amide": 1.7, "noe": 0.75, "mt": 0.75, "r1_hz": 0.85}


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
        """Noise-free spectra, 0 outside the head. Without `fields`, B0 and B1 are perfect."""
        offsets, inside = np.asarray(offsets_ppm, np.float32), self.m0 > 0
        maps = self.properties | {"fat": self._fat}
        columns = {name: to_casorati(values, inside)[:, None] for name, values in maps.items()}
        b0, b1 = to_casorati(self.b0_ppm, inside)[:, None], to_casorati(self.b1_rel, inside)[:, None]

        def task(rows: slice) -> np.ndarray:
            local = {name: values[rows] for name, values in columns.items()}
            x, nutation = offsets - b0[rows] * fields, PROTON_MHZ_PER_T * float(b1_ut) * b1[rows] ** fields
            solutes = [(solute, local[name]) for name, solute in _SOLUTES.items()]
            water = z_spectrum(
                x * self.larmor_mhz, nutation, local["r1_hz"], local["r2_hz"], solutes, self.larmor_mhz, _SATURATION_S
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
        """Magnitude images with an M0 frame first, as a scanner would store them. See `BrainOptions`."""
        z = self.z(b1_ut, offsets_ppm)
        offsets = np.r_[_M0_PPM, z.offsets_ppm]
        data, transforms = self._acquire(
            lambda frame: z.data[..., frame - 1] if frame else 1.0, len(offsets), noise, motion, artifacts, seed
        )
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

        Each readout leaves the spins at equilibrium.

        Parameters
        ----------
        sequence : from `load_sequence` or `block_sequence`.
        noise, motion, artifacts, seed : as in `BrainOptions`.
        """
        inside, offsets = self.m0 > 0, sequence.offsets_ppm(self.larmor_mhz)
        maps = {"b0_ppm": self.b0_ppm, "b1_rel": self.b1_rel} | {
            f"{name}_f": self.properties[name] for name in _SOLUTES
        }
        maps |= {"water_t1": 1 / self.properties["r1_hz"], "water_t2": 1 / self.properties["r2_hz"]}
        vary = {name: to_casorati(values, inside) for name, values in maps.items()}
        water = bloch_mcconnell(spin_system(_SOLUTES, self.larmor_mhz), sequence, vary=vary)
        fat = to_casorati(self._fat, inside)[:, None] * (sequence.saturation["duration_s"] > 0)
        signal = abs(water + fat * (_z_of_fat(offsets - vary["b0_ppm"][:, None]) - water)).astype(np.float32)

        images = from_casorati(signal, inside, 0)
        data, transforms = self._acquire(
            lambda frame: images[..., frame], len(sequence), noise, motion, artifacts, seed
        )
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
        m0 = 1.0 if series.saturated.all() else signal[:, ~series.saturated].mean(1, keepdims=True)
        z = series.as_spectra(from_casorati(signal[:, series.saturated] / m0, inside, 0))
        return BrainScan(series, self, z, transforms)

    def _acquire(
        self,
        signal_of: Callable[[int], np.ndarray | float],
        frames: int,
        noise: float,
        motion: float,
        artifacts: float,
        seed: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The magnitude images of a moving head, from each frame's signal over M0; and the transforms."""
        sigma, grid = noise * float(self.m0[self.brain].mean()), self.m0.shape
        transforms = _head_motion(frames, motion, self, np.random.default_rng([seed, 1]))
        data = np.empty((*grid, frames), np.float32)
        sources = Artifacts.of(self.fractions[..., 0], self.brain, voxel_size(self.affine), np.random.default_rng(0))

        def acquire(frame: int) -> None:
            image = self.m0 * signal_of(frame)
            if motion:
                resample(
                    interpolating_spline(image), np.linalg.inv(transforms[frame] @ self.affine) @ self.affine, image
                )
            if artifacts:
                image = sources.added_to(image, artifacts, np.random.default_rng([seed, 3, frame]))
            real, imaginary = sigma * np.random.default_rng([seed, 2, frame]).standard_normal((2, *grid), np.float32)
            data[..., frame] = np.hypot(image.real + real, image.imag + imaginary)

        parallel_map(acquire, range(frames))
        return data, transforms


def _z_of_fat(offsets_ppm: np.ndarray) -> np.ndarray:
    return 1 - line(offsets_ppm, 0.85, 1.2, -3.4)


@dataclass(frozen=True, eq=False, repr=False)
class BrainScan(Brief):
    """A simulated series and its truth: the head, the noise-free `z`, and `transforms` as in `correct_motion`."""

    series: Series
    head: Head
    z: ZSpectra
    transforms: np.ndarray


def make_head(
    shape: tuple[int, int, int] = (104, 128, BRAIN_DEFAULTS.slices),
    voxel_mm: tuple[float, float, float] = (1.7, 1.7, 3.0),
    *,
    larmor_mhz: float = BRAIN_DEFAULTS.larmor_mhz,
    lesions: bool = True,
    seed: int = BRAIN_DEFAULTS.seed,
) -> Head:
    """A head on a grid that is centered on the ventricles. Every property has smooth and voxel-wise texture.

    Parameters
    ----------
    shape, voxel_mm : the grid (x, y, z), and its voxels' edges.
    larmor_mhz : the scanner's frequency.
    lesions : whether it has its three lesions.
    seed : chooses its folds, texture and fields.
    """
    rng, affine = np.random.default_rng(seed), np.diag([*voxel_mm, 1.0])
    affine[:3, 3] = [0, 0, 8] - (np.array(shape) - 1) / 2 * voxel_mm
    mm = (np.moveaxis(np.indices(shape), 0, -1) * voxel_mm + affine[:3, 3]).astype(np.float32)
    fractions = draw_head(mm, float(np.mean(voxel_mm)), rng)
    labels = np.zeros(shape, np.uint8)
    for label, (position, radius) in enumerate(_LESIONS if lesions else (), 1):
        labels[np.linalg.norm(mm - [*position, 8], axis=-1) <= radius] = label
    fractions[labels > 0] = [0, 0, 1, 0, 0]
    filled = fractions.sum(-1)
    shares = np.where(filled[..., None] > 0, fractions / np.maximum(filled, 1e-6)[..., None], np.float32(0.2))
    properties = {}
    for name, values in _TISSUES.items():
        texture = 1 + 0.035 * smooth_field(mm, 22, rng) + 0.015 * rng.standard_normal(shape, np.float32)
        properties[name] = (
            shares
            @ np.array(values, np.float32)
            * texture
            * np.where(labels, np.float32(_LESION_GAINS.get(name, 1)), 1)
        )
    sinus = np.exp(-np.square(mm - np.array([0, 70, -15], np.float32)).sum(-1) / 35**2)
    b0_ppm = 0.1 * smooth_field(mm, 160, rng) + 0.5 * sinus
    b1_rel = 0.62 + 0.6 * np.exp(-np.square(mm).sum(-1) / 65**2) + 0.03 * smooth_field(mm, 150, rng)
    m0 = 800 * filled * properties.pop("density") * (1 + 0.1 * smooth_field(mm, 200, rng))
    return Head(affine, fractions, labels, properties, m0, b0_ppm, b1_rel, float(larmor_mhz))


@with_keywords(BrainOptions)
def simulate_brain(**options: float | str | Path) -> BrainScan:
    """One scan of a new head. `make_head` and `Head.scan` offer more."""
    given = BrainOptions.checked(**options)
    if given.sequence is not None:
        return _played(given, load_sequence(given.sequence))
    head = _head(given.slices, given.larmor_mhz, given.seed)
    return head.scan(given.b1_ut, noise=given.noise, motion=given.motion, artifacts=given.artifacts, seed=given.seed)


def _head(slices: int, larmor_mhz: float, seed: int) -> Head:
    return make_head((104, 128, slices), (1.7, 1.7, min(3.0, 163.2 / slices)), larmor_mhz=larmor_mhz, seed=seed)


def _played(given: BrainOptions, sequence: PulseSequence) -> BrainScan:
    if "b1_ut" in given.model_fields_set:
        raise CestError("A `sequence` has its own amplitudes, so `b1_ut` does not apply.")
    settings = {"slices": 1, "larmor_mhz": sequence.design_mhz or given.larmor_mhz} | given.model_dump(
        exclude_unset=True
    )
    head = _head(int(settings["slices"]), settings["larmor_mhz"], given.seed)
    return head.play(sequence, noise=given.noise, motion=given.motion, artifacts=given.artifacts, seed=given.seed)


def _head_motion(frames: int, size: float, head: Head, rng: np.random.Generator) -> np.ndarray:
    """A drift and one jerk, in world coordinates. A slab too thin to register in 3-D moves only in its plane."""
    poses = np.cumsum(rng.normal(0, 0.04, (frames, 6)), 0)
    poses[rng.integers(frames // 4, max(3 * frames // 4, 1)) :] += rng.uniform(0.3, 0.8, 6) * rng.choice([-1, 1], 6)
    through = 0.4 * (head.m0.shape[2] * voxel_size(head.affine)[2] >= 15)
    poses = size * (poses - poses[0]) * [1, 1, through, through, through, 1]
    return rigid_matrices(poses[:, :3], np.radians(poses[:, 3:]), np.array([0, 0, 8.0]))
