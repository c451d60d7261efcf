"""The table of a scan's frames. Repeats are equal rows, and levels are the rows that share their saturation."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import PER_FRAME, Acquisition
from cestkit.data.errors import CestError
from cestkit.data.offsets import repeat_labels

_SATURATION = {"b1_ut": "b1-{:g}uT", "saturation_s": "tsat-{:g}s", "recovery_s": "trec-{:g}s"}
"""The columns that tell levels apart, and how each reads in a level's name."""
_DECIMALS = 3  # a protocol and a header round the same setting differently


@dataclass(frozen=True, eq=False, repr=False)
class FrameTable:
    """A row for each frame, in acquisition order. Each column is (frame,), and NaN where it is unknown.

    Attributes
    ----------
    offset_ppm : the saturation offset.
    b1_ut, saturation_s, recovery_s, time_s, repeat : as in `Acquisition`.
    is_m0 : whether the frame is unsaturated, and so no part of a spectrum.
    """

    offset_ppm: np.ndarray
    b1_ut: np.ndarray
    saturation_s: np.ndarray
    recovery_s: np.ndarray
    time_s: np.ndarray
    repeat: np.ndarray
    is_m0: np.ndarray

    @classmethod
    def of(cls, acquisition: Acquisition, offsets_ppm: np.ndarray, is_m0: np.ndarray) -> "FrameTable":
        """The table of frames with these offsets (frame,), of which those in `is_m0` (frame,) are unsaturated."""
        columns = {name: _column(name, getattr(acquisition, name), len(offsets_ppm)) for name in PER_FRAME}
        table = cls(offset_ppm=offsets_ppm, is_m0=is_m0, **columns)
        if acquisition.repeat is None:
            return replace(table, repeat=table.repeats_by_order())
        return replace(table, repeat=table.repeat.astype(int))

    @classmethod
    def joined(cls, tables: Sequence["FrameTable"]) -> "FrameTable":
        """The rows of several scans in turn, with each scan's repeats numbered after those of the scans before."""
        columns = {field.name: np.concatenate([getattr(one, field.name) for one in tables]) for field in fields(cls)}
        earlier_repeats = np.cumsum([0, *(one.repeat.max() + 1 for one in tables[:-1])])
        columns["repeat"] += np.repeat(earlier_repeats, [len(one) for one in tables])
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.offset_ppm)

    def __getitem__(self, rows: ArrayLike | slice) -> "FrameTable":
        return FrameTable(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def __repr__(self) -> str:
        counts = f"{self.is_m0.sum()} M0, {len(self.levels())} level(s), {len(np.unique(self.repeat))} repeat(s)"
        return f"<FrameTable of {len(self)} frames: {counts}>"

    def keywords(self) -> dict[str, Any]:
        """The offsets and the `PER_FRAME` keywords that give a scan these rows."""
        known = {name: getattr(self, name) for name in PER_FRAME if np.isfinite(getattr(self, name)).all()}
        if np.array_equal(self.repeat, self.repeats_by_order()):
            del known["repeat"]
        return {"offsets_ppm": self.offset_ppm} | dict.fromkeys(PER_FRAME) | known

    def levels(self) -> dict[str, np.ndarray]:
        """The indices of each level's saturated frames, weakest saturation first.

        A level's name, such as "b1-0.6uT", tells it from the others. So a lone level has none.
        """
        frames = np.flatnonzero(~self.is_m0)
        settings = {name: getattr(self, name)[frames].round(_DECIMALS) for name in _SATURATION}
        varying = [name for name, values in settings.items() if np.isfinite(values).all() and len(set(values)) > 1]
        if not varying:
            return {"": frames}
        distinct, labels = np.unique(np.column_stack([settings[name] for name in varying]), axis=0, return_inverse=True)
        levels = {}
        for label, values in enumerate(distinct):
            words = [_SATURATION[name].format(value) for name, value in zip(varying, values, strict=True)]
            levels["_".join(words)] = frames[labels.ravel() == label]
        return levels

    def repeats_by_order(self) -> np.ndarray:
        """(frame,): the pass through its level's offsets that each frame belongs to, if none is missing.

        A protocol may itself measure some offsets more often than others.
        """
        repeat = np.zeros(len(self), int)
        for frames in filter(len, self.levels().values()):
            labels = repeat_labels(self.offset_ppm[frames])
            counts = np.bincount(labels)
            passes = np.gcd.reduce(counts)
            for label, count in enumerate(counts):
                repeat[frames[labels == label]] = np.arange(count) // (count // passes)
        return repeat

    def spectral_order(self) -> np.ndarray:
        """All frames, level by level in the order of their offsets. M0 frames count to the first level."""
        level = np.zeros(len(self), int)
        for number, frames in enumerate(self.levels().values()):
            level[frames] = number
        return np.lexsort((self.offset_ppm, level))


def _column(name: str, value: float | np.ndarray | None, count: int) -> np.ndarray:
    if value is None:
        return np.full(count, np.nan)
    if np.ndim(value) and np.size(value) != count:
        raise CestError(f"There are {np.size(value)} values of {name} but {count} frames: give one, or one for each.")
    return np.broadcast_to(value, count).astype(float)
