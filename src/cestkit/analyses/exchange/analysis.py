"""Exchange rates and concentrations, by fitting the Bloch-McConnell equations to all frames at once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.exchange.maps import (
    PoolQuantities,
    determined,
    judged,
    quantity,
    sizes,
    spectra_chart,
    where_faint,
)
from cestkit.analyses.exchange.options import ExchangeOptions, is_fingerprinting
from cestkit.data.account import Verdict, listed
from cestkit.data.errors import CestError
from cestkit.data.progress import portion, silent
from cestkit.data.references import cite

if TYPE_CHECKING:
    from cestkit.analyses.exchange.plan import ExchangePlan
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.chart import Chart
    from cestkit.data.maps import Map
    from cestkit.fitting.exchange.fit import ExchangeFit

OF_POOLS = PoolQuantities(
    quantity("exchange_rate_{pool}", "Exchange rate {pool}", "1/s", rank=6, colors="magma"),
    quantity("fraction_{pool}", "Fraction {pool}", "of water's spins", rank=7),
    quantity("concentration_{pool}", "Concentration {pool}", "mM", rank=5),
)
OTHERS = {  # by the end of a parameter's name
    "dw": quantity("{pool}_dw", "Shift {pool}", "ppm", place="viewer", scale="values"),
    "t1": quantity("{pool}_t1", "T1 {pool}", "s", place="viewer"),
    "t2": quantity("{pool}_t2", "T2 {pool}", "s", place="viewer"),
    "b0_ppm": quantity("b0_ppm", "Fitted ΔB0", "ppm", place="viewer", scale="symmetric"),
    "b1_rel": quantity("b1_rel", "Fitted B1", "relative", place="viewer"),
}
_ASSUMED = (
    "The data do not determine it, and any error in it carries over to the fraction. Scan at more powers, or give "
    "the rate in `pool_values`."
)
_MCCONNELL = cite("McConnell HM. Reaction rates by nuclear magnetic resonance. J Chem Phys 1958;28:430-431.")


@dataclass(frozen=True, repr=False)
class Exchange(Analysis):
    name = "exchange"
    title = "exchange fit"
    options = ExchangeOptions
    quantities = (*OF_POOLS.all, *OTHERS.values())
    across_levels = True
    caption = (
        "The lines should follow the points at every power. A rate is NaN where its error is over a third of "
        "it, and a solute where MT alone would fit. Errors cover the noise, but not a wrong T1, B1 or set of pools."
    )

    choices: ExchangePlan

    @classmethod
    def check(cls, options: Any) -> None:
        if is_fingerprinting(options) and options.analysis not in ((), (cls.name,)):
            raise CestError("Fingerprints are not Z-spectra, so the only `analysis` for them is exchange.")
        if options.pools or options.free or is_fingerprinting(options) or cls.name in options.analysis:
            from cestkit.analyses.exchange.plan import check_options

            check_options(options, is_asked=cls.name in options.analysis)

    @classmethod
    def plan(cls, spectra: Spectra, options: ExchangeOptions) -> Self:
        from cestkit.analyses.exchange.plan import plan_exchange

        return cls(plan_exchange(spectra, options))

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.analyses.exchange.checks import at_held_rate, rivals, surrogate_notes

        spectra = self.choices.fitted_part(spectra)
        fit = self.choices.fit(replace(spectra, progress=portion(spectra.progress, 0, self.choices.main_share)))
        system, free = fit.system, self.choices.free
        rest = replace(spectra, progress=silent)
        held = {pool: at_held_rate(self.choices, fit, rest, pool) for pool in self.choices.pools_with_rates}
        notes, by_reason = [*self.choices.notes, *surrogate_notes(fit)], rivals(self.choices, fit, held, rest)
        for reason, voxels in by_reason.items():
            if share := round(voxels[spectra.mask].mean(), 2):
                notes.append(f"In {share:.0%} of the spectra, {reason}")
        unreliable = dict.fromkeys(system.solutes, tuple(by_reason.values()))
        maps, verdicts = [], []
        for pool in system.pools:
            names, mm_per_fraction = (f"{pool}_f", f"{pool}_k"), system.mm_per_fraction(pool)
            where_held = None
            if of_held := held.get(pool):
                where_held, rate = sizes(of_held, names[0]), f"{of_held.system.pools[pool].k:.3g} /s"
                notes.append(f"Where the rate of {pool} is not determined, its fraction is that for {rate}.")
                if of_held.system.pools[pool].k == system.pools[pool].k:
                    verdicts.append(Verdict.fault("Exchange rate", "check", f"{rate} is assumed for {pool}", _ASSUMED))
                else:
                    where_held = where_faint(where_held)
            maps += OF_POOLS.maps(fit, pool, *names, mm_per_fraction, unreliable.get(pool, ()), where_held)
        found = judged(maps, fit, spectra, "Exchange fit")
        return Findings(
            maps=found.maps,
            parameters=_other_parameters(fit),
            fit=fit,
            model={"values": system.parameters, "free": free, "mt_line": system.mt_line, "dephased": system.dephased},
            charts=[self._chart(spectra, fit)],
            notes=[*notes, *found.notes],
            verdicts=[*found.verdicts, *verdicts],
            facts={"pools": list(system.pools), "free": list(free), "larmor_mhz": system.larmor_mhz},
            methods=(
                f"The Bloch-McConnell equations {_MCCONNELL} for {listed(system.pools)} were fitted to all frames by "
                f"bounded least squares, with {listed(free)} free."
            ),
        )

    def _chart(self, spectra: Spectra, fit: ExchangeFit) -> Chart:
        import numpy as np

        from cestkit.data.chart import Chart

        if not is_fingerprinting(self.choices.options):
            return spectra_chart(spectra, fit.curves())
        frames = np.arange(len(spectra.z.offsets_ppm))
        return Chart("Frame", "Signal over its RMS", frames, spectra.z.data, fit.curves(), {"": frames})


def _other_parameters(fit: ExchangeFit) -> list[Map]:
    maps = []
    for name in fit.free.names:
        pool, _, kind = name.rpartition("_")
        if name in OTHERS:
            maps.append(determined(OTHERS[name], "", fit, name))
        elif kind in OTHERS:
            maps.append(determined(OTHERS[kind], pool, fit, name))
    return maps
