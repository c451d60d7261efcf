"""A head with known tissues, lesions and fields, and one scan of it."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.keywords import SimulateBrainKeywords
from cestkit.data.offsets import unsaturated
from cestkit.data.options import with_keywords
from cestkit.physics.pulseq import load_sequence
from cestkit.physics.sequence import PulseSequence, block_sequence
from cestkit.simulation.anatomy import CENTER_MM, draw_head, smooth_field
from cestkit.simulation.head import M0_PPM, OFFSETS_PPM, SATURATION_S, BrainScan, Head
from cestkit.simulation.options import BRAIN_DEFAULTS, BrainOptions
from cestkit.simulation.spectrum import listed_ppm

_MATRIX, _VOXEL_MM, _THICKEST_SLAB_MM = (104, 128), (1.7, 1.7, 3.0), 163.2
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


def make_head(
    shape: tuple[int, int, int] = (*_MATRIX, BRAIN_DEFAULTS.slices),
    voxel_mm: tuple[float, float, float] = _VOXEL_MM,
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

    Examples
    --------
    >>> series = ck.make_head((52, 64, 1), (3.4, 3.4, 3)).scan(b1_ut=0.9).series
    """
    rng, affine = np.random.default_rng(seed), np.diag([*voxel_mm, 1.0])
    affine[:3, 3] = CENTER_MM - (np.array(shape) - 1) / 2 * voxel_mm
    mm = (np.moveaxis(np.indices(shape), 0, -1) * voxel_mm + affine[:3, 3]).astype(np.float32)
    fractions = draw_head(mm, float(np.mean(voxel_mm)), rng)
    labels = np.zeros(shape, np.uint8)
    for label, (position, radius) in enumerate(_LESIONS if lesions else (), 1):
        labels[np.linalg.norm(mm - [*position, CENTER_MM[2]], axis=-1) <= radius] = label
    fractions[labels > 0] = [0, 0, 1, 0, 0]
    filled = fractions.sum(-1)
    shares = np.where(filled[..., None] > 0, fractions / np.maximum(filled, 1e-6)[..., None], np.float32(0.2))
    properties = {}
    for name, values in _TISSUES.items():
        texture = 1 + 0.035 * smooth_field(mm, 22, rng) + 0.015 * rng.standard_normal(shape, np.float32)
        gain = np.where(labels, np.float32(_LESION_GAINS.get(name, 1)), 1)
        properties[name] = shares @ np.array(values, np.float32) * texture * gain
    sinus = np.exp(-np.square(mm - np.array([0, 70, -15], np.float32)).sum(-1) / 35**2)
    b0_ppm = 0.1 * smooth_field(mm, 160, rng) + 0.5 * sinus
    b1_rel = 0.62 + 0.6 * np.exp(-np.square(mm).sum(-1) / 65**2) + 0.03 * smooth_field(mm, 150, rng)
    m0 = 800 * filled * properties.pop("density") * (1 + 0.1 * smooth_field(mm, 200, rng))
    return Head(affine, fractions, labels, properties, m0, b0_ppm, b1_rel, float(larmor_mhz))


@with_keywords(BrainOptions)
def simulate_brain(**options: Unpack[SimulateBrainKeywords]) -> BrainScan:
    """One scan of a new head. `make_head` and `Head.scan` offer more.

    Examples
    --------
    >>> series = ck.simulate_brain(slices=1, noise=0.02).series
    """
    given = BrainOptions.checked(**options)
    if given.sequence is not None:
        for name in ("b1_ut", "offsets", "saturation_s", *given.train):
            if name in given.model_fields_set:
                raise CestError(f"A `sequence` has its own saturation, so `{name}` does not apply.")
        return _played(given, load_sequence(given.sequence))
    offsets = OFFSETS_PPM if given.offsets is None else listed_ppm(given.offsets)
    offsets = offsets[~unsaturated(offsets, "1H")]
    if not len(offsets):
        raise CestError("All `offsets` are those of M0.")
    if given.saturation_s or any(given.train.values()):
        settings = np.r_[M0_PPM, offsets], given.b1_ut, given.saturation_s or given.train_s or SATURATION_S
        scan = _played(given, block_sequence(*settings, m0_frames=(0,), larmor_mhz=given.larmor_mhz, **given.train))
        return replace(scan, series=replace(scan.series, **given.train), z=replace(scan.z, **given.train))
    head = _head(given.slices, given.larmor_mhz, given.seed)
    imaging = given.model_dump(include={"noise", "motion", "artifacts", "seed"})
    return head.scan(given.b1_ut, offsets, **imaging)


def _head(slices: int, larmor_mhz: float, seed: int) -> Head:
    thickness_mm = min(_VOXEL_MM[2], _THICKEST_SLAB_MM / slices)
    return make_head((*_MATRIX, slices), (*_VOXEL_MM[:2], thickness_mm), larmor_mhz=larmor_mhz, seed=seed)


def _played(given: BrainOptions, sequence: PulseSequence) -> BrainScan:
    slices = given.slices if "slices" in given.model_fields_set or given.sequence is None else 1
    larmor_mhz = given.larmor_mhz
    if sequence.design_mhz and "larmor_mhz" not in given.model_fields_set:
        larmor_mhz = sequence.design_mhz
    head = _head(slices, larmor_mhz, given.seed)
    return head.play(sequence, noise=given.noise, motion=given.motion, artifacts=given.artifacts, seed=given.seed)
