"""From a run's options and a scan to the arguments of `fit_exchange`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.analyses.exchange.options import ExchangeOptions, is_fingerprinting
from cestkit.analyses.spectra import Spectra
from cestkit.data.account import listed
from cestkit.data.coverage import water_dip_problem
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import Series, ZSpectra
from cestkit.fitting.exchange.fit import ExchangeFit, fit_exchange
from cestkit.fitting.exchange.frames import (
    is_block,
    readouts_by_setting,
    readouts_in_order,
    stated_sequence,
)
from cestkit.fitting.exchange.parameters import Bounds, FreeParameters, default_bounds
from cestkit.fitting.exchange.surrogate import Surrogate
from cestkit.io.numbers import to_number
from cestkit.io.pulseq.frames import read_pulseq
from cestkit.physics.options import Signal
from cestkit.physics.pool_files import chosen_system, shipped_systems, typed_values
from cestkit.physics.pulseq import load_sequence
from cestkit.physics.sequence import PULSE, READ, PulseSequence, is_train
from cestkit.physics.simulate import tuned
from cestkit.physics.spin_system import MT, WATER, Pool, SpinSystem

_MOST_SOLUTES_BY_DEFAULT = 3
_FEWEST_OFFSETS_FOR_A_SHIFT = 7
_B0_CORRECTION_PPM = 0.25
_LONG_T2_S = 0.2
_ROUNDING = 1e-3  # of Z in a table
_PEAKS_OF_REACH = 1.4  # how far from water shaped pulses leave a fine structure, in their peak amplitudes
_ANY_MT, _MT_FRACTIONS = Pool(t1=1.0, t2=2e-5, f=0.01, k=40), (1e-6, 0.3)
"""A Lorentzian line between those of gels and of tissues, from none at all to that of white matter and beyond."""
_MT_T2_S = (2.5e-6, 4e-5)
"""As a rival of the solutes, it may be any from the usual line of tissue to that of far stiffer matter."""
_NEAR_WATER_PPM = 5.0
"""Farther out only the wing of water's line is seen, which is like that of MT."""
_SPAN_OF_POWERS = 2.0
"""MT's rate shows only in how its effect levels off with the power."""


