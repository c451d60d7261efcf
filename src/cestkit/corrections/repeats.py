"""Repeated measurements: averaged, or taken apart."""

from dataclasses import replace

import numpy as np

from cestkit.data.frames import FrameTable
from cestkit.data.joint import join_frames
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import merge_repeats


def average_repeats(*repeats: ZSpectra) -> ZSpectra:
    """Average the frames that have the same offset and saturation, in one series or across several.

    Parameters
    ----------
    repeats : spectra on one grid, which need not have the same offsets.

    Returns
    -------
    The means, level by level with ascending offsets. Their `noise` is that of a typical mean.

    Examples
    --------
    >>> mean = ck.average_repeats(ck.normalize(scan), ck.normalize(head.scan(seed=2).series))
    """
    table, data = FrameTable.joined([z.frame_table for z in repeats]), join_frames(repeats)
    table = replace(table, is_m0=np.zeros(len(table), bool))  # a frame that the caller left in is averaged too
    drift = np.concatenate([z.offsets_ppm - z.true_offsets_ppm for z in repeats])
    rows, means, counts, drifts = [], [], [], []
    for frames in table.levels().values():
        level = table[frames]
        offsets, mean = merge_repeats(level.offset_ppm, data if len(frames) == len(table) else data[..., frames])
        _, first, count = np.unique(repeat_labels(level.offset_ppm), return_index=True, return_counts=True)
        times = merge_repeats(level.offset_ppm, level.time_s)[1]
        rows.append(replace(level[first], offset_ppm=offsets, time_s=times))
        means.append(mean)
        counts.append(count)
        drifts.append(merge_repeats(level.offset_ppm, drift[frames])[1])
    if means[0] is repeats[0].data:  # one level, ascending, and without repeats
        return repeats[0]
    noise = None
    if noises := [z.noise for z in repeats if z.noise is not None]:
        noise = np.sqrt(np.mean(np.square(noises), 0) / np.median(np.concatenate(counts)))
    averaged = means[0] if len(means) == 1 else np.concatenate(means, -1)
    keywords = FrameTable.joined(rows).keywords()
    keywords |= {"repeat": None, "drift_ppm": np.concatenate(drifts) if drift.any() else None}
    return replace(
        repeats[0], data=averaged, noise=noise, processing=repeats[0].processing.for_other_frames(), **keywords
    )


def split_repeats(z: ZSpectra) -> list[ZSpectra]:
    """The first, second, ... pass through the offsets of one level. A pass may lack frames that were left out."""
    repeat = z.frame_table.repeat
    if np.ptp(repeat) == 0:
        return [z]
    ascending = np.argsort(z.offsets_ppm, kind="stable")
    return [z.frames(ascending[repeat[ascending] == number]) for number in np.unique(repeat)]
