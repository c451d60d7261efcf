"""B0 in time: when each frame was measured, and the drift between two maps."""

from collections.abc import Sequence

import numpy as np

from cestkit.data.account import Account
from cestkit.data.coverage import DIP_PPM
from cestkit.data.errors import CestError
from cestkit.data.series import ZSpectra
from cestkit.pipeline.steps.b0_field import B0Field

FIELD_DRIFT = "field drift"
NEEDS_MAP_BEFORE = "`b0_map_after` needs a map of the same voxels from before: `b0_map`, `wasabi` or `wassr`."


def clocks(spectra: Sequence[ZSpectra]) -> list[ZSpectra]:
    """Stand-ins whose two voxels hold each frame's time, from 0 to 1, and its number in the examination.

    Grouped and averaged like the spectra, they tell when the frames of a level were measured, and which they are.
    """
    lengths = [len(z.offsets_ppm) for z in spectra]
    numbers = np.arange(sum(lengths))
    times = (numbers + 0.5) / len(numbers)
    if len(spectra) == 1 and np.ptp(stamps := spectra[0].frame_table.time_s) > 0:
        times = (stamps - stamps.min()) / np.ptp(stamps)
    parts = np.split(np.array([times, numbers])[:, None], np.cumsum(lengths)[:-1], axis=-1)
    return [ZSpectra(part, z.offsets_ppm, **z.acquisition) for z, part in zip(spectra, parts, strict=True)]


def read_clocks(*parts: ZSpectra) -> tuple[np.ndarray, np.ndarray]:
    """(frame,) the times and the numbers that some `clocks` hold."""
    times, numbers = np.concatenate([part.data[:, 0, 0] for part in parts], axis=-1)
    return times, numbers.astype(int)


def time_of_dip(offsets_ppm: np.ndarray, times: np.ndarray | float) -> float:
    """When the water line was measured, or else the middle of the frames."""
    in_dip = abs(offsets_ppm) <= DIP_PPM
    return float(np.average(np.broadcast_to(times, in_dip.shape), weights=in_dip if in_dip.any() else None))


def between_maps(before: np.ndarray, after: np.ndarray | None, time: float) -> B0Field:
    """The field that (x, y, z) maps from the start and the end give for this `time`. One map tells only the start."""
    if after is None:
        return B0Field(before, time=0)
    if not np.isfinite(after - before).any():
        raise CestError(NEEDS_MAP_BEFORE)
    total = float(np.nanmedian(after - before))
    return B0Field(before + time * np.nan_to_num(after - before, nan=total), time, total, drift_error_ppm=0)


def account_of(field: B0Field) -> Account:
    return Account(
        notes=[
            f"The field drifted by {field.drift_ppm:+.3f} ppm, by the field maps before and after the scan. "
            "Each frame was corrected for it."
        ],
        facts={"drift_ppm": field.drift_ppm},
        methods="A linear drift of B0 was corrected frame by frame.",
    )
