"""Exchange rates and fractions of simulated tubes at many protocols: which are written, and how far off they are.

    python benchmarks/support_of_rates.py [--seed N]

The runs are told the agent alone. Gel and tissue also have MT, and tissue has amide and NOE.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

import cestkit as ck

AGENTS, FREQUENCIES_MHZ, POWERS_UT = ("creatine", "glutamate"), (128, 400), ((0.3, 0.6, 1), (1, 2, 4), (2, 4, 8))
MEDIA = {
    "buffer": {},
    "gel": {"mt": ck.Pool(t1=1, t2=1.5e-5, f=0.008, k=60)},
    "tissue": {
        "noe": ck.Pool(t1=1, t2=1e-3, f=0.006, k=16, dw=-3.3),
        "amide": ck.Pool(t1=1, t2=0.01, f=7e-4, k=30, dw=3.5),
        "mt": ck.Pool(t1=1, t2=1e-5, f=0.06, k=40),
    },
}
OFFSETS = np.r_[-8, -6, np.arange(-20, 21) / 4, 6, 8]
RATES, FRACTIONS = np.array([60, 200, 700, 2500, 8000]), np.array([4e-3, 2e-3, 1.5e-3, 1e-3, 1e-3])
MAPS = ("exchange_rate", "fraction", "quesp_rate", "quesp_fraction", "omega_rate", "omega_fraction")
VOXELS, FEWEST_VOXELS, MOST_ERROR = 6, 2, 1 / 3


def tubes(
    agent: str, mhz: float, powers_ut: Sequence[float], medium: str, rates: np.ndarray, seconds: float, noise: float
) -> list[ck.ZSpectra]:
    """A level for each power, on the grid (tube, voxel, 1)."""
    system = replace(ck.load_spin_system(agent, larmor_mhz=mhz), dephased=True)
    if MEDIA[medium]:
        pools = {**system.pools, "water": replace(system.pools["water"], t2=0.07), **MEDIA[medium]}
        system = replace(system, pools=pools, mt_line="lorentzian" if medium == "gel" else "superlorentzian")
    vary = {f"{agent}_k": rates, f"{agent}_f": FRACTIONS, "b0_ppm": np.linspace(-0.05, 0.05, len(rates))}
    rng, grid, levels = np.random.default_rng(int(rates.sum())), (len(rates), VOXELS, 1), []
    for b1_ut in powers_ut:
        z = ck.bloch_mcconnell(system, ck.block_sequence(OFFSETS, b1_ut, seconds), vary=vary)[:, None, None]
        z = z + noise * rng.standard_normal((*grid, len(OFFSETS)))
        protocol = {"b1_ut": b1_ut, "saturation_s": seconds, "larmor_mhz": mhz}
        levels.append(ck.ZSpectra(z, OFFSETS, noise=np.full(grid, noise), **protocol))
    return levels


def errors(
    levels: list[ck.ZSpectra], agent: str, rates: np.ndarray, analysis: Sequence[str] = ("exchange", "quesp")
) -> Iterator[tuple[str, float, float]]:
    """For each map and each tube that has values: their median's error and their median `_se`, over the truth."""
    maps = ck.run(levels, pools=agent, analysis=analysis, motion=False, denoiser="none").maps
    for kind in MAPS:
        if (name := f"{kind}_{agent}") not in maps:
            continue
        truths = rates if kind.endswith("rate") else FRACTIONS
        rate = name.replace("_fraction", "_rate").replace("fraction", "exchange_rate")
        with_rates = np.where(np.isfinite(maps[rate]), maps[name], np.nan)  # any other fraction assumes a rate
        for values, stated, truth in zip(with_rates, maps[f"{name}_se"], truths, strict=True):
            if np.isfinite(values).sum() >= FEWEST_VOXELS:
                yield kind, abs(np.nanmedian(values) / truth - 1), np.nanmedian(stated) / truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    written, wrong, unforeseen = Counter[str](), Counter[str](), Counter[str]()
    for agent, mhz, powers_ut, medium in product(AGENTS, FREQUENCIES_MHZ, POWERS_UT, MEDIA):
        rates = RATES * np.exp(rng.uniform(-0.5, 0.5, len(RATES)))
        levels = tubes(agent, mhz, powers_ut, medium, rates, rng.choice([2, 5]), rng.choice([0.002, 0.005]))
        for kind, error, stated in errors(levels, agent, rates):
            written[kind] += 1
            if error > MOST_ERROR:
                wrong[kind] += 1
                unforeseen[kind] += error > 2 * stated
                print(f"{kind} off by {error:.0%} ± {stated:.0%}: {agent}, {mhz} MHz, {powers_ut} µT, {medium}")
    print("| Map | Tubes with values | Over a third off | And over two errors |\n|---|--:|--:|--:|")
    for kind in MAPS:
        print(f"| `{kind}` | {written[kind]} | {wrong[kind]} | {unforeseen[kind]} |")


if __name__ == "__main__":
    main()
