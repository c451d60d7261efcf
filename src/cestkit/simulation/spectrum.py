"""One simulated spectrum, from the options of `cestkit simulate spectrum`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.protocol_files import read_protocol
from cestkit.physics.options import SpectrumOptions
from cestkit.physics.pool_files import chosen_system, shipped_systems
from cestkit.physics.pulseq import load_sequence
from cestkit.physics.sequence import PulseSequence, block_sequence
from cestkit.physics.simulate import bloch_mcconnell, tuned


@dataclass(frozen=True, eq=False)
class SimulatedSpectrum:
    """Each array is (readout,). `signal` is over its equilibrium, and `z` over the M0 readouts if there are any."""

    offset_ppm: np.ndarray
    b1_ut: np.ndarray
    saturation_s: np.ndarray
    larmor_mhz: np.ndarray
    is_m0: np.ndarray
    signal: np.ndarray
    z: np.ndarray
    notes: tuple[str, ...]


def simulate_spectrum(options: SpectrumOptions) -> SimulatedSpectrum:
    sequence = _sequence(options)
    system = tuned(chosen_system(options), sequence, options.larmor_mhz)
    if options.larmor_mhz is None and options.pools in shipped_systems():  # their field strength is only nominal
        system = tuned(system, sequence, sequence.design_mhz)
    assert system.larmor_mhz is not None
    signal = bloch_mcconnell(system, sequence, signal=options.signal)
    is_m0 = np.isin(np.arange(len(sequence)), sequence.m0_frames)
    return SimulatedSpectrum(
        offset_ppm=sequence.offsets_ppm(system.larmor_mhz),
        b1_ut=sequence.b1_ut(system.hz_per_ut),
        saturation_s=sequence.saturation["duration_s"],
        larmor_mhz=np.full(len(sequence), system.larmor_mhz),
        is_m0=is_m0,
        signal=signal,
        z=signal / signal[is_m0].mean() if is_m0.any() else signal,
        notes=system.notes,
    )


def _sequence(options: SpectrumOptions) -> PulseSequence:
    saturation_s = options.saturation_s or options.train_s
    of_blocks = (options.offsets, options.b1_ut, saturation_s)
    if options.sequence is not None and not any((*of_blocks, *options.train.values())):
        return load_sequence(options.sequence)
    if options.sequence is not None or saturation_s is None or not all(of_blocks):
        raise CestError("Give either `sequence`, or all of `offsets`, `b1_ut` and `saturation_s`.")
    offsets_ppm, b1_ut = (values.ravel() for values in np.meshgrid(listed_ppm(options.offsets), options.b1_ut))
    larmor_mhz = options.larmor_mhz or chosen_system(options).larmor_mhz
    return block_sequence(offsets_ppm, b1_ut, saturation_s, larmor_mhz=larmor_mhz, **options.train)


def listed_ppm(offsets: Any) -> np.ndarray:
    """The option `offsets` of a simulation."""
    listed = read_protocol(offsets)
    if listed.offsets is None or listed.offset_unit == "hz":
        raise CestError("`offsets` must be a list in ppm.")
    return listed.offsets
