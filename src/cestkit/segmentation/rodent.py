"""The brain of a mouse or rat. Its skull is too thin to open a gap, and muscle as thick as the brain lies against it.

So the brain is found by its outline: the smooth closed curve along which the signal falls outward, into bone and
muscle. Rays are cast from a center, and dynamic programming picks one radius on each.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cestkit.data.geometry import disc_radius
from cestkit.segmentation.morphology import filled

_ANGLES = np.linspace(-np.pi, np.pi, 72, endpoint=False)
_RADII = np.geomspace(0.15, 1.0, 64)
"""In radii of the head. With equal ratios, a step from one to the next bends a small outline as much as a large one."""
_STEPS = np.arange(-2, 3)
_STEP_COST = 0.03
_VENTRICLE_WIDTH = 0.1  # of the head's radius
_EDGE_WIDTH = 0.035  # of the head's radius
_CLEAR_FALL = 0.16
"""In log signal. Steeper edges count little more, or the skin would outweigh the skull."""
_CROSSING_COST = 0.15
"""For each clear edge between the center and the outline, since the skull is the first."""
_AREA_SHARES = (0.12, 0.55)
"""Of the head's, in the slice that shows the brain best."""
_CENTER_SPACING = 0.25  # of the head's radius
_SEARCHED_SLICES = 3
_LEAST_CLARITY = 0.5
_LEAST_CLOSURE = 0.45
"""A curve across a human brain has a stretch without any edge."""
_SIZE_CHANGE = (0.3, 1.4)
"""The least and most that the area of a slice may be of that of the slice before."""


@dataclass(frozen=True, eq=False)
class Section:
    """The (x, y) `voxels` within an outline.

    `clarity` is 1 if the signal falls clearly all around. `closure` is the same for its weakest tenth.
    """

    voxels: np.ndarray
    clarity: float
    closure: float


def rodent_brain(image: np.ndarray, head: np.ndarray, size: np.ndarray, *, is_certain: bool) -> np.ndarray:
    """The (x, y, z) brain, which is empty if none stands out.

    Parameters
    ----------
    image, head : (x, y, z) the `bright_image` and the foreground.
    size : (3,) the edges of a voxel.
    is_certain : whether the head is known to be a rodent's. Otherwise the outline must have no gap.
    """
    head = filled(head)
    areas, brain = head.sum((0, 1)), np.zeros_like(head)
    radius = disc_radius(head, size)

    def slice_at(z: int) -> _Slice:
        return _Slice(image[..., z], head[..., z], size[:2], radius)

    # The brain is bright and thick, so the slices with the most signal are searched, and the rest follow from them.
    searched = {}
    for z in np.argsort(-np.where(head, image, 0).sum((0, 1)))[:_SEARCHED_SLICES].tolist():
        if areas[z]:
            plane = slice_at(z)
            section = plane.best_section(plane.centers(), np.multiply(_AREA_SHARES, areas[z]))
            if section.clarity >= _LEAST_CLARITY and (is_certain or section.closure >= _LEAST_CLOSURE):
                searched[z] = section
    if not searched:
        return brain
    start = max(searched, key=lambda z: searched[z].clarity)
    brain[..., start] = searched[start].voxels
    for direction in (-1, 1):
        z = start + direction
        while 0 <= z < len(areas) and areas[z]:
            before = brain[..., z - direction]
            center = np.argwhere(before).mean(0, keepdims=True)
            section = slice_at(z).best_section(center, np.multiply(_SIZE_CHANGE, before.sum()))
            if section.clarity < _LEAST_CLARITY:
                break
            brain[..., z] = section.voxels
            z += direction
    return brain


