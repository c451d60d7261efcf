"""From k-space to a series of magnitude images."""

from dataclasses import replace

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.progress import Progress, silent
from cestkit.numerics.fourier import to_images
from cestkit.numerics.parallel import threads
from cestkit.reconstruction import svt
from cestkit.reconstruction.calibration import noise_in_images
from cestkit.reconstruction.default import reconstruct_by_default
from cestkit.reconstruction.options import RECON_DEFAULTS, ReconOptions
from cestkit.reconstruction.patterns import check_unfoldable, is_complete, varies_by_frame
from cestkit.reconstruction.result import Reconstruction, series_of


def reconstruct(
    kspace: KSpace, *, method: str = RECON_DEFAULTS.recon_method, progress: Progress = silent
) -> Reconstruction:
    """Reconstruct Cartesian k-space, fully sampled or not, from one coil or many.

    Parameters
    ----------
    kspace : (kx, ky, kz, frame, coil) with its pattern, in any unit.
    method : "subspace", which also removes the noise and has nothing to tune; Döpfert's "svt"; or "fft", which leaves
        missing lines at zero. The last two combine coils by root sum of squares.
    progress : called with the share that is done, from 0 to 1.

    Returns
    -------
    The magnitude images as `series`, with how well they fit the sampled lines.

    Raises
    ------
    CestError : if the pattern folds the images more than the method and the coils can undo.

    Examples
    --------
    >>> images = ck.reconstruct(ck.load_kspace("kspace.cfl"), method="svt").series
    """
    method = ReconOptions.checked(recon_method=method).recon_method
    if not isinstance(kspace, KSpace):
        raise CestError(f"A reconstruction needs KSpace, not {type(kspace).__name__}.")
    complete = all(is_complete(kspace.sampled[:, slab], kspace.readout) for slab in kspace.slabs)
    with threads():
        if method == "subspace":
            found = reconstruct_by_default(kspace, progress)
        elif method == "svt" and not complete:
            found = _by_svt(kspace, progress)
        else:
            series = series_of(kspace, _root_sum_of_squares(kspace, kspace.data))
            found = Reconstruction(series, method, kspace.sampled, zero_filled=not complete)
    return replace(found, series=kspace.in_field_of_view(found.series))


def _by_svt(kspace: KSpace, progress: Progress) -> Reconstruction:
    for slab in kspace.slabs:
        check_unfoldable(kspace.sampled[:, slab], coils=1)
    unit = abs(kspace.data).max()
    full, history = svt.complete_by_svt(kspace.data / unit, kspace.sampled, progress)
    noise = unit * noise_in_images(np.moveaxis(kspace.data / unit, 0, -1), kspace.sampled, kspace.readout)
    return Reconstruction(
        series_of(kspace, _root_sum_of_squares(kspace, full) * unit),
        "svt",
        kspace.sampled,
        history=tuple(history),
        converged=history[-1] < svt.TOLERANCE,
        misfit=history[-1],
        # It takes a missing line from other frames, and leaves one that none has at zero.
        zero_filled=not varies_by_frame(kspace.sampled),
        acquired_noise=float(noise / np.sqrt(kspace.sampled.mean())),
    )


def _root_sum_of_squares(kspace: KSpace, data: np.ndarray) -> np.ndarray:
    images = to_images(data, (0, 1) if kspace.separate_slices else (0, 1, 2))
    return np.hypot.reduce(abs(images), axis=4)
