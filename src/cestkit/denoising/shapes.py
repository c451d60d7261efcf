"""The shapes that a proton Z-spectrum is made of, and the directions in which it is too rough to be real."""

from dataclasses import dataclass

import numpy as np

from cestkit.data.coverage import DIP_PPM
from cestkit.denoising.axis import FrameAxis, Sweep
from cestkit.denoising.settings import GROUPED
from cestkit.fitting.line_shape import line

_WATER = ((-0.5, 0.0, 0.5), (0.5, 1, 2, 4))
_MT = ((-2.5, 0.0), (10, 20, 40, 80, 160))
"""The centers and the widths of their lines, in ppm."""
_LINES_PER_WIDTH = 3
_FILTER_EDGE = 1 / 3
"""`line_filter` passes half of a direction in which lines of unit height have this power."""


@dataclass(frozen=True, eq=False)
class Family:
    """Spectral `shapes` (frame, member), which a spectrum holds in random amounts.

    `closeness` (member, member) says how far two members share their strength. It is zero where all have the same.
    """

    shapes: np.ndarray
    closeness: np.ndarray


def spectral_families(sweep: Sweep) -> list[Family]:
    """Water, MT, the lines of tissue, and sidebands."""
    offsets, single = sweep.offsets_ppm, np.eye(len(sweep.frames))
    # Within the water dip, B0 and the kink of the magnitude allow any shape.
    water = np.c_[_grid(offsets, *_WATER), single[:, abs(offsets) < DIP_PPM]]
    mt = np.c_[_grid(offsets, *_MT), np.ones(len(offsets)), single[:, np.isinf(offsets)]]
    families = [Family(shapes, np.zeros((shapes.shape[1],) * 2)) for shapes in (water, mt, _sidebands(offsets))]
    families += [_tissue_lines(offsets, width) for width in GROUPED.line_widths_ppm]
    return [family for family in families if family.shapes.size]


def narrow_lines(sweep: Sweep) -> np.ndarray:
    """(frame, line), of unit length: the narrowest line that can lie at each offset, and each M0 frame alone."""
    offsets = sweep.offsets_ppm
    centers = offsets[np.isfinite(offsets)]
    widths = np.where(
        abs(centers) < GROUPED.solutes_ppm, GROUPED.narrow_line_ppm, GROUPED.far_line_share * abs(centers)
    )
    shapes = np.c_[_lines(offsets, centers, widths), np.eye(len(offsets))[:, np.isinf(offsets)]]
    return shapes / np.linalg.norm(shapes, axis=0)


def rough_directions(sweep: Sweep) -> np.ndarray:
    """(frame, direction), orthonormal: the part of the solutes' range that is least like any line of tissue."""
    inside = (abs(sweep.offsets_ppm) >= DIP_PPM) & (abs(sweep.offsets_ppm) <= GROUPED.solutes_ppm)
    offsets = sweep.offsets_ppm[inside]
    background = 100 * np.c_[_grid(offsets, *_WATER), _grid(offsets, *_MT)]  # as much stronger as it is in tissue
    shapes = np.c_[_tissue_lines(offsets, GROUPED.line_widths_ppm[0]).shapes, background]
    directions = np.linalg.eigh(shapes @ shapes.T)[1][:, : int(GROUPED.rough_share * len(offsets))]
    return np.eye(len(inside))[:, inside] @ directions


def smooth_sweeps(sweeps: tuple[Sweep, ...], brightness: np.ndarray) -> tuple[Sweep, ...]:
    """The sweeps along which the mean signal, `brightness` (frame,), is smooth."""
    smooth = []
    for sweep in sweeps:
        rough, spectrum = rough_directions(sweep), brightness[sweep.frames]
        roughness = abs(rough @ (spectrum @ rough))[rough.any(1)]
        if len(roughness) and np.median(roughness) < GROUPED.roughest_mean * np.median(spectrum):
            smooth.append(sweep)
    return tuple(smooth)


def line_filter(axis: FrameAxis) -> np.ndarray:
    """(frame, frame): passes the lines of tissue, MT, and the far lines that several offsets sample.

    It stops what is rougher. It also stops M0, whose noise would scale the whole spectrum, and whose brightness all
    other frames tell. Frames outside the sweeps pass whole.
    """
    passed = np.eye(len(axis.order))
    for sweep in axis.sweeps:
        offsets = sweep.offsets_ppm
        centers = offsets[np.isfinite(offsets) & (abs(offsets) >= GROUPED.solutes_ppm)]
        far = _lines(offsets, centers, GROUPED.far_line_share * abs(centers))
        tissue = _tissue_lines(offsets, GROUPED.line_widths_ppm[0]).shapes
        shapes = np.c_[tissue, far[:, (far > 0.1).sum(0) > 1], _grid(offsets, (0.0,), _MT[1])]
        power = shapes @ shapes.T
        passed[np.ix_(sweep.frames, sweep.frames)] = np.linalg.solve(power + _FILTER_EDGE * np.eye(len(power)), power)
    return passed


def _tissue_lines(offsets: np.ndarray, width: float) -> Family:
    """Lines of one width, wherever the sweep would see them. Their strength varies smoothly with their place."""
    solutes, step = offsets[abs(offsets) < GROUPED.solutes_ppm], width / _LINES_PER_WIDTH
    centers = np.unique(np.round(np.r_[solutes - width / 2, solutes, solutes + width / 2] / step)) * step
    return Family(_lines(offsets, centers, width), np.exp(-np.square((centers[:, None] - centers) / width)))


def _sidebands(offsets: np.ndarray) -> np.ndarray:
    """Pulses ripple the spectrum of a long T2 finely, but alike on both sides of water."""
    solutes, width = offsets[abs(offsets) < GROUPED.solutes_ppm], GROUPED.narrow_line_ppm / _LINES_PER_WIDTH
    mirrored = np.isclose(solutes[:, None], -solutes, atol=width / 2).any(1)
    return _lines(abs(offsets), solutes[mirrored & (solutes > 0)], width)


def _grid(offsets: np.ndarray, centers: tuple[float, ...], widths: tuple[float, ...]) -> np.ndarray:
    return np.hstack([_lines(offsets, np.array(centers), width) for width in widths])


def _lines(offsets: np.ndarray, centers: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    return line(offsets[:, None], 1.0, widths, centers)
