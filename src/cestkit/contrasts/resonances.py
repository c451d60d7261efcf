"""Where the agents of a Hyper-CEST scan resonate."""

from collections.abc import Sequence

import numpy as np

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.fitting.depolarization import depolarization
from cestkit.numerics.clustering import like_groups
from cestkit.numerics.least_squares import Problem, evaluate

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
