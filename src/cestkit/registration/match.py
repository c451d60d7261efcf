"""The registration of one pair of images, from the search to the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.account import Verdict
from cestkit.data.brief import Brief
from cestkit.data.geometry import disc_radius
from cestkit.numerics.rigid import moved_points
from cestkit.registration.deformable import warps
from cestkit.registration.images import Image
from cestkit.registration.linear import Pose, best_nearby, distinct, mirror_images, refined, shifts_around, starts
from cestkit.registration.patches import Patches
from cestkit.registration.transform import Transform
from cestkit.segmentation.options import Species

TOPIC = "Registration"


@dataclass(frozen=True)
class MatchSettings:
    """Lengths are shares of the brain's radius, so that the same settings serve a human and a mouse.

    Attributes
    ----------
    levels : from coarse to fine, the distance between a patch's points, the patches, and the poses that are refined.
    affine : whether the scan may be stretched and sheared.
    good, failed : the shares of agreeing patches above which the match is good, and below which it has failed.
    step : how far apart the shifts are that each patch chooses among for the verdict; at least a voxel.
    finest : the least blur of an image. Finer voxels only cost time.
    least_telling : the share of all patches that the agreement is taken over, even if the target shows fewer.
    mirror_margin : how much more the mirror image must agree to be the true one. Brains are nearly symmetric.
    most_stretch : the factor by which two heads of one species may differ along an axis.
    """

    levels: tuple[tuple[float, int, int], ...]
    affine: bool
    good: float
    failed: float
    step: float = 1 / 24
    finest: float = 1 / 80
    least_telling: float = 0.25
    mirror_margin: float = 0.15
    most_stretch: float = 1.3


ONE_HEAD = MatchSettings(((1 / 8, 10, 8), (1 / 16, 24, 6), (1 / 36, 100, 2)), affine=False, good=0.45, failed=0.3)
TWO_HEADS = MatchSettings(((1 / 8, 10, 8), (1 / 15, 30, 6), (1 / 22, 100, 2)), affine=True, good=0.3, failed=0.15)
"""The folds of two brains differ, so less fine detail is compared, and less of it agrees."""


@dataclass(frozen=True, eq=False, repr=False)
class Match(Brief):
    """How one image fits another.

    Attributes
    ----------
    transform : from the first one's mm to the other's.
    agreement : the share of the patches that fit best just where they were put.
    displacement : how far the brain's voxels are from where the headers place them, in mm on average.
    """

    transform: Transform
    agreement: float
    displacement: float
    verdict: Verdict


def match_one_head(scan: Image, target: Image, option: str, species: Species) -> Match:
    """Rigidly. `option` names the target."""
    pair = _Pair(scan, target, species, ONE_HEAD)
    matrix, patches = pair.searched(), pair.levels[-1]
    agreement = pair.agreement(patches, matrix)
    verdict = _graded(agreement, option, ONE_HEAD)
    mirrored = pair.best_of(mirror_images(matrix, pair.scan))
    if pair.agreement(patches, mirrored) > max(ONE_HEAD.good, agreement + ONE_HEAD.mirror_margin):
        advice = "One of the two images seems to be flipped along an axis, contrary to its header: convert it again."
        verdict = Verdict.fault(TOPIC, "poor", f"the mirror image fits `{option}` better", advice)
    return Match(Transform((matrix,)), agreement, pair.displacement(matrix), verdict)


def match_two_heads(scan: Image, target: Image, option: str, species: Species) -> Match:
    """Affinely, then deformably. `option` names the target.

    The outlines of any two brains can be made to fit, and a fine warp makes much else fit too. So the verdict is on
    patches within the brain, after the stiff warp.
    """
    pair = _Pair(scan, target, species, TWO_HEADS)
    matrix, finest = pair.searched(), pair.levels[-1]
    stiff, fine = warps(pair.scan, pair.target, matrix, pair.radius)
    inner = Patches.of(pair.scan, pair.target, pair.brain, finest.spacing, len(finest.points), inner=True)
    agreement = pair.agreement(replace(inner, points=stiff.moved(inner.points)), matrix)
    verdict = _graded(agreement, option, TWO_HEADS)
    stretch = np.exp(abs(np.log(np.linalg.svd(matrix[:3, :3])[1])).max())
    if stretch > TWO_HEADS.most_stretch:
        advice = "Check the voxel sizes in both headers, and that the template is of this species and age."
        verdict = Verdict.fault(TOPIC, "poor", f"the head and `{option}` differ {stretch:.1f}-fold in size", advice)
    steps = (matrix,) if verdict.grade == "poor" else (fine, matrix)  # a warp would hide from the user what is wrong
    return Match(Transform(steps), agreement, pair.displacement(matrix), verdict)


class _Pair:
    """Two images, with their patches from coarse to fine."""

    def __init__(self, scan: Image, target: Image, species: Species, settings: MatchSettings) -> None:
        head_radius = disc_radius(scan.object, scan.size)
        scan = scan.blurred(np.full(3, settings.finest * head_radius), thinned=True)
        self.settings, self.target, self.brain = settings, target.as_blurred_as(scan), scan.brain(species)
        self.radius = disc_radius(self.brain, scan.size)
        # An atlas often has no scalp. The brain's outline, as one more contrast, lets the scan look like that.
        self.scan = replace(scan, contrasts=np.concatenate([scan.contrasts, self.brain[None]]))
        # Patches lie within slices, so a whole brain needs more of them than a slice does.
        more = 1 + self.brain.any((0, 1)).sum() * scan.size[2] / self.radius if settings.affine else 1
        (spacing, count, _), *finer = settings.levels
        self.levels = [Patches.of(self.scan, self.target, scan.object, spacing * head_radius, count)]
        for spacing, count, _ in finer:
            self.levels.append(
                Patches.of(self.scan, self.target, self.brain, spacing * self.radius, round(more * count))
            )

    def searched(self) -> np.ndarray:
        stated = Pose(np.eye(4), np.zeros(6), self.scan.center)
        return self.best_of([stated], starts(self.scan, self.levels[0]))

    def best_of(self, stated: Sequence[Pose], poses: Sequence[Pose] = ()) -> np.ndarray:
        """Its matrix. The `stated` poses enter at every level: on a coarse one, a slice may fit wrong depths best."""
        for patches, (_, _, count) in zip(self.levels, self.settings.levels, strict=True):
            tried = [*distinct(poses, patches, count), *stated]
            if patches is self.levels[1]:
                tried = [best_nearby(pose, self.scan, patches) for pose in tried]
            poses = [refined(pose, patches, self.radius, affine=self.settings.affine) for pose in tried]
            poses.sort(key=lambda pose: -pose.score(patches))
        return poses[0].matrix

    def agreement(self, patches: Patches, matrix: np.ndarray) -> float:
        """The share of the patches that, of all shifts by up to two steps along each axis, prefer none.

        A wrong pose can match well on average, along the skull. But its patches would each rather be somewhere else.
        """
        shifts = shifts_around(matrix, self.scan, patches.target, self.settings.step * self.radius)
        agrees, telling = patches.matches(matrix, shifts).argmax(0) == len(shifts) // 2, patches.telling(matrix)
        return float((agrees & telling).sum() / max(telling.sum(), self.settings.least_telling * len(telling)))

    def displacement(self, matrix: np.ndarray) -> float:
        places = moved_points(self.scan.affine, np.argwhere(self.brain))
        return float(np.linalg.norm(moved_points(matrix, places) - places, axis=1).mean())


def _graded(agreement: float, option: str, settings: MatchSettings) -> Verdict:
    figure = f"{agreement:.0%} of the patches fit `{option}` best where they were put"
    advice = (
        "Look at the outlines in the report. Check that it is the right image and that it covers the scan, and "
        "that both headers have the true voxel size and orientation."
    )
    return Verdict.of(TOPIC, 1 - agreement, (1 - settings.good, 1 - settings.failed), figure, advice)
