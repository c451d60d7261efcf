"""The Cartesian encoding E = pattern · FFT · sensitivities · phase, and its adjoint.

In this folder the readout comes last, so that a line is contiguous: images are (y, z, frame, x), and k-space is
(ky, kz, frame, coil, kx). Components take the place of frames.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from cestkit.numerics.conjugate_gradients import Operator
from cestkit.numerics.fourier import to_images, to_kspace
from cestkit.numerics.parallel import parallel_map
from cestkit.reconstruction.images import SPACE

_PHASE_AXES = (0, 1)
_COIL_GROUPS = 4


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a series of images becomes the samples that the scanner stored.

    Attributes
    ----------
    sampled : (ky, kz, frame), True where a line was acquired.
    readout : (kx,), True where a line has a sample.
    sensitivities : (y, z, coil, x) complex64, of unit norm over the coils.
    frame_phase : (y, z, frame, x) complex64 of unit size, or None if the phase is the same in all frames.
    """

    sampled: np.ndarray
    readout: np.ndarray
    sensitivities: np.ndarray
    frame_phase: np.ndarray | None = None

    def forward(self, images: np.ndarray) -> np.ndarray:
        """E x."""
        if self.frame_phase is not None:
            images = images * self.frame_phase
        kspace = np.zeros((*self.sampled.shape, *self.sensitivities.shape[2:]), np.complex64)
        for coil in range(kspace.shape[3]):
            lines = to_kspace(images * self._sensitivity(coil), _PHASE_AXES)[self.sampled]
            kspace[self.sampled, coil] = to_kspace(lines, (-1,)) * self.readout
        return kspace

    def adjoint(self, kspace: np.ndarray) -> np.ndarray:
        """Eᴴ k."""

        def seen_by(coil: int) -> np.ndarray:
            lines = np.zeros_like(kspace[:, :, :, coil])
            lines[self.sampled] = to_images(kspace[self.sampled, coil] * self.readout, (-1,))
            return to_images(lines, _PHASE_AXES) * self._sensitivity(coil).conj()

        images = self._sum_over_coils(seen_by)
        if self.frame_phase is not None:
            images *= self.frame_phase.conj()
        return images

    def coil_kspace(self, images: np.ndarray) -> np.ndarray:
        """All lines of each image as each coil sees it, without the frames' phase."""
        kspace = np.empty((*images.shape[:3], *self.sensitivities.shape[2:]), np.complex64)

        def fill(coil: int) -> None:
            kspace[:, :, :, coil] = to_kspace(images * self._sensitivity(coil), SPACE) * self.readout

        parallel_map(fill, range(kspace.shape[3]))
        return kspace

    def normal(self, images: np.ndarray) -> np.ndarray:
        """Eᴴ E x."""
        pattern = fft.ifftshift(self.sampled, (0, 1))[..., None].astype(np.float32)
        if self.frame_phase is None:
            return self._filtered(images, lambda lines: lines * pattern)
        return self._filtered(images * self.frame_phase, lambda lines: lines * pattern) * self.frame_phase.conj()

    def normal_in(self, basis: np.ndarray) -> Operator:
        """u → Bᴴ Eᴴ E B u, for the images u of the components in `basis` (frame, component).

        Without a phase for each frame, B commutes with the FFT. Then only the components are transformed, and the
        pattern becomes a small matrix a line (Tamir et al., doi 10.1002/mrm.26102).
        """
        if self.frame_phase is not None:
            return lambda components: basis.conj().T @ self.normal(basis @ components)
        by_line = fft.ifftshift((basis.conj().T * self.sampled[:, :, None]) @ basis, (0, 1))
        return lambda components: self._filtered(components, lambda lines: by_line @ lines)

    def _filtered(self, images: np.ndarray, in_kspace: Operator) -> np.ndarray:
        """A filter commutes with shifts, so this FFT need not be centered. It skips axes that have no pattern."""
        axes = self._patterned_axes

        def through(coil: int) -> np.ndarray:
            lines = in_kspace(fft.fftn(images * self._sensitivity(coil), axes=axes, overwrite_x=True))
            if -1 in axes:
                lines *= fft.ifftshift(self.readout)
            seen = fft.ifftn(lines, axes=axes, overwrite_x=True)
            seen *= self._sensitivity(coil).conj()
            return seen

        return self._sum_over_coils(through)

    @cached_property
    def _patterned_axes(self) -> list[int]:
        axes = [axis for axis in _PHASE_AXES if np.diff(self.sampled, axis=axis).any()]
        if not self.readout.all():
            axes.append(-1)
        return axes

    def _sensitivity(self, coil: int) -> np.ndarray:
        return self.sensitivities[:, :, coil, None]

    def _sum_over_coils(self, term: Callable[[int], np.ndarray]) -> np.ndarray:
        """In fixed groups: that bounds the memory, and the order of the sum does not depend on the threads."""

        def total(coils: np.ndarray) -> np.ndarray:
            found = term(coils[0])
            for coil in coils[1:]:
                found += term(coil)
            return found

        coils = np.arange(self.sensitivities.shape[2])
        if len(coils) == 1:
            return term(0)
        found, *others = parallel_map(total, np.array_split(coils, min(len(coils), _COIL_GROUPS)))
        for other in others:
            found += other
        return found
