"""Frames that no rigid transform can repair: ghosts, motion during the readout, or a whole image that is too dark."""

from dataclasses import dataclass

import numpy as np

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.coverage import DIP_PPM
from cestkit.data.frames import FrameTable
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import OffsetImages, Series, as_real

_NEAR_WATER_PPM = 1.5
_FEWEST_FRAMES = 12
"""Fewer cannot explain one another."""
_STRANGE_FACTOR = 6
_STRANGE_SHARE, _STRANGE_SHARE_IF_UNIQUE = 0.025, 0.2
"""Of the brightest frame. M0 and the frames in the water dip have few like them, so more of them stays unexplained."""
_DARK_SHARE = 0.4
_LEAST_SPIKE = 0.1
"""In the logarithm of the signal. Breathing stays under it, and so does a sharp line of tissue: 0.05 where Z is 0.6."""
_MOST_SPREAD = 0.25
"""Of a spike over the parts of the object, as a share of its size. A true line varies more, with its pool and B0."""
_LEAST_SHOULDER = 0.12
"""Of a Lorentzian's depth: how far it bends the wing at two half widths from its center."""
_MOST_SPIKES = 0.1
"""Of the frames. More of them are offsets in the wrong order."""
_LIQUID_Z, _LIQUID_PPM = 0.95, 12
_USUAL_NUTATION_PPM = 0.3
_FIRST_STEP = 0.21
"""Of the distance from water: over a wider step, the two innermost frames cannot be told from a line."""
_LEAST_Z = 0.05
"""Below this, the noise floor bends the logarithm."""
_PATCH_VOXELS, _MOST_PATCHES = 16, 2000


def corrupt_frames(values: np.ndarray, frames: FrameTable) -> np.ndarray:
    """For each frame of aligned samples (frame, point): whether the other frames cannot explain it, or it is dark."""
    brightness = values.mean(1)
    blank = np.ptp(values, axis=1) <= 1e-6 * brightness.max()
    if len(frames) < _FEWEST_FRAMES:
        return blank
    near_water = abs(frames.offset_ppm) < _NEAR_WATER_PPM

    moments = np.cov(values) + 1e-8 * brightness.max() ** 2 * np.eye(len(frames))
    unexplained = 1 / np.sqrt(np.diag(np.linalg.inv(moments)))
    least = np.where(near_water | frames.is_m0, _STRANGE_SHARE_IF_UNIQUE, _STRANGE_SHARE) * brightness.max()
    strange = unexplained > np.maximum(_STRANGE_FACTOR * np.median(unexplained), least)

    order = frames.spectral_order()
    beside = np.pad(brightness[order], 1, mode="reflect")
    dark = np.empty(len(frames), bool)
    dark[order] = brightness[order] < _DARK_SHARE * np.minimum(beside[:-2], beside[2:])
    return blank | strange | (dark & ~near_water)


def dim_frames(scan: OffsetImages) -> np.ndarray:
    """For each frame of a proton scan, whether it is below its neighbors in offset, or its repeats, by one factor.

    After a fault of the receiver or the excitation, a frame looks like any other. It shows only in the spectrum, as a
    spike that all parts of the object share.
    """
    found = np.zeros(len(scan.offsets_ppm), bool)
    patches = _patches(scan)
    if scan.nucleus != "1H" or not len(patches):
        return found
    brightness, table = patches.mean(0), scan.frame_table
    water_ppm = _water_ppm(table.offset_ppm, brightness)
    distance = abs(table.offset_ppm - water_ppm)
    is_liquid = brightness[scan.saturated & (distance < _LIQUID_PPM)].max(initial=0) > _LIQUID_Z
    for level in table.levels().values():
        nutation_ppm = _nutation_ppm(table.b1_ut[level].max(initial=0), scan.larmor_mhz)
        frames = level[distance[level] > max(DIP_PPM, 2 * nutation_ppm)]  # nearer, a pulse tips water, which rings
        line_ppm = nutation_ppm if is_liquid else np.inf
        for number in np.unique(table.repeat[frames]):
            sides = _sides(frames[table.repeat[frames] == number], table.offset_ppm - water_ppm)
            wings = [_Wing(patches[:, side], distance[side], line_ppm) for side in sides]
            for side, wing, opposite in zip(sides, wings, wings[::-1], strict=True):
                found[side[wing.spikes(opposite.slope())]] = True
        labels = repeat_labels(table.offset_ppm[frames])
        for label in np.flatnonzero(np.bincount(labels) > 2):
            found[frames[labels == label]] |= _below_repeats(patches[:, frames[labels == label]])
    found[table.is_m0] = _dim_m0(patches, table.is_m0)
    return found if found.sum() <= max(_MOST_SPIKES * len(found), 1) else np.zeros_like(found)


