"""Default runs on simulated scans of many protocols: which maps of pools are written, and how far off they are.

    python benchmarks/support.py [--seed N] [--all]

PLOF's brain model is asked for as well. The truth is from the Bloch-McConnell equations, which the test of support does
not use.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

import cestkit as ck
from cestkit.analyses.base import Analysis
from cestkit.analyses.spectra import Spectra

SYSTEMS = Path(ck.__file__).parent / "physics/systems"
VARIETY = {"published": 0.1, "broad": 0.1, "diseased": 0.25, "muscle": 0.2}
"""For each tissue, the standard deviation from patch to patch of the logarithms of the pools' sizes and of T2."""
FIELDS_T, POWERS_UT, NOISES = (3, 7, 9.4), (0.5, 1, 2, 3.5), (0.003, 0.01)
FAR = np.array([7, 8, 10, 15, 20, 30, 50, 100])
WHOLE, WINDOW = np.r_[-FAR[::-1], np.arange(-24, 25) / 4, FAR], np.arange(26, 71) / 20
RANGES = {
    "±100": WHOLE,
    "±10": WHOLE[abs(WHOLE) <= 10],
    "±5": WHOLE[abs(WHOLE) <= 5],
    "-2 to 8": WHOLE[(WHOLE >= -2) & (WHOLE <= 8)],
    "1.3 to 3.5": WINDOW,
}
OFFSETS = np.union1d(WHOLE, WINDOW)
ORDERS = ("ascending", "alternating")
POOL_PPM = {"amide": 3.5, "noe": -3.5, "guanidinium": 2.0, "amine": 2.7, "pcr": 2.5, "mt": -2.0}
POOL_OF_MAP = {
    "mtr_ld_amide": "amide",
    "mtr_ld_noe": "noe",
    "mtr_ld_amine": "guanidinium",
    "mtr_ld_mt": "mt",
    "three_point_amide": "amide",
    "three_point_noe": "noe",
    "plof_amide": "amide",
    "plof_guan": "guanidinium",
    "plof_amine": "amine",
    "plof_pcr": "pcr",
    "plof_cr": "guanidinium",
}
PATCHES, PATCH, MARGIN = 5, 6, 3
SATURATION_S, DRIFT_PPM, MOST_ERROR = 3.0, 0.03, 1 / 3


@dataclass(frozen=True)
class Sample:
    """Patches from gray to white matter. Spectra are (patch, offset), and effects (patch,) by pool.

    Attributes
    ----------
    first, last : Z at the start and the end of a scan.
    effects : by how much each pool lowers Z.
    halved : for each pool, `first` with half of it, and the effect that is lost with that half.
    """

    larmor_mhz: float
    b1_ut: float
    b0_ppm: np.ndarray
    first: np.ndarray
    last: np.ndarray
    effects: dict[str, np.ndarray]
    halved: dict[str, tuple[np.ndarray, np.ndarray]]


def tissue_of(kind: str, tesla: float) -> tuple[ck.SpinSystem, dict[str, np.ndarray]]:
    """The spin system, and its parameters (patch,)."""
    field = "3t" if tesla < 5 else "7t"
    gray, white = (ck.load_spin_system(SYSTEMS / f"{matter}-matter-{field}.yaml") for matter in ("gray", "white"))
    system, whiteness = replace(gray, larmor_mhz=42.5764 * tesla), np.linspace(0, 1, PATCHES**2)
    vary = {name: value + whiteness * (white.parameters[name] - value) for name, value in gray.parameters.items()}
    own: dict[str, float] = {}
    if kind in ("broad", "diseased"):  # the broad lines and the Lorentzian MT that fits of brain spectra find
        system = replace(system, mt_line="lorentzian")
        own = {"mt_t2": 3e-5, "mt_dw": -2.3, "noe_f": 0.018, "noe_t2": 6e-4, "noe_dw": -3.5, "amide_t2": 0.005}
        own |= {"amide_f": 1.2e-3, "amide_k": 50, "guanidinium_f": 5e-4, "amine_f": 5e-5, "hydroxyl_f": 1e-4}
    if kind == "muscle":
        *others, semisolid = system.pools.items()
        phosphocreatine = ck.Pool(t1=1.3, t2=0.05, f=3e-4, k=160, dw=POOL_PPM["pcr"])
        system = replace(system, pools=dict([*others, ("pcr", phosphocreatine), semisolid]))
        own = {"pcr_f": phosphocreatine.f, "guanidinium_f": 4e-4, "guanidinium_k": 600, "amine_f": 3e-5}
        own |= {"amide_f": 3e-4, "water_t1": 1.4, "water_t2": 0.035, "mt_f": 0.07}
    return system, vary | {name: np.full(PATCHES**2, value) for name, value in own.items()}


