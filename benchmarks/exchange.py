"""Times the Bloch-McConnell simulator and the exchange fit beside SciPy, and prints Markdown tables.

    python benchmarks/exchange.py

The peer is the fastest plain way that we know: batched `scipy.linalg.expm`, once for each different step of a pulse,
with the pulse's propagator reused through the train. Times are CPU seconds on one thread.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.linalg import expm
from scipy.optimize import least_squares
from tables import show

import cestkit as ck

GAMMA = 42.5764
STEP_US, PULSES, GAP_US = 250, 36, 5000
BELL_UT = 3.3 * np.hanning(202)[1:-1].round(9)
POOLS = {
    "water": ck.Pool(t1=1, t2=0.04),
    "amide": ck.Pool(t1=1, t2=0.1, f=9e-4, k=50, dw=3.5),
    "guanidinium": ck.Pool(t1=1, t2=0.1, f=9e-4, k=1000, dw=2),
    "noe": ck.Pool(t1=1.3, t2=0.005, f=0.0045, k=20, dw=-3),
    "mt": ck.Pool(t1=1, t2=4e-5, f=0.135, k=30, dw=-3),
}


def cpu_seconds(call: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def generators(system: ck.SpinSystem, ppm: np.ndarray, b1_ut: np.ndarray | float) -> np.ndarray:
    a = np.zeros((len(ppm), 3 * len(system.pools) + 1, 3 * len(system.pools) + 1))
    for number, pool in enumerate(system.pools.values()):
        x, y, z = own = np.arange(3) + 3 * number
        a[:, own, own] -= pool.k + 1 / np.array([pool.t2, pool.t2, pool.t1])
        a[:, y, x] = 2 * np.pi * system.larmor_mhz * (pool.dw + system.b0_ppm - ppm)
        a[:, z, y] = 2 * np.pi * GAMMA * system.b1_rel * b1_ut
        a[:, x, y], a[:, y, z], a[:, z, -1] = -a[:, y, x], -a[:, z, y], pool.f / pool.t1
        a[:, own - x, own] += pool.k
        a[:, own, own - x] += pool.k * pool.f
        a[:, own - x, own - x] -= pool.k * pool.f
    return a


def equilibrium(system: ck.SpinSystem) -> np.ndarray:
    return np.r_[np.outer([pool.f for pool in system.pools.values()], [0, 0, 1]).ravel(), 1]


def scipy_block(system: ck.SpinSystem, ppm: np.ndarray, b1_ut: np.ndarray | float, seconds: float) -> np.ndarray:
    return expm(generators(system, ppm, b1_ut) * seconds)[:, 2] @ equilibrium(system)


def scipy_train(system: ck.SpinSystem, ppm: np.ndarray) -> np.ndarray:
    steps = {b1_ut: expm(generators(system, ppm, b1_ut) * STEP_US / 1e6) for b1_ut in set(BELL_UT)}
    period = expm(generators(system, np.zeros(1), 0) * GAP_US / 1e6)
    for b1_ut in BELL_UT:
        period = steps[b1_ut] @ period
    return np.linalg.matrix_power(period, PULSES)[:, 2] @ equilibrium(system)


def train_sequence(hz: np.ndarray) -> object:
    """The same train as a Pulseq file, in which each pulse takes up the phase of the last."""
    pulse_us, count = STEP_US * len(BELL_UT), len(BELL_UT)
    blocks, rf = [], []
    for frequency in hz.tolist():
        for number in range(PULSES):
            phase = 2 * np.pi * (frequency * number * pulse_us / 1e6 % 1)
            rf.append(f"{GAMMA} 1 0 2 0 {frequency} {phase}")
            blocks += [f"{GAP_US} 0 0 0 0 0 0", f"{pulse_us} {len(rf)} 0 0 0 0 0"]
        blocks.append("1 0 0 0 0 1 0")
    shapes = {1: BELL_UT, 2: (np.arange(count) + 0.5) * STEP_US}
    lines = ["[VERSION]", "major 1", "minor 4", "[DEFINITIONS]", "BlockDurationRaster 1e-6"]
    lines += ["RadiofrequencyRasterTime 1e-6", "[ADC]", "1 1 1000 0 0 0"]
    for section, rows in {"[BLOCKS]": blocks, "[RF]": rf}.items():
        lines += [section, *(f"{number} {row}" for number, row in enumerate(rows, 1))]
    lines.append("[SHAPES]")
    for number, samples in shapes.items():
        lines += [f"shape_id {number}", f"num_samples {count}", *map(str, samples)]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "train.seq").write_text("\n".join(lines))
        return ck.load_sequence(Path(folder) / "train.seq")


def simulations() -> None:
    system, ppm = ck.SpinSystem(pools=POOLS, larmor_mhz=3 * GAMMA), np.linspace(-15, 15, 301)
    cases = {
        "A block pulse of 2 s": (ck.block_sequence(ppm, 2, 2), 200, lambda: scipy_block(system, ppm, 2, 2)),
        "36 shaped pulses of 200 steps": (train_sequence(ppm * 3 * GAMMA), 20, lambda: scipy_train(system, ppm)),
    }
    rows = []
    for name, (sequence, variants, peer) in cases.items():
        found = ck.bloch_mcconnell(system, sequence)
        vary = {"amide_k": np.linspace(20, 500, variants)}
        ours = cpu_seconds(lambda: ck.bloch_mcconnell(system, sequence, vary=vary))[0] / variants  # noqa: B023
        theirs, expected = min((cpu_seconds(peer) for _ in range(3)), key=lambda pair: pair[0])
        difference = abs(found - expected).max()
        rows.append((name, 1e3 * ours, round(1e3 * theirs), round(theirs / ours), f"{difference:.0e}"))
    show("Five pools, 301 offsets | cestkit (ms) | SciPy (ms) | Times as fast | Largest difference", rows)


def fits(count: int = 2000, compared: int = 20) -> None:
    rng = np.random.default_rng(0)
    ppm, b1_ut = (values.ravel() for values in np.meshgrid(np.linspace(-5, 5, 21), [0.6, 1.2, 2.4, 4.8]))
    system, sequence = ck.load_spin_system("creatine", larmor_mhz=300), ck.block_sequence(ppm, b1_ut, 4)
    free = {"creatine_f": (1e-5, 1e-2), "creatine_k": (10, 2e4), "water_t2": (0.02, 3)}
    true = np.exp(rng.uniform(*np.log([[5e-4, 100, 0.05], [3e-3, 2000, 0.5]]), (count, 3)))
    known = dict(
        zip(("water_t1", "b0_ppm", "b1_rel"), rng.uniform([1.5, -0.2, 0.8], [3.5, 0.2, 1.2], (count, 3)).T, strict=True)
    )
    z = ck.bloch_mcconnell(system, sequence, vary=dict(zip(free, true.T, strict=True)) | known)
    z += rng.normal(0, 0.003, z.shape)

    def ours(rows: int) -> np.ndarray:
        maps = {name: values[:rows, None, None] for name, values in known.items()}
        fit = ck.fit_exchange(ck.ZSpectra(z[:rows, None, None], ppm), system, sequence, free=free, known=maps)
        return np.array([[maps[name].ravel() for name in free] for maps in (fit.maps, fit.errors)])

    def theirs(row: int) -> np.ndarray:
        voxel = system.with_values(**{name: values[row] for name, values in known.items()})

        def misfit(logs: np.ndarray) -> np.ndarray:
            return scipy_block(voxel.with_values(**dict(zip(free, np.exp(logs), strict=True))), ppm, b1_ut, 4) - z[row]

        return least_squares(misfit, np.log([1e-3, 500, 0.2]), bounds=np.log([*free.values()]).T, ftol=1e-5).x

    ours(2)
    our_seconds, (values, errors) = cpu_seconds(lambda: ours(count))
    their_seconds = cpu_seconds(lambda: np.array([theirs(row) for row in range(compared)]))[0]
    print(f"\nVoxels a second, errors included: {count / our_seconds:.0f}; SciPy: {compared / their_seconds:.1f}")
    for name, found, error, truth in zip(free, values, errors, true.T, strict=True):
        worst, covered = np.percentile(abs(found / truth - 1), 90), np.mean(abs(found - truth) < 2 * error)
        print(f"{name}: 90 % of the voxels are within {worst:.1%} of the truth, and {covered:.1%} within two errors")


if __name__ == "__main__":
    with ck.threads(1):
        simulations()
        fits()
