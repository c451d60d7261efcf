"""The verdicts on the spectra themselves. They name faults of the scan, from which other verdicts merely follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cestkit.contrasts.fat import FAT_PPM, FAT_REACH_PPM, can_show_fat
from cestkit.contrasts.sampling import bottom_of_dip
from cestkit.data.account import Account, Verdict, worst_by_topic
from cestkit.data.casorati import some_rows
from cestkit.data.coverage import DIP_RANGE_PPM, water_dip_problem
from cestkit.data.series import ZSpectra
from cestkit.numerics.robust import noise_in
from cestkit.pipeline.level import LevelSpectra
from cestkit.pipeline.quality.offset_order import LEAST_DEPTH, Shape, error_of_median, is_mirrored, likeliest_order
from cestkit.pipeline.steps.levels import Groups
from cestkit.pipeline.steps.mask import Mask

SPECTRUM_CHECK = "spectrum check"
SATURATION, OFFSETS, SNR, M0_SCALE = "Saturation", "Offsets", "SNR", "M0 scale"
FAT, WATER_DIP, BRAIN = "Fat", "Water dip", "Brain"
_ROWS = 2000
_NOISE_LIMITS = (0.02, 0.05)
_XENON_NOISE_LIMITS = (0.4, 0.8)
"""Xenon's effects are tens of percent, which denoising recovers at the SNR of 3 that Döpfert et al. worked with."""
_FAR_PPM, _FAR_LIMITS = 75, (0.15, 0.3)
_XENON_TOP_LIMITS, _FEWEST_FOR_TOP = (0.3, np.inf), 8
_LEFT_LIMITS = (0.1, 0.3)
_RAYLEIGH_MEAN = np.sqrt(np.pi / 2)
_OFF_CENTER_PPM = 0.8
_MOST_Z_OF_TISSUE = (1, 2), (0.95, 0.88)
"""B1 in µT, and the highest Z that tissue can have there at the NOE offset, even after a short saturation."""
_JUMPS = "the spectrum jumps up and down"
_WRONG_ORDER = "The offsets are most likely in the wrong order, or belong to another scan. Check the list of offsets."
_LEAST_SATURATION = 0.02


@dataclass(frozen=True, eq=False)
class Subject:
    """What is judged: the (x, y, z) `voxels` of an image, or the rows of a table.

    Attributes
    ----------
    background : the signal where there is no object, as a share of the object's; 0 if no such place is known.
    """

    voxels: np.ndarray
    is_brain: bool = False
    background: float = 0.0

    @classmethod
    def of(cls, mask: Mask) -> "Subject":
        image, background = mask.outline.anatomy, 0.0
        outside = image[~mask.outline.voxels & (image > 0)]
        if mask.outline.was_found and len(outside):
            background = float(np.percentile(outside, 25) / np.median(image[mask.voxels]))
        return cls(mask.voxels, mask.outline.is_brain, background)


def faulty_levels(groups: Groups, subject: Subject) -> tuple[set[str], Account]:
    """The levels with a series that was never saturated or is mislabeled. The frames are in acquisition order."""
    faulty, verdicts = set(), []
    for name, parts in groups.items():
        for number, z in enumerate(parts, 1):
            found = [in_level(verdict, name) for verdict in _of_series(z, subject)]
            if len(parts) > 1:
                found = [replace(verdict, figure=f"{verdict.figure}, in input {number}") for verdict in found]
            if any(verdict.grade == "poor" for verdict in found):
                faulty.add(name)
            verdicts += found
    return faulty, Account(verdicts=worst_by_topic(verdicts))


def judged_level(level: LevelSpectra, subject: Subject, repeats: int, hidden_noise: float = 0.0) -> Account:
    """The verdicts on a level's mean spectra, before and after denoising, with ascending offsets.

    Parameters
    ----------
    repeats : how many measurements the typical offset has.
    hidden_noise : in Z, that of k-space whose reconstruction has smoothed it, so that the spectra do not show it.
    """
    z = level.z
    voxels = subject.voxels & z.valid
    if not voxels.any():
        return Account()
    rows, noise = some_rows(z.data, voxels, _ROWS), _noise(level.measured, z, voxels)
    verdicts = []
    if acquired := hidden_noise / np.sqrt(repeats) or noise:
        verdicts.append(_snr(float(acquired), repeats, z.nucleus))
    if z.nucleus != "1H":
        verdicts += _xenon_m0_scale(rows)
    else:
        verdicts += _m0_scale(z.offsets_ppm, rows)
        if subject.is_brain:
            verdicts += _not_a_brain(z, rows)
        if not water_dip_problem(z.offsets_ppm) and z.offsets_ppm.min() < 0 < z.offsets_ppm.max():
            verdicts += _signal_in_dip(z, rows, noise, subject)
    return Account(verdicts=[in_level(verdict, level.name) for verdict in verdicts])


