"""Whether what is averaged into a level is alike: its inputs, and the passes of each."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from cestkit.corrections.agreement import Difference, clearest_difference
from cestkit.corrections.repeats import average_repeats, split_repeats
from cestkit.data.account import Account, Verdict, worst_by_topic
from cestkit.data.casorati import some_rows
from cestkit.data.errors import CestError
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import merge_repeats, shared_points
from cestkit.pipeline.steps.faults import in_level
from cestkit.pipeline.steps.levels import Groups
from cestkit.pipeline.steps.mask import regions_kept

AVERAGING = "averaging"
_MOST_REPEAT_DIFFERENCE = 0.025
"""In Z, at the median offset of the median spectrum."""
_MOST_CHANGED_SHARE = 0.5
"""Of the mask. Where the passes differ in more, they are no repeats with a restless spot."""
_ROWS_FOR_MEDIAN = 2000
_NO_REPEATS = (
    "The inputs or passes count as repeats, but their spectra differ: give each its own `b1_ut`, or `repeats='apart'`."
)
_EACH_PASS = "`repeats='apart'` or `analysis='dynamic'` shows each pass"


def unlike_levels(
    groups: Groups, mask: np.ndarray, faulty: Collection[str], may_part: bool
) -> tuple[set[str], Account]:
    """The levels whose inputs are no repeats of one another. Refuses those that were evidently saturated differently.

    Parameters
    ----------
    faulty : the levels with an input that must not spoil the others.
    may_part : False to average whatever differs.
    """
    unlike, verdicts = set(faulty), []
    advice = "They were averaged as you asked, which hides this."
    if may_part:
        advice = (
            "They are no repeats, so each has its own folder. Give the earlier as `before` to map the change, "
            "or `repeats='pooled'` to average them regardless."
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
    advice = f"The maps there are of the mean over time. {_EACH_PASS}."
    if may_drop:
        advice = f"Their mean mixes states, so it was left out there. {_EACH_PASS}; `repeats='pooled'` keeps the mean."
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
            regions = replace(regions, advice="The passes differ there: see that verdict.")
        verdicts.append(regions)
    note = f"In {changed.sum()} voxels the passes differ beyond noise, and these left the mask."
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
    notes.append(f"{frames} frames were averaged to {means}.")
    return Account(notes=notes, methods="Repeated measurements were averaged.")


def _from_first(repeats: Sequence[ZSpectra], mask: np.ndarray) -> Difference | None:
    """The clearest difference of a later repeat from the first, with the voxels in which any differs."""
    if len(repeats) < 2:
        return None
    first = average_repeats(repeats[0])
    found = [one for later in repeats[1:] if (one := clearest_difference(first, average_repeats(later), mask))]
    return Difference.clearest(found)


def _verdict(topic: str, what: str, difference: Difference, advice: str) -> Verdict:
    """Never poor: a subject may change, and the rest of it is measured well."""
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
