"""Repeated measurements: averaged, or taken apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cestkit.data.joint import join_frames
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import merge_repeats, repeat_labels


def average_repeats(*repeats: ZSpectra) -> ZSpectra:
    """One spectrum a voxel, offsets ascending: the mean of all frames, in any of the series, at each offset."""
    measured = np.concatenate([z.offsets_ppm for z in repeats])
    offsets, data = merge_repeats(measured, join_frames(repeats))
    noise = None
    if noises := [z.noise for z in repeats if z.noise is not None]:
        counts = np.bincount(repeat_labels(measured))
        noise = np.sqrt(np.mean(np.square(noises), 0) / np.median(counts))
    return replace(repeats[0], data=data, offsets_ppm=offsets, noise=noise)


def split_repeats(z: ZSpectra) -> Sequence[ZSpectra]:
    """The first, second, ... pass through the offsets, if every offset was measured equally often."""
    group = repeat_labels(z.offsets_ppm)
    counts = np.bincount(group)
    if counts.min() == 1 or counts.min() != counts.max():
        return [z]
    passes = np.argsort(group, kind="stable").reshape(len(counts), -1).T
    return [z.frames(frames) for frames in passes]
