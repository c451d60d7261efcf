"""Rigid motion correction of one series, or of all series of an examination."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cestkit.corrections.corrupt_frames import corrupt_frames, dim_frames
from cestkit.corrections.frame_alignment import FEWEST_SLICES_FOR_3D, align_frames
from cestkit.data.brief import Brief
from cestkit.data.casorati import usable_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import voxel_size
from cestkit.data.joint import frame_slices, join_frames, single_m0, split_frames, valid_in
from cestkit.data.layout import relaid
from cestkit.data.progress import Progress, portion, silent
from cestkit.data.series import Series, as_real
from cestkit.numerics.parallel import parallel_map, threads
from cestkit.numerics.rigid import moved_points, rotation_vectors
from cestkit.numerics.splines import interpolating_spline, resample

_DETECTABLE_VOXELS, _DETECTABLE_IN_PLANE = 0.12, 0.25
"""Less motion than this, in in-plane voxels, cannot be told from changes of contrast, and is left alone."""
_FEWEST_FRAMES = 6


@dataclass(frozen=True, eq=False, repr=False)
class Motion(Brief):
    """A series in the position of the first M0, and the motion that was found.

    Lengths are in mm, or in voxels where the geometry is unknown.

    Attributes
    ----------
    transforms : (frame, 4, 4), from world positions in the first M0 to those in each frame, as applied.
    corrected : False if no motion was detectable. Then `series` is the input, and `transforms` are identities.
    shifts, turns_deg : (frame, 3) the measured motion of the object's center, and about the world axes.
    displacement : (frame,) the measured mean distance of the object's voxels from their place.
    own_displacement : (frame,) the same from their place in this series' first frame.
    corrupt : (frame,) frames that no rigid transform repairs.
    left_slab : (x, y, z) voxels that were outside the imaged volume in some frame.
    """

    series: Series
    transforms: np.ndarray
    corrected: bool
    in_plane: bool
    shifts: np.ndarray
    turns_deg: np.ndarray
    displacement: np.ndarray
    own_displacement: np.ndarray
    corrupt: np.ndarray
    left_slab: np.ndarray

    @property
    def unit(self) -> str:
        return "voxels" if self.series.affine is None else "mm"


def correct_motion(scan: Series, *, progress: Progress = silent) -> Motion:
    """Register every frame to the first M0, in 3-D or, with fewer than five slices, in-plane. Resamples once.

    Parameters
    ----------
    scan : raw signal with at least six frames.
    progress : called with the share that is done.

    Examples
    --------
    >>> aligned = ck.correct_motion(scan).series
    """
    return correct_motion_jointly([scan], progress=progress)[0]


@threads()
def correct_motion_jointly(scans: Sequence[Series], *, progress: Progress = silent) -> list[Motion]:
    """`correct_motion` for several series, all to the first M0 of the first.

    Parameters
    ----------
    scans : raw signal on one grid, such as the B1 levels or repeats of one examination.
    progress : called with the share that is done.

    Examples
    --------
    >>> first, second = ck.correct_motion_jointly([scan, head.scan(seed=2).series])
    """
    images, parts, first = join_frames(scans), frame_slices(scans), scans[0]
    if not isinstance(first, Series):
        raise UnsupportedError("Normalized spectra have lost the anatomy that registration needs.")
    if images.shape[3] < _FEWEST_FRAMES:
        raise UnsupportedError(f"Registration needs {_FEWEST_FRAMES} frames to tell motion from contrast.")
    valid = usable_voxels(images, valid=valid_in(images, scans))
    broken = ~valid
    broken[broken] = images[broken].any(-1)  # a voxel that is zero throughout harms no neighbor
    frames, size = _frames_first(images, broken), voxel_size(first.affine)
    found = align_frames(as_real(frames), size / size[:2].mean(), _series_starts(parts), portion(progress, 0, 0.7))
    matrices = found.matrices @ np.linalg.inv(found.matrices[_reference_frame(first)])
    transforms, shifts, displacement = _in_the_world(matrices, found.points, first.affine)
    turns_deg = np.degrees(rotation_vectors(transforms))
    corrupt = np.zeros(len(frames), bool)
    for scan, part in zip(scans, parts, strict=True):
        corrupt[part] = corrupt_frames(found.values[part], scan.frame_table)

    in_plane = first.grid[2] < FEWEST_SLICES_FOR_3D
    detectable = (_DETECTABLE_IN_PLANE if in_plane else _DETECTABLE_VOXELS) * size[:2].mean()
    corrected = bool(displacement[~corrupt].max(initial=0) > detectable)
    if corrected:
        joined = _resampled(frames, matrices, portion(progress, 0.7, 1))
        joined[~valid] = images[~valid]
        moved = split_frames(joined, scans)
        aligned = [_with_m0_stack_moved(scan, matrices[part]) for scan, part in zip(moved, parts, strict=True)]
        left_slab = _left_slab(first.grid, matrices[~corrupt])
    else:
        aligned, left_slab = list(scans), np.zeros(first.grid, bool)
        transforms = np.tile(np.eye(4), (len(frames), 1, 1))
    return [
        Motion(
            series=scan,
            transforms=transforms[part],
            corrected=corrected,
            in_plane=in_plane,
            shifts=shifts[part],
            turns_deg=turns_deg[part],
            displacement=displacement[part],
            own_displacement=_in_the_world(
                matrices[part] @ np.linalg.inv(matrices[part][0]), found.points, first.affine
            )[2],
            corrupt=corrupt[part] | dim_frames(scan),
            left_slab=left_slab,
        )
        for scan, part in zip(aligned, parts, strict=True)
    ]


def _series_starts(parts: Sequence[slice]) -> list[int]:
    """The joined frames at which the pose may jump: after a separate first M0, and between the series."""
    starts = [part.stop for part in parts[:-1]]
    if parts[0].start > 0:
        starts.insert(0, parts[0].start)
    return starts


def _in_the_world(
    matrices: np.ndarray, indices: np.ndarray, affine: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms, shifts and displacement of a `Motion`, from matrices that act on the object's voxel `indices`."""
    world = np.eye(4) if affine is None else affine
    transforms = world @ matrices @ np.linalg.inv(world)
    points = moved_points(world, indices[:: 1 + len(indices) // 1000])
    travel = moved_points(transforms, points) - points
    return transforms, travel.mean(1), np.linalg.norm(travel, axis=-1).mean(1)


def _reference_frame(scan: Series) -> int:
    choice = scan.m0_choice
    return choice.frames[0] if choice and choice.frames else 0


def _frames_first(images: np.ndarray, broken: np.ndarray) -> np.ndarray:
    """A copy as (frame, x, y, z), with each broken voxel filled from its nearest neighbor so that it cannot ring."""
    frames = relaid(np.moveaxis(images, -1, 0), copy=True, each=parallel_map)
    if broken.any():
        nearest = ndimage.distance_transform_edt(broken, return_distances=False, return_indices=True)
        frames[:, broken] = frames[:, *nearest[:, broken]]
    return frames


def _resampled(frames: np.ndarray, matrices: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """(x, y, z, frame) from (frame, x, y, z), which is used up."""
    magnitude = not np.iscomplexobj(frames) and frames.min() >= -1e-6 * frames.max()

    def task(index: int) -> None:
        for part in (frames[index].real, frames[index].imag) if np.iscomplexobj(frames) else (frames[index],):
            resample(interpolating_spline(part), matrices[index], part)
        if magnitude:  # the spline undershoots beside sharp edges
            np.maximum(frames[index], 0, out=frames[index])

    parallel_map(task, range(len(frames)), progress)
    return relaid(np.moveaxis(frames, 0, -1), each=parallel_map)


def _with_m0_stack_moved(scan: Series, matrices: np.ndarray) -> Series:
    """An M0 for each frame belongs to that frame's time, and so to its pose."""
    if scan.m0 is None or single_m0(scan) is not None:
        return scan
    broken = ~np.isfinite(scan.m0).all(-1)
    m0 = _resampled(_frames_first(scan.m0, broken), matrices)
    return replace(scan, m0=np.where((broken | (scan.m0 == 0).any(-1))[..., None], scan.m0, m0))


def _left_slab(grid: tuple[int, ...], matrices: np.ndarray) -> np.ndarray:
    """Along each column, the positions that stay inside form an interval, which each pose and face narrows."""
    x, y = np.indices(grid[:2], sparse=True)
    low, high = np.full(grid[:2], -np.inf), np.full(grid[:2], np.inf)
    for matrix in matrices:
        for (by_x, by_y, by_z, shift), length in zip(matrix[:3], grid, strict=True):
            slope = by_z or 1e-12
            crosses_zero = -(by_x * x + shift) / slope - by_y * y / slope
            enters, leaves = sorted([-0.5 / slope, (length - 0.5) / slope])
            np.maximum(low, crosses_zero + enters, out=low)
            np.minimum(high, crosses_zero + leaves, out=high)
    z = np.arange(grid[2])
    return (z < low[..., None]) | (z > high[..., None])
