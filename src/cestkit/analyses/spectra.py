"""What an analysis is given."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

import numpy as np

from cestkit.corrections.b0 import correct_b0
from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati, some_rows, to_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, silent
from cestkit.data.series import ZSpectra

_ROWS_FOR_TYPICAL = 20_000
_TAME_PERCENTILES = (0.5, 99.5)
"""A few wild voxels must not decide for all."""


@dataclass(frozen=True, eq=False, repr=False)
class Spectra(Brief):
    """Z-spectra with what else is known about their voxels.

    Attributes
    ----------
    z : with any B0 shift still pending.
    mask : (x, y, z) the voxels to analyze.
    t1_s, b1_rel : (x, y, z) T1 in seconds and B1 over its nominal value, if they are known.
    before : the same voxels in an earlier scan, with that scan's own pending B0 shift.
    separate : whether each spectrum has conditions of its own and no neighbors, as in a table.
    progress : for a long analysis to report to.
    """

    z: ZSpectra
    mask: np.ndarray
    _: KW_ONLY
    t1_s: np.ndarray | None = None
    b1_rel: np.ndarray | None = None
    before: ZSpectra | None = None
    separate: bool = False
    progress: Progress = field(default=silent, repr=False)

    @cached_property
    def corrected(self) -> ZSpectra:
        """`z` resampled by its pending shift, and NaN outside the mask."""
        if self.z.b0_ppm is not None:
            return correct_b0(self.z, mask=self.mask)
        return replace(self.z, data=from_casorati(to_casorati(self.z.data, self.mask), self.mask))

    @cached_property
    def earlier(self) -> "Spectra | None":
        """`before` as spectra of their own."""
        return None if self.before is None else replace(self, z=self.before, before=None)

    @cached_property
    def typical(self) -> "Spectra":
        """One voxel with the mean of the `corrected` spectra, which has next to no noise."""
        voxels = self._with_values
        if not voxels.any():
            raise UnsupportedError("No voxel has a spectrum that could be corrected for B0.")
        rows = some_rows(self.corrected.data, voxels, _ROWS_FOR_TYPICAL)
        mean = rows.clip(*np.percentile(rows, _TAME_PERCENTILES, axis=0)).mean(0)
        typical = self._of_regions(mean[None], None, [np.flatnonzero(voxels)], separate=False)
        return replace(typical, before=self.earlier.typical.z if self.earlier else None)

    def means(self, regions: Sequence[np.ndarray]) -> "Spectra":
        """A row for each region, with the mean of its `corrected` spectra, and the noise of a mean of so many voxels.

        Parameters
        ----------
        regions : each region's indices into a flattened map.
        """
        regions = [voxels[self._with_values.take(voxels)] for voxels in regions]
        means = _means(self.corrected.data.reshape(self.mask.size, -1), regions)
        noise = None
        if self.z.noise is not None:
            counts = np.array([max(len(voxels), 1) for voxels in regions])
            noise = np.sqrt(_means(np.square(self.z.noise).ravel(), regions) / counts)[:, None, None]
        rows = self._of_regions(means, noise, regions, separate=True)
        return replace(rows, before=self.earlier.means(regions).z if self.earlier else None)

    @property
    def _with_values(self) -> np.ndarray:
        return self.mask & np.isfinite(self.corrected.data[..., 0])

    def _of_regions(
        self, rows: np.ndarray, noise: np.ndarray | None, regions: Sequence[np.ndarray], separate: bool
    ) -> "Spectra":
        z = ZSpectra(rows[:, None, None], self.z.offsets_ppm, noise=noise, **self.z.acquisition)
        mask = np.isfinite(z.data[..., 0])
        t1_s, b1_rel = (None if known is None else region_means(known, regions) for known in (self.t1_s, self.b1_rel))
        return Spectra(z, mask, t1_s=t1_s, b1_rel=b1_rel, separate=separate)


def region_means(values: np.ndarray, regions: Sequence[np.ndarray]) -> np.ndarray:
    """(region, 1, 1): the means of a map (x, y, z) where it is finite, for regions given by flat indices."""
    known = [voxels[np.isfinite(values.take(voxels))] for voxels in regions]
    return _means(values.ravel(), known)[:, None, None]


def _means(values: np.ndarray, regions: Sequence[np.ndarray]) -> np.ndarray:
    """(region, ...) from (voxel, ...), and NaN for a region without voxels."""
    means = np.full((len(regions), *values.shape[1:]), np.nan, np.float32)
    for index, voxels in enumerate(regions):
        if len(voxels):
            means[index] = values[voxels].mean(0, float)
    return means
