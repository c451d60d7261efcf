"""What the fits of exchange share: their maps, and the withholding of what the data do not determine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from cestkit.data.account import Verdict, listed
from cestkit.data.maps import Map, Quantity

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.base import Findings
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.chart import Chart
    from cestkit.fitting.voxels import VoxelFit

MOST_RELATIVE_ERROR = 1 / 3
"""Beyond it, a value is within three errors of nothing, and its linearized error is no longer to be trusted."""
_MISFIT_LIMITS = (0.012, 0.02)
"""In Z, beyond the noise. Fits of measured phantoms stay under the first, and the second exceeds many CEST effects."""
_LEFT_BY_DENOISING = 0.5  # of the noise, at most
_FEWEST_DETERMINED = 0.02
_UNDETERMINED = "the data do not determine it"
_REMEDY = "That takes more powers, or fewer free parameters."

quantity = partial(Quantity, b1_scaling="none", scale="from zero")


@dataclass(frozen=True)
class PoolQuantities:
    """One method's maps of a pool."""

    rate: Quantity
    fraction: Quantity
    concentration: Quantity

    @classmethod
    def of(cls, prefix: str, method: str, rank: int, **shown: Any) -> PoolQuantities:
        """Named as in "quesp_rate_POOL", and labeled with the `method`. `shown` are further fields of a `Quantity`."""

        def of_pool(what: str, unit: str, **own: Any) -> Quantity:
            return quantity(f"{prefix}_{what}_{{pool}}", f"{method} {what} {{pool}}", unit, **shown, **own)

        return cls(
            of_pool("rate", "1/s", rank=rank + 1, colors="magma"),
            of_pool("fraction", "of water's spins", rank=rank + 2),
            of_pool("concentration", "mM", rank=rank),
        )

    @property
    def all(self) -> tuple[Quantity, ...]:
        return self.rate, self.fraction, self.concentration

    def maps(
        self,
        fit: VoxelFit,
        pool: str,
        f: str,
        k: str,
        mm_per_fraction: float | None,
        doubted: Sequence[np.ndarray] = (),
    ) -> list[Map]:
        """Those of a pool whose parameters are named `f` and `k`, as far as they were fitted, and NaN in `doubted`.

        The two trade off against each other, so a bound on one, or a large error, leaves both in doubt.
        """
        fitted = [name for name in (f, k) if name in fit.names]
        unknown = [*doubted, *(fit.on_bound(name) | ~_is_precise(fit, name) for name in fitted)]
        maps = []
        if f in fitted and mm_per_fraction is not None:
            maps.append(determined(self.concentration, pool, fit, f, unknown, mm_per_fraction))
        if k in fitted:
            maps.append(determined(self.rate, pool, fit, k, unknown))
        if f in fitted:
            maps.append(determined(self.fraction, pool, fit, f, unknown))
        return maps


def _is_precise(fit: VoxelFit, name: str) -> np.ndarray:
    """Where a parameter's error is small beside its value, or for a shift beside 1 ppm.

    An error that rests on the residual of a few points is itself uncertain, so it is widened by Student's t.
    """
    from scipy.special import stdtrit

    spare_points = len(fit.stages[0].problem.x) - len(fit.names)
    widening = 1.0 if fit.noise is not None else stdtrit(spare_points, 0.975) / 1.96
    size = 1.0 if name.endswith(("_dw", "_ppm")) else fit.maps[name]
    return widening * fit.errors[name] <= MOST_RELATIVE_ERROR * size


def determined(
    kind: Quantity, pool: str, fit: VoxelFit, name: str, doubted: Sequence[np.ndarray] = (), factor: float = 1.0
) -> Map:
    """A parameter times a factor. It is NaN on a bound, where its error is too large, and in the `doubted` masks."""
    import numpy as np

    values, errors = fit.maps[name], fit.errors[name]
    is_known = _is_precise(fit, name) & ~np.any([fit.on_bound(name), *doubted], axis=0)
    return Map(kind, np.where(is_known, values * factor, np.nan), pool, np.where(is_known, errors * factor, np.nan))


