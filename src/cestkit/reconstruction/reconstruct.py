"""From k-space to a series of magnitude images."""

from dataclasses import dataclass

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import voxel_size
from cestkit.data.kspace import KSpace
from cestkit.data.progress import Progress, silent
from cestkit.data.series import Series
from cestkit.numerics.fourier import to_images
from cestkit.numerics.parallel import threads
from cestkit.reconstruction import subspace, svt
from cestkit.reconstruction.calibration import calibrate
from cestkit.reconstruction.encoding import encode, zero_filled
from cestkit.reconstruction.options import RECON_DEFAULTS, ReconOptions


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """Magnitude images, scaled as by the orthonormal FFT, with coils combined by root sum of squares.

    Attributes
    ----------
    history : for each iteration, the relative misfit ("svt") or the relative change of the images ("subspace").
    misfit : the norm of what the images leave unexplained in the sampled lines, over the norm of those lines.
    expected_misfit, rank : for "subspace", the misfit that the noise alone would give, and the components used.
    """

    series: Series
    method: str
    sampled: np.ndarray
    history: tuple[float, ...]
    converged: bool
    misfit: float
    expected_misfit: float | None = None
    rank: int | None = None

    @property
    def denoised(self) -> bool:
        """Whether the noise has been removed already, so that `series` must not be denoised again."""
        return self.method == "subspace"

    @property
    def zero_filled(self) -> bool:
        """Whether missing lines were left at zero. The images are then blurred or folded, though the misfit is 0."""
        return self.method == "fft" and not self.sampled.all()

    def __repr__(self) -> str:
        return f"Reconstruction({self.method}, {self.sampled.mean():.0%} of the lines, misfit {self.misfit:.1%})"


def reconstruct(
    kspace: KSpace, *, method: str = RECON_DEFAULTS.recon_method, progress: Progress = silent
) -> Reconstruction:
    """Reconstruct by "subspace" (the default, with nothing to tune), Döpfert's "svt", or zero-filled "fft"."""
    method = ReconOptions.checked(recon_method=method).recon_method
    if not isinstance(kspace, KSpace):
        raise CestError(f"A reconstruction needs KSpace, not {type(kspace).__name__}.")
    if method != "fft":
        _check_coverage(kspace.sampled)
    unit = abs(kspace.data).max()
    data, sampled = kspace.data / unit, kspace.sampled
    history: list[float] = []
    tolerance, expected, rank = 0.0, None, None
    with threads():
        if method == "subspace":
            calibration = calibrate(data, sampled)
            full, history = subspace.complete_in_subspace(
                data, sampled, calibration, voxel_size(kspace.affine), progress
            )
            images, tolerance, rank = to_images(full), subspace.TOLERANCE, len(calibration.power)
            samples = sampled.sum() * data.shape[0] * data.shape[4]
            expected = float(calibration.noise * np.sqrt(2 * samples) / np.linalg.norm(data))
        elif method == "svt" and not sampled.all():
            full, history = svt.complete_by_svt(data, sampled, progress)
            images, tolerance = to_images(full), svt.TOLERANCE
        else:
            images = zero_filled(data, sampled)
        misfit = float(np.linalg.norm(encode(images, sampled) - data) / np.linalg.norm(data))
    series = Series(
        np.linalg.norm(images, axis=4) * unit,
        kspace.offsets_ppm,
        kspace.affine,
        m0_frames=kspace.m0_frames,
        notes=kspace.notes,
        **kspace.acquisition,
    )
    converged = not history or history[-1] < tolerance
    return Reconstruction(series, method, sampled, tuple(history), converged, misfit, expected, rank)


def _check_coverage(sampled: np.ndarray) -> None:
    """Low rank fills a line in from the frames that have it. Lines that none has leave the images folded."""
    center = sampled[tuple(slice(n // 2 - n // 8, n // 2 + n // 8 + 1) for n in sampled.shape[:2])].any(-1)
    if center.mean() < 0.6:
        raise CestError(
            f"No frame has {1 - center.mean():.0%} of the central lines, as in parallel imaging, which cestkit does "
            "not unfold: only --recon-method fft applies."
        )
