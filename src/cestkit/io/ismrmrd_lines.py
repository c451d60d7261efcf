"""What each acquisition of an ISMRMRD file is for, by its flags."""

from dataclasses import dataclass

import ismrmrd
import numpy as np

from cestkit.data.errors import CestError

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
