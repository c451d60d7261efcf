"""Default runs on simulated scans of many protocols: which maps are written, and how far off they are.

    python benchmarks/support.py [--seed N] [--all]

The truth is from the Bloch-McConnell equations, which the test of support does not use.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

import cestkit as ck

SYSTEMS = Path(ck.__file__).parent / "physics/systems"
TISSUES, FIELDS_T, POWERS_UT, NOISES = ("published", "broad"), (3, 7, 9.4), (0.5, 1, 2, 3.5), (0.003, 0.01)
FAR = np.array([7, 8, 10, 15, 20, 30, 50, 100])
OFFSETS = np.r_[-FAR[::-1], np.arange(-6, 6.1, 0.25), FAR]
RANGES = {"±100": (-100, 100), "±10": (-10, 10), "±5": (-5, 5), "-2 to 8": (-2, 8)}
ORDERS = ("ascending", "alternating")
POOLS = {"amide": ("amide", 3.5), "noe": ("noe", -3.5), "amine": ("guanidinium", 2.0), "mt": ("mt", -2.0)}
"""Each map's pool in the simulation, and its offset."""
PATCHES, PATCH, MARGIN = 5, 6, 3
SATURATION_S, DRIFT_PPM, MOST_ERROR = 3.0, 0.03, 1 / 3


@dataclass(frozen=True)
class Sample:
    """Patches from gray to white matter: Z (patch, offset) at the start and the end of a scan, and the true maps."""

    larmor_mhz: float
    b1_ut: float
    first: np.ndarray
    last: np.ndarray
    truth: dict[str, np.ndarray]


def sample(tissue: str, tesla: float, b1_ut: float, seed: int) -> Sample:
    rng, count = np.random.default_rng(seed), PATCHES**2
    gray, white = (
        ck.load_spin_system(SYSTEMS / f"{x}-matter-{3 if tesla < 5 else 7}t.yaml") for x in ("gray", "white")
    )
    system, whiteness = replace(gray, larmor_mhz=42.5764 * tesla), np.linspace(0, 1, count)
    vary = {
        name: (1 - whiteness) * value + whiteness * white.parameters[name] for name, value in gray.parameters.items()
    }
    if tissue == "broad":  # the broad lines and the Lorentzian MT that fits of brain spectra find
        system = replace(system, mt_line="lorentzian")
        own = {"mt_t2": 3e-5, "mt_dw": -2.3, "noe_f": 0.018, "noe_t2": 6e-4, "noe_dw": -3.5, "amide_t2": 0.005}
        own |= {"amide_f": 1.2e-3, "amide_k": 50, "guanidinium_f": 5e-4, "amine_f": 5e-5, "hydroxyl_f": 1e-4}
        vary |= {name: np.full(count, value) for name, value in own.items()}
    for name in (*(f"{pool}_f" for pool in system.pools if pool != "water"), "water_t2", "b1_rel"):
        vary[name] = vary[name] * np.exp(0.1 * rng.standard_normal(count))

    def z(offsets_ppm: np.ndarray | list[float], **changes: np.ndarray | float) -> np.ndarray:
        return ck.bloch_mcconnell(system, ck.block_sequence(offsets_ppm, b1_ut, SATURATION_S), vary=vary | changes)

    truth = {}
    for name, (pool, offset) in POOLS.items():
        alone = {}
        if pool == "mt":
            alone = {f"{other}_f": 0.0 for other in system.pools if other not in ("water", "mt")} | {"water_t2": 2.0}
        truth[name] = (z([offset], **alone, **{f"{pool}_f": 0.0}) - z([offset], **alone))[:, 0]
    b0_ppm = 0.1 * rng.standard_normal(count)
    return Sample(42.5764 * tesla, b1_ut, z(OFFSETS, b0_ppm=b0_ppm), z(OFFSETS, b0_ppm=b0_ppm + DRIFT_PPM), truth)


def as_image(patches: np.ndarray) -> np.ndarray:
    """(x, y, 1, frame) from (patch, frame), in a margin of air."""
    image = patches.reshape(PATCHES, PATCHES, 1, -1).repeat(PATCH, 0).repeat(PATCH, 1)
    return np.pad(image, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0), (0, 0)))


def scan(of: Sample, reach: str, noise: float, order: str, seed: int) -> ck.Series:
    frames = np.flatnonzero((RANGES[reach][0] <= OFFSETS) & (RANGES[reach][1] >= OFFSETS))
    if order == "alternating":
        frames = frames[np.argsort(-abs(OFFSETS[frames]), kind="stable")]
    z = of.first[:, frames] + np.linspace(0, 1, len(frames)) * (of.last - of.first)[:, frames]
    images = as_image(np.c_[np.ones(len(z)), z])
    real, imaginary = noise * np.random.default_rng(seed).standard_normal((2, *images.shape))
    offsets = np.r_[-300, OFFSETS[frames]]
    return ck.Series(np.hypot(images + real, imaginary), offsets, larmor_mhz=of.larmor_mhz, b1_ut=of.b1_ut)


def errors(of: Sample, series: ck.Series) -> Iterator[tuple[str, float | None, float | None]]:
    """Each pool with the RMS error of its map's patch means and voxels over its mean effect, or None if withheld."""
    maps = ck.run(series, motion=False).maps
    for pool, truth in of.truth.items():
        if f"mtr_ld_{pool}" not in maps:
            yield pool, None, None
            continue
        found = maps[f"mtr_ld_{pool}"][MARGIN:-MARGIN, MARGIN:-MARGIN].reshape(PATCHES, PATCH, PATCHES, PATCH)
        off = (found - truth.reshape(PATCHES, 1, PATCHES, 1)) / truth.mean()
        yield pool, float(np.sqrt(np.mean(np.nanmean(off, (1, 3)) ** 2))), float(np.sqrt(np.nanmean(off**2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all", action="store_true", help="both orders for every protocol, instead of one in turn")
    given, counts = parser.parse_args(), Counter[tuple[str, str]]()
    for number, (tissue, tesla, b1_ut) in enumerate(product(TISSUES, FIELDS_T, POWERS_UT)):
        of = sample(tissue, tesla, b1_ut, given.seed)
        for turn, (noise, reach) in enumerate(product(NOISES, RANGES)):
            for order in ORDERS if given.all else [ORDERS[(number + turn + turn // len(RANGES)) % 2]]:
                for pool, error, of_voxels in errors(of, scan(of, reach, noise, order, given.seed)):
                    counts[pool, "withheld" if error is None else "written"] += 1
                    counts[pool, "off by over a third"] += (error or 0) > MOST_ERROR
                    counts[pool, "so in single voxels"] += (of_voxels or 0) > MOST_ERROR
                    if (error or 0) > MOST_ERROR:
                        print(f"{pool} off by {error:.0%}: {tissue}, {tesla} T, {b1_ut} µT, {reach}, {noise}, {order}")
    columns = ("written", "withheld", "off by over a third", "so in single voxels")
    print("| Pool | " + " | ".join(columns) + " |")
    for pool in POOLS:
        print(f"| {pool} | " + " | ".join(str(counts[pool, column]) for column in columns) + " |")


if __name__ == "__main__":
    main()
