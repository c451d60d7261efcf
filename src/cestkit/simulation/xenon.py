"""The two-compartment xenon phantom of Döpfert et al. 2014, as k-space with known truth."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from scipy.special import j1

from cestkit.data.brief import Brief
from cestkit.data.keywords import SimulateXenonKeywords
from cestkit.data.kspace import KSpace
from cestkit.data.options import with_keywords
from cestkit.fitting.line_shape import line
from cestkit.numerics.fourier import to_images
from cestkit.numerics.sampling import sampling_pattern
from cestkit.simulation.options import XenonOptions

OFFSETS_PPM = np.r_[1964.4, np.linspace(83.6, 72.8, 16)]
INNER_PPM, OUTER_PPM, WIDTH_PPM, DEPTH = 76.3, 79.5, 1.8, 1.5
"""Each compartment has Z = exp(-DEPTH / (1 + 4 (x - resonance)² / WIDTH_PPM²))."""
_FIELD_OF_VIEW_MM, _INNER_MM, _WALL_MM, _OUTER_MM, _INNER_CENTER_MM = 20.0, 2.1, 2.5, 4.5, np.array([0.4, -0.3])


@dataclass(frozen=True, eq=False, repr=False)
class XenonScan(Brief):
    """`truth` (x, y, 1, frame) is the noise-free magnitude. The three masks keep clear of all edges."""

    kspace: KSpace
    truth: np.ndarray
    inner: np.ndarray
    outer: np.ndarray
    background: np.ndarray


@with_keywords(XenonOptions)
def simulate_xenon(**options: Unpack[SimulateXenonKeywords]) -> XenonScan:
    """Acquire a square matrix with a variable flip angle.

    k-space is the closed-form transform of the tubes, so the images ring as real ones do.

    Examples
    --------
    >>> kspace = ck.simulate_xenon(size=32, lines=12).kspace
    """
    given = XenonOptions.checked(**options)
    size, noise, seed = given.size, given.noise, given.seed
    sampled = sampling_pattern(size, len(OFFSETS_PPM), given.lines, given.center_lines, seed=seed)
    steps = np.moveaxis(np.indices((size, size)), 0, -1) - size // 2
    k = steps / _FIELD_OF_VIEW_MM - [0.012, -0.02]  # an echo off the center gives the images a phase ramp

    def disk(radius_mm: float, center_mm: np.ndarray) -> np.ndarray:
        frequency = np.linalg.norm(k, axis=-1)
        centered = radius_mm * j1(2 * np.pi * radius_mm * frequency) / frequency
        return (centered * np.exp(-2j * np.pi * k @ center_mm))[..., None]

    inner, outer = (np.exp(-line(OFFSETS_PPM, DEPTH, WIDTH_PPM, ppm)) for ppm in (INNER_PPM, OUTER_PPM))
    full = (
        0.75 * disk(_INNER_MM, _INNER_CENTER_MM) * inner
        + (disk(_OUTER_MM, np.zeros(2)) - disk(_WALL_MM, _INNER_CENTER_MM)) * outer
    )
    # Equation 7: the lines of a frame share one magnetization.
    full = (full * 64 / _FIELD_OF_VIEW_MM**2 / np.sqrt(sampled.sum((0, 1))))[:, :, None]
    real, imaginary = np.random.default_rng([seed, 3]).normal(0, noise, (2, *full.shape))
    affine = np.diag([_FIELD_OF_VIEW_MM / size] * 2 + [20.0, 1.0])
    kspace = KSpace(full + real + 1j * imaginary, sampled, OFFSETS_PPM, affine, nucleus="129Xe", b1_ut=5.0, pulse_s=2.0)
    mm = (steps * _FIELD_OF_VIEW_MM / size)[:, :, None]
    from_inner, from_outer = np.linalg.norm(mm - _INNER_CENTER_MM, axis=-1), np.linalg.norm(mm, axis=-1)
    between = (from_inner > _WALL_MM + 0.4) & (from_outer < _OUTER_MM - 0.4)
    return XenonScan(kspace, abs(to_images(full)), from_inner < _INNER_MM - 0.5, between, from_outer > _OUTER_MM + 1.5)
