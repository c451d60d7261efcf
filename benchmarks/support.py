"""How well the maps of a default run follow their pools, in tissues that are unlike the reference.

python benchmarks/support.py [--seed N]
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from tables import show

import cestkit as ck

FIELDS_T, POWERS_UT = (3, 7, 9.4), (0.5, 0.8, 1.2, 2, 3.5)
FAR = np.array([7, 8, 10, 15, 20, 30, 50, 100])
WHOLE = np.r_[-FAR[::-1], np.arange(-24, 25) / 4, FAR]
RANGES = {"±100": WHOLE, "±10": WHOLE[abs(WHOLE) <= 10], "-2 to 8": WHOLE[(WHOLE >= -2) & (WHOLE <= 8)]}
MUSCLE_RANGES = {"-2 to 8": RANGES["-2 to 8"], "1.3 to 3.5": np.arange(26, 71) / 20}
POOL_OF_MAP = {
    "mtr_ld_amide": "amide",
    "mtr_ld_noe": "noe",
    "mtr_ld_amine": "amine",
    "mtr_ld_mt": "mt",
    "three_point_amide": "amide",
    "three_point_noe": "noe",
    "plof_amide": "amide",
    "plof_guan": "guanidinium",
    "plof_amine": "amine",
    "plof_pcr": "pcr",
    "plof_cr": "cr",
}
REGIONS, SPREAD, NOISE, SATURATION_S = 100, 0.15, 0.001, 3.0
"""Each region is one spectrum, with the noise of a mean of 100 voxels at an SNR of 100."""


def tissue_of(kind: str, tesla: float) -> ck.SpinSystem:
    field, mhz = "3t" if tesla < 5 else "7t", 42.5764 * tesla
    if kind == "broad lines":  # and the Lorentzian MT that fits of brain spectra find
        system = replace(ck.load_spin_system(f"gray-matter-{field}", larmor_mhz=mhz), mt_line="lorentzian")
        own = {"mt_t2": 3e-5, "mt_dw": -2.3, "noe_f": 0.018, "noe_k": 16, "noe_t2": 6e-4, "amide_t2": 0.005}
        own |= {"amide_f": 1.2e-3, "amide_k": 50, "guanidinium_f": 5e-4, "amine_f": 5e-5, "hydroxyl_f": 1e-4}
        return system.with_values(**own)
    if kind == "other muscle":
        own = {"pcr_k": 250, "pcr_dw": 2.5, "cr_k": 400, "amide_f": 3e-4, "amide_t2": 0.005, "water_t2": 0.03}
        return ck.load_spin_system("muscle", larmor_mhz=mhz).with_values(**own)
    return ck.load_spin_system(f"white-matter-{field}" if kind == "white matter" else kind, larmor_mhz=mhz)


def correlations(
    system: ck.SpinSystem, offsets_ppm: np.ndarray, b1_ut: float, seed: int
) -> Iterator[tuple[str, bool, float]]:
    """Each map of a pool, whether a run makes it unasked, and its correlation with the amount of that pool."""
    rng, usual = np.random.default_rng(seed), system.parameters
    names = [*(f"{pool}_f" for pool in list(system.pools)[1:]), "water_t2"]
    factors = {name: np.exp(SPREAD * rng.standard_normal(REGIONS)) for name in names}
    if "pcr_2_f" in factors:
        factors["pcr_2_f"] = factors["pcr_f"]
    b0_ppm = 0.05 * rng.standard_normal(REGIONS)
    vary = {name: usual[name] * factor for name, factor in factors.items()} | {"b0_ppm": b0_ppm}
    z = ck.bloch_mcconnell(system, ck.block_sequence(offsets_ppm, b1_ut, SATURATION_S), vary=vary)
    z = (z + rng.normal(0, NOISE, z.shape)).reshape(10, -1, 1, len(offsets_ppm))
    scan = ck.ZSpectra(z, offsets_ppm, larmor_mhz=system.larmor_mhz, b1_ut=b1_ut, saturation_s=SATURATION_S)
    is_muscle = "pcr" in system.pools
    options = {"motion": False, "denoiser": "none", "b0_map": b0_ppm.reshape(scan.grid), "mask": np.ones(scan.grid)}
    options["sample"] = "muscle" if is_muscle else None
    default = ck.run(scan, **options).maps
    asked = ck.run(scan, analysis=["plof"] if is_muscle else ["lorentzian", "plof", "three_point"], **options).maps
    for name, pool in POOL_OF_MAP.items():
        if name in asked and pool in system.pools:
            found = asked[name].ravel()
            known = np.isfinite(found)
            follows = known.sum() > REGIONS / 2 and found[known].std() > 0
            yield name, name in default, np.corrcoef(found[known], factors[f"{pool}_f"][known])[0, 1] if follows else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    found: dict[tuple[str, bool], list[float]] = defaultdict(list)
    scans, with_amide, poor = 0, 0, Counter[str]()
    for tesla, b1_ut in product(FIELDS_T, POWERS_UT):
        cases = [*product(("white matter", "broad lines", "tumor"), RANGES.values())]
        for tissue, offsets_ppm in [*cases, *product(["other muscle"], MUSCLE_RANGES.values())]:
            own = list(correlations(tissue_of(tissue, tesla), offsets_ppm, b1_ut, seed))
            for name, is_default, correlation in own:
                found[name, is_default].append(float(correlation))
                poor[tissue] += bool(is_default and correlation < 0.5)
            scans += 1
            with_amide += any(is_default and POOL_OF_MAP[name] in ("amide", "pcr") for name, is_default, _ in own)

    def row(name: str) -> list[object]:
        made, others = found[name, True], found[name, False]
        figures = [np.median(made), np.quantile(made, 0.1), sum(r < 0.5 for r in made)] if made else ["", "", ""]
        return [f"`{name}`", len(made), *figures, len(others), np.median(others) if others else ""]

    header = "Map | Made by default | Median r | Lowest tenth | With r under 0.5 | Only if asked for | Their median r"
    show(header, map(row, POOL_OF_MAP), "{:.2f}".format)
    print(f"{with_amide} of {scans} scans get a map of amide or phosphocreatine.")
    print(f"Default maps with r under 0.5: {dict(poor)}")


if __name__ == "__main__":
    main()
