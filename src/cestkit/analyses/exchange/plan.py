"""From a run's options and a scan to the arguments of `fit_exchange`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cestkit.analyses.exchange.maps import MOST_RELATIVE_ERROR
from cestkit.analyses.exchange.options import ExchangeOptions, is_fingerprinting
from cestkit.analyses.misfit import misfit
from cestkit.analyses.spectra import Spectra
from cestkit.data.account import listed
from cestkit.data.casorati import some_voxels
from cestkit.data.coverage import water_dip_problem
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import Series, ZSpectra
from cestkit.fitting.exchange.fit import ExchangeFit, fit_exchange
from cestkit.fitting.exchange.frames import (
    is_block,
    is_train,
    readouts_by_setting,
    readouts_in_order,
    saturation_times_s,
    unknown_settings,
)
from cestkit.fitting.exchange.parameters import Bounds, FreeParameters
from cestkit.io.numbers import to_number
from cestkit.io.pulseq.frames import read_pulseq
from cestkit.physics.pool_files import chosen_system, shipped_systems, typed_values
from cestkit.physics.pulseq import load_sequence
from cestkit.physics.sequence import PULSE, READ, PulseSequence, block_sequence
from cestkit.physics.simulate import tuned
from cestkit.physics.spin_system import MT, WATER, Pool, SpinSystem

_MOST_SOLUTES_BY_DEFAULT = 3
_FEWEST_OFFSETS_FOR_A_SHIFT = 7
_B0_CORRECTION_PPM = 0.25
_LONG_T2_S = 0.2
_PEAKS_OF_REACH = 1.4  # how far from water shaped pulses leave a fine structure, in their peak amplitudes
_ANY_MT, _MT_FRACTIONS = Pool(t1=1.0, t2=2e-5, f=0.01, k=40), (1e-6, 0.3)
"""A Lorentzian line between those of gels and of tissues, from none at all to that of white matter and beyond."""
_ONLY_MT = "water and MT alone fit as well, so no solute is mapped."
_LACKS_MT = "a fit with MT is better and finds other values, so no solute is mapped: add an MT pool to the `pools`."
_VOXELS_TRIED_WITH_MT = 24
_MOST_MOVED = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class ExchangePlan:
    """The choices for one scan.

    Attributes
    ----------
    frames, readouts : (frame,) the frames that are fitted, and their places in the sequence.
    typed : the parameters that the user has set.
    """

    system: SpinSystem
    sequence: PulseSequence
    frames: np.ndarray
    readouts: np.ndarray
    free: dict[str, Bounds | None]
    typed: frozenset[str]
    options: ExchangeOptions
    notes: tuple[str, ...]

    def fitted_part(self, spectra: Spectra) -> Spectra:
        if len(self.frames) == len(spectra.z.offsets_ppm):
            return spectra
        return replace(spectra, z=spectra.z.frames(self.frames))

    def with_mt(self) -> "ExchangePlan":
        """The plan with an MT pool whose size is free, as a gel or a tissue has one."""
        system = self.system
        if not system.mt_line:
            system = replace(system, pools={**system.pools, MT: _ANY_MT}, mt_line="lorentzian")
        added: dict[str, Bounds | None] = {f"{WATER}_t2": None, f"{list(system.pools)[-1]}_f": _MT_FRACTIONS}
        return replace(self, system=system, free=added | self.free)

    def without_solutes(self) -> "ExchangePlan":
        """The plan for water and MT alone. At few offsets, MT looks just like a fast-exchanging solute."""
        whole = self.with_mt()
        pools = {name: pool for name, pool in whole.system.pools.items() if name not in self.system.solutes}
        background = replace(whole.system, pools=pools)
        free = {name: bounds for name, bounds in whole.free.items() if name in background.parameters}
        return replace(self, system=background, free=free)

    def fit(self, spectra: Spectra) -> ExchangeFit:
        """`spectra` are the `fitted_part`."""
        z, is_fingerprint = spectra.z, is_fingerprinting(self.options)
        maps = {"water_t1": spectra.t1_s, "b1_rel": spectra.b1_rel}
        known = {name: maps[name] for name in maps.keys() - self.typed - self.free.keys()}
        if "b0_ppm" in self.typed:
            z = z.with_shift(None)
        elif is_fingerprint and "b0_ppm" not in self.free:
            known["b0_ppm"] = z.b0_ppm
        return fit_exchange(
            _as_series(z) if is_fingerprint else z,
            self.system,
            self._in_drifting_field(z),
            free=self.free,
            known={name: values for name, values in sorted(known.items()) if values is not None},
            mask=spectra.mask,
            signal=self.options.signal,
            noisy_m0=True,
            readouts=self.readouts,
            progress=spectra.progress,
        )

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
    if options.sequence is not None:
        if _excites_itself(load_sequence(options.sequence)) and options.signal != "transverse":
            raise CestError("The `sequence` excites water before each readout, so give `signal='transverse'`.")
    elif is_fingerprinting(options):
        raise CestError("Fingerprinting needs the `sequence` that was played.")
    if options.free:
        FreeParameters.of(system, _named_free(system, options))
    elif is_asked and len(system.solutes) > _MOST_SOLUTES_BY_DEFAULT:
        raise CestError(
            f"No scan determines all of {len(system.solutes)} pools at once: name the parameters to fit with `free`."
        )


def _excites_itself(sequence: PulseSequence) -> bool:
    """Whether every readout follows a pulse on resonance, with no spoiler between."""
    before = sequence.events[np.flatnonzero(sequence.events["kind"] == READ) - 1]
    return bool(np.all((before["kind"] == PULSE) & (before["hz"] == 0) & (before["ppm"] == 0)))


def plan_exchange(spectra: Spectra, options: ExchangeOptions) -> ExchangePlan:
    z, system = spectra.z, chosen_system(options)
    if system.hyperpolarized != (z.nucleus != "1H"):
        raise UnsupportedError(f"The scan is of {z.nucleus}, which the file of the `pools` is not.")
    if options.signal == "transverse" or (is_fingerprinting(options) and options.pools in shipped_systems()):
        system = replace(system, reset=False)
    if options.sequence is None:
        sequence, readouts = _blocks_of(z), np.arange(len(z.offsets_ppm)) + 1
        system = tuned(system, sequence, z.larmor_mhz)
        notes = ["The saturation is taken to be one block pulse; give `sequence` if it is not."]
    else:
        sequence, notes = _played(z, Path(options.sequence))
        system = tuned(system, sequence, z.larmor_mhz)
        readouts = _readouts(z, system, sequence)
    reach_ppm = 0.0 if is_fingerprinting(options) else _fine_structure_ppm(system, sequence)
    frames = np.flatnonzero(abs(z.offsets_ppm) >= reach_ppm)
    if not len(frames):
        raise UnsupportedError(
            "All frames lie where a train of shaped pulses acts on water in a way that no fit follows."
        )
    if len(frames) < len(readouts):
        notes.append(f"Frames within {reach_ppm:.1f} ppm of water are left out, as shaped pulses scatter them.")
    free = _named_free(system, options) or _usual_free(system, z.offsets_ppm[frames], z.b0_ppm is not None, options)
    typed = frozenset(typed_values(options))
    notes.append(f"The free parameters are {listed(free)}.")
    if spectra.t1_s is None and "water_t1" not in typed | free.keys() and not system.hyperpolarized:
        notes.append(
            f"T1 is the {system.pools['water'].t1:g} s of the pools, and fractions are wrong by as much as it is: "
            "give `t1_map`, or water_t1 in `pool_values`."
        )
    return ExchangePlan(system, sequence, frames, readouts[frames], free, typed, options, (*system.notes, *notes))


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
    system: SpinSystem, offsets_ppm: np.ndarray, has_b0: bool, options: ExchangeOptions
) -> dict[str, Bounds | None]:
    pools = system.solutes
    names = [f"{pool}_{quantity}" for pool in pools for quantity in ("f", "k")]
    if system.mt_line:
        names.append(f"{list(system.pools)[-1]}_f")
    if len(pools) == 1 and len(np.unique(offsets_ppm)) >= _FEWEST_OFFSETS_FOR_A_SHIFT:
        names.append(f"{pools[0]}_dw")
    if not system.hyperpolarized:
        names.append("water_t2")
    free: dict[str, Bounds | None] = dict.fromkeys(names)
    if has_b0 and not water_dip_problem(offsets_ppm):  # the flanks of the dip feel 0.01 ppm
        free["b0_ppm"] = (-_B0_CORRECTION_PPM, _B0_CORRECTION_PPM)
    return {name: bounds for name, bounds in free.items() if name not in typed_values(options)}


def _blocks_of(z: ZSpectra) -> PulseSequence:
    """One readout of M0, and then one for each frame."""
    table, seconds = z.frame_table, saturation_times_s(z)
    if missing := unknown_settings(b1_ut=table.b1_ut, saturation_s=seconds):
        raise UnsupportedError(f"The saturation is unknown: give `sequence`, or {missing}.")
    if is_train(z.pulse_s, seconds):
        raise UnsupportedError("The saturation is a train of pulses, whose shape and pauses matter: give `sequence`.")
    recovery_s = np.nan_to_num(table.recovery_s, nan=np.inf)
    return block_sequence(
        np.r_[0, z.offsets_ppm],
        np.r_[0, table.b1_ut],
        np.r_[seconds.max(), seconds],
        recovery_s=np.r_[recovery_s.max(), recovery_s],
        m0_frames=(0,),
    )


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


def rivals(plan: ExchangePlan, fit: ExchangeFit, spectra: Spectra) -> dict[str, np.ndarray]:
    """By the reason, (x, y, z) where the solutes of the `plan`'s `fit` are in doubt."""
    if fit.system.hyperpolarized or not fit.system.solutes:
        return {}
    is_background = _needs_no_pool(fit, plan.without_solutes().fit(spectra), spectra)
    doubts, mapped = {_ONLY_MT: is_background}, spectra.mask & ~is_background & ~fit.failed
    if fit.system.mt_line or not mapped.any():
        return doubts
    names = [name for name in fit.names if name.endswith(("_f", "_k"))]
    for voxels in some_voxels(mapped, _VOXELS_TRIED_WITH_MT), mapped:  # most solutions are spared the second fit
        with_mt = plan.with_mt().fit(replace(spectra, mask=voxels))
        doubts[_LACKS_MT] = _is_overturned(fit, with_mt, names, spectra)
        if not doubts[_LACKS_MT].any() or (voxels == mapped).all():
            break
    return doubts


def _needs_no_pool(fit: ExchangeFit, without: ExchangeFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): where a fit `without` the pools is a twin of the data too.

    What the pools explain beyond it must exceed both the noise and what the model misses anyway.
    """
    explained = np.square(without.residual) - np.square(fit.residual)
    return explained <= np.maximum(np.square(misfit(fit, spectra)), _by_chance(fit, spectra))


def _is_overturned(fit: ExchangeFit, fuller: ExchangeFit, names: Sequence[str], spectra: Spectra) -> np.ndarray:
    """(x, y, z): where a `fuller` model fits better beyond noise, and moves one of the named parameters far."""
    is_better = np.square(fit.residual) - np.square(fuller.residual) > _by_chance(fit, spectra)
    return is_better & np.any([abs(fit.maps[name] / fuller.maps[name] - 1) > _MOST_MOVED for name in names], axis=0)


def _by_chance(fit: ExchangeFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): the mean square that one more parameter may explain of noise alone."""
    return (fit.point_noise / MOST_RELATIVE_ERROR) ** 2 / len(spectra.z.offsets_ppm)
