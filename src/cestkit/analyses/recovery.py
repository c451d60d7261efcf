"""Whether a scan supports a pool's maps: the analysis must recover that pool from simulated twins of the scan.

Fitting well is no evidence, as a line that belongs to no pool can fit to the noise. Twins have the scan's offsets and
its spectra, and what each pool does in them is known.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cestkit.analyses.base import Analysis, Claim, Findings
from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.sampling import is_sampled
from cestkit.data.casorati import some_rows
from cestkit.data.errors import UnsupportedError
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import ZSpectra
from cestkit.fitting.twins import BROAD_PPM, Guess, Twins, deviates, twins_of
from cestkit.numerics.interpolate import merge_repeats

MOST_ERROR = 1 / 3
"""A map is withheld if it would be off by more than this share of its pool's mean effect, as a root mean square."""
_TWINS_OF_AN_IMAGE, _TWINS_OF_A_ROW = 96, 32
_CLASSES, _SHIFTS_OF_A_CLASS = 8, 3
_LEAST_GROUP, _ROWS_FOR_GROUPS, _USUAL_SHARE = 30, 8000, 0.85
_FRAME_ERROR = 0.001
"""What is left of noise and artifacts in a frame at best. An answer that hangs on less is none."""
_WORST_MISFIT = 0.025
_FAINT_EFFECT, _FOCUS_SHARE, _FOCUS_GAIN = 0.01, 0.01, 4
"""A pool that is faint overall is judged in that share of the voxels where it is most, if it gains so much there."""
_WIDEST_STEP, _LEAST_REACH = 1.15, 0.85
"""In a line's half-widths: the most that the offsets around it may be apart, and the least that they must reach."""
_HIGH_NUTATION_PPM = 0.2
_CLEARLY_RIGHT, _LIMIT_ON_GUESSED_MT = 0.25, 0.18


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """An analysis tried on twins, in one set for an image or a set for each of separate spectra.

    Attributes
    ----------
    spectra : the scan's.
    measured, shifts_ppm : (set, twin, distinct offset) the spectrum that each twin stands for, and its ΔB0 (set, twin).
    """

    analysis: Analysis
    spectra: Spectra
    measured: np.ndarray
    shifts_ppm: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis, spectra: Spectra) -> "Recovery":
        """For an image, or for the rows of separate spectra that are in their mask."""
        if not spectra.separate:
            return cls._of_voxels(analysis, spectra, spectra.mask)
        rows, shifts = map(np.nan_to_num, _rows(spectra.z, spectra.mask, most=2 * spectra.mask.size))
        return cls(analysis, spectra, *(np.repeat(values[:, None], _TWINS_OF_A_ROW, 1) for values in (rows, shifts)))

    @classmethod
    def _of_voxels(cls, analysis: Analysis, spectra: Spectra, voxels: np.ndarray) -> "Recovery":
        rows, shifts = _rows(spectra.z, spectra.z.usable(voxels), _ROWS_FOR_GROUPS)
        placed = np.flatnonzero(np.isfinite(shifts))
        if not len(placed):
            raise UnsupportedError("No voxel has a spectrum that could be corrected for B0.")
        usual = placed[_usual(rows[placed])]
        rows, shifts = rows[usual], shifts[usual]
        groups = _groups(rows, shifts)
        of_twin = np.arange(_TWINS_OF_AN_IMAGE) * len(groups) // _TWINS_OF_AN_IMAGE
        medians = (np.array([np.median(values[group], 0) for group in groups]) for values in (rows, shifts))
        return cls(analysis, spectra, *(values[None, of_twin] for values in medians))

    @cached_property
    def doubts(self) -> list[dict[str, str]]:
        """For each set, the pools that the scan does not support, with the reason and what to do instead."""
        found: list[dict[str, str]] = [{} for _ in self.measured]
        for pool in self._claims:
            for index, doubts in enumerate(found):
                if reason := self._reason(pool, index):
                    doubts[pool] = reason
        return found

    def doubts_given(self, findings: Findings) -> dict[str, str]:
        """An image's `doubts`, without those of pools that are supported in the few voxels which have them."""
        values = {one.name: one.values for one in findings.maps}
        return {
            pool: reason
            for pool, reason in self.doubts[0].items()
            if not self._holds_in_focus(pool, values[self._claims[pool].map])
        }

    @cached_property
    def errors(self) -> dict[str, np.ndarray]:
        """(set,) for each pool: the root mean square of its map's error in the twins, over its mean effect."""
        return self._errors_of(self.analysis)

    @cached_property
    def effects(self) -> dict[str, np.ndarray]:
        """(set, twin) for each pool: by how much it lowers Z."""
        return {pool: self._varied.effect(pool, claim.offset_ppm) for pool, claim in self._claims.items()}

    @cached_property
    def _claims(self) -> Mapping[str, Claim]:
        return self.analysis.claims()

    @cached_property
    def _offsets(self) -> np.ndarray:
        return merge_repeats(self.spectra.z.offsets_ppm, self.spectra.z.offsets_ppm)[0]

    @cached_property
    def _twins(self) -> Twins:
        guesses = {
            pool: Guess(claim.center_ppm, claim.width_ppm / 2, leeway_ppm=claim.leeway_ppm)
            for pool, claim in self._claims.items()
        }
        return twins_of(self.measured, self._offsets, self.shifts_ppm, guesses, self.spectra.z)

    @cached_property
    def _varied(self) -> Twins:
        return self._twins.varied()

    @cached_property
    def _unexplained(self) -> np.ndarray:
        return self.measured - self._twins.z(self._offsets)

    @cached_property
    def _simulated(self) -> Spectra:
        """The varied twins as a scan. What the measured spectra have and the twins lack is in it too."""
        z, twins = self.spectra.z, self.measured.shape[1]
        rows = self._varied.z(self._offsets) + self._unexplained
        rows += _FRAME_ERROR * deviates(twins, len(self._offsets), seed=4)
        grid = (*rows.shape[:2], 1)
        shifts = None if z.b0_ppm is None else self.shifts_ppm[..., None]
        simulated = ZSpectra(
            rows[:, :, None, repeat_labels(z.offsets_ppm)], z.offsets_ppm, b0_ppm=shifts, **z.acquisition
        )
        t1_s = None if self.spectra.t1_s is None else np.full(grid, np.nanmedian(self.spectra.t1_s), np.float32)
        return Spectra(simulated, np.ones(grid, bool), t1_s=t1_s)

    def _errors_of(self, analysis: Analysis) -> dict[str, np.ndarray]:
        found = {one.name: one.values[..., 0] for one in analysis.run(self._simulated).maps}
        errors, own = {}, self._claims
        for pool, claim in analysis.claims().items():
            if pool in own and claim.offset_ppm == own[pool].offset_ppm:
                missed = np.nan_to_num(found[claim.map]) - claim.share * self.effects[pool]
                mean_effect = np.maximum(claim.share * self.effects[pool].mean(1), 1e-6)
                errors[pool] = np.sqrt(np.square(missed).mean(1)) / mean_effect
        return errors

    @cached_property
    def _misfit(self) -> np.ndarray:
        """(set,): the median passes over the water dip, and over a group of voxels that is no tissue."""
        return np.median(abs(self._unexplained), axis=(1, 2))

    @cached_property
    def _half_widths(self) -> dict[str, np.ndarray]:
        return {pool: self._twins.half_width_ppm(pool) for pool in self._claims}

    def _holds_in_focus(self, pool: str, values: np.ndarray) -> bool:
        overall, known = self.effects[pool].mean(), self.spectra.mask & np.isfinite(values)
        if overall >= _FAINT_EFFECT or not known.any():
            return False
        threshold = np.quantile(values[known], 1 - _FOCUS_SHARE)
        if threshold < _FOCUS_GAIN * overall:
            return False
        focus = self._of_voxels(self.analysis, self.spectra, known & (values >= threshold))
        there = focus.effects[pool].mean()
        elsewhere_off = self.errors[pool][0] * overall
        stands_out = there >= _FOCUS_GAIN * overall and elsewhere_off <= there * MOST_ERROR / 2
        return bool(stands_out and not focus._reason(pool, 0))

    @cached_property
    def _alternatives(self) -> Mapping[str, Mapping[str, np.ndarray]]:
        """The `errors` of each of the analysis' alternatives."""
        errors = {}
        for words, other in self.analysis.alternatives().items():
            with suppress(UnsupportedError):
                errors[words] = self._errors_of(other)
        return errors

    def _reason(self, pool: str, index: int) -> str:
        """Why a set does not support a pool, or nothing if it does."""
        if not self._misfit[index] < _WORST_MISFIT:
            return "no mixture of pools would give such a spectrum"
        claim, error = self._claims[pool], self.errors[pool][index]
        if unseen := _unseen(claim, self._offsets, self._half_widths[pool][index]):
            return unseen
        if error <= self._limit(claim, index):
            return ""
        amount = f"by {error:.0%}" if error < 1 else "by more than the pool's whole effect"
        return f"in simulations of this scan the result is off {amount}{self._cause(pool, index)}"

    def _limit(self, claim: Claim, index: int) -> float:
        """Less than `MOST_ERROR` where the twins rest more on guesses, and so show less than the whole error."""
        covered = abs(self._offsets).max() / self._twins.half_width_ppm()[index]  # of the MT line, under every pool
        limit = float(np.interp(covered, (_LEAST_REACH / 2, _LEAST_REACH), (_LIMIT_ON_GUESSED_MT, MOST_ERROR)))
        if claim.is_minor or claim.width_ppm / 2 >= BROAD_PPM:
            return min(limit, _CLEARLY_RIGHT)
        return limit

    def _cause(self, pool: str, index: int) -> str:
        for words, errors in self._alternatives.items():
            if pool in errors and errors[pool][index] <= _CLEARLY_RIGHT:
                return f", but only by {errors[pool][index]:.0%} with {words}"
        if self._twins.nutation_ppm[index] > _HIGH_NUTATION_PPM:
            return ". At this power the lines merge: lower B1, or use a contrast that claims no single pool (MTRasym)"
        if self.effects[pool][index].mean() < _FAINT_EFFECT:
            return ". The pool is absent, or too faint to tell from its neighbors"
        return ". A `model` with other pools, or offsets that reach farther, may tell it from its neighbors"


