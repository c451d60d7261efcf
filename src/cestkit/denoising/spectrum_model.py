"""A spectrum as a random sum of the shapes in `families.py`, plus noise of its own level.

All variances are fitted by their likelihood, with MacKay's updates (doi 10.1162/neco.1992.4.3.415), which amounts to
predicting each frame from the others.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from cestkit.denoising.axis import Sweep
from cestkit.denoising.families import single_lines, spectral_families

_LARGEST_STEP = 10.0
_LINE_EVIDENCE = 14.0
"""A narrow line stays where its square is this many times its error's: 3.7 errors, rare by chance in one sweep."""
_DIP_EVIDENCE, _DIP_OVER_NOISE, _DIP_SHARE = 4.0, 12.0, 0.35
"""Less will do for a line that darkens the tissue, as saturation does, while most artifacts brighten as many voxels as
they darken. Its mean must be this share of its RMS, and its square this many times what noise alone would give."""
_START_NOISE, _START_LINE = 0.003, 0.03
"""The fit starts with every narrow line present and drops those without evidence. The other way round, several real
lines would pass for noise together."""
_MEAN_OVER_MEDIAN = 4.0
"""Of the squares of noise. For a normal distribution it is 2.2, and artifacts have longer tails."""
_EVEN_PRIOR = 2.0
"""How many degrees of freedom it takes to make a family stronger in one place than in others."""
_LINE_ROOM = 5.0
"""A line that is found gets this much more room than it needs, and in all spectra, so that it is not shrunk."""


