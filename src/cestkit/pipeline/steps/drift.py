"""The drift of B0 during a scan, taken to be steady: corrected where it is measured, else counted in the errors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.account import Account
from cestkit.data.brief import Brief
from cestkit.data.casorati import some_voxels
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.pipeline.level import Level
from cestkit.pipeline.steps.b0 import WaterLine
from cestkit.pipeline.steps.fields import Fields

FIELD_DRIFT = "field drift"
NEEDS_MAP_BEFORE = "`b0_map_after` needs a map of the same voxels from before: `b0_map`, `wasabi` or `wassr`."
UNKNOWN_DRIFT_PPM = 0.05
"""The standard deviation that is assumed over a scan whose drift was not measured."""
_LEAST_PPM, _MOST_PPM = 0.025, 0.3
"""Less is within the water line's own bias, and more is another adjustment of the frequency."""
_MOST_PULL = 0.01
"""Of the water line's width: a fast pool may still pull it this far, which is no drift."""
_MOST_UNEVEN_PPM = 0.03
_EARLIEST_DIP = 0.25  # a dip before this share of the scan says too little about the rest
_DIP_PPM = 1.0
_VOXELS = 3000
_WORTH_SAYING = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Brief):
    """The field of one level in time.

    Attributes
    ----------
    since : (offset,) the time of each offset from that of the level's B0, as a share of the examination.
    total_ppm : the drift over the whole examination, or None if it was not measured.
    """

    since: np.ndarray
    total_ppm: float | None = None

    def removed_from(self, z: ZSpectra) -> ZSpectra:
        if not self.total_ppm:
            return z
        return _moved(z, -self.total_ppm * self.since)


def clocks(spectra: Sequence[ZSpectra]) -> list[ZSpectra]:
    """Stand-ins with one voxel that holds each frame's time, from 0 to 1. Averaged like the spectra, they date them."""
    lengths = [len(z.offsets_ppm) for z in spectra]
    times = np.split((np.arange(sum(lengths)) + 0.5) / sum(lengths), np.cumsum(lengths)[:-1])
    if len(spectra) == 1 and np.ptp(stamps := spectra[0].frame_table.time_s) > 0:
        times = [(stamps - stamps.min()) / np.ptp(stamps)]
    return [ZSpectra(t[None, None], z.offsets_ppm, **z.acquisition) for z, t in zip(spectra, times, strict=True)]


def unmeasured(z: ZSpectra, times: np.ndarray) -> Drift:
    """For B0 from the water line. `times` (offset,) are shares of the examination."""
    return Drift(times - _time_of_dip(z, times))


def from_maps(
    z: ZSpectra, times: np.ndarray, before: np.ndarray, after: np.ndarray | None, own: WaterLine
) -> tuple[np.ndarray, Drift]:
    """The (x, y, z) map that the spectra are referred to, and the drift: from the map `after`, or the water line."""
    middle = _time_of_dip(z, times)
    if after is not None:
        if not np.isfinite(after - before).any():
            raise CestError(NEEDS_MAP_BEFORE)
        total = float(np.nanmedian(after - before))
        return before + middle * np.nan_to_num(after - before, nan=total), Drift(times - middle, total)
    if own.b0_ppm is not None and own.is_sure and middle >= _EARLIEST_DIP and np.isfinite(own.b0_ppm - before).any():
        change = float(np.nanmedian(own.b0_ppm - before))
        if abs(change) < _LEAST_PPM:
            return before, Drift(times - middle, 0.0)
        # A wrong sign or unit changes the field's pattern, which drift leaves as it is.
        is_even = np.nanmedian(abs(own.b0_ppm - before - change)) <= _MOST_UNEVEN_PPM
        if is_even and _MOST_PULL * own.width_ppm < abs(change) <= _MOST_PPM:
            return before + change, Drift(times - middle, change / middle)
    return before, Drift(times)


def _time_of_dip(z: ZSpectra, times: np.ndarray) -> float:
    in_dip = abs(z.offsets_ppm) <= _DIP_PPM
    return float(times[in_dip].mean() if in_dip.any() else times.mean())


def corrected(drift: Drift, z: ZSpectra, fields: Fields) -> tuple[ZSpectra, Account]:
    source = "the field maps before and after the scan"
    if fields.b0_after_ppm is None:
        source = "the field map, taken to be from the start, and the scan's own water line"
    return drift.removed_from(z), Account(
        notes=[f"The field drifted by {drift.total_ppm:+.3f} ppm, by {source}. Each frame was corrected for it."],
        facts={"drift_ppm": drift.total_ppm},
        methods="A linear drift of B0 was corrected frame by frame.",
    )


def with_unknown_drift(level: Level, drift: Drift, mask: np.ndarray) -> tuple[Level, Account]:
    """The level with what a likely drift does to its mean spectrum added to the errors.

    It is added for contrasts that are read at fixed offsets. A fit moves its lines along with the field.
    """
    if drift.total_ppm is not None or level.z.nucleus != "1H":
        return level, Account()
    outcomes, notes = dict(level.outcomes), []
    with suppress(UnsupportedError):
        still = Spectra(level.z, some_voxels(mask, _VOXELS)).typical
        drifting = replace(still, z=_moved(still.z, UNKNOWN_DRIFT_PPM * drift.since))
        for name, outcome in level.outcomes.items():
            if outcome.findings.fit is not None or all(one.error is None for one in outcome.maps):
                continue
            first, second = (outcome.analysis.run(spectra).maps for spectra in (still, drifting))
            changes = {
                a.name: np.nan_to_num(abs(a.values - b.values)).item() for a, b in zip(first, second, strict=True)
            }
            maps = [
                one if one.error is None else replace(one, error=np.hypot(one.error, changes.get(one.name, 0)))
                for one in outcome.findings.maps
            ]
            outcomes[name] = replace(outcome, findings=replace(outcome.findings, maps=maps))
            notes += [
                f"In this order of offsets, a drift of {UNKNOWN_DRIFT_PPM:g} ppm would change {one.label} by "
                f"{changes[one.name]:.3f}, which its error includes. To correct it, give `b0_map` and `b0_map_after`."
                for one in outcome.maps[:1]
                if changes.get(one.name, 0) >= _WORTH_SAYING
            ]
    return replace(level, outcomes=outcomes), Account(notes=notes[:1])


def _moved(z: ZSpectra, by_ppm: np.ndarray) -> ZSpectra:
    """To first order, the spectra with water so much higher (offset,) at each of their ascending offsets."""
    if len(z.offsets_ppm) < 2:
        return z
    with np.errstate(invalid="ignore"):
        slopes = np.gradient(z.data, z.offsets_ppm, axis=-1)
        return replace(z, data=z.data - (by_ppm * slopes).astype(np.float32))
