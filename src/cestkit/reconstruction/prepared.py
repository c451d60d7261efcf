"""One slice or volume of k-space, made ready: virtual coils, unit noise, and the encoding that explains it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cestkit.data.kspace import KSpace
from cestkit.numerics.fourier import to_images, to_kspace
from cestkit.reconstruction.calibration import Calibration, calibrate, center_outward, noise_in_images
from cestkit.reconstruction.coils import coils_by_position, estimate_sensitivities, noise_covariance, virtual_coils
from cestkit.reconstruction.encoding import Encoding
from cestkit.reconstruction.images import blurred
from cestkit.reconstruction.settings import SETTINGS

_DIM = 0.2  # of the typical signal; dimmer voxels count less in the choice of coils
_LEAST_SHARE = 0.01  # noise-free images must still have a scale


@dataclass(frozen=True, eq=False)
class Prepared:
    """What every way to the images starts from.

    Attributes
    ----------
    lines : (ky, kz, frame, virtual coil, kx), whose real and imaginary parts have noise of variance 1.
    noise : (y, z, 1, x), the size of that noise in the scan's own units. Images in units of the noise, times this, are
        scaled as the root sum of squares of the scanner's coils.
    whitened : whether the coils' noise covariance was known.
    """

    lines: np.ndarray
    encoding: Encoding
    calibration: Calibration
    noise: np.ndarray
    whitened: bool

    @cached_property
    def zero_filled(self) -> np.ndarray:
        """(y, z, frame, x): the images with the coils combined, and missing lines left at zero."""
        return self.encoding.adjoint(self.lines)

    @property
    def snr(self) -> float:
        """The signal over the noise in a typical voxel of the object, as a root mean square over the frames."""
        return float(np.sqrt(np.square(self._power).sum() / self._power.sum()))

    def with_fewer_coils(self) -> "Prepared":
        """The same scan in the few mixtures of coils that see the object at each position of the complete axes.

        Each such position is a problem of its own, and far coils add nothing to it.
        """
        encoding, (_, _, _, coils, nx) = self.encoding, self.lines.shape
        if coils == 1:
            return self
        in_object = np.minimum(np.sqrt(self._power) / (_DIM * self.snr), 1).astype(np.float32)
        patterned = sorted({0, *encoding.patterned_axes})
        mixing = coils_by_position(encoding.sensitivities * in_object, patterned)[0]
        if mixing.shape[2] == coils:
            return self
        complete = tuple(axis for axis in (1, -1) if axis not in patterned)

        def mixed(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(np.einsum("zxmc,nzcx->nzmx", mixing, values, optimize=True))

        ky, frames = np.nonzero(encoding.sampled.any(1))
        lines = np.zeros((*encoding.sampled.shape, mixing.shape[2], nx), np.complex64)
        lines[ky, :, frames] = to_kspace(mixed(to_images(self.lines[ky, :, frames], complete)), complete)
        return replace(self, lines=lines, encoding=replace(encoding, sensitivities=mixed(encoding.sensitivities)))

    @cached_property
    def _power(self) -> np.ndarray:
        """(y, z, 1, x): the mean square of the zero-filled images over the frames."""
        return np.square(abs(blurred(self.zero_filled, 1.0))).mean(2, float, keepdims=True)


def prepare(kspace: KSpace, part: slice) -> Prepared:
    """`part` is one of the scan's `slabs`."""
    sampled, data, readout = kspace.sampled[:, part], kspace.data[:, :, part], kspace.readout
    acquired = np.moveaxis(data, 0, -1)[sampled]
    unit = abs(acquired).max()  # keeps squares within the range of float32
    acquired /= unit
    lines = np.zeros((*sampled.shape, *acquired.shape[1:]), np.complex64)
    lines[sampled] = acquired
    mixing = unmixing = np.ones((1, 1), np.complex64)
    covariance = kspace.noise_covariance
    if lines.shape[3] > 1:
        if covariance is None:
            covariance = noise_covariance(lines, sampled, readout)
        center = acquired[..., center_outward(readout)[: readout.sum() // 4 + 1]].swapaxes(1, 2)
        mixing, unmixing = virtual_coils(center.reshape(-1, lines.shape[3]), covariance)
        lines = np.ascontiguousarray(lines[:, :, :, : len(mixing)])
        lines[sampled] = mixing @ acquired
    calibration = calibrate(lines, sampled, readout)
    if sampled.shape[2] < SETTINGS.fewest_frames:
        spatial = max(noise_in_images(lines, sampled, readout), _LEAST_SHARE * calibration.noise)
        calibration = replace(calibration, noise=min(calibration.noise, spatial))
    lines /= calibration.noise

    if kspace.coil_reference is None:
        sensitivities = estimate_sensitivities(lines, sampled, calibration)
    else:
        reference = mixing @ np.moveaxis(kspace.coil_reference[:, :, part, None], 0, -1)
        reference /= unit * calibration.noise
        sensitivities = estimate_sensitivities(reference, reference.any((3, 4)), calibration)
    gain = np.linalg.norm(unmixing @ sensitivities, axis=2, keepdims=True)
    noise = (gain * calibration.noise * unit).astype(np.float32)
    return Prepared(lines, Encoding(sampled, readout, sensitivities), calibration, noise, covariance is not None)
