"""The Cartesian encoding E = pattern · FFT · sensitivities · phase, and its adjoint.

In this folder the readout comes last, so that a line is contiguous: images are (y, z, frame, x), and k-space is
(ky, kz, frame, coil, kx). Components take the place of frames.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import fft

from cestkit.numerics.conjugate_gradients import Operator
from cestkit.numerics.fourier import to_images, to_kspace
from cestkit.numerics.parallel import chunks, parallel_map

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
        images = fft.ifftshift(images, _PHASE_AXES)
        kspace = np.zeros((*self.sampled.shape, *self.sensitivities.shape[2:]), np.complex64)
        for coil in range(kspace.shape[3]):
            seen = images * fft.ifftshift(self._sensitivity(coil), _PHASE_AXES)
            lines = fft.fftn(seen, axes=_PHASE_AXES, norm="ortho", overwrite_x=True)[self._uncentered]
            kspace[self.sampled, coil] = to_kspace(lines, (-1,)) * self.readout
        return kspace

    def adjoint(self, kspace: np.ndarray) -> np.ndarray:
        """Eᴴ k."""

        def seen_by(coil: int) -> np.ndarray:
            lines = np.zeros_like(kspace[:, :, :, coil])
            lines[self._uncentered] = to_images(kspace[self.sampled, coil] * self.readout, (-1,))
            seen = fft.ifftn(lines, axes=_PHASE_AXES, norm="ortho", overwrite_x=True)
            seen *= fft.ifftshift(self._sensitivity(coil).conj(), _PHASE_AXES)
            return seen

        images = fft.fftshift(self._sum_over_coils(seen_by), _PHASE_AXES)
        if self.frame_phase is not None:
            images *= self.frame_phase.conj()
        return images

    def normal(self, images: np.ndarray) -> np.ndarray:
        """Eᴴ E x."""
        pattern = fft.ifftshift(self.sampled, (0, 1))[..., None].astype(np.complex64)

        def sample(lines: np.ndarray, z: slice) -> np.ndarray:
            return np.multiply(lines, pattern[:, z], out=lines)

        if self.frame_phase is None:
            return self._filtered(images, sample)
        return self._filtered(images * self.frame_phase, sample) * self.frame_phase.conj()

    def normal_in(self, basis: np.ndarray) -> Operator:
        """u → Bᴴ Eᴴ E B u, for the images u of the components in `basis` (frame, component).

        Without a phase for each frame, B commutes with the FFT. Then only the components are transformed, and the
        pattern becomes a small matrix a line (Tamir et al., doi 10.1002/mrm.26102).
        """
        if self.frame_phase is not None:
            return lambda components: basis.conj().T @ self.normal(basis @ components)
        by_line = fft.ifftshift((basis.conj().T * self.sampled[:, :, None]) @ basis, (0, 1))
        return lambda components: self._filtered(components, lambda lines, z: by_line[:, z] @ lines)

    @cached_property
    def patterned_axes(self) -> list[int]:
        """The axes along which samples are missing. Positions along the others are problems of their own."""
        axes = [axis for axis in _PHASE_AXES if np.diff(self.sampled, axis=axis).any()]
        if not self.readout.all():
            axes.append(-1)
        return axes

    def _filtered(self, images: np.ndarray, in_kspace: Callable[[np.ndarray, slice], np.ndarray]) -> np.ndarray:
        """A filter commutes with shifts, so this FFT need not be centered. It skips axes that have no pattern."""
        axes = self.patterned_axes

        def through(coil: int, z: slice) -> np.ndarray:
            sensitivity = self._sensitivity(coil)[:, z]
            lines = in_kspace(fft.fftn(images[:, z] * sensitivity, axes=axes, overwrite_x=True), z)
            if -1 in axes:
                lines *= fft.ifftshift(self.readout)
            seen = fft.ifftn(lines, axes=axes, overwrite_x=True)
            seen *= sensitivity.conj()
            return seen

        # Plane by plane, the arrays stay in the cache.
        planes = [slice(None)] if 1 in axes else chunks(images.shape[1], 1)
        return np.concatenate(parallel_map(lambda z: self._sum_over_coils(partial(through, z=z)), planes), 1)

    @cached_property
    def _uncentered(self) -> tuple[np.ndarray, ...]:
        """The sampled lines' places in a plain FFT, which saves shifting each coil's whole k-space."""
        (ky, kz, frames), (ny, nz, _) = np.nonzero(self.sampled), self.sampled.shape
        return ky - ny // 2, kz - nz // 2, frames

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
