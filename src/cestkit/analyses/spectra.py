"""What an analysis is given."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

import numpy as np

from cestkit.corrections.b0 import corrected_rows, resampled
from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.progress import Progress, silent
from cestkit.data.series import ZSpectra
from cestkit.fitting.voxels import placed_indices
from cestkit.numerics.parallel import chunks

_ROWS_AT_ONCE = 20_000
_TAME_PERCENTILES = (0.5, 99.5)
"""A few wild voxels must not decide for all."""


@dataclass(frozen=True, eq=False, repr=False)
class Spectra(Brief):
    """Z-spectra with what else is known about their voxels.

    Attributes
    ----------
    z : with any B0 shift still pending.
    mask : (x, y, z) the voxels to analyze.
    t1_s, t2_s, b1_rel : (x, y, z) T1 and T2 in seconds and B1 over its nominal value, if they are known.
    before : the same voxels in an earlier scan, with that scan's own pending B0 shift.
    separate : whether each spectrum has conditions of its own and no neighbors, as in a table.
    progress : for a long analysis to report to.
    """

    z: ZSpectra
    mask: np.ndarray
    _: KW_ONLY
    t1_s: np.ndarray | None = None
    t2_s: np.ndarray | None = None
    b1_rel: np.ndarray | None = None
    before: ZSpectra | None = None
    separate: bool = False
    progress: Progress = field(default=silent, repr=False)

    @cached_property
    def corrected(self) -> ZSpectra:
        """`z` resampled by its pending shift, and NaN outside the mask."""
        if self.z.b0_ppm is not None:
            return resampled(self.z, self.mask)
        return replace(self.z, data=from_casorati(to_casorati(self.z.data, self.mask), self.mask))

    @cached_property
    def earlier(self) -> "Spectra | None":
        """`before` as spectra of their own."""
        return None if self.before is None else replace(self, z=self.before, before=None)

    @cached_property
    def typical(self) -> "Spectra":
        """One voxel with the mean of the `corrected` spectra, which has next to no noise."""
        voxels = placed_indices(self._with_values)
        rows = self._corrected_rows(voxels[:: 1 + len(voxels) // _ROWS_AT_ONCE])
        mean = rows.clip(*np.percentile(rows, _TAME_PERCENTILES, axis=0)).mean(0)
        typical = self._of_regions(mean[None], None, [voxels], separate=False)
        return replace(typical, before=self.earlier.typical.z if self.earlier else None)

    def means(self, regions: Sequence[np.ndarray]) -> "Spectra":
        """A row for each region, with the mean of its `corrected` spectra, and the noise of a mean of so many voxels.

        Parameters
        ----------
        regions : each region's ascending indices into a flattened map.
        """
        regions = [voxels[self._with_values.take(voxels)] for voxels in regions]
        counts = np.array([len(voxels) or np.nan for voxels in regions])
        means, noise = (self._sums(regions) / counts[:, None]).astype(np.float32), None
        if self.z.noise is not None:
            noise = np.sqrt(region_means(np.square(self.z.noise), regions) / counts[:, None, None])
        rows = self._of_regions(means, noise, regions, separate=True)
        return replace(rows, before=self.earlier.means(regions).z if self.earlier else None)

    @cached_property
    def _with_values(self) -> np.ndarray:
        if self.z.b0_ppm is None:
            return self.mask & np.isfinite(self.z.data[..., 0])
        return self.z.usable(self.mask) & np.isfinite(self.z.b0_ppm)

    def _corrected_rows(self, voxels: np.ndarray) -> np.ndarray:
        """(voxel, offset) of `corrected` for flat indices, without a copy of the whole series."""
        z = self.z
        rows = z.data[np.unravel_index(voxels, z.grid)]
        if z.b0_ppm is None:
            return rows
        return corrected_rows(z, rows, z.b0_ppm.take(voxels))

    def _sums(self, regions: Sequence[np.ndarray]) -> np.ndarray:
        """(region, offset) of the `corrected` spectra."""
        inside, sums = np.flatnonzero(self._with_values), np.zeros((len(regions), len(self.z.offsets_ppm)))
        for voxels in (inside[part] for part in chunks(len(inside), _ROWS_AT_ONCE)):
            rows = self._corrected_rows(voxels)
            for of_region, region in zip(sums, regions, strict=True):
                own = region[slice(*np.searchsorted(region, [voxels[0], voxels[-1] + 1]))]
                of_region += rows[np.searchsorted(voxels, own)].sum(0, float)
        return sums

    def _of_regions(
        self, rows: np.ndarray, noise: np.ndarray | None, regions: Sequence[np.ndarray], separate: bool
    ) -> "Spectra":
        z = ZSpectra(rows[:, None, None], self.z.offsets_ppm, noise=noise, **self.z.acquisition)
        mask = np.isfinite(z.data[..., 0])
        maps = self.t1_s, self.t2_s, self.b1_rel
        t1_s, t2_s, b1_rel = (None if known is None else region_means(known, regions) for known in maps)
        return Spectra(z, mask, t1_s=t1_s, t2_s=t2_s, b1_rel=b1_rel, separate=separate)


def region_means(values: np.ndarray, regions: Sequence[np.ndarray]) -> np.ndarray:
    """(region, 1, 1): the means of a map (x, y, z) where it is finite, for regions given by flat indices."""
    means = np.full((len(regions), 1, 1), np.nan, np.float32)
    for index, voxels in enumerate(regions):
        own = values.take(voxels)
        if np.isfinite(own).any():
            means[index] = own[np.isfinite(own)].mean(dtype=float)
    return means
