"""Denoising, and the check of what it would cost a lesion."""

from collections.abc import Sequence

import numpy as np

from cestkit.data.account import Account
from cestkit.data.progress import Progress
from cestkit.data.references import BREITLING, DOEPFERT, cite
from cestkit.data.series import Images, OffsetImages, Series
from cestkit.denoising.check import PlantedPeak, check_denoising
from cestkit.denoising.denoise import Denoised, denoise_jointly
from cestkit.denoising.options import DenoiseOptions
from cestkit.pipeline.log import SWITCHED_OFF

_GAVISH = cite(
    "Gavish M, Donoho DL. Optimal shrinkage of singular values. IEEE Trans Inf Theory 2017;63:2137-2152. "
    "doi 10.1109/TIT.2017.2653801."
)
_MALINOWSKI = cite(
    "Malinowski ER. Determination of the number of factors and the experimental error in a data matrix. "
    "Anal Chem 1977;49:612-617."
)
_RANK_RULES = {
    "malinowski": f" by Malinowski's indicator {_MALINOWSKI}",
    "median": " by the median rule",
    "nelson": " by Nelson's rule",
}


def reason_not_to_denoise(scans: Sequence[OffsetImages], options: DenoiseOptions) -> str | None:
    """Why a whole run leaves denoising out, if it does."""
    if any(scan.denoised for scan in scans):
        return "An earlier denoising or the reconstruction has removed the noise already."
    if options.denoiser == "none":
        return SWITCHED_OFF
    return None


def denoised(
    scans: Sequence[Images], mask: np.ndarray, options: DenoiseOptions, progress: Progress
) -> tuple[list[Denoised[Images]], Account]:
    takes_background = options.center == "voxel" and isinstance(scans[0], Series)  # as Döpfert's PCA does
    found = denoise_jointly(
        scans,
        method=options.denoiser,
        rank=options.rank,
        center=options.center,
        mask=None if takes_background else mask,
        progress=progress,
    )
    first = found[0]
    noise = float(np.nanmedian(first.noise[mask]))
    facts = {
        "method": options.denoiser,
        "rank": first.rank,
        "noise_level": noise,
        "rician": first.is_rician_corrected,
        "eigenvalues": [float(f"{value:.6g}") for value in first.eigenvalues],
    }
    note = f"The method {options.denoiser} kept {first.rank} spectral components; the noise level is {noise:.3g}."
    methods = _methods(first.rank, options)
    if first.is_rician_corrected:
        methods += " The Rician bias of the magnitudes was removed."
    return found, Account(notes=[note], facts=facts, methods=methods)


def lesions_checked(
    scan: OffsetImages, mask: np.ndarray, offset_ppm: float, progress: Progress
) -> tuple[list[PlantedPeak], Account]:
    return check_denoising(scan, offset_ppm=offset_ppm, mask=mask, progress=progress), Account()


def _methods(rank: int, options: DenoiseOptions) -> str:
    if options.denoiser != "pca":
        return (
            f"The series was denoised by projection on {rank} spectral components {BREITLING}, which were "
            "smoothed along the offsets where the data supported it, followed by optimal shrinkage of singular values "
            f"{_GAVISH} within groups of similar voxels. Regions that stood out were given back their measured mean."
        )
    paper = BREITLING if options.center == "spectrum" else DOEPFERT
    rule = _RANK_RULES.get(str(options.rank), "")
    return f"The series was denoised by principal component analysis {paper}, keeping {rank} components{rule}."
