"""Series and k-space as files that load again with no options."""

from pathlib import Path

from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series
from cestkit.io.bart import write_cfl
from cestkit.io.nifti import write_nifti
from cestkit.io.sidecar import check_replaceable, sidecar_path, write_sidecar
from cestkit.io.text import read_json


def write_series(path: str | Path, scan: OffsetImages) -> None:
    """NIfTI with a sidecar. A separate M0 goes beside it, as NAME_m0, and the sidecar names that file."""
    path, m0_name = Path(path), None
    if not path.name.endswith((".nii", ".nii.gz")):
        raise CestError(f"{path.name} must end in .nii or .nii.gz.")
    check_replaceable(path)
    if isinstance(scan, Series) and scan.m0 is not None:
        m0_name = path.name.replace(".nii", "_m0.nii")
        sidecar = sidecar_path(path)
        is_ours = sidecar.exists() and read_json(sidecar).get("m0_file") == m0_name
        if path.with_name(m0_name).exists() and not is_ours:
            raise CestError(
                f"{path.with_name(m0_name)} exists, and the M0 image would replace it: choose another name."
            )
        write_nifti(path.with_name(m0_name), scan.m0, scan.affine)
    write_nifti(path, scan.data, scan.affine)
    write_sidecar(path, scan, m0_name)


def write_kspace(path: str | Path, kspace: KSpace) -> None:
    """A BART .cfl file with its .hdr and a sidecar."""
    check_replaceable(Path(path))
    write_cfl(Path(path), kspace.data)
    write_sidecar(Path(path), kspace)
