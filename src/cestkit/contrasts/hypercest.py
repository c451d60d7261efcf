"""Hyper-CEST maps, with no proton assumptions: no water line, and agents wherever they resonate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.options import AgentOptions
from cestkit.contrasts.resonances import MOST_DEPTH, find_resonances
from cestkit.data.casorati import from_casorati, to_casorati, usable_voxels
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.depolarization import depolarization
from cestkit.numerics.filters import blur
from cestkit.numerics.interpolate import merge_repeats, sample_rows
from cestkit.numerics.least_squares import Problem

_FEWEST_OFFSETS_FOR_LINES = 5


@dataclass(frozen=True, eq=False)
class Agent:
    """One resonance and its (x, y, z) maps, NaN outside the mask.

    The maps are "cest_effect", (S_off - S_on) / S_off at the resonance; "cest_band", that effect integrated over
    `band_ppm`; "cest_separated", the effect that this agent would have alone; and the fitted "line_position" and
    "line_width", only where the agent is present. A scan with too few offsets has the first alone.
    """

    center_ppm: float
    width_ppm: float | None
    band_ppm: tuple[float, float] | None
    maps: dict[str, np.ndarray]

    @property
    def name(self) -> str:
        return f"{self.center_ppm:z.1f}ppm"


@dataclass(frozen=True, eq=False)
class AgentAnalysis:
    """`lines` (x, y, z, 1 + 3 agents) are the fitted log baseline, then each agent's depth, width and center."""

    agents: tuple[Agent, ...]
    lines: np.ndarray | None

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """All agents' maps, named such as "cest_effect_76.3ppm"."""
        return {f"{kind}_{agent.name}": values for agent in self.agents for kind, values in agent.maps.items()}


def analyze_agents(
    z: ZSpectra, *, agents_ppm: Sequence[float] = (), band_ppm: float | None = None, mask: ArrayLike | None = None
) -> AgentAnalysis:
    """Map each agent of spectra that were normalized by the off-resonant frame. Give a `mask` that leaves out the
    background, where Z is a ratio of two noises. The options are those of `AgentOptions`."""
    require_spectra(z, "The CEST effect")
    given = sorted(AgentOptions.checked(agents_ppm=agents_ppm, band_ppm=band_ppm).agents_ppm)
    if np.diff(given).min(initial=1) < 0.11:
        raise CestError("The agents in --agents-ppm must be more than 0.1 ppm apart.")
    voxels = usable_voxels(z.data, mask)
    offsets, spectra = merge_repeats(z.offsets_ppm, to_casorati(z.data, voxels))
    if len(offsets) < _FEWEST_OFFSETS_FOR_LINES:
        return AgentAnalysis(_on_resonance_only(offsets, spectra, given, voxels), None)

    resonances = find_resonances(spectra, _neighbors(spectra, voxels), offsets, given)
    depths, lines, present = _fit_agents(offsets, spectra, resonances)
    agents = []
    for index, (center, width) in enumerate(resonances.tolist()):
        half = (band_ppm or width) / 2
        band = np.linspace(max(center - half, offsets[0]), min(center + half, offsets[-1]), 33)
        rows = {
            "cest_effect": 1 - sample_rows(offsets, spectra, center)[:, 0],
            "cest_band": np.trapezoid(1 - sample_rows(offsets, spectra, band), band),
            "cest_separated": 1 - np.exp(-depths[:, index]),
            "line_position": np.where(present[:, index], lines[:, 3 * index + 3], np.nan),
            "line_width": np.where(present[:, index], lines[:, 3 * index + 2], np.nan),
        }
        maps = {name: from_casorati(values.astype(np.float32), voxels) for name, values in rows.items()}
        agents.append(Agent(center, width, (float(band[0]), float(band[-1])), maps))
    return AgentAnalysis(tuple(agents), from_casorati(lines, voxels))


def _on_resonance_only(
    offsets: np.ndarray, spectra: np.ndarray, given: list[float], voxels: np.ndarray
) -> tuple[Agent, ...]:
    """A few frames cannot show a line, but each was put on an agent."""
    frames = [int(abs(offsets - center).argmin()) for center in given or offsets]
    if any(abs(offsets[frame] - center) > 0.1 for frame, center in zip(frames, given, strict=False)):
        raise UnsupportedError(f"With so few offsets, each agent must be one of them: {offsets.round(2).tolist()}.")
    return tuple(
        Agent(float(offsets[f]), None, None, {"cest_effect": from_casorati(1 - spectra[:, f], voxels)}) for f in frames
    )


def _neighbors(spectra: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    totals = to_casorati(
        blur(from_casorati(np.column_stack([spectra, np.ones_like(spectra[:, 0])]), voxels, 0), (1, 1, 0)), voxels
    )
    return totals[:, :-1] / totals[:, -1:]


def _fit_agents(
    offsets: np.ndarray, spectra: np.ndarray, resonances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each agent's depth with the common line shapes; then all parameters free, and where each line is real."""
    centers, widths = resonances.T
    flats, ones = np.zeros(len(centers)), np.ones(len(centers))

    def parameters(baseline: float, depth: float, width: np.ndarray, center: np.ndarray) -> np.ndarray:
        return np.r_[baseline, np.column_stack([depth * ones, width, center]).ravel()]

    # Depths may go below 0, so that noise averages out where there is no agent.
    lower, upper = parameters(-1, -1, widths, centers), parameters(1, MOST_DEPTH, widths, centers)
    fixed = Problem(depolarization, offsets, lower, upper, flats)
    first = fixed.solve(spectra, parameters(0, 0.5, widths, centers))
    noise = np.sqrt(first.cost / max(len(offsets) - len(centers) - 1, 1))
    depths = first.parameters[:, 1::3]
    present = depths > np.maximum(4 * fixed.standard_errors(first.parameters, noise)[:, 1::3], 0.1)
    present &= depths > 0.2 * np.percentile(depths, 99, axis=0)

    gaps = np.diff(centers) / 2
    below, above = np.minimum(widths, np.r_[np.inf, gaps]), np.minimum(widths, np.r_[gaps, np.inf])
    lower, upper = (
        parameters(-1, 0, widths / 3, centers - below),
        parameters(1, MOST_DEPTH, widths * 3, centers + above),
    )
    return (
        depths,
        Problem(depolarization, offsets, lower, upper, flats).solve(spectra, first.parameters).parameters,
        present,
    )
