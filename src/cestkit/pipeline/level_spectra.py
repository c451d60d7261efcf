"""One level's spectra before they are analyzed, and the order in which they get their B0."""

from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.brief import Brief
from cestkit.data.casorati import some_voxels
from cestkit.data.errors import CestError
from cestkit.data.series import ZSpectra
from cestkit.pipeline.log import SWITCHED_OFF, Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps import b0, b0_check, drift
from cestkit.pipeline.steps.faults import SPECTRUM_CHECK
from cestkit.pipeline.steps.fields import Fields

B0_CORRECTION = "B0 correction"
FAULTY = "The saturation or the order of the offsets is in doubt; `b0_correction=False` goes on regardless."
_NO_DIP = "Without a water dip at 0 ppm the scan is in doubt; `b0_correction=False` goes on regardless."
_JAGGED = "B0 is unknown, since the water dips are jagged; `b0_correction=False` goes on without it."
_MAP_REJECTED = "B0 is unknown, since the scan contradicts the map; `b0_check=False` uses the map regardless."
_VOXELS_FOR_CHECK = 3000


@dataclass(frozen=True, eq=False, repr=False)
class LevelSpectra(Brief):
    """One level before it is analyzed.

    Attributes
    ----------
    measured, z : before and after denoising, with any B0 shift pending.
    doubt : why it gets no contrasts, if so: it lacks the saturation, the dip or the B0 that it should have.
    before : the spectra of an earlier scan to compare with.
    field_drift : what is known of B0 in time, if B0 was corrected.
    rejects_map : whether it contradicts the given B0 map.
    """

    name: str
    measured: ZSpectra
    z: ZSpectra
    doubt: str = ""
    before: "LevelSpectra | None" = None
    field_drift: drift.Drift | None = None
    rejects_map: bool = False


def with_shift(
    level: LevelSpectra, mask: np.ndarray, fields: Fields, times: np.ndarray, settings: Settings, log: Log
) -> LevelSpectra:
    """The level with its B0 shift pending: from a map that it bears out, or else from its own water line.

    Parameters
    ----------
    times : (offset,) when each was measured, as a share of the examination.
    """
    if not settings.b0_correction:
        log.leave_out(B0_CORRECTION, SWITCHED_OFF)
        return replace(level, doubt="")
    if level.doubt:
        log.leave_out(B0_CORRECTION, level.doubt)
        return level
    z = level.z
    if fields.b0_ppm is None and z.b0_ppm is not None:
        fields = replace(fields, b0_ppm=np.where(mask, z.b0_ppm, np.nan))
    if fields.b0_ppm is not None:
        sample = some_voxels(mask & z.sound, _VOXELS_FOR_CHECK)
        own = b0.water_line(z, sample)
        if own.is_missing:
            log.leave_out(B0_CORRECTION, own.problem)
            return replace(level, doubt=_NO_DIP)
        b0_ppm, field_drift = drift.from_maps(z, times, fields.b0_ppm, fields.b0_after_ppm, own)
        if log.required(B0_CORRECTION, b0_check.is_usable, z, b0_ppm, own, sample, settings.b0_check):
            if field_drift.total_ppm:
                z = log.required(drift.FIELD_DRIFT, drift.corrected, field_drift, z, fields)
            z = log.optional(B0_CORRECTION, b0.from_map, z, b0_ppm, mask) or z
            measured = field_drift.removed_from(level.measured).with_shift(z.b0_ppm)
            return replace(level, measured=measured, z=z, field_drift=field_drift)
        level = replace(level, z=z.with_shift(None), rejects_map=True)
    elif fields.b0_after_ppm is not None:
        raise CestError(drift.NEEDS_MAP_BEFORE)
    return _by_water_line(level, mask, times, log)


def _by_water_line(level: LevelSpectra, mask: np.ndarray, times: np.ndarray, log: Log) -> LevelSpectra:
    own, doubt = b0.water_line(level.z, mask), ""
    z = log.optional(B0_CORRECTION, b0.from_water_line, level.z, own, mask) or level.z
    if own.is_missing:
        doubt = _NO_DIP
    elif own.is_jagged:
        doubt = _JAGGED
        log.required(SPECTRUM_CHECK, b0.judged_as_jagged)
    elif level.rejects_map and z.b0_ppm is None:
        doubt = _MAP_REJECTED
    measured = level.measured.with_shift(z.b0_ppm)
    return replace(level, measured=measured, z=z, doubt=doubt, field_drift=drift.unmeasured(z, times))
