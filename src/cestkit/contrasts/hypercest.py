"""Hyper-CEST maps, with no proton assumptions: no water line, and agents wherever they resonate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati
from cestkit.data.curves import Curve
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.hyperpolarized import SAME_PPM, are_apart, center_bounds, depolarization, host_name
from cestkit.fitting.line_shape import line
from cestkit.fitting.lorentzian.model import QUANTITIES
from cestkit.fitting.voxels import Solved, VoxelFit, Voxels
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.filters import blur
from cestkit.numerics.interpolate import merge_repeats, sample_rows
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.regrid import takes_volumes

_FEWEST_OFFSETS_FOR_LINES = 5
_BAND_POINTS = 33
_WIDTH_RANGE = 3  # a voxel's line may be this many times wider or narrower than the common one
_NO_NOISE = 1e-9
_PRESENT_ERRORS, _PRESENT_DEPTH, _PRESENT_SHARE = 4, 0.1, 0.2
"""A line is real where its depth is above so many errors, this depth, and this share of the agent's deepest."""
MOST_DEPTH = 6.0
"""Of a line in -log Z. Beyond it no signal is left."""
_GROUPS, _LEAST_GROUP, _TOO_FEW_VOXELS = 8, 12, 3
_VOXELS_ALIKE = 8
"""Neighbors share their noise after reconstruction or denoising, so this many count as one."""
_LEAST_WEIGHT = 0.005  # of the strongest line's
_MOST_LINES, _LEAST_EFFECT = 4, 0.05
_STARTS_OF_A_LINE = 4
_PRICE_IN_VARIANCES, _PRICE_IN_DEPTH = 30, 0.06
"""What a further line must explain: so many variances of a point, and this share of the squared depth of the dip."""


@dataclass(frozen=True)
class Resonance:
    """Where an agent resonates. Its width is None if the scan has too few offsets to show a line."""

    name: str
    center_ppm: float
    width_ppm: float | None

    def named_like(self, others: Sequence["Resonance"]) -> "Resonance":
        """With the name of the one among `others` that is the same agent, if there is one."""
        nearest = min(others, key=lambda other: abs(other.center_ppm - self.center_ppm))
        reach = max(min(self.width_ppm or 0, nearest.width_ppm or 0) / 4, SAME_PPM)
        if abs(nearest.center_ppm - self.center_ppm) > reach:
            return self
        return replace(self, name=nearest.name)


@dataclass(frozen=True, eq=False, repr=False)
class Agent(Brief):
    """One resonance and its (x, y, z) maps, NaN outside the mask.

    The maps are "cest_effect", (S_off - S_on) / S_off at the resonance; "cest_band", that effect integrated over
    `band_ppm`; "cest_separated", the effect that this agent would have alone; and the fitted "line_position" and
    "line_width", only where the agent is present. A scan with too few offsets has the first alone.
    `errors` are their standard errors for independent noise in each frame, where that noise is known or shows.
    """

    name: str
    center_ppm: float
    width_ppm: float | None
    band_ppm: tuple[float, float] | None
    maps: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class AgentAnalysis(Brief):
    """The agents, and the `fit` of the log baseline and of each agent's amplitude, width and center."""

    agents: tuple[Agent, ...]
    fit: VoxelFit | None = None

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """All agents' maps, named such as "cest_effect_76.3ppm"."""
        return {f"{kind}_{agent.name}": values for agent in self.agents for kind, values in agent.maps.items()}

    @property
    def curves(self) -> list[Curve]:
        """The fitted Z, and the effect that each agent would have alone."""
        if self.fit is None:
            return []
        names = [agent.name for agent in self.agents]
        effects = [Curve(name, partial(_effect_alone, name), self.fit.maps, name) for name in names]
        return [Curve("fit", partial(_fitted_z, names), self.fit.maps), *effects]


@takes_volumes
def analyze_agents(
    z: ZSpectra, *, agents_ppm: Sequence[float] = (), band_ppm: float | None = None, mask: ArrayLike | None = None
) -> AgentAnalysis:
    """Find and map each agent of a Hyper-CEST scan.

    Parameters
    ----------
    z : spectra that were normalized by the off-resonant frame.
    agents_ppm : the agents' resonances. By default they are found in the data.
    band_ppm : the width of the band that is integrated. By default each agent's line width.
    mask : (x, y, z). It should leave out the background, where Z is a ratio of two noises.

    Examples
    --------
    >>> xenon = ck.normalize(ck.reconstruct(ck.simulate_xenon(size=32, lines=32).kspace).series)
    >>> maps = ck.analyze_agents(xenon).maps
    """
    if band_ppm is not None and not band_ppm > 0:
        raise CestError(f"`band_ppm` must be above 0, not {band_ppm}.")
    return map_agents(z, find_agents(z, agents_ppm, mask), band_ppm, mask)


