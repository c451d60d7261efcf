"""What the fits of exchange share: their maps, which are empty where the data do not determine a value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from cestkit.analyses.misfit import MISFIT_LIMITS, misfit
from cestkit.data.account import Verdict, listed
from cestkit.data.maps import Map, Quantity

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.data.chart import Chart
    from cestkit.fitting.voxels import VoxelFit

MOST_RELATIVE_ERROR = 1 / 3
"""Beyond it, a value is within three errors of nothing, and its linearized error is no longer to be trusted."""
_FAINT = 10
"""In errors of a fraction at a known rate. From about there on, the rate itself is determined."""
_FEWEST_DETERMINED = 0.02
_REMEDY = "Determining them takes more powers, or fewer free parameters."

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
        unreliable: Sequence[np.ndarray] = (),
        at_held_rate: np.ndarray | None = None,
    ) -> list[Map]:
        """Those of a pool whose parameters are named `f` and `k`, as far as they were fitted, and NaN in `unreliable`.

        The two trade off against each other, so a bound on one, or a large error, leaves both in doubt. There the
        fraction and its error are those `at_held_rate` (2, x, y, z), if it is given.
        """
        import numpy as np

        is_unreliable = np.any([fit.failed, *unreliable], axis=0)
        maps = []
        if k in fit.names:
            maps.append(determined(self.rate, pool, fit, k, [is_unreliable, ~has_rate(fit, f, k)]))
        if f in fit.names:
            found = sizes(fit, f)
            if k in fit.names:
                found = np.where(has_rate(fit, f, k), found, np.nan if at_held_rate is None else at_held_rate)
            values, errors = np.where(is_unreliable, np.nan, found)
            maps.append(Map(self.fraction, values, pool, errors))
            if mm_per_fraction is not None:
                maps.insert(0, Map(self.concentration, values * mm_per_fraction, pool, errors * mm_per_fraction))
        return maps


def has_rate(fit: VoxelFit, f: str, k: str) -> np.ndarray:
    """(x, y, z): where the data determine a pool's rate, and with it its fraction if that was free."""
    import numpy as np

    return np.all([_is_precise(fit, name) & ~fit.on_bound(name) for name in (f, k) if name in fit.names], axis=0)


def typical_value(fit: VoxelFit, name: str, where: np.ndarray) -> float | None:
    """A parameter's median in these voxels, unless they are so few that noise alone may have picked them."""
    import numpy as np

    if where.sum() <= _FEWEST_DETERMINED * np.isfinite(fit.residual).sum():
        return None
    return float(np.median(fit.maps[name][where]))


def where_faint(found: np.ndarray) -> np.ndarray:
    """Fractions and errors (2, x, y, z) at the rate of other voxels. A strong effect without a rate has another one."""
    import numpy as np

    return np.where(found[0] > _FAINT * found[1], np.nan, found)


def sizes(fit: VoxelFit, f: str) -> np.ndarray:
    """(2, x, y, z): a fraction and its error, unless a bound holds it away from zero."""
    import numpy as np

    is_stopped = fit.on_bound(f) & (fit.maps[f] > fit.errors[f])
    return np.where(is_stopped, np.nan, [fit.maps[f], fit.errors[f]])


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
    kind: Quantity, pool: str, fit: VoxelFit, name: str, unreliable: Sequence[np.ndarray] = (), factor: float = 1.0
) -> Map:
    """A parameter times a factor. It is NaN on a bound, where its error is too large, and in the `unreliable` masks."""
    import numpy as np

    values, errors = fit.maps[name], fit.errors[name]
    is_known = _is_precise(fit, name) & ~np.any([fit.on_bound(name), *unreliable], axis=0)
    return Map(kind, np.where(is_known, values * factor, np.nan), pool, np.where(is_known, errors * factor, np.nan))


@dataclass(frozen=True)
class Judged:
    """Maps that are NaN where the model misses the spectrum, and what there is to say of that."""

    maps: list[Map]
    notes: list[str]
    verdicts: list[Verdict]


def judged(maps: list[Map], fit: VoxelFit, spectra: Spectra, topic: str) -> Judged:
    """The `maps` of a `fit` to these `spectra`, with a verdict on this `topic`."""
    import numpy as np

    is_fitted = np.isfinite(fit.residual)
    if not is_fitted.any():
        return Judged(maps, [], [])
    missed = misfit(fit, spectra) / np.fmax(spectra.z.data.max(-1), 1)  # a fingerprint's brightest frame is its M0
    suits = missed <= MISFIT_LIMITS[1]
    typical = float(np.median(missed[suits if suits[is_fitted].mean() >= _FEWEST_DETERMINED else is_fitted]))
    advice = "The pools or the sequence are not quite those of the scan, which biases the values. Check B1 and T1."
    verdicts = [Verdict.of(topic, typical, MISFIT_LIMITS, f"a median residual of {typical:.3f} beyond noise", advice)]
    notes = []
    if (unsuited := 1 - suits[is_fitted].mean()) > _FEWEST_DETERMINED:
        notes.append(
            f"In {unsuited:.0%} of the voxels the fit misses by over {MISFIT_LIMITS[1]}, and the maps are NaN."
        )
    kept = [replace(one, values=_within(suits, one.values), error=_within(suits, one.error)) for one in maps]
    return Judged(kept, notes + _notes_on_gaps(kept, suits), verdicts)


def _within(suits: np.ndarray, values: np.ndarray | None) -> np.ndarray:
    import numpy as np

    return np.where(suits, np.asarray(values), np.nan)


def _notes_on_gaps(maps: list[Map], suits: np.ndarray) -> list[str]:
    """On the share of the voxels where the model `suits` (x, y, z) that each map has no value for."""
    import numpy as np

    names_by_gap: dict[float, list[str]] = {}
    for one in maps if suits.any() else ():
        names_by_gap.setdefault(round(float(np.isnan(one.values[suits]).mean()), 2), []).append(one.name)
    notes = [
        f"NaN in {gap:.0%} of the voxels, where the data do not determine them: {listed(names)}."
        for gap, names in names_by_gap.items()
        if gap > _FEWEST_DETERMINED
    ]
    return [*notes, _REMEDY] if max(names_by_gap, default=0) > 1 - _FEWEST_DETERMINED else notes


def spectra_chart(spectra: Spectra, fitted: np.ndarray) -> Chart:
    """The frames and their fit (x, y, z, frame), with a line for each level."""
    from cestkit.data.chart import Chart

    z = spectra.z
    lines = {name: frames[z.offsets_ppm[frames].argsort()] for name, frames in z.frame_table.levels().items()}
    return Chart("Offset (ppm)", "Z (fraction of M0)", z.offsets_ppm, z.data, fitted, lines, falling=True)
