"""QUESP and the omega plot, from the asymmetry at a pool's offset at three or more powers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.exchange.maps import PoolQuantities, has_rate, judged, typical_value, where_faint
from cestkit.data.account import listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map
from cestkit.data.options import Numbers
from cestkit.data.references import cite
from cestkit.physics.options import SpinOptions

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.chart import Chart
    from cestkit.fitting.exchange.quesp import QuespFit
    from cestkit.physics.sequence import PulseSequence
    from cestkit.physics.spin_system import SpinSystem

QUESP = PoolQuantities.of("quesp", "QUESP", rank=8)
OMEGA = PoolQuantities.of("omega", "Omega plot", rank=60, place="viewer")
_MOST_MODEL_ERROR, _MOST_DISAGREEMENT = 0.3, 0.15
_BEYOND_REACH = (
    "the closed form would be off: the rate is far from the powers, the frames miss a narrow peak, or the "
    "background is too strong. For a full fit, which allows for these, give `analysis='exchange'`."
)
_ZAISS = cite(
    "Zaiss M, et al. QUESP and QUEST revisited - fast and accurate quantitative CEST experiments. "
    "Magn Reson Med 2018;79(3). doi 10.1002/mrm.26813."
)


class QuespOptions(SpinOptions):
    """QUESP"""

    quesp_ppm: Numbers = Field(
        (), description="The offset in ppm at which QUESP is evaluated. By default, the peak of each pool."
    )


@dataclass(frozen=True)
class _Target:
    pool: str
    offset_ppm: float
    mm_per_fraction: float | None = None


@dataclass(frozen=True, repr=False)
class Quesp(Analysis):
    name = "quesp"
    title = "QUESP"
    options = QuespOptions
    quantities = (*QUESP.all, *OMEGA.all)
    across_levels = True
    caption = (
        "The exchange term should rise with the power and begin to level off; if it does not, the rate is not "
        "determined. The omega plot should be a straight line, whose intercept gives f k."
    )

    targets: tuple[_Target, ...]
    t1_s: float | None
    sequence: PulseSequence | None
    notes: tuple[str, ...]
    held: dict[str, float | None] = field(default_factory=dict)
    """By pool, the typical rate of the scan, which also holds for its noisy copies."""

    @classmethod
    def plan(cls, spectra: Spectra, options: QuespOptions) -> Self:
        from cestkit.physics.pool_files import chosen_system, typed_values
        from cestkit.physics.pulseq import load_sequence

        system = chosen_system(options) if options.pools else None
        targets = _targets(spectra, system, options.quesp_ppm)
        t1_s = typed_values(options).get("water_t1")
        notes = [f"It was taken at {_listed_offsets(targets)} ppm."]
        if t1_s is None and spectra.t1_s is None:
            if system is None:
                raise UnsupportedError(
                    "QUESP needs T1. Set it in `pool_values`, as in water_t1=2.8. To use a map, give `t1_map`."
                )
            t1_s = system.pools["water"].t1
            notes.append(f"T1 is the {t1_s:g} s of the pool model, and any error in it carries over to the fractions.")
        if spectra.z.saturation_s is None:
            notes.append("The steady state is assumed; give `saturation_s` if it lasted under five times T1.")
        sequence = load_sequence(options.sequence) if options.sequence else None
        return cls(tuple(targets), t1_s, sequence, tuple(notes))

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.fitting.exchange.quesp import fit_quesp

        t1_s = spectra.t1_s if self.t1_s is None else self.t1_s
        b1_rel = 1.0 if spectra.b1_rel is None else spectra.b1_rel
        maps, charts, notes, verdicts, fits = [], [], list(self.notes), [], []
        for target in self.targets:
            fit = fit_quesp(
                spectra.z,
                target.offset_ppm,
                t1_s=np.asarray(t1_s),
                b1_rel=b1_rel,
                sequence=self.sequence,
                mask=spectra.mask,
            )
            is_beyond_reach = fit.model_error > _MOST_MODEL_ERROR
            is_known = has_rate(fit, "f", "k")
            is_beyond_reach &= is_known
            rate = self.held.setdefault(target.pool, typical_value(fit, "k", is_known & ~is_beyond_reach))
            at_held_rate = None
            if rate and not spectra.separate:
                at_held_rate = where_faint(fit.fraction_at(rate))
                notes.append(f"Where {target.pool} is too faint for a rate, its fraction is that for {rate:.3g} /s.")
            of_pool = QUESP.maps(fit, target.pool, "f", "k", target.mm_per_fraction, [is_beyond_reach], at_held_rate)
            found = judged(of_pool, fit, spectra, "QUESP fit")
            if share := round(is_beyond_reach[spectra.mask].mean(), 2):
                notes.append(f"In {share:.0%} of the spectra, {_BEYOND_REACH}")
            maps += [*found.maps, *_omega_maps(fit, found.maps, target)]
            charts += _charts(fit, target)
            notes += found.notes
            verdicts += found.verdicts
            fits.append(fit)
        offsets = _listed_offsets(self.targets)
        return Findings(
            maps=maps,
            fit=fits[0],
            charts=charts,
            notes=notes,
            verdicts=verdicts,
            facts={"offsets_ppm": [target.offset_ppm for target in self.targets], "b1_ut": fits[0].b1_ut.tolist()},
            methods=f"Exchange rates were estimated at {offsets} ppm by QUESP and the omega plot {_ZAISS}.",
        )


def _targets(spectra: Spectra, system: SpinSystem | None, given_ppm: tuple[float, ...]) -> list[_Target]:
    """Given offsets are taken as they are, and stand for the pools if they are as many. Else the peaks count."""
    from cestkit.contrasts.readings import offset_name
    from cestkit.fitting.exchange.quesp import peak_near

    if system is None or len(given_ppm) not in (0, len(system.solutes)):
        targets = [_Target(offset_name(ppm), ppm) for ppm in given_ppm]
    else:
        offsets = given_ppm or [peak_near(spectra.z, system.pools[name].dw, spectra.mask) for name in system.solutes]
        pools = zip(system.solutes, offsets, strict=True)
        targets = [_Target(name, ppm, system.mm_per_fraction(name)) for name, ppm in pools]
    if not targets:
        raise UnsupportedError("QUESP needs to know where the pool resonates: give `quesp_ppm` or `pools`.")
    return targets


def _listed_offsets(targets: Sequence[_Target]) -> str:
    return listed(f"{target.offset_ppm:g}" for target in targets)


def _omega_maps(fit: QuespFit, of_quesp: list[Map], target: _Target) -> list[Map]:
    """They rest on the same points as those of QUESP, so they share their gaps and their relative errors.

    The straight line leaves out more than QUESP does, so it has no value where the two disagree.
    """
    import numpy as np

    if np.isnan(fit.omega_k).all():
        return []
    values = fit.omega_k, fit.omega_f, fit.omega_f * (target.mm_per_fraction or np.nan)
    maps, has_values = [], np.all([np.isfinite(one.values) for one in of_quesp], axis=0)
    for one in of_quesp:
        index = QUESP.all.index(one.quantity)
        own = np.where(has_values & (abs(values[index] / one.values - 1) <= _MOST_DISAGREEMENT), values[index], np.nan)
        error = None if one.error is None else own / one.values * one.error
        maps.append(Map(OMEGA.all[index], own, one.pool, error))
    return maps


def _charts(fit: QuespFit, target: _Target) -> list[Chart]:
    import numpy as np

    from cestkit.data.chart import Chart

    lines, at = {"": fit.b1_ut.argsort()}, f"at {target.offset_ppm:g} ppm"
    charts = [Chart("B1 (µT)", f"Exchange term {at} (1/s)", fit.b1_ut, fit.measured, fit.fitted, lines)]
    if not np.isnan(fit.omega_k).all():
        inverse = 1 / np.where(fit.measured > 0, fit.measured, np.nan)
        charts.append(Chart("1 / B1² (1/µT²)", f"1 / term {at} (s)", fit.b1_ut**-2, inverse, fit.omega_line, lines))
    return charts
