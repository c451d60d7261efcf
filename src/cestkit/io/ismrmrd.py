"""Cartesian raw data in the ISMRMRD format."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ismrmrd
import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.identity import patient_of
from cestkit.io.ismrmrd_lines import FRAME_COUNTERS, STEPS, samples_of, sort_lines
from cestkit.io.lists import parse_numbers
from cestkit.io.stored import LPS_TO_RAS, Protocol, check_size, nucleus_named
from cestkit.io.stored_kspace import StoredKSpace
from cestkit.io.text import reading

_POSITION_TOLERANCE_MM = 0.05
_DIRECTION_TOLERANCE = 1e-3
_NOISE_SAMPLES_A_COIL = 4  # fewer give a covariance that is all but singular


def read_ismrmrd(path: Path) -> StoredKSpace:
    """k-space as (kx, ky, kz or slice, frame, coil), with averages averaged. The readout stays oversampled."""
    with reading(path, "ISMRMRD"), warnings.catch_warnings(action="ignore"), ismrmrd.File(path, "r") as file:
        container = next((file[name] for name in file.find_data()), None)
        if container is None or not container.has_header():
            raise CestError("It holds no ISMRMRD header and acquisitions.")
        header = container.header
        lines = sort_lines(container.acquisitions.data[:], _calibration_mode(header))
        encoding = _encoding(header, lines.imaging)
        grid = _Grid.of(lines.imaging, encoding)
        data = grid.filled(lines.imaging, _centers(encoding, grid), _frames(lines.imaging))
        system = header.acquisitionSystemInformation
        return StoredKSpace(
            data,
            grid.affine(lines.imaging, encoding),
            _protocol(header),
            separate_slices=len(grid.slices) > 1,
            noise_covariance=_noise_covariance(lines.noise, grid.coils),
            coil_reference=_reference(lines.reference, grid),
            wanted_readout=_wanted_readout(encoding),
            stated_mhz=(header.experimentalConditions.H1resonanceFrequency_Hz or 0) / 1e6 or None,
            field_t=system.systemFieldStrength_T if system else None,
        )


@dataclass(frozen=True)
class _Grid:
    """The encoded `matrix` (x, y, z), and the numbers of the `slices` in their order in space."""

    matrix: tuple[int, int, int]
    slices: list[int]
    coils: int

    @classmethod
    def of(cls, lines: np.ndarray, encoding: Any) -> "_Grid":
        heads, size = lines["head"], encoding.encodedSpace.matrixSize
        numbers, first = np.unique(heads["idx"]["slice"], return_index=True)
        if len(numbers) > 1 and size.z > 1:
            raise CestError("It has several 3-D slabs: write each to a file of its own.")
        height = heads["position"][first] @ heads["slice_dir"][0]
        in_space = numbers[np.argsort(height, kind="stable")]
        return cls((size.x, size.y, size.z), in_space.tolist(), int(heads["active_channels"][0]))

    def filled(self, lines: np.ndarray, centers: list[int], frames: np.ndarray) -> np.ndarray:
        """(kx, ky, kz or slice, frame, coil), with the steps `centers` (ky, kz) at the index n // 2."""
        heads = lines["head"]
        if (heads["active_channels"] != self.coils).any():
            raise CestError("Its lines differ in their number of coils.")
        nx, ny, nz = self.matrix
        shape = (ny, nz * len(self.slices), int(frames.max()) + 1, self.coils, nx)
        check_size(shape)
        ky, kz = (self._steps(heads, axis, center) for axis, center in enumerate(centers))
        planes = kz + [self.slices.index(number) for number in heads["idx"]["slice"].tolist()]
        data, averages = np.zeros(shape, np.complex64), np.zeros(shape[:3], np.float32)
        for line, place in zip(lines, zip(ky, planes, frames, strict=True), strict=True):
            samples = samples_of(line)
            data[place][:, self._span(line["head"], samples.shape[1])] += samples
            averages[place] += 1
        data /= np.maximum(averages, 1)[..., None, None]
        return np.moveaxis(data, -1, 0)

    def affine(self, lines: np.ndarray, encoding: Any) -> np.ndarray | None:
        heads, view = lines["head"], encoding.encodedSpace.fieldOfView_mm
        first = heads[[np.argmax(heads["idx"]["slice"] == number) for number in self.slices]]
        directions = np.stack([first[name] for name in ("read_dir", "phase_dir", "slice_dir")], -1)
        edges = directions[0] * np.array([view.x, view.y, view.z]) / self.matrix
        if abs(np.linalg.det(edges)) < 1e-9:
            return None
        origin = first["position"][0] - edges @ (np.array(self.matrix) // 2)
        if len(first) > 1:
            gaps = np.diff(first["position"], axis=0)
            tilted = np.ptp(directions, axis=0).max() > _DIRECTION_TOLERANCE
            if tilted or np.ptp(gaps, axis=0).max() > _POSITION_TOLERANCE_MM:
                raise CestError("Its slices are not parallel and evenly spaced: write each to a file of its own.")
            if abs(gaps[0] @ directions[0, :, 2]) > _POSITION_TOLERANCE_MM:  # else no positions were written
                edges[:, 2] = gaps.mean(0)
        return LPS_TO_RAS @ np.block([[edges, origin[:, None]], [np.array([0, 0, 0, 1])]])

    def _steps(self, heads: np.ndarray, axis: int, center: int) -> np.ndarray:
        length = self.matrix[1 + axis]
        steps = heads["idx"][STEPS[axis]].astype(int) - center + length // 2
        if steps.min() < 0 or steps.max() >= length:
            raise CestError(f"Its {STEPS[axis]} runs outside the header's matrix of {length}.")
        return steps

    def _span(self, head: np.void, count: int) -> slice:
        """Where a readout lies in the matrix. A shorter one, such as a partial echo, is placed by its center."""
        length = self.matrix[0]
        start = 0 if count == length else length // 2 - int(head["center_sample"]) + int(head["discard_pre"])
        if start < 0 or start + count > length:
            raise CestError(f"Its readouts of {count} samples do not fit the header's matrix of {length}.")
        return slice(start, start + count)


def _calibration_mode(header: Any) -> str | None:
    parallel = header.encoding[0].parallelImaging
    return parallel.calibrationMode.value if parallel and parallel.calibrationMode else None


def _encoding(header: Any, lines: np.ndarray) -> Any:
    numbers = np.unique(lines["head"]["encoding_space_ref"])
    if len(numbers) > 1:
        raise CestError(f"Its lines belong to {len(numbers)} encoding spaces: write each to a file of its own.")
    encoding = header.encoding[numbers[0]]
    if encoding.trajectory.value != "cartesian":
        raise CestError(f"Its trajectory is {encoding.trajectory.value}, and only Cartesian k-space is supported.")
    if encoding.parallelImaging and encoding.parallelImaging.multiband:
        raise CestError("Its slices were excited together (multiband), which is not supported.")
    return encoding


def _centers(encoding: Any, grid: _Grid) -> list[int]:
    """The steps at the center of ky and kz. A header that leaves one out, or at 0, means the middle of the matrix."""
    limits = (getattr(encoding.encodingLimits, f"kspace_encoding_step_{axis}", None) for axis in (1, 2))
    return [getattr(limit, "center", 0) or length // 2 for limit, length in zip(limits, grid.matrix[1:], strict=True)]


def _frames(lines: np.ndarray) -> np.ndarray:
    counters = lines["head"]["idx"]
    varying = [name for name in FRAME_COUNTERS if np.ptp(counters[name])]
    if len(varying) > 1:
        raise CestError(f"Both {varying[0]} and {varying[1]} vary, and only one counter can number the offsets.")
    numbers = counters[(varying or FRAME_COUNTERS)[0]].astype(int)
    return numbers - numbers.min()


def _reference(lines: np.ndarray, grid: _Grid) -> np.ndarray | None:
    """A reference scan may count its lines its own way, but they lie around the center."""
    if not len(lines):
        return None
    counters = lines["head"]["idx"]
    centers = [(int(counters[name].min()) + int(counters[name].max()) + 1) // 2 for name in STEPS]
    return grid.filled(lines, centers, np.zeros(len(lines), int))[:, :, :, 0]


def _noise_covariance(lines: np.ndarray, coils: int) -> np.ndarray | None:
    """Noise scans of other coils, such as the body coil, are passed over, and so are too few samples."""
    scans = [samples_of(line) for line in lines if line["head"]["active_channels"] == coils]
    samples = np.hstack([np.zeros((coils, 0)), *scans]).astype(complex)
    if samples.shape[1] < _NOISE_SAMPLES_A_COIL * coils or not samples.any():
        return None
    return samples @ samples.conj().T / samples.shape[1]


def _wanted_readout(encoding: Any) -> int | None:
    """The voxels along an oversampled readout that lie in the field of view."""
    encoded, wanted = encoding.encodedSpace, encoding.reconSpace
    if 1 < wanted.matrixSize.x < encoded.matrixSize.x and 0 < wanted.fieldOfView_mm.x < encoded.fieldOfView_mm.x:
        return round(encoded.matrixSize.x * wanted.fieldOfView_mm.x / encoded.fieldOfView_mm.x)
    return None


def _protocol(header: Any) -> Protocol:
    """The format has no field for offsets or the nucleus; user parameter strings of those names are read."""
    parameters = header.userParameters.userParameterString if header.userParameters else []
    strings = {parameter.name.lower(): parameter.value for parameter in parameters}
    offsets = parse_numbers(strings["offsets_ppm"])[0] if "offsets_ppm" in strings else None
    details = ("patientName", "patientID", "patientBirthdate")
    patient = patient_of(*(getattr(header.subjectInformation, name, None) for name in details))
    return Protocol(offsets, nucleus=nucleus_named(strings.get("nucleus", "")), patient=patient)
