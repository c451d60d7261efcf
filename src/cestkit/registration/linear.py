"""The rigid or affine part: a wide search for starts, which are then refined from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from cestkit.numerics.rigid import moved_points, rigid_matrices
from cestkit.registration.images import Image
from cestkit.registration.patches import Patches

_FEWEST_SLICES_FOR_3D = 5
_SEARCH_TURN = np.radians(15)
_SEARCH_STEPS = 4
"""To each side within the slice. Across it, the search spans the whole target."""
_STRAIN_COST = 1.0
"""The loss of match for a squared strain. It holds the shape where a slab or a slice does not determine it."""
_STRAINS = np.array([np.eye(3)[[i]].T * np.eye(3)[j] for i in range(3) for j in range(i + 1)])
_STRAINS = np.maximum(_STRAINS, _STRAINS.mT)


@dataclass(frozen=True, eq=False)
class Pose:
    """The scan in the target: strained by six numbers about its center, then moved by the (4, 4) `motion`."""

    motion: np.ndarray
    strain: np.ndarray
    center: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        """From the scan's mm to the target's."""
        return np.asarray(self.motion @ _about(self.center, np.eye(3) + np.tensordot(self.strain, _STRAINS, 1)))

    def score(self, patches: Patches) -> float:
        return float(patches.scores(self.matrix, np.zeros((1, 3)))[0] - _STRAIN_COST * self.strain @ self.strain)

    def shifted(self, mm: np.ndarray) -> "Pose":
        motion = self.motion.copy()
        motion[:3, 3] += mm
        return Pose(motion, self.strain, self.center)


def is_flat(target: Image) -> bool:
    """Whether the target has too few slices to show a tilt or a shift across them."""
    return bool(target.grid[2] < _FEWEST_SLICES_FOR_3D)


def starts(scan: Image, patches: Patches) -> list[Pose]:
    """The best pose at each depth and tilt, best first. Of the headers, only the orientation is used."""
    target, step = patches.target, patches.spacing
    places = moved_points(target.affine, np.argwhere(target.object)) - target.center
    within = _lattice(_SEARCH_STEPS, 0)
    found: list[tuple[float, Pose]] = []
    for turn in _orientations(scan, target):
        motion, axes = _about(scan.center, turn), turn @ scan.axes
        depths = np.round(places @ axes[:, 2] / step)
        for depth in np.unique(depths):
            shifts = target.center - scan.center + step * (within + np.array([0, 0, depth])) @ axes.T
            scores = patches.scores(motion, shifts)
            found.append((scores.max(), Pose(motion, np.zeros(6), scan.center).shifted(shifts[scores.argmax()])))
    return [pose for _, pose in sorted(found, key=lambda entry: -entry[0])]


def shifts_around(matrix: np.ndarray, scan: Image, target: Image, step: float, across: int = 2) -> np.ndarray:
    """(shift, 3) mm: up to two steps within the slice and `across` it, with none in the middle of the list."""
    axes = target.axes if is_flat(target) else matrix[:3, :3] @ scan.axes
    return np.asarray(_lattice(2, 0 if is_flat(target) else across) * np.maximum(step, scan.size) @ axes.T)


def best_nearby(pose: Pose, scan: Image, patches: Patches) -> Pose:
    """The best of the shifted poses, which may lie beyond where an optimizer would stop. Depth is the least certain."""
    shifts = shifts_around(pose.matrix, scan, patches.target, patches.spacing, _SEARCH_STEPS)
    return pose.shifted(shifts[patches.scores(pose.matrix, shifts).argmax()])


def _lattice(within: int, across: int) -> np.ndarray:
    return np.mgrid[-within : within + 1, -within : within + 1, -across : across + 1].reshape(3, -1).T


def mirror_images(matrix: np.ndarray, scan: Image) -> list[Pose]:
    """The poses in which the scan is stored backwards: along one of its axes, or along both within the slice."""
    flips = (
        scan.axes * signs @ np.linalg.inv(scan.axes) for signs in ((-1, 1, 1), (1, -1, 1), (1, 1, -1), (-1, -1, 1))
    )
    return [Pose(matrix @ _about(scan.center, flip), np.zeros(6), scan.center) for flip in flips]


def distinct(poses: Sequence[Pose], patches: Patches, count: int) -> list[Pose]:
    """The first `count` of the poses that are clearly apart from all earlier ones, at the scale of the patches."""
    kept: list[Pose] = []
    middles = patches.points.mean(1)
    for pose in poses:
        apart = (np.linalg.norm(moved_points(pose.matrix - other.matrix, middles), axis=1).mean() for other in kept)
        if len(kept) < count and all(distance > 1.5 * patches.spacing for distance in apart):
            kept.append(pose)
    return kept


def _orientations(scan: Image, target: Image) -> list[np.ndarray]:
    """Slices are planned on the anatomy, so the scan's axes are laid along the target's. Heads mostly nod."""
    cosines = target.axes.T @ scan.axes
    pairs = optimize.linear_sum_assignment(-abs(cosines))
    nearest = np.zeros((3, 3))
    nearest[pairs] = np.sign(cosines[pairs])
    left, _, right = np.linalg.svd(target.axes @ nearest @ scan.axes.T)
    axis = target.axes[:, 2] if is_flat(target) else np.array([1, 0, 0])
    turns = rigid_matrices(np.zeros((3, 3)), np.outer([0, -_SEARCH_TURN, _SEARCH_TURN], axis), np.zeros(3))
    return list(turns[:, :3, :3] @ left @ right)


def refined(pose: Pose, patches: Patches, radius: float, *, affine: bool) -> Pose:
    """The nearest pose at which the match is best. Turns and strains count as the shift that they cause at `radius`."""
    axes, used = patches.target.axes, patches.covered(pose.matrix)
    middle = moved_points(pose.motion, pose.center)[0]
    free = np.r_[[0, 1, 5] if is_flat(patches.target) else np.arange(6), np.arange(6, 12 if affine else 6)]

    def moved(values: np.ndarray) -> Pose:
        change = np.zeros(12)
        change[free] = values * patches.spacing
        motion = rigid_matrices((axes @ change[:3])[None], (axes @ change[3:6])[None] / radius, middle)[0]
        return Pose(motion @ pose.motion, pose.strain + change[6:] / radius, pose.center)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        here, nearby = moved(values), [moved(values + step) for step in 1e-5 * np.eye(len(free))]
        match, slope = patches.match_and_slope(here.matrix, used)
        linear = [_STRAIN_COST * one.strain @ one.strain - (slope * one.matrix[:3]).sum() for one in (here, *nearby)]
        return _STRAIN_COST * here.strain @ here.strain - match, (np.array(linear[1:]) - linear[0]) / 1e-5

    options = {"maxfun": 40, "ftol": 1e-4, "gtol": 1e-3, "maxls": 5}
    return moved(optimize.minimize(loss, np.zeros(len(free)), jac=True, method="L-BFGS-B", options=options).x)


def _about(center: np.ndarray, linear: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, center - linear @ center
    return matrix
