"""The noise of frames that were not denoised: from the roughness of each spectrum, or else of the images."""

from dataclasses import replace

import numpy as np

from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.coverage import DIP_PPM
from cestkit.data.joint import join_frames
from cestkit.data.series import Images, ZSpectra, as_real
from cestkit.numerics.interpolate import merge_repeats
from cestkit.numerics.robust import noise_in

_ROUGHNESS_POINTS = 5
"""So many neighboring offsets lie on a cubic, but for their noise."""
_FEWEST_ROUGHNESSES = 6
_APART = 2
"""Voxels. Direct neighbors share their noise in images that were interpolated."""
_FEWEST_DIFFERENCES = 50


def frame_noise(z: ZSpectra, voxels: np.ndarray) -> np.ndarray | None:
    """(x, y, z): the noise of one frame. Unless `z` knows it, it is taken from the roughness of each spectrum.

    None if the spectra are denoised or have too few offsets to show it.
    """
    if z.noise is not None:
        return z.noise
    if z.denoised or (differences := _rough_directions(z.offsets_ppm)) is None:
        return None
    return from_casorati(noise_in(to_casorati(z.data, voxels) @ differences), voxels)  # the median passes over peaks


def with_noise_of_images(scan: Images, mask: np.ndarray) -> Images:
    """A scan whose offsets are too few to show its noise, with the level that the voxels of `mask` (x, y, z) show.

    The weaker half of the principal components holds little anatomy, and differences within a slice hold less.
    """
    if scan.noise is not None or scan.denoised or _rough_directions(scan.offsets_ppm[scan.saturated]) is not None:
        return scan
    voxels = mask & scan.valid
    rows = as_real(to_casorati(join_frames([scan]), voxels)).astype(float)
    weaker = from_casorati(rows @ np.linalg.eigh(rows.T @ rows)[1][:, : rows.shape[1] // 2], voxels)
    differences = weaker[_APART:] - weaker[:-_APART]
    differences = differences[np.isfinite(differences)]
    if len(differences) < _FEWEST_DIFFERENCES:
        return scan
    return replace(scan, noise=np.full(scan.grid, noise_in(differences) / np.sqrt(2)))


def _rough_directions(offsets_ppm: np.ndarray) -> np.ndarray | None:
    """(frame, direction) unit vectors in which a smooth spectrum has no part, or None if there are too few."""
    offsets, merged = merge_repeats(offsets_ppm, np.eye(len(offsets_ppm)))
    middles = offsets[_ROUGHNESS_POINTS // 2 : -(_ROUGHNESS_POINTS // 2)]
    firsts = np.flatnonzero(abs(middles) > DIP_PPM)  # nearer to water, the spectrum itself is rough
    if len(firsts) < _FEWEST_ROUGHNESSES:
        return None
    differences = np.zeros((len(offsets), len(firsts)))
    for column, first in enumerate(firsts):
        points = slice(first, first + _ROUGHNESS_POINTS)
        distances = offsets[points, None] - offsets[points] + np.eye(_ROUGHNESS_POINTS)
        differences[points, column] = 1 / distances.prod(1)  # a divided difference
    differences = merged @ differences
    return (differences / np.linalg.norm(differences, axis=0)).astype(np.float32)
