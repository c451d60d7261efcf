"""Cartesian raw data in the ISMRMRD format."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ismrmrd
import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.identity import patient_of
from cestkit.io.lists import parse_numbers
from cestkit.io.stored import LPS_TO_RAS, Protocol, StoredKSpace, check_size, nucleus_named
from cestkit.io.text import reading

_POSITION_TOLERANCE_MM = 0.05
_DIRECTION_TOLERANCE = 1e-3
_CENTER_POWER = 0.25  # of the strongest line; a poor shim moves the echo by only about one
_NOISE_SAMPLES_A_COIL = 4  # fewer give a covariance that is all but singular
_NO_PART_OF_THE_IMAGE = (
    ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ismrmrd.ACQ_IS_PHASECORR_DATA,
    ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
    ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION,
)
_COMPRESSED = (ismrmrd.ACQ_COMPRESSION1, ismrmrd.ACQ_COMPRESSION2, ismrmrd.ACQ_COMPRESSION3, ismrmrd.ACQ_COMPRESSION4)
# The other flags mark the first and last of a loop, or are the user's own. They say nothing about the samples.

FRAME_COUNTERS = ("repetition", "contrast", "set", "phase")
STEPS = ("kspace_encode_step_1", "kspace_encode_step_2")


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
        centers, notes = _centers(lines.imaging, encoding, grid)
        data = grid.filled(lines.imaging, centers, _frames(lines.imaging))
        system = header.acquisitionSystemInformation
        return StoredKSpace(
            data,
            grid.affine(lines.imaging, encoding),
            replace(_protocol(header), notes=notes),
            separate_slices=len(grid.slices) > 1,
            noise_covariance=_noise_covariance(lines.noise, grid.coils),
            coil_reference=_reference(lines.reference, grid),
            image_shape=grid.image_shape(encoding),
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
        partitions = size.z if np.ptp(heads["idx"][STEPS[1]]) else 1  # converters write 2 for 2-D Pulseq scans
        if len(numbers) > 1 and partitions > 1:
            raise CestError("It has several 3-D slabs: write each to a file of its own.")
        height = heads["position"][first] @ heads["slice_dir"][0]
        in_space = numbers[np.argsort(height, kind="stable")]
        return cls((size.x, size.y, partitions), in_space.tolist(), int(heads["active_channels"][0]))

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
        heads = lines["head"]
        first = heads[[np.argmax(heads["idx"]["slice"] == number) for number in self.slices]]
        directions = np.stack([first[name] for name in ("read_dir", "phase_dir", "slice_dir")], -1)
        edges = directions[0] * self._voxel_mm(encoding)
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

    def image_shape(self, encoding: Any) -> tuple[int, int, int]:
        """The number of voxels along each axis that lie in the field of view of reconSpace."""
        nx, ny, nz = (
            max(round(view_mm / voxel_mm), 1) if view_mm > 0 and voxel_mm > 0 else length
            for view_mm, voxel_mm, length in zip(_view_mm(encoding), self._voxel_mm(encoding), self.matrix, strict=True)
        )
        check_size((nx, ny, nz))
        return nx, ny, nz * len(self.slices)

    def _voxel_mm(self, encoding: Any) -> np.ndarray:
        """A 2-D slice is as thick as reconSpace says: converters add the slice oversampling of 3-D scans to it."""
        view = encoding.encodedSpace.fieldOfView_mm
        depth_mm = view.z if self.matrix[2] > 1 else _view_mm(encoding)[2] or view.z
        return np.array([view.x, view.y, depth_mm]) / self.matrix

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


def _centers(lines: np.ndarray, encoding: Any, grid: _Grid) -> tuple[list[int], tuple[str, ...]]:
    """The steps at the center of ky and kz, and notes. A header that leaves one out, or at 0, means the middle.

    With partial Fourier, converters name a wrong one. So the header counts only if its line is near the echo.
    """
    powers = [np.vdot(samples, samples) for samples in lines["data"]]
    centers, notes = [], []
    for axis, (name, length) in enumerate(zip(STEPS, grid.matrix[1:], strict=True), 1):
        steps = lines["head"]["idx"][name].astype(int)
        stated = getattr(getattr(encoding.encodingLimits, f"kspace_encoding_step_{axis}", None), "center", 0)
        center, acquired = stated or length // 2, np.unique(steps)
        power = np.bincount(steps, powers)[acquired]
        if np.interp(center, acquired, power, left=0, right=0) < _CENTER_POWER * power.max():
            center = acquired[power.argmax()]
        center = int(np.clip(center, steps.max() - (length - 1) // 2, steps.min() + length // 2))  # all lines must fit
        if stated and center != stated and length > 1:
            notes.append(f"The center of k-space is at {name} {center}, and not at the header's {stated}.")
        centers.append(center)
    return centers, tuple(notes)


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


def _view_mm(encoding: Any) -> tuple[float, float, float]:
    """The field of view of the images. A reconSpace of one voxel was not filled in."""
    space = encoding.reconSpace if encoding.reconSpace.matrixSize.x > 1 else encoding.encodedSpace
    return space.fieldOfView_mm.x, space.fieldOfView_mm.y, space.fieldOfView_mm.z


def _protocol(header: Any) -> Protocol:
    """The format has no field for offsets or the nucleus; user parameter strings of those names are read."""
    parameters = header.userParameters.userParameterString if header.userParameters else []
    strings = {parameter.name.lower(): parameter.value for parameter in parameters}
    offsets = parse_numbers(strings["offsets_ppm"])[0] if "offsets_ppm" in strings else None
    details = ("patientName", "patientID", "patientBirthdate")
    patient = patient_of(*(getattr(header.subjectInformation, name, None) for name in details))
    return Protocol(offsets, nucleus=nucleus_named(strings.get("nucleus", "")), patient=patient)


@dataclass(frozen=True, eq=False)
class Lines:
    """The file's records, each with a `head` and its `data`, by what they serve.

    `reference` holds calibration lines only if they are a scan of their own. Embedded ones are `imaging`.
    """

    imaging: np.ndarray
    reference: np.ndarray
    noise: np.ndarray


def sort_lines(records: np.ndarray, calibration_mode: str | None) -> Lines:
    """`calibration_mode` is the header's word, if it has one."""
    is_noise = _flagged(records, ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    noise, lines = records[is_noise], records[~is_noise & ~_flagged(records, *_NO_PART_OF_THE_IMAGE)]
    if _flagged(np.concatenate([noise, lines]), *_COMPRESSED).any():
        raise CestError("Its samples are compressed: write it again without compression.")
    if _flagged(lines, ismrmrd.ACQ_IS_REVERSE).any() or lines["head"]["trajectory_dimensions"].any():
        raise CestError("It has reversed readouts or a trajectory, and only plain Cartesian k-space is supported.")
    for_both = _flagged(lines, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    only_calibration = _flagged(lines, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION) & ~for_both
    imaging, calibration = lines[~only_calibration], lines[only_calibration]
    if not len(imaging):
        raise CestError("Its k-space is empty: it holds only noise, calibration or feedback lines.")
    if len(calibration) and (calibration_mode in ("separate", "external") or not _fit_among(calibration, imaging)):
        return Lines(imaging, lines[only_calibration | for_both], noise)
    return Lines(lines, lines[:0], noise)


def samples_of(record: np.void) -> np.ndarray:
    """(coil, sample) complex64, without the samples that are marked to be discarded."""
    head = record["head"]
    count = int(head["number_of_samples"])
    samples = record["data"].view(np.complex64).reshape(head["active_channels"], count)
    return samples[:, head["discard_pre"] : count - head["discard_post"]]


def _flagged(records: np.ndarray, *flags: int) -> np.ndarray:
    """The flags count their bits from 1."""
    return (records["head"]["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags))) != 0


def _fit_among(calibration: np.ndarray, imaging: np.ndarray) -> bool:
    """Embedded lines look like the imaging lines, and fill gaps between them. A scan of its own repeats some."""

    def distinct(table: np.ndarray, names: tuple[str, ...]) -> set[tuple[int, ...]]:
        return set(zip(*(table[name].tolist() for name in names), strict=True))

    form, place = ("number_of_samples", "encoding_space_ref"), (*STEPS, "slice", *FRAME_COUNTERS)
    extra, main = calibration["head"], imaging["head"]
    alike = distinct(extra, form) <= distinct(main, form)
    return alike and distinct(extra["idx"], place).isdisjoint(distinct(main["idx"], place))
