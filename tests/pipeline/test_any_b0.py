"""The same tissue at any B0 gives the same value within its error, or none: for each analysis and source of B0.

The scans have no noise but state a low one, so that whatever departs from the tissue at 0 ppm is a bias.
"""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.registry import ANALYSES
from cestkit.data.table import SpectrumTable

FIELD = np.linspace(-0.4, 0.4, 7).reshape(-1, 1, 1)
NOISE, STEP_PPM, DRIFT_PPM = 0.001, 0.15, 0.06


def brain(mhz):
    pools = {
        "water": ck.Pool(t1=1.5, t2=0.06),
        "amide": ck.Pool(t1=1, t2=0.003, f=0.003, k=30, dw=3.5),
        "guanidinium": ck.Pool(t1=1, t2=0.01, f=0.0005, k=800, dw=2),
        "amine": ck.Pool(t1=1, t2=0.05, f=0.001, k=5000, dw=3),
        "noe": ck.Pool(t1=1, t2=0.0005, f=0.007, k=16, dw=-3.5),
        "mt": ck.Pool(t1=1, t2=4e-5, f=0.08, k=30, dw=-2.3),
    }
    return ck.SpinSystem(pools=pools, larmor_mhz=mhz, mt_line="lorentzian")


def shipped(name, mhz):
    """With a T2 so short that water hardly rings."""
    system = ck.load_spin_system(name)
    return replace(system, pools=system.pools | {"water": ck.Pool(t1=3, t2=0.2)}, larmor_mhz=mhz)


def outside_in(*offsets):
    """Alternating in sign, the order in which drift matters most."""
    return np.array(list(dict.fromkeys(sign * x for x in sorted(offsets, reverse=True) for sign in (-1, 1))))


FULL = outside_in(*np.arange(0, 6.1, 0.25), 8, 10, 20, 50)
SIX = outside_in(3, 3.5, 4)


@dataclass(frozen=True)
class Protocol:
    """A scan, and what is asked of it.

    Attributes
    ----------
    agent : the changes to the `system` in the later half of the `passes`, or since an earlier scan.
    fewest : so many of the voxels must have a value.
    misfit : the share of a value by which a model that only approximates the spectra may depend on where they lie.
    """

    system: ck.SpinSystem
    offsets: np.ndarray
    b1_ut: tuple[float, ...]
    seconds: float
    analyses: tuple[str, ...]
    options: dict = field(default_factory=dict)
    passes: int = 1
    agent: dict = field(default_factory=dict)
    fewest: int = len(FIELD)
    misfit: float = 0.0

    def allows(self, source):
        if self.system.hyperpolarized and source.startswith("WAS"):
            return False
        return 0 in self.offsets or source not in ("water line", "map at another frequency")


