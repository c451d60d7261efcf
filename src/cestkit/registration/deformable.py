"""The deformable part, by ITK's diffeomorphic demons."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from cestkit.numerics.parallel import thread_count
from cestkit.numerics.rigid import moved_points
from cestkit.registration.images import Image
from cestkit.registration.itk import TO_LPS, itk_image, simple_itk
from cestkit.registration.transform import Grid, Warp

_LEVELS = ((1 / 25, 1 / 9, 20), (1 / 60, 1 / 18, 15))
"""The blur of the images and that of the field, over the brain's radius, and the number of iterations."""
_WINDOW = 1 / 5  # of the radius
_RIDGE = 1e-5  # a variance, at a bright level of 1
_MARGIN = 2
"""Voxels. ITK's demons give nonsense on a single slice, and it takes a field as zero beyond its grid."""


def warps(scan: Image, target: Image, matrix: np.ndarray, radius: float) -> Iterator[Warp]:
    """What must come before `matrix`, from the scan's mm to the target's, to match their shapes: stiff, then fine."""
    itk, found = simple_itk(), Warp(np.zeros((1, 1, 1, 3), np.float32), np.eye(4))
    for blur, stiffness, iterations in _LEVELS:
        fixed = scan.blurred(np.full(3, blur * radius), thinned=True)
        blurred = target.as_blurred_as(fixed)
        to_target = np.linalg.inv(blurred.affine) @ matrix
        places = Grid(tuple(fixed.grid), fixed.affine).places()
        start = found.moved(places)
        moving, so_far = (blurred.at(moved_points(to_target, at)) for at in (places, start))
        lookalike = _in_contrast_of(so_far, fixed, _WINDOW * radius)
        demons = itk.DiffeomorphicDemonsRegistrationFilter()
        demons.SetNumberOfThreads(thread_count())
        demons.SetNumberOfIterations(iterations)
        demons.SetMaximumRMSError(0)  # an early stop would depend on the number of threads
        demons.SetStandardDeviations((stiffness * radius / fixed.size).tolist())
        upright = TO_LPS @ np.diag([*fixed.size, 1])  # so that ITK's directions are the grid's axes
        shifts = (start - places) @ np.linalg.inv(fixed.axes).T
        field = demons.Execute(*(itk_image(_padded(values), upright) for values in (lookalike, moving, shifts)))
        affine = fixed.affine.copy()
        affine[:3, 3] -= _MARGIN * affine[:3, :3].sum(1)
        found = Warp((itk.GetArrayFromImage(field).swapaxes(0, 2) @ fixed.axes.T).astype(np.float32), affine)
        yield found


def _padded(values: np.ndarray) -> np.ndarray:
    return np.pad(values, [(_MARGIN, _MARGIN)] * 3 + [(0, 0)] * (values.ndim - 3), "edge")


def _in_contrast_of(image: np.ndarray, scan: Image, window_mm: float) -> np.ndarray:
    """The mix of the scan's contrasts that looks most like the `image` around each voxel. Demons need one contrast."""

    def local_mean(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(values, window_mm / scan.size, axes=(0, 1, 2), truncate=2.5)

    contrasts = np.moveaxis(scan.contrasts, 0, -1)
    means, mean = local_mean(contrasts), local_mean(image)
    covariance = local_mean(contrasts[..., None] * contrasts[..., None, :]) - means[..., None] * means[..., None, :]
    shared = local_mean(contrasts * image[..., None]) - means * mean[..., None]
    weights = np.linalg.solve(covariance + _RIDGE * np.eye(len(scan.contrasts)), shared[..., None])[..., 0]
    return np.asarray(mean + (weights * (contrasts - means)).sum(-1), np.float32)
