"""The B0 field of a level, from a map or from its own water line, and its drift in time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.account import Account, Verdict
from cestkit.data.brief import Brief
from cestkit.data.coverage import DIP_PPM, water_dip_problem
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.water_line import JaggedDipsError, water_dip
from cestkit.numerics.robust import noise_in

WATER_LINE, B0_RANGE = "Water line", "B0 range"
WELL_SHIMMED_PPM = 0.6
UNKNOWN_DRIFT_PPM = 0.05
"""The standard deviation that is assumed over an examination whose drift was not measured."""
_RANGE_LIMITS_PPM = (WELL_SHIMMED_PPM, 1.2)
_LINE_ERROR_LIMITS_PPM = (0.025, 0.1)
_BROAD_PPM = 4.0
"""A broader line makes flatter spectra, in which a shift matters that much less."""
_UNSEEN_BIAS = 0.005
"""Undetectable bias of B0, as a fraction of the line width. It covers 95 % of simulated samples at 0.5 to 5 µT."""
_NOTABLE_JAGGED_SHARE, _MOST_PULL_PPM = 0.1, 0.035
GIVE_A_MAP = "To take B0 from a separate measurement, give `wasabi`, `wassr` or `b0_map`."
_JAGGED_ADVICE = (
    "Pulsed saturation causes this in liquids, and so does heavy noise. B0 cannot be found from such dips, so "
    f"those spectra get no contrasts. {GIVE_A_MAP}"
)
_LOPSIDED_ADVICE = (
    f"Fast-exchanging pools and MT cause this at high power. The resulting error in B0 biases MTRasym. {GIVE_A_MAP}"
)
MOSTLY_JAGGED = Verdict.fault(WATER_LINE, "poor", "most dips are jagged", _JAGGED_ADVICE)
_METHODS = "Each voxel's offsets were shifted by ΔB0 from {}."
FIELD_DRIFT = "field drift"
NEEDS_MAP_BEFORE = "`b0_map_after` needs a map of the same voxels from before: `b0_map`, `wasabi` or `wassr`."


@dataclass(frozen=True, eq=False, repr=False)
class WaterLine(Brief):
    """What a scan's own water dip shows.

    Attributes
    ----------
    b0_ppm : (x, y, z) where the dip is, or else None, and `problem` says why.
    is_missing : whether the offsets sample a dip that the spectra lack. They are then most likely mislabeled.
    is_jagged : whether most dips are too jagged to place B0.
    jagged_share : where fewer are, the share of the dips that is lost for it.
    error_ppm, width_ppm : the typical standard error of `b0_ppm`, by how well the dips are fitted, and their width.
    pull_ppm, bias_ppm : as in `WaterDip`.
    """

    b0_ppm: np.ndarray | None = None
    problem: str = ""
    is_missing: bool = False
    is_jagged: bool = False
    jagged_share: float = 0.0
    error_ppm: float = 0.0
    width_ppm: float = 0.0
    pull_ppm: float = 0.0
    bias_ppm: float = 0.0

    @property
    def is_sure(self) -> bool:
        return self.b0_ppm is not None and self.error_ppm <= _LINE_ERROR_LIMITS_PPM[0]

    @property
    def weighed_error_ppm(self) -> float:
        """The error of B0, scaled down for a broad water line, where a shift matters less."""
        return self.error_ppm / max(1, self.width_ppm / _BROAD_PPM)

    @property
    def tolerance_ppm(self) -> float:
        """How far the minima of all dips may lie from the true field: about two standard errors."""
        return self.bias_ppm / 2 + self.error_ppm + _UNSEEN_BIAS * self.width_ppm

    def above(self, b0_ppm: np.ndarray) -> float | None:
        """By how much the minima of the dips typically lie above an (x, y, z) map, if the two share a voxel."""
        if self.b0_ppm is None or np.isnan(differences := self.b0_ppm - b0_ppm).all():
            return None
        return float(np.nanmedian(differences)) - self.pull_ppm

    def step_from(self, b0_ppm: np.ndarray, error_ppm: float = 0.0) -> float:
        """What the frequency has changed by since a map with this error, or 0 if the dips' own bias may explain it."""
        step = self.above(b0_ppm)
        return step if step and abs(step) > self.tolerance_ppm + error_ppm else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class B0Field(Brief):
    """ΔB0 in each voxel and at any time, with the errors of a typical voxel. Times are shares of the examination.

    Attributes
    ----------
    b0_ppm, time : (x, y, z) the field, and when it was so.
    drift_ppm : by how much it rises over the examination, steadily and in all voxels.
    error_ppm, drift_error_ppm : the standard errors of the two.
    line : the water line that it is from, or was checked against.
    is_mapped : whether it is from a map.
    """

    b0_ppm: np.ndarray
    time: float
    drift_ppm: float = 0.0
    error_ppm: float = 0.0
    drift_error_ppm: float = UNKNOWN_DRIFT_PPM
    line: WaterLine = WaterLine()
    is_mapped: bool = True

    def at(self, time: float) -> np.ndarray:
        """(x, y, z) the field at this time."""
        return self.b0_ppm + self.drift_ppm * (time - self.time)

    def drift_at(self, times: np.ndarray | float) -> np.ndarray | None:
        """(frame,) what adds to `b0_ppm` at these `times`, or None without drift."""
        return np.asarray(self.drift_ppm * (times - self.time), float) if self.drift_ppm else None