def find_agents(z: ZSpectra, agents_ppm: ArrayLike, mask: ArrayLike | None) -> tuple[Resonance, ...]:
    """The first half of `analyze_agents`: the resonances, ascending."""
    given = sorted(np.asarray(agents_ppm, float).ravel().tolist())
    if not are_apart(given):
        raise CestError(f"The agents in `agents_ppm` must be more than {SAME_PPM:g} ppm apart.")
    voxels, offsets, spectra = _distinct_offsets(z, mask)
    lines: list[tuple[float, float | None]]
    if len(offsets) < _FEWEST_OFFSETS_FOR_LINES:
        lines = [(center, None) for center in _offsets_on_agents(offsets, given)]
    else:
        lines = find_resonances(spectra, _neighbors(spectra, voxels), offsets, given).tolist()
    return tuple(Resonance(host_name(center), center, width) for center, width in lines)


def map_agents(
    z: ZSpectra, resonances: Sequence[Resonance], band_ppm: float | None, mask: ArrayLike | None
) -> AgentAnalysis:
    """The second half of `analyze_agents`: the maps of known resonances."""
    voxels, offsets, spectra = _distinct_offsets(z, mask)
    if len(offsets) < _FEWEST_OFFSETS_FOR_LINES:
        return AgentAnalysis(tuple(_on_resonance(one, offsets, spectra, voxels, z.noise) for one in resonances))
    depths, depth_errors, present, solved = _fit_agents(offsets, spectra, resonances)
    widths, centers = solved.values[:, 2::3], solved.values[:, 3::3]
    fit = VoxelFit(voxels, [solved], noise=z.noise)
    noise, each_frame = voxels.rows(fit.point_noise), np.eye(len(offsets), dtype=np.float32)
    agents = []
    for index, one in enumerate(resonances):
        half = float(band_ppm or one.width_ppm or 0) / 2
        ends = max(one.center_ppm - half, float(offsets[0])), min(one.center_ppm + half, float(offsets[-1]))
        band = np.linspace(*ends, _BAND_POINTS)
        rows = {
            "cest_effect": 1 - sample_rows(offsets, spectra, one.center_ppm)[:, 0],
            "cest_band": np.trapezoid(1 - sample_rows(offsets, spectra, band), band),
            "cest_separated": 1 - np.exp(-depths[:, index]),
            "line_position": np.where(present[:, index], centers[:, index], np.nan),
            "line_width": np.where(present[:, index], widths[:, index], np.nan),
        }
        error_rows = {
            "cest_effect": noise * np.linalg.norm(sample_rows(offsets, each_frame, one.center_ppm)),
            "cest_band": noise * np.linalg.norm(np.trapezoid(sample_rows(offsets, each_frame, band), band)),
            "cest_separated": noise * np.exp(-depths[:, index]) * depth_errors[:, index],
            "line_position": np.where(present[:, index], voxels.rows(fit.errors[f"{one.name}_center"]), np.nan),
            "line_width": np.where(present[:, index], voxels.rows(fit.errors[f"{one.name}_width"]), np.nan),
        }
        maps, errors = (
            {kind: voxels.image(part[kind].astype(np.float32)) for kind in part} for part in (rows, error_rows)
        )
        agents.append(Agent(one.name, one.center_ppm, one.width_ppm, ends, maps, errors))
    return AgentAnalysis(tuple(agents), fit)


