"""How unusual a region's mean spectrum is, among all regions of its size in the scan."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from cestkit.numerics.filters import gaussian_matrix
from cestkit.numerics.lowrank import principal_axes
from cestkit.numerics.parallel import chunks, parallel_map

_LINE_FRAMES = (0.4, 0.8, 1.6)
"""The widths of the lines that are searched, as Gaussians' sigmas in neighboring offsets."""
_FALSE_ALARMS, _MOST_CHANCE = 0.3, 0.002
"""Expected in a whole scan of pure noise, for each size and test; and at most in any one region."""
_USUAL_SHARE, _QUIET_SHARE = 0.9, 0.4
_SAMPLE = 5000


def line_shapes(order: np.ndarray) -> np.ndarray:
    """(frame, line), of unit length: a narrow and a wider line at each frame. `order` sorts the frames by offset."""
    lines = np.hstack([gaussian_matrix(len(order), width, "reflect")[np.argsort(order)] for width in _LINE_FRAMES])
    return lines / np.linalg.norm(lines, axis=0)


@dataclass(frozen=True, eq=False)
class SurpriseTests:
    """Filters (frame, test) for region means, scaled so that chance stays under 1.

    `shape` tests the signal components together, and each column of `lines` tests one line. `calm` is the usual
    mean square of the latter.
    """

    shape: np.ndarray
    lines: np.ndarray
    calm: float

    @classmethod
    def fitted(cls, means: np.ndarray, signal: np.ndarray, lines: np.ndarray, regions: float) -> "SurpriseTests":
        """The tests for `means` (region, frame), of which about so many `regions` are independent."""
        frames, rank = signal.shape
        sample = means[:: 1 + len(means) // _SAMPLE]
        brightness = abs(sample @ signal[:, 0])
        sample = sample[brightness >= np.percentile(brightness, 95) / 3]  # the background is not what is usual
        scores = sample @ signal
        noise = np.median(np.square(sample - scores @ signal.T).sum(1)) / (frames - rank) + 1e-12
        whiten = signal @ _robust_whitening(scores, noise)
        precision = whiten @ whiten.T + (np.eye(frames) - signal @ signal.T) / noise
        matched = precision @ lines
        # A very large lesion shifts the components, and with them the response of all other tissue.
        matched -= signal[:, :1] * np.median(sample @ matched / scores[:, :1], 0)
        # A frame's artifact is all over the image, and a lesion is not.
        seen = np.quantile(np.square(sample @ matched), _QUIET_SHARE, axis=0) / chdtri(1, 1 - _QUIET_SHARE)
        variance = np.maximum(seen, (lines * (precision @ lines)).sum(0))
        chance = min(_FALSE_ALARMS / regions, _MOST_CHANCE)
        line_limit = chdtri(1, chance / frames)
        filters = whiten / np.sqrt(chdtri(rank, chance)), matched / np.sqrt(variance * line_limit)
        return cls(filters[0].astype(np.float32), filters[1].astype(np.float32), float(1 / line_limit))

    def surprise(self, means: np.ndarray) -> np.ndarray:
        """(region,): above 1 where a test rejects chance."""

        def task(part: slice) -> np.ndarray:
            whitened, in_lines = means[part] @ self.shape, np.square(means[part] @ self.lines)
            # Where a vessel pulses, all lines are strong, and none stands out.
            unrest = np.maximum(in_lines.mean(1) / (3 * self.calm), 1)
            return np.maximum(np.einsum("ij,ij->i", whitened, whitened), in_lines.max(1) / unrest)

        return np.concatenate(parallel_map(task, chunks(len(means), 4096)))

    def filter_for(self, mean: np.ndarray) -> np.ndarray:
        """(frame,) of unit length: responds to what is unusual about this mean, and hardly to usual spectra."""
        whitened, in_lines = mean @ self.shape, mean @ self.lines
        strongest = np.argmax(abs(in_lines))
        if whitened @ whitened > in_lines[strongest] ** 2:
            direction = self.shape @ whitened
        else:
            direction = self.lines[:, strongest] * in_lines[strongest]
        return direction / np.linalg.norm(direction)


def _robust_whitening(scores: np.ndarray, noise: float) -> np.ndarray:
    """(rank, rank): whitens the usual rows, so that a large lesion does not count as usual variety."""
    usual = scores
    for _ in range(4):
        values, vectors = principal_axes(usual)
        whiten = vectors / np.sqrt(np.maximum(values, noise))
        distance = np.square(scores @ whiten).sum(1)
        usual = scores[distance <= np.quantile(distance, _USUAL_SHARE)]
    return whiten / np.sqrt(max(np.median(distance) / chdtri(scores.shape[1], 0.5), 1))
