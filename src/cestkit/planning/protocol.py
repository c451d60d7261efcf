"""A protocol with the tissue that it is tried on, and the spectra that the Bloch-McConnell equations give for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.series import ZSpectra
from cestkit.fitting.lorentzian.model import HIGH_FIELD_MHZ
from cestkit.physics.pool_files import load_spin_system
from cestkit.physics.sequence import PulseSequence, block_sequence
from cestkit.physics.simulate import bloch_mcconnell
from cestkit.physics.spin_system import WATER, Pool, SpinSystem
from cestkit.planning.options import Sample

T2, T1, B1 = "T2", "T1", "B1"
TISSUES = 32
"""The number of simulated tissue variants. With fewer, the local minima of a fit decide too much."""
STEP = 0.3
"""The step by which each tissue parameter is raised in turn, as the natural logarithm of a factor."""
_SPREAD, _SPREAD_OF_B1 = 0.4, 0.15
"""How far the variants' parameters lie from the reference tissue, as natural logarithms of factors."""
_BUFFER = Pool(t1=3.0, t2=2.0)
_FURTHER_LINE = re.compile(r"_\d+$")


@dataclass(frozen=True)
class Protocol:
    """One level of saturation, played on a reference tissue.

    Attributes
    ----------
    offsets_ppm : distinct, and without those of M0.
    sample, tissue : what is scanned, as a word and as a spin system at the scanner's frequency.
    has_t1 : whether the analyses get a map of T1.
    sequence : what is played in place of block pulses. Its readouts, but for those of M0, have the `offsets_ppm`.
    """

    offsets_ppm: tuple[float, ...]
    b1_ut: float
    saturation_s: float
    sample: Sample
    tissue: SpinSystem
    has_t1: bool = False
    sequence: PulseSequence | None = None

    def __str__(self) -> str:
        return f"{self.tissue.larmor_mhz:.0f} MHz, {self.b1_ut:.3g} µT and {self.saturation_s:.3g} s"

    @property
    def substances(self) -> dict[str, list[str]]:
        """The pools of each. Those that are named like pcr and pcr_2 are lines of one substance."""
        substances: dict[str, list[str]] = {}
        for pool in list(self.tissue.pools)[1:]:
            substances.setdefault(_FURTHER_LINE.sub("", pool), []).append(pool)
        return substances

    @property
    def causes(self) -> list[str]:
        """All that the `varied_spectra` differ in."""
        return [*self.substances, T2, T1, B1]

    def spectra(self, factors: np.ndarray | None = None) -> Spectra:
        """The tissue's spectrum, or one for each row of `factors` (x, y, cause) on the `causes`."""
        factors = np.ones((1, 1, len(self.causes))) if factors is None else factors
        grid, vary = (*factors.shape[:2], 1), self._values(factors.reshape(-1, len(self.causes)))
        sequence = self.sequence or block_sequence(self.offsets_ppm, self.b1_ut, self.saturation_s)
        signal = bloch_mcconnell(self.tissue, sequence, vary=vary)
        if m0_frames := list(sequence.m0_frames):
            signal = np.delete(signal, m0_frames, 1) / signal[:, m0_frames].mean(1, keepdims=True)
        z = ZSpectra(
            signal.reshape(*grid, -1),
            np.array(self.offsets_ppm),
            b0_ppm=np.zeros(grid),
            larmor_mhz=self.tissue.larmor_mhz,
            b1_ut=self.b1_ut,
            saturation_s=self.saturation_s,
        )
        t1_s = vary["water_t1"].reshape(grid).astype(np.float32) if self.has_t1 else None
        return Spectra(z, np.ones(grid, bool), t1_s=t1_s)

    def _values(self, factors: np.ndarray) -> Mapping[str, np.ndarray]:
        parameters = [[f"{pool}_f" for pool in pools] for pools in self.substances.values()]
        parameters += [["water_t2"], ["water_t1"], ["b1_rel"]]
        usual = self.tissue.parameters
        return {name: usual[name] * own for names, own in zip(parameters, factors.T, strict=True) for name in names}


@lru_cache(maxsize=16)
def varied_spectra(protocol: Protocol) -> Spectra:
    """On the grid (tissue, 1 + cause, 1): fixed tissues around the reference, and those with a cause raised."""
    count = len(protocol.causes)
    levels = np.tile(np.linspace(-1, 1, TISSUES), (count, 1))
    spread = np.r_[np.full(count - 1, _SPREAD), _SPREAD_OF_B1]
    tissues = spread * np.random.default_rng(0).permuted(levels, axis=1).T  # a Latin hypercube
    return protocol.spectra(np.exp(tissues[:, None] + STEP * np.eye(count + 1, count, -1)))


def reference_tissue(sample: Sample, larmor_mhz: float) -> SpinSystem:
    """The shipped spin system that stands for a kind of sample."""
    if sample == "liquid":
        return SpinSystem(pools={WATER: _BUFFER}, larmor_mhz=larmor_mhz, dephased=True)
    brain = "gray-matter-3t" if larmor_mhz < HIGH_FIELD_MHZ else "gray-matter-7t"
    return replace(_shipped(brain if sample == "brain" else sample), larmor_mhz=larmor_mhz)


_shipped = cache(load_spin_system)
