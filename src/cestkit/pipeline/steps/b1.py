"""The B1 correction of a run with several levels, and the verdict on a run without one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.corrections.b1 import B1Interpolation
from cestkit.data.account import Account, Verdict, listed
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.frames import FrameTable
from cestkit.data.geometry import radius_mm
from cestkit.data.maps import Map
from cestkit.data.quantities import B1_EXTRAPOLATION
from cestkit.data.references import cite
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import shared_points
from cestkit.pipeline.level import Level, LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import analyses_by_reach
from cestkit.pipeline.quality.faults import SPECTRUM_CHECK
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.standard_errors import scaled_by
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.mask import Mask
from cestkit.segmentation.tissue import transfer_of, transfer_shading

_FAR_EXTRAPOLATION = 0.25
_FAR_SHARE_LIMITS = (0.1, 0.3)
_SPREAD_LIMITS = (0.12, 0.5)
"""Half the range of B1, relative to its center. Contrasts scale with about B1², so 12 % changes them by 25 %."""
_HIGH_FIELD_MHZ, _LARGE_RADIUS_MM = 200, 50
"""From here on, the wavelength in tissue is about as short as the object is wide."""
_WINDSCHUH = cite(
    "Windschuh J, Zaiss M, Meissner JE, et al. Correction of B1-inhomogeneities for relaxation-compensated CEST "
    "imaging at 7 T. NMR Biomed 2015;28:529-537."
)


@dataclass(frozen=True, eq=False, repr=False)
class AtTarget(Brief):
    """A run's levels brought to one B1: either their contrast `maps`, or their `spectra`, which are to be analyzed."""

    interpolation: B1Interpolation
    maps: Sequence[Map] = ()
    spectra: LevelSpectra | None = None

    @property
    def extrapolation(self) -> Map:
        return Map(B1_EXTRAPOLATION, self.interpolation.extrapolation)


def correct_b1(
    levels: Sequence[Level],
    spectra: Sequence[LevelSpectra],
    b1_rel: np.ndarray | None,
    mask: Mask,
    settings: Settings,
    log: Log,
) -> AtTarget | None:
    """The analyzed `levels` of these `spectra` at one B1. If that cannot be had, B1 gets a verdict."""
    are_analyzed = bool(analyses_by_reach(settings, levels[0].z.nucleus)[0])
    has_powers = are_analyzed and len({level.z.b1_ut for level in levels}) > 1  # a fingerprint has one for each frame
    if settings.b1_target_ut or (are_analyzed and (has_powers or b1_rel is not None)):
        with log.step("B1 correction", optional=True):
            return log.keep(_at_target(levels, spectra, b1_rel, mask.voxels, settings))
    log.add(SPECTRUM_CHECK, _uncorrected(levels, b1_rel, mask))
    return None


def _at_target(
    levels: Sequence[Level],
    spectra: Sequence[LevelSpectra],
    b1_rel: np.ndarray | None,
    mask: np.ndarray,
    settings: Settings,
) -> tuple[AtTarget, Account]:
    nominal = [float(level.z.b1_ut or 0) for level in levels]
    if len(set(nominal)) < 2:
        raise UnsupportedError(
            "B1 correction needs scans at two or more B1 levels, so the maps are not corrected for B1."
        )
    if b1_rel is None:
        raise UnsupportedError("There is no B1 map, so each level's maps are uncorrected: give `b1_map` or `wasabi`.")
    if len(FrameTable.joined([replace(level.z, b1_ut=None).frame_table for level in levels]).levels()) > 1:
        raise UnsupportedError("The levels differ in their timing too, so each level's maps are uncorrected.")
    if len(set(nominal)) < len(nominal):
        raise UnsupportedError("Repeats were kept apart, so each level's maps are uncorrected.")
    interpolation = B1Interpolation.of(nominal, b1_rel, settings.b1_target_ut)
    if np.isnan(interpolation.line_weights[0][mask]).all():
        raise UnsupportedError(
            f"No voxel saw a B1 near {interpolation.target_ut:g} µT, so each level's maps are uncorrected: check "
            "the target B1 and the B1 map."
        )
    monte_carlo = spectra[0].monte_carlo
    assert monte_carlo is not None
    of_copies = interpolation.at(monte_carlo.voxels)
    if settings.b1_on == "z":
        measured = corrected_spectra([Spectra(level.measured, mask).corrected for level in levels], interpolation)
        z = corrected_spectra([level.z for level in levels], interpolation)
        noisy = (level.noisy_spectra(Fields()) for level in spectra)
        copies = corrected_spectra([one.corrected for one in noisy if one], of_copies)
        refusal = next((level.refusal for level in spectra if level.refusal), "")
        found = AtTarget(interpolation, spectra=LevelSpectra("", measured, z, copies, monte_carlo, refusal))
    else:
        maps = corrected_maps([level.typed_maps for level in levels], interpolation)
        # Joint denoising correlates the errors of the levels, which only the Monte Carlo copies capture.
        tried = [{one.name: one for own in level.outcomes.values() for one in own.of_copies} for level in levels]
        found = AtTarget(interpolation, scaled_by(maps, corrected_maps(tried, of_copies)))
        if not found.maps:
            raise UnsupportedError("No contrast was found at every level, so each level's maps are uncorrected.")
    return found, _account(interpolation, nominal, mask, settings.b1_on)