AMIDE, READINGS = {"amide_f": 0.006}, ("asymmetry", "aptw", "asymmetry_spectrum")
COURSE = {"baseline_passes": 2, "change_ppm": [3.5], "pass_s": 60}
POOLS = {"pools": "creatine", "pool_values": ["water_t1=3", "water_t2=0.2"]}
FITS, RATES = ("lorentzian", "three_point", "difference", "plof"), ("exchange", "quesp")
CHANGE, WIDE = {"change_ppm": [3.5]}, outside_in(*np.arange(0, 8.1, 0.25), 10, 12)
AT_3T, AT_7T, CREATINE = brain(128), brain(298), shipped("creatine", 400)
IOPAMIDOL = shipped("iopamidol", 300).with_values(amide_42_k=400, amide_55_k=1200)  # pH 6.5
XENON = ck.load_spin_system("xenon-cryptophane", larmor_mhz=110.7).with_values(bound_k=300, bound_f=1e-3)
PROTOCOLS = {
    "3 T, full": Protocol(AT_3T, FULL, (2,), 2, READINGS),
    "3 T, six offsets": Protocol(AT_3T, SIX, (2,), 2, READINGS),
    "3 T, one pair": Protocol(AT_3T, outside_in(3.5), (2,), 2, READINGS[:2], fewest=0),
    "GluCEST, full": Protocol(AT_7T, FULL, (3.6,), 0.8, ("glucest",)),
    "GluCEST, six offsets": Protocol(AT_7T, outside_in(2.5, 3, 3.5), (3.6,), 0.8, ("glucest",)),
    "7 T, full": Protocol(AT_7T, FULL, (0.8,), 3, FITS, misfit=0.01),
    "7 T, one side": Protocol(AT_7T, np.arange(0.5, 5.6, 0.125), (0.8,), 3, ("three_point", "plof")),
    "change, full": Protocol(AT_3T, FULL, (2,), 2, ("change",), CHANGE, agent=AMIDE),
    "change, six offsets": Protocol(AT_3T, SIX, (2,), 2, ("change",), CHANGE, agent=AMIDE),
    "time course, full": Protocol(AT_3T, FULL, (2,), 2, ("dynamic",), COURSE, 4, AMIDE),
    "time course, six offsets": Protocol(AT_3T, SIX, (2,), 2, ("dynamic",), COURSE, 4, AMIDE),
    "creatine, full": Protocol(CREATINE, FULL[28:], (1, 2, 3), 4, RATES, POOLS, misfit=0.05),
    "creatine, one pair": Protocol(CREATINE, outside_in(1.9), (0.5, 1, 2, 3), 4, RATES, POOLS, fewest=5, misfit=0.01),
    "xenon": Protocol(XENON, np.arange(-138, -125.9, 0.25), (5, 12), 4, ("agents", "xenon_exchange"), misfit=0.02),
    "pH, full": Protocol(IOPAMIDOL, WIDE, (2,), 6, ("ph",), fewest=5, misfit=0.02),
    "pH, one side": Protocol(IOPAMIDOL, WIDE[WIDE > 1.3], (2,), 6, ("ph",), fewest=5, misfit=0.02),
}


def simulated(protocol, b1_ut, offsets, b0_ppm, **changes):
    """(voxel, 1, 1, frame) for a field (voxel, 1, 1), with the offsets as the spins see them."""
    vary = {"b0_ppm": b0_ppm.ravel()} | {name: np.full(b0_ppm.size, value) for name, value in changes.items()}
    sequence = ck.block_sequence(offsets, b1_ut, protocol.seconds)
    return ck.bloch_mcconnell(protocol.system, sequence, vary=vary)[:, None, None]


def as_scan(protocol, b1_ut, offsets, z):
    settings = {"larmor_mhz": protocol.system.larmor_mhz, "b1_ut": b1_ut, "saturation_s": protocol.seconds}
    settings["nucleus"] = "129Xe" if protocol.system.hyperpolarized else "1H"
    return ck.ZSpectra(z, offsets, noise=np.full(z.shape[:3], NOISE), denoised=True, **settings)


def scans(protocol, b0_ppm, drift_ppm):
    offsets = np.tile(protocol.offsets, protocol.passes)
    count = len(offsets) * len(protocol.b1_ut)
    drifts = np.split(drift_ppm * (np.arange(count) + 0.5) / count, len(protocol.b1_ut))
    for b1_ut, drift in zip(protocol.b1_ut, drifts, strict=True):
        z = simulated(protocol, b1_ut, offsets - drift, b0_ppm, **protocol.agent)
        if baseline := protocol.passes // 2 * len(protocol.offsets):
            z[..., :baseline] = simulated(protocol, b1_ut, offsets - drift, b0_ppm)[..., :baseline]
        yield as_scan(protocol, b1_ut, offsets, z)


def calibration_scan(protocol, offsets, b1_ut, seconds):
    z = abs(simulated(replace(protocol, seconds=seconds), b1_ut, offsets, FIELD))
    return ck.ZSpectra(z, offsets, larmor_mhz=protocol.system.larmor_mhz, b1_ut=b1_ut, pulse_s=seconds)


