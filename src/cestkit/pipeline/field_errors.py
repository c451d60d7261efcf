"""What the errors of the field do to the maps. The scatter of the scan's noisy copies does not show these."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.account import Account
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.pipeline.level_spectra import LevelSpectra
from cestkit.pipeline.outcome import Outcome

_WORTH_SAYING = 0.001


def with_field_errors(
    outcomes: Mapping[str, Outcome], level: LevelSpectra, sample: Spectra
) -> tuple[dict[str, Outcome], Account]:
    """The outcomes with errors that include what the field's do to the median voxel of a `sample` of the `level`.

    That is added for contrasts that are read at fixed offsets. A fit moves its lines along with the field.
    """
    assert level.field is not None
    shifted = replace(sample, z=_moved(sample.z, level.field.error_ppm))
    drifted = [replace(sample, z=_drifted(sample.z, level))]
    if sample.before is not None and level.before is not None:
        shifted = replace(shifted, before=_moved(sample.before, level.field.error_ppm))  # its B0 has the same source
        drifted.append(replace(sample, before=_drifted(sample.before, level.before)))
    widened, notes = dict(outcomes), []
    for name, outcome in outcomes.items():
        if outcome.findings.fit is not None or all(one.error is None for one in outcome.maps):
            continue
        by_shift, *by_drifts = _changes(outcome, sample, [shifted, *drifted])
        by_drift = np.linalg.norm(by_drifts, axis=0)
        maps = [
            one if one.error is None else replace(one, error=np.hypot(one.error, added))
            for one, added in zip(outcome.maps, np.hypot(by_shift, by_drift).tolist(), strict=True)
        ]
        widened[name] = replace(outcome, findings=replace(outcome.findings, maps=maps))
        if by_drift[0] >= _WORTH_SAYING:
            notes.append(
                f"In this order of offsets, a drift that was not measured may change {maps[0].label} by "
                f"{by_drift[0]:.3f}, which its error includes. To correct it, give `b0_map` and `b0_map_after`."
            )
    return widened, Account(notes=notes[:1])


def _changes(outcome: Outcome, sample: Spectra, variants: Sequence[Spectra]) -> np.ndarray:
    """(variant, map): by how much the median voxel changes, or 0 where the offsets do not tell."""
    changes, names = np.zeros((len(variants), len(outcome.maps))), [one.name for one in outcome.maps]
    with suppress(UnsupportedError):
        as_found = outcome.repeated_on(sample).maps
        for of_variant, variant in zip(changes, variants, strict=True):
            for first, second in zip(as_found, outcome.repeated_on(variant).maps, strict=True):
                if np.isfinite(change := second.values - first.values).any():
                    of_variant[names.index(first.name)] = abs(np.nanmedian(change))
    return changes


def _moved(z: ZSpectra, by_ppm: np.ndarray | float) -> ZSpectra:
    """With water taken to lie so much higher, in all frames or in each."""
    return z.with_shift(z.b0_ppm, z.offsets_ppm - z.true_offsets_ppm + by_ppm)


def _drifted(z: ZSpectra, level: LevelSpectra) -> ZSpectra:
    if level.field is None:
        return z
    return _moved(z, level.field.drift_error_ppm * (level.times - level.field.time))
