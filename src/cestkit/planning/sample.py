"""A scan's protocol. The spectra answer only two coarse questions: tissue or liquid, and low power or high.

All else comes from the offsets and the headers, so how much of a pool a subject has decides nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.spectra import Spectra
from cestkit.data.account import Verdict, listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.planning.options import Power, Sample
from cestkit.planning.protocol import Protocol, reference_tissue, varied_spectra

LIKENESS = "Reference tissue"
_USUAL_MHZ, _USUAL_S = 298.0, 2.0
_B1_UT: dict[Power, float] = {"low": 0.7, "high": 3.5}
"""Typical values. A scan has high power if its water line is wider than simulated at their geometric mean."""
_NEAR_PPM = 10.5
_LEAST_MT_SHARE = 0.2
"""A liquid has less than this fraction of the reference tissue's MT. A tumor has about half."""
_M0_ERROR = 0.02
"""The relative error that M0 may have. It can fake this much MT in a liquid, or hide as much in tissue."""
_LIKENESS_LIMITS = (0.1, np.inf)
"""The allowed RMS difference in Z from simulated gray matter. White matter and tumor differ by much less."""


@dataclass(frozen=True)
class Answers:
    """What the spectra or the user say of a scan. `power` is None if its B1 is known."""

    sample: Sample
    power: Power | None


def protocol_of(spectra: Spectra, offsets_ppm: np.ndarray, answers: Answers) -> Protocol:
    """The protocol to simulate, with rounded numbers, since subjects' headers differ in their last digits."""
    z = spectra.z
    return Protocol(
        tuple(np.unique(offsets_ppm.round(2)).tolist()),
        _rounded(_B1_UT[answers.power] if answers.power else z.b1_ut),
        _rounded(_USUAL_S if z.saturation_s is None else z.saturation_s),
        answers.sample,
        reference_tissue(answers.sample, round(z.larmor_mhz or _USUAL_MHZ)),
        has_t1=spectra.t1_s is not None,
    )


def _rounded(setting: Any) -> float:
    return float(f"{np.mean(setting):.3g}")


def answers_of(spectra: Spectra, analyses: Sequence[type[Analysis]], options: Any) -> Answers:
    """The `options` win over the spectra. Muscle is the sample where an analysis would look for phosphocreatine."""
    is_muscle = any("pcr" in kind.lines(spectra.z, options) for kind in analyses)
    tissue: Sample = "muscle" if is_muscle else "brain"
    offsets_ppm, typical = _typical(spectra)
    answers = Answers(tissue, (options.power or "low") if spectra.z.b1_ut is None else None)
    if not len(offsets_ppm):
        return replace(answers, sample=options.sample or tissue)
    broad, half_width_ppm = _outline(offsets_ppm, typical)
    if answers.power and not options.power:
        between = replace(protocol_of(spectra, offsets_ppm, answers), b1_ut=np.sqrt(_B1_UT["low"] * _B1_UT["high"]))
        if half_width_ppm > _outline(*_near_water(between.spectra().z))[1]:
            answers = replace(answers, power="high")
    of_tissue, _ = _outline(*_near_water(protocol_of(spectra, offsets_ppm, answers).spectra().z))
    is_liquid = broad < min(_LEAST_MT_SHARE * of_tissue, _M0_ERROR) and of_tissue - broad > _M0_ERROR
    return replace(answers, sample=options.sample or ("liquid" if is_liquid else tissue))


def _typical(spectra: Spectra) -> tuple[np.ndarray, np.ndarray]:
    """`_near_water` of the mean spectrum, which is empty if no voxel has a B0."""
    try:
        return _near_water(spectra.typical.z)
    except UnsupportedError:
        return np.zeros(0), np.zeros(0)


def _near_water(z: ZSpectra) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the values of the first spectrum, where tissue has its peaks."""
    spectrum = z.data[0, 0, 0].astype(float)
    near = (abs(z.offsets_ppm) <= _NEAR_PPM) & (z.offsets_ppm.round(2) != 0) & (spectrum > 0)
    return z.offsets_ppm[near], spectrum[near]


def _outline(offsets_ppm: np.ndarray, z: np.ndarray) -> tuple[float, float]:
    """The broad saturation that lies under a spectrum, and the half width of its water line in ppm.

    Away from the peaks, 1 / Z - 1 = broad + direct / offset². Peaks only add to that, so the lowest points count.
    """
    loss, top = 1 / z - 1, z.argmax()
    direct = max((loss * np.square(offsets_ppm))[z >= z[top] / 2].min(), 0)
    return loss[top] - direct / np.square(offsets_ppm[top]), np.sqrt(direct * z[top])


def assumptions(z: ZSpectra, protocol: Protocol, answers: Answers) -> list[str]:
    """A note on what the headers do not say."""
    assumed = {
        "larmor_mhz": f"{protocol.tissue.larmor_mhz:g} MHz",
        "b1_ut": f"{answers.power} power ({protocol.b1_ut:g} µT)",
        "saturation_s": f"{protocol.saturation_s:g} s of saturation",
    }
    if not (unknown := [name for name in assumed if getattr(z, name) is None]):
        return []
    values, options = listed(assumed[name] for name in unknown), listed(f"`{name}`" for name in unknown)
    return [f"The simulation assumed {values}: give {options}."]


def likeness(spectra: Spectra, protocol: Protocol) -> list[Verdict]:
    """Whether the scan's typical spectrum is like any of the simulated ones, so that their specificity applies."""
    offsets_ppm, typical = _typical(spectra)
    if not len(offsets_ppm):
        return []
    simulated = varied_spectra(protocol).z
    nearest = abs(offsets_ppm[:, None] - simulated.offsets_ppm).argmin(1)
    distance = float(np.sqrt(np.square(simulated.data[..., nearest] - typical).mean(-1)).min())
    figure = f"the spectra lie within {distance:.2f} in Z of simulated {protocol.sample}"
    if distance > _LIKENESS_LIMITS[0]:
        figure = f"the spectra differ by {distance:.2f} in Z from simulated {protocol.sample}"
    advice = (
        "The specificity of the maps was calculated for that tissue, and may be lower in this sample. Check B1, "
        "the saturation time and M0. The command cestkit plan calculates it for a pool model of your own."
    )
    return [Verdict.of(LIKENESS, distance, _LIKENESS_LIMITS, figure, advice)]