def water_line(z: ZSpectra, mask: np.ndarray) -> WaterLine:
    if z.nucleus != "1H":
        return WaterLine(problem=f"A {z.nucleus} scan has no water line to take B0 from.")
    if problem := water_dip_problem(z.offsets_ppm):
        return WaterLine(problem=f"{problem} {GIVE_A_MAP}")
    try:
        dip = water_dip(z, mask)
    except JaggedDipsError as error:
        return WaterLine(problem=str(error), is_jagged=True)
    except UnsupportedError as error:
        return WaterLine(problem=str(error), is_missing=True)
    own = WaterLine(**vars(dip))
    if own.weighed_error_ppm > _LINE_ERROR_LIMITS_PPM[1]:
        return WaterLine(problem=f"The water dips determine B0 only to within {dip.error_ppm:.2f} ppm.", is_jagged=True)
    return own


def from_water_line(own: WaterLine, dip_time: float, mask: np.ndarray) -> tuple[B0Field, Account]:
    if own.b0_ppm is None:
        raise UnsupportedError(own.problem)
    advice = (
        f"The water dip is too noisy or too broad for a precise B0, which adds noise to the contrasts. {GIVE_A_MAP}"
    )
    figure = f"it determines B0 to within {own.error_ppm:.3f} ppm"
    verdict = Verdict.of(WATER_LINE, own.weighed_error_ppm, _LINE_ERROR_LIMITS_PPM, figure, advice)
    if verdict.grade == "good" and own.bias_ppm > _MOST_PULL_PPM:
        figure = f"the dip is asymmetric, which shifts its center by about {own.bias_ppm:.2f} ppm"
        verdict = Verdict.fault(WATER_LINE, "check", figure, _LOPSIDED_ADVICE)
    if own.jagged_share > _NOTABLE_JAGGED_SHARE:
        verdict = Verdict.fault(WATER_LINE, "check", f"{own.jagged_share:.0%} of the dips are jagged", _JAGGED_ADVICE)
    return B0Field(own.b0_ppm, dip_time, error_ppm=own.bias_ppm, line=own, is_mapped=False), Account(
        notes=["B0 is from the water line of each spectrum.", *_gaps(own.b0_ppm, mask)],
        facts={"source": "water line", "error_ppm": own.error_ppm, "pull_ppm": own.bias_ppm},
        verdicts=[*_range(own.b0_ppm), verdict],
        methods=_METHODS.format("a Lorentzian fit to its water line"),
    )


def from_map(
    z: ZSpectra, mapped: B0Field, own: WaterLine, dip_time: float, mask: np.ndarray
) -> tuple[B0Field, Account]:
    """The `mapped` field at the frequency of the scan's `own` water line, which also fills its gaps in the `mask`."""
    field, step = _at_frequency_of(own, mapped, dip_time), own.step_from(mapped.b0_ppm)
    field = replace(field, error_ppm=math.hypot(field.error_ppm, _noise_of(mapped.b0_ppm)))
    notes, gaps = ["B0 is from the given map or calibration scan."], mask & z.valid & np.isnan(field.b0_ppm)
    methods = _METHODS.format("a field map")
    if step:
        notes.append(
            f"The water line is {step:+.3f} ppm from the map. This was added to the map, since scanners readjust "
            "their frequency between series."
        )
        methods += " A change of the center frequency between the map and the scan was estimated from the water line."
    if gaps.any() and (own_ppm := water_line(z, gaps).b0_ppm) is not None:
        field = replace(field, b0_ppm=np.where(gaps, own_ppm, field.b0_ppm))
        notes.append(
            f"In {np.isfinite(own_ppm).sum()} voxel(s) that the map does not cover, B0 is from the water line."
        )
    return field, Account(
        notes=[*notes, *_gaps(field.b0_ppm, mask)],
        facts={"source": "map", "step_ppm": step, "error_ppm": field.error_ppm},
        verdicts=_range(field.b0_ppm),
        methods=methods,
    )


