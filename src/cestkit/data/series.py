"""Image series: raw signal, normalized Z-spectra, and recovery curves. Images are (x, y, z, frame)."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import Acquisition
from cestkit.data.brief import Brief
from cestkit.data.casorati import usable_voxels, valid_voxels
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.geometry import checked_affine, map_on
from cestkit.data.identity import Identity
from cestkit.data.layout import relaid
from cestkit.data.offsets import M0Choice, checked_offsets, m0_frames_by_offset, unsaturated
from cestkit.data.processing import Processing

_LONGEST_DELAY_S = 100


@dataclass(frozen=True, eq=False, repr=False)
class OffsetImages(Acquisition):
    """What `Series` and `ZSpectra` share.

    Attributes
    ----------
    data : (x, y, z, frame), float32 or complex64, in acquisition order. A 3-D array is taken as one slice.
    offsets_ppm : (frame,) saturation offsets.
    affine : (4, 4) from voxel indices to RAS+ mm, or None if unknown.
    noise : (x, y, z) standard deviation of one frame's noise before any denoising, in the units of `data`.
    denoised : whether a denoiser or a reconstruction has removed the noise, so that a run does not do it again.
    processing : what else an earlier command found out.
    notes : how the data was understood or changed, as sentences for the user.
    frame_table : a row for each frame, made from the offsets and the values of `Acquisition`.
    """

    data: np.ndarray
    offsets_ppm: np.ndarray
    affine: np.ndarray | None = None
    _: KW_ONLY
    noise: np.ndarray | None = None
    denoised: bool = False
    processing: Processing = field(default=Processing(), repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    frame_table: FrameTable = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "offsets_ppm", checked_offsets(self.offsets_ppm))
        object.__setattr__(self, "data", as_frames(self.data, len(self.offsets_ppm), "offsets"))
        object.__setattr__(self, "affine", checked_affine(self.affine))
        self._set_map("noise", self.noise)
        if self.processing.leftover.size and self.processing.leftover.shape[1] - len(self.offsets_ppm) not in (0, 1):
            raise CestError("The error that denoising left is stated for another number of frames than there are.")
        object.__setattr__(self, "frame_table", FrameTable.of(self, self.offsets_ppm, self._resolve_m0()))

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape (x, y, z)."""
        return self.data.shape[:3]

    @property
    def saturated(self) -> np.ndarray:
        """For each frame, whether it belongs to the spectrum and so is no M0."""
        return ~self.frame_table.is_m0

    @cached_property
    def valid(self) -> np.ndarray:
        """(x, y, z): the `valid_voxels`, which are looked for only once."""
        return valid_voxels(self.data)

    def usable(self, mask: ArrayLike | None = None) -> np.ndarray:
        """(x, y, z): the `valid` voxels of `mask`, of which there must be some."""
        return usable_voxels(self.data, mask, self.valid)

    def frames(self, chosen: ArrayLike) -> Self:
        """The scan at some of its frames, given as indices or as a boolean for each."""
        indices = np.arange(len(self.offsets_ppm))[np.asarray(chosen)]
        return replace(self, **self._at_frames(indices))

    def _at_frames(self, indices: np.ndarray) -> dict[str, Any]:
        corrupt = np.flatnonzero(np.isin(indices, self.processing.corrupt_frames))
        leftover = self.processing.leftover
        if leftover.size:
            m0_images = leftover.shape[1] - len(self.offsets_ppm)
            leftover = leftover[:, np.r_[:m0_images, m0_images + indices]]
        processing = replace(self.processing, corrupt_frames=tuple(corrupt.tolist()), leftover=leftover)
        return {"data": self.data[..., indices], "processing": processing} | self.frame_table[indices].keywords()

    def _resolve_m0(self) -> np.ndarray:
        return unsaturated(self.offsets_ppm, self.nucleus)

    def _set_map(self, name: str, given: ArrayLike | None) -> None:
        values = None if given is None else map_on(self.grid, given, f"map {name}").astype(np.float32, copy=False)
        object.__setattr__(self, name, values)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Series(OffsetImages):
    """Raw signal, M0 frames included.

    Attributes
    ----------
    data : (x, y, z, frame), real or complex, in acquisition order. A 3-D array is taken as one slice.
    offsets_ppm : (frame,) saturation offsets.
    m0 : separate unsaturated images, (x, y, z, 1) or one for each frame.
    m0_frames : indices, from 0, of the frames that the user or the protocol names as M0.
    m0_choice : where M0 comes from, or None if the series has none.

    The others are those of `OffsetImages` and `Acquisition`.

    Examples
    --------
    >>> own = ck.Series(scan.data, scan.offsets_ppm, larmor_mhz=298, b1_ut=0.6)
    """

    m0: np.ndarray | None = None
    m0_frames: tuple[int, ...] | None = None
    m0_choice: M0Choice | None = field(init=False, repr=False)

    def as_spectra(self, z: np.ndarray, *, noise: np.ndarray | None = None, notes: tuple[str, ...] = ()) -> "ZSpectra":
        """The `ZSpectra` of this series, from `z` (x, y, z, saturated frame), its `noise` and further `notes`."""
        acquisition = self.acquisition | self.frame_table[self.saturated].keywords()
        notes = (*self.notes, *notes)
        return ZSpectra(z, affine=self.affine, noise=noise, denoised=self.denoised, notes=notes, **acquisition)

    def _resolve_m0(self) -> np.ndarray:
        count = len(self.offsets_ppm)
        if self.m0_frames is not None:
            frames = tuple(sorted({int(frame) for frame in np.ravel(self.m0_frames)}))
            if not all(0 <= frame < count for frame in frames):
                raise CestError(f"`m0_frames` must lie between 0 and {count - 1}, not {list(frames)}.")
            object.__setattr__(self, "m0_frames", frames)
        if self.m0 is not None:
            object.__setattr__(self, "m0", _as_m0(self.m0, self.grid, count))
        object.__setattr__(self, "m0_choice", self._choose_m0())
        is_m0 = super()._resolve_m0()
        if self.m0_choice is not None:
            is_m0[list(self.m0_choice.frames)] = True
        return is_m0

    def _choose_m0(self) -> M0Choice | None:
        if self.m0 is not None:
            return M0Choice((), "a separate image" if self.m0.shape[3] == 1 else "a separate image for each offset")
        if self.m0_frames is None:
            return m0_frames_by_offset(self.offsets_ppm, self.nucleus)
        if not self.m0_frames:
            return None
        return M0Choice(self.m0_frames, "the frames named by the user or the protocol")

    def _at_frames(self, indices: np.ndarray) -> dict[str, Any]:
        """The M0 frames stay those that were chosen, even where the rules would now choose others."""
        parts = super()._at_frames(indices) | {"m0_frames": None}
        if self.m0 is not None:
            return parts | {"m0": self.m0 if self.m0.shape[3] == 1 else self.m0[..., indices]}
        kept = tuple(np.flatnonzero(np.isin(indices, _frames_of(self.m0_choice))).tolist())
        by_rule = _frames_of(m0_frames_by_offset(self.offsets_ppm[indices], self.nucleus))
        if self.m0_frames is not None or kept != by_rule:
            parts["m0_frames"] = kept
        return parts


