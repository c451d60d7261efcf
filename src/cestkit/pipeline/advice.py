"""Keeps advice to what this user can still do.

A step offers a remedy without knowing the run, in a clause such as "give `b0_map` or `wasabi`". Here each offer loses
the options that were given already or that the input cannot take, and the analyses that the offsets rule out.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self, TypeVar

from cestkit.analyses.registry import ANALYSES
from cestkit.data.account import Verdict
from cestkit.data.errors import with_offers
from cestkit.data.series import ZSpectra
from cestkit.pipeline.inputs import Auxiliary
from cestkit.pipeline.results import Results, TableResults
from cestkit.pipeline.settings import IMAGE_ONLY, Settings

AnyResults = TypeVar("AnyResults", Results, TableResults)
_NOT_FOR_TABLES = (*IMAGE_ONLY, *(field.name for field in fields(Auxiliary)))


@dataclass(frozen=True, eq=False)
class Adviser:
    """`closed` are options that are never offered, whatever the `settings` say. `spectra` are those of each level."""

    settings: Settings
    closed: Collection[str]
    spectra: Sequence[ZSpectra]

    @classmethod
    def of(cls, results: Results | TableResults) -> Self:
        closed = results.auxiliary_names if isinstance(results, Results) else _NOT_FOR_TABLES
        return cls(results.settings, closed, [level.z for level in results.levels])

    def text(self, text: str) -> str:
        return with_offers(text, self._is_open)

    def verdict(self, verdict: Verdict) -> Verdict:
        return replace(verdict, advice=self.text(verdict.advice))

    def reasons(self, withheld: Mapping[str, str]) -> dict[str, str]:
        return {name: self.text(reason) for name, reason in withheld.items()}

    def _is_open(self, name: str, value: str | None) -> bool:
        """Whether it could help to give this option, with this value if the offer names one."""
        if name in self.closed:
            return False
        if (declared := type(self.settings).model_fields.get(name)) is None:
            return True
        current = getattr(self.settings, name)
        if value is None:
            return bool(current == declared.default)
        if name != "analysis":
            return str(current) != value
        (kind,) = (kind for kind in ANALYSES if kind.name == value)
        return not kind.is_asked_for(self.settings) and any(kind.offsets_allow(z, self.settings) for z in self.spectra)


def with_fitting_advice(results: AnyResults) -> AnyResults:
    """The results, with only open offers in their notes, their verdicts and the reasons for missing maps."""
    adviser = Adviser.of(results)
    steps = {
        name: replace(
            step,
            notes=list(filter(None, map(adviser.text, step.notes))),
            verdicts=list(map(adviser.verdict, step.verdicts)),
        )
        for name, step in results.steps.items()
    }
    levels = [replace(level, withheld=adviser.reasons(level.withheld)) for level in results.levels]
    if isinstance(results, TableResults):
        return replace(results, steps=steps, levels=levels)
    return replace(results, steps=steps, levels=levels, withheld=adviser.reasons(results.withheld))
