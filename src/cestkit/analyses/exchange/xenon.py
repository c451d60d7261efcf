"""The exchange rate and the bound fraction of xenon's hosts, from Hyper-CEST spectra at several powers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from cestkit.analyses.agents import AgentOptions, Agents
from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.exchange.maps import PoolQuantities, determined, judged, quantity, spectra_chart
from cestkit.data.account import listed
from cestkit.data.errors import UnsupportedError

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra

OF_HOSTS = PoolQuantities(
    quantity("release_rate_{pool}", "Exchange rate {pool}", "1/s", rank=6, colors="magma"),
    quantity("bound_fraction_{pool}", "Bound fraction {pool}", "of the free xenon", rank=7),
    quantity("bound_concentration_{pool}", "Bound xenon {pool}", "mM"),
)
POSITION = quantity("position_{pool}", "Position {pool}", "ppm", place="viewer", scale="values")


@dataclass(frozen=True, repr=False)
class XenonExchange(Analysis):
    name = "xenon_exchange"
    title = "xenon exchange"
    options = AgentOptions
    quantities = (OF_HOSTS.rate, OF_HOSTS.fraction, POSITION)
    nuclei = ("129Xe",)
    across_levels = True
    caption = (
        "The lines should follow the points at every power. The rate shows in how the line widens with the power, so "
        "it is NaN where a host is absent, or where even the weakest power is far stronger than the exchange."
    )

    centers_ppm: tuple[float, ...]

    @classmethod
    def plan(cls, spectra: Spectra, options: AgentOptions) -> Self:
        """Hosts are looked for at the weakest power that shows any, where their lines overlap least."""
        from cestkit.corrections.repeats import average_repeats

        if spectra.z.nucleus != "129Xe":
            raise UnsupportedError("It is for 129Xe; for protons, give `pools`.")
        problem = UnsupportedError("No host was found: give `agents_ppm`.")
        for z in spectra.z.levels().values():
            try:
                resonances = Agents.plan(replace(spectra, z=average_repeats(z)), options).resonances
                return cls(tuple(resonance.center_ppm for resonance in resonances))
            except UnsupportedError as error:
                problem = error
        raise problem

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.fitting.exchange.xenon import fit_hypercest
        from cestkit.fitting.hyperpolarized import host_name

        b1_rel = 1.0 if spectra.b1_rel is None else spectra.b1_rel
        fit = fit_hypercest(spectra.z, self.centers_ppm, b1_rel=b1_rel, mask=spectra.mask, progress=spectra.progress)
        hosts = [host_name(center) for center in self.centers_ppm]
        maps = [one for host in hosts for one in OF_HOSTS.maps(fit, host, f"{host}_f", f"{host}_k", None)]
        found = judged(maps, fit, spectra, "Xenon exchange fit")
        return Findings(
            maps=found.maps,
            parameters=[determined(POSITION, host, fit, f"{host}_dw") for host in hosts],
            fit=fit,
            charts=[spectra_chart(spectra, fit.curves())],
            notes=found.notes,
            verdicts=found.verdicts,
            facts={"centers_ppm": list(self.centers_ppm)},
            methods=(
                f"Xenon's exchange rate and bound fraction at {listed(hosts)} were fitted to all powers at once, with "
                "a Lorentzian line of the depolarization rate for each host."
            ),
        )
