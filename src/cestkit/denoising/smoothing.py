"""Tells the smooth part of a spectrum from what is new in each frame, as far as the spectrum itself supports it.

A spectrum is taken as a random sum of the shapes in `families.py`, plus noise of its own level. All variances are
fitted by their likelihood, with MacKay's updates (doi 10.1162/neco.1992.4.3.415), which amounts to predicting each
frame from the others. The result is a Wiener filter for each spectrum.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from cestkit.denoising.axis import Sweep
from cestkit.denoising.families import free_m0, single_lines, spectral_families
from cestkit.numerics.parallel import parallel_map

_ROUNDS = 25
_LARGEST_STEP = 10.0
_LINE_EVIDENCE = 14.0
"""A narrow line stays where its square is this many times its error's: 3.7 errors, rare by chance in one sweep."""
_START_NOISE, _START_LINE = 0.003, 0.03
"""The fit starts with every narrow line present and drops those without evidence. The other way round, several real
lines would pass for noise together."""
_MEAN_OVER_MEDIAN = 4.0
"""Of the squares of noise. For a normal distribution it is 2.2, and artifacts have longer tails."""
_EVEN_PRIOR = 2.0
"""How many degrees of freedom it takes to make a family stronger in one place than in others."""
_LINE_ROOM = 5.0
"""A line that is found gets this much more room than it needs, and in all spectra, so that it is not shrunk."""


@dataclass(frozen=True, eq=False)
class Smoothed:
    """Spectra (spectrum, frame) without their rough part, and the `lines` (frame, line) that must be kept whole.

    Those are the narrow lines that were found, and M0 where the other frames say nothing about it.
    `uncertainty` (frame, frame) is the covariance of the noise that is left, summed over the spectra by their power.
    """

    spectra: np.ndarray
    lines: np.ndarray
    uncertainty: np.ndarray


def smoothed(
    spectra: np.ndarray, power: np.ndarray, sweeps: tuple[Sweep, ...], brightness: np.ndarray, frame_noise: np.ndarray
) -> Smoothed:
    """Smooth `spectra` (spectrum, frame), which have this `power` (spectrum,) in the scan, along the `sweeps`.

    They are in units of `frame_noise` (frame,), and so is the result. `brightness` (frame,) is the mean signal itself.
    """
    result, uncertainty = spectra.astype(float) * frame_noise, np.zeros((len(frame_noise),) * 2)

    def smooth(sweep: Sweep) -> np.ndarray:
        frames = sweep.frames
        model = _Model.first_guess(result[:, frames], sweep, brightness[frames], frame_noise[frames])
        for _ in range(_ROUNDS):
            model.improve()
        found = model.make_room_for_lines()
        noise = model.noise_level[:, None] * model.noise_shape
        removal = noise[..., None] * model.precision()
        left = (np.eye(len(frames)) - removal) * noise[:, None]
        uncertainty[np.ix_(frames, frames)] = np.tensordot(power * np.square(result[:, frames]).mean(1), left, 1)
        result[:, frames] -= np.einsum("sfg,sg->sf", removal, result[:, frames])
        in_spectrum = np.isfinite(sweep.offsets_ppm) @ model.lines > 0
        return np.eye(len(frame_noise))[:, frames] @ np.hstack([model.lines[:, found & in_spectrum], free_m0(sweep)])

    lines = np.hstack([np.empty((len(frame_noise), 0)), *parallel_map(smooth, sweeps)])
    return Smoothed(
        result / frame_noise, lines / frame_noise[:, None], uncertainty / np.outer(frame_noise, frame_noise)
    )


@dataclass
class _Model:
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
    ) -> "_Model":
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

    def make_room_for_lines(self) -> np.ndarray:
        """(line,): those that were found. A tissue's line is in several spectra, but may be significant in one."""
        sharpness = _sharpness(self.precision(), self.lines)
        kept = np.minimum(sharpness * self.line_variance, 1)
        found = np.minimum(2 * kept.sum(0), 1) ** 2
        self.line_variance = _LINE_ROOM * (self.line_variance + found * (1 - kept) / sharpness)
        return found > 0.5


def _sharpness(precision: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(spectrum, shape): the inverse variance with which the amount of each shape is known."""
    weighted = (precision.reshape(-1, len(shapes)) @ shapes).reshape(len(precision), *shapes.shape)
    return np.maximum(np.einsum("sfm,fm->sm", weighted, shapes), 1e-30)


def _limited(factor: np.ndarray) -> np.ndarray:
    return np.clip(factor, 1 / _LARGEST_STEP, _LARGEST_STEP)