def _uncorrected(levels: Sequence[Level], b1_rel: np.ndarray | None, mask: Mask) -> Account:
    """The verdict on contrasts that are left at whatever B1 each voxel saw."""
    maps = (one for level in levels for one in level.typed_maps.values())
    if all(one.quantity.b1_scaling == "none" for one in maps):
        return Account()
    needs = ["a B1 map (`b1_map` or `wasabi`)"] if b1_rel is None else []
    if len({level.z.b1_ut for level in levels}) < 2:
        needs.append("a second level of B1")
    remedy = (
        f"Correcting this needs {listed(needs)}." if needs else "The note on the B1 correction says why it remains."
    )
    advice = f"The contrasts depend on B1, so compare only places with a similar B1. {remedy}"
    if b1_rel is not None and np.isfinite(b1_rel[mask.voxels]).any():
        low, high = np.nanpercentile(b1_rel[mask.voxels], [5, 95]).tolist()
        figure = f"{low:.2f} to {high:.2f} of nominal in 90% of voxels, uncorrected"
        return Account(verdicts=[Verdict.of("B1", _spread(low, high), _SPREAD_LIMITS, figure, advice)])
    verdict = _unmapped(levels[-1].z, mask, advice)
    return Account(verdicts=[verdict] if verdict else [])


def _spread(low: float, high: float) -> float:
    return (high - low) / max(high + low, 1e-6)


def _unmapped(z: ZSpectra, mask: Mask, advice: str) -> Verdict | None:
    """Without a map, magnetization transfer shows B1, in an object that is large enough for B1 to vary."""
    radius, voxels = radius_mm(mask.voxels, z.affine), mask.voxels & np.isfinite(z.data[..., 0])
    is_small = mask.outline.brain_of == "rodent" or (radius is not None and radius < _LARGE_RADIUS_MM)
    is_low_field = z.larmor_mhz is not None and z.larmor_mhz < _HIGH_FIELD_MHZ
    if z.nucleus != "1H" or not voxels.any() or (mask.outline.brain_of != "human" and (is_small or is_low_field)):
        return None
    try:
        low, high = np.percentile(transfer_shading(transfer_of(z, voxels), voxels), [5, 95]).tolist()
    except UnsupportedError:
        if radius is None or z.larmor_mhz is None or is_low_field:
            return None
        return Verdict.fault(
            "B1", "check", "not mapped, and rarely uniform in an object of this size at this field strength", advice
        )
    figure = f"not mapped; MT varies smoothly by a factor of {high / low:.1f}, most likely with B1"
    return Verdict.of("B1", _spread(np.sqrt(low), np.sqrt(high)), _SPREAD_LIMITS, figure, advice)


def corrected_maps(by_level: Sequence[Mapping[str, Map]], interpolation: B1Interpolation) -> list[Map]:
    """The contrasts that every level has, at the target B1. Each is as specific as it is at its worst level."""
    corrected = []
    for name, first in by_level[0].items():
        if first.quantity.b1_scaling == "none" or not all(name in maps for maps in by_level):
            continue
        values = interpolation.through_zero([maps[name].values for maps in by_level])
        errors = [error for maps in by_level if (error := maps[name].error) is not None]
        error = interpolation.error_through_zero(errors) if len(errors) == len(by_level) else None
        specificities = [found for maps in by_level if (found := maps[name].specificity)]
        least = min(specificities, key=lambda found: found.value, default=None)
        on_bounds = [voxels for maps in by_level if (voxels := maps[name].on_bound) is not None]
        on_bound = np.any(on_bounds, axis=0) & np.isfinite(values) if on_bounds else None
        corrected.append(replace(first, values=values, error=error, specificity=least, on_bound=on_bound))
    return corrected


def corrected_spectra(levels: Sequence[ZSpectra], interpolation: B1Interpolation) -> ZSpectra:
    """At the offsets that all levels have."""
    shared = shared_points(*(z.offsets_ppm for z in levels))
    if shared[0].mean() < 0.5:
        raise UnsupportedError("The levels have different offsets, so B1 can only be corrected with `b1_on='maps'`.")
    data = interpolation.linear([z.data[..., frames] for z, frames in zip(levels, shared, strict=True)])
    return replace(levels[0].frames(shared[0]), data=data, b1_ut=interpolation.target_ut)


def _account(interpolation: B1Interpolation, nominal: list[float], mask: np.ndarray, on: str) -> Account:
    target, beyond = interpolation.target_ut, abs(interpolation.extrapolation[mask])
    share, far_share = float(np.mean(beyond != 0)), float(np.mean(~(beyond <= _FAR_EXTRAPOLATION)))
    figure = f"{share:.0%} of voxels, {far_share:.0%} by more than a quarter"
    advice = (
        "In those voxels the target B1 lies outside the range of B1 that they experienced. Acquire levels that "
        "are farther apart, or choose another target. To set it, give `b1_target_ut`."
    )
    what = "contrasts" if on == "maps" else "spectra"
    levels = listed(f"{b1_ut:g}" for b1_ut in nominal)
    return Account(
        notes=[f"The results are corrected to {target:g} µT; {share:.0%} of the voxels were extrapolated."],
        facts={"target_ut": target, "levels_ut": nominal, "on": on, "extrapolated": share},
        verdicts=[Verdict.of("B1 extrapolation", far_share, _FAR_SHARE_LIMITS, figure, advice)],
        methods=f"The {what} at {levels} µT were interpolated to {target:g} µT using a B1 map {_WINDSCHUH}.",
    )
