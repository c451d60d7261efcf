"""The agents of a Hyper-CEST scan: where they resonate, and the effect of each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.data.account import listed
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Numbers, Options
from cestkit.data.references import DOEPFERT

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.contrasts.hypercest import Agent, AgentAnalysis, Resonance

_effect = partial(Quantity, scale="from zero")
_line = partial(Quantity, b1_scaling="none", place="analysis", rank=80, colors="cividis", least_span=1.0)
_QUANTITIES = {
    "cest_effect": _effect("cest_effect_{pool}", "CEST effect {pool}", "fraction", rank=20),
    "cest_band": _effect("cest_band_{pool}", "Band integral {pool}", "ppm", place="analysis", rank=70),
    "cest_separated": _effect(
        "cest_separated_{pool}", "Separated effect {pool}", "fraction", place="analysis", rank=60
    ),
    "line_position": _line("line_position_{pool}", "Line position {pool}", "ppm"),
    "line_width": _line("line_width_{pool}", "Line width {pool}", "ppm"),
}
_LINE_FIT = (
    " In each voxel, Z was fitted by bounded least squares as a baseline times the exponential of minus one Lorentzian "
    "line for each agent: with line shapes common to all voxels for the separated effects, and with free ones for the "
    "lines' positions and widths."
)


class AgentOptions(Options):
    """Hyper-CEST agents"""

    agents_ppm: Numbers = Field(
        (), description="Xenon: the agents' offsets in ppm. By default, they are found in the data."
    )
    band_ppm: float | None = Field(
        None,
        gt=0,
        description="Xenon: the width in ppm over which the effect is integrated. By default, each agent's line width.",
    )


@dataclass(frozen=True)
class Agents(Analysis):
    name = "agents"
    title = "Hyper-CEST agents"
    options = AgentOptions
    quantities = tuple(_QUANTITIES.values())
    by_default = True
    nuclei = ("129Xe", "13C")
    caption = (
        "The plain CEST effect includes the tails of other agents; the separated effect does not, so it should be "
        "near 0 where an agent is absent. Position and width are shown only where an agent is present."
    )

    resonances: tuple[Resonance, ...]
    were_given: bool
    band_ppm: float | None

    @classmethod
    def plan(cls, spectra: Spectra, options: AgentOptions) -> Self:
        from cestkit.contrasts.hypercest import find_agents

        if spectra.separate:
            spectra = spectra.means([spectra.mask.ravel().nonzero()[0]])
        resonances = find_agents(spectra.corrected, options.agents_ppm, spectra.mask)
        return cls(resonances, bool(options.agents_ppm), options.band_ppm)

    def named_like(self, first: Self) -> Self:
        """An agent is named by where it was found, which differs a little from level to level."""
        return replace(self, resonances=tuple(own.named_like(first.resonances) for own in self.resonances))

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.contrasts.hypercest import map_agents, map_agents_separately

        mapper = map_agents_separately if spectra.separate else map_agents
        found: AgentAnalysis = mapper(spectra.corrected, self.resonances, self.band_ppm, spectra.mask)
        centers = [resonance.center_ppm for resonance in self.resonances]
        origin = "given" if self.were_given else "found"
        return Findings(
            maps=[
                Map(_QUANTITIES[kind], values, one.name, one.errors.get(kind))
                for one in found.agents
                for kind, values in one.maps.items()
            ],
            curves=found.curves,
            table=[_row(agent, agent.band_ppm) for agent in found.agents if agent.band_ppm],
            notes=[f"The agents were {origin} at {', '.join(f'{center:.2f}' for center in centers)} ppm."],
            facts={"centers_ppm": centers},
            methods=(
                f"The CEST effect (S_off - S_on) / S_off {DOEPFERT} was mapped at "
                f"{listed(f'{center:.1f}' for center in centers)} ppm." + ("" if found.fit is None else _LINE_FIT)
            ),
        )


def _row(agent: Agent, band_ppm: tuple[float, float]) -> dict[str, object]:
    return {
        "agent": agent.name,
        "center (ppm)": agent.center_ppm,
        "width (ppm)": agent.width_ppm,
        "band (ppm)": f"{band_ppm[0]:.2f} to {band_ppm[1]:.2f}",
    }
