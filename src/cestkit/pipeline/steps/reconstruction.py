"""From k-space to images."""

from collections.abc import Iterator
from dataclasses import asdict

from cestkit.data.account import Account, Verdict
from cestkit.data.kspace import KSpace
from cestkit.data.progress import Progress
from cestkit.data.references import DOEPFERT, cite
from cestkit.reconstruction.result import Reconstruction
from cestkit.reconstruction.settings import SETTINGS

_TOPIC = "Reconstruction"
_EXCESS_LIMITS = (1.3, 2)
"""For the misfit over that of noise alone."""
_LEAST_EXPECTED_MISFIT = 0.02
_EXCESS_IF_UNSETTLED = 1.5
_PATTERN_LIMITS = (1.25, 2.5)
"""For the error of regions over their noise. Patterns with shared central lines stay below 1."""
_FACTS = ("method", "converged", "misfit", "expected_misfit", "rank", "retrospective_error")
_DENOISER = (
    "by optimal shrinkage of singular values and a Wiener filter within groups of similar voxels, with the means of "
    "regions restored"
)
_UECKER = cite(
    "Uecker M, Lai P, Murphy MJ, et al. ESPIRiT - an eigenvalue approach to autocalibrating parallel MRI: where SENSE "
    "meets GRAPPA. Magn Reson Med 2014;71:990-1001. doi 10.1002/mrm.24751."
)


def reconstructed(kspace: KSpace, method: str, progress: Progress) -> tuple[Reconstruction, Account]:
    from cestkit.reconstruction.reconstruct import reconstruct  # slow to import, and seldom wanted

    found = reconstruct(kspace, method=method, progress=progress)
    facts = {name: getattr(found, name) for name in _FACTS}
    if found.method == "subspace":
        facts["settings"] = asdict(SETTINGS)
    methods = _methods(found, coils=kspace.data.shape[4])
    verdicts = [*_fit_verdicts(found), *_pattern_verdicts(found)]
    return found, Account(notes=[*_notes(found), *found.notes], facts=facts, verdicts=verdicts, methods=methods)


def _notes(found: Reconstruction) -> list[str]:
    if found.zero_filled:
        return [f"The images are the Fourier transform of the sampled lines: {_missing(found)}."]
    if not found.history:
        return ["The images are the Fourier transform of the sampled lines."]
    ending = "converged" if found.converged else "did not converge"
    steps = "iterations" if found.method == "svt" else "rounds"
    return [
        f"The method {found.method} {ending} in {len(found.history)} {steps}.",
        f"The images leave {_unexplained(found)}.",
    ]


def _fit_verdicts(found: Reconstruction) -> list[Verdict]:
    if found.zero_filled:
        advice = "The images are blurred or folded: give `recon_method='subspace'`, which is the default."
        return [Verdict.of(_TOPIC, 2 * _EXCESS_LIMITS[1], _EXCESS_LIMITS, f"zero filling: {_missing(found)}", advice)]
    if not (found.history or found.denoised):
        return []
    excess = found.misfit / max(found.expected_misfit or 0, _LEAST_EXPECTED_MISFIT)
    figure = _unexplained(found)
    if found.history:
        figure = f"converged, {figure}"
    if not found.converged:
        excess, figure = max(excess, _EXCESS_IF_UNSETTLED), f"not {figure}"
    advice = "Look for motion between the frames, or an object larger than the field of view."
    return [Verdict.of(_TOPIC, excess, _EXCESS_LIMITS, figure, advice)]


def _pattern_verdicts(found: Reconstruction) -> list[Verdict]:
    if found.retrospective_error is None:
        return []
    figure = (
        "the frames share no central lines, and under retrospective undersampling regions were off by "
        f"{found.retrospective_error:.1f} times their noise"
    )
    advice = "Whole regions can be wrong in single frames. Acquire 8 or more central lines in every frame."
    return [Verdict.of("Sampling pattern", found.retrospective_error, _PATTERN_LIMITS, figure, advice)]


def _missing(found: Reconstruction) -> str:
    if found.sampled.all():
        return "a part of each line is missing and was left at zero"
    return f"{1 - found.sampled.mean():.0%} of the lines are missing and were left at zero"


def _unexplained(found: Reconstruction) -> str:
    text = f"{found.misfit:.1%} of the data unexplained"
    if found.expected_misfit:
        text += f", where noise alone would leave {found.expected_misfit:.1%}"
    return text


def _methods(found: Reconstruction, coils: int) -> str:
    if found.method == "subspace":
        return " ".join(_default_method(found, coils))
    if found.zero_filled:
        return "Images were reconstructed by Fourier transform, with the missing lines filled with zeros."
    if found.history:
        return f"Images were reconstructed by nuclear-norm minimization with singular value thresholding {DOEPFERT}."
    return "Images were reconstructed by Fourier transform."


def _default_method(found: Reconstruction, coils: int) -> Iterator[str]:
    with_coils = f", using coil sensitivities from ESPIRiT {_UECKER}" if coils > 1 else ""
    if not found.history:
        yield f"Images were reconstructed by Fourier transform{with_coils}, and denoised {_DENOISER}."
        return
    priors = "neighboring voxels' differences" + (" and on patches' cosine transforms" if found.used_texture else "")
    yield (
        f"Images were reconstructed in a subspace of {found.rank} spectral components learned from the scan"
        f"{with_coils}, under a locally learned Gaussian prior on {priors}."
    )
    if found.used_denoiser:
        yield f"With the sampled lines put back, they were denoised {_DENOISER}."
    yield (
        "The remaining misfit of the sampled lines was then fitted with a smooth image for each frame, which restores "
        "regional means, and with fine detail where a small lesion stood out from the noise."
    )
