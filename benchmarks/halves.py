"""A denoiser's error on a measured scan with its own noise, from two halves that were measured independently.

With a and b for the halves and A and B for them denoised, |A - b|² + |B - a|² - |a - b|² is the sum of the squared
errors of A and B, since the noise of one half is unknown to the other. So blur and lost peaks count, and so do
artifacts that are kept. One that lasts several frames is in both halves, and its removal counts as error too.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

import cestkit as ck

Denoiser = Callable[[ck.Series, np.ndarray], np.ndarray]
_SPECTRUM_PPM = 25


@dataclass
class Halves:
    """Two series of one subject, compared from `lowest_ppm` to `highest_ppm` on either side of water."""

    title: str
    series: tuple[ck.Series, ck.Series]
    mask: np.ndarray
    lowest_ppm: float
    highest_ppm: float

    def averages(self, denoise: Denoiser) -> float:
        """How many averages a denoised half is worth."""
        (a, clean_a), (b, clean_b) = (
            [self._at_common_offsets(images, half) for images in (half.data, denoise(half, self.mask))]
            for half in self.series
        )
        before = np.square(a - b).sum()
        return float(before / (np.square(clean_a - b).sum() + np.square(clean_b - a).sum() - before))

    def _at_common_offsets(self, images: np.ndarray, half: ck.Series) -> np.ndarray:
        common = np.union1d(*(one.offsets_ppm for one in self.series))
        common = common[(abs(common) >= self.lowest_ppm) & (abs(common) <= self.highest_ppm)]
        frames = np.flatnonzero(abs(half.offsets_ppm) < _SPECTRUM_PPM)
        frames = frames[np.argsort(half.offsets_ppm[frames])]
        return CubicSpline(half.offsets_ppm[frames], images[self.mask][:, frames], axis=1)(common)


def alternate_offsets(scan: ck.Series) -> tuple[ck.Series, ck.Series]:
    """Every other offset, each half with one of the last M0 frames if the scan has any."""
    m0, spectrum = np.flatnonzero(~scan.saturated)[-2:], np.flatnonzero(scan.saturated)
    spectrum = spectrum[np.argsort(scan.offsets_ppm[spectrum])]
    return tuple(scan.frames(np.sort(np.r_[m0[half : half + 1], spectrum[half::2]])) for half in (0, 1))


def measured_halves(folder: Path) -> Iterator[Halves]:
    for title, name, images, offsets, mask, reach in (
        ("Mouse brain", "mouse_brain/MouseBrain.mat", "zImg", "offs", "brainMask", (2, 7.5)),
        ("Mouse, EPI", "epi3t/MouseEPI.mat", "img_all", "offs_all", None, (2, 7.5)),
        ("Tubes, EPI", "epi3t/PhantomEPI.mat", "img_all", "offs_all", None, (1.5, 3.8)),
        ("Mouse with a stroke", "stroke9t/stroke.mat", "imgs", "fullppm", "ROI", (1.2, 7.5)),
    ):
        scan = ck.load(f"{folder / name}::{images}", offsets=f"{folder / name}::{offsets}")
        voxels = ck.load_map(f"{folder / name}::{mask}").data > 0 if mask else ck.foreground(scan)
        yield Halves(title, alternate_offsets(scan), voxels, *reach)
    for title, name in (("Mouse tumor", "bruker7t/4"), ("The same with iopamidol", "bruker7t/5")):
        scan = ck.load(folder / name)
        repeats = np.array_split(np.arange(len(scan.offsets_ppm)), scan.frame_table.repeat.max() + 1)
        yield Halves(title, (scan.frames(repeats[-2]), scan.frames(repeats[-1])), ck.foreground(scan), 2, 9)