def _frames_of(choice: M0Choice | None) -> tuple[int, ...]:
    return () if choice is None else choice.frames


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ZSpectra(OffsetImages):
    """Signal divided by M0, without M0 frames.

    Attributes
    ----------
    data : (x, y, z, frame), as fractions of M0. A 3-D array is taken as one slice.
    offsets_ppm : (frame,) saturation offsets.
    b0_ppm : (x, y, z) pending B0 shift: where water sits on `offsets_ppm` in each voxel. Fits and contrasts apply it.
    drift_ppm : (frame,) what adds to that shift in each frame, as the field drifts or the frequency is set anew.
    applied_ppm : (x, y, z) the shift that they were resampled by, which tells where Z is no longer measured.

    The others are those of `OffsetImages` and `Acquisition`.

    Examples
    --------
    >>> own = ck.ZSpectra(z.data, z.offsets_ppm, larmor_mhz=298, b1_ut=0.6)
    """

    b0_ppm: np.ndarray | None = None
    drift_ppm: np.ndarray | None = None
    applied_ppm: np.ndarray | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.iscomplexobj(self.data):
            raise CestError("Z-spectra must be real: give complex data as a Series.")
        self._set_map("b0_ppm", self.b0_ppm)

    @property
    def true_offsets_ppm(self) -> np.ndarray:
        """(frame,): the offsets less their drift. In every frame, water sits at `b0_ppm` on these."""
        return self.offsets_ppm if self.drift_ppm is None else self.offsets_ppm - self.drift_ppm

    def with_shift(self, b0_ppm: ArrayLike | None, drift_ppm: np.ndarray | None = None) -> Self:
        """With another pending shift (x, y, z) and drift (frame,) in ppm. What is known of their data is kept."""
        shifted = copy(self)
        shifted._set_map("b0_ppm", b0_ppm)
        object.__setattr__(shifted, "drift_ppm", drift_ppm)
        return shifted

    def _at_frames(self, indices: np.ndarray) -> dict[str, Any]:
        return super()._at_frames(indices) | {"drift_ppm": None if self.drift_ppm is None else self.drift_ppm[indices]}

    def levels(self) -> dict[str, Self]:
        """The spectra of each level of saturation, by the names of `FrameTable.levels`."""
        levels = self.frame_table.levels()
        if len(levels) == 1 and self.saturated.all():
            return {"": self}
        return {name: self.frames(frames) for name, frames in levels.items()}