@dataclass(frozen=True, eq=False, repr=False)
class ExchangePlan:
    """The choices for one scan.

    Attributes
    ----------
    frames, readouts : (frame,) the frames that are fitted, and their places in the sequence.
    divided_by : (frame,) as for `fit_exchange`.
    typed : the parameters that the user has set.
    surrogates, held : what the first fits of the scan have learned, for its noisy copies: the polynomials by what was
        fitted, and by pool the values that are held where its rate is not determined.
    """

    system: SpinSystem
    sequence: PulseSequence
    frames: np.ndarray
    readouts: np.ndarray
    divided_by: np.ndarray
    free: dict[str, Bounds | None]
    typed: frozenset[str]
    options: ExchangeOptions
    signal: Signal
    notes: tuple[str, ...]
    surrogates: dict[Any, Sequence[Surrogate]] = field(default_factory=dict)
    held: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def pools_with_rates(self) -> list[str]:
        """Those whose fraction and rate are both free."""
        return [pool for pool in self.system.pools if {f"{pool}_f", f"{pool}_k"} <= self.free.keys()]

    @property
    def may_hide_mt(self) -> bool:
        """Whether MT that the fit does not allow for could pass for a solute."""
        mt_is_free = self.system.mt_line and f"{list(self.system.pools)[-1]}_f" in self.free
        return bool(self.system.solutes) and not (mt_is_free or self.system.hyperpolarized)

    @property
    def main_share(self) -> float:
        """About the share of the time that the fit itself takes, beside the further ones."""
        return 1 / (1 + (len(self.pools_with_rates) + self.may_hide_mt) / 3)

    def holding(self, values: dict[str, float]) -> "ExchangePlan":
        """The plan with these parameters no longer free."""
        free = {name: bounds for name, bounds in self.free.items() if name not in values}
        return replace(self, system=self.system.with_values(**values), free=free)

    def fitted_part(self, spectra: Spectra) -> Spectra:
        if len(self.frames) == len(spectra.z.offsets_ppm):
            return spectra
        return replace(spectra, z=spectra.z.frames(self.frames))

    def with_mt(self) -> "ExchangePlan":
        """The plan with an MT pool whose size is free, as a gel or a tissue has one."""
        system = self.system
        if not system.mt_line:
            system = replace(system, pools={**system.pools, MT: _ANY_MT}, mt_line="lorentzian")
        added: dict[str, Bounds | None] = {f"{list(system.pools)[-1]}_f": _MT_FRACTIONS}
        if "water_t2" not in self.typed:
            added["water_t2"] = None
        return replace(self, system=system, free=added | self.free)

    def without_solutes(self) -> "ExchangePlan":
        """The plan for water and MT alone. At few offsets, MT looks just like a fast-exchanging solute."""
        whole = self.with_mt()
        pools = {name: pool for name, pool in whole.system.pools.items() if name not in self.system.solutes}
        background = replace(whole.system, pools=pools)
        free = {name: bounds for name, bounds in whole.free.items() if name in background.parameters}
        if not self.system.mt_line:
            free[f"{MT}_t2"] = _MT_T2_S
        return replace(self, system=background, free=free)

    def fit(self, spectra: Spectra) -> ExchangeFit:
        """`spectra` are the `fitted_part`."""
        z, is_fingerprint = spectra.z, is_fingerprinting(self.options)
        maps = {"water_t1": spectra.t1_s, "water_t2": spectra.t2_s, "b1_rel": spectra.b1_rel}
        known = {name: maps[name] for name in maps.keys() - self.typed - self.free.keys()}
        if "b0_ppm" in self.typed:
            z = z.with_shift(None)
        elif is_fingerprint and "b0_ppm" not in self.free:
            known["b0_ppm"] = z.b0_ppm
        key = (*self.system.parameters.items(), *self.free)
        fit = fit_exchange(
            _as_series(z) if is_fingerprint else z,
            self.system,
            self._in_drifting_field(z),
            free={name: bounds or self._signed_bounds(name) for name, bounds in self.free.items()},
            known={name: values for name, values in sorted(known.items()) if values is not None},
            mask=spectra.mask,
            signal=self.signal,
            noisy_m0=True,
            readouts=self.readouts,
            divided_by=self.divided_by,
            surrogates=None if self.options.exact else self.surrogates.get(key, ()),
            progress=spectra.progress,
        )
        self.surrogates[key] = fit.surrogates
        return fit

    def _signed_bounds(self, name: str) -> Bounds | None:
        """A fraction whose rate is fixed may go below zero, so that noise does not raise the mean of an absent pool.

        It may take away half of water's relaxation; with all of that gone, the signal would grow without end.
        """
        pool, _, quantity = name.rpartition("_")
        if quantity != "f" or f"{pool}_k" in self.free:
            return None
        k, system = self.system.pools[pool].k, self.system
        nutation = 2 * np.pi * system.hz_per_ut * self.sequence.b1_ut(system.hz_per_ut).max()
        slowest_s = min(system.pools[WATER].t1, self.sequence.saturation["duration_s"].max())
        upper = default_bounds(name, system.pools[pool].f)[1]
        with np.errstate(divide="ignore"):
            return max(-(1 + np.square(k / nutation)) / (2 * k * slowest_s), -upper), upper

    def _in_drifting_field(self, z: ZSpectra) -> PulseSequence:
        """The sequence as the spins saw it. Repeats that share a readout give it their mean drift."""
        if z.drift_ppm is None:
            return self.sequence
        total, count = (np.bincount(self.readouts, weights, len(self.sequence)) for weights in (z.drift_ppm, None))
        return self.sequence.detuned(-total / np.maximum(count, 1))


def _as_series(z: ZSpectra) -> Series:
    return Series(z.data, z.offsets_ppm, m0_frames=(), noise=z.noise, **z.acquisition)


def check_options(options: ExchangeOptions, is_asked: bool) -> None:
    """Read the files and names, so that a fault in them shows before the slow steps."""
    if options.pools is None and getattr(options, "nucleus", None) == "129Xe":
        raise CestError("Give `pools`, or choose `analysis='xenon_exchange'`, which needs none.")
    system = chosen_system(options)
    if options.sequence and _excites_itself(load_sequence(options.sequence)) and options.signal != "transverse":
        raise CestError("The `sequence` excites water before each readout, so give `signal='transverse'`.")
    if options.free:
        FreeParameters.of(system, _named_free(system, options))
    elif is_asked and len(_substances(system)) > _MOST_SOLUTES_BY_DEFAULT:
        raise CestError(
            f"No scan determines all of {len(system.solutes)} pools at once: name the parameters to fit with `free`."
        )


