"""Times every public feature through the library and the command, beside the peers, and prints Markdown tables.

    python benchmarks/speed.py [slice] [slab] [brain] [xenon] [start]

Needs the extras `benchmark` and `cluster`, and Linux for the memory figures.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import peers

import cestkit as ck
from cestkit.io.nifti import write_nifti
from cestkit.simulation.brain import Head

SIZES = {"slice": (1, 3.0), "slab": (12, 3.0), "brain": (96, 1.35)}  # slices, and their thickness in mm
COMMAND = shutil.which("cestkit", path=Path(sys.executable).parent) or "cestkit"
PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
Table = dict[str, dict[str, str]]


def seconds(call: Callable[[], object], repeats: int = 2) -> float:
    """The best wall time. The first of two calls also loads what it needs."""

    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def command(line: str, repeats: int = 2, **environment: str) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    peaks = []
    arguments = [sys.executable, "-S", "-c", PEAK_MEMORY, COMMAND, *line.split()]
    taken = seconds(
        lambda: peaks.append(int(subprocess.check_output(arguments, env=os.environ | environment))), repeats
    )
    return taken, max(peaks) * 1024 / 1e6


def versus(theirs: float, ours: float) -> str:
    return f"{theirs:.3g} ({theirs / ours:.3g} x)" if theirs < 1000 else f"{theirs:.0f} ({theirs / ours:.0f} x)"


def library_steps(scan: ck.Series, head: Head) -> dict[str, Callable[[], object]]:
    mask, z, results = head.brain, ck.normalize(scan), ck.run(scan, brain=True)
    shifted, fit = ck.with_b0(z, head.b0_ppm), results.levels[0].outcomes["lorentzian"].findings.fit
    x, delays, nutation = (
        np.linspace(-1.5, 1.5, 31, dtype=np.float32),
        np.geomspace(0.1, 10, 12, dtype=np.float32),
        158 * head.b1_rel[..., None],
    )
    effective = np.hypot(nutation, (x - head.b0_ppm[..., None]) * 298)
    wasabi = ck.Series(
        abs(1 - 2 * (nutation / effective * np.sin(np.pi * 0.005 * effective)) ** 2),
        x,
        larmor_mhz=298,
        b1_ut=3.7,
        pulse_s=0.005,
    )
    recovery = ck.RecoverySeries(1 - np.exp(-delays * head.properties["r1_hz"][..., None]), delays)
    return {
        "`Head.scan`": lambda: head.scan(),
        "`write_series`": lambda: ck.write_series("cest.nii.gz", scan),
        "`load`": lambda: ck.load("cest.nii.gz"),
        "`correct_motion`": lambda: ck.correct_motion(scan),
        "`foreground`": lambda: ck.foreground(scan),
        "`brain_mask`": lambda: ck.brain_mask(scan),
        "`denoise`": lambda: ck.denoise(scan, mask=mask),
        "`denoise`, PCA": lambda: ck.denoise(z, method="pca", mask=mask),
        "`normalize`": lambda: ck.normalize(scan),
        "`average_repeats`": lambda: ck.average_repeats(z, z),
        "`fit_water_line`": lambda: ck.fit_water_line(z, mask=mask),
        "`correct_b0`": lambda: ck.correct_b0(shifted, mask=mask),
        "`fit_lorentzian`": lambda: ck.fit_lorentzian(shifted, mask=mask),
        "`fit_lorentzian`, two stages": lambda: ck.fit_lorentzian(shifted, model="2stage-3t", mask=mask),
        "`fit_wasabi`": lambda: ck.fit_wasabi(wasabi, mask=mask),
        "`fit_t1`": lambda: ck.fit_t1(recovery, mask=mask),
        "four contrasts": lambda: (
            ck.mtr_asym(shifted, mask=mask),
            ck.mtr_ld(fit, "noe"),
            ck.mtr_rex(fit, "noe"),
            ck.arex(fit, "noe", head.m0),
        ),
        "`label_tissue`": lambda: ck.label_tissue(results.levels[0].z, mask),
        "`correct_b1`, on Z": lambda: ck.correct_b1([z.data, z.data], (0.6, 0.9), head.b1_rel),
        "`region_table`": lambda: ck.region_table(results),
        "`run`": lambda: ck.run(scan, brain=True),
        "`save`, no report": lambda: ck.save(results, "out", overwrite=True, report=False),
        "`save`": lambda: ck.save(results, "out", overwrite=True),
    }


def brain(size: str) -> dict[str, str]:
    slices, thickness = SIZES[size]
    head = ck.make_head((104, 128, slices), (1.7, 1.7, thickness), seed=7)
    scan = head.scan(seed=7).series
    steps = library_steps(scan, head)
    ours = {name: seconds(call) for name, call in steps.items()}
    with ck.threads(1):
        one_thread = ours["`fit_lorentzian`, one thread"] = seconds(steps["`fit_lorentzian`"])
    ours["`check_denoising`"] = seconds(lambda: ck.check_denoising(scan, mask=head.brain), 1)
    del steps
    column = {"Brain voxels": f"{head.brain.sum():,}"} | {name: f"{value:.2g}" for name, value in ours.items()}

    write_nifti(Path("b1.nii.gz"), head.b1_rel, head.affine)
    Path("scans.csv").write_text("name,input\n" + "".join(f"{name},cest.nii.gz\n" for name in "abcd"))
    lines = ("info", "motion", "denoise", "fit --brain", "run --brain --no-report", "run --brain")
    for line in lines:
        whole, peak = command(f"{line} cest.nii.gz" + " -o out --overwrite" * (line != "info"))
        column[f"`cestkit {line}`"] = f"{whole:.3g}"
    column["Its peak memory, MB"] = f"{peak:.0f} ({peak * 1e6 / scan.data.nbytes:.1f} x the series)"
    column["Its report, MB"] = f"{Path('out/report.html').stat().st_size / 1e6:.0f}"
    column["`cestkit batch`, 4 scans"] = f"{command('batch scans.csv --brain -o cohort --overwrite', 1)[0]:.3g}"
    column["`cestkit batch`, unchanged"] = f"{command('batch scans.csv --brain -o cohort', 1)[0]:.3g}"

    z = ck.normalize(scan)
    sample = z.data[head.brain][:: head.brain.sum() // 300].astype(float)
    plain, tuned = (
        seconds(lambda t=t: peers.scipy_fit(sample, z.offsets_ppm, tuned=t), 1) * head.brain.sum() / len(sample)
        for t in (False, True)
    )
    return column | {
        "Tuned SciPy, against the fit on one thread": versus(tuned, one_thread),
        "SciPy's fits alone, against `cestkit run`": versus(plain, whole),
        "DIPY, against `denoise`": versus(
            seconds(lambda: peers.dipy_denoise(scan.data, head.brain), 1), ours["`denoise`"]
        ),
        "SimpleITK, against `correct_motion`": versus(
            seconds(lambda: peers.simpleitk_register(scan.data, [1.7, 1.7, thickness]), 1), ours["`correct_motion`"]
        ),
    }


def xenon(size: int) -> dict[str, str]:
    scan = ck.simulate_xenon(
        size=size, lines=round(0.34 * size), center_lines=round(0.14 * size), noise=0.04 * min(1, 64 / size), seed=7
    )
    ours = {m: seconds(lambda m=m: ck.reconstruct(scan.kspace, method=m)) for m in ("fft", "svt")}
    series = ck.reconstruct(scan.kspace).series
    z, mask = ck.normalize(series), ck.foreground(series)
    ck.write_kspace("kspace.cfl", scan.kspace)
    return {f"`reconstruct`, {method}": f"{value:.2g}" for method, value in ours.items()} | {
        "`analyze_agents`": f"{seconds(lambda: ck.analyze_agents(z, mask=mask)):.2g}",
        "`cestkit recon`": f"{command('recon kspace.cfl -o out --overwrite')[0]:.2g}",
        "`cestkit run`": f"{command('run kspace.cfl -o out --overwrite')[0]:.2g}",
    }


def start() -> dict[str, str]:
    z = ck.simulate_brain(slices=1).z
    np.savetxt(
        "table.csv",
        np.column_stack([z.offsets_ppm, z.data[40:70, 40, 0].T]),
        delimiter=",",
        header="ppm" + ",z" * 30,
        comments="",
    )
    lines = (
        "--help",
        "design -o design --overwrite",
        "simulate brain -o sim --overwrite",
        "fit table.csv --normalized -o table --overwrite",
        "demo demo --overwrite",
    )
    column = {
        f"`cestkit {line.split(' -o')[0].removesuffix(' demo --overwrite')}`": f"{command(line)[0]:.2g}"
        for line in lines
    }
    first = command(lines[-1], 1, NUMBA_CACHE_DIR=str(Path("empty-cache").absolute()))[0]
    return column | {"`cestkit demo`, first run, which compiles": f"{first:.2g}"}


def show(columns: Table) -> None:
    if columns:
        print(f"| Seconds | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
        for row in dict.fromkeys(row for column in columns.values() for row in column):
            print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |")
        print(flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or [*SIZES, "xenon", "start"]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        show({size: brain(size) for size in SIZES if size in parts})
        show({f"{size} x {size}": xenon(size) for size in (32, 64, 256) if "xenon" in parts})
        show({"time": start()} if "start" in parts else {})
