"""Times every feature through the library and the command, beside the peers, and prints docs/benchmarks.md's tables.

    python benchmarks/speed.py [SECTION ...] [--sizes slice slab brain] [--release PATH]

Needs the extras `benchmark` and `cluster`. `--release` is the `cestkit` program of another release, to compare with.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import peers
from inputs import MHZ, SEED, Brain, write_cohort, xenon_powers
from tables import show
from timing import COMMAND, command, in_turns, seconds

import cestkit as ck
from cestkit.analyses.registry import ANALYSES

Column = Iterator[tuple[str, object]]
"""Each row's title and cell."""
SIZES = ("slice", "slab", "brain")
RUN = "run cest.nii.gz --brain -o out"
SCIPY_VOXELS, DIPY_VOXELS, SIMPLEITK_VOXELS = 300, 12_000, 15e6
"""The peers are timed on about so many voxels, of all frames for SimpleITK, and scaled up."""


def versus(theirs: float, ours: float) -> str:
    return f"{float(f'{theirs:.3g}'):g} ({float(f'{theirs / ours:.3g}'):g} x)"


def whole_run(brain: Brain, release: str | None) -> Column:
    """The command beside SciPy's fits of the same voxels, and beside the other release."""
    megabytes = brain.scan.data.nbytes / 1e6
    *others, ours = in_turns(RUN, [release, COMMAND] if release else [COMMAND], 5)  # the last one's report stays
    yield "Brain voxels", f"{brain.mask.sum():,}"
    yield "The series, MB", megabytes
    yield "`cestkit run --brain`, seconds", ours.seconds
    yield "Its peak memory, MB", f"{ours.megabytes:.0f} ({ours.megabytes / megabytes:.1f} x the series)"
    yield "Its report, MB", f"{Path('out/report.html').stat().st_size / 1e6:.0f}"
    if brain.size in SIZES:
        yield "SciPy's fits alone, seconds", versus(scipy_seconds(brain, tuned=False), ours.seconds)
    for theirs in others:
        yield "The other release, seconds", versus(theirs.seconds, ours.seconds)
        yield "Its own peak memory, MB", f"{theirs.megabytes:.0f}"


