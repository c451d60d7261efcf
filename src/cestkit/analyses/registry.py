"""The list of analyses."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, field_validator

from cestkit.analyses.base import Analysis
from cestkit.data.maps import Map, Quantity, map_named
from cestkit.data.options import Listed, Options
from cestkit.data.quantities import COMMON_QUANTITIES

_IN_ORDER = (
    "asymmetry:Asymmetry",
    "lorentzian:Lorentzian",
    "aptw:Aptw",
    "glucest:Glucest",
    "plof:Plof",
    "three_point:ThreePoint",
    "difference:Difference",
    "asymmetry_spectrum:AsymmetrySpectrum",
    "change:Change",
    "ph:Ph",
    "dynamic:Dynamic",
    "agents:Agents",
    "exchange.analysis:Exchange",
    "exchange.quesp:Quesp",
    "exchange.xenon:XenonExchange",
)
ANALYSES: tuple[type[Analysis], ...] = tuple(resolve_name(f"cestkit.analyses.{entry}") for entry in _IN_ORDER)
QUANTITIES: tuple[Quantity, ...] = (*COMMON_QUANTITIES, *(q for analysis in ANALYSES for q in analysis.quantities))

if TYPE_CHECKING:  # a type checker cannot follow what is made from the list
    import numpy as np

    AnalysisName = str

    class OptionsOfAnalyses(Options):
        """The options that the analyses declare."""

else:
    AnalysisName = Literal[tuple(analysis.name for analysis in ANALYSES)]
    _declared = dict.fromkeys(analysis.options for analysis in reversed(ANALYSES) if analysis.options)
    OptionsOfAnalyses = type("OptionsOfAnalyses", tuple(_declared), {"__module__": __name__})


class AnalysisOptions(Options):
    """Analyses"""

    analysis: Annotated[tuple[AnalysisName, ...], Listed] = Field(
        (),
        description="An analysis to run. Repeat the option for several. By default, all that suit the protocol "
        "and need no further input.",
    )

    @field_validator("analysis", mode="before")
    @classmethod
    def _any_case_in_list(cls, names: object) -> object:
        if isinstance(names, list | tuple):
            return [str(name).strip().lower() for name in names]
        return names


def typed_map(name: str, values: "np.ndarray", label_and_unit: tuple[str, str] | None = None) -> Map:
    """The map that a run would write under this name. Any other has the label and unit given, or else its name."""
    label, unit = label_and_unit or (name, "")
    known = map_named(name, QUANTITIES, values)
    if known and known.name == name and (label_and_unit is None or unit == known.quantity.unit):
        return known
    return Map(Quantity("{pool}", label.replace("{", "{{").replace("}", "}}"), unit, place="viewer"), values, name)


def chosen_analyses(names: Sequence[str], nucleus: str) -> list[type[Analysis]]:
    """Those that are named, or else those that run unasked for this nucleus."""
    if names:
        return [analysis for analysis in ANALYSES if analysis.name in names]
    return [analysis for analysis in ANALYSES if analysis.by_default and nucleus in analysis.nuclei]
