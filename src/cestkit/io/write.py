"""Series and k-space as files that load again with no options."""

from pathlib import Path

from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series
from cestkit.io.bart import write_cfl
from cestkit.io.nifti import write_nifti
from cestkit.io.sidecar import write_sidecar


def write_series(path: str | Path, scan: OffsetImages) -> None:
    """NIfTI with a sidecar. A separate M0 goes beside it, as NAME_m0, and the sidecar names that file."""
    path, m0_name = Path(path), None
    if isinstance(scan, Series) and scan.m0 is not None:
        m0_name = path.name.replace(".nii", "_m0.nii")
        write_nifti(path.with_name(m0_name), scan.m0, scan.affine)
    write_nifti(path, scan.data, scan.affine)
    write_sidecar(path, scan, m0_name)


def write_kspace(path: str | Path, kspace: KSpace) -> None:
    """A BART .cfl file with its .hdr and a sidecar."""
    write_cfl(Path(path), kspace.data)
    write_sidecar(Path(path), kspace)