def in_level(verdict: Verdict, name: str) -> Verdict:
    """With the level's name in its figure, if the level has one."""
    if not name:
        return verdict
    return replace(verdict, figure=f"{verdict.figure}, at {name}")


def _of_series(z: ZSpectra, subject: Subject) -> Iterator[Verdict]:
    voxels = subject.voxels & z.valid
    if not voxels.any():
        return
    rows = some_rows(z.data, voxels, _ROWS)
    has_dip = z.nucleus == "1H" and not water_dip_problem(z.offsets_ppm)
    if is_unsaturated(z.offsets_ppm, rows, has_dip=has_dip):
        figure = f"none: Z is {np.median(rows):.2f} at every offset"
        if z.nucleus == "1H":
            advice = (
                "Most likely no saturation was applied. Check that it is switched on in the protocol, and check "
                "its power."
            )
            yield Verdict.fault(SATURATION, "poor", figure, advice)
        else:  # the right maps of a sample without an agent are zero
            yield Verdict.fault(
                SATURATION, "check", figure, "Either no saturation was applied, or no agent resonates at these offsets."
            )
    elif has_dip:
        yield _offsets(z, rows, subject.is_brain)
    elif z.nucleus != "1H":
        if Shape.of(z.offsets_ppm, np.median(rows, 0), error_of_median(z.offsets_ppm, rows)).is_jagged:
            yield Verdict.fault(OFFSETS, "poor", _JUMPS, _WRONG_ORDER)
        else:
            yield _in_order("the spectrum is smooth")


def _offsets(z: ZSpectra, rows: np.ndarray, is_brain: bool) -> Verdict:
    offsets, first_pass = z.offsets_ppm, z.frame_table.repeat == z.frame_table.repeat.min()
    if not water_dip_problem(offsets[first_pass]):  # or else this pass lacks the dip that the others have
        offsets, rows = offsets[first_pass], rows[:, first_pass]
    spectrum, error = np.median(rows, 0), error_of_median(offsets, rows)
    shape = Shape.of(offsets, spectrum, error)
    figure = f"the deepest dip is at {shape.dip_ppm:+.2f} ppm"
    if shape.is_jagged:
        figure = _JUMPS
    if shape.is_jagged or abs(shape.dip_ppm) > _OFF_CENTER_PPM:
        if order := likeliest_order(offsets, spectrum, error):
            advice = (
                f"The offsets are most likely in the wrong order: the frames fit them {order}. Correct the list of "
                "offsets."
            )
            return Verdict.fault(OFFSETS, "poor", figure, advice)
        if not (shape.is_water or shape.is_fat):
            return Verdict.fault(OFFSETS, "poor", figure, _WRONG_ORDER)
    if is_brain and is_mirrored(offsets, spectrum):
        advice = (
            "The offsets are most likely in the opposite order, or of the opposite sign. Check the list of offsets."
        )
        return Verdict.fault(OFFSETS, "check", "the NOE of this brain lies at positive offsets", advice)
    return _in_order(figure)


def _in_order(figure: str) -> Verdict:
    """The good verdict on the offsets, which has no size."""
    return Verdict.of(OFFSETS, 0, (1, 1), figure, advice="")


def _noise(measured: ZSpectra, z: ZSpectra, voxels: np.ndarray) -> float:
    """In Z, or 0 if it is unknown. The denoiser's map may stand for several levels, so each is measured too."""
    estimates = [0.0]
    if z.noise is not None and np.isfinite(z.noise[voxels]).any():
        estimates.append(float(np.nanmedian(z.noise[voxels])))
    if not measured.denoised:
        estimates.append(noise_of(some_rows(measured.data, voxels & measured.valid, _ROWS)) or 0.0)
    return max(estimates)


def _snr(noise: float, repeats: int, nucleus: str) -> Verdict:
    snr = 1 / max(noise, 1e-6)
    figure, remedy = f"{snr:.0f} in M0", "repeats"
    if repeats > 1:
        figure += f" for the mean of {repeats} repeats ({snr / np.sqrt(repeats):.0f} in each)"
        remedy = "more repeats"
    limits, effects = _NOISE_LIMITS, "Effects of a few percent"
    if nucleus != "1H":
        limits, effects = _XENON_NOISE_LIMITS, "Even strong effects"
    advice = (
        f"{effects} need a higher SNR. Use larger voxels or {remedy}, and compare the means of regions rather than "
        "single voxels."
    )
    return Verdict.of(SNR, noise, limits, f"{figure}, before denoising", advice)


