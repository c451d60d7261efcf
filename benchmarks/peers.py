"""The tools that a user would run instead, each set up as well as we know how."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from dipy.denoise.localpca import mppca
from scipy.optimize import least_squares

import cestkit as ck
from cestkit.io.bart import read_cfl, write_cfl


def scipy_fit(spectra: np.ndarray, offsets: np.ndarray, *, tuned: bool) -> None:
    """The 5-pool model with its analytic Jacobian. `tuned` starts from the mean's fit and stops early."""
    start, lower, upper = np.array(list(ck.load_model("5pool-7t").parameters.values())).T

    def shapes(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u = 2 * (offsets[:, None] - p[3::3]) / p[2::3]
        return u, 1 / (1 + u**2)

    def jacobian(p: np.ndarray, _: np.ndarray) -> np.ndarray:
        (u, shape), matrix = shapes(p), np.ones((len(offsets), len(p)))
        matrix[:, 1::3], matrix[:, 3::3] = -shape, -4 * p[1::3] / p[2::3] * u * shape**2
        matrix[:, 2::3] = matrix[:, 3::3] * u / 2
        return matrix

    def fit(spectrum: np.ndarray, first: np.ndarray, tolerance: float) -> np.ndarray:
        return least_squares(
            lambda p, z: p[0] - shapes(p)[1] @ p[1::3] - z,
            first,
            jacobian,
            (lower, upper),
            ftol=tolerance,
            args=(spectrum,),
        ).x

    first = fit(spectra.mean(0), start, 1e-8) if tuned else start
    for spectrum in spectra:
        fit(spectrum, first, 1e-5 if tuned else 1e-8)


def dipy_denoise(images: np.ndarray, mask: np.ndarray, radius: int | None = None) -> np.ndarray:
    """MP-PCA, in cubes of 5 voxels, or in squares of 9 on a single slice."""
    flat = images.shape[2] < 5
    radius = radius or (4 if flat else 2)
    with warnings.catch_warnings(action="ignore"):
        return mppca(images, mask=mask, patch_radius=np.array([radius, radius, 0 if flat else radius]))


def simpleitk_register(images: np.ndarray, voxel_mm: list[float]) -> None:
    """Rigid mutual-information registration of each frame to the first, on a tenth of the voxels. No resampling."""
    flat = images.shape[2] == 1
    frames = [sitk.GetImageFromArray(np.ascontiguousarray(frame.squeeze())) for frame in images.T]
    for frame in frames:
        frame.SetSpacing(voxel_mm[: 3 - flat])
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.1, 7)
    method.SetOptimizerAsRegularStepGradientDescent(learningRate=1, minStep=0.001, numberOfIterations=100)
    method.SetOptimizerScalesFromPhysicalShift()
    for frame in frames[1:]:
        rigid = sitk.Euler2DTransform() if flat else sitk.Euler3DTransform()
        geometry = sitk.CenteredTransformInitializerFilter.GEOMETRY
        method.SetInitialTransform(sitk.CenteredTransformInitializer(frames[0], frame, rigid, geometry))
        method.Execute(frames[0], frame)


def bart_reconstruct(kspace: ck.KSpace, weight: float) -> np.ndarray:
    """`bart pics` with joint total variation in the rank-2 subspace of the shared lines, as (x, y, 1, frame)."""
    size, lines, _, frames, _ = kspace.data.shape
    shared = kspace.data[size // 2 - size // 8 : size // 2 + size // 8, kspace.sampled.all(-1), :, 0].reshape(
        -1, frames
    )
    basis = np.linalg.svd(np.vstack([shared.real, shared.imag]), full_matrices=False)[2][:2]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cfl(folder / "kspace", kspace.data)
        write_cfl(folder / "coils", np.ones((size, lines, 1, 1, 1)))
        write_cfl(folder / "basis", basis.reshape(1, 1, 1, -1, 1))
        (folder / "basis.hdr").write_text(f"# Dimensions\n1 1 1 1 1 {frames} 2\n")
        command = [
            "bart",
            "pics",
            "-S",
            "-w",
            "1",
            "-i",
            "100",
            "-R",
            f"T:3:64:{weight}",
            "-B",
            "basis",
            "kspace",
            "coils",
            "images",
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return abs(read_cfl(folder / "images.cfl").data[..., 0] @ basis)


def bart_with_coils(kspace: ck.KSpace, rank: int, penalty: str, iterations: int) -> np.ndarray:
    """`bart ecalib` and `bart pics` in a subspace of `rank`, as magnitudes (x, y, z, frame).

    The maps come from each line's mean over the frames that have it, weighted by their signal, which gives ESPIRiT 24
    lines. The basis is that of the shared lines. `penalty` holds the arguments of `pics` that choose the prior.
    """
    size, _, _, frames, _ = kspace.data.shape
    shared = kspace.data[size // 2 - size // 8 : size // 2 + size // 8, kspace.sampled.all(-1)]
    rows = shared.swapaxes(2, 3).reshape(-1, frames)
    basis = np.linalg.eigh((rows.conj().T @ rows).real)[1][:, ::-1][:, :rank].T
    weights = kspace.sampled * basis[0] / np.maximum(kspace.sampled @ basis[0] ** 2, 1e-9)[..., None]
    mean = np.einsum("xyztc,yzt->xyzc", kspace.data, weights.astype(np.float32))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cfl(folder / "kspace", kspace.data)
        write_cfl(folder / "mean", mean[:, :, :, None])
        write_cfl(folder / "basis", basis.reshape(1, 1, 1, -1, 1))
        (folder / "basis.hdr").write_text(f"# Dimensions\n1 1 1 1 1 {frames} {rank}\n")
        for line in (
            "ecalib -m 1 -t 0.0001 mean maps",
            f"pics -S -w 1 -i {iterations} {penalty} -B basis kspace maps images",
        ):
            subprocess.run(["bart", *line.split()], cwd=folder, check=True, capture_output=True)
        return abs(read_cfl(folder / "images.cfl").data[..., 0] @ basis)
