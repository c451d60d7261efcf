"""From raw signal to Z-spectra."""

from typing import get_args

import numpy as np

from cestkit.corrections.options import M0Drift
from cestkit.data.casorati import some_rows, valid_voxels
from cestkit.data.errors import CestError
from cestkit.data.offsets import M0Choice
from cestkit.data.series import Series, ZSpectra, as_real
from cestkit.numerics.filters import blur
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.slabs import slabs

_LARGEST_Z = 1.3
_LEAST_DEPARTURE = 0.025
"""Breathing and drift move whole frames by up to this share, which is noise too."""
_DRIFT_VOXELS = 3.0
"""Heating and gain drift alike over at least this distance (a Gaussian's sigma)."""
_LOCAL_DRIFT = 16.0
"""Where M0 departs from the smooth drift with this many times the typical power, the departure is real."""


def normalize(scan: Series, *, m0_drift: M0Drift = "smooth") -> ZSpectra:
    """Z = signal / M0, without the M0 frames. Z is NaN where M0 is not positive.

    M0 frames in a row are averaged, and M0 is interpolated in acquisition order between such runs, which
    corrects its drift. Complex data is taken by its magnitude.

    Parameters
    ----------
    scan : raw signal, (x, y, z, frame), with M0 among its frames or beside them.
    m0_drift : "smooth" takes the drift between M0 images to be smooth in space, which keeps their noise out of the
        spectra. "voxel" takes it from each voxel alone, as Breitling et al. do.

    Examples
    --------
    >>> spectra = ck.normalize(scan)
    """
    if not isinstance(scan, Series):
        raise CestError(f"Only a raw Series can be normalized, not {type(scan).__name__}.")
    if m0_drift not in get_args(M0Drift):
        raise CestError(f"`m0_drift` must be smooth or voxel, not {m0_drift!r}.")
    choice, frames = require_m0(scan), np.flatnonzero(scan.saturated)
    notes = [f"M0 was taken from {choice.rule}."]
    if scan.m0 is None:
        m0, weights = _m0_runs(scan, np.array(choice.frames), frames, notes)
    else:
        m0, weights = as_real(scan.m0 if scan.m0.shape[3] == 1 else scan.m0[..., frames]), None
    valid = (m0 > 0).all(-1) & np.isfinite(m0).all(-1)
    if m0_drift == "smooth":
        m0 = steady_m0(m0)
    z = np.empty((*scan.grid, len(frames)), np.float32)

    def divide(slab: slice) -> None:
        signal = as_real(scan.data[slab].take(frames, axis=3))
        with np.errstate(all="ignore"):
            np.divide(signal, m0[slab] if weights is None else m0[slab] @ weights, out=z[slab])
        z[slab][~valid[slab]] = np.nan

    parallel_map(divide, slabs(z))
    with np.errstate(all="ignore"):
        noise = None if scan.noise is None else np.where(valid, scan.noise / m0.mean(-1), np.nan)
    return scan.as_spectra(z, noise=noise, notes=tuple(notes))


def require_m0(scan: Series) -> M0Choice:
    """Where M0 comes from, or a refusal if the series cannot be normalized."""
    if scan.m0_choice is None:
        raise CestError("No M0 was found: give `m0` or `m0_frames`, or `normalized=True` if the data is already Z.")
    if not scan.saturated.any():
        raise CestError("Every frame counts as M0, which leaves no spectrum: check the offsets and `m0_frames`.")
    return scan.m0_choice


def check_scale(z: ZSpectra, mask: np.ndarray | None, *, by_user: bool) -> None:
    """Refuse spectra that lie well above 1. They were normalized `by_user`, or else here."""
    typical = float(np.median(some_rows(z.data, z.usable(mask), 2000), axis=0).max())
    if typical > _LARGEST_Z:
        advice = "check the order of the offsets, and that M0 is unsaturated and has the scan's scaling (`m0`)"
        if by_user:
            advice = "`normalized=True` needs fractions of M0, not percent or raw signal"
        raise CestError(f"Z reaches {typical:.3g} in the typical spectrum, but cannot be much above 1: {advice}.")


def _m0_runs(
    scan: Series, m0_frames: np.ndarray, frames: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean of each run of M0 frames and, if there are several, the weights (run, frame) that interpolate them."""
    times, images = [], []
    for run in np.split(m0_frames, np.flatnonzero(np.diff(m0_frames) > 1) + 1):
        stack = as_real(scan.data[..., run])
        while len(run) > 1 and (departure := _departure(stack)):
            notes.append(
                f"M0 frame {run[0]} is {departure:+.1%} away from the next one, so it was not yet in the steady "
                "state and was left out."
            )
            run, stack = run[1:], stack[..., 1:]
        times.append(run.mean())
        images.append(stack.mean(-1))
    if len(images) == 1:
        return images[0][..., None], None
    notes.append(f"M0 was interpolated between {len(images)} times in the scan, which corrects its drift.")
    weights = np.array([np.interp(frames, times, unit) for unit in np.eye(len(times))], np.float32)
    return np.stack(images, -1), weights


def _departure(stack: np.ndarray) -> float:
    """By what share the first frame differs from the rest, or 0 if noise can explain it."""
    rows = stack[np.isfinite(stack).all(-1)].astype(float)
    level = rows.mean(1)
    rows = rows[level > level.max(initial=0) / 4]
    if len(rows) < 3:
        return 0.0
    differences = (rows[:, 0] - rows[:, 1:].mean(1)) / rows[:, 1:].mean()
    limit = max(_LEAST_DEPARTURE, 4 * differences.std() / np.sqrt(len(rows)))
    return float(differences.mean()) if abs(differences.mean()) > limit else 0.0


def steady_m0(stack: np.ndarray) -> np.ndarray:
    """M0 images (x, y, z, time) as their mean times a drift that is smooth in space.

    Taken as they are, they would write their noise into each spectrum as bumps that look like peaks.
    """
    is_image = sum(length > 1 for length in stack.shape[:3]) > 1  # the spectra of a table are no neighbors
    valid = valid_voxels(stack)
    if stack.shape[3] == 1 or not is_image or not valid.any():
        return stack
    unit = np.abs(stack[valid]).max()
    images = np.where(valid[..., None], stack / unit, np.float32(0))
    mean = images.mean(-1, keepdims=True)
    nearby = (_DRIFT_VOXELS, _DRIFT_VOXELS, _DRIFT_VOXELS / 3)  # slices are thicker, and may drift apart
    drift = blur(images * mean, nearby) / np.maximum(blur(mean * mean, nearby), 1e-20)
    departure = images - mean * drift
    images -= departure * _share_of_noise(departure, mean[..., 0])[..., None]
    return np.where(valid[..., None], images * unit, stack)


def _share_of_noise(departure: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """(x, y, z): 1, falling to 0 where a small structure drifts on its own."""
    power = blur(np.square(departure).mean(-1), (1, 1, 0))
    typical = np.median(power[abs(mean) >= 0.9 * abs(mean).mean()])
    return np.clip(2 - power / (_LOCAL_DRIFT * typical + 1e-20), 0, 1)
