"""The verdicts on the spectra themselves. They name faults of the scan, from which other verdicts merely follow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cestkit.contrasts.faults import Shape, is_unsaturated, left_in_dip, likeliest_order, noise_of, with_fat
from cestkit.data.account import Account, Verdict, worst_by_topic
from cestkit.data.casorati import some_rows
from cestkit.data.series import ZSpectra
from cestkit.fitting.support import water_dip_problem
from cestkit.numerics.interpolate import merge_repeats
from cestkit.pipeline.steps.mask import Mask

SPECTRUM_CHECK = "spectrum check"
SATURATION, OFFSETS, FAT = "Saturation", "Offsets", "Fat"
_ROWS = 2000
_NOISE_LIMITS = (0.02, 0.05)
_FAR_PPM, _FAR_LIMITS = 75, (0.15, 0.3)
_FAT_SHARE_LIMITS = (0.05, 0.3)
_LEFT_LIMITS = (0.1, 0.3)
_RAYLEIGH_MEAN = np.sqrt(np.pi / 2)
_OFF_CENTER_PPM = 0.8
_NOE_PPM, _LEAST_MIRRORED, _LOW_POWER_Z = 3.5, 0.015, 0.65
"""At low power, which leaves Z this high, a brain's NOE outweighs its amide."""


def faulty_levels(groups: Mapping[str, Sequence[ZSpectra]], mask: Mask) -> tuple[set[str], Account]:
    """The levels with a series that was never saturated or is mislabeled. The frames are in acquisition order."""
    faulty, verdicts = set(), []
    for name, parts in groups.items():
        for number, z in enumerate(parts, 1):
            found = [_in_level(verdict, name) for verdict in _of_series(z, mask)]
            if len(parts) > 1:
                found = [replace(verdict, figure=f"{verdict.figure}, in input {number}") for verdict in found]
            if any(verdict.grade == "poor" for verdict in found):
                faulty.add(name)
            verdicts += found
    return faulty, Account(verdicts=worst_by_topic(verdicts))


def judged_level(
    name: str, measured: ZSpectra, z: ZSpectra, mask: Mask, repeats: int, shows_noise: bool
) -> tuple[None, Account]:
    """The verdicts on a level's mean spectra, before and after denoising, with ascending offsets.

    Parameters
    ----------
    repeats : how many measurements the typical offset has.
    shows_noise : False after a reconstruction that has removed some noise without saying how much.
    """
    voxels = mask.voxels & z.sound
    if z.nucleus != "1H" or not voxels.any():
        return None, Account()
    rows, noise = some_rows(z.data, voxels, _ROWS), _noise(measured, z, voxels)
    verdicts = list(_m0_scale(z.offsets_ppm, rows))
    if noise and shows_noise:
        verdicts.insert(0, _snr(noise, repeats))
    if _spans_dip(z.offsets_ppm):
        verdicts += _signal_in_dip(z, rows, noise, mask)
    return None, Account(verdicts=[_in_level(verdict, name) for verdict in verdicts])


def _in_level(verdict: Verdict, name: str) -> Verdict:
    return replace(verdict, figure=f"{verdict.figure}, at {name}") if name else verdict


def _spans_dip(offsets_ppm: np.ndarray) -> bool:
    return water_dip_problem(offsets_ppm) is None and offsets_ppm.min() < 0 < offsets_ppm.max()


def _of_series(z: ZSpectra, mask: Mask) -> Iterator[Verdict]:
    voxels = mask.voxels & z.sound
    if z.nucleus != "1H" or not voxels.any():
        return
    rows, has_dip = some_rows(z.data, voxels, _ROWS), water_dip_problem(z.offsets_ppm) is None
    if is_unsaturated(z.offsets_ppm, rows, has_dip=has_dip):
        advice = "The saturation most likely never played. Check that it is on in the protocol, and its power."
        yield Verdict.fault(SATURATION, "poor", f"none: Z is {np.median(rows):.2f} at every offset", advice)
    elif has_dip:
        yield _offsets(z, rows, mask.outline.is_brain)