@dataclass
class SpectrumModel:
    """The covariance of each of several spectra, which are scaled to a mean square of 1.

    Attributes
    ----------
    shapes, lines : (frame, member) of all families, and (frame, line).
    family : (member, family), 1 where a member belongs.
    strength : (spectrum, family), and `emphasis` : (member,), shared by all spectra. Their product is a variance.
    line_variance : (spectrum, line).
    noise_level : (spectrum,), and `noise_shape` : (frame,). Their product is a variance.
    """

    spectra: np.ndarray
    shapes: np.ndarray
    lines: np.ndarray
    family: np.ndarray
    evidence: np.ndarray
    kinship: np.ndarray
    strength: np.ndarray
    emphasis: np.ndarray
    line_variance: np.ndarray
    noise_level: np.ndarray
    noise_shape: np.ndarray

    @classmethod
    def first_guess(
        cls, spectra: np.ndarray, sweep: Sweep, brightness: np.ndarray, frame_noise: np.ndarray
    ) -> "SpectrumModel":
        brightness = brightness / abs(brightness).max()
        families, lines, count = spectral_families(sweep, brightness), single_lines(sweep), len(spectra)
        family = block_diag(*(np.ones((one.shapes.shape[1], 1)) for one in families))
        return cls(
            spectra=spectra / np.sqrt(np.square(spectra).mean(1, keepdims=True) + 1e-300),
            shapes=np.hstack([one.shapes for one in families]),
            lines=lines,
            family=family,
            evidence=np.array([one.evidence for one in families]),
            kinship=block_diag(*(one.kinship for one in families)),
            strength=np.tile([one.start for one in families], (count, 1)),
            emphasis=np.ones(len(family)),
            line_variance=np.full((count, lines.shape[1]), _START_LINE),
            noise_level=np.full(count, _START_NOISE),
            noise_shape=(np.square(frame_noise) + np.square(brightness)) / 2,  # artifacts scale with the signal
        )

    @property
    def variance(self) -> np.ndarray:
        """(spectrum, member)."""
        return self.strength @ self.family.T * self.emphasis

    def precision(self) -> np.ndarray:
        """(spectrum, frame, frame): the inverse of each covariance."""
        atoms, variances = np.hstack([self.shapes, self.lines]), np.hstack([self.variance, self.line_variance])
        covariance = (atoms * variances[:, None]) @ atoms.T
        diagonal = np.einsum("sff->sf", covariance)
        diagonal += self.noise_level[:, None] * self.noise_shape + 1e-13 * diagonal.max(1, keepdims=True)
        return np.linalg.inv(covariance)

    def improve(self) -> None:
        """Scale each variance by the power that its shapes explain, over the power that they would by chance."""
        precision = self.precision()
        surprise = np.einsum("sfg,sg->sf", precision, self.spectra)
        self._improve_noise(np.square(surprise), np.einsum("sff->sf", precision))
        self._improve_families(np.square(surprise @ self.shapes), _sharpness(precision, self.shapes))

        sharpness = _sharpness(precision, self.lines)
        significance = np.square(surprise @ self.lines) / sharpness / _LINE_EVIDENCE
        revived = 0.01 / sharpness * (significance > 1)
        self.line_variance = np.maximum(self.line_variance * _limited(significance), revived)

    def _improve_noise(self, explained: np.ndarray, by_chance: np.ndarray) -> None:
        on_average = explained @ self.noise_shape / (by_chance @ self.noise_shape)
        # Noise is in every frame. What is rough in only a part of the spectrum is its fine structure.
        typically = np.median(explained / by_chance, axis=1)
        self.noise_level = self.noise_level * _limited(np.minimum(on_average, _MEAN_OVER_MEDIAN * typically))

    def _improve_families(self, explained: np.ndarray, by_chance: np.ndarray) -> None:
        variance = self.variance
        explained, by_chance = explained * variance, by_chance * variance
        in_all, by_chance_in_all = explained @ self.family, by_chance @ self.family
        self.strength = self.strength * _limited((in_all + 1e-4) / (self.evidence * by_chance_in_all + 1e-4))
        # What is left, once each family's strength is right, says where in the spectrum its members are strong.
        explained *= ((by_chance_in_all + 1e-9) / (in_all + 1e-9)) @ self.family.T
        nearby = self.kinship @ explained.sum(0) + _EVEN_PRIOR / self.emphasis
        self.emphasis = self.emphasis * _limited(nearby / (self.kinship @ by_chance.sum(0) + _EVEN_PRIOR))

    def dips(self, mean: np.ndarray, power: np.ndarray) -> np.ndarray:
        """(line,): those that darken the tissue, far beyond noise. `mean` and `power` (spectrum,) are of the maps.

        Where offsets are sparse, wider shapes explain most of such a line, and so take its evidence away.
        """
        filters = self.precision() @ self.lines
        response, sharpness = (
            np.einsum("sfl,sf->sl", filters, self.spectra),
            np.einsum("sfl,fl->sl", filters, self.lines),
        )
        in_noise = self.noise_level[:, None] * (self.noise_shape @ np.square(filters))
        is_clear = np.square(response) > np.maximum(_DIP_EVIDENCE * sharpness, _DIP_OVER_NOISE * in_noise)
        amount = response / np.maximum(sharpness, 1e-30)
        return is_clear.any(0) & (mean @ amount < -_DIP_SHARE * np.sqrt(power @ np.square(amount)))

    def make_room_for_lines(self, dips: np.ndarray) -> np.ndarray:
        """(line,): those that were found. A tissue's line is in several spectra, but may be significant in one."""
        sharpness = _sharpness(self.precision(), self.lines)
        kept = np.minimum(sharpness * self.line_variance, 1)
        found = np.maximum(np.minimum(2 * kept.sum(0), 1) ** 2, dips)
        self.line_variance = _LINE_ROOM * (self.line_variance + found * (1 - kept) / sharpness)
        return found > 0.5


def _sharpness(precision: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(spectrum, shape): the inverse variance with which the amount of each shape is known."""
    weighted = (precision.reshape(-1, len(shapes)) @ shapes).reshape(len(precision), *shapes.shape)
    return np.maximum(np.einsum("sfm,fm->sm", weighted, shapes), 1e-30)


def _limited(factor: np.ndarray) -> np.ndarray:
    return np.clip(factor, 1 / _LARGEST_STEP, _LARGEST_STEP)
