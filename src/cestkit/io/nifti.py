"""NIfTI files, and series that are split over several."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.volumeutils import apply_read_scaling

from cestkit.data.errors import CestError
from cestkit.data.layout import copy_across
from cestkit.io.bids import subject_of
from cestkit.io.stored import Protocol, Stored, check_complete, check_size
from cestkit.io.text import reading
from cestkit.numerics.parallel import chunks, one_ahead

SUFFIXES = (".nii", ".nii.gz")
_PAIR = (".hdr", ".img")
_MM = {"meter": 1000.0, "micron": 0.001}
_BYTES_AT_ONCE = 2**20
_BEST_GZIP_RATIO = 1032
_FRAMES_READ_AT_ONCE, _FRAMES_WRITTEN_AT_ONCE = 8, 16
"""A voxel's frames lie side by side, so fetching one takes as long as fetching several."""


def is_nifti(path: Path) -> bool:
    """Whether this is a single NIfTI file, or either half of a pair."""
    if path.name.startswith("._"):  # macOS's attributes of the file
        return False
    if path.suffix in _PAIR:
        return all(path.with_suffix(suffix).is_file() for suffix in _PAIR)
    return path.name.lower().endswith(SUFFIXES)


def images_among(paths: Iterable[Path]) -> list[Path]:
    """The NIfTI images among these files. A pair counts once, by its .img file."""
    return [path for path in paths if is_nifti(path) and path.suffix != ".hdr"]


def stored_shape(path: Path) -> tuple[int, ...]:
    with reading(path, "NIfTI"):
        return tuple(_opened(path).shape)


def read_nifti(path: Path) -> Stored:
    """A single file, or a .hdr/.img pair. Analyze 7.5 does not tell left from right, so its geometry is unknown."""
    with reading(path, "NIfTI"):
        image = _opened(path)
        header, voxels = image.header, Path(image.file_map["image"].filename)
        zipped = voxels.name.lower().endswith(".gz")
        needed = int(image.dataobj.offset) + check_size(image.shape) * header.get_data_dtype().itemsize
        check_complete(_unzipped_size(voxels, needed) if zipped else voxels.stat().st_size, needed)
        with igzip.open(voxels) if zipped else voxels.open("rb") as stream:
            data = _read_voxels(stream, image.dataobj)
        if data.ndim > 4:  # some tools put frames on the fifth axis
            data = data.reshape(*data.shape[:3], *(n for n in data.shape[3:] if n > 1))
        if not isinstance(image, nib.Nifti1Pair) or not (header["sform_code"] or header["qform_code"]):
            return Stored(data)
        mm = _MM.get(header.get_xyzt_units()[0], 1.0)
        return Stored(data, np.diag([mm, mm, mm, 1]) @ image.affine)


def _read_voxels(stream: Any, proxy: ArrayProxy) -> np.ndarray:
    """A few frames at a time into C order. nibabel would unpack a second copy, and take several times as long."""
    grid, count = proxy.shape[:3], math.prod(proxy.shape[3:])
    stored = np.empty((*grid, count), proxy.dtype)
    stream.seek(proxy.offset)

    def read(frames: slice) -> np.ndarray:
        as_in_file = np.empty((frames.stop - frames.start, *grid[::-1]), proxy.dtype)
        _fill(as_in_file.ravel().view(np.uint8), stream)
        return as_in_file

    parts = chunks(count, _FRAMES_READ_AT_ONCE)
    for frames, as_in_file in zip(parts, one_ahead(read, parts), strict=True):
        copy_across(as_in_file.T, stored[..., frames])
    stream.read(1)  # gzip compares its checksum at the end
    return np.asarray(apply_read_scaling(stored.reshape(proxy.shape, order="F"), proxy.slope, proxy.inter))


def _fill(octets: np.ndarray, stream: Any) -> None:
    for piece in chunks(len(octets), _BYTES_AT_ONCE):
        if stream.readinto(octets[piece].data) < len(octets[piece]):
            raise EOFError