SOURCES = {
    "water line": lambda protocol: {},
    "map": lambda protocol: {"b0_map": FIELD},
    "map at another frequency": lambda protocol: {"b0_map": FIELD - STEP_PPM},
    "maps before and after a drift": lambda protocol: {"b0_map": FIELD, "b0_map_after": FIELD + DRIFT_PPM},
    "WASSR": lambda protocol: {"wassr": calibration_scan(protocol, np.linspace(-1, 1, 81), 0.2, 0.5)},
    "WASABI": lambda protocol: {"wasabi": calibration_scan(protocol, np.linspace(-2, 2, 61), 3.7, 0.005)},
}


@pytest.fixture(scope="module")
def ph_calibration(tmp_path_factory):
    protocol, ph = PROTOCOLS["pH, full"], np.arange(5.9, 6.95, 0.1).round(1)  # above, the ratio turns back
    rates = {"amide_42_k": 1000 * 10 ** (ph - 6.9), "amide_55_k": 3000 * 10 ** (ph - 6.9)}
    z = ck.bloch_mcconnell(protocol.system, ck.block_sequence(protocol.offsets, 2, 6), vary=rates)[:, None, None]
    table = SpectrumTable(as_scan(protocol, 2, protocol.offsets, z), {"pH": tuple(map(str, ph))})
    path = tmp_path_factory.mktemp("ph") / "calibration.json"
    ck.calibrate_ph(table).calibration.write(path)
    return path


def analyzed(protocol, b0_ppm, ph_calibration, drift_ppm=0.0, **given):
    """The maps by name, with MTRasym at 3.5 ppm from its spectrum among them."""
    if "change" in protocol.analyses:
        z = simulated(protocol, protocol.b1_ut[0], protocol.offsets, b0_ppm)
        given["before"] = as_scan(protocol, protocol.b1_ut[0], protocol.offsets, z)
    if "ph" in protocol.analyses:
        given["ph_calibration"] = ph_calibration
    options = {"analysis": protocol.analyses, "mask": np.ones(b0_ppm.shape), **protocol.options, **given}
    results = ck.run(list(scans(protocol, b0_ppm, drift_ppm)), **options)
    outcomes = [outcome for _, outcome in results.outcomes()]
    maps = {one.name: one for outcome in outcomes for one in outcome.maps}
    for profile in (profile for outcome in outcomes for profile in outcome.findings.profiles):
        if profile.name == "mtr_asym_spectrum":
            maps[profile.name] = replace(
                maps["mtr_asym"], values=profile.values[..., profile.axis.values == 3.5][..., 0]
            )
    return maps


@cache
def on_resonance(name, ph_calibration):
    return analyzed(PROTOCOLS[name], 0 * FIELD, ph_calibration, b0_map=0 * FIELD)


@pytest.mark.parametrize(
    ("name", "source"),
    [(name, source) for name in PROTOCOLS for source in SOURCES if PROTOCOLS[name].allows(source)],
)
def test_the_same_tissue_gives_the_same_value_or_none(name, source, ph_calibration):
    protocol, expected = PROTOCOLS[name], on_resonance(name, ph_calibration)
    maps = analyzed(protocol, FIELD, ph_calibration, DRIFT_PPM * ("drift" in source), **SOURCES[source](protocol))
    assert expected
    for map_name, reference in expected.items():
        found = maps.get(map_name, replace(reference, values=np.nan * FIELD))
        is_compared = np.isfinite(found.values + reference.values)
        assert is_compared.sum() >= protocol.fewest, map_name
        if is_compared.any():
            by_noise = np.sqrt(found.error**2 - found.systematic_error**2)
            allowed = 2 * by_noise + protocol.misfit * abs(reference.values)
            assert (abs(found.values - reference.values) <= allowed)[is_compared].all(), map_name


def test_every_analysis_is_tried():
    tried = {analysis for protocol in PROTOCOLS.values() for analysis in protocol.analyses}
    assert tried == {analysis.name for analysis in ANALYSES}