def sample(tissue: str, tesla: float, b1_ut: float, seed: int) -> Sample:
    rng, (system, vary) = np.random.default_rng(seed), tissue_of(tissue, tesla)
    spreads = {f"{pool}_f": VARIETY[tissue] for pool in system.pools if pool != "water"}
    for name, spread in (spreads | {"water_t2": VARIETY[tissue], "b1_rel": 0.1}).items():
        vary[name] = vary[name] * np.exp(spread * rng.standard_normal(PATCHES**2))
    b0_ppm = 0.1 * rng.standard_normal(PATCHES**2)

    def z(offsets_ppm: np.ndarray | list[float], **changes: np.ndarray | float) -> np.ndarray:
        return ck.bloch_mcconnell(system, ck.block_sequence(offsets_ppm, b1_ut, SATURATION_S), vary=vary | changes)

    effects, halved = {}, {}
    for pool in POOL_PPM.keys() & system.pools.keys():
        at, half, alone = [POOL_PPM[pool]], {f"{pool}_f": vary[f"{pool}_f"] / 2}, {}
        if pool == "mt":
            alone = {f"{other}_f": 0.0 for other in system.solutes} | {"water_t2": 2.0}
        else:
            halved[pool] = z(OFFSETS, b0_ppm=b0_ppm, **half), (z(at, **half) - z(at))[:, 0]
        effects[pool] = (z(at, **alone, **{f"{pool}_f": 0.0}) - z(at, **alone))[:, 0]
    first, last = z(OFFSETS, b0_ppm=b0_ppm), z(OFFSETS, b0_ppm=b0_ppm + DRIFT_PPM)
    return Sample(42.5764 * tesla, b1_ut, b0_ppm, first, last, effects, halved)


def as_image(patches: np.ndarray) -> np.ndarray:
    """(x, y, 1, frame) from (patch, frame), in a margin of air."""
    image = patches.reshape(PATCHES, PATCHES, 1, -1).repeat(PATCH, 0).repeat(PATCH, 1)
    return np.pad(image, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0), (0, 0)))


def patch_means(image: np.ndarray) -> np.ndarray:
    """(patch,) from (x, y, 1), and NaN for a patch without values."""
    patches = np.ma.masked_invalid(image[MARGIN:-MARGIN, MARGIN:-MARGIN].reshape(2 * (PATCHES, PATCH)))
    return patches.mean((1, 3)).filled(np.nan).ravel()


def scan(of: Sample, reach: str, noise: float, order: str, seed: int) -> ck.Series:
    frames = np.searchsorted(OFFSETS, RANGES[reach])
    if order == "alternating":
        frames = frames[np.argsort(-abs(OFFSETS[frames]), kind="stable")]
    z = of.first[:, frames] + np.linspace(0, 1, len(frames)) * (of.last - of.first)[:, frames]
    images = as_image(np.c_[np.ones(len(z)), z])
    real, imaginary = noise * np.random.default_rng(seed).standard_normal((2, *images.shape))
    offsets = np.r_[-300, OFFSETS[frames]]
    return ck.Series(np.hypot(images + real, imaginary), offsets, larmor_mhz=of.larmor_mhz, b1_ut=of.b1_ut)


def gain(of: Sample, offsets_ppm: np.ndarray, analysis: Analysis, name: str) -> float:
    """How much of a change of its pool's effect a map shows, in spectra without noise."""
    halved, lost = of.halved[POOL_OF_MAP[name]]
    data = np.stack([of.first, halved])[:, :, None, np.searchsorted(OFFSETS, offsets_ppm)]
    b0_ppm = np.tile(of.b0_ppm[:, None], (2, 1, 1))
    z = ck.ZSpectra(data, offsets_ppm, b0_ppm=b0_ppm, larmor_mhz=of.larmor_mhz, b1_ut=of.b1_ut)
    (found,) = (one.values for one in analysis.run(Spectra(z, np.ones(z.grid, bool))).maps if one.name == name)
    return max(float(np.nanmean(found[0] - found[1]) / lost.mean()), 1e-6)


def errors(of: Sample, series: ck.Series) -> Iterator[tuple[str, float]]:
    """Each written map of a pool, with the RMS error of its patch means over the pool's mean effect.

    A map that shows no level is divided by its gain, and only its differences between the patches count.
    """
    offsets_ppm = np.sort(series.offsets_ppm[1:])
    results = ck.run(series, motion=False, plof_model="brain" if offsets_ppm[0] < 0 else None)
    for _, outcome in results.outcomes():
        for one in outcome.maps:
            if one.name not in POOL_OF_MAP:
                continue
            if (truth := of.effects.get(POOL_OF_MAP[one.name])) is None:
                yield one.name, np.inf
                continue
            found = patch_means(one.values)
            if outcome.analysis.shows_levels:
                off = np.sqrt(np.nanmean(np.square(found - truth)))
            else:
                off = np.nanstd(found / gain(of, offsets_ppm, outcome.analysis, one.name) - truth)
            yield one.name, float(off / truth.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all", action="store_true", help="both noises and orders for every protocol, not one in turn")
    given, scans, written, wrong = parser.parse_args(), 0, Counter[str](), Counter[str]()
    conditions = list(product(NOISES, ORDERS))
    for number, (tissue, tesla, b1_ut) in enumerate(product(VARIETY, FIELDS_T, POWERS_UT)):
        of = sample(tissue, tesla, b1_ut, given.seed)
        for turn, reach in enumerate(RANGES, number + number // len(POWERS_UT) + given.seed):
            for noise, order in conditions if given.all else [conditions[turn % len(conditions)]]:
                scans += 1
                for name, error in errors(of, scan(of, reach, noise, order, given.seed)):
                    written[name] += 1
                    if not error <= MOST_ERROR:
                        wrong[name] += 1
                        print(f"{name} off by {error:.0%}: {tissue}, {tesla} T, {b1_ut} µT, {reach}, {noise}, {order}")
    print("| Map | Written | Withheld or not made | Written and over a third off |\n|---|--:|--:|--:|")
    for name in POOL_OF_MAP:
        print(f"| `{name}` | {written[name]} | {scans - written[name]} | {wrong[name]} |")


if __name__ == "__main__":
    main()
