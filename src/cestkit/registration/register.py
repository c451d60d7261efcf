"""A scan in the spaces of its subject's anatomy and of a template."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.account import Verdict
from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.geometry import Gridded, Volume, map_on
from cestkit.data.series import OffsetImages
from cestkit.registration.images import Image, contrasts_of
from cestkit.registration.itk import simple_itk
from cestkit.registration.match import Match, match_one_head, match_two_heads
from cestkit.registration.transform import Grid, Transform, carried
from cestkit.segmentation.options import Species

_FEWEST_VOXELS = 500
"""With fewer, the patches overlap so much that they agree with each other on any match."""


@dataclass(frozen=True, eq=False, repr=False)
class Registration(Brief):
    """Where a scan lies in another image.

    Attributes
    ----------
    name : "anatomy" or "template".
    scan, grid : the shape and affine of the scan, and of that image.
    transform : from the scan's RAS mm to the image's.
    match : the last part of the way, with its `agreement`.
    image : (x, y, z) that image on the scan's grid, to judge the result by.
    """

    name: str
    scan: Grid
    grid: Grid
    transform: Transform
    match: Match
    image: np.ndarray

    @property
    def verdict(self) -> Verdict:
        """The grade of the match."""
        return self.match.verdict

    @property
    def has_failed(self) -> bool:
        """Whether the verdict is poor. Nothing can then be carried either way."""
        return self.verdict.grade == "poor"

    def labels_on_scan(self, labels: Volume | ArrayLike) -> np.ndarray:
        """A label image or mask of the other image's space, on the scan's grid. It is 0 where it does not reach.

        Parameters
        ----------
        labels : an array on that image's grid, or a `Volume` on any grid in its space.
        """
        self._require_match()
        volume = labels if isinstance(labels, Volume) else Volume(np.asarray(labels))
        if volume.affine is None:
            if volume.data.shape != self.grid.shape:
                raise CestError(
                    f"Its shape {volume.data.shape} is not that of `{self.name}`, {self.grid.shape}, "
                    "and it has no geometry to place it by."
                )
            volume = Volume(volume.data, self.grid.affine)
        return _on_scan(volume, self.scan, self.transform, order=0)

    def maps_on_image(self, maps: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
        """Each name with its map on the other image's grid, one at a time. It is NaN where the scan did not reach.

        Parameters
        ----------
        maps : (x, y, z) arrays on the scan's grid, by name.
        """
        self._require_match()
        arrays = (map_on(self.scan.shape, values, f"map {name}") for name, values in maps.items())
        return zip(maps, carried(arrays, self.scan, self.grid, self.transform), strict=True)

    def _require_match(self) -> None:
        if self.has_failed:
            raise CestError(f"The registration has failed: {self.verdict.figure}.")


def register(
    scan: OffsetImages, *, anatomy: Volume | None = None, template: Volume | None = None, species: Species = "auto"
) -> dict[str, Registration]:
    """Find a scan in another image of its subject, in a template, or in the template by way of that image.

    Parameters
    ----------
    scan : a whole head, a slab or a slice, after motion correction.
    anatomy : an image of the same subject in any contrast, to which the scan is registered rigidly.
    template : another head, with or without its scalp, to which it is registered affinely and then deformably.
    species : as for `brain_mask`.

    Returns
    -------
    A `Registration` under "anatomy" and under "template", as far as they were given. After one that has failed, the
    next is not tried.

    Examples
    --------
    >>> found = ck.register(scan, anatomy=ck.load_map("t1.nii"))["anatomy"]
    >>> brain = found.labels_on_scan(ck.load_map("mask.nii"))
    """
    simple_itk()  # before any work is done
    images = {name: image for name, image in (("anatomy", anatomy), ("template", template)) if image is not None}
    if not images or not all(isinstance(image, Volume) for image in images.values()):
        raise CestError("`anatomy` or `template` must be a Volume: load_map reads one.")
    affine = _shared_affine(scan, images)
    own, source = Grid(scan.grid, affine), Image.of(contrasts_of(scan), affine)
    if source.object.sum((0, 1)).max() < _FEWEST_VOXELS:
        raise CestError(f"The scan cannot be registered: no slice has {_FEWEST_VOXELS} voxels of the object.")
    found: dict[str, Registration] = {}
    steps: tuple = ()
    for name, image in images.items():
        grid = Grid(image.data.shape, affine if image.affine is None else image.affine)
        target = Image.of([image.data], grid.affine)
        if not target.object.any() or not np.ptp(target.contrasts):
            raise CestError(f"`{name}` shows nothing to register to.")
        match = match_one_head if name == "anatomy" else match_two_heads
        matched = match(source, target, name, species)
        steps += matched.transform.steps
        seen = _on_scan(Volume(target.contrasts[0], target.affine), own, Transform(steps), order=1)
        found[name], source = Registration(name, own, grid, Transform(steps), matched, seen), target
        if found[name].has_failed:
            break
    return found


def _shared_affine(scan: Gridded, images: Mapping[str, Volume]) -> np.ndarray:
    """The scan's. Images of one shape that lack a geometry are taken to have one voxel size and orientation."""
    for name, image in images.items():
        if (scan.affine is None or image.affine is None) and image.data.shape != scan.data.shape[:3]:
            lacking = "the scan" if scan.affine is None else "it"
            raise CestError(
                f"`{name}` cannot be registered: its shape is not the scan's, and {lacking} has no geometry. "
                "Convert both to NIfTI with their voxel size and orientation."
            )
    return next((one.affine for one in (scan, *images.values()) if one.affine is not None), np.eye(4))


def _on_scan(volume: Volume, scan: Grid, transform: Transform, *, order: int) -> np.ndarray:
    assert volume.affine is not None
    grid = Grid(volume.data.shape, volume.affine)
    indices = grid.indices(transform.moved(scan.places()))
    values = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    return np.where(
        grid.covers(indices),
        ndimage.map_coordinates(values, np.moveaxis(indices, -1, 0), order=order, mode="nearest"),
        0,
    )
