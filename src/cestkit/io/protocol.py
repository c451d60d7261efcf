"""What the user, the lists and the headers say about a scan's frames, settled into one protocol in ppm."""

from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.data.acquisition import PER_FRAME, TRAIN, Nucleus, PerFrame
from cestkit.data.errors import CestError
from cestkit.data.identity import Identity
from cestkit.data.offsets import UNSATURATED_PPM
from cestkit.io.options import ReadOptions
from cestkit.io.protocol_files import protocol_beside, read_protocol
from cestkit.io.sidecar import frame_indices
from cestkit.io.sources import Source
from cestkit.io.stored import Protocol

_FEWEST_TO_JUDGE_STEPS = 7
_WIDEST_PROTON_STEP_PPM = 8
"""No proton line is sampled more sparsely."""
_FARTHEST_XENON_PPM, _WIDEST_XENON_STEP_PPM = 1000, 30
"""Dissolved and caged xenon lie within about 300 ppm."""


def settled_protocol(header: Protocol, source: Source, given: ReadOptions, b1_ut: PerFrame) -> Protocol:
    """All that is known about the frames, with the offsets in ppm at the scanner's frequency."""
    if given.offsets is None and header.offsets is None:
        protocol = protocol_beside(source).over(header)
    else:
        protocol = read_protocol(given.offsets).over(header)
    if protocol.offsets is None:
        raise CestError(f"The offsets are unknown: give `offsets`.{protocol.hint or ''}")
    if protocol.delays_s is not None:
        raise CestError("Its protocol is a T1 measurement, with no spectrum: give it as `t1_series`.")
    if protocol.recovery_varies:
        raise CestError("Its protocol varies Trec by frame, as WASABITI does, so it is neither plain WASABI nor CEST.")
    if protocol.offset_unit and given.offset_unit not in (None, protocol.offset_unit):
        raise CestError(
            f"The offsets are marked as {protocol.offset_unit}, but `offset_unit` says {given.offset_unit}."
        )
    user = Protocol(
        offset_unit=given.offset_unit,
        b1_ut=b1_ut,
        m0_frames=frame_indices(given.m0_frames),
        normalized=given.normalized or None,
        saturation_s=given.saturation_s or given.train_s,
        **given.model_dump(include={"larmor_mhz", "nucleus", "flip_deg", *TRAIN}),
    )
    return _in_ppm(user.over(_repeated(protocol, given.offset_repeats)))


def acquisition_of(protocol: Protocol) -> dict[str, Any]:
    """The keywords that every kind of scan takes from its protocol."""
    known = {name: getattr(protocol, name) for name in ("larmor_mhz", "flip_deg", "notes", *TRAIN, *PER_FRAME)}
    return known | {"nucleus": protocol.nucleus or "1H", "identity": Identity(protocol.patient)}


def _repeated(protocol: Protocol, times: int) -> Protocol:
    """The protocol of a scan that runs through it so many times. When the later passes began is not known."""
    if times == 1:
        return protocol
    count = np.size(np.asarray(protocol.offsets))
    lists: dict[str, Any] = {
        name: np.tile(getattr(protocol, name), times)
        for name in ("offsets", *PER_FRAME)
        if np.shape(getattr(protocol, name)) == (count,)
    }
    m0_frames = tuple(count * number + frame for number in range(times) for frame in protocol.m0_frames or ())
    lists.update(m0_frames=m0_frames or None, time_s=None, repeat=None)
    return replace(protocol, **lists)


def _in_ppm(protocol: Protocol) -> Protocol:
    offsets, scanner, design = np.asarray(protocol.offsets), protocol.larmor_mhz, protocol.design_mhz
    notes = [protocol.origin] if protocol.origin else []
    if protocol.offset_unit is None and _look_like_hz(np.unique(offsets), protocol.nucleus or "1H"):
        raise CestError(
            f"Offsets from {offsets.min():g} to {offsets.max():g} look like Hz, not ppm: "
            "give `offset_unit='hz'` and `larmor_mhz`, or else `offset_unit='ppm'`."
        )
    if design and not scanner:
        scanner = design
        notes.append(
            f"The scanner's frequency is unknown, so the protocol's {design:g} MHz stands for it (`larmor_mhz`)."
        )
    if protocol.offset_unit == "hz":
        if not scanner:
            raise CestError("The offsets are in Hz, and the scanner's frequency is unknown: give `larmor_mhz`.")
        offsets = offsets / scanner
        notes.append(f"The offsets were converted from Hz at {scanner:g} MHz.")
    elif design and scanner and design != scanner:
        offsets = offsets * design / scanner
        notes.append(f"The offsets were rescaled from the protocol's {design:g} MHz to the scanner's {scanner:g} MHz.")
    return replace(protocol, offsets=offsets, larmor_mhz=scanner, notes=(*protocol.notes, *notes))


def _look_like_hz(distinct: np.ndarray, nucleus: Nucleus) -> bool:
    if len(distinct) < 3:
        return False
    steps, has_steps = np.diff(distinct), len(distinct) >= _FEWEST_TO_JUDGE_STEPS
    if nucleus != "1H":
        too_coarse = has_steps and np.median(steps) > _WIDEST_XENON_STEP_PPM
        return bool(too_coarse or np.median(abs(distinct)) > _FARTHEST_XENON_PPM)
    far = abs(distinct) >= UNSATURATED_PPM
    too_coarse = has_steps and steps.min() >= _WIDEST_PROTON_STEP_PPM
    return bool(too_coarse or (far.sum() >= 3 and far.mean() > 0.4))