def _substances(system: SpinSystem) -> list[str]:
    """The first line of each solute."""
    return [pool for pool in system.solutes if pool in system.further_lines]


def _excites_itself(sequence: PulseSequence) -> bool:
    """Whether every readout follows a pulse on resonance, with no spoiler between."""
    before = sequence.events[np.flatnonzero(sequence.events["kind"] == READ) - 1]
    return bool(np.all((before["kind"] == PULSE) & (before["hz"] == 0) & (before["ppm"] == 0)))


def plan_exchange(spectra: Spectra, options: ExchangeOptions) -> ExchangePlan:
    z, system = spectra.z, chosen_system(options)
    if system.hyperpolarized != (z.nucleus != "1H"):
        raise UnsupportedError(f"The scan is of {z.nucleus}, but the `pools` are for another nucleus.")
    signal = "transverse" if is_fingerprinting(options) and options.sequence is None else options.signal
    if signal == "transverse" or (is_fingerprinting(options) and options.pools in shipped_systems()):
        system = replace(system, reset=False)
    if options.sequence is None:
        sequence = stated_sequence(z, is_fingerprinting(options))
        readouts = np.arange(len(z.offsets_ppm)) + len(sequence.m0_frames)
        system = tuned(system, sequence, z.larmor_mhz)
        notes = [_saturation_note(z, sequence)]
    else:
        sequence, notes = _played(z, Path(options.sequence))
        system = tuned(system, sequence, z.larmor_mhz)
        readouts = _readouts(z, system, sequence)
    reach_ppm = 0.0 if is_fingerprinting(options) else _fine_structure_ppm(system, sequence)
    frames = np.flatnonzero(abs(z.offsets_ppm) >= max(reach_ppm, options.beyond_ppm))
    if options.beyond_ppm > abs(z.offsets_ppm).max():
        raise CestError(f"No frame lies {options.beyond_ppm:g} ppm from water: lower `beyond_ppm`.")
    if not len(frames):
        raise UnsupportedError(
            "All frames lie where a train of shaped pulses acts on water in a way that no fit follows."
        )
    if len(frames) < len(readouts) and reach_ppm > options.beyond_ppm:
        notes.append(f"Frames within {reach_ppm:.1f} ppm of water are left out, as shaped pulses scatter them.")
    free = _named_free(system, options) or _usual_free(system, sequence, z.offsets_ppm[frames], spectra, options)
    typed = frozenset(typed_values(options))
    notes.append(f"The free parameters are {listed(free)}.")
    if spectra.t1_s is None and "water_t1" not in typed | free.keys() and not system.hyperpolarized:
        notes.append(
            f"T1 is the {system.pools['water'].t1:g} s of the pool model, and any error in it carries over to the "
            "fractions. Set the measured value as water_t1 in `pool_values`. To use a map, give `t1_map`."
        )
    if spectra.t2_s is None and "water_t2" not in typed | free.keys() and not system.hyperpolarized:
        notes.append(
            f"T2 is the {system.pools[WATER].t2:g} s of the pool model. Set the measured value as water_t2 in "
            "`pool_values`. To use a map, give `t2_map`."
        )
    places, all_notes = (readouts[frames], _references(spectra, readouts)[frames]), (*system.notes, *notes)
    return ExchangePlan(system, sequence, frames, *places, free, typed, options, signal, all_notes)


def _references(spectra: Spectra, readouts: np.ndarray) -> np.ndarray:
    """If each level of every spectrum is 1 at its farthest offset, it was divided by that saturated frame."""
    z, references = spectra.z, np.full(len(readouts), -1)
    for frames in z.frame_table.levels().values():
        farthest = frames[abs(z.offsets_ppm[frames]).argmax()]
        if not (abs(z.data[..., farthest][spectra.mask] - 1) < _ROUNDING).all():
            return np.full(len(readouts), -1)
        references[frames] = readouts[farthest]
    return references


