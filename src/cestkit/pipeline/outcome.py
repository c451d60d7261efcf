"""The one loop over the analyses, for images, tables, region means and undenoised spectra alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.recovery import Recovery
from cestkit.analyses.registry import ANALYSES, chosen_analyses
from cestkit.analyses.spectra import Spectra
from cestkit.analyses.twin_scan import TwinScan
from cestkit.data.account import Account, Verdict, listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, pool_label
from cestkit.data.quantities import RESIDUAL
from cestkit.fitting.voxels import OUTSIDE
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings

MODEL, FIT_FAILURES = "Model", "Fit failures"
_FAILED_SHARE_LIMITS = (0.02, 0.1)
_NONE_LOST, _SOME_LOST, _ALL_LOST = 1, 2, 3
"""The sizes of a loss of maps, which are graded good, check and poor."""


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """An analysis with its findings, in which the maps that the spectra do not support are marked as withheld.

    Attributes
    ----------
    doubts : the pools or maps that are withheld, with the reasons.
    doubts_by_row : the same for each of separate spectra, by its flat index. There the values are NaN instead.
    """

    analysis: Analysis
    findings: Findings
    doubts: Mapping[str, str] = field(default_factory=dict)
    doubts_by_row: Mapping[int, Mapping[str, str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Outcome of {self.analysis.name}: {len(self.maps)} maps, {len(self.withheld)} withheld>"

    @property
    def maps(self) -> list[Map]:
        """Those that the spectra support."""
        return [one for one in self.findings.maps if not one.withheld]

    @property
    def withheld(self) -> dict[str, str]:
        """The other maps' names, with the reasons."""
        return {one.name: one.withheld for one in self.findings.maps if one.withheld}

    @property
    def residual(self) -> Map | None:
        fit = self.findings.fit
        return None if fit is None else Map(RESIDUAL, fit.residual, self.analysis.prefix)

    def column(self, parameter: str) -> str:
        """A parameter's name in a table, where those of all analyses stand side by side."""
        return f"{self.analysis.prefix}_{parameter}" if self.analysis.prefix else parameter

    def repeated_on(self, spectra: Spectra) -> "Outcome":
        """The same plan on other spectra of the same scan. What the scan does not support stays withheld."""
        return Outcome(self.analysis, _with_doubts(self.analysis.run(spectra), self.doubts), self.doubts)


def check_analyses(settings: Settings) -> None:
    """Refuse a fault in the options of any analysis, before the slow steps run."""
    for analysis in ANALYSES:
        analysis.check(settings)


def analyses_by_reach(settings: Settings, nucleus: str) -> tuple[list[type[Analysis]], list[type[Analysis]]]:
    """The analyses to try: those that run on each level, and those that take all levels at once."""
    chosen = chosen_analyses(settings.analysis, nucleus)
    return [one for one in chosen if not one.across_levels], [one for one in chosen if one.across_levels]


def analyze(
    analyses: Sequence[type[Analysis]],
    spectra: Spectra,
    settings: Settings,
    log: Log,
    *,
    level: str = "",
    first: Mapping[str, Outcome] | None = None,
) -> dict[str, Outcome]:
    """The outcome of each analysis that the spectra can carry, by its name.

    Parameters
    ----------
    level : the name of the spectra's level, for the notes.
    first : the outcomes of the first level, if this is a later one.
    """
    outcomes, twins = {}, TwinScan(spectra, spectra.mask)
    for analysis in analyses:
        earlier = (first or {}).get(analysis.name)
        outcome = log.optional(analysis.title, _judged, analysis, twins, settings, level, earlier)
        if outcome is not None:
            outcomes[analysis.name] = outcome
    return outcomes


def _judged(
    kind: type[Analysis], twins: TwinScan, settings: Settings, level: str, first: Outcome | None
) -> tuple[Outcome, Account]:
    spectra = twins.spectra
    analysis = kind.plan(spectra, settings)
    if first is not None:
        analysis = analysis.named_like(first.analysis)
    recovery = None
    if analysis.claims() and spectra.z.nucleus == "1H":
        recovery = Recovery(analysis, twins)
    if spectra.separate:
        outcome = _judged_by_row(analysis, analysis.run(spectra), spectra.mask, recovery)
        return outcome, _account(outcome, level)

    is_wanted = kind.name in settings.analysis or analysis.is_chosen
    if recovery is not None and not is_wanted and len(recovery.doubts[0]) == len(analysis.claims()):
        raise UnsupportedError(" ".join(_withholding(recovery.doubts[0], level, analysis.remedy)))
    findings, doubts = analysis.run(spectra), {}
    may_doubt = type(analysis).doubts is not Analysis.doubts  # or else the mean spectrum need not be analyzed
    if may_doubt and not analysis.judges_voxels:
        doubts = analysis.doubts(analysis.run(spectra.typical), 0)
    if recovery is not None and not doubts:
        doubts = _with_what_rests_on(recovery.doubts_given(findings), analysis, findings)
    outcome = Outcome(analysis, _with_doubts(findings, doubts), doubts)
    return outcome, _account(outcome, level)