def _offsets(z: ZSpectra, rows: np.ndarray, is_brain: bool) -> Verdict:
    first_pass = z.frame_table.repeat == z.frame_table.repeat.min()
    offsets, spectrum = z.offsets_ppm[first_pass], np.median(rows[:, first_pass], 0)
    if water_dip_problem(offsets):  # this pass lacks the dip that the others have
        offsets, spectrum = z.offsets_ppm, np.median(rows, 0)
    error = float(np.median(rows.std(0)) / np.sqrt(len(rows)))
    shape = Shape.of(offsets, spectrum, error)
    figure = "the spectrum jumps up and down" if shape.is_jagged else f"the deepest dip is at {shape.dip_ppm:+.2f} ppm"
    if shape.is_jagged or abs(shape.dip_ppm) > _OFF_CENTER_PPM:
        if order := likeliest_order(offsets, spectrum, error):
            advice = f"The offsets are most likely in the wrong order: the frames fit them {order}. Correct `offsets`."
            return Verdict.fault(OFFSETS, "poor", figure, advice)
        if not (shape.is_water or shape.is_fat):
            advice = "The offsets most likely are in the wrong order, or are another scan's. Check `offsets`."
            return Verdict.fault(OFFSETS, "poor", figure, advice)
    if is_brain and _is_mirrored(offsets, spectrum):
        advice = "The offsets are most likely in the opposite order, or of the opposite sign. Check `offsets`."
        return Verdict.fault(OFFSETS, "check", "the NOE of this brain lies at positive offsets", advice)
    return Verdict.of(OFFSETS, 0, (1, 1), figure, "")


def _is_mirrored(offsets_ppm: np.ndarray, spectrum: np.ndarray) -> bool:
    ascending = merge_repeats(offsets_ppm, spectrum)
    upfield, downfield = np.interp([-_NOE_PPM, _NOE_PPM], *ascending, left=np.nan, right=np.nan)
    return bool(upfield > _LOW_POWER_Z and upfield - downfield > _LEAST_MIRRORED)


def _noise(measured: ZSpectra, z: ZSpectra, voxels: np.ndarray) -> float:
    """In Z, or 0 if it is unknown. The denoiser's map may stand for several levels, so each is measured too."""
    estimates = [0.0]
    if z.noise is not None and np.isfinite(z.noise[voxels]).any():
        estimates.append(float(np.nanmedian(z.noise[voxels])))
    if not measured.denoised:
        estimates.append(noise_of(some_rows(measured.data, voxels & measured.sound, _ROWS)) or 0.0)
    return max(estimates)


def _snr(noise: float, repeats: int) -> Verdict:
    snr = 1 / max(noise, 1e-6)
    figure, remedy = f"{snr:.0f} in M0, before denoising", "repeats"
    if repeats > 1:
        figure = f"{snr:.0f} in M0 for the mean of {repeats} repeats ({snr / np.sqrt(repeats):.0f} in each)"
        figure, remedy = f"{figure}, before denoising", "more repeats"
    advice = f"Effects of a few percent need more: use larger voxels or {remedy}, and compare regions, not voxels."
    return Verdict.of("SNR", noise, _NOISE_LIMITS, figure, advice)


def _m0_scale(offsets_ppm: np.ndarray, rows: np.ndarray) -> Iterator[Verdict]:
    """Far from water, saturation does next to nothing, so Z there shows whether M0 has the scan's scale."""
    far = abs(offsets_ppm) >= _FAR_PPM
    if far.any():
        typical = float(np.median(rows[:, far]))
        advice = "Unless the power is very high, M0 has another scale than the scan, and so has every contrast."
        yield Verdict.of("M0 scale", abs(1 - typical), _FAR_LIMITS, f"Z is {typical:.2f} far from water", advice)


def _signal_in_dip(z: ZSpectra, rows: np.ndarray, noise: float, mask: Mask) -> Iterator[Verdict]:
    is_fat = with_fat(z.offsets_ppm, rows, noise)
    if is_fat is not None:
        advice = "Fat is not saturated at water, mimics NOE and lowers MTRasym. Suppress it in the readout."
        yield Verdict.of(FAT, float(is_fat.mean()), _FAT_SHARE_LIMITS, f"in {is_fat.mean():.0%} of voxels", advice)
        if is_fat.mean() > 0.5:
            return
        rows = rows[~is_fat]
    left = float(np.median(left_in_dip(z.offsets_ppm, rows)))
    if not z.denoised:  # a noisy voxel's lowest sample is too low, while B0 makes the typical spectrum's too high
        left = min(left + noise, max(left, float(np.median(rows, 0).min())))
    if max(_RAYLEIGH_MEAN * noise, _background(mask)) > left / 2:
        advice = "This is the noise floor of magnitude images. It flattens the dip and biases fits: raise the SNR."
    elif is_fat is None:
        advice = "Fat, or saturation that is short or fades before the readout, leaves it. Each lowers the contrasts."
    else:
        advice = "The saturation is short or weak, or fades before the readout. That lowers the contrasts too."
    yield Verdict.of("Water dip", left, _LEFT_LIMITS, f"Z is {left:.2f} at its bottom", advice)


def _background(mask: Mask) -> float:
    """The signal where there is no object, as a share of the object's; 0 if the images show no such place."""
    image = mask.outline.anatomy
    outside = image[~mask.outline.voxels & (image > 0)]
    if not mask.outline.was_found or not len(outside):
        return 0.0
    return float(np.percentile(outside, 25) / np.median(image[mask.voxels]))
