"""What the denoiser knows of its frames: their order by offset, and which of them form one spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cestkit.data.joint import single_m0
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import OffsetImages
from cestkit.denoising.settings import GROUPED

_MOST_OFFSETS = 128
"""A longer sweep is split into interleaved ones, as the work on it grows with the cube of its length."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """One pass through the offsets of a proton spectrum. M0 has an infinite offset.

    `frames` are indices into the joined frames, in acquisition order, and `offsets_ppm` are theirs.
    """

    frames: np.ndarray
    offsets_ppm: np.ndarray


@dataclass(frozen=True, eq=False)
class FrameAxis:
    """The joined frames of some series. `order` sorts them by series, level and offset, and `series` numbers theirs.

    Frames outside the `sweeps` are never smoothed: those of xenon, of sparse protocols and of time courses.
    """

    order: np.ndarray
    series: np.ndarray
    sweeps: tuple[Sweep, ...] = ()

    @classmethod
    def of(cls, scans: Sequence[OffsetImages], *, leading_m0: bool = False) -> "FrameAxis":
        """The axis of `join_frames(scans)`. With `leading_m0`, one more frame comes first, as the first scan's M0."""
        axis = cls(np.arange(0), np.arange(0))
        for number, scan in enumerate(scans):
            has_m0_before = single_m0(scan) is not None or (leading_m0 and number == 0)
            axis = axis.followed_by(_axis_of(scan, int(has_m0_before)))
        return axis

    def followed_by(self, other: "FrameAxis") -> "FrameAxis":
        start = len(self.order)
        later = tuple(Sweep(start + sweep.frames, sweep.offsets_ppm) for sweep in other.sweeps)
        series = np.r_[self.series, self.series.max(initial=-1) + 1 + other.series]
        return FrameAxis(np.r_[self.order, start + other.order], series, self.sweeps + later)

    def only(self, frames: np.ndarray) -> "FrameAxis":
        """The axis of some of the frames, given as ascending indices."""
        sweeps = []
        for sweep in self.sweeps:
            stays = np.isin(sweep.frames, frames)
            if stays.sum() >= GROUPED.fewest_offsets:
                sweeps.append(Sweep(np.searchsorted(frames, sweep.frames[stays]), sweep.offsets_ppm[stays]))
        order = np.searchsorted(frames, self.order[np.isin(self.order, frames)])
        return FrameAxis(order, self.series[frames], tuple(sweeps))


def _axis_of(scan: OffsetImages, m0_before: int) -> FrameAxis:
    table = scan.frame_table
    order = np.r_[:m0_before, m0_before + table.spectral_order()]
    if scan.nucleus != "1H":
        return FrameAxis(order, np.zeros_like(order))
    offsets = np.r_[[np.inf] * m0_before, np.where(table.is_m0, np.inf, table.offset_ppm)]
    passes = [frames for level in table.levels().values() for frames in _passes(m0_before + level, offsets)]
    m0_frames = np.flatnonzero(np.isinf(offsets))
    # M0 frames that are spread over the scan measure its drift, which smoothing would flatten.
    if passes and len(m0_frames) and np.ptp(m0_frames) < len(m0_frames):
        passes[0] = np.union1d(passes[0], m0_frames)
    return FrameAxis(order, np.zeros_like(order), tuple(Sweep(frames, offsets[frames]) for frames in passes))


def _passes(frames: np.ndarray, offsets_ppm: np.ndarray) -> list[np.ndarray]:
    """Each offset's first frame, then each one's second, and so on: repeats may differ, and are kept apart."""
    if len(frames) < GROUPED.fewest_offsets:
        return []
    labels = repeat_labels(offsets_ppm[frames])
    earlier_visits = np.tril(labels[:, None] == labels, -1).sum(1)
    passes = []
    for visit in np.flatnonzero(np.bincount(earlier_visits) >= GROUPED.fewest_offsets):
        members = frames[earlier_visits == visit]
        pieces = -(-len(members) // _MOST_OFFSETS)
        distance_rank = np.unique(abs(offsets_ppm[members]).round(3), return_inverse=True)[1]
        passes += [members[distance_rank % pieces == piece] for piece in range(pieces)]
    return passes
