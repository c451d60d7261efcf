"""How each frame of a scan was saturated, and which readout of a sequence it is."""

from collections.abc import Sequence

import numpy as np

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.offsets import unsaturated
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.physics.sequence import PulseSequence, block_sequence
from cestkit.physics.spin_system import SpinSystem

_SAME_OFFSET_PPM, _SAME_OFFSET_SHARE = 0.01, 0.002
_SAME_SETTING = 0.05  # but for a common factor: protocols state B1 as a mean or an RMS, with or without the pauses
_FLAT = 0.1  # of the pulse's root mean square


def saturation_times_s(z: ZSpectra) -> np.ndarray:
    """(frame,) NaN where unknown. A hyperpolarized nucleus gets one long pulse, so its scans may state only that."""
    if z.saturation_s is None and z.nucleus != "1H" and z.pulse_s:
        return np.full(len(z.offsets_ppm), z.pulse_s)
    return z.frame_table.saturation_s


def unknown_settings(**settings: np.ndarray) -> str:
    """Those of these options that have a NaN, as "`b1_ut` and `saturation_s`"."""
    return " and ".join(f"`{name}`" for name, values in settings.items() if np.isnan(values).any())


def stated_sequence(z: ZSpectra, as_fingerprint: bool = False) -> PulseSequence:
    """What a scan says of its saturation, with a readout for each frame. Spectra get one of M0 before those."""
    table, seconds = z.frame_table, saturation_times_s(z)
    if as_fingerprint and np.isnan([*table.b1_ut, *seconds, *table.recovery_s, z.flip_deg or np.nan]).any():
        raise CestError(
            "Fingerprinting needs the `sequence` that was played, unless the scan's files state `flip_deg` and each "
            "frame's power, saturation and recovery."
        )
    if missing := unknown_settings(b1_ut=table.b1_ut, saturation_s=seconds):
        raise UnsupportedError(f"The saturation is unknown: give `sequence`, or {missing}.")
    recovery_s, known = np.nan_to_num(table.recovery_s, nan=np.inf), {"larmor_mhz": z.larmor_mhz, **z.train}
    if as_fingerprint:
        return block_sequence(z.offsets_ppm, table.b1_ut, seconds, recovery_s=recovery_s, flip_deg=z.flip_deg, **known)
    return block_sequence(
        np.r_[0, z.offsets_ppm],
        np.r_[0, table.b1_ut],
        np.r_[seconds.max(), seconds],
        recovery_s=np.r_[recovery_s.max(), recovery_s],
        m0_frames=(0,),
        **known,
    )


def is_block(pulse_levels: Sequence[float] | np.ndarray) -> bool:
    """Whether a pulse with the `pulse_levels` of a sequence has a constant amplitude."""
    return bool(np.ptp(pulse_levels) < _FLAT)


def m0_readouts(scan: OffsetImages, system: SpinSystem, sequence: PulseSequence) -> tuple[int, ...]:
    """The readouts that the sequence calls M0; else, if the scan lacks just as many frames, its unsaturated ones."""
    if sequence.m0_frames:
        return sequence.m0_frames
    assert system.larmor_mhz is not None
    is_far = unsaturated(sequence.offsets_ppm(system.larmor_mhz), scan.nucleus)
    spare = np.flatnonzero(is_far | (sequence.b1_ut(system.hz_per_ut) == 0))
    if len(spare) == len(sequence) - len(scan.offsets_ppm):
        return tuple(spare.tolist())
    return ()


def readouts_in_order(scan: OffsetImages, system: SpinSystem, sequence: PulseSequence) -> np.ndarray:
    """(frame,) for a scan that has each readout once and in turn, with or without those of M0."""
    frames, m0 = len(scan.offsets_ppm), m0_readouts(scan, system, sequence)
    readouts = np.arange(len(sequence))
    if frames != len(readouts):
        readouts = np.setdiff1d(readouts, m0)
    if frames != len(readouts):
        of_m0 = f", {len(m0)} of them M0," if m0 else ""
        raise CestError(f"The sequence has {len(sequence)} readouts{of_m0} but the scan has {frames} frames.")
    assert system.larmor_mhz is not None
    is_off = sequence.b1_ut(system.hz_per_ut)[readouts] == 0
    agrees = _same_offset(scan, system, sequence)[np.arange(frames), readouts] | is_off
    if not agrees.all():
        frame = agrees.argmin()
        raise CestError(
            f"Frame {frame} of the scan is at {scan.offsets_ppm[frame]:g} ppm, but the sequence saturates that readout "
            f"at {sequence.offsets_ppm(system.larmor_mhz)[readouts[frame]]:.4g} ppm."
        )
    stated, played = scan.frame_table.b1_ut[scan.saturated], sequence.b1_ut(system.hz_per_ut)[readouts][scan.saturated]
    if np.ptp(stated) > 0 and not np.allclose(stated * played.max(), played * stated.max(), rtol=_SAME_SETTING):
        raise CestError("The frames of the scan do not have the powers that the sequence plays, in that order.")
    return readouts


def readouts_by_setting(scan: OffsetImages, system: SpinSystem, sequence: PulseSequence) -> np.ndarray:
    """(frame,) for frames that were sorted, averaged or thinned out: the last readout with the same saturation."""
    candidates, table = _same_offset(scan, system, sequence), scan.frame_table
    settings = (table.b1_ut, sequence.b1_ut(system.hz_per_ut)), (table.saturation_s, sequence.saturation["duration_s"])
    for of_frames, of_readouts in settings:
        if np.ptp(of_frames) > 0:  # and so known
            of_frames = of_frames * of_readouts.max() / of_frames.max()
            distance = np.where(candidates, abs(of_frames[:, None] - of_readouts), np.inf)
            candidates &= distance <= np.minimum(distance.min(1), _SAME_SETTING * of_frames)[:, None] + 1e-6
        played = np.ma.masked_array(np.broadcast_to(of_readouts, candidates.shape), ~candidates)
        if (played.ptp(1) > 0.01 * played.max(1)).any():
            raise CestError("The sequence plays an offset in several ways, and the scan does not tell which is which.")
    if not candidates.any(1).all():
        frame = candidates.any(1).argmin()
        raise CestError(
            f"No readout of the sequence has the saturation of the frame at {table.offset_ppm[frame]:g} ppm."
        )
    return len(sequence) - 1 - candidates[:, ::-1].argmax(1)


def _same_offset(scan: OffsetImages, system: SpinSystem, sequence: PulseSequence) -> np.ndarray:
    """(frame, readout). A scan may have the offsets as they are on its scanner, or as the protocol lists them."""
    same = np.zeros((len(scan.offsets_ppm), len(sequence)), bool)
    for larmor_mhz in filter(None, (system.larmor_mhz, sequence.design_mhz)):
        same = np.isclose(
            scan.offsets_ppm[:, None], sequence.offsets_ppm(larmor_mhz), _SAME_OFFSET_SHARE, _SAME_OFFSET_PPM
        )
        if same.any(1).all():
            break
    return same