def _unseen(claim: Claim, offsets_ppm: np.ndarray, half_width_ppm: float) -> str:
    """Why the offsets miss a line, if they do. Its twins then rest on guesses alone, and prove nothing."""
    if abs(offsets_ppm - claim.offset_ppm).min() > half_width_ppm / 4 and not is_sampled(offsets_ppm, claim.offset_ppm):
        return f"no offset is near {claim.offset_ppm:g} ppm"
    nearest = np.sort(offsets_ppm[np.argsort(abs(offsets_ppm - claim.center_ppm))[:4]])
    if np.median(np.diff(nearest)) > _WIDEST_STEP * half_width_ppm:
        return f"the line is about {2 * half_width_ppm:.2g} ppm wide, and needs offsets {half_width_ppm:.2f} ppm apart"
    widest_ppm = max(half_width_ppm, claim.width_ppm / 2)  # a line that is cut off looks narrower than it is
    if abs(offsets_ppm - claim.center_ppm).max() < _LEAST_REACH * widest_ppm:
        return f"the offsets end within the line, which needs some out to ±{2 * widest_ppm:.0f} ppm"
    return ""


def _rows(z: ZSpectra, voxels: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The spectra (row, distinct offset) of about `most` of the voxels, and their shifts (row,)."""
    shifts = np.zeros(z.grid, np.float32) if z.b0_ppm is None else z.b0_ppm
    rows = merge_repeats(z.offsets_ppm, some_rows(z.data, voxels, most))[1]
    return rows, some_rows(shifts[..., None], voxels, most)[:, 0]


def _usual(rows: np.ndarray) -> np.ndarray:
    """The indices of the rows that are shaped most like their median. Scalp and vessels do not decide for a brain."""
    oddness = np.median(abs(np.diff(rows - np.median(rows, 0), axis=1)), 1)
    return oddness.argsort()[: math.ceil(_USUAL_SHARE * len(rows))]


def _groups(rows: np.ndarray, shifts: np.ndarray) -> list[np.ndarray]:
    """The indices of rows that are alike: classes from the most to the least saturated, split by their shift.

    A group's median has little noise and passes over fat. As its rows share their B0, it needs no interpolation, which
    would blunt narrow lines.
    """
    affordable = max(len(rows) // _LEAST_GROUP, 1)
    parts = min(_SHIFTS_OF_A_CLASS, affordable)
    groups = []
    for members in np.array_split(rows.mean(1).argsort(), min(_CLASSES, affordable // parts)):
        for part in np.array_split(members[shifts[members].argsort()], parts):
            spare = max(len(part) - max(len(part) // 3, _LEAST_GROUP), 0)
            groups.append(part[spare // 2 : len(part) - spare // 2])
    return groups