def scipy_seconds(brain: Brain, *, tuned: bool) -> float:
    rows = brain.z.data[brain.mask]
    sample = rows[:: len(rows) // SCIPY_VOXELS].astype(float)
    return seconds(lambda: peers.scipy_fit(sample, brain.z.offsets_ppm, tuned=tuned), 1) * len(rows) / len(sample)


def peer_steps(brain: Brain) -> Column:
    scan, mask = brain.scan, brain.mask
    with ck.threads(1):
        fit = seconds(lambda: ck.fit_lorentzian(ck.with_b0(brain.z, brain.head.b0_ppm), mask=mask))
    yield "Tuned SciPy, against `fit_lorentzian` on one thread", versus(scipy_seconds(brain, tuned=True), fit)

    reach = 4 + round(mask.shape[2] * DIPY_VOXELS / mask.sum())  # DIPY passes over the two outer slices on each side
    some = slice(max((mask.shape[2] - reach) // 2, 0), (mask.shape[2] + reach) // 2)
    images, inside = scan.data[:, :, some], mask[:, :, some]
    share = 1.0
    if mask.shape[2] > 1:
        share = inside[:, :, 2:-2].sum() / mask[:, :, 2:-2].sum()
    dipy = seconds(lambda: peers.dipy_denoise(images, inside), 1) / share
    yield "DIPY, against `denoise`", versus(dipy, seconds(lambda: ck.denoise(scan, mask=mask)))

    frames = scan.data[..., :: int(np.ceil(scan.data.size / SIMPLEITK_VOXELS))]
    share = (frames.shape[3] - 1) / (scan.data.shape[3] - 1)
    simpleitk = seconds(lambda: peers.simpleitk_register(frames, list(brain.voxel_mm)), 5) / share
    yield "SimpleITK, against `correct_motion`", versus(simpleitk, seconds(lambda: ck.correct_motion(scan), 5))


def commands(brain: Brain) -> Column:
    yield "`cestkit info`", command("info cest.nii.gz").seconds
    for line in ("motion", "denoise", "fit --brain", "run --brain --no-report"):
        yield f"`cestkit {line}`", command(f"{line} cest.nii.gz -o out", 1).seconds
    if brain.size == "slice":
        Path("scans.csv").write_text("name,input\n" + "".join(f"{name},cest.nii.gz\n" for name in "abcd"))
        for title in ("4 scans", "unchanged"):
            yield f"`cestkit batch`, {title}", command("batch scans.csv --brain -o cohort", 1).seconds


def library(brain: Brain) -> Column:
    scan, z, mask, head = brain.scan, brain.z, brain.mask, brain.head
    found: list[object] = []
    yield "`run`", seconds(lambda: found.append(ck.run(scan, brain=True)))
    results, shifted = found.pop(), ck.with_b0(z, head.b0_ppm)
    fit = results.levels[0].outcomes["lorentzian"].findings.fit
    steps = {
        "`save`": lambda: ck.save(results, "saved", overwrite=True),
        "`save`, no report": lambda: ck.save(results, "saved", overwrite=True, report=False),
        "`region_table`": lambda: ck.region_table(results),
        "`Head.scan`": head.scan,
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
        "`fit_lorentzian`, with its `errors`": lambda: ck.fit_lorentzian(shifted, mask=mask).errors,
        "`fit_lorentzian`, two stages": lambda: ck.fit_lorentzian(shifted, model="2stage-3t", mask=mask),
        "`fit_wasabi`": partial(ck.fit_wasabi, brain.wasabi(), mask=mask),
        "`fit_t1`": partial(ck.fit_t1, brain.recovery(), mask=mask),
        "`mtr_asym`": lambda: ck.mtr_asym(shifted, mask=mask),
        "`mtr_ld`, `mtr_rex` and `arex`": lambda: (
            ck.mtr_ld(fit, "noe"),
            ck.mtr_rex(fit, "noe"),
            ck.arex(fit, "noe", head.m0),
        ),
        "`label_tissue`": lambda: ck.label_tissue(results.levels[0].z, mask),
        "`correct_b1`, on Z": lambda: ck.correct_b1([z.data, z.data], (0.6, 0.9), head.b1_rel),
    }
    if brain.size == "slice":  # a slab would take a minute
        steps["`check_denoising`"] = lambda: ck.check_denoising(scan, mask=mask)
    for title, step in steps.items():
        yield title, seconds(step, 1 + (brain.size != "brain"))


def analyses(brain: Brain) -> Column:
    """The library's seconds for each analysis with its errors, and those of the whole command."""
    for write in (brain.write_passes, brain.write_creatine, brain.write_iopamidol):
        write()
    command(f"calibrate tubes.csv --normalized --larmor-mhz {MHZ} --b1-ut 2 -o calibration", 1)
    of_a_sweep = "asymmetry asymmetry_spectrum lorentzian three_point difference aptw glucest plof"
    inputs = {
        of_a_sweep: "cest.nii.gz --saturation-s 3",
        "change": "cest.nii.gz --before cest.nii.gz --change-ppm 3.5",
        "dynamic": "passes.nii.gz --baseline-passes 2 --pass-s 60",
        "ph": "iopamidol.nii.gz --ph-calibration calibration/ph_calibration.json",
        "quesp": "creatine.nii.gz --pools creatine",
        "exchange": "creatine.nii.gz --pools creatine",
    }
    titles = {analysis.name: analysis.title for analysis in ANALYSES}
    for names, given in inputs.items():
        chosen = " ".join(f"--analysis {name}" for name in names.split())
        whole = command(f"fit {given} {chosen} --mask mask.nii.gz --no-report -o out", 1).seconds
        steps = json.loads(Path("out/provenance.json").read_text())["steps"]
        taken = {step["name"]: step["seconds"] for step in steps if step["ran"]}
        for name in names.split():
            yield f"`{name}`", f"{taken[titles[name]]:.2g} ({whole:.3g})"


def files(brain: Brain) -> Column:
    brain.write_philips()
    brain.write_drawn()
    yield "`write_series`", seconds(lambda: ck.write_series("cest.nii.gz", brain.scan))
    yield "`load`, NIfTI", seconds(lambda: ck.load("cest.nii.gz"))
    yield "`load`, PAR/REC and Pulseq", seconds(lambda: ck.load("cest.PAR", offsets="cest.seq"))
    yield "`cestkit info`, the same", command("info cest.PAR --offsets cest.seq", 1).seconds
    yield "`load_map`, 12 drawn regions", seconds(lambda: ck.load_map("drawn.json"))
    asymmetry = "--analysis asymmetry --no-report"
    with_regions = command(f"fit cest.nii.gz --rois drawn.json {asymmetry} -o out", 1)
    yield "`cestkit fit --rois`, MTRasym in them", with_regions.seconds
    if brain.size == "brain":  # the rest would take minutes
        return
    brain.write_dicom()
    yield "`load`, DICOM with a file for each image", seconds(lambda: ck.load("dicom", offsets="cest.seq"), 1)
    command(f"fit dicom --offsets cest.seq {asymmetry} -o maps", 1)
    yield "`export_dicom`, MTRasym and B0", seconds(lambda: ck.export_dicom("maps", "dicom", "sent"), 1)
    yield "`cestkit export`, the same", command("export maps --dicom dicom -o out", 1).seconds
    kspace = brain.kspace()
    yield "`reconstruct`, 8 coils", seconds(lambda: ck.reconstruct(kspace))
    if brain.size == "slice":
        ck.write_kspace("kspace.cfl", kspace)
        yield "`cestkit recon`, the same", command("recon kspace.cfl -o out", 1).seconds


def registration(brain: Brain) -> Column:
    brain.write_other_images()
    for name in ("anatomy", "template"):
        image = ck.load_map(f"{name}.nii.gz")
        yield f"`register`, {name}", seconds(partial(ck.register, brain.scan, **{name: image}), 1)
        line = f"fit cest.nii.gz --{name} {name}.nii.gz --analysis asymmetry --no-report -o out"
        yield f"`cestkit fit --{name}`, with MTRasym", command(line, 1).seconds


def studies(powers: int, subjects: int) -> Column:
    offsets, b1_ut = "-100,-50,-20,-6:0.25:6,20,50,100", np.linspace(0.6, 3, powers).round(2).tolist()
    # Once only, since a second call would find the simulated tissues in memory.
    yield "`plan`", seconds(lambda: ck.plan(offsets, larmor_mhz=MHZ, b1_ut=b1_ut, saturation_s=2), 1)
    line = f"plan --offsets={offsets} --larmor-mhz {MHZ} --b1-ut {','.join(map(str, b1_ut))} --saturation-s 2"
    yield "`cestkit plan`", command(f"{line} -o out").seconds
    write_cohort(subjects)
    yield "`compare`", seconds(lambda: ck.compare("cohort", "group"))
    yield "`cestkit compare`, with its page", command("compare cohort --by group -o out").seconds


def xenon(size: int) -> Column:
    noise = 0.04 * min(1, 64 / size)
    scan = ck.simulate_xenon(
        size=size, lines=round(0.34 * size), center_lines=round(0.14 * size), noise=noise, seed=SEED
    )
    for method in ("fft", "svt", "subspace"):
        yield f"`reconstruct`, {method}", seconds(partial(ck.reconstruct, scan.kspace, method=method))
    series = ck.reconstruct(scan.kspace).series
    yield "`analyze_agents`", seconds(partial(ck.analyze_agents, ck.normalize(series), mask=ck.foreground(series)))
    yield "`fit_hypercest`, three powers", seconds(partial(ck.fit_hypercest, xenon_powers(size), agents_ppm=[-130]))
    ck.write_kspace("kspace.cfl", scan.kspace)
    for name in ("recon", "run"):
        yield f"`cestkit {name}`", command(f"{name} kspace.cfl -o out", 1).seconds


def start(program: str) -> Column:
    """Small commands, and the demo with an empty cache of kernels and then with that cache."""
    for title in ("first run, which compiles", "again"):
        cache = str(Path("kernels").absolute())
        yield f"`cestkit demo`, {title}", command("demo out", 1, program, NUMBA_CACHE_DIR=cache).seconds
    z = ck.simulate_brain(slices=1).z
    columns = np.column_stack([z.offsets_ppm, z.data[40:70, 40, 0].T])
    np.savetxt("table.csv", columns, delimiter=",", header="ppm" + ",z" * 30, comments="")
    yield "`cestkit --help`", command("--help", 3, program).seconds
    for line in ("design", "simulate brain", "fit table.csv --normalized"):
        yield f"`cestkit {line}`", command(f"{line} -o out", 2, program).seconds
    if program == COMMAND:
        Brain("slice").write_philips()
        line = "simulate spectrum --pools gray-matter-7t --sequence cest.seq"
        yield "`cestkit simulate spectrum`, from Pulseq", command(f"{line} -o out").seconds


def measured(sections: list[str], sizes: list[str], release: str | None) -> dict[str, dict[str, dict[str, object]]]:
    """The cells by section, column and row. Each column is made in a folder of its own."""
    by_brain: dict[str, Callable[[Brain], Column]] = {
        "run": partial(whole_run, release=release),
        "peers": peer_steps,
        "commands": commands,
        "analyses": analyses,
        "files": files,
        "library": library,
        "registration": registration,
    }
    tables: dict[str, dict[str, dict[str, object]]] = defaultdict(dict)
    for size in sizes if by_brain.keys() & sections else ():
        with scratch():
            brain = Brain(size)
            for section in filter(by_brain.__contains__, sections):
                tables[section][size] = dict(by_brain[section](brain))
                print(size, section, tables[section][size], file=sys.stderr)  # the tables come only at the end
    if "growth" in sections:
        with scratch():
            tables["run"]["ten slabs"] = dict(whole_run(Brain("ten slabs"), None))
    for powers, subjects in ((1, 12), (6, 500)) if "studies" in sections else ():
        with scratch():
            tables["studies"][f"{powers} B1, {subjects} subjects"] = dict(studies(powers, subjects))
    for size in (32, 64, 256) if "xenon" in sections else ():
        with scratch():
            tables["xenon"][f"{size} x {size}"] = dict(xenon(size))
    for title, program in {"this release": COMMAND, "the other": release}.items():
        if program and "start" in sections:
            with scratch():
                tables["start"][title] = dict(start(program))
    return tables


@contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


if __name__ == "__main__":
    all_sections = ["run", "growth", "peers", "commands", "analyses", "files", "library"]
    all_sections += ["registration", "studies", "xenon", "start"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=all_sections, help=", ".join(all_sections))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--release", type=lambda path: str(Path(path).absolute()))
    given = parser.parse_args()
    if unknown := set(given.sections) - set(all_sections):
        parser.error(f"there is no section {unknown.pop()}")
    for section, columns in measured(given.sections, given.sizes, given.release).items():
        titles = dict.fromkeys(title for column in columns.values() for title in column)
        print(f"{section}\n")
        show(
            " | ".join(["Seconds", *columns]),
            ([title, *(c.get(title, "") for c in columns.values())] for title in titles),
        )
