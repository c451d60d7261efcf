"""The shapes that a proton Z-spectrum is made of, in families whose members are about equally strong."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.axis import FrameAxis, Sweep
from cestkit.fitting.line_shape import line

_DIP_PPM = 1.05
"""Within this distance of water, B0 and the magnitude's kink allow any shape."""
_SOLUTES_PPM = 12.0
"""Beyond this distance from water, only the broad lines of paramagnetic agents lie."""
_MT_REACH_PPM = 50.0
"""A sweep that ends nearer to water sees too little of the MT line to tell where M0 lies."""
_NARROWEST_PPM = 0.3
_FAR_WIDTHS = (0.1, 0.3)
"""The widths of those lines, over their distance from water."""
_MT_CENTERS_PPM, _MT_WIDTHS_PPM = (-2.5, 0.0), (10, 20, 40, 80, 160)
_WATER_CENTERS_PPM, _WATER_WIDTHS_PPM = (-0.5, 0.0, 0.5), (0.5, 1, 2, 4)


@dataclass(frozen=True, eq=False)
class Family:
    """Spectral shapes (frame, member), which a spectrum holds in random amounts.

    Attributes
    ----------
    start : the first guess of a member's variance, for a spectrum with a mean square of 1.
    evidence : how many times what chance gives the family must explain, or else it fades.
    kinship : (member, member), how far members share their strength; zero where all have the same.
    """

    shapes: np.ndarray
    start: float
    evidence: float
    kinship: np.ndarray


def spectral_families(sweep: Sweep, brightness: np.ndarray) -> list[Family]:
    """All that may be real in a spectrum of this sweep, but for `single_lines`. `brightness` is each frame's."""
    offsets = sweep.offsets_ppm
    solutes = offsets[abs(offsets) < _SOLUTES_PPM]
    times = np.interp(sweep.frames, sweep.frames[[0, -1]], (-1, 1))
    drift = np.polynomial.legendre.legvander(times, 3)[:, 1:] * brightness[:, None]
    families = [
        _alike(_grid(offsets, _WATER_CENTERS_PPM, _WATER_WIDTHS_PPM), 1, 1),
        _alike(np.c_[_grid(offsets, _MT_CENTERS_PPM, _MT_WIDTHS_PPM), np.ones(len(offsets))], 1, 1),
        _alike(np.eye(len(offsets))[:, abs(offsets) < _DIP_PPM], 0.3, 1),
        _solute_lines(offsets, solutes, 3.0, 0.1),
        _solute_lines(offsets, solutes, 1.0, 0.03),
        _alike(_sidebands(offsets, solutes), 0.003, 1.3),
        _alike(drift, 0.001, 1.3),
        _alike(free_m0(sweep), 0.3, 1),
    ]
    return [family for family in families if family.shapes.size]


def free_m0(sweep: Sweep) -> np.ndarray:
    """(frame, 1), of unit length: the M0 frames together. (frame, 0) if there are none, or the others predict them."""
    is_m0 = np.isinf(sweep.offsets_ppm)
    if not is_m0.any() or abs(sweep.offsets_ppm[~is_m0]).max() >= _MT_REACH_PPM:
        return np.empty((len(is_m0), 0))
    return is_m0[:, None] / np.sqrt(is_m0.sum())


def single_lines(sweep: Sweep) -> np.ndarray:
    """(frame, line), of unit length: the lines that a spectrum has only few of.

    They are the narrowest line at and between the offsets, the lines of paramagnetic agents, and each M0 frame alone.
    """
    offsets = sweep.offsets_ppm
    sampled = np.unique(offsets[np.isfinite(offsets)])
    between = (sampled[1:] + sampled[:-1])[np.diff(sampled) < 1.2 * _NARROWEST_PPM] / 2
    centers = _on_grid(np.r_[sampled, between], _NARROWEST_PPM / 3)
    far = sampled[abs(sampled) >= _SOLUTES_PPM]
    paramagnetic = [_lines(offsets, far, share * abs(far)) for share in _FAR_WIDTHS]
    shapes = np.c_[_lines(offsets, centers, _NARROWEST_PPM), *paramagnetic, np.eye(len(offsets))[:, np.isinf(offsets)]]
    return shapes / np.linalg.norm(shapes, axis=0)


def among_solutes(offsets_ppm: np.ndarray) -> np.ndarray:
    """Which offsets lie beyond the water dip, but no farther out than the tissue's own lines."""
    return (abs(offsets_ppm) >= _DIP_PPM) & (abs(offsets_ppm) <= _SOLUTES_PPM)


def rough_directions(sweep: Sweep, share: float) -> np.ndarray:
    """(frame, direction), orthonormal: this `share` of the solutes' range, least like any line of 1 ppm or more."""
    inside = among_solutes(sweep.offsets_ppm)
    offsets = sweep.offsets_ppm[inside]
    background = _grid(offsets, _WATER_CENTERS_PPM, _WATER_WIDTHS_PPM + _MT_WIDTHS_PPM)
    shapes = np.c_[_lines(offsets, _on_grid(offsets, 0.1), 1.0), 100 * background]
    directions = np.linalg.eigh(shapes @ shapes.T)[1][:, : int(share * len(offsets))]
    return np.eye(len(inside))[:, inside] @ directions


def line_filter(axis: FrameAxis) -> np.ndarray:
    """(frame, frame): passes lines of 1 ppm or more and stops what is rougher. Frames outside the sweeps pass."""
    passed = np.eye(len(axis.order))
    for sweep in axis.sweeps:
        offsets = sweep.offsets_ppm
        solutes = np.sqrt(0.1) * _lines(offsets, np.arange(-_SOLUTES_PPM, _SOLUTES_PPM, 0.1), 1.0)
        shapes = np.c_[solutes, _grid(offsets, (0.0,), (10, 40)), np.ones(len(offsets))]
        prior = shapes @ shapes.T
        passed[np.ix_(sweep.frames, sweep.frames)] = np.linalg.solve(prior + 0.1 * np.eye(len(prior)), prior)
    return passed


def _alike(shapes: np.ndarray, start: float, evidence: float) -> Family:
    return Family(shapes, start, evidence, np.zeros((shapes.shape[1],) * 2))


def _solute_lines(offsets: np.ndarray, solutes: np.ndarray, width: float, start: float) -> Family:
    """Lines of one width everywhere. Their strength varies smoothly with their place."""
    centers = _on_grid(np.r_[solutes - width / 2, solutes, solutes + width / 2], width / 3)
    kinship = np.exp(-np.square((centers[:, None] - centers) / width))
    return Family(_lines(offsets, centers, width), start, 1.2, kinship)


def _sidebands(offsets: np.ndarray, solutes: np.ndarray) -> np.ndarray:
    """Pulses ripple the spectrum of a long T2 finely, but alike on both sides of water."""
    mirrored = np.isclose(solutes[:, None], -solutes, atol=0.05).any(1)
    return _lines(abs(offsets), solutes[mirrored & (solutes > 0)], _NARROWEST_PPM / 3)


def _on_grid(places: np.ndarray, step: float) -> np.ndarray:
    return np.unique(np.round(places / step)) * step


def _grid(offsets: np.ndarray, centers: tuple[float, ...], widths: tuple[float, ...]) -> np.ndarray:
    return np.hstack([_lines(offsets, np.array(centers), width) for width in widths])


def _lines(offsets: np.ndarray, centers: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    return line(offsets[:, None], 1.0, widths, centers)
