"""Checks that repeats agree before they are averaged: the inputs of one B1 level, and the passes within each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cestkit.corrections.repeats import average_repeats, split_repeats
from cestkit.data.account import Account, Verdict, worst_by_topic
from cestkit.data.casorati import some_rows
from cestkit.data.errors import CestError
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import merge_repeats, shared_points
from cestkit.numerics.robust import noise_in_bends
from cestkit.pipeline.quality.faults import in_level
from cestkit.pipeline.steps.levels import Groups
from cestkit.pipeline.steps.mask import regions_kept

AVERAGING = "averaging"
_MOST_REPEAT_DIFFERENCE = 0.025
"""In Z, at the median offset of the median spectrum."""
_MOST_CHANGED_SHARE = 0.5
"""If the passes differ in a larger fraction of the mask, they are different measurements and not repeats."""
_ROWS_FOR_MEDIAN = 2000
_NO_REPEATS = (
    "The inputs or passes were taken for repeats, but their spectra differ. If their B1 differs, list it for each "
    "in `b1_ut`; otherwise give `repeats='apart'`."
)
_EACH_PASS = "To see each pass, give `repeats='apart'` or `baseline_passes`"
_PATCH, _SCALES = 3, 2
"""Patches are 3 voxels wide for a small tube, and 9 for a region whose mean shows a faint change."""
_LEAST_COVER = 0.66  # the share of a patch that must be in the mask
_SIGMAS = 8
"""There are up to a million comparisons, and the noise of M0 comes on top."""
_LEAST_DIFFERENCE = 0.01
"""In Z. A scanner is no steadier than this."""
_DRIFT_PPM = 0.1
_SHIFT_VOXELS = 0.5
"""The misalignment that can remain after registration, in tissue that is not rigid."""
_FEWEST_OFFSETS = 5
_RIM = np.ones((5, 5, 1), bool)
"""A strong change seldom ends where its small patches do."""


@dataclass(frozen=True, eq=False)
class Difference:
    """The clearest difference in `z`, with its `voxel` and offset. Chance explains no `excess` over 1.

    `voxels` (x, y, z) are all that lie in a patch with such an excess, or in the rim of a small one.
    """

    excess: float
    z: float
    voxel: tuple[int, ...]
    offset_ppm: float
    voxels: np.ndarray

    @staticmethod
    def clearest(found: Sequence["Difference"]) -> "Difference | None":
        """The one with the highest excess, with the `voxels` of all."""
        if not found:
            return None
        return replace(max(found, key=lambda one: one.excess), voxels=np.any([one.voxels for one in found], axis=0))


def unlike_levels(
    groups: Groups, mask: np.ndarray, faulty: Collection[str], may_part: bool
) -> tuple[set[str], Account]:
    """The levels whose inputs differ too much to be repeats. Refuses those that were evidently saturated differently.

    Parameters
    ----------
    faulty : the levels with an input that must not spoil the others.
    may_part : False to average whatever differs.
    """
    unlike, verdicts = set(faulty), []
    advice = "They were averaged as you asked, so the maps hide this difference."
    if may_part:
        advice = (
            "They differ by more than noise, so each was analyzed separately and has its own folder. To map the "
            "change, give `before` with the earlier scan. To average them anyway, give `repeats='pooled'`."
        )
    for name, parts in groups.items():
        if name in faulty:
            continue
        if may_part:
            _check_alike(parts, mask)
        if between := _from_first(parts, mask):
            verdicts.append(in_level(_verdict("Repeats", "inputs", between, advice), name))
            if may_part and between.excess > 1:
                unlike.add(name)
    return unlike, replace(_averaging(groups, unlike), verdicts=worst_by_topic(verdicts))


def steady_voxels(
    groups: Groups, mask: np.ndarray, rois: np.ndarray | None, faulty: Collection[str], may_drop: bool
) -> tuple[np.ndarray, Account]:
    """The (x, y, z) `mask` without the places where the passes of a series differ, since their mean mixes states.

    Parameters
    ----------
    rois : (x, y, z) the labels of named regions, if any.
    faulty : the levels that get no contrasts anyway.
    may_drop : False if the mean over time is what was asked for.
    """
    advice = f"In those voxels the maps show the mean over time. {_EACH_PASS}."
    if may_drop:
        advice = (
            f"The signal changed during the scan, so those voxels were left out. {_EACH_PASS}. To average them "
            "anyway, give `repeats='pooled'`."
        )
    changed, verdicts = np.zeros_like(mask), []
    for name, parts in groups.items():
        for z in parts:
            if name not in faulty and (within := _from_first(split_repeats(z), mask)):
                verdicts.append(in_level(_verdict("Passes", "passes", within, advice), name))
                changed |= within.voxels
    verdicts = worst_by_topic(verdicts)
    if not (may_drop and changed.any()):
        return mask, Account(verdicts=verdicts)
    if changed.sum() > _MOST_CHANGED_SHARE * mask.sum():
        raise CestError(_NO_REPEATS)
    steady = mask & ~changed
    if rois is not None and rois[changed].any():
        regions = regions_kept(steady, rois)
        if regions.grade != "good":
            regions = replace(
                regions, advice="The signal changed during the scan in those voxels: see the verdict on the passes."
            )
        verdicts.append(regions)
    note = f"In {changed.sum()} voxels the passes differ by more than noise, so they were removed from the mask."
    return steady, Account(notes=[note], facts={"changed_voxels": int(changed.sum())}, verdicts=verdicts)


def _averaging(groups: Groups, unlike: Collection[str]) -> Account:
    notes, frames, means = [], 0, 0
    for name, parts in groups.items():
        offsets = [z.offsets_ppm for z in parts]
        if name not in unlike:
            offsets = [np.concatenate(offsets)]
        elif len(parts) > 1:
            where = f" at {name}" if name else ""
            notes.append(f"The {len(parts)} inputs{where} differ, and were kept apart.")
        frames += sum(map(len, offsets))
        means += sum(repeat_labels(one).max() + 1 for one in offsets)
    if means == frames:
        return Account(notes=notes)
    notes.append(f"Repeats were averaged, from {frames} frames to {means}.")
    return Account(notes=notes, methods="Repeated measurements were averaged.")


def _from_first(repeats: Sequence[ZSpectra], mask: np.ndarray) -> Difference | None:
    """The clearest difference of a later repeat from the first, with the voxels in which any differs."""
    if len(repeats) < 2:
        return None
    first = average_repeats(repeats[0])
    found = [one for later in repeats[1:] if (one := clearest_difference(first, average_repeats(later), mask))]
    return Difference.clearest(found)


def _verdict(topic: str, what: str, difference: Difference, advice: str) -> Verdict:
    """The grade is never poor, since a local change leaves the rest of the scan valid."""
    figure = f"the {what} agree"
    if difference.excess > 1:
        place = f"{difference.offset_ppm:.3g} ppm around voxel {difference.voxel}"
        figure = f"the {what} differ by {abs(difference.z):.2f} in Z at {place}"
    return Verdict.of(topic, difference.excess, (1, np.inf), figure, advice)


def _check_alike(parts: Sequence[ZSpectra], mask: np.ndarray) -> None:
    passes = []
    for z in parts:
        median, repeat = np.nanmedian(some_rows(z.data, mask, _ROWS_FOR_MEDIAN), 0), z.frame_table.repeat
        passes += [merge_repeats(z.offsets_ppm[repeat == n], median[repeat == n]) for n in np.unique(repeat)]
    first_offsets, first_values = passes[0]
    for offsets, values in passes[1:]:
        in_first, in_other = shared_points(first_offsets, offsets)
        if not 0 < in_first.sum() == in_other.sum():
            continue
        if np.median(abs(first_values[in_first] - values[in_other])) > _MOST_REPEAT_DIFFERENCE:
            raise CestError(_NO_REPEATS)


def clearest_difference(first: ZSpectra, second: ZSpectra, mask: np.ndarray) -> Difference | None:
    """Compare the mean spectra of patches. None if there are too few shared offsets, or voxels, to tell the noise.

    Parameters
    ----------
    first, second : one level on one grid, with ascending offsets that are each there once.
    mask : (x, y, z) the voxels to compare.
    """
    shared = shared_points(first.offsets_ppm, second.offsets_ppm)
    offsets = first.offsets_ppm[shared[0]]
    if not _FEWEST_OFFSETS <= len(offsets) == shared[1].sum():
        return None
    found, width = [], 1
    sums = [first.data, second.data, np.ones((*mask.shape, 1), np.float32)]
    counted = mask
    for _ in range(_SCALES):
        sums, width = [_patch_sums(values, counted) for values in sums], width * _PATCH
        counts = np.where(sums[2] >= _LEAST_COVER * width**2, sums[2], np.nan).astype(np.float32)
        one, other = sums[0][..., shared[0]] / counts, sums[1][..., shared[1]] / counts
        is_known = np.isfinite(one + other).all(-1)
        counted = np.ones_like(is_known)
        if not is_known.any():
            continue
        # A line spans several offsets, and a bad frame does not.
        change = _median_of_three((other - one)[is_known])
        excess = abs(change) / _allowance(one, other, is_known, offsets, width)
        patch, frame = np.unravel_index(excess.argmax(), excess.shape)
        x, y, z = np.argwhere(is_known)[patch].tolist()
        voxel = (x * width + width // 2, y * width + width // 2, z)
        # A small patch that differs is not counted in the large one around it, which may be valid otherwise.
        counted[is_known] = excess.max(1) <= 1
        differing = (~counted).repeat(width, 0).repeat(width, 1)[: mask.shape[0], : mask.shape[1]]
        if width == _PATCH and differing.any():
            differing = ndimage.binary_dilation(differing, _RIM)
        size = float(change[patch, frame])
        found.append(Difference(float(excess.max()), size, voxel, float(offsets[frame]), mask & differing))
    return Difference.clearest(found)


def _patch_sums(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(patch along x, patch along y, z, frame) from the `counted` (x, y, z) of the `values` (x, y, z, frame)."""
    sums = np.zeros_like(values[::_PATCH, ::_PATCH])
    for x, y in np.ndindex(_PATCH, _PATCH):
        part = np.where(counted[x::_PATCH, y::_PATCH, :, None], values[x::_PATCH, y::_PATCH], 0)
        sums[: part.shape[0], : part.shape[1]] += part
    return sums


