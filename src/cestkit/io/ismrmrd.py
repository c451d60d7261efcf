"""Cartesian raw data in the ISMRMRD format."""

import warnings
from pathlib import Path
from typing import Any

import ismrmrd
import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.lists import parse_numbers
from cestkit.io.stored import LPS_TO_RAS, Protocol, Stored, check_size
from cestkit.io.text import reading

_NOT_IMAGING = (
    ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
    ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ismrmrd.ACQ_IS_PHASECORR_DATA,
    ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    ismrmrd.ACQ_IS_PARALLEL_CALIBRATION,
    ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
)
_FRAME_COUNTERS = ("repetition", "contrast", "set", "phase")


def read_ismrmrd(path: Path) -> Stored:
    """k-space as (kx, ky, kz, frame, coil), with averages averaged and the readout's oversampling removed."""
    with reading(path, "ISMRMRD"), warnings.catch_warnings(action="ignore"), ismrmrd.File(path, "r") as file:
        container = next((file[name] for name in file.find_data()), None)
        if container is None or not container.has_header():
            raise CestError("It holds no ISMRMRD header and acquisitions.")
        header = container.header
        encoding = header.encoding[0]
        if encoding.trajectory.value != "cartesian":
            raise CestError(f"Its trajectory is {encoding.trajectory.value}, and only Cartesian k-space is supported.")
        lines = [line for line in container.acquisitions[:] if not any(map(line.is_flag_set, _NOT_IMAGING))]
        data = _gridded(lines, encoding)
        space = encoding.encodedSpace
        size = np.array([getattr(space.fieldOfView_mm, axis) for axis in "xyz"]) / data.shape[:3]
        if (
            1 < encoding.reconSpace.matrixSize.x <= len(data) / 2
            and encoding.reconSpace.fieldOfView_mm.x < space.fieldOfView_mm.x
        ):
            data = _cropped_readout(data, round(encoding.reconSpace.fieldOfView_mm.x / size[0]))
        return Stored(data, _affine(lines[0], size, data.shape[:3]), _protocol(header))


def _gridded(lines: list[Any], encoding: Any) -> np.ndarray:
    if not lines:
        raise CestError("Its k-space is empty.")
    if any(line.is_flag_set(ismrmrd.ACQ_IS_REVERSE) or line.trajectory_dimensions for line in lines):
        raise CestError("It has reversed readouts or a trajectory, and only plain Cartesian k-space is supported.")
    if len({line.idx.slice for line in lines}) > 1:
        raise CestError("It has several 2-D slices: write each to a file of its own.")
    if len({line.data.shape for line in lines}) > 1:
        raise CestError("Its lines differ in their number of samples or coils.")
    varying = [name for name in _FRAME_COUNTERS if len({getattr(line.idx, name) for line in lines}) > 1]
    if len(varying) > 1:
        raise CestError(f"Both {varying[0]} and {varying[1]} vary, and only one counter can number the offsets.")
    frames = np.array([getattr(line.idx, varying[0]) if varying else 0 for line in lines])
    matrix, first = encoding.encodedSpace.matrixSize, lines[0]
    shape = (matrix.x, matrix.y, matrix.z, int(np.ptp(frames)) + 1, first.active_channels)
    check_size(shape)
    steps = [_centered(lines, encoding, f"kspace_encoding_step_{axis}", shape[axis]) for axis in (1, 2)]
    samples = slice(first.discard_pre, first.number_of_samples - first.discard_post)
    count = samples.stop - samples.start
    start = 0 if count == matrix.x else matrix.x // 2 - first.center_sample + samples.start
    if start < 0 or start + count > matrix.x:
        raise CestError(f"Its readouts of {count} samples do not fit the header's matrix of {matrix.x}.")
    data, averages = np.zeros(shape, np.complex64), np.zeros(shape[1:4], np.float32)
    for line, *index in zip(lines, *steps, frames - frames.min(), strict=True):
        data[start : start + count, *index] += line.data[:, samples].T
        averages[*index] += 1
    return data / np.maximum(averages, 1)[..., None]


def _centered(lines: list[Any], encoding: Any, name: str, length: int) -> np.ndarray:
    """Each line's index along one phase-encoding axis, with the header's center moved to length // 2."""
    steps = np.array([getattr(line.idx, name.replace("encoding", "encode")) for line in lines])
    limits = getattr(encoding.encodingLimits, name, None)
    if limits is not None and limits.center:
        steps = steps + length // 2 - limits.center
    if steps.min() < 0 or steps.max() >= length:
        raise CestError(f"Its {name} runs outside the header's matrix of {length}.")
    return steps


def _cropped_readout(data: np.ndarray, length: int) -> np.ndarray:
    profile = np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(data, 0), axis=0, norm="ortho"), 0)
    profile = profile[len(data) // 2 - length // 2 :][:length]
    return np.fft.fftshift(np.fft.fft(np.fft.ifftshift(profile, 0), axis=0, norm="ortho"), 0)


def _affine(line: Any, size: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    directions = np.array([line.read_dir[:], line.phase_dir[:], line.slice_dir[:]]).T
    if abs(np.linalg.det(directions * size)) < 1e-9:
        return None
    affine = np.eye(4)
    affine[:3, :3] = directions * size
    affine[:3, 3] = np.array(line.position[:]) - affine[:3, :3] @ (np.array(shape) // 2)
    return LPS_TO_RAS @ affine


def _protocol(header: Any) -> Protocol:
    """The format has no field for offsets or the nucleus; user parameter strings of those names are read."""
    strings = (
        {p.name.lower(): p.value for p in header.userParameters.userParameterString} if header.userParameters else {}
    )
    offsets = parse_numbers(strings["offsets_ppm"])[0] if "offsets_ppm" in strings else None
    return Protocol(offsets, nucleus="129Xe" if "xe" in strings.get("nucleus", "").lower() else None)