def _at_frequency_of(own: WaterLine, mapped: B0Field, dip_time: float) -> B0Field:
    """Scanners set their frequency anew between series. That is commoner than a drift, which would look the same."""
    if (difference := own.above(mapped.b0_ppm)) is None:
        return mapped
    if step := own.step_from(mapped.b0_ppm):
        return B0Field(mapped.b0_ppm + step, dip_time, mapped.drift_ppm, own.tolerance_ppm / 2, line=own)
    # The field has changed by no more than this up to the dip, which limits its drift.
    drift_error = min(mapped.drift_error_ppm, abs(difference) / max(dip_time, 1e-6))
    return replace(mapped, error_ppm=abs(difference), drift_error_ppm=drift_error, line=own)


def _noise_of(b0_ppm: np.ndarray) -> float:
    """The noise of an (x, y, z) B0 map, from its second differences, since the true field is smooth."""
    bends = np.diff(b0_ppm, 2, axis=0)
    return float(np.nan_to_num(noise_in(bends[np.isfinite(bends)]))) / math.sqrt(6)


def _gaps(b0_ppm: np.ndarray, mask: np.ndarray) -> list[str]:
    count = np.isnan(b0_ppm[mask]).sum()
    if not count:
        return []
    return [f"{count} of the spectra have no clear water dip within the offsets, so they get no B0 and no contrasts."]


def _range(b0_ppm: np.ndarray) -> list[Verdict]:
    known = b0_ppm[np.isfinite(b0_ppm)]
    if not len(known):
        return []
    low, high = np.percentile(known, [5, 95]).tolist()
    advice = (
        "A large B0 shift moves the peaks to where the offsets are sparse. Treat those areas with caution, and "
        "improve the shim if you can."
    )
    figure = f"{low:+.2f} to {high:+.2f} ppm in 90% of voxels"
    return [Verdict.of(B0_RANGE, max(-low, high), _RANGE_LIMITS_PPM, figure, advice)]


def clocks(spectra: Sequence[ZSpectra]) -> list[ZSpectra]:
    """Stand-ins whose two voxels hold each frame's time, from 0 to 1, and its number in the examination.

    Grouped and averaged like the spectra, they tell when the frames of a level were measured, and which they are.
    """
    lengths = [len(z.offsets_ppm) for z in spectra]
    numbers = np.arange(sum(lengths))
    times = (numbers + 0.5) / len(numbers)
    if len(spectra) == 1 and np.ptp(stamps := spectra[0].frame_table.time_s) > 0:
        times = (stamps - stamps.min()) / np.ptp(stamps)
    parts = np.split(np.array([times, numbers])[:, None], np.cumsum(lengths)[:-1], axis=-1)
    return [ZSpectra(part, z.offsets_ppm, **z.acquisition) for z, part in zip(spectra, parts, strict=True)]


def read_clocks(*parts: ZSpectra) -> tuple[np.ndarray, np.ndarray]:
    """(frame,) the times and the numbers that some `clocks` hold."""
    times, numbers = np.concatenate([part.data[:, 0, 0] for part in parts], axis=-1)
    return times, numbers.astype(int)


def time_of_dip(offsets_ppm: np.ndarray, times: np.ndarray | float) -> float:
    """When the water line was measured, or else the middle of the frames."""
    in_dip = abs(offsets_ppm) <= DIP_PPM
    return float(np.average(np.broadcast_to(times, in_dip.shape), weights=in_dip if in_dip.any() else None))


def between_maps(before: np.ndarray, after: np.ndarray | None, time: float) -> B0Field:
    """The field that (x, y, z) maps from the start and the end give for this `time`. One map tells only the start."""
    if after is None:
        return B0Field(before, time=0)
    if not np.isfinite(after - before).any():
        raise CestError(NEEDS_MAP_BEFORE)
    total = float(np.nanmedian(after - before))
    return B0Field(before + time * np.nan_to_num(after - before, nan=total), time, total, drift_error_ppm=0)


def account_of(field: B0Field) -> Account:
    return Account(
        notes=[
            f"The field drifted by {field.drift_ppm:+.3f} ppm, according to the field maps before and after the scan. "
            "Each frame was corrected for it."
        ],
        facts={"drift_ppm": field.drift_ppm},
        methods="A linear drift of B0 was corrected frame by frame.",
    )
