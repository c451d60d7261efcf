"""The contract of all analyses: a standard error is the scatter between scans that differ only in their noise."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.registry import ANALYSES
from tests.analyses import test_ph as ph
from tests.builders import OFFSETS, with_rician_noise

SIDE, MARGIN = 20, 4
INSIDE = np.pad(np.ones((SIDE, SIDE, 1), bool), ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)))
NEAR = np.arange(-6, 6.01, 0.5)


@dataclass(frozen=True)
class Case:
    """`spectra` are (column, frame), by the B1 of each scan. The sample changes from one column to the next."""

    offsets: np.ndarray
    spectra: dict
    protocol: dict
    options: dict = field(default_factory=dict)
    before: np.ndarray | None = None
    noise: float = 0.004

    def series(self, z, b1_ut, seed):
        images = np.zeros((*INSIDE.shape, 1 + len(self.offsets)))
        images[INSIDE] = np.tile(np.c_[np.ones(SIDE), z], (SIDE, 1))
        far = 1800 if "nucleus" in self.protocol else -300
        noisy = with_rician_noise(images, self.noise, seed)
        return ck.Series(noisy, np.r_[far, self.offsets], b1_ut=b1_ut, **self.protocol)

    def run(self, name, denoiser, seed):
        scans = [self.series(z, b1_ut, [seed, n]) for n, (b1_ut, z) in enumerate(self.spectra.items())]
        before = None if self.before is None else self.series(self.before, scans[0].b1_ut, [seed, 9])
        return ck.run(scans, before=before, mask=INSIDE, motion=False, denoiser=denoiser, analysis=name, **self.options)


def simulated(system, mhz, offsets, powers_ut, seconds, pool, more=1, values=None, **keywords):
    system = replace(ck.load_spin_system(system, larmor_mhz=mhz), dephased=True).with_values(**values or {})
    vary = {f"{pool}_f": more * system.pools[pool].f * np.linspace(0.8, 1.2, SIDE)}
    spectra = {b1: ck.bloch_mcconnell(system, ck.block_sequence(offsets, b1, seconds), vary=vary) for b1 in powers_ut}
    protocol = {"larmor_mhz": mhz, "saturation_s": seconds} | ({"nucleus": "129Xe"} if system.hyperpolarized else {})
    return Case(offsets, spectra, protocol, **keywords)


def brain(offsets=OFFSETS, b1_ut=0.8, mhz=298, **keywords):
    return simulated("gray-matter-7t", mhz, offsets, [b1_ut], 2, "amide", **keywords)


def uptake():
    (before,), (after,) = (brain(NEAR, more=more).spectra.values() for more in (1, 3))
    z = np.c_[before, before, after, after]
    return replace(brain(np.tile(NEAR, 4)), spectra={0.8: z}, options={"baseline_passes": 2, "change_ppm": 3.5})


def creatine():
    return simulated(
        "creatine", 400, np.arange(-4, 4.01, 0.25), [1, 2, 4], 10, "creatine", options={"pools": "creatine"}
    )


def xenon(powers_ut):
    offsets, host = np.arange(-138, -125.9, 0.5), {"bound_k": 300, "bound_f": 1e-3}
    return simulated("xenon-cryptophane", 110.7, offsets, powers_ut, 4, "bound", values=host, noise=0.01)


def iopamidol(folder):
    ck.calibrate_ph(ph.table(ph.samples(ph.KNOWN_PH), pH=ph.KNOWN_PH)).calibration.write(folder / "ph.json")
    spectra, protocol = {2.0: ph.samples(np.linspace(6.7, 7, SIDE))}, {"larmor_mhz": 300, "saturation_s": 6}
    return Case(ph.OFFSETS, spectra, protocol, {"ph_calibration": folder / "ph.json"})


CASES = {
    **dict.fromkeys(["asymmetry", "lorentzian", "plof", "three_point", "difference"], lambda _: brain()),
    "aptw": lambda _: brain(NEAR, 2, 128),
    "glucest": lambda _: brain(NEAR, 3.6),
    "change": lambda _: brain(more=3, before=brain().spectra[0.8], options={"change_ppm": 3.5}),
    "dynamic": lambda _: uptake(),
    "ph": iopamidol,
    "agents": lambda _: xenon([5]),
    "exchange": lambda _: creatine(),
    "quesp": lambda _: creatine(),
    "xenon_exchange": lambda _: xenon([2, 5, 12]),
}
WITH_DRIFT = ("asymmetry", "aptw", "glucest", "three_point", "change", "dynamic")


def test_every_analysis_that_makes_maps_is_tried():
    assert CASES.keys() == {kind.name for kind in ANALYSES if kind.quantities}


def root_mean_square(values):
    """Without the wildest hundredth, which is where a fit jumps."""
    sizes = np.sort(abs(values[np.isfinite(values)]))
    return np.sqrt(np.mean(sizes[: round(0.99 * len(sizes))] ** 2))


@pytest.mark.parametrize("name", CASES)
def test_errors_are_the_scatter_between_scans(name, tmp_path):
    case, plain_errors = CASES[name](tmp_path), {}
    for denoiser in ("none", "grouped"):
        first, second = (case.run(name, denoiser, seed) for seed in (1, 2))
        assert first.steps["denoising"].ran == (denoiser != "none")
        with_errors = [one for one in first.typed_maps.values() if one.error is not None and one.name in second.maps]
        assert with_errors
        for one in with_errors:
            scatter = root_mean_square((one.values - second.maps[one.name]) / np.sqrt(2))
            stated = np.sqrt(root_mean_square(one.error) ** 2 - one.systematic_error**2)  # both scans share that part
            if denoiser == "none":
                assert stated > 0.75 * scatter, one.name
                # Contrasts at fixed offsets also allow for a drift of the field, which these scans do not have.
                assert stated < (2.2 if name in WITH_DRIFT else 1.35) * scatter, one.name
                plain_errors[one.name] = stated
            else:  # the errors also hold the signal that denoising loses, which both scans lose alike
                assert 0.75 * scatter < stated < 1.1 * plain_errors[one.name], one.name
