"""Heads with a scalp and coil shading, imaged at any pose, so that where each voxel belongs is known."""

from functools import cache

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import cestkit as ck
from cestkit.simulation.anatomy import draw_head, smooth_field

SIGNAL = {  # CSF, gray matter, white matter, muscle, fat
    "m0": (1.1, 1.0, 0.87, 0.8, 1.1),
    "saturated": (1.05, 0.8, 0.58, 0.55, 1.0),
    "t1": (0.2, 0.6, 0.9, 0.5, 1.4),
    "t2": (1.5, 0.7, 0.5, 0.25, 0.8),
    "brain": (0.2, 0.6, 0.9, 0, 0),
}
_GRID, _VOXEL_MM = np.array([84, 100, 78]), 2.0
_AFFINE = from_matvec(np.eye(3) * _VOXEL_MM, -(_GRID - 1) / 2 * _VOXEL_MM)


@cache
def tissues(seed):
    """Heads of different seeds have other folds."""
    mm = apply_affine(_AFFINE, np.moveaxis(np.indices(_GRID), 0, -1)).astype(np.float32)
    return draw_head(mm, _VOXEL_MM, np.random.default_rng(seed))


def grid(shape, voxel_mm, center=(0, 0, 8)):
    return from_matvec(np.diag(voxel_mm), center - (np.array(shape) - 1) / 2 * voxel_mm)


def moved(degrees=(0, 0, 0), mm=(0, 0, 0), scale=1.0):
    return from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix() * scale, mm)


def places(shape, affine):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def bent(mm, size_mm):
    rng = np.random.default_rng(5)
    return mm + size_mm * np.stack([smooth_field(mm, 90, rng) for _ in range(3)], -1)


def sampled(values, mm):
    indices = np.moveaxis(apply_affine(np.linalg.inv(_AFFINE), mm), -1, 0)
    return ndimage.map_coordinates(values, indices, order=1)


def image(contrast, mm, *, head=0, coil=0, noise=0.02):
    """The head at the places `mm`. The coil's sensitivity varies about threefold."""
    rng = np.random.default_rng(coil)
    signal = sampled(tissues(head) @ np.array(SIGNAL[contrast], np.float32), mm)
    if coil:
        signal *= np.exp(0.25 * smooth_field(mm, 220, rng))
    return 500 * abs(signal + noise * rng.standard_normal(signal.shape))


def anatomy(contrast="t1", *, head=0, coil=1, noise=0.02):
    return ck.Volume(image(contrast, places(_GRID, _AFFINE), head=head, coil=coil, noise=noise), _AFFINE)


def scan(mm, header, *, head=0, noise=0.02):
    """Two frames, which have seen the head at the places `mm`, whatever the `header` says."""
    rng = np.random.default_rng(3)
    frames = np.stack([image(name, mm, head=head, coil=2, noise=0) for name in ("m0", "saturated")], -1)
    return ck.Series(
        abs(frames + 500 * noise * rng.standard_normal(frames.shape))[..., [0, 1, 1, 1]], [-300, -7, 7, 9], header
    )


def slab(slices, motion, *, head=0, bend_mm=0, noise=0.02, height_mm=8):
    """A scan whose header does not know of the head's `motion`, and the true place of each of its voxels."""
    shape = (88, 104, slices)
    header = grid(shape, (2, 2, 3), (0, 0, height_mm))
    mm = places(shape, motion @ header)
    mm = bent(mm, bend_mm) if bend_mm else mm
    return scan(mm, header, head=head, noise=noise), mm


def error_mm(transform, scan, true_mm, scale=1):
    """How far the brain's voxels are put from their true places, on average."""
    brain = sampled(tissues(0)[..., :3].sum(-1), true_mm) > 0.5
    found = transform.moved(places(scan.grid, scan.affine)) / scale
    return np.linalg.norm(found - true_mm, axis=-1)[brain].mean()


RODENT_SCALE = 1 / 14


def rodent(contrast, mm, *, head=0, coil_mm=130):
    """At a human's size: the brain lies on top of jaw muscles, behind a thin skull, and under a surface coil."""
    brain = sampled(tissues(head)[..., :3] @ np.array(SIGNAL[contrast][:3], np.float32), mm)
    is_head = np.linalg.norm((mm - [0, 0, -40]) / [100, 170, 115], axis=-1) < 1
    is_muscle = is_head & (np.linalg.norm(mm / [66, 82, 60], axis=-1) > 1.04)
    fibers = 1 + 0.15 * smooth_field(mm, 35, np.random.default_rng(head))
    signal = (brain + SIGNAL[contrast][3] * is_muscle * fibers) * np.exp((mm[..., 2] - 60) / coil_mm)
    return 500 * abs(signal + 0.01 * np.random.default_rng(coil_mm).standard_normal(signal.shape))
