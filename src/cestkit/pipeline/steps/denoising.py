"""Denoising, the verdict on what it removed, and the check of what it would cost a lesion."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.noise import with_noise_of_images
from cestkit.data.account import Account, Verdict
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.progress import Progress
from cestkit.data.references import BREITLING, DOEPFERT, cite
from cestkit.data.series import Images, OffsetImages, Series, as_real
from cestkit.denoising.check import PlantedPeak, check_denoising
from cestkit.denoising.denoise import Denoised, denoise_jointly
from cestkit.denoising.grouped import FEWEST_VOXELS
from cestkit.denoising.noise import voxel_noise
from cestkit.denoising.options import DenoiseOptions
from cestkit.denoising.region import Region
from cestkit.denoising.removed import removed_signal
from cestkit.denoising.settings import GROUPED
from cestkit.pipeline.level import LevelSpectra
from cestkit.pipeline.log import SWITCHED_OFF, Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps.fields import Fields

DENOISING, DENOISING_TOPIC = "denoising", "Denoising"
_CONTRAST_ERRORS, _ANATOMY_OVER_NOISE = (7.0, 20.0), (2.0, 8.0)
"""The limits of "good" and of "check". Noise with artifacts reaches about 6 errors, and a factor of 1.3."""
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


def denoise_images(scans: Sequence[Images], mask: np.ndarray, settings: Settings, log: Log) -> list[Denoised[Images]]:
    """One result for each scan, or none if the step is left out."""
    if any(scan.denoised for scan in scans):
        log.leave_out(DENOISING, "An earlier denoising or the reconstruction has removed the noise already.")
    elif settings.denoiser == "none":
        log.leave_out(DENOISING, SWITCHED_OFF)
    else:
        with log.step(DENOISING, optional=True):
            return log.keep(denoised(scans, mask, settings, log.progress))
    return []


def denoise_spectra(
    levels: Sequence[LevelSpectra], mask: np.ndarray, fields: Fields, settings: Settings, log: Log
) -> list[LevelSpectra]:
    """Breitling's order, in which each level is denoised after its B0 correction."""
    levels = list(levels)
    for number, level in enumerate(levels if settings.denoise_on == "corrected" else ()):
        for found in denoise_images([Spectra(level.z, mask).corrected], mask, settings, log):
            copies = level.monte_carlo.copies_of(found.series, seed=number) if level.monte_carlo else None
            levels[number] = replace(level, z=found.series, copies=copies, denoising=found)
    return levels


def with_noise(scan: Images, mask: np.ndarray) -> Images:
    """A scan that is not denoised, with the noise that the voxels of `mask` (x, y, z) show, if they are enough."""
    scan, voxels = with_noise_of_images(scan, mask), mask & scan.valid
    if scan.noise is not None or scan.denoised or voxels.sum() < FEWEST_VOXELS:
        return scan
    noise = voxel_noise(as_real(to_casorati(scan.data, voxels)), Region.of(voxels, scan.affine))
    return replace(scan, noise=from_casorati(noise, voxels))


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
    facts: dict[str, object] = {
        "method": options.denoiser,
        "rank": first.rank,
        "noise_level": noise,
        "rician": first.is_rician_corrected,
        "eigenvalues": [float(f"{value:.6g}") for value in first.eigenvalues],
    }
    if options.denoiser == "grouped":
        facts["settings"] = asdict(GROUPED)
    note = f"The denoiser ({options.denoiser}) kept {first.rank} components. The noise level is {noise:.3g}."
    methods = _pca_methods(first.rank, options) if options.denoiser == "pca" else _grouped_methods(first)
    verdicts = [verdict for one in found for verdict in _verdicts(one)]
    return found, Account(notes=[note], facts=facts, verdicts=verdicts, methods=methods)


def check_lesions(scan: OffsetImages, mask: np.ndarray, settings: Settings, log: Log) -> list[PlantedPeak]:
    if settings.check:
        with log.step("lesion check", optional=True):
            return check_denoising(scan, offset_ppm=settings.check_ppm, mask=mask, progress=log.progress)
    return []


def _verdicts(found: Denoised) -> Iterator[Verdict]:
    removed = removed_signal(found)
    if removed is None:
        return
    advice = "Denoising removed real signal, which the maps now lack. "
    if found.method == "pca":
        advice += "Keep more components, or use the default denoiser: give `denoiser='grouped'`."
    else:
        advice += "To compare them with maps without denoising, give `denoiser='none'`."
    contrast = f"a regional contrast of {removed.contrast_errors:.1f} standard errors at {removed.offset_ppm:.3g} ppm"
    for value, limits, figure in (
        (removed.contrast_errors, _CONTRAST_ERRORS, f"it removed at most {contrast}"),
        (removed.anatomy, _ANATOMY_OVER_NOISE, f"it removed structure of {removed.anatomy:.1f} times the noise"),
    ):
        yield Verdict.of(DENOISING_TOPIC, value, limits, figure, advice)


def _grouped_methods(found: Denoised) -> str:
    smoothing = ", from which artifacts were removed by smoothing along the offsets" if found.is_smoothed else ""
    rician = " The Rician bias of the magnitudes was removed." if found.is_rician_corrected else ""
    return (
        f"The series was scaled to a uniform noise level and projected on {found.rank} principal components "
        f"{BREITLING}{smoothing}. Their maps were denoised within groups of similar voxels, by optimal shrinkage of "
        f"singular values {_GAVISH} and then a Wiener filter. Small outlier regions were given back the spectral lines "
        "that they had lost. Finally, the spatially low-pass filtered residual was added back, which preserves the "
        f"mean spectrum of compact regions of about {GROUPED.region_voxels} voxels or more.{rician}"
    )


def _pca_methods(rank: int, options: DenoiseOptions) -> str:
    paper = BREITLING if options.center == "spectrum" else DOEPFERT
    rule = _RANK_RULES.get(str(options.rank), "")
    return f"The series was denoised by principal component analysis {paper}, keeping {rank} components{rule}."