class _Slice:
    def __init__(self, image: np.ndarray, head: np.ndarray, size: np.ndarray, radius: float) -> None:
        self.head, self.radius_voxels = head, radius / size
        logs = np.log(np.maximum(image, 0.05 * np.median(image[head])))
        # Without the bright ventricles and fat, whose edges would compete with the skull.
        width = 2 * np.ceil(_VENTRICLE_WIDTH * self.radius_voxels / 2).astype(int) + 1
        self.logs = ndimage.grey_opening(logs, tuple(width))

    def centers(self) -> np.ndarray:
        """(center, 2): a grid over the inside of the head."""
        depth = ndimage.distance_transform_edt(np.pad(self.head, 1), 1 / self.radius_voxels)[1:-1, 1:-1]
        deep = depth > 1.5 * _RADII[0]
        spacing = np.ceil(_CENTER_SPACING * self.radius_voxels).astype(int)
        return np.argwhere(deep[:: spacing[0], :: spacing[1]]) * spacing

    def best_section(self, centers: np.ndarray, areas: np.ndarray) -> Section:
        """The clearest outline around any of the `centers` (center, 2), with a voxel count between the two `areas`."""
        best = Section(np.zeros_like(self.head), -np.inf, -np.inf)
        if not len(centers):
            return best
        for _ in range(3):  # again from the middle of each outline, where it is the least bent
            radii = _best_paths(self._gains(centers))[0]
            to_centroids = 2 / 3 * (radii**3 @ _directions()) / (radii**2).sum(1, keepdims=True)
            centers = np.unique(np.round(centers + to_centroids * self.radius_voxels), axis=0)
        for center, radii, gains in zip(centers, *_best_paths(self._gains(centers)), strict=True):
            clarity = np.average(gains, weights=radii)  # by length
            if clarity > best.clarity:
                voxels = self._within(center, radii)
                if areas[0] <= voxels.sum() <= areas[1]:
                    best = Section(voxels, float(clarity), float(np.percentile(gains, 10)))
        return best

    def _gains(self, centers: np.ndarray) -> np.ndarray:
        """(center, angle, radius): how well each point of each ray would suit the outline."""

        def along_rays(radii: np.ndarray) -> np.ndarray:
            points = centers[:, None, None] + radii[:, None] * _directions()[:, None] * self.radius_voxels
            return ndimage.map_coordinates(self.logs, np.moveaxis(points, -1, 0), order=1, mode="nearest")

        half = max(_EDGE_WIDTH, 0.75 / self.radius_voxels.min())
        fall = along_rays(_RADII - half) - along_rays(_RADII + half)
        edge = np.tanh(fall / _CLEAR_FALL)
        crossed = np.cumsum(np.square(edge) * np.gradient(_RADII), -1) / (2 * half)
        before_edge = np.searchsorted(_RADII, _RADII - 1.5 * half)  # the outline's own edge is not crossed
        return np.asarray(edge - _CROSSING_COST * crossed[..., before_edge])

    def _within(self, center: np.ndarray, radii: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis((np.moveaxis(np.indices(self.head.shape), 0, -1) - center) / self.radius_voxels, -1, 0)
        return self.head & (np.hypot(x, y) <= np.interp(np.arctan2(y, x), _ANGLES, radii, period=2 * np.pi))


def _directions() -> np.ndarray:
    return np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def _best_paths(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The radii (center, angle) with the highest sum of `gains`, less the cost of bending, and the gains there.

    The path goes around twice and its middle is kept, where it has forgotten its ends and so closes.
    """
    centers, angles, radii = gains.shape
    sources = np.clip(np.arange(radii)[:, None] + _STEPS, 0, radii - 1)
    totals, choices = np.zeros((centers, radii)), []
    for angle in range(2 * angles):
        options = totals[:, sources] - _STEP_COST * _STEPS**2
        choices.append(sources[np.arange(radii), options.argmax(-1)])
        totals = options.max(-1) + gains[:, (angle - angles // 2) % angles]
    path = [totals.argmax(-1)]
    for choice in choices[:0:-1]:
        path.append(choice[np.arange(centers), path[-1]])
    kept = np.column_stack(path[::-1])[:, angles // 2 : angles // 2 + angles]
    return _RADII[kept], np.take_along_axis(gains, kept[..., None], -1)[..., 0]