def _median_of_three(rows: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((0, 0), (1, 1)), mode="reflect")
    before, after = padded[:, :-2], padded[:, 2:]
    return np.asarray(np.clip(rows, np.minimum(before, after), np.maximum(before, after)))


def _allowance(one: np.ndarray, other: np.ndarray, is_known: np.ndarray, offsets: np.ndarray, width: int) -> np.ndarray:
    """(known patch, frame): the most by which true repeats differ."""
    mean = (one + other) / 2
    # The bends of the difference show its noise, artifacts and correlation between voxels included.
    noise = noise_in_bends((other - one)[is_known])
    noise = np.maximum(noise, np.median(noise))[:, None]

    slopes = np.pad(abs(np.diff(mean[is_known]) / np.diff(offsets)), ((0, 0), (1, 1)), mode="edge")
    by_drift = _DRIFT_PPM * np.maximum(slopes[:, :-1], slopes[:, 1:])

    padded = np.pad(mean, ((1, 1), (1, 1), (0, 0), (0, 0)), constant_values=np.nan)
    neighbors = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    steps = np.max([np.nan_to_num(abs(neighbor[is_known] - mean[is_known])) for neighbor in neighbors], 0)
    return np.asarray(_LEAST_DIFFERENCE + _SIGMAS * noise + by_drift + steps * _SHIFT_VOXELS / width)
