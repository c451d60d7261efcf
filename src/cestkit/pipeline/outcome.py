"""The one loop over the analyses, for images, tables, region means and undenoised spectra alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.registry import ANALYSES, chosen_analyses
from cestkit.analyses.spectra import Spectra
from cestkit.data.account import Account, Verdict, listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, pool_label
from cestkit.data.quantities import RESIDUAL
from cestkit.fitting.voxels import OUTSIDE
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.planning.choice import LEAST_SPECIFICITY, Choice

FIT_FAILURES, ON_A_BOUND, SPECIFICITY = "Fit failures", "Amplitudes on a bound", "Specificity"
_FAILED_SHARE_LIMITS = (0.02, 0.1)
_ON_BOUND_LIMITS = (0.25, np.inf)
"""Fluid has next to none of any pool, so a brain has some amplitudes of 0."""


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """An analysis with its findings, which hold only the maps that the `choice` leaves.

    Attributes
    ----------
    ruined : for each map that fat ruins somewhere, the (x, y, z) voxels that were emptied.
    of_copies : the maps of the scan's noisy copies, which B1 correction needs for its own errors.
    """

    analysis: Analysis
    findings: Findings
    choice: Choice = field(default_factory=Choice)
    ruined: Mapping[str, np.ndarray] = field(default_factory=dict)
    of_copies: Sequence[Map] = ()

    @classmethod
    def of(cls, analysis: Analysis, spectra: Spectra, choice: Choice) -> "Outcome":
        findings = analysis.run(spectra)
        maps = [
            replace(one, specificity=choice.specificity.get(one.name))
            for one in findings.maps
            if one.name not in choice.withheld
        ]
        return cls(analysis, replace(findings, maps=maps), choice)

    def __repr__(self) -> str:
        return f"<Outcome of {self.analysis.name}: {len(self.maps)} maps>"

    @property
    def maps(self) -> Sequence[Map]:
        return self.findings.maps

    @property
    def unmapped_pools(self) -> set[str]:
        """The pools of its model that have no map. They are fitted only to keep them out of the others."""
        if not self.choice.withheld:
            return set()
        return {curve.pool for curve in self.findings.curves} - {one.pool for one in self.maps} - {"", "water"}

    @property
    def residual(self) -> Map | None:
        fit = self.findings.fit
        return None if fit is None else Map(RESIDUAL, fit.residual, self.analysis.prefix)

    def column(self, parameter: str) -> str:
        """A parameter's name in a table, where those of all analyses stand side by side."""
        return f"{self.analysis.prefix}_{parameter}" if self.analysis.prefix else parameter

    def repeated_on(self, spectra: Spectra) -> "Outcome":
        """The same plan and the same maps, for other spectra of the same scan."""
        return Outcome.of(self.analysis, spectra, self.choice)


def check_analyses(settings: Settings) -> None:
    """Refuse a fault in the options of any analysis, before the slow steps run."""
    for analysis in ANALYSES:
        analysis.check(settings)


def analyses_by_reach(settings: Settings, nucleus: str) -> tuple[list[type[Analysis]], list[type[Analysis]]]:
    """The analyses to try: those that run on each level, and those that take all levels at once."""
    chosen = chosen_analyses(settings.analysis, nucleus)
    return [one for one in chosen if not one.across_levels], [one for one in chosen if one.across_levels]


def suited(analyses: Sequence[type[Analysis]], spectra: Spectra, settings: Settings) -> list[type[Analysis]]:
    """Those that are named, or else meant for this kind of scan."""
    return [kind for kind in analyses if settings.analysis or kind.suits(spectra, settings)]


def analyze(
    analyses: Sequence[type[Analysis]],
    spectra: Spectra,
    choices: Mapping[str, Choice],
    settings: Settings,
    log: Log,
    first: Mapping[str, Outcome] | None = None,
) -> tuple[dict[str, Outcome], dict[str, str]]:
    """The outcome of each analysis that ran, by its name; and the maps that were not made, with the reasons.

    Parameters
    ----------
    choices : by the name of an analysis. One that has none gives all its maps.
    first : the outcomes of the first level, if this is a later one.
    """
    outcomes: dict[str, Outcome] = {}
    withheld: dict[str, str] = {}
    for kind in analyses:
        choice = choices.get(kind.name, Choice())
        if not choice.runs:
            log.leave_out(kind.title, choice.refusal)
        else:
            with log.step(kind.title, optional=True):
                try:
                    earlier = (first or {}).get(kind.name)
                    outcomes[kind.name] = log.keep(_analyzed(kind, spectra, choice, settings, earlier))
                except UnsupportedError as error:
                    choice = Choice.refused(kind.map_names(spectra, settings), str(error))
                    raise
        withheld |= choice.withheld
    return outcomes, withheld


def _analyzed(
    kind: type[Analysis], spectra: Spectra, choice: Choice, settings: Settings, first: Outcome | None
) -> tuple[Outcome, Account]:
    """Run one analysis, and add to its own verdicts those that apply to every analysis."""
    analysis = kind.plan(spectra, settings)
    if first is not None:
        analysis = analysis.named_like(first.analysis)
    outcome = Outcome.of(analysis, spectra, choice)
    findings = outcome.findings
    general = [*_failures(findings), *_on_bounds(findings.maps), *_unspecific(findings.maps)]
    verdicts = [*findings.verdicts, *(replace(one, figure=f"{one.figure} ({kind.title})") for one in general)]
    return outcome, Account(notes=findings.notes, facts=findings.facts, verdicts=verdicts, methods=findings.methods)


def _failures(findings: Findings) -> list[Verdict]:
    if findings.fit is None:
        return []
    share = float(findings.fit.failed.sum() / (findings.fit.status != OUTSIDE).sum())
    advice = "The fit failed in these voxels, so they are empty (NaN). They are usually fat, bone or background."
    return [Verdict.of(FIT_FAILURES, share, _FAILED_SHARE_LIMITS, f"{share:.1%} of voxels", advice)]


def _on_bounds(maps: Sequence[Map]) -> list[Verdict]:
    shares = {one.pool: one.share_on_bound for one in maps if one.on_bound is not None}
    if not shares:
        return []
    pool = max(shares, key=shares.__getitem__)
    figure = f"{shares[pool]:.0%} of voxels for {pool_label(pool)}"
    advice = (
        "In these voxels the amplitude reached a limit of the fit, so the map shows that limit. Either the pool "
        "is absent, or the model needs wider bounds."
    )
    return [Verdict.of(ON_A_BOUND, shares[pool], _ON_BOUND_LIMITS, figure, advice)]


def _unspecific(maps: Sequence[Map]) -> list[Verdict]:
    """For maps that were asked for by name."""
    weak = [one.pool for one in maps if one.specificity and one.specificity.value < LEAST_SPECIFICITY]
    if not weak:
        return []
    figure = f"under {LEAST_SPECIFICITY:g} for {listed(map(pool_label, dict.fromkeys(weak)))}"
    advice = (
        "With this protocol, those maps respond more to the rest of the tissue than to the pool that they are "
        "named for."
    )
    return [Verdict.fault(SPECIFICITY, "check", figure, advice)]
