"""Which reader a path needs. Each format's library loads only when one of its files is read."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from cestkit.data.errors import CestError
from cestkit.io.bids import described, subject_of
from cestkit.io.cells import WORKBOOK_SUFFIXES
from cestkit.io.sidecar import MAPS, read_sidecar, sidecar_path
from cestkit.io.stored import Protocol, Role, Stored
from cestkit.io.text import read_json

Source = str | Path | Sequence[str | Path]
"""A file or folder, `FILE::NAME` for a variable or sheet, or the 3-D files of one series."""

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_NUMPY_SUFFIXES = (".npy", ".npz")
ARRAY_SUFFIXES = (".mat", *_NUMPY_SUFFIXES)
_NIFTI_SUFFIXES = (".nii", ".nii.gz", ".img")
_PHILIPS_SUFFIXES = (".par", ".rec")
_ISMRMRD_SUFFIXES = (".h5", ".mrd", ".ismrmrd")


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The path, and the name after `::` if there is one."""
    path, _, name = str(source).partition("::")
    return Path(path).expanduser(), name.strip() or None


def first_path(source: Source) -> Path:
    if not source:
        raise CestError("No input was given.")
    return split_source(source if isinstance(source, str | Path) else source[0])[0]


def is_file(text: str) -> bool:
    """Whether an option's text names an existing file or folder, and so is no typed list."""
    try:
        return bool(text.strip()) and split_source(text)[0].exists()
    except (OSError, RuntimeError):  # too long for a name, or ~ with no such user
        return False


def source_kind(source: Source) -> str:
    """One of "table", "kspace" or "images", by the file's suffix."""
    suffix = first_path(source).suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        return "table"
    if suffix in (".cfl", *_ISMRMRD_SUFFIXES):
        return "kspace"
    return "images"


def holds_spectra(source: str | Path) -> bool:
    """Whether this is a table, or a vector or matrix in a MATLAB or NumPy file."""
    path, name = split_source(source)
    if path.suffix.lower() == ".mat":
        return len(_module("matlab").stored_shape(path, name)) < 3
    if path.suffix.lower() in _NUMPY_SUFFIXES:
        return len(_module("npy").stored_shape(path, name)) < 3
    return source_kind(source) == "table"


def files_of(source: str | Path) -> list[Path]:
    """The file or folder, and the sidecar, header and M0 that are read with it."""
    path = split_source(source)[0]
    found = [path]
    if scan := _paravision_scan(path):
        found += [scan / "method", path.with_name("visu_pars")]
    if path.is_file():
        sidecar = sidecar_path(path)
        found += [sidecar, *(path.with_suffix(suffix) for suffix in (".hdr", ".img", ".cfl"))]
        if path.suffix.lower() in _PHILIPS_SUFFIXES:
            found += _module("parrec").pair_of(path)
        named = read_json(sidecar) if sidecar.is_file() else {}
        found += [sidecar.parent / str(file) for name in ("m0", *MAPS) if (file := named.get(f"{name}_file"))]
    return [path for path in found if path.exists()]


def _module(name: str) -> Any:
    return import_module(f"cestkit.io.{name}")


def read_stored(source: Source, series: int | None = None, role: Role = "signal") -> Stored:
    """The array of any supported source, with what its header, its sidecar or a ParaVision scan around it says."""
    if not isinstance(source, str | Path):
        paths = [Path(path).expanduser() for path in source]
        if len(paths) == 1:
            return read_stored(paths[0], series, role)
        return _module("nifti").read_split_series(paths, listed=True)
    path, name = split_source(source)
    if not path.exists():
        raise CestError(f"{path} does not exist.")
    if (path / "method").is_file():
        return _module("bruker").read_bruker(path, path / "pdata/1/2dseq")
    scan = _paravision_scan(path)
    if scan and (path.name == "2dseq" or (path / "2dseq").is_file()):
        return _module("bruker").read_bruker(scan, path if path.is_file() else path / "2dseq")
    if path.is_dir():
        stored = _read_folder(path, series, role)
    else:
        stored = _read_file(path, name, series, role)
    if scan and role == "signal" and stored.data.ndim > 2:  # its DICOM or NIfTI export
        method = _module("bruker").read_method(scan, stored.data.shape[-1])
        return replace(stored, protocol=stored.protocol.over(method))
    return stored


def _paravision_scan(path: Path) -> Path | None:
    """The scan under whose folder pdata this lies, no deeper than a file of an export."""
    for parent in path.resolve().parents[:3]:
        if parent.name == "pdata" and (parent.parent / "method").is_file():
            return parent.parent
    return None


def _read_file(path: Path, name: str | None, series: int | None, role: Role) -> Stored:
    if _is_dicom(path):  # whatever it is called: .img and .ima both occur
        return _module("dicom").read_dicom(path, series, role)
    if path.suffix.lower() == ".hdr" and path.with_suffix(".img").is_file():  # BART has .hdr files too
        path = path.with_suffix(".img")
    stored, sidecar = _read_by_suffix(path, name, role), sidecar_path(path)
    stored = replace(stored, protocol=stored.protocol.over(Protocol(patient=subject_of(path))))
    if not sidecar.is_file():
        return stored
    stored = replace(stored, protocol=read_sidecar(sidecar).over(stored.protocol))
    if path.name.lower().endswith(_NIFTI_SUFFIXES):
        return described(stored, sidecar, role)
    return stored


def _read_by_suffix(path: Path, name: str | None, role: Role) -> Stored:
    suffix = path.suffix.lower()
    if path.name.lower().endswith(_NIFTI_SUFFIXES):
        return _module("nifti").read_nifti(path)
    if suffix in _PHILIPS_SUFFIXES:
        return _module("parrec").read_parrec(path, role)
    if suffix == ".mat":
        return _module("matlab").read_matlab(path, name)
    if suffix in _NUMPY_SUFFIXES:
        return _module("npy").read_numpy(path, name)
    if suffix in (".cfl", ".hdr"):
        return _module("bart").read_cfl(path)
    if suffix in _ISMRMRD_SUFFIXES:
        return _module("ismrmrd").read_ismrmrd(path)
    raise CestError(f"{path.name} is none of NIfTI, PAR/REC, MATLAB, NumPy, DICOM, ParaVision, ISMRMRD or BART.")


def _read_folder(path: Path, series: int | None, role: Role) -> Stored:
    if scans := sorted(method.parent.name for method in path.glob("*/method")):
        raise CestError(f"{path.name} is a ParaVision study: pick one of its scan folders, {', '.join(scans)}.")
    files = listing(path)
    volumes = _module("nifti").images_among(files)
    philips = [file for file in files if file.suffix.lower() == ".par"]
    if not (volumes or philips) or any(map(_is_dicom, files)):
        return _module("dicom").read_dicom(path, series, role)
    if len(volumes) + len(philips) == 1:
        return _read_file((volumes + philips)[0], None, series, role)
    if philips:
        raise CestError(f"{path.name} holds several scans: name one file, such as {philips[0].name}.")
    return _module("nifti").read_split_series(volumes, listed=False)


def listing(path: Path) -> list[Path]:
    """A folder's entries, without the ._NAME that macOS leaves beside each file on foreign disks."""
    if not path.is_dir():
        return []
    return sorted(file for file in path.iterdir() if not file.name.startswith("._"))


def _is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"
