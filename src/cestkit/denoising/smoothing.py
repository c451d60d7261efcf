"""Smoothing along the offsets, which takes artifacts out of the spectral components.

Each spectrum is taken as a random sum of the shapes in `shapes.py`, plus noise of its own level. All variances are
fitted by their likelihood, with MacKay's updates (doi 10.1162/neco.1992.4.3.415), so the scan decides how much is
smoothed.
"""

import numpy as np
from scipy.linalg import block_diag

from cestkit.denoising.axis import Sweep
from cestkit.denoising.settings import GROUPED
from cestkit.denoising.shapes import narrow_lines, spectral_families
from cestkit.numerics.parallel import parallel_map

_ROUNDS, _LARGEST_STEP = 25, 10.0
_START_FAMILY, _START_LINE, _START_NOISE = 0.1, 0.03, 0.003
"""The fit starts with every narrow line present and drops those without evidence. The other way round, several real
lines would pass for noise together."""
_EVEN_PRIOR = 2.0
"""How many degrees of freedom it takes to make a family stronger in one place than in others."""


def smoothed(
    spectra: np.ndarray,
    power: np.ndarray,
    most_noise: float,
    sweeps: tuple[Sweep, ...],
    brightness: np.ndarray,
    frame_noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`spectra` (spectrum, frame) without their rough part, and the covariance (frame, frame) of the noise left.

    Parameters
    ----------
    spectra : in units of `frame_noise` (frame,), as the results are.
    power : (spectrum,), that of their maps, by which the covariances are summed.
    most_noise : the largest variance that one spectrum's noise, times its power, can have. The rest is real.
    brightness : (frame,), the mean signal.
    """
    result, uncertainty = spectra.astype(float) * frame_noise, np.zeros((len(frame_noise),) * 2)

    def smooth(sweep: Sweep) -> None:
        frames = sweep.frames
        mean_square = np.square(result[:, frames]).mean(1, keepdims=True) + 1e-300
        # Thermal noise is even, while artifacts scale with the signal.
        noise_shape = (np.square(frame_noise[frames]) + np.square(brightness[frames] / brightness[frames].max())) / 2
        model = _SpectrumModel(result[:, frames] / np.sqrt(mean_square), sweep, noise_shape)
        limit = most_noise * np.square(frame_noise[frames]) / (mean_square * power[:, None])
        for _ in range(_ROUNDS):
            model.improve()
            np.minimum(model.noise, limit, out=model.noise)
        # One Wiener filter shrinks real peaks. Giving back what it finds in its own residual undoes most of that.
        removal = np.linalg.matrix_power(model.noise[..., None] * model.precision(), 2)
        left = (np.eye(len(frames)) - removal) * model.noise[:, None]
        uncertainty[np.ix_(frames, frames)] = np.tensordot(mean_square[:, 0] * power, left, 1)
        result[:, frames] -= np.einsum("sfg,sg->sf", removal, result[:, frames])

    parallel_map(smooth, sweeps)
    return result / frame_noise, uncertainty / np.outer(frame_noise, frame_noise)


class _SpectrumModel:
    """The covariance of each of several `spectra`, which have a mean square of 1.

    Attributes
    ----------
    shapes : (frame, shape), the members of all families and then the narrow lines.
    family : (member, family), 1 where a member belongs.
    family_scale : (spectrum, family), and `weight` : (member,), shared by all spectra. Their product is a variance.
    line_variance : (spectrum, line).
    noise : (spectrum, frame), a variance.
    """

    def __init__(self, spectra: np.ndarray, sweep: Sweep, noise_shape: np.ndarray) -> None:
        families, lines = spectral_families(sweep), narrow_lines(sweep)
        self.spectra = spectra
        self.shapes = np.hstack([*(one.shapes for one in families), lines])
        self.family = block_diag(*(np.ones((one.shapes.shape[1], 1)) for one in families))
        self.closeness = block_diag(*(one.closeness for one in families))
        self.family_scale = np.full((len(spectra), len(families)), _START_FAMILY)
        self.weight = np.ones(len(self.family))
        self.line_variance = np.full((len(spectra), lines.shape[1]), _START_LINE)
        self.noise = np.outer(np.full(len(spectra), _START_NOISE), noise_shape)

    @property
    def member_variance(self) -> np.ndarray:
        return self.family_scale @ self.family.T * self.weight

    def precision(self) -> np.ndarray:
        """(spectrum, frame, frame): the inverse of each covariance."""
        variances = np.hstack([self.member_variance, self.line_variance])
        covariance = (self.shapes * variances[:, None]) @ self.shapes.T
        diagonal = np.einsum("sff->sf", covariance)
        diagonal += self.noise + 1e-13 * diagonal.max(1, keepdims=True)
        return np.linalg.inv(covariance)

    def improve(self) -> None:
        """Scale each variance by the power that its shapes explain, over the power that they would by chance."""
        precision, members = self.precision(), len(self.family)
        whitened = np.einsum("sfg,sg->sf", precision, self.spectra)
        in_noise = (np.square(whitened) * self.noise).sum(1) / np.einsum("sff,sf->s", precision, self.noise)
        self.noise *= _limited(in_noise)[:, None]

        explained = np.square(whitened @ self.shapes)
        by_chance = np.maximum(np.einsum("sfm,fm->sm", precision @ self.shapes, self.shapes), 1e-30)
        self.line_variance *= _limited((explained / by_chance)[:, members:] / GROUPED.narrow_line_errors**2)

        explained, by_chance = (power[:, :members] * self.member_variance for power in (explained, by_chance))
        in_family = (explained @ self.family + 1e-4) / (by_chance @ self.family + 1e-4)
        self.family_scale *= _limited(in_family / GROUPED.shape_evidence)
        # Update the weight of each line position, after the overall scale of its family.
        nearby = self.closeness @ (explained / (in_family @ self.family.T)).sum(0) + _EVEN_PRIOR / self.weight
        self.weight *= _limited(nearby / (self.closeness @ by_chance.sum(0) + _EVEN_PRIOR))


def _limited(factor: np.ndarray) -> np.ndarray:
    return np.clip(factor, 1 / _LARGEST_STEP, _LARGEST_STEP)
