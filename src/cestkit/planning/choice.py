"""The one function from a protocol to the maps that a run makes. `run` and `plan` both call it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cestkit.analyses.base import Analysis, Line
from cestkit.data.coverage import is_sampled
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Specificity, pool_label
from cestkit.fitting.lorentzian.model import BROAD_LINE_REACH_PPM
from cestkit.planning.protocol import Protocol, reference_tissue
from cestkit.planning.specificity import specificities

LEAST_SPECIFICITY = 1.0
"""At 1, a map responds as much to its own pool as to all the rest of the tissue together."""
_FLANKS_PPM = np.array([-0.5, 0.0, 0.5])
"""The offsets must show the top of a peak, and both its flanks."""


@dataclass(frozen=True)
class Choice:
    """What becomes of one analysis.

    Attributes
    ----------
    specificity : of its maps of pools, by name.
    withheld : the maps that are not made, with the reasons.
    refusal : why it does not run at all, if so.
    """

    specificity: Mapping[str, Specificity] = field(default_factory=dict)
    withheld: Mapping[str, str] = field(default_factory=dict)
    refusal: str = ""

    @classmethod
    def refused(cls, map_names: Iterable[str], reason: str) -> "Choice":
        return cls(withheld=dict.fromkeys(map_names, reason), refusal=reason)

    @property
    def runs(self) -> bool:
        return not self.refusal


def choose_maps(analyses: Sequence[type[Analysis]], protocol: Protocol, options: Any) -> dict[str, Choice]:
    """For each analysis, the maps to make: all if the user asked for it, and otherwise only the specific ones."""
    choices: dict[str, Choice] = {}
    mapped: dict[str, str] = {}
    reference = protocol.spectra()
    for kind in analyses:
        names = kind.map_names(reference, options)
        leading = next(iter(names.values()), "")
        try:
            if kind.is_asked_for(options):
                choice = _whole(kind, kind.lines(reference.z, options), protocol, options)
            elif kind.is_fallback and leading in mapped:
                raise UnsupportedError(f"The {mapped[leading]} maps {pool_label(leading)} already. {_ask_for(kind)}")
            else:
                kind.require_suited(reference, options)
                choice = _specific_part(kind, names, kind.lines(reference.z, options), protocol, options)
        except UnsupportedError as error:
            choice = Choice.refused(names, str(error))
        choices[kind.name] = choice
        mapped |= dict.fromkeys(set(names.values()) - {names[name] for name in choice.withheld}, kind.title)
    return choices


def _ask_for(kind: type[Analysis]) -> str:
    return f"To make it anyway, give `analysis='{kind.name}'`."


def _whole(kind: type[Analysis], lines: Mapping[str, Line], protocol: Protocol, options: Any) -> Choice:
    if protocol.sample == "liquid":  # which has no pools to try a map on
        protocol = replace(protocol, tissue=reference_tissue("brain", protocol.tissue.larmor_mhz or 0))
    if lines:
        with suppress(UnsupportedError):  # the analysis will say so itself
            return Choice(specificities(kind, protocol, options))
    return Choice()


def _specific_part(
    kind: type[Analysis], names: Mapping[str, str], lines: Mapping[str, Line], protocol: Protocol, options: Any
) -> Choice:
    if not lines:
        return Choice()
    if protocol.sample == "liquid":
        raise UnsupportedError(
            f"The sample is a liquid, in which a model of tissue would find pools that are not there. {_ask_for(kind)}"
        )
    found, withheld = specificities(kind, protocol, options), {}
    for name, pool in names.items():
        if reason := _unreached(pool, lines[pool], protocol):
            withheld[name] = reason
        elif reason := _unspecific(pool, found.get(name), protocol):
            withheld[name] = f"{reason} {_ask_for(kind)}"
    return Choice(found, withheld, refusal="" if len(withheld) < len(names) else withheld[next(iter(names))])


def _unreached(pool: str, line: Line, protocol: Protocol) -> str:
    offsets_ppm = np.array(protocol.offsets_ppm)
    if line.is_broad and abs(offsets_ppm).max() < BROAD_LINE_REACH_PPM:
        return f"{pool_label(pool)} needs an offset at least {BROAD_LINE_REACH_PPM:.0f} ppm from water."
    if not line.is_broad and not is_sampled(offsets_ppm, line.offset_ppm + _FLANKS_PPM).all():
        return f"The offsets do not cover the peak of {pool_label(pool)}, around {line.offset_ppm:g} ppm."
    return ""


def _unspecific(pool: str, specificity: Specificity | None, protocol: Protocol) -> str:
    if specificity is None:
        return f"The simulated {protocol.sample} has no {pool_label(pool)}."
    if specificity.value >= LEAST_SPECIFICITY:
        return ""
    return (
        f"At {protocol} this map responds less to {pool_label(pool)} than to the rest of the tissue: its "
        f"specificity is {specificity}, below {LEAST_SPECIFICITY:g}."
    )
