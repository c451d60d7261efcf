"""B0, B1 and T1 maps on the scan's grid, from given maps or from calibration scans."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from cestkit.corrections.motion import correct_motion_jointly
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import Volume, same_grid
from cestkit.data.series import OffsetImages, RecoverySeries, Series, ZSpectra
from cestkit.fitting.recovery import fit_t1
from cestkit.fitting.wasabi import fit_wasabi
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.extras import Extras, resampled
from cestkit.pipeline.log import Log, Step
from cestkit.pipeline.results import Results
from cestkit.segmentation.foreground import foreground

Calibration = TypeVar("Calibration", OffsetImages, RecoverySeries)
_ANCHOR_FRAMES = 8


def field_maps(
    scan: OffsetImages, extras: Extras, given: dict[str, np.ndarray], results: Results, log: Log
) -> dict[str, np.ndarray]:
    """Whichever of "b0", "b1" and "t1" there are. A given map wins over WASSR, and WASSR over WASABI."""
    maps = {}

    def prepared(calibration: Calibration, step: Step) -> tuple[Calibration, np.ndarray]:
        step.note(*getattr(calibration, "notes", ()))
        if not same_grid(calibration, scan):
            return calibration, foreground(
                calibration if isinstance(calibration, ZSpectra) else _plain(calibration.data, None)
            )
        return _aligned(calibration, scan, step) if results.motion else calibration, np.asarray(results.mask)

    def keep(name: str, values: np.ndarray, affine: np.ndarray | None, option: str) -> None:
        maps[name] = resampled(Volume(values, affine), scan, option)

    if extras.wasabi is not None:
        with log.step("WASABI", required=True) as step:
            wasabi, mask = prepared(extras.wasabi, step)
            fit = fit_wasabi(replace(wasabi, larmor_mhz=wasabi.larmor_mhz or scan.larmor_mhz), mask=mask)
            if np.isnan(fit.residual[mask]).mean() > 0.5:
                raise UnsupportedError(
                    "The WASABI model fits under half of the voxels: check --wasabi-offsets and --wasabi-tp-s."
                )
            keep("b0", fit.b0_ppm, wasabi.affine, "wasabi")
            keep("b1", fit.b1_rel, wasabi.affine, "wasabi")
            step.facts["residual"] = float(np.nanmedian(fit.residual))
            step.note(f"The fit's median residual is {step.facts['residual']:.3f} of the peak signal.")
    if extras.wassr is not None:
        with log.step("WASSR", required=True) as step:
            wassr, mask = prepared(extras.wassr, step)
            keep("b0", fit_water_line(wassr, mask=mask), wassr.affine, "wassr")
    if extras.t1_series is not None:
        with log.step("T1 fit", required=True) as step:
            recovery, mask = prepared(extras.t1_series, step)
            keep("t1", fit_t1(recovery, mask=mask), recovery.affine, "t1_series")
    maps |= {name: given[f"{name}_map"] for name in ("b0", "b1", "t1") if f"{name}_map" in given}
    return {name: np.where(np.asarray(results.mask), values, np.nan) for name, values in maps.items()}


def _plain(images: np.ndarray, affine: np.ndarray | None) -> Series:
    """Images as a series for steps that do not look at the offsets."""
    return Series(images, np.zeros(images.shape[3]), affine)


def _aligned(calibration: Calibration, scan: OffsetImages, step: Step) -> Calibration:
    """Registered to a few bright frames of the corrected scan, whose own poses it then cannot disturb."""
    if isinstance(calibration, ZSpectra) or np.iscomplexobj(calibration.data):
        return calibration
    brightest = np.argsort(-np.nan_to_num(abs(scan.data[::4, ::4])).mean((0, 1, 2), float))[:_ANCHOR_FRAMES]
    pair = [_plain(images, scan.affine) for images in (abs(scan.data[..., brightest]), calibration.data)]
    motion = correct_motion_jointly(pair)[1]
    if not motion.corrected:
        return calibration
    step.note(f"It was registered to the scan, by up to {motion.displacement.max():.2f} {motion.unit}.")
    return replace(calibration, data=motion.series.data)