@dataclass(frozen=True, eq=False)
class _Wing:
    """One pass through one side of the spectrum: `patches` (patch, frame) at a rising `distance_ppm` from water.

    A line as deep as a spike has at least the half width `line_ppm`. Tissue has no such line that is narrow.
    """

    patches: np.ndarray
    distance_ppm: np.ndarray
    line_ppm: float

    def spikes(self, usual_slope: float) -> list[int]:
        """A spike makes its neighbors stand out too. The one to blame leaves the smoothest wing without it.

        Any two frames are smooth. Of those, the ones with the `usual_slope` are valid.
        """

        def roughness(frames: np.ndarray) -> float:
            return float(self._excess(frames).sum()) if len(frames) > 2 else abs(self.slope(frames) - usual_slope)

        kept, found = np.arange(len(self.distance_ppm)), []
        while len(kept) > 2 and len(suspects := np.flatnonzero(self._excess(kept) > _LEAST_SPIKE)):
            worst = min(suspects.tolist(), key=lambda suspect: roughness(np.delete(kept, suspect)))
            if not _is_one_factor(self._ratios(kept), worst) or self._may_be_a_line(kept, worst):
                break
            found.append(kept[worst])
            kept = np.delete(kept, worst)
        return found

    def slope(self, kept: np.ndarray | slice = slice(None)) -> float:
        x, y = self._curve(kept)
        return float((y[-1] - y[0]) / (x[-1] - x[0])) if len(x) > 1 else 0.0

    def _curve(self, kept: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """On logarithmic axes, a Lorentzian's wing is concave, with a curvature of 1 at most."""
        return np.log(self.distance_ppm[kept]), np.log(self.patches[:, kept].mean(0))

    def _excess(self, kept: np.ndarray) -> np.ndarray:
        """(frame,) how far each lies outside what its two nearest neighbors allow."""
        x, y = self._curve(kept)
        a, b = _neighbors(len(kept))
        straight, bend = _through(x, y, a, b), (x - x[a]) * (x[b] - x) / 2
        low, high = straight + np.minimum(bend, 0), straight + np.maximum(bend, 0)
        low[-1] = max(low[-1], min(straight[-1], y[-2]))  # Z rises outward, unless it falls toward a line already
        high[1:-1] = np.minimum(high, np.maximum(y[a], y[b]))[1:-1]
        high[-1] = max(high[-1], y[-2])
        return np.maximum(np.maximum(low - y, y - high), 0)

    def _ratios(self, kept: np.ndarray) -> np.ndarray:
        """(patch, frame) over the straight line through the neighbors."""
        logs = np.log(self.patches[:, kept])
        return np.exp(logs - _through(self._curve(kept)[0], logs, *_neighbors(len(kept))))

    def _may_be_a_line(self, kept: np.ndarray, place: int) -> bool:
        """A true line bends the wing at its neighbors too, unless it is so narrow that the offsets step over it."""
        distance, others = self.distance_ppm[kept[place]], np.delete(kept, place)
        if self.patches[:, kept[[max(place - 1, 0), min(place + 1, len(kept) - 1)]]].mean(0).max() < _LEAST_Z:
            return True
        step_ppm = abs(self.distance_ppm[others] - distance).min()
        if distance < _LIQUID_PPM and step_ppm > self.line_ppm:
            return True
        if place < 2 and step_ppm > _FIRST_STEP * distance:  # the inner shoulder lies in the water dip
            return True
        if len(others) < 3:
            return False
        x, y = self._curve(others)
        bends = abs(y - _through(x, y, *_neighbors(len(others))))[1:-1]
        shoulder = bends[np.clip([place - 2, place - 1], 0, len(bends) - 1)].max()
        return bool(shoulder > max(_LEAST_SPIKE / 2, _LEAST_SHOULDER * self._excess(kept)[place]))


def _neighbors(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The two nearest others of each of so many frames, the earlier first."""
    return np.r_[1, : count - 2, count - 3], np.r_[2, 2:count, count - 2]


def _through(x: np.ndarray, y: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """At each x, the line through the points a and b of y (..., frame)."""
    return np.asarray(y[..., a] + (y[..., b] - y[..., a]) * (x - x[a]) / (x[b] - x[a]))


def _is_one_factor(ratios: np.ndarray, frame: int) -> bool:
    """Whether the (patch, frame) ratios of this frame are low and agree, but for the noise of the other frames."""
    low, middle, high = np.percentile(ratios, [25, 50, 75], axis=0)
    variance = np.square((high - low) / middle / 1.35)  # as of a normal distribution
    size = -np.log(middle[frame])
    return bool(
        size > _LEAST_SPIKE and variance[frame] - np.median(np.delete(variance, frame)) < (_MOST_SPREAD * size) ** 2
    )


def _below_repeats(patches: np.ndarray) -> np.ndarray:
    """(repeat,) from (patch, repeat). An agent's arrival is a step, which leaves each frame one neighbor like it."""
    brightness, (a, b) = patches.mean(0), _neighbors(patches.shape[1])
    darker = np.where(brightness[a] < brightness[b], a, b)
    ratios, is_low = patches / patches[:, darker], np.log(brightness[darker] / brightness) > _LEAST_SPIKE
    is_low &= np.median(abs(np.log(brightness / np.median(brightness)))) < _LEAST_SPIKE / 2  # unlike a fingerprint's
    return np.array([low and _is_one_factor(ratios, frame) for frame, low in enumerate(is_low)])


def _dim_m0(patches: np.ndarray, is_m0: np.ndarray) -> np.ndarray:
    """Of two M0 frames, the first may be too bright, so only the spectrum shows that one is dim. A lone one stays."""
    if is_m0.sum() > 2:
        return _below_repeats(patches[:, is_m0])
    brightness = patches.mean(0)
    top = np.sort(np.r_[0, 0, brightness[~is_m0]])[-2]
    is_low = brightness[is_m0] < top * np.exp(-_LEAST_SPIKE)
    return is_low & ~is_low.all()


def _sides(frames: np.ndarray, offsets_ppm: np.ndarray) -> list[np.ndarray]:
    """The frames on each side of water, outward. Of an offset that is repeated, the first."""
    sides = (frames[sign * offsets_ppm[frames] > 0] for sign in (-1, 1))
    return [side[np.unique(repeat_labels(abs(offsets_ppm[side])), return_index=True)[1]] for side in sides]


def _water_ppm(offsets_ppm: np.ndarray, brightness: np.ndarray) -> float:
    near = abs(offsets_ppm) <= DIP_PPM
    is_bracketed = offsets_ppm[near].min(initial=0) < 0 < offsets_ppm[near].max(initial=0)
    return float(offsets_ppm[near][brightness[near].argmin()]) if is_bracketed else 0.0


def _nutation_ppm(b1_ut: float, larmor_mhz: float | None) -> float:
    """B1 as an offset. No line's half width is under it."""
    return b1_ut * PROTON_MHZ_PER_T / larmor_mhz if larmor_mhz and b1_ut > 0 else _USUAL_NUTATION_PPM


def _patches(scan: OffsetImages) -> np.ndarray:
    """(patch, frame) the mean signal in short runs of the object's voxels, over the mean M0 of all."""
    runs = np.arange(0, scan.data[..., 0].size - _PATCH_VOXELS + 1, _PATCH_VOXELS)
    voxels = np.unravel_index(runs[:: 1 + len(runs) // _MOST_PATCHES, None] + np.arange(_PATCH_VOXELS), scan.grid)
    patches = np.nan_to_num(as_real(scan.data[voxels]), posinf=0, neginf=0).mean(1, dtype=float)
    level = np.median(patches, 1)
    inside = level > np.percentile(np.r_[0, level], 98) / 4
    if not inside.any():
        return patches[inside]
    m0 = 1.0
    if isinstance(scan, Series):
        images = patches if scan.m0 is None else np.nan_to_num(as_real(scan.m0[voxels])).mean(1)
        m0 = float(images[inside].mean(0).max()) or 1.0
    return np.maximum(patches[inside], level[inside, None] / 1000) / m0
