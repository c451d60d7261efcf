"""The DICOM series that maps were made from, and how their voxels lie in its images."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from cestkit.data.errors import CestError
from cestkit.data.geometry import voxel_size
from cestkit.data.identity import series_checksum
from cestkit.io.dicom import read_first_volume
from cestkit.io.dicom_order import Frame
from cestkit.io.stored import LPS_TO_RAS

_RAS_TO_LPS = LPS_TO_RAS  # it is its own inverse
_SAME_PLACE_VOXELS = 0.05
"""Converters round positions by far less, and a slab that was planned anew differs by far more."""


@dataclass(frozen=True, eq=False)
class Slice:
    """`position` (3,) is the center of the first pixel in LPS mm, and `frame` is the source's image of the slice."""

    position: np.ndarray
    frame: Frame


@dataclass(frozen=True, eq=False)
class Source:
    """The first volume of the series, which gives exported images their place.

    Attributes
    ----------
    affine : (4, 4) from the (column, row, slice) of the source's images to LPS mm.
    shape : the number of columns, rows and slices.
    directions : (2, 3) in LPS, along a row and down a column.
    checksums : those that a run records if it reads this series, or a plain conversion of it.
    """

    path: Path
    affine: np.ndarray
    shape: tuple[int, ...]
    directions: np.ndarray
    slices: list[Slice]
    checksums: set[str]

    def value(self, *names: str) -> Any:
        """The first of these attributes that the series has, or None."""
        return self.slices[0].frame.value(*names)

    @property
    def number(self) -> int:
        return self.slices[0].frame.series[0]

    @property
    def voxel_mm(self) -> np.ndarray:
        """(3,) from one column, row and slice to the next."""
        return voxel_size(self.affine)

    def laid_out(self, values: np.ndarray, affine: np.ndarray) -> np.ndarray:
        """An (x, y, z) map with its RAS affine as (column, row, slice). It is never resampled."""
        values, affine = _along(self.affine, values, _RAS_TO_LPS @ affine)
        if values.shape != self.shape:
            sizes = [" x ".join(map(str, shape)) for shape in (values.shape, self.shape)]
            raise CestError(
                f"The maps have {sizes[0]} voxels, and {self.path.name} has {sizes[1]}: "
                "give the series that they were made from as `dicom`."
            )
        corners = np.array(list(product(*((0, size - 1) for size in self.shape))))
        apart_mm = np.linalg.norm(apply_affine(affine, corners) - apply_affine(self.affine, corners), axis=1).max()
        if apart_mm > _SAME_PLACE_VOXELS * self.voxel_mm.min():
            raise CestError(
                f"The maps lie up to {apart_mm:.1f} mm from the images of {self.path.name}: "
                "give the series that they were made from as `dicom`."
            )
        return values


def read_source(path: Path, series: int | None) -> Source:
    volume, frames = read_first_volume(path, series)
    orientation = frames[0].value("ImageOrientationPatient")
    if volume.affine is None or orientation is None or frames[0].value("ImagePositionPatient") is None:
        raise CestError(f"The images of {path.name} have no position in the patient, so maps cannot be placed on them.")
    for name in ("StudyInstanceUID", "SOPClassUID", "SOPInstanceUID"):
        if not all(frame.header.get(name) for frame in frames):
            raise CestError(f"The images of {path.name} have no {name}, so maps cannot be linked to them.")
    directions = np.array(orientation, float).reshape(2, 3)
    normal = np.cross(*directions)
    axes = np.eye(4)
    axes[:3, :3] = np.column_stack([*directions, normal])
    data, affine = _along(axes, volume.data, _RAS_TO_LPS @ volume.affine)
    if frames[0].is_mosaic:  # whose own position is that of the whole sheet of tiles
        slices = [Slice(apply_affine(affine, (0, 0, z)), frames[0]) for z in range(data.shape[2])]
    else:
        slices = [Slice(np.array(frame.value("ImagePositionPatient"), float), frame) for frame in frames]
        slices.sort(key=lambda one: one.position @ normal)
    checksums = {series_checksum(data[..., None], header) for header in (volume.protocol.series_header or "", "")}
    return Source(path, affine, data.shape, directions, slices, checksums)


def _along(axes: np.ndarray, values: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image and its affine, with the array's axes in the order and sense of the affine `axes`."""
    turn = io_orientation(np.linalg.inv(axes) @ affine)
    return apply_orientation(values, turn), affine @ inv_ornt_aff(turn, values.shape)
