"""Image series: raw signal, normalized Z-spectra, and recovery curves. Images are (x, y, z, frame)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.acquisition import Acquisition
from cestkit.data.errors import CestError
from cestkit.data.geometry import as_map, checked_affine
from cestkit.data.layout import relaid
from cestkit.data.offsets import UNSATURATED_PPM, M0Choice, checked_offsets, m0_frames_by_offset


@dataclass(frozen=True, eq=False)
class OffsetImages(Acquisition):
    """What `Series` and `ZSpectra` share.

    Attributes
    ----------
    data : (x, y, z, frame), float32 or complex64, in acquisition order. A 3-D array is taken as one slice.
    offsets_ppm : (frame,) saturation offsets.
    affine : (4, 4) from voxel indices to RAS+ mm, or None if unknown.
    noise : (x, y, z) standard deviation of one frame's noise before any denoising, in the units of `data`.
    notes : how the data was understood or changed, as sentences for the user.
    """

    data: np.ndarray
    offsets_ppm: np.ndarray
    affine: np.ndarray | None = None
    _: KW_ONLY
    noise: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "offsets_ppm", checked_offsets(self.offsets_ppm, self.nucleus))
        object.__setattr__(self, "data", as_frames(self.data, len(self.offsets_ppm), "offsets"))
        object.__setattr__(self, "affine", checked_affine(self.affine))
        self._check_map("noise")

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape (x, y, z)."""
        return self.data.shape[:3]

    @property
    def saturated(self) -> np.ndarray:
        """For each frame, whether it belongs to the spectrum and so is no M0."""
        return (abs(self.offsets_ppm) < UNSATURATED_PPM) | (self.nucleus != "1H")

    def _check_map(self, name: str) -> None:
        if getattr(self, name) is not None:
            values = as_map(getattr(self, name)).astype(np.float32, copy=False)
            if values.shape != self.grid:
                raise CestError(f"{name} has the shape {values.shape}, but the images have {self.grid}.")
            object.__setattr__(self, name, values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(OffsetImages):
    """Raw signal, M0 frames included.

    Attributes
    ----------
    m0 : separate unsaturated images, (x, y, z, 1) or one for each frame.
    m0_frames : indices, from 0, of the frames that the user or the protocol names as M0.
    """

    m0: np.ndarray | None = None
    m0_frames: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        count = len(self.offsets_ppm)
        if self.m0 is not None:
            object.__setattr__(self, "m0", _as_m0(self.m0, self.grid, count))
        if self.m0_frames is not None:
            frames = tuple(sorted({int(frame) for frame in np.ravel(self.m0_frames)}))
            if not frames or frames[0] < 0 or frames[-1] >= count:
                raise CestError(f"--m0-frames must lie between 0 and {count - 1}, not {list(frames)}.")
            object.__setattr__(self, "m0_frames", frames)

    @property
    def m0_choice(self) -> M0Choice | None:
        """Where M0 comes from, or None if the series has none."""
        if self.m0 is not None:
            return M0Choice((), "a separate image" if self.m0.shape[3] == 1 else "a separate image for each offset")
        if self.m0_frames is not None:
            return M0Choice(self.m0_frames, "the frames named by the user or the protocol")
        return m0_frames_by_offset(self.offsets_ppm, self.nucleus)

    @property
    def saturated(self) -> np.ndarray:
        choice = self.m0_choice
        return super().saturated & ~np.isin(np.arange(len(self.offsets_ppm)), choice.frames if choice else ())


@dataclass(frozen=True, eq=False, kw_only=True)
class ZSpectra(OffsetImages):
    """Signal divided by M0, without M0 frames.

    Attributes
    ----------
    b0_ppm : (x, y, z) pending B0 shift: where water sits on `offsets_ppm` in each voxel. Fits and contrasts apply it.
    """

    b0_ppm: np.ndarray | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.iscomplexobj(self.data):
            raise CestError("Z-spectra must be real: give complex data as a Series.")
        self._check_map("b0_ppm")

    def frames(self, chosen: np.ndarray) -> "ZSpectra":
        """The spectra at some of their frames, given as indices or as a boolean for each."""
        return replace(self, data=self.data[..., chosen], offsets_ppm=self.offsets_ppm[chosen])


@dataclass(frozen=True, eq=False)
class RecoverySeries:
    """Images (x, y, z, frame) taken `delays_s` after a saturation or an inversion."""

    data: np.ndarray
    delays_s: np.ndarray
    affine: np.ndarray | None = None

    def __post_init__(self) -> None:
        delays = np.asarray(self.delays_s, float).ravel()
        if not (np.isfinite(delays).all() and (delays >= 0).all() and 0 < delays.max(initial=0) <= 100):
            raise CestError("The recovery delays must lie between 0 and 100: give --t1-delays-s in seconds.")
        object.__setattr__(self, "delays_s", delays)
        object.__setattr__(self, "data", as_frames(self.data, len(delays), "delays"))
        object.__setattr__(self, "affine", checked_affine(self.affine))


Images = TypeVar("Images", bound=OffsetImages)
"""For steps that return the type that they were given."""


def as_real(values: np.ndarray) -> np.ndarray:
    """Complex values by their magnitude. Real ones keep their sign, and are not copied."""
    return abs(values) if np.iscomplexobj(values) else values


def require_spectra(z: object, step: str) -> None:
    """Refuse raw signal where Z-spectra are needed."""
    if not isinstance(z, ZSpectra):
        raise CestError(f"{step} needs ZSpectra, not {type(z).__name__}: call normalize first.")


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
