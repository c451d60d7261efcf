"""Series and k-space as files that load again with no options."""

from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series, ZSpectra
from cestkit.io.bart import write_cfl
from cestkit.io.nifti import SUFFIXES, write_nifti
from cestkit.io.sidecar import check_replaceable, sidecar_path, write_sidecar
from cestkit.io.text import read_json


def write_series(path: str | Path, scan: OffsetImages) -> None:
    """Write a series as NIfTI with a sidecar, so that `load` gives it back whole.

    A separate M0, the noise level and a pending B0 shift go beside it, as NAME_m0, NAME_noise and NAME_b0.

    Parameters
    ----------
    path : a name that ends in .nii or .nii.gz.
    scan : raw signal or Z-spectra.

    Examples
    --------
    >>> ck.write_series("z.nii.gz", z)
    """
    path = Path(path).expanduser()
    if not path.name.endswith(SUFFIXES):
        raise CestError(f"{path.name} must end in .nii or .nii.gz.")
    check_replaceable(path)
    sidecar, companions = sidecar_path(path), _companions(scan)
    earlier = read_json(sidecar) if sidecar.exists() else {}
    stem, _, compression = path.name.rpartition(".nii")
    files = {f"{name}_file": f"{stem}_{name}.nii{compression}" for name in companions}
    for key, file in files.items():
        if path.with_name(file).exists() and earlier.get(key) != file:
            raise CestError(
                f"{path.with_name(file)} exists, and a map of the series would replace it: choose another name."
            )
    for file, image in zip(files.values(), companions.values(), strict=True):
        write_nifti(path.with_name(file), image, scan.affine)
    write_nifti(path, scan.data, scan.affine)
    write_sidecar(path, scan, files)


def _companions(scan: OffsetImages) -> dict[str, np.ndarray]:
    images = {
        "m0": scan.m0 if isinstance(scan, Series) else None,
        "b0": scan.b0_ppm if isinstance(scan, ZSpectra) else None,
        "noise": scan.noise,
        "mask": scan.processing.mask,
        "left_slab": scan.processing.left_slab,
    }
    return {name: image for name, image in images.items() if image is not None}


def write_kspace(path: str | Path, kspace: KSpace) -> None:
    """Write k-space as a BART file with a sidecar.

    Parameters
    ----------
    path : the .cfl file. Its .hdr goes beside it.
    kspace : lines that were not sampled are stored as zeros. The format has no place for a geometry, nor for the
        noise covariance, which is then estimated from the data.

    Examples
    --------
    >>> ck.write_kspace("xenon.cfl", ck.simulate_xenon(size=32, lines=12).kspace)
    """
    if kspace.coil_reference is not None:
        raise CestError("A BART file has no place for the coils' reference scan: keep the ISMRMRD file.")
    path = Path(path).expanduser()
    check_replaceable(path)
    write_cfl(path, kspace.data, separate_slices=kspace.separate_slices)
    write_sidecar(path, kspace)
