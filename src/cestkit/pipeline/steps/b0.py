"""B0 correction: which source gives each level its field, and which levels are refused for the lack of one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cestkit.data.account import Account
from cestkit.data.casorati import some_voxels
from cestkit.data.coverage import water_dip_problem
from cestkit.data.errors import CestError
from cestkit.pipeline.level import LevelSpectra
from cestkit.pipeline.log import SWITCHED_OFF, Log
from cestkit.pipeline.quality import b0_map
from cestkit.pipeline.quality.faults import SPECTRUM_CHECK
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps import b0_field
from cestkit.pipeline.steps.b0_field import B0Field, WaterLine
from cestkit.pipeline.steps.fields import Fields

B0_CORRECTION = "B0 correction"
_NO_DIP = (
    "The spectra have no water dip near 0 ppm, so the scan or its offsets are probably faulty. To analyze it "
    "anyway, give `b0_correction=False`."
)
_JAGGED = (
    "B0 is unknown, because the water dips are too jagged to locate. To analyze the scan without B0 correction, "
    "give `b0_correction=False`."
)
_MAP_REJECTED = "B0 is unknown, because the scan contradicts the B0 map. To use the map anyway, give `b0_check=False`."
_VOXELS_FOR_CHECK = 3000


def correct_b0(
    levels: Sequence[LevelSpectra], mask: np.ndarray, maps: Fields, settings: Settings, log: Log
) -> list[LevelSpectra]:
    """Each level with its B0 pending. One whose offsets skip the water dip takes that of the first which has it."""
    if not settings.b0_correction:
        log.leave_out(B0_CORRECTION, SWITCHED_OFF)
        return [replace(level, refusal="") for level in levels]
    if (later := levels[0].later) is not None:
        return [_with_field_of(later, level, mask) for level in levels]
    found: dict[str, LevelSpectra] = {}
    shared = None
    for level in sorted(levels, key=_skips_dip):
        if level.refusal:
            log.leave_out(B0_CORRECTION, level.refusal)
        elif shared is not None and _skips_dip(level):
            level = replace(level.in_field(shared.field), rejects_map=shared.rejects_map)
        else:
            level = _with_own_field(level, mask, maps, settings.b0_check, log)
            if shared is None and level.field is not None and not _skips_dip(level):
                shared = level
        found[level.name] = level
    return [found[level.name] for level in levels]


def _with_field_of(later: LevelSpectra, earlier: LevelSpectra, mask: np.ndarray) -> LevelSpectra:
    """An `earlier` scan with the field of the `later` one, plus the difference of their water lines if both have one.

    Whatever biases a map or a water line then cancels in the difference of the scans.
    """
    if earlier.refusal or later.field is None:
        return earlier.in_field(None)
    own, of_later = b0_field.water_line(earlier.z, mask), later.field.line
    if own.is_missing:
        return replace(earlier, refusal=_NO_DIP)
    if later.field.is_mapped and of_later.b0_ppm is not None:  # only a sample of its voxels was fitted
        of_later = b0_field.water_line(later.measured if later.z.b0_ppm is None else later.z, mask)
    if own.b0_ppm is None or of_later.b0_ppm is None:
        at_start = later.field.at(0) if earlier.z.b0_ppm is None else earlier.z.b0_ppm
        return earlier.in_field(B0Field(at_start, time=0))
    b0_ppm = later.field.b0_ppm + own.b0_ppm - of_later.b0_ppm
    dip_time = b0_field.time_of_dip(earlier.z.offsets_ppm, earlier.times)
    return earlier.in_field(B0Field(b0_ppm, dip_time, line=own, is_mapped=False))


def _skips_dip(level: LevelSpectra) -> bool:
    return bool(water_dip_problem(level.z.offsets_ppm))


def _with_own_field(level: LevelSpectra, mask: np.ndarray, maps: Fields, may_reject: bool, log: Log) -> LevelSpectra:
    """B0 from the given map if the spectra agree with it, and otherwise from their water line."""
    z, dip_time = level.z, b0_field.time_of_dip(level.z.offsets_ppm, level.times)
    given = maps.b0_ppm
    if given is None and z.b0_ppm is not None:
        given = np.where(mask, z.b0_ppm, np.nan)
    if given is not None:
        sample = some_voxels(mask & z.valid, _VOXELS_FOR_CHECK)
        line, mapped = b0_field.water_line(z, sample), b0_field.between_maps(given, maps.b0_after_ppm, dip_time)
        if not line.is_missing:
            with log.step(B0_CORRECTION):
                is_usable = log.keep(b0_map.is_usable(z, mapped.b0_ppm, line, sample, may_reject))
                field = log.keep(b0_field.from_map(z, mapped, line, dip_time, mask)) if is_usable else None
            if field is not None:
                if maps.b0_after_ppm is not None:
                    log.add(b0_field.FIELD_DRIFT, b0_field.account_of(mapped))
                return level.in_field(field)
        level = replace(level, rejects_map=not line.is_missing)
    elif maps.b0_after_ppm is not None:
        raise CestError(b0_field.NEEDS_MAP_BEFORE)
    field = None
    with log.step(B0_CORRECTION, optional=True):
        line = b0_field.water_line(z, mask)
        field = log.keep(b0_field.from_water_line(line, dip_time, mask))
    if line.is_jagged:
        log.add(SPECTRUM_CHECK, Account(verdicts=[b0_field.MOSTLY_JAGGED]))
    return replace(level.in_field(field), refusal=_refusal(line, is_map_rejected=level.rejects_map))


def _refusal(line: WaterLine, *, is_map_rejected: bool) -> str:
    """Why a level without a usable B0 gets no contrasts, or "". Offsets that skip the dip are not a fault."""
    if line.is_missing:
        return _NO_DIP
    if line.is_jagged:
        return _JAGGED
    if is_map_rejected and line.b0_ppm is None:
        return _MAP_REJECTED
    return ""
