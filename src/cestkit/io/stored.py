"""What a reader returns, before the user's options and the rules for offsets and M0 are applied."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from cestkit.data.acquisition import Nucleus, PerFrame
from cestkit.data.errors import CestError
from cestkit.data.identity import Patient
from cestkit.data.options import PulseShape

MAX_VALUES = 4_000_000_000
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Protocol:
    """What a header, sidecar or protocol file says about the frames. None is unknown.

    Attributes
    ----------
    origin : a note on where the offsets were found.
    design_mhz : the frequency at which the protocol turned its ppm into Hz, or that one in Hz was made for.
    b1_ut, saturation_s, recovery_s, time_s, repeat : as in `Acquisition`: one number, or one for each offset.
    map_files : the paths of the maps that were stored with a series, by the names of `sidecar.MAPS`.
    delays_s : the recovery delays of a T1 protocol.
    hint : added to the message if no offsets are found.
    patient : whose scan it is.
    series_header : what names a DICOM series and its patient, for its `series_checksum`.
    made_from : for the checksum of a series that cestkit wrote, that of the series which it was made from.
    """

    offsets: np.ndarray | None = None
    offset_unit: str | None = None
    origin: str | None = None
    design_mhz: float | None = None
    larmor_mhz: float | None = None
    nucleus: Nucleus | None = None
    b1_ut: PerFrame = None
    pulse_s: float | None = None
    pulse_shape: PulseShape | None = None
    pulses: int | None = None
    duty_cycle: float | None = None
    flip_deg: float | None = None
    saturation_s: PerFrame = None
    recovery_s: PerFrame = None
    time_s: PerFrame = None
    repeat: PerFrame = None
    m0_frames: tuple[int, ...] | None = None
    m0_file: str | None = None
    normalized: bool | None = None
    denoised: bool | None = None
    corrupt_frames: tuple[int, ...] | None = None
    leftover: tuple[tuple[float, ...], ...] | None = None
    earlier_methods: str | None = None
    map_files: dict[str, str] | None = None
    delays_s: np.ndarray | None = None
    recovery_varies: bool | None = None
    hint: str | None = None
    patient: Patient = frozenset()
    series_header: str | None = None
    made_from: dict[str, str] | None = None
    notes: tuple[str, ...] = ()

    def over(self, weaker: "Protocol") -> "Protocol":
        """This, with its gaps filled from `weaker`. What describes the offsets goes with them."""
        if self.offsets is not None:
            weaker = replace(
                weaker, offset_unit=None, origin=None, design_mhz=None, delays_s=None, recovery_varies=None
            )
        known: dict[str, Any] = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}
        known["notes"] = (*weaker.notes, *self.notes)
        known["patient"] = weaker.patient | self.patient
        return replace(weaker, **known)


@dataclass(frozen=True, eq=False)
class Stored:
    """An array with the axes that its file gives it."""

    data: np.ndarray
    affine: np.ndarray | None = None
    protocol: Protocol = field(default_factory=Protocol)


@dataclass(frozen=True, eq=False)
class StoredB0(Stored):
    """A B0 map. `unit` is a `B0Unit`, or "phase" or "siemens phase" where the header gives no scale."""

    unit: str | None = None
    delta_te_ms: float | None = None


Role = Literal["signal", "map", "b0"]
"""What a file is read for. It decides which of its images are wanted, and on which scale."""


def in_mhz(frequency: float | None) -> float | None:
    """A header's imaging frequency. DICOM prescribes MHz, but UIH writes Hz; no magnet comes near 100,000 MHz."""
    if frequency and frequency > 1e5:
        return frequency / 1e6
    return frequency


def nucleus_named(text: str) -> Nucleus | None:
    """Xenon or carbon, however a header spells it: 129Xe, XE129, <13C> or C13. None for any other text."""
    if "xe" in text.lower():
        return "129Xe"
    if "13" in text and "c" in text.lower():
        return "13C"
    return None


def check_size(shape: Sequence[int]) -> int:
    """The number of values, refused before anything is allocated if no scan has that many."""
    count = math.prod(int(n) for n in shape)
    if count > MAX_VALUES or min(shape, default=0) < 0:
        raise CestError(f"It claims the shape {tuple(map(int, shape))}; the limit is {MAX_VALUES:,} values.")
    return count


def check_complete(found: int, needed: int) -> None:
    if found < needed:
        raise CestError(f"It is truncated: it holds {found:,} of the {needed:,} bytes that its header promises.")


@dataclass(frozen=True, eq=False)
class StoredKSpace(Stored):
    """`noise_covariance`, `coil_reference` and `image_shape` are as in `KSpace`.

    Attributes
    ----------
    separate_slices : whether the third axis holds 2-D slices, or None if the format does not say.
    stated_mhz : the frequency in the header, which may be that of protons even where another nucleus was measured.
    field_t : the nominal field strength, which only serves to tell those two apart.
    """

    separate_slices: bool | None = None
    noise_covariance: np.ndarray | None = None
    coil_reference: np.ndarray | None = None
    image_shape: tuple[int, int, int] | None = None
    stated_mhz: float | None = None
    field_t: float | None = None
