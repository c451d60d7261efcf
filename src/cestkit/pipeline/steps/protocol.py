"""The step that settles which maps a level gets."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.spectra import Spectra
from cestkit.data.account import Account
from cestkit.data.frames import FrameTable
from cestkit.data.series import ZSpectra
from cestkit.pipeline.settings import Settings
from cestkit.planning.choice import LEAST_SPECIFICITY, Choice, choose_maps
from cestkit.planning.protocol import TISSUES
from cestkit.planning.sample import answers_of, assumptions, likeness, protocol_of

CHOICE_OF_MAPS = "choice of maps"


def chosen_maps(
    analyses: Sequence[type[Analysis]], spectra: Spectra, offsets_ppm: np.ndarray, settings: Settings
) -> tuple[dict[str, Choice], Account]:
    """What becomes of each analysis, for spectra that were acquired at these offsets."""
    answers = answers_of(spectra, analyses, settings)
    protocol = protocol_of(spectra, offsets_ppm, answers)
    choices = choose_maps(analyses, protocol, settings)
    facts = {"protocol": protocol_key(spectra.z, protocol.offsets_ppm), "answers": asdict(answers)}
    if answers.sample == "liquid":
        note = (
            "The sample is treated as a liquid, so tissue pools such as amide and NOE are not mapped by default. "
            "If it is tissue, give `sample`."
        )
        return choices, Account(notes=[note], facts=facts)
    if not any(choice.specificity for choice in choices.values()):
        return choices, Account(facts=facts)
    notes = [
        f"The protocol was simulated in {answers.sample} tissue to find which pools it can map specifically.",
        *assumptions(spectra.z, protocol, answers),
    ]
    if not any(choice.specificity and choice.runs for choice in choices.values()):
        return choices, Account(notes=notes, facts=facts)
    methods = (
        "The specificity of each pool's map was calculated from Bloch-McConnell simulations of the protocol in "
        f"{TISSUES} variants of {answers.sample} tissue"
    )
    if any(choice.specificity and choice.withheld for choice in choices.values()):
        methods += f", and maps with a specificity below {LEAST_SPECIFICITY:g} were not made"
    return choices, Account(notes=notes, facts=facts, verdicts=likeness(spectra, protocol), methods=f"{methods}.")


def protocol_key(z: ZSpectra, offsets_ppm: Sequence[float]) -> str:
    """The same for scans with the same offsets and headers."""
    settings = {"MHz": z.larmor_mhz, "µT": z.b1_ut, "s": z.saturation_s}
    known = [f"{np.mean(value):.3g} {unit}" for unit, value in settings.items() if value is not None]
    return ", ".join([*known, f"{' '.join(f'{offset:g}' for offset in offsets_ppm)} ppm"])


def acquired_offsets(frames: FrameTable, z: ZSpectra) -> np.ndarray:
    """The offsets of a level as they were acquired, so that a dropped frame does not change the choice of maps."""
    for rows in frames.levels().values():
        own, level = frames[rows], z.frame_table
        theirs, ours = [own.b1_ut[0], own.saturation_s[0]], [level.b1_ut[0], level.saturation_s[0]]
        if np.allclose(theirs, ours, rtol=0.01, equal_nan=True):
            return own.offset_ppm
    return z.offsets_ppm