def _with_what_rests_on(doubts: dict[str, str], analysis: Analysis, findings: Findings) -> dict[str, str]:
    """The doubts, and those of all other maps if B0 is from the line of a doubted pool."""
    for pool, claim in analysis.claims().items():
        if claim.shows_b0 and pool in doubts:
            reason = f"only the line of {pool_label(pool)} could show B0"
            return {one.pool or one.name: reason for one in findings.maps} | doubts
    return doubts


def _reason(doubts: Mapping[str, str], one: Map) -> str:
    return doubts.get(one.name) or doubts.get(one.pool, "")


def _with_doubts(findings: Findings, doubts: Mapping[str, str]) -> Findings:
    def marked(maps: Sequence[Map]) -> list[Map]:
        return [replace(one, withheld=one.withheld or _reason(doubts, one)) for one in maps]

    return replace(findings, maps=marked(findings.maps), parameters=marked(findings.parameters))


def _judged_by_row(analysis: Analysis, findings: Findings, mask: np.ndarray, recovery: Recovery | None) -> Outcome:
    """Each of separate spectra is a mean already, and has its own conditions."""
    by_row = {}
    for number, row in enumerate(np.flatnonzero(mask).tolist()):
        doubts = analysis.doubts(findings, row)
        if recovery is not None:
            doubts = _with_what_rests_on(recovery.doubts[number], analysis, findings) | doubts
        if doubts:
            by_row[row] = doubts
    maps = []
    for one in findings.maps:
        doubted = np.zeros(mask.shape, bool)
        doubted.flat[[row for row, doubts in by_row.items() if _reason(doubts, one)]] = True
        error = None if one.error is None else np.where(doubted, np.nan, one.error)
        maps.append(replace(one, values=np.where(doubted, np.nan, one.values), error=error))
    return Outcome(analysis, replace(findings, maps=maps), doubts_by_row=by_row)


def _account(outcome: Outcome, level: str) -> Account:
    """The analysis' own account, with what holds for any: what was withheld, and how many fits failed."""
    findings, remedy = outcome.findings, outcome.analysis.remedy
    notes, facts, verdicts = list(findings.notes), dict(findings.facts), list(findings.verdicts)
    if findings.fit is not None:
        share = float(findings.fit.failed.sum() / (findings.fit.status != OUTSIDE).sum())
        advice = "These voxels are NaN. They are usually fat, bone or background."
        verdicts.append(Verdict.of(FIT_FAILURES, share, _FAILED_SHARE_LIMITS, f"{share:.1%} of voxels", advice))
        facts["withheld"] = dict(outcome.doubts)
    notes += _withholding(outcome.doubts, level, remedy)
    verdicts += _model_verdict(outcome)
    if outcome.doubts_by_row:
        notes.append(f"Contrasts that a spectrum does not support are withheld: see the column note. {remedy}".rstrip())
    return Account(notes=notes, facts=facts, verdicts=verdicts, methods=findings.methods)


def _withholding(doubts: Mapping[str, str], level: str, remedy: str) -> list[str]:
    where = f" at {level}" if level else ""
    sentences = [f"The {pool_label(pool)} maps{where} are withheld: {reason}." for pool, reason in doubts.items()]
    return [*sentences, remedy] if sentences and remedy else sentences


def _model_verdict(outcome: Outcome) -> list[Verdict]:
    """Each map that is written has passed its own test, so the verdict is poor only if none is.

    A minor pool is an extra: its loss is told in the notes, and is no fault of the scan.
    """
    claims, title = outcome.analysis.claims(), outcome.analysis.title
    minor = {pool for pool, claim in claims.items() if claim.is_minor}
    if lost := sorted(outcome.doubts.keys() - minor):
        loss = _SOME_LOST if outcome.maps else _ALL_LOST
        figure = f"maps withheld for {listed(map(pool_label, lost))}"
    elif claims.keys() - minor and not outcome.doubts_by_row:
        kept = [pool_label(pool) for pool in claims if pool not in outcome.doubts]
        loss, figure = _NONE_LOST, f"the scan supports maps of {listed(kept)}"
    else:
        return []
    advice = f"The scan does not support them: the notes on the {title} say why, and what would."
    return [Verdict.of(MODEL, loss, (_NONE_LOST, _SOME_LOST), figure, advice)]
