"""One slice or volume on its way through the default method."""

from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.progress import Progress
from cestkit.reconstruction.basis import find_basis
from cestkit.reconstruction.contrast import restore_contrast
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import unit_phase
from cestkit.reconstruction.prepared import Prepared
from cestkit.reconstruction.subspace import SubspaceFit, fit_subspace

_MOST_WEIGHT = 4.0  # of a line's misfit; more adds much noise and little contrast


@dataclass(frozen=True, eq=False)
class Slab:
    """All arrays are in units of the noise.

    Attributes
    ----------
    encoding : that of `part`, with the images' phase in it once they are fitted.
    zero_filled, images : (y, z, frame, x) complex. The first is the adjoint of `encoding`, applied to the lines.
    total_noise : (y, z, 1, x), what the denoiser found in a complete scan, artifacts included.
    """

    part: Prepared
    encoding: Encoding
    zero_filled: np.ndarray
    images: np.ndarray
    rank: int = 0
    fit: SubspaceFit | None = None
    total_noise: np.ndarray | float = 1.0

    @classmethod
    def transformed(cls, part: Prepared) -> "Slab":
        return cls(part, part.encoding, part.zero_filled, part.zero_filled)

    @classmethod
    def fitted(cls, part: Prepared, progress: Progress, *, texture: bool) -> "Slab":
        part = part.with_fewer_coils()
        encoding, basis = find_basis(part.encoding, part.lines, part.calibration)
        zero_filled = encoding.adjoint(part.lines)
        fit = fit_subspace(encoding, zero_filled, basis, progress, texture=texture)
        return cls(part, encoding, zero_filled, fit.images, len(basis.power), fit)

    @property
    def sampled_share(self) -> float:
        return float(self.encoding.sampled.mean())

    @property
    def noise(self) -> np.ndarray:
        """(y, z, 1, x), in the scan's own units: that of a full scan in the same time."""
        return self.part.noise * np.fmax(self.total_noise, 1) * self.sampled_share**-0.5

    def misfit(self) -> np.ndarray:
        return self.part.lines - self.encoding.forward(self.images)

    def noise_energy(self) -> float:
        """The energy of the misfit that perfect images would leave. Each sample's noise has two parts of variance 1."""
        thermal = 2.0 * np.count_nonzero(self.part.lines)
        if self.fit is not None:
            return thermal
        # Each voxel has kept its measured phase, and with it one part. The other includes the artifacts.
        values = self.images.size * self.sampled_share
        return float(thermal - 2 * values + values * np.mean(np.square(np.fmax(self.total_noise, 1))))

    def with_noise(self) -> np.ndarray:
        """The real signal with the misfit projected back, which restores the sampled lines and their noise.

        A line that few frames have stands in for the others too, or the edges that the fit blurred would stay blurred.
        Along a fit's phase the noise is Gaussian. Without a fit, this is the plain magnitude.
        """
        if self.fit is None:
            return abs(self.images)
        weights = 1 / np.maximum(self.encoding.sampled.mean(-1, np.float32), 1 / _MOST_WEIGHT)
        misfit = self.misfit()
        misfit *= weights[..., None, None, None]
        restored = self.encoding.adjoint(misfit) * unit_phase(self.images).conj()
        return abs(self.images) + restored.real

    def with_magnitude(self, magnitude: np.ndarray) -> "Slab":
        return replace(self, images=magnitude * unit_phase(self.images))

    def with_contrast(self, order: np.ndarray, *, denoised: bool = False) -> "Slab":
        """`order` sorts the frames by offset."""
        assert self.fit is not None
        images = restore_contrast(
            self.encoding, self.zero_filled, self.images, self.fit.spectra, order, denoised=denoised
        )
        return replace(self, images=images)
