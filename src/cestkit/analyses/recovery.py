"""Whether a scan supports a pool's maps: the analysis must recover that pool from simulated twins of the scan.

Fitting well is no evidence, as a line that belongs to no pool can fit to the noise. Twins have the scan's offsets and
its spectra, and what each pool does in them is known.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cestkit.analyses.base import Analysis, Claim, Findings
from cestkit.analyses.twin_scan import TwinScan
from cestkit.contrasts.sampling import is_sampled
from cestkit.data.errors import UnsupportedError
from cestkit.fitting.twins import MT, Guess, Twins, with_tissue

MOST_ERROR = 1 / 3
"""A map is withheld if it would be off by more than this share of its pool's mean effect, as a root mean square."""
_FOREIGN_CHANGE = 0.2
"""What a map shows without its pool is taken to change by this share from region to region."""
_LEAST_LEVEL_ERROR, _LEAST_DIFFERENCE_ERROR = 0.002, 0.001
"""In Z. The twins miss the tip of a line that is narrower than the offsets are apart."""
_WORST_MISFIT = 0.025
_FAINT_EFFECT, _FOCUS_SHARE, _FOCUS_GAIN = 0.01, 0.01, 4
"""A pool that is faint overall is judged in that share of the voxels where it is most, if it gains so much there."""
_WIDEST_STEP, _LEAST_REACH = 1.4, 1.1
"""In a line's half-widths: the most that the offsets around it may be apart, and the least that they must reach."""
_HIGH_NUTATION_PPM = 0.2
_LIMIT_ON_MINOR, _LIMIT_ON_B0_LINE, _LIMIT_ON_GUESSED_MT = 0.15, 0.2, 0.25
_COARSE_STEPS, _LIMIT_ON_COARSE_STEPS = (1.05, 1.2), 0.18
"""In a line's half-widths: the steps from which on its tip is in part a guess, and from which on that limit holds."""
_MT_COVERED = (0.55, 0.9)
"""In its half-widths: the reach of the offsets up to which MT is guessed, and from which on it is known."""
_NO_EFFECT = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """An analysis tried on the twins of a scan. Its arrays have a row for each set of twins."""

    analysis: Analysis
    scan: TwinScan

    @cached_property
    def doubts(self) -> list[dict[str, str]]:
        """For each set, the pools that the scan does not support, with the reason and what to do instead."""
        return [
            {pool: reason for pool in self._claims if (reason := self._reason(pool, index))}
            for index in range(len(self._misfit))
        ]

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
        """(set,) for each pool: the root mean square of its map's error in the twins, over its typical effect."""
        return self._errors_of(self.analysis)

    @cached_property
    def _claims(self) -> Mapping[str, Claim]:
        return self.analysis.claims()

    @cached_property
    def _pools(self) -> tuple[list[Guess], dict[str, int]]:
        claims = self._claims.items()
        return with_tissue({pool: Guess(c.center_ppm, c.width_ppm / 2, leeway_ppm=c.leeway_ppm) for pool, c in claims})

    @cached_property
    def _twins(self) -> Twins:
        return self.scan.twins(self._pools[0])

    @cached_property
    def _unexplained(self) -> np.ndarray:
        return self.scan.unexplained(self._twins)

    @cached_property
    def _misfit(self) -> np.ndarray:
        """(set,): the median passes over the water dip, and over a group of voxels that is no tissue."""
        return np.median(abs(self._unexplained), axis=(1, 2))

    @cached_property
    def _mean_effects(self) -> dict[str, np.ndarray]:
        return {pool: self._effect(self._twins, pool).mean(1) for pool in self._claims}

    def _effect(self, tissue: Twins, pool: str) -> np.ndarray:
        return tissue.effect(self._pools[1][pool], self._claims[pool].offset_ppm)

    def _model_error(self, pool: str) -> float:
        return self._twins.guesses[self._pools[1][pool]].model_error

    def _errors_of(self, analysis: Analysis) -> dict[str, np.ndarray]:
        """For those of its claims that the twins were made for."""
        own = self._claims
        claims = {
            pool: claim
            for pool, claim in analysis.claims().items()
            if pool in own and claim.offset_ppm == own[pool].offset_ppm
        }
        if analysis.shows_levels:
            return self._errors_of_levels(analysis, claims)
        return self._errors_of_differences(analysis, claims)

    def _errors_of_levels(self, analysis: Analysis, claims: Mapping[str, Claim]) -> dict[str, np.ndarray]:
        varied, errors = self._twins.varied(analysis.b0_error_ppm), {}
        found = self._maps(analysis, [self._z(varied)])
        for pool, claim in claims.items():
            effect = self._effect(varied, pool)
            missed = np.hypot(_rms(found[claim.map][0] - effect), max(self._model_error(pool), _LEAST_LEVEL_ERROR))
            # Where the spectra leave an effect open, a few twins have a large one, and the mean would flatter the map.
            errors[pool] = missed / np.maximum(np.median(effect, 1), _NO_EFFECT)
        return errors

    def _errors_of_differences(self, analysis: Analysis, claims: Mapping[str, Claim]) -> dict[str, np.ndarray]:
        """By how much a map moves with all else, over what its pool adds to it. Halving the pool shows the latter."""
        twins, varied, errors = self._twins, self._twins.varied(analysis.b0_error_ppm), {}
        halved = [twins.halved(self._pools[1][pool]) for pool in claims]
        elsewhere = self._z(varied) + self.scan.regional_errors()
        found = self._maps(analysis, [self._z(twins), elsewhere, *map(self._z, halved)])
        for number, (pool, claim) in enumerate(claims.items()):
            (as_is, in_varied, *in_halved), effect = found[claim.map], self._effect(twins, pool)
            gain = (as_is - in_halved[number]) / np.maximum(effect - self._effect(halved[number], pool), _NO_EFFECT)
            own = gain * effect
            crosstalk = in_varied - as_is - gain * (self._effect(varied, pool) - effect)
            in_twins = np.hypot(_rms(crosstalk), _FOREIGN_CHANGE * _rms(as_is - own))
            missed = np.hypot(in_twins, max(self._model_error(pool), _LEAST_DIFFERENCE_ERROR))
            errors[pool] = missed / np.maximum(own.mean(1), _NO_EFFECT)
        return errors

    def _z(self, tissue: Twins) -> np.ndarray:
        """(set, twin, distinct offset). What the measured spectra have and the twins lack is in it too."""
        return tissue.z(self.scan.offsets_ppm) + self._unexplained + self.scan.frame_errors()

    def _maps(self, analysis: Analysis, tissues: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """(tissue, set, twin) by name, and 0 where there is no value."""
        maps = analysis.run(self.scan.as_spectra(tissues)).maps
        return {one.name: np.moveaxis(np.nan_to_num(one.values), -1, 0) for one in maps}

    def _holds_in_focus(self, pool: str, values: np.ndarray) -> bool:
        overall, known = self._mean_effects[pool][0], self.scan.voxels & np.isfinite(values)
        if overall >= _FAINT_EFFECT or not known.any():
            return False
        threshold = np.quantile(values[known], 1 - _FOCUS_SHARE)
        if threshold < _FOCUS_GAIN * overall:
            return False
        focus = Recovery(self.analysis, TwinScan(self.scan.spectra, known & (values >= threshold)))
        there = focus._mean_effects[pool][0]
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
        claim, half_width_ppm = self._claims[pool], self._twins.half_widths_ppm[index, self._pools[1][pool]]
        if unseen := _unseen(claim, self.scan.offsets_ppm, half_width_ppm):
            return unseen
        error, limit = self.errors[pool][index], self._limit(claim, index)
        step = _step_ppm(claim, self.scan.offsets_ppm) / half_width_ppm
        limit_by_step = np.interp(step, _COARSE_STEPS, (MOST_ERROR, _LIMIT_ON_COARSE_STEPS))
        if error <= min(limit, limit_by_step):
            return ""
        what = "the result is" if self.analysis.shows_levels else "its differences between regions are"
        amount = f"by {error:.0%}" if error < 1 else "by more than the pool's whole effect"
        if error <= limit:
            cause = f", and may be by more: {_finer_steps(half_width_ppm)}"
        else:
            cause = "" if claim.is_minor else self._cause(pool, index)
        return f"in simulations of this scan {what} off {amount}{cause}"

    def _limit(self, claim: Claim, index: int) -> float:
        """Less than `MOST_ERROR` where the twins rest more on guesses, and so show less than the whole error."""
        if claim.shows_b0:
            return _LIMIT_ON_B0_LINE
        if not self.analysis.shows_levels:
            return MOST_ERROR
        if claim.is_minor:
            return _LIMIT_ON_MINOR
        covered = abs(self.scan.offsets_ppm).max() / self._twins.half_widths_ppm[index, MT]  # which is under every pool
        return float(np.interp(covered, _MT_COVERED, (_LIMIT_ON_GUESSED_MT, MOST_ERROR)))

    def _cause(self, pool: str, index: int) -> str:
        for words, errors in self._alternatives.items():
            if pool in errors and errors[pool][index] <= _LIMIT_ON_GUESSED_MT:
                return f", but only by {errors[pool][index]:.0%} with {words}"
        if self._twins.nutation_ppm[index] > _HIGH_NUTATION_PPM:
            return ". At this power the lines merge: lower B1, or use a contrast that claims no single pool (MTRasym)"
        if self._mean_effects[pool][index] < _FAINT_EFFECT:
            return ". The pool is absent, or too faint to tell from its neighbors"
        return ". Its line overlaps those of its neighbors"


def _rms(of_twins: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(of_twins).mean(1))


def _step_ppm(claim: Claim, offsets_ppm: np.ndarray) -> float:
    """How far apart the offsets are on a line. The median passes over one lost frame."""
    nearest = np.sort(offsets_ppm[np.argsort(abs(offsets_ppm - claim.center_ppm))[:4]])
    return float(np.median(np.diff(nearest)))


def _finer_steps(half_width_ppm: float) -> str:
    return f"the line is about {2 * half_width_ppm:.2g} ppm wide, and needs offsets {half_width_ppm:.2f} ppm apart"


def _unseen(claim: Claim, offsets_ppm: np.ndarray, half_width_ppm: float) -> str:
    """Why the offsets miss a line, if they do. Its twins then rest on guesses alone, and prove nothing."""
    if abs(offsets_ppm - claim.offset_ppm).min() > half_width_ppm / 4 and not is_sampled(offsets_ppm, claim.offset_ppm):
        return f"no offset is near {claim.offset_ppm:g} ppm"
    if _step_ppm(claim, offsets_ppm) > _WIDEST_STEP * half_width_ppm:
        return _finer_steps(half_width_ppm)
    widest_ppm = max(half_width_ppm, claim.width_ppm / 2)  # a line that is cut off looks narrower than it is
    if abs(offsets_ppm - claim.center_ppm).max() < _LEAST_REACH * widest_ppm:
        return f"the offsets end within the line, which needs some out to ±{2 * widest_ppm:.0f} ppm"
    return ""
