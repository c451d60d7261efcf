"""Before the scan: which maps a protocol will give, how large, and how noisy."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Unpack

import numpy as np

from cestkit.analyses.base import Analysis
from cestkit.analyses.registry import chosen_analyses
from cestkit.analyses.spectra import Spectra
from cestkit.corrections.normalization import normalize
from cestkit.corrections.repeats import average_repeats
from cestkit.data.acquisition import TRAIN
from cestkit.data.brief import Table
from cestkit.data.coverage import water_dip_problem
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.keywords import PlanKeywords
from cestkit.data.maps import Map
from cestkit.data.options import with_keywords
from cestkit.data.series import Series
from cestkit.fitting.water_line import fit_water_line
from cestkit.io.options import ReadOptions
from cestkit.io.protocol import settled_protocol
from cestkit.io.stored import Protocol as Stated
from cestkit.physics.options import SpinOptions
from cestkit.physics.pool_files import load_spin_system, typed_values
from cestkit.physics.pulseq import load_sequence
from cestkit.physics.sequence import block_sequence
from cestkit.physics.simulate import tuned
from cestkit.pipeline.advice import Adviser
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import analyze, check_analyses, suited
from cestkit.pipeline.results import Row
from cestkit.pipeline.settings import PlanSettings, Settings
from cestkit.pipeline.steps.protocol import chosen_maps
from cestkit.planning.choice import Choice, choose_maps
from cestkit.planning.options import PlanOptions
from cestkit.planning.protocol import Protocol, reference_tissue

_COPIES = (20, 20, 1)
"""Their standard deviation is right to 4 %."""
_CHANGE = 0.1
_ERRORS_APART = 2.8
"""A difference of this many standard errors is detected at p < 0.05 with a power of 80 %."""
_MOST_PROTOCOLS = 200
_M0_PPM = -300.0
_ONLY_IF_TOLD = "A run does not make it by default. To get it, give `b0_map`, `sample` or `analysis`."


@with_keywords(PlanSettings, without=("power",))
def plan(offsets: Any = None, **options: Unpack[PlanKeywords]) -> list[Row]:
    """What a run will make of a protocol, by simulation and before any scan.

    Parameters
    ----------
    offsets : in ppm, as numbers, text or a file. Without one for M0, one image of it is taken to be added.

    Returns
    -------
    A row for each contrast that the offsets allow, at each B1 and saturation time, as in plan.csv: whether a run writes
    it by `default`, or else the `reason`; its `specificity` and what else it is `moved_by`; its `size`; its `error` in
    one voxel without denoising; and the `voxels` that each of two regions needs to show a change of 10 %.

    Examples
    --------
    >>> rows = ck.plan("-6:0.25:6", larmor_mhz=298, b1_ut=0.6, saturation_s=2)
    >>> [row["default"] for row in rows if row["map"] == "mtr_ld_amide"]
    [True]
    """
    given = PlanSettings.checked(offsets=offsets, **options)
    settings = Settings.checked(**given.model_dump(exclude=set(PlanOptions.model_fields), exclude_unset=True))
    check_analyses(settings)
    return Table(row for scan in _planned_scans(given) for row in _rows(scan, given.snr, settings))


@dataclass(frozen=True, eq=False)
class _PlannedScan:
    """`frames` has one voxel, and all that a run would know of the frames."""

    frames: Series
    protocol: Protocol


def _planned_scans(given: PlanSettings) -> Iterator[_PlannedScan]:
    times_s = given.saturation_s or tuple(filter(None, [given.train_s]))
    if given.sequence is None and not (given.offsets and given.b1_ut and times_s and given.larmor_mhz):
        raise CestError("Give either `sequence`, or all of `offsets`, `larmor_mhz`, `b1_ut` and `saturation_s`.")
    if given.sequence is not None and (timed := [name for name in ("saturation_s", *TRAIN) if getattr(given, name)]):
        raise CestError(f"The `sequence` has its own timing: leave `{timed[0]}` out.")
    stated = settled_protocol(
        Stated(), "", ReadOptions(offsets=given.sequence or given.offsets, larmor_mhz=given.larmor_mhz), None
    )
    sequence = load_sequence(given.sequence) if given.sequence else None
    if not (larmor_mhz := stated.larmor_mhz or (sequence and sequence.design_mhz)):
        raise CestError("The scanner's frequency is unknown: give `larmor_mhz`.")
    frames = _frames(stated, larmor_mhz)
    tissue = load_spin_system(given.pools, larmor_mhz=larmor_mhz) if given.pools else None
    tissue = tissue or reference_tissue(given.sample or "brain", larmor_mhz)
    if tissue.hyperpolarized:
        raise CestError("A plan is for protons, and these `pools` are hyperpolarized.")
    tissue = tissue.with_values(**typed_values(SpinOptions(pool_values=given.pool_values)))
    offsets_ppm = tuple(frames.offsets_ppm[frames.saturated].tolist())
    if sequence is None:
        settings = list(product(given.b1_ut, times_s))
        played = (block_sequence(offsets_ppm, *own, larmor_mhz=larmor_mhz, **given.train) for own in settings)
    else:
        b1_ut, saturation_s = _one_level(frames)
        tuned(tissue, sequence)  # refuses one that is meant for another field
        sequence = replace(sequence, m0_frames=tuple(np.flatnonzero(~frames.saturated[: len(sequence)]).tolist()))
        settings = [(own, saturation_s) for own in given.b1_ut or (b1_ut,)]
        played = (sequence.at_powers(np.array([own / b1_ut])) for own, _ in settings)
    if len(settings) > _MOST_PROTOCOLS:
        raise CestError(f"That is {len(settings)} protocols, and the limit is {_MOST_PROTOCOLS}.")
    for (b1_ut, saturation_s), own in zip(settings, played, strict=True):
        told = replace(frames, b1_ut=b1_ut, saturation_s=saturation_s, **given.train)
        yield _PlannedScan(told, Protocol(offsets_ppm, b1_ut, saturation_s, "brain", tissue, sequence=own))


def _frames(stated: Stated, larmor_mhz: float) -> Series:
    def series(offsets_ppm: np.ndarray, **known: Any) -> Series:
        return Series(np.ones((1, 1, 1, len(offsets_ppm))), offsets_ppm, larmor_mhz=larmor_mhz, **known)

    offsets_ppm = np.asarray(stated.offsets, float)
    frames = series(offsets_ppm, b1_ut=stated.b1_ut, saturation_s=stated.saturation_s, m0_frames=stated.m0_frames)
    if not frames.saturated.any():
        raise CestError("All offsets are so far from water that they count as M0.")
    if frames.m0_choice is not None:
        return frames
    known = {name: getattr(frames, name) for name in ("b1_ut", "saturation_s") if np.ndim(getattr(frames, name)) == 0}
    return series(np.r_[offsets_ppm, _M0_PPM], **known)


def _one_level(frames: Series) -> tuple[float, float]:
    table = frames.frame_table[frames.saturated]
    if len(table.levels()) > 1 or np.isnan([table.b1_ut, table.saturation_s]).any():
        raise CestError("The `sequence` must saturate all offsets alike, with one B1 and for one time.")
    return float(table.b1_ut[0]), float(table.saturation_s[0])


def _rows(scan: _PlannedScan, snr: float, settings: Settings) -> Iterator[Row]:
    """The noisy copies go through the analyses twice: as in a run, and with every contrast asked for."""
    protocol, copies = scan.protocol, _noisy_copies(scan, snr)
    every = chosen_analyses((), "1H")
    in_run = suited(every, copies, settings)
    choices, _ = chosen_maps(in_run, copies, copies.z.offsets_ppm, settings)
    written, withheld = _maps(in_run, copies, choices, settings)
    adviser = Adviser(settings, (), [copies.z])

    if copies.z.b0_ppm is None:  # as from a map
        copies = replace(copies, z=copies.z.with_shift(np.zeros(_COPIES)))
    if "pcr" in protocol.substances:
        settings = settings.model_copy(update={"sample": "muscle"})
    allowed = suited(every, copies, settings)
    settings = settings.model_copy(update={"analysis": tuple(kind.name for kind in allowed)})
    maps, _ = _maps(allowed, copies, choose_maps(allowed, protocol, settings), settings)
    for name, one in maps.items():
        reason = "" if name in written else adviser.text(withheld.get(name, _ONLY_IF_TOLD))
        yield {
            "map": name,
            "b1_ut": protocol.b1_ut,
            "saturation_s": protocol.saturation_s,
            "default": name in written,
            **_figures(one),
            "reason": reason,
        }


def _maps(
    analyses: Sequence[type[Analysis]], copies: Spectra, choices: dict[str, Choice], settings: Settings
) -> tuple[dict[str, Map], dict[str, str]]:
    outcomes, withheld = analyze(analyses, copies, choices, settings, Log())
    maps = (one for outcome in outcomes.values() for one in outcome.maps if one.quantity.b1_scaling != "none")
    return {one.name: one for one in maps}, withheld


def _noisy_copies(scan: _PlannedScan, snr: float) -> Spectra:
    """Magnitude images of the tissue, normalized and with B0 from the water line, as a run would have them."""
    frames = scan.frames
    signal = np.ones(len(frames.offsets_ppm))
    signal[frames.saturated] = scan.protocol.spectra().z.data.ravel()
    real, imaginary = np.random.default_rng(0).normal(0, 1 / snr, (2, *_COPIES, len(signal)))
    z = average_repeats(normalize(replace(frames, data=np.hypot(signal + real, imaginary))))
    if not water_dip_problem(z.offsets_ppm):
        with suppress(UnsupportedError):
            z = z.with_shift(fit_water_line(z))
    return Spectra(z, np.ones(_COPIES, bool))


def _figures(one: Map) -> Row:
    """For a map of a pool, the change is one of that pool. For any other it is one of the map."""
    values = one.values[np.isfinite(one.values)].astype(float)
    size, error = (values.mean(), values.std()) if len(values) > 1 else (np.nan, np.nan)
    change = _CHANGE * abs(size)
    if one.specificity is not None:
        change = _CHANGE * one.specificity.slope if one.specificity.value else 0
    voxels = 2 * np.square(_ERRORS_APART * error / change) if change > 0 else np.nan
    return {
        "specificity": one.specificity and round(one.specificity.value, 2),
        "moved_by": one.specificity and one.specificity.moved_by,
        "size": float(size),
        "error": float(error),
        "unit": one.quantity.unit,
        "voxels": max(int(np.ceil(voxels)), 1) if np.isfinite(voxels) else None,
    }