def misfit(fit: VoxelFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): the RMS residual beyond what the noise explains."""
    import numpy as np

    noise = 0.0 if spectra.z.noise is None else spectra.z.noise
    if spectra.z.denoised:
        noise = _LEFT_BY_DENOISING * noise
    return np.sqrt(np.maximum(np.square(fit.residual) - np.square(noise), 0))


class JudgedByVoxel:
    """For an `Analysis` that leaves NaN where the data do not determine a value."""

    judges_voxels: ClassVar[bool] = True

    def doubts(self, findings: Findings, index: int) -> dict[str, str]:
        """The reasons for the missing values of one row of a table."""
        import numpy as np

        assert findings.fit is not None
        if (residual := float(findings.fit.residual.flat[index])) > _MISFIT_LIMITS[1]:
            return {one.pool: _missed_by(residual) for one in findings.maps}
        return {one.name: _UNDETERMINED for one in findings.maps if np.isnan(one.values.flat[index])}


@dataclass(frozen=True)
class Judged:
    """An image's maps, NaN where the model misses, and withheld if next to no voxel is left; and the account."""

    maps: list[Map]
    notes: list[str]
    verdicts: list[Verdict]


def judged(maps: list[Map], fit: VoxelFit, spectra: Spectra, topic: str) -> Judged:
    """The `maps` of a `fit` to these `spectra`, with a verdict on this `topic`. A table has `doubts` instead."""
    import numpy as np

    is_fitted = np.isfinite(fit.residual)
    if spectra.separate or not is_fitted.any():
        return Judged(maps, [], [])
    missed = misfit(fit, spectra) / np.fmax(spectra.z.data.max(-1), 1)  # a fingerprint's brightest frame is its M0
    suits = missed <= _MISFIT_LIMITS[1]
    typical = float(np.median(missed[suits if suits[is_fitted].mean() >= _FEWEST_DETERMINED else is_fitted]))
    advice = "The pools or the sequence are not quite those of the scan, which biases the values. Check B1 and T1."
    verdicts = [Verdict.of(topic, typical, _MISFIT_LIMITS, f"a median residual of {typical:.3f} beyond noise", advice)]
    if typical > _MISFIT_LIMITS[1]:
        withheld = [replace(one, withheld=_missed_by(typical)) for one in maps]
        return Judged(withheld, [f"All its maps are withheld: {_missed_by(typical)}."], verdicts)

    notes = []
    if (unsuited := 1 - suits[is_fitted].mean()) > _FEWEST_DETERMINED:
        notes.append(
            f"In {unsuited:.0%} of the voxels the fit misses by over {_MISFIT_LIMITS[1]}, and the maps are NaN."
        )
    kept, on_gaps = _within(maps, suits)
    return Judged(kept, notes + on_gaps, verdicts)


def _within(maps: list[Map], suits: np.ndarray) -> tuple[list[Map], list[str]]:
    """The maps where the model `suits` (x, y, z), and notes on the share of those voxels that each has no value for."""
    import numpy as np

    kept, notes = [], []
    names_by_gap: dict[float, list[str]] = {}
    for one in maps:
        values, error = (np.where(suits, part, np.nan) for part in (one.values, np.asarray(one.error)))
        gap = round(float(np.isnan(values[suits]).mean()), 2)
        is_empty = gap > 1 - _FEWEST_DETERMINED
        names_by_gap.setdefault(1 if is_empty else gap, []).append(one.name)
        kept.append(replace(one, values=values, error=error, withheld=_UNDETERMINED if is_empty else ""))
    for gap, names in names_by_gap.items():
        if gap == 1:
            notes.append(f"Withheld, as the data do not determine them: {listed(names)}. {_REMEDY}")
        elif gap > _FEWEST_DETERMINED:
            notes.append(f"NaN in {gap:.0%} of the voxels, where the data do not determine them: {listed(names)}.")
    return kept, notes


def _missed_by(residual: float) -> str:
    return f"the fit misses the spectra by {residual:.3f} in Z"


def spectra_chart(spectra: Spectra, fitted: np.ndarray) -> Chart:
    """The frames and their fit (x, y, z, frame), with a line for each level."""
    from cestkit.data.chart import Chart

    z = spectra.z
    lines = {name: frames[z.offsets_ppm[frames].argsort()] for name, frames in z.frame_table.levels().items()}
    return Chart("Offset (ppm)", "Z (fraction of M0)", z.offsets_ppm, z.data, fitted, lines, falling=True)