def _opened(path: Path) -> Any:
    if path.suffix == ".img" and not path.with_suffix(".hdr").is_file():
        raise CestError(f"{path.name} needs {path.with_suffix('.hdr').name} beside it.")
    image = nib.load(path, mmap=False)  # Windows can neither delete nor replace a file that is mapped
    if not isinstance(image, nib.AnalyzeImage):
        raise CestError("It is not a NIfTI image.")
    return image


def _unzipped_size(path: Path, expected: int) -> int:
    """gzip ends with the size modulo 2³². If that is not as expected, count, keeping nothing in memory."""
    with path.open("rb") as stream:
        size = stream.seek(-4, os.SEEK_END)
        if int.from_bytes(stream.read(4), "little") == expected % 2**32 and expected <= _BEST_GZIP_RATIO * size:
            return expected
    with igzip.open(path) as stream:
        return sum(iter(lambda: len(stream.read(_BYTES_AT_ONCE)), 0))


def read_split_series(paths: Sequence[Path], *, listed: bool) -> Stored:
    """One 3-D file a frame. They are taken in the order `listed`, or else by the one number that their names vary in.

    A shell lists 10 before 2, so an alphabetical list counts as no order.
    """
    by_number = _by_number(paths)
    notes: tuple[str, ...] = ()
    if by_number and (not listed or list(paths) == sorted(paths)):
        paths, notes = by_number, (f"The {len(paths)} files were put in the order of their numbers.",)
    elif not listed:
        raise CestError(f"The names {paths[0].name} to {paths[-1].name} give no order: list the files in order.")
    check_size((*stored_shape(paths[0]), len(paths)))
    volumes = [read_nifti(path) for path in paths]
    for path, volume in zip(paths, volumes, strict=True):
        shape, affine = volume.data.shape, volume.affine
        if shape != volumes[0].data.shape or shape[3:] not in ((), (1,)):
            raise CestError(f"{path.name} is {shape}, but each file of a split series must be one volume of one shape.")
        if (
            affine is not None
            and volumes[0].affine is not None
            and not np.allclose(affine, volumes[0].affine, atol=1e-2)
        ):
            raise CestError(f"{path.name} is not in the position of {paths[0].name}.")
    frames = [volume.data.reshape((*volume.data.shape, 1)[:3]) for volume in volumes]
    return Stored(np.stack(frames, -1), volumes[0].affine, Protocol(patient=subject_of(*paths), notes=notes))


def _by_number(paths: Sequence[Path]) -> list[Path] | None:
    parts = [re.split(r"(\d+)", path.name) for path in paths]
    if len({len(part) for part in parts}) > 1:
        return None
    varying = [i for i, column in enumerate(zip(*parts, strict=True)) if len(set(column)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        return None
    return [path for _, path in sorted((int(part[varying[0]]), path) for part, path in zip(parts, paths, strict=True))]


def write_nifti(path: Path, data: np.ndarray, affine: np.ndarray | None) -> None:
    """An unknown geometry is stored as unknown: both transform codes are 0."""
    array = data.astype({"b": np.uint8, "f": np.float32}.get(data.dtype.kind, data.dtype), copy=False)
    image = nib.Nifti1Image(array, affine, dtype=array.dtype)
    if affine is not None:
        image.header.set_xyzt_units("mm")
    image.update_header()
    image.header.set_slope_inter(1, 0)
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) if path.suffix == ".gz" else path.open("wb") as stream:
        image.header.write_to(stream)
        volumes = (array if array.ndim > 3 else array[..., None]).T  # the file has x fastest
        as_in_file = np.empty_like(volumes[:_FRAMES_WRITTEN_AT_ONCE], order="C")
        for frames in chunks(len(volumes), _FRAMES_WRITTEN_AT_ONCE):
            some = as_in_file[: frames.stop - frames.start]
            copy_across(volumes[frames], some)
            for frame in some:
                stream.write(frame.ravel().view(np.uint8).data)