@dataclass(frozen=True, eq=False, repr=False)
class RecoverySeries(Brief):
    """Images taken at several delays after a saturation or an inversion.

    Attributes
    ----------
    data : (x, y, z, frame). A 3-D array is taken as one slice.
    delays_s : (frame,) in seconds.
    affine : (4, 4) from voxel indices to RAS+ mm, or None if unknown.
    identity : whose scan it is, as far as its files tell.

    Examples
    --------
    >>> recovery = ck.RecoverySeries(np.ones((8, 8, 1, 4)), delays_s=[0.1, 0.5, 2, 6])
    """

    data: np.ndarray
    delays_s: np.ndarray
    affine: np.ndarray | None = None
    identity: Identity = field(default=Identity(), repr=False)

    def __post_init__(self) -> None:
        delays = np.asarray(self.delays_s, float).ravel()
        if not (np.isfinite(delays).all() and (delays >= 0).all() and 0 < delays.max(initial=0) <= _LONGEST_DELAY_S):
            raise CestError(f"The delays must lie between 0 and {_LONGEST_DELAY_S}: give `t1_delays_s` in seconds.")
        object.__setattr__(self, "delays_s", delays)
        object.__setattr__(self, "data", as_frames(self.data, len(delays), "delays"))
        object.__setattr__(self, "affine", checked_affine(self.affine))


Images = TypeVar("Images", bound=OffsetImages)
"""For steps that return the type that they were given."""


def as_real(values: np.ndarray) -> np.ndarray:
    """Complex values by their magnitude. Real ones keep their sign, and are not copied."""
    return abs(values) if np.iscomplexobj(values) else values


def require_normalized(z: object, step: str) -> None:
    """Refuse raw signal where spectra are needed."""
    if not isinstance(z, ZSpectra):
        raise CestError(f"{step} needs ZSpectra, not {type(z).__name__}: call normalize first.")


def require_spectra(z: ZSpectra, step: str) -> None:
    """`require_normalized`, and refuse several levels of saturation too."""
    require_normalized(z, step)
    if len(levels := z.frame_table.levels()) > 1:
        raise CestError(f"{step} needs one level of saturation, not {len(levels)}: take them from z.levels().")


def as_frames(values: ArrayLike, count: int, what: str) -> np.ndarray:
    """An array as (x, y, z, frame) in single precision, with `count` frames."""
    array = _single_precision(values)
    if array.ndim not in (3, 4) or not array.size:
        raise CestError(f"The images must have the shape (x, y, frame) or (x, y, z, frame), not {array.shape}.")
    if array.shape[-1] != count:
        raise CestError(f"There are {count} {what} but {array.shape[-1]} frames (the images are {array.shape}).")
    return array if array.ndim == 4 else array[:, :, None]


def _as_m0(values: ArrayLike, grid: tuple[int, ...], count: int) -> np.ndarray:
    m0 = _single_precision(values)
    spatial = (grid, grid[:2]) if grid[2] == 1 else (grid,)
    if not any(m0.shape in (shape, (*shape, 1), (*shape, count)) for shape in spatial):
        raise CestError(
            f"M0 has the shape {m0.shape}, but must be one image of {grid} or one for each of the {count} frames."
        )
    return m0.reshape(*grid, -1)


def _single_precision(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "buifc":
        raise CestError(f"The images must hold numbers, not {array.dtype}.")
    with np.errstate(over="ignore"):  # a value too large for float32 becomes infinite, and its voxel is left out
        return relaid(array, np.complex64 if array.dtype.kind == "c" else np.float32)
