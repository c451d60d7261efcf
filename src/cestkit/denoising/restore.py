"""Gives back the contrast that denoising took from regions, where their mean is far less noisy than a voxel."""

import numpy as np

from cestkit.denoising.outline import Standout
from cestkit.numerics.lowrank import orthonormal_span

COARSE_VOXELS = 2.5
"""A Gaussian's sigma. So many voxels have too little noise in their mean to be worth any loss of contrast."""
_LARGE_VOXELS, _CLEAR_ERRORS = 30, 8.0
"""A region this large, that stands out by this many errors, is no artifact itself."""
_THERMAL_VARIANCE = 1.4
"""Up to this many times its expected variance, which chance allows, the noise of a region's mean is thermal."""
_CHANCE = 5.0
"""What was lost counts once it has this many times the power that artifacts would give it."""
_LINE_ERRORS, _MOST_LINES = 5.0, 3


def restore_standout(
    white: np.ndarray,
    clean: np.ndarray,
    standout: Standout,
    known: np.ndarray,
    lines: np.ndarray,
    artifact_factor: np.ndarray,
) -> None:
    """Give a region of `clean` (voxel, frame) the mean that it has in `white`, as far as that is no noise.

    `known` (frame, direction) spans the scan's own spectra, and `lines` (frame, line) are what else may be real.
    `artifact_factor` (voxel,) is the whole noise over its thermal part.
    """
    voxels = float(standout.share @ standout.share)
    lost = standout.share @ (white[standout.rows] - clean[standout.rows]) / voxels

    # What was lost has four parts: plain lines, the scan's own spectra, lines beside those, and a rest that is noise.
    # A plain line is taken first, as its parts within and beside the scan's spectra may each be too weak to count.
    plain, _ = _plausible_directions(lost, known[:, :0], lines)
    plausible, variance = _plausible_directions(lost, known, lines)
    plausible = orthonormal_span(np.hstack([plausible, plain]))
    in_plain = plain @ (lost @ plain)
    beside_plain = lost - in_plain
    in_known = known @ (beside_plain @ known)
    in_lines = plausible @ (beside_plain @ plausible) - in_known

    # Thermal noise alone is a small price for a region's contrast. Artifacts are not.
    thermal_variance = 1 / (voxels * np.average(artifact_factor[standout.rows], weights=standout.share) ** 2)
    thermal_share = min(_THERMAL_VARIANCE * thermal_variance / variance, 1) ** 2
    beyond_chance = 1 - _CHANCE * variance * known.shape[1] / (in_known @ in_known + 1e-20)
    known_share = max(thermal_share, beyond_chance)
    if voxels >= _LARGE_VOXELS and standout.mean @ standout.unusual > _CLEAR_ERRORS * np.sqrt(variance):
        known_share = 1.0
    clean[standout.rows] += np.outer(standout.share, in_plain + in_lines + known_share * in_known)


def _plausible_directions(lost: np.ndarray, known: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, float]:
    """`known` and the lines that stand out of the rest of `lost`, as orthonormal columns; and that rest's variance."""
    plausible = known
    for found in range(_MOST_LINES + 1):
        rest = lost - plausible @ (lost @ plausible)
        power, free = float(rest @ rest) + 1e-20, max(len(lost) - plausible.shape[1], 2)
        in_line = np.square(rest @ lines) / np.maximum(1 - np.square(plausible.T @ lines).sum(0), 0.05)
        # The many spikes of a pulsing vessel hide each other here, while a few lines do not.
        if found == _MOST_LINES or in_line.max() < _LINE_ERRORS**2 * (power - in_line.max()) / (free - 1):
            break
        plausible = orthonormal_span(np.column_stack([plausible, lines[:, in_line.argmax()]]))
    return plausible, power / free
