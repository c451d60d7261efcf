"""B0, B1 and T1 maps on the scan's grid, from calibration scans."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.corrections.motion import correct_motion_jointly
from cestkit.data.account import Account, listed
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import Volume, same_grid
from cestkit.data.maps import Map
from cestkit.data.quantities import B0, B1, T1, T2
from cestkit.data.references import cite
from cestkit.data.series import OffsetImages, RecoverySeries, Series, ZSpectra
from cestkit.fitting.t1 import fit_t1
from cestkit.fitting.wasabi import fit_wasabi
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.inputs import Auxiliary, Given, resampled
from cestkit.pipeline.log import Log
from cestkit.segmentation.foreground import foreground

Calibration = TypeVar("Calibration", OffsetImages, RecoverySeries)
_ANCHOR_FRAMES = 8
_SCHUENKE = cite(
    "Schuenke P, et al. Simultaneous mapping of water shift and B1 (WASABI). Magn Reson Med 2017;77:571-580. "
    "doi 10.1002/mrm.26133."
)
_KIM = cite(
    "Kim M, et al. Water saturation shift referencing (WASSR) for chemical exchange saturation transfer (CEST) "
    "experiments. Magn Reson Med 2009;61:1441-1450. doi 10.1002/mrm.21873."
)


@dataclass(frozen=True, eq=False, repr=False)
class Fields(Brief):
    """(x, y, z) maps, None where unknown: ΔB0 in ppm, B1 over its nominal value, and T1 and T2 in seconds.

    `b0_after_ppm` is ΔB0 once more, at the end of the scan.
    """

    b0_ppm: np.ndarray | None = None
    b1_rel: np.ndarray | None = None
    t1_s: np.ndarray | None = None
    b0_after_ppm: np.ndarray | None = None
    t2_s: np.ndarray | None = None

    def over(self, weaker: "Fields") -> "Fields":
        """These maps, and those of `weaker` where these lack one."""
        return replace(weaker, **self._known)

    def within(self, mask: np.ndarray) -> "Fields":
        """With NaN outside the mask."""
        return self.each(lambda values: np.where(mask, values, np.nan))

    def each(self, change: Callable[[np.ndarray], np.ndarray | None]) -> "Fields":
        """With a function applied to each map, as to take some of its voxels."""
        return Fields(**{name: change(values) for name, values in self._known.items()})

    def beside(self, z: ZSpectra, mask: np.ndarray, before: ZSpectra | None) -> Spectra:
        """What an analysis is given: these spectra, with the maps that it may use."""
        return Spectra(z, mask, t1_s=self.t1_s, t2_s=self.t2_s, b1_rel=self.b1_rel, before=before)

    @property
    def _known(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    @property
    def maps(self) -> list[Map]:
        typed = ((B0, self.b0_ppm), (B1, self.b1_rel), (T1, self.t1_s), (T2, self.t2_s))
        return [Map(quantity, values) for quantity, values in typed if values is not None]


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """The scan that a calibration is for, its (x, y, z) mask, and whether calibrations are registered to it."""

    scan: OffsetImages
    mask: np.ndarray
    register: bool


def map_fields(given: Given, auxiliary: Auxiliary, target: Target, log: Log) -> Fields:
    """A given map wins over WASSR, and WASSR over WASABI."""
    found = Fields(given.b0_map, given.b1_map, given.t1_map, given.b0_map_after, given.t2_map)
    if auxiliary.wassr is not None:
        with log.step("WASSR"):
            found = found.over(log.keep(_from_wassr(auxiliary.wassr, target, found)))
    if auxiliary.wasabi is not None:
        with log.step("WASABI"):
            found = found.over(log.keep(_from_wasabi(auxiliary.wasabi, target, found)))
    if auxiliary.t1_series is not None:
        with log.step("T1 fit"):
            found = found.over(log.keep(_from_recovery(auxiliary.t1_series, target, found)))
    return found.within(target.mask)


def _from_wasabi(wasabi: OffsetImages, target: Target, stronger: Fields) -> tuple[Fields, Account]:
    """The methods credit it only with the maps that the `stronger` sources lack. So do those of the others."""
    wasabi, mask, notes = _prepared(wasabi, target)
    fit = fit_wasabi(replace(wasabi, larmor_mhz=wasabi.larmor_mhz or target.scan.larmor_mhz), mask=mask)
    if np.isnan(fit.residual[mask]).mean() > 0.5:
        raise UnsupportedError(
            "The WASABI model fits under half of the voxels: check `wasabi_offsets` and `wasabi_tp_s`."
        )
    b0, b1 = (resampled(Volume(values, wasabi.affine), target.scan, "wasabi") for values in (fit.b0_ppm, fit.b1_rel))
    residual = float(np.nanmedian(fit.residual))
    notes.append(f"The fit's median residual is {residual:.3f} of the peak signal.")
    used = [name for name, known in (("B0", stronger.b0_ppm), ("B1", stronger.b1_rel)) if known is None]
    methods = ""
    if used:
        methods = f"WASABI {_SCHUENKE} was used to map {listed(used)}."
    return Fields(b0_ppm=b0, b1_rel=b1), Account(notes=notes, facts={"residual": residual}, methods=methods)


def _from_wassr(wassr: OffsetImages, target: Target, stronger: Fields) -> tuple[Fields, Account]:
    wassr, mask, notes = _prepared(wassr, target)
    b0 = resampled(Volume(fit_water_line(wassr, mask=mask), wassr.affine), target.scan, "wassr")
    methods = ""
    if stronger.b0_ppm is None:
        methods = f"B0 was mapped with WASSR {_KIM}."
    return Fields(b0_ppm=b0), Account(notes=notes, methods=methods)


def _from_recovery(recovery: RecoverySeries, target: Target, stronger: Fields) -> tuple[Fields, Account]:
    recovery, mask, notes = _prepared(recovery, target)
    t1 = resampled(Volume(fit_t1(recovery, mask=mask), recovery.affine), target.scan, "t1_series")
    methods = ""
    if stronger.t1_s is None:
        methods = "T1 was mapped by an exponential fit to a recovery series."
    return Fields(t1_s=t1), Account(notes=notes, methods=methods)


def _prepared(calibration: Calibration, target: Target) -> tuple[Calibration, np.ndarray, list[str]]:
    """The calibration as it is fitted, the mask to fit it in, and notes."""
    notes = list(calibration.notes) if isinstance(calibration, OffsetImages) else []
    if not same_grid(calibration, target.scan):
        if isinstance(calibration, ZSpectra):
            return calibration, foreground(calibration), notes
        return calibration, foreground(_plain(calibration.data, None)), notes
    if not target.register or isinstance(calibration, ZSpectra) or np.iscomplexobj(calibration.data):
        return calibration, target.mask, notes
    # A few bright frames of the corrected scan stand for it, so that the calibration cannot disturb its poses.
    pair = [_plain(images, target.scan.affine) for images in (_brightest_frames(target.scan), calibration.data)]
    motion = correct_motion_jointly(pair)[1]
    if motion.corrected:
        notes.append(f"It was registered to the scan, by up to {motion.displacement.max():.2f} {motion.unit}.")
        calibration = replace(calibration, data=motion.series.data)
    return calibration, target.mask, notes


def _brightest_frames(scan: OffsetImages) -> np.ndarray:
    brightness = np.nan_to_num(abs(scan.data[::4, ::4])).mean((0, 1, 2), float)
    return abs(scan.data[..., np.argsort(-brightness)[:_ANCHOR_FRAMES]])


def _plain(images: np.ndarray, affine: np.ndarray | None) -> Series:
    """Images as a series for steps that do not look at the offsets."""
    return Series(images, np.zeros(images.shape[3]), affine)