def _m0_scale(offsets_ppm: np.ndarray, rows: np.ndarray) -> Iterator[Verdict]:
    """Far from water, saturation does next to nothing, so Z there shows whether M0 has the scan's scale."""
    far = abs(offsets_ppm) >= _FAR_PPM
    if far.any():
        typical = float(np.median(rows[:, far]))
        advice = (
            "Z should be near 1 there, unless the power is very high. M0 seems to be scaled differently from the "
            "scan, which scales every contrast too."
        )
        yield Verdict.of(M0_SCALE, abs(1 - typical), _FAR_LIMITS, f"Z is {typical:.2f} far from water", advice)


def _not_a_brain(z: ZSpectra, rows: np.ndarray) -> Iterator[Verdict]:
    """A phantom may have a head's size and shape, but tissue has NOE and MT at any power that serves for CEST."""
    upfield = abs(z.offsets_ppm - FAT_PPM) <= FAT_REACH_PPM
    most_z = np.interp(np.mean(z.b1_ut or 0), *_MOST_Z_OF_TISSUE)
    if upfield.any() and (typical := float(np.median(rows[:, upfield]))) > most_z:
        advice = (
            "This is most likely a phantom, and scalp removal may have cut off parts of it. To switch that off, "
            "give `brain=False`."
        )
        yield Verdict.fault(BRAIN, "check", f"Z is {typical:.2f} where a brain has NOE and MT", advice)


def _xenon_m0_scale(rows: np.ndarray) -> Iterator[Verdict]:
    """Xenon has no background of saturation, so a whole spectrum returns to 1 beside its agents."""
    if rows.shape[1] >= _FEWEST_FOR_TOP:
        top = float(np.median(rows, 0).max())
        advice = (
            "Either M0 is scaled differently from the scan, as when the xenon delivery fades, or every offset "
            "lies on an agent's line."
        )
        yield Verdict.of(M0_SCALE, abs(1 - top), _XENON_TOP_LIMITS, f"Z reaches {top:.2f} beside the agents", advice)


def _signal_in_dip(z: ZSpectra, rows: np.ndarray, noise: float, subject: Subject) -> Iterator[Verdict]:
    left = float(np.median(bottom_of_dip(z.offsets_ppm, rows)[1]))
    if not z.denoised:  # a noisy voxel's lowest sample is too low, while B0 makes the typical spectrum's too high
        left = min(left + noise, max(left, float(np.median(rows, 0).min())))
    if max(_RAYLEIGH_MEAN * noise, subject.background) > left / 2:
        advice = "This is the noise floor of magnitude images. It flattens the dip and biases fits: raise the SNR."
    elif not can_show_fat(z.offsets_ppm):
        advice = (
            "The signal at water should be near 0. It remains if there is fat, or if the saturation is short or "
            "fades before the readout. Each of these lowers the contrasts."
        )
    else:
        advice = (
            "The signal at water should be near 0. The saturation is short or weak, or fades before the readout, "
            "which lowers the contrasts too."
        )
    yield Verdict.of(WATER_DIP, left, _LEFT_LIMITS, f"Z is {left:.2f} at its bottom", advice)


def is_unsaturated(offsets_ppm: np.ndarray, rows: np.ndarray, *, has_dip: bool) -> bool:
    """Whether the spectra are flat and high. `has_dip` says that the offsets sample the water dip."""
    if not has_dip:  # then only a few voxels may hold an agent, so the lowest are set against the highest
        low, high = np.percentile(rows, [0.5, 99.5], axis=0)
        typical, noise = np.median(rows, 0), float(noise_in((rows - np.median(rows, 1, keepdims=True)).ravel()))
        is_high = typical.min() > 1 - _LEAST_SATURATION - 4 * noise / np.sqrt(len(rows))
        return bool(is_high and np.max((1 - low) - (high - 1)) < _LEAST_SATURATION + noise)
    typical = np.median(rows, 0)
    # A narrow dip that lies elsewhere in each voxel is missing from the typical spectrum. Noise goes both ways.
    near_water = rows[:, abs(offsets_ppm) <= DIP_RANGE_PPM] - np.median(rows, 1, keepdims=True)
    own_depth = -np.median(near_water.min(1) + near_water.max(1))
    return bool(max(np.ptp(typical), own_depth) < LEAST_DEPTH and typical.min() > 0.5)


def noise_of(rows: np.ndarray) -> float | None:
    """The noise of one frame in a typical row, from the weaker half of the principal components; None if too few."""
    count, frames = rows.shape
    if frames < 8 or count < 2 * frames:
        return None
    centered = rows - rows.mean(0)
    sizes = np.linalg.norm(centered, axis=1, keepdims=True)
    tamed = centered / np.maximum(sizes, np.median(sizes) + 1e-12)  # so that the noisiest rows do not choose the axes
    # The axes come from other rows than are measured, since in their own rows they are weak by chance too.
    weak = np.linalg.eigh(tamed[::2].T.astype(float) @ tamed[::2])[1][:, : frames // 2]
    return float(np.sqrt(np.median(np.square(centered[1::2] @ weak).mean(1))))