def _saturation_note(z: ZSpectra, sequence: PulseSequence) -> str:
    if is_train(sequence.saturation["duration_s"], z.pulses, z.pulse_s, z.duty_cycle):
        duty_cycle = np.median(sequence.saturation["duty_cycle"])
        return f"The saturation is taken to be a train of {z.pulse_shape} pulses that fill {duty_cycle:.0%} of it."
    return (
        f"The saturation is taken to be one {z.pulse_shape or 'block'} pulse; give `sequence`, or `pulses`, "
        "`duty_cycle` and `pulse_shape`, if it is not."
    )


def _named_free(system: SpinSystem, options: ExchangeOptions) -> dict[str, Bounds | None]:
    free: dict[str, Bounds | None] = {}
    for entry in filter(None, ",".join(options.free).split(",")):
        name, has_bounds, bounds = entry.partition("=")
        lower_text, _, upper_text = bounds.partition(":")
        low, high = to_number(lower_text), to_number(upper_text)
        if has_bounds and (low is None or high is None):
            raise CestError(f"'{entry[:60]}' in `free` must be a name, or a name and bounds as in amine_k=10:2e4.")
        free[system.named(name)] = None if low is None or high is None else (low, high)
    return free


def _fine_structure_ppm(system: SpinSystem, sequence: PulseSequence) -> float:
    """Within about their peak amplitude of water, shaped pulses tip it, and with a long T2 the tips of a train add up.

    Z then swings with each hundredth of a ppm, which no B0 map tells and each voxel averages in its own way.
    """
    if is_block(sequence.pulse_levels) or system.pools["water"].t2 < _LONG_T2_S:
        return 0.0
    peak_hz = sequence.b1_ut(system.hz_per_ut).max() * system.hz_per_ut * max(sequence.pulse_levels)
    return _PEAKS_OF_REACH * peak_hz / (system.larmor_mhz or np.inf)


def _usual_free(
    system: SpinSystem, sequence: PulseSequence, offsets_ppm: np.ndarray, spectra: Spectra, options: ExchangeOptions
) -> dict[str, Bounds | None]:
    """Only what the protocol can determine: any other parameter would take up what the model misses."""
    pools, has_b0 = system.solutes, spectra.z.b0_ppm is not None
    names = [f"{pool}_{quantity}" for pool in _substances(system) for quantity in ("f", "k")]
    if system.mt_line:
        powers, mt = sequence.b1_ut(system.hz_per_ut), list(system.pools)[-1]
        names.append(f"{mt}_f")
        if powers.max() >= _SPAN_OF_POWERS * powers[powers > 0].min(initial=np.inf):
            names.append(f"{mt}_k")
    if len(pools) == 1 and len(np.unique(offsets_ppm)) >= _FEWEST_OFFSETS_FOR_A_SHIFT:
        names.append(f"{pools[0]}_dw")
    shows_t2 = not system.mt_line or abs(offsets_ppm).min() < _NEAR_WATER_PPM
    if shows_t2 and spectra.t2_s is None and not system.hyperpolarized:
        names.append("water_t2")
    free: dict[str, Bounds | None] = dict.fromkeys(names)
    if has_b0 and not water_dip_problem(offsets_ppm):  # the flanks of the dip feel 0.01 ppm
        free["b0_ppm"] = (-_B0_CORRECTION_PPM, _B0_CORRECTION_PPM)
    return {name: bounds for name, bounds in free.items() if name not in typed_values(options)}


def _played(z: ZSpectra, path: Path) -> tuple[PulseSequence, list[str]]:
    """A file of one power stands for a scan at several, unless it also has pulses that would not scale."""
    sequence, powers = load_sequence(path), np.unique(z.frame_table.b1_ut)
    amplitudes = np.unique(sequence.events["nutation_hz"][sequence.events["kind"] == PULSE].round(3))
    if len(powers) == 1 or len(amplitudes) > 1:
        return sequence, []
    stated = read_pulseq(path).b1_ut
    if not isinstance(stated, float):
        return sequence, []
    note = f"The sequence has {stated:.3g} µT, and was scaled to {listed(f'{b1_ut:.3g}' for b1_ut in powers)} µT."
    return sequence.at_powers(powers / stated), [note]


def _readouts(z: ZSpectra, system: SpinSystem, sequence: PulseSequence) -> np.ndarray:
    """In turn if the frames are all there. Repeats, or a frame that was dropped, are found by their saturation."""
    try:
        return readouts_in_order(z, system, sequence)
    except CestError as mismatch:
        try:
            return readouts_by_setting(z, system, sequence)
        except CestError:
            raise mismatch from None