def map_agents_separately(
    z: ZSpectra, resonances: Sequence[Resonance], band_ppm: float | None, mask: ArrayLike | None
) -> AgentAnalysis:
    """`map_agents` for spectra that share no line widths, such as a table's at several powers."""
    voxels, centers = Voxels.of(z, mask), [one.center_ppm for one in resonances]
    by_row = []
    for number, row in enumerate(voxels.rows(z.data)):
        noise = None if z.noise is None else voxels.rows(z.noise)[number].reshape(1, 1, 1)
        alone = ZSpectra(row[None, None], z.offsets_ppm, noise=noise, **z.acquisition)
        by_row.append(analyze_agents(alone, agents_ppm=centers, band_ppm=band_ppm).agents)

    def joined(of_rows: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return {kind: voxels.image(np.ravel([row[kind] for row in of_rows])) for kind in of_rows[0]}

    agents = []
    for one, own in zip(resonances, zip(*by_row, strict=True), strict=True):
        maps, errors = joined([row.maps for row in own]), joined([row.errors for row in own])
        agents.append(Agent(one.name, one.center_ppm, None, None, maps, errors))
    return AgentAnalysis(tuple(agents))


def _distinct_offsets(z: ZSpectra, mask: ArrayLike | None) -> tuple[Voxels, np.ndarray, np.ndarray]:
    require_spectra(z, "The CEST effect")
    voxels = Voxels.of(z, mask)
    return voxels, *merge_repeats(z.offsets_ppm, voxels.rows(z.data))


def _offsets_on_agents(offsets: np.ndarray, given: list[float]) -> list[float]:
    """A few frames cannot show a line, but each was put on an agent."""
    nearest = [float(offsets[abs(offsets - center).argmin()]) for center in given]
    if abs(np.subtract(nearest, given)).max(initial=0) > SAME_PPM:
        raise UnsupportedError(f"With so few offsets, each agent must be one of them: {offsets.round(2).tolist()}.")
    return nearest or offsets.tolist()


def _on_resonance(
    resonance: Resonance, offsets: np.ndarray, spectra: np.ndarray, voxels: Voxels, noise: np.ndarray | None
) -> Agent:
    effect = 1 - spectra[:, abs(offsets - resonance.center_ppm).argmin()]
    errors = {} if noise is None else {"cest_effect": voxels.image(voxels.rows(noise))}
    return Agent(resonance.name, resonance.center_ppm, None, None, {"cest_effect": voxels.image(effect)}, errors)


def _neighbors(spectra: np.ndarray, voxels: Voxels) -> np.ndarray:
    """Each voxel's spectrum blurred with those beside it in the mask."""
    with_weight = np.column_stack([spectra, np.ones_like(spectra[:, 0])])
    totals = voxels.rows(blur(from_casorati(with_weight, voxels.usable, 0), (1, 1, 0)))
    return totals[:, :-1] / totals[:, -1:]


def _fit_agents(
    offsets: np.ndarray, spectra: np.ndarray, resonances: Sequence[Resonance]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Solved]:
    """(row, agent) depths with the common line shapes, their errors over the noise, and where they are real.

    Then a fit with all shapes free.
    """
    centers, widths = np.array([(one.center_ppm, one.width_ppm) for one in resonances]).T
    flats = np.zeros(len(centers))

    def parameters(baseline: float, depth: float, width: np.ndarray, center: np.ndarray) -> np.ndarray:
        return np.r_[baseline, np.column_stack([np.full(len(centers), depth), width, center]).ravel()]

    # Depths may go below 0, so that noise averages out where there is no agent.
    lower, upper = parameters(-1, -1, widths, centers), parameters(1, MOST_DEPTH, widths, centers)
    fixed = Problem(depolarization, offsets, lower, upper, flats)
    first = fixed.solve(spectra, parameters(0, 0.5, widths, centers))
    noise = np.sqrt(first.cost / max(len(offsets) - len(centers) - 1, 1))
    depths, errors = first.parameters[:, 1::3], fixed.standard_errors(first.parameters, noise)[:, 1::3]
    present = depths > np.maximum(_PRESENT_ERRORS * errors, _PRESENT_DEPTH)
    present &= depths > _PRESENT_SHARE * np.percentile(depths, 99, axis=0)

    lowest, highest = center_bounds(centers, widths)
    lower = parameters(-1, 0, widths / _WIDTH_RANGE, lowest)
    upper = parameters(1, MOST_DEPTH, widths * _WIDTH_RANGE, highest)
    free = Problem(depolarization, offsets, lower, upper, flats)
    names = ["baseline", *(f"{one.name}_{quantity}" for one in resonances for quantity in QUANTITIES)]
    errors_over_noise = errors / np.maximum(noise, _NO_NOISE)[:, None]
    return depths, errors_over_noise, present, Solved(names, free, free.solve(spectra, first.parameters))


def _depth(agent: str, offsets_ppm: Any, parameters: Mapping[str, Any]) -> Any:
    return line(offsets_ppm, *(parameters[f"{agent}_{quantity}"] for quantity in QUANTITIES))


def _effect_alone(agent: str, offsets_ppm: Any, parameters: Mapping[str, Any]) -> Any:
    return 1 - np.exp(-_depth(agent, offsets_ppm, parameters))


def _fitted_z(agents: Sequence[str], offsets_ppm: Any, parameters: Mapping[str, Any]) -> Any:
    return np.exp(parameters["baseline"] - sum(_depth(agent, offsets_ppm, parameters) for agent in agents))


def find_resonances(spectra: np.ndarray, guide: np.ndarray, offsets: np.ndarray, given: Sequence[float]) -> np.ndarray:
    """(agent, 2): center and width in ppm, ascending. With `given` centers, only the widths are estimated.

    An agent in a small region is lost in the mean spectrum, so lines are sought in the means of groups of like
    voxels. They are grouped by `guide`, their neighbors' spectra, lest a voxel's own noise make a group's dip.
    """
    step = float(np.median(np.diff(offsets)))
    for center in given:
        if not offsets[0] <= center <= offsets[-1]:
            raise CestError(
                f"The agent at {center:g} ppm lies outside the offsets, {offsets[0]:g} to {offsets[-1]:g} ppm."
            )
    found = []  # weight, center, width
    group_size = max(len(spectra) / _GROUPS, _LEAST_GROUP)
    for group in like_groups(guide - guide.mean(0), group_size, np.random.default_rng(0)):
        if len(group) <= min(_TOO_FEW_VOXELS, len(spectra) - 1):
            continue
        scatter = np.median(np.diff(spectra[group]).std(0)) / np.sqrt(2)
        noise = scatter / np.sqrt(max(len(group) / _VOXELS_ALIKE, 1))
        for depth, width, center in _lines(spectra[group].mean(0), offsets, step, noise):
            found.append((len(group) * depth**2, center, width))
    lines = np.array(sorted(found, reverse=True)).reshape(-1, 3)
    if len(given):
        near = [lines[abs(lines[:, 1] - center) < lines[:, 2] / 2] for center in sorted(given)]
        return np.column_stack([sorted(given), [close[0, 2] if len(close) else 2 * step for close in near]])
    return _distinct(lines, step)


def _distinct(lines: np.ndarray, step: float) -> np.ndarray:
    """(agent, 2) from the weight, center and width (line, 3) of all groups' lines, the heaviest first."""
    agents, strongest = [], lines[:1, 0]
    while len(lines):
        same = abs(lines[:, 1] - lines[0, 1]) < max(step, lines[0, 2] / 2)
        if lines[same, 0].sum() > _LEAST_WEIGHT * strongest:
            agents.append(np.average(lines[same, 1:], 0, lines[same, 0]))
        # A broad line that spans an agent is a blend from voxels between two compartments.
        lines = lines[~same & (abs(lines[:, 1] - lines[0, 1]) > lines[:, 2] / 2)]
    if not agents:
        raise UnsupportedError("No resonance stands out from the noise: give `agents_ppm`.")
    return np.array(sorted(agents, key=lambda agent: agent[0]))


def _lines(spectrum: np.ndarray, offsets: np.ndarray, step: float, noise: float) -> np.ndarray:
    """(line, 3): depth, width and center of the lines that each explain far more than noise would."""
    fits, costs = [np.array([0.0])], [np.square(spectrum - spectrum.mean()).sum()]
    lower, upper = [0, 0.7 * step, offsets[0]], [MOST_DEPTH, np.ptp(offsets), offsets[-1]]
    for count in range(1, min(_MOST_LINES, max((len(offsets) - 5) // 3, 1)) + 1):
        left = evaluate(depolarization, offsets, fits[-1:], np.zeros(count - 1))[0] - spectrum
        problem = Problem(depolarization, offsets, [-1, *lower * count], [1, *upper * count], np.zeros(count))
        starts = [np.r_[fits[-1], 0.3, 2 * step, offsets[i]] for i in np.argsort(-left)[:_STARTS_OF_A_LINE]]
        solution = problem.solve(np.tile(spectrum, (len(starts), 1)), starts)
        fits.append(solution.parameters[solution.cost.argmin()])
        costs.append(solution.cost.min())
    # A low-rank reconstruction gives all voxels the same noise, which only the misfit of the fullest model shows.
    variance = max(noise**2, costs[-1] / (len(offsets) - len(fits[-1])))
    # A Rician floor or a spread of positions bends a line's shape a little, which is no further agent either.
    price = max(_PRICE_IN_VARIANCES * variance, _LEAST_EFFECT**2, _PRICE_IN_DEPTH * np.ptp(spectrum) ** 2)
    lines = fits[np.argmin(costs + price * np.arange(len(costs)))][1:].reshape(-1, 3)
    depth, width, center = lines.T
    # A line at an end of the range, or about as wide as it, is a drift of the polarization.
    inside = (center > offsets[0] + step / 4) & (center < offsets[-1] - step / 4) & (width < 0.9 * np.ptp(offsets))
    return lines[(depth > _LEAST_EFFECT) & inside]
