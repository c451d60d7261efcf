"""Measures the default reconstruction beside BART, and prints the figures of docs/methods/reconstruction.md.

    python benchmarks/reconstruction.py [coils] [sources] [xenon] [patterns] [faint]
                                        [lesions] [living] [carbon] [speed]

Needs the extra `benchmark`, and BART. `living` and `carbon` need CESTKIT_TEST_DATA. Times are CPU seconds.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import peers
from scipy import ndimage
from scipy.io import loadmat
from tables import show

import cestkit as ck
from cestkit.numerics.fourier import to_images, to_kspace
from cestkit.simulation.coils import acquire

OFFSETS_PPM = np.linspace(-6, 6, 29)
FRAMES = 1 + len(OFFSETS_PPM)
BART_RANK, BART_BLOCK, BART_ITERATIONS, BART_WEIGHTS = 9, 4, 50, (0.15, 0.22, 0.3)
Result = TypeVar("Result")
Rows = Iterator[Iterable[object]]


class Brain:
    """A slice with a smooth phase, scaled so that noise of 1 is 1 % of M0."""

    def __init__(self, size: int, seed: int = 7) -> None:
        head = ck.make_head((size, size, 1), (220 / size, 220 / size, 3.0), seed=seed)
        series = head.scan(offsets_ppm=OFFSETS_PPM, noise=0, motion=0).series
        self.mask, self.truth = head.brain, series.data * 100 / series.data[head.brain][:, 0].mean()
        self.x, self.y = np.indices((size, size))[..., None, None] * 2 / size - 1
        self.series = replace(series, data=self.truth * np.exp(1j * (self.x + self.y**2)))

    def scan(self, lines: np.ndarray, coils: int = 8, factor: np.ndarray | float = 1.0) -> ck.KSpace:
        sampled = np.broadcast_to(lines.reshape(len(lines), 1, -1), (len(lines), 1, FRAMES))
        return acquire(replace(self.series, data=self.series.data * factor), sampled, coils=coils, noise=1)

    def errors(self, images: np.ndarray) -> np.ndarray:
        """The mean squared errors of Z and of the images, each over that of a full scan that is not denoised."""
        found, true = images[self.mask], self.truth[self.mask]
        z, true_z = (values[:, 1:] / values[:, :1] for values in (found, true))
        return np.array(
            [np.mean((z - true_z) ** 2) / np.mean((1 + true_z**2) / true[:, :1] ** 2), np.mean((found - true) ** 2)]
        )


def percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def two_digits(value: float) -> str:
    return np.format_float_positional(value, 2, unique=False, fractional=False).rstrip(".")


def timed(call: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    start = sum(os.times()[:4])
    return call(*arguments), sum(os.times()[:4]) - start


def ours(kspace: ck.KSpace, method: str = "subspace") -> np.ndarray:
    return ck.reconstruct(kspace, method=method).series.data


def coils() -> Rows:
    """BART's weight is in units of the noise, so the best one at the first size also serves the second."""
    ours(Brain(48).scan(ck.sampling_pattern(48, FRAMES, 24, 12)))  # loads the kernels
    weights: Iterable[float] = BART_WEIGHTS
    for size in (128, 256):
        brain = Brain(size)
        kspace = brain.scan(ck.sampling_pattern(size, FRAMES, size // 4, size * 3 // 32))
        images, seconds = timed(ours, kspace)
        runs = {}
        for weight in weights:
            penalty = f"-b {BART_BLOCK} -R L:3:3:{weight}"
            found, taken = timed(peers.bart_with_coils, kspace, BART_RANK, penalty, BART_ITERATIONS)
            runs[weight] = np.r_[brain.errors(found), taken]
        weights = [min(runs, key=lambda weight: runs[weight][0])]
        own, bart = np.r_[brain.errors(images), seconds], runs[weights[0]]
        yield f"{size} lines, cestkit", *own
        yield f"{size} lines, BART with the weight {weights[0]}", *bart
        yield f"{size} lines, BART over cestkit", *(bart / own)


def sources() -> Rows:
    """Parts of the images' error in the first scan of `coils`. They overlap."""
    brain = Brain(128)
    error = (ours(brain.scan(ck.sampling_pattern(128, FRAMES, 32, 12))) - brain.truth) * brain.mask[..., None]
    leading = np.linalg.svd(brain.truth[brain.mask], full_matrices=False)[2][0]
    for name, part in {
        "The brightness of single voxels, alike in all frames": error @ leading,
        "The three frames nearest to water": error[..., 1:][..., abs(OFFSETS_PPM) < 0.5],
        "The M0 frame": error[..., 0],
        "Smooth shading": ndimage.gaussian_filter(error, (6, 6, 0, 0)),
    }.items():
        yield name, percent(np.square(part).sum() / np.square(error).sum())


def xenon() -> Rows:
    for size in (32, 64, 256):
        noise = 0.04 * min(1, 64 / size)
        scan = ck.simulate_xenon(
            size=size, lines=round(0.34 * size), center_lines=round(0.14 * size), noise=noise, seed=7
        )
        repeats = 1 + 256 // size  # the clock is coarse
        runs = [timed(ours, scan.kspace) for _ in range(1 + repeats)][1:]
        theirs = [timed(peers.bart_reconstruct, scan.kspace, noise / 2 * 1.4**power) for power in range(-3, 4)]
        own, bart = (min(np.square(images - scan.truth).sum() for images, _ in found) for found in (runs, theirs))
        seconds, their_seconds = (np.mean([taken for _, taken in found]) for found in (runs, theirs))
        yield f"{size} x {size}", bart / own, seconds, their_seconds / seconds


def patterns() -> Rows:
    brain, line = Brain(128), np.arange(128)
    central, random = abs(line - 63.5) < 12, ck.sampling_pattern(128, FRAMES, 32, 12)
    a, b, c = np.random.default_rng(0).normal(size=(3, FRAMES))
    wavering = np.exp(1j * (a + 0.5 * (b * brain.x + c * brain.y)))
    for name, kspace in {
        "All lines": brain.scan(line >= 0),
        "Partial Fourier, 6/8": brain.scan(line >= 32),
        "Every second line, and 24 central ones": brain.scan(central | (line % 2 == 0)),
        "Every fourth line, and 24 central ones": brain.scan(central | (line % 4 == 0)),
        "Every third line, shifted from frame to frame": brain.scan((line[:, None] + np.arange(FRAMES)) % 3 == 0),
        "Random, with 12 central lines": brain.scan(random),
        "The same, with a phase of each frame's own": brain.scan(random, factor=wavering),
        "Random, with 3 central lines": brain.scan(ck.sampling_pattern(128, FRAMES, 32, 3)),
        "Random, with no central lines": brain.scan(ck.sampling_pattern(128, FRAMES, 32, 0)),
    }.items():
        found = ck.reconstruct(kspace)
        yield (
            name,
            percent(kspace.sampled.mean()),
            1 / brain.errors(found.series.data)[0],
            found.retrospective_error or "",
        )


def faint() -> Rows:
    """Dips far below the noise in discs of 100 voxels, as the mean of two places. All scans have the same noise."""
    brain, xenon = Brain(128), ck.simulate_xenon(lines=64, noise=0)
    discs = [np.hypot(brain.x - x, brain.y - y) < 5.7 / 64 for x, y in ((-0.25, -0.3), (0.25, 0.3))]
    line = np.r_[0, 1 / (1 + 4 * (OFFSETS_PPM - 3.5) ** 2)]
    for name, coils, lines, noise in (
        ("Eight coils, all lines", 8, 128, 1),
        ("One coil, half of the lines", 1, 64, 1),
        ("Eight coils, a quarter of the lines", 8, 32, 1),
        ("The same, with noise of 10 %", 8, 32, 10),
    ):
        sampled = ck.sampling_pattern(128, FRAMES, lines, 12)
        yield name, *shares_kept(brain.series, discs, 0.003 * line, sampled, coils, noise)

    series = ck.Series(to_images(xenon.kspace.data[..., 0]), xenon.kspace.offsets_ppm, nucleus="129Xe")
    x, y = np.indices((64, 64))[..., None, None] - 32
    in_tube = xenon.truth[..., :1] > 0.5 * xenon.truth.max()
    pieces = [in_tube & (along < -7) & (abs(across) < 9) for along, across in ((x, y), (y, x))]
    dip = 0.03 / (1 + 4 * ((series.offsets_ppm - 82.5) / 1.5) ** 2)
    yield "Xenon, a third of the lines", *shares_kept(series, pieces, dip, ck.sampling_pattern(64, 17, 22, 9), 1, 0.025)


def shares_kept(
    series: ck.Series, regions: list[np.ndarray], dip: np.ndarray, sampled: np.ndarray, coils: int, noise: float
) -> Iterator[float]:
    """Of the `dip` (frame,) in Z, and of its deepest frame alone."""

    def images(lost: np.ndarray | float) -> np.ndarray:
        return ours(acquire(replace(series, data=series.data - lost), sampled, coils=coils, noise=noise))

    plain, m0 = images(0), series.data[..., :1]
    for shape in (dip, dip * (dip == dip.max())):
        seen = [(plain - images(one * shape * m0))[one[..., 0]].mean(0) / abs(m0[one]).mean() for one in regions]
        yield float(np.mean(seen, 0) @ shape / (shape @ shape))


def lesions() -> Rows:
    """A line at 3.5 ppm, 1 ppm wide and 3 % of the signal deep, in discs that differ in nothing else."""
    brain = Brain(128)
    line = np.r_[0, 1 / (1 + 4 * (OFFSETS_PPM - 3.5) ** 2)]
    peak, diameters_mm = line.argmax(), (24, 12, 6)
    places = ((-0.25, -0.3), (0.25, 0.3), (0.3, -0.25))
    discs = [np.hypot(brain.x - x, brain.y - y) < mm / 220 for mm, (x, y) in zip(diameters_mm, places, strict=True)]
    for name, coils, lines in (("One coil", 1, 128), ("One coil", 1, 64), ("Eight coils", 8, 32)):
        sampled = ck.sampling_pattern(128, FRAMES, lines, 12)
        well, kept = ours(brain.scan(sampled, coils)), []
        for disc in discs:
            factor = 1 - 0.03 * disc * line
            lost = (well - ours(brain.scan(sampled, coils, factor)))[disc[..., 0], peak].mean()
            kept.append(float(lost / (brain.truth * (1 - factor))[disc[..., 0], peak].mean()))
        yield f"{name}, {lines} of 128 lines", *kept


def living() -> Rows:
    """The measured 7 T brain, with its own pulsation and ghosts, as simulated coils would have sampled it."""
    path = Path(os.environ["CESTKIT_TEST_DATA"], "brain7t/Example_data.mat")
    scan = ck.load(f"{path}::Mz_stack", offsets=f"{path}::P.SEQ.w", m0=f"{path}::M0_stack")
    series = ck.Series(np.concatenate([scan.m0[..., :1], scan.data], -1), np.r_[-300, scan.offsets_ppm])
    reference, line = ck.run(series, brain=True), np.arange(108)[:, None, None]
    frames, noise = len(series.offsets_ppm), 0.002 * np.percentile(scan.m0, 80)
    for name, lines in {
        "All lines": line >= 0,
        "Every third line, and 24 central ones": (abs(line - 53.5) < 12) | (line % 3 == 0),
        "Random, with 12 central lines": ck.sampling_pattern(108, frames, 30, 12),
    }.items():
        kspace = acquire(series, np.broadcast_to(lines, (108, 1, frames)), coils=8, noise=noise)
        runs = reference, ck.run(kspace, mask=reference.mask)
        fits = [ck.fit_lorentzian(run.levels[0].z, model="5pool-7t", mask=reference.mask) for run in runs]
        maps = np.array([fit.maps["amide_amplitude"] for fit in fits])
        maps = maps[:, np.isfinite(maps).all(0)]
        yield name, percent(lines.mean()), np.corrcoef(maps)[0, 1], np.median(maps[1]) / np.median(maps[0])


def carbon() -> Rows:
    """A measured scan has no truth. But plus and minus made-up noise, it gives two copies with independent noise.

    A third of one copy's lines is reconstructed, and compared with the other, whose known noise is subtracted.
    """
    path = Path(os.environ["CESTKIT_TEST_DATA"], "carbon13/lactate_full.mat")
    images = to_images(loadmat(path)["data"][:, :, None])
    images /= np.median(abs(images[..., -1] - images[..., -2])) / np.sqrt(4 * np.log(2))  # unit noise
    early = images[..., :4].mean(-1, keepdims=True)
    inside = abs(early[..., 0]) > 4
    totals = np.zeros(4)
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(size=(*images.shape, 2)) @ [1, 1j]
        sampled = ck.sampling_pattern(70, 20, 23, 10, seed=seed)
        kspace = ck.KSpace(to_kspace(images + noise / 2), sampled, np.arange(20), nucleus="13C")
        # Along the signal's phase, the other copy is the magnitude plus Gaussian noise of variance 1 + 4.
        phase = early * (images * early.conj())[inside].sum(0)
        other = ((images - 2 * noise) * np.exp(-1j * np.angle(phase))).real
        floor = 1 + np.mean(np.square((2 * noise * np.exp(-1j * np.angle(phase))).real[inside]))
        found = [ours(kspace, method) for method in ("subspace", "svt", "fft")]
        found += [peers.bart_reconstruct(kspace, weight) for weight in (0.35, 0.5, 0.7)]
        errors = [np.mean(np.square(one - other)[inside]) - floor for one in found]
        totals += [*errors[:3], min(errors[3:])]
    yield "Squared error, over the default's", *(totals / totals[0])


def speed() -> Rows:
    head = ck.make_head((80, 96, 12), (2.5, 2.3, 4.0))
    series = head.scan(offsets_ppm=OFFSETS_PPM, noise=0, motion=0).series
    lines = np.random.default_rng(0).random((96, 12, FRAMES)) < 0.17
    lines[42:54, 3:9] = True
    volume = acquire(series, lines, coils=16, noise=0.01 * series.data[head.brain][:, 0].mean())
    ours(Brain(48).scan(ck.sampling_pattern(48, FRAMES, 24, 12)))  # loads the kernels
    for name, kspace in {
        "Xenon, 64 x 64, 17 frames": ck.simulate_xenon().kspace,
        "Slice, 128 x 128, 30 frames, 8 coils": Brain(128).scan(ck.sampling_pattern(128, FRAMES, 32, 12)),
        "Volume, 80 x 96 x 12, 30 frames, 16 coils": volume,
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            ck.write_kspace(Path(folder, "kspace.cfl"), kspace)
            command = [sys.executable, "-m", "cestkit", "recon", f"{folder}/kspace.cfl", "-o", f"{folder}/images"]
            yield name, timed(ours, kspace)[1], timed(subprocess.check_output, command)[1]


PARTS = {
    "coils": ("Lines | Error of Z | Error of the images | CPU seconds", coils),
    "sources": ("Where the error of the images lies | Share", sources),
    "xenon": ("Matrix | BART's squared error over ours | CPU seconds | BART's time over ours", xenon),
    "patterns": ("Pattern | Lines | Full scans that it is worth | Retrospective error", patterns),
    "faint": ("Share kept in 100 voxels | A line | A dip at one offset", faint),
    "lesions": ("Share of the peak kept | 24 mm | 12 mm | 6 mm", lesions),
    "living": ("Pattern | Lines | Correlation | Ratio of the medians", living),
    "carbon": ("Lactate | Default | `svt` | `fft` | Tuned BART", carbon),
    "speed": ("CPU seconds | `reconstruct` | `cestkit recon`, with its report", speed),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        header, rows = PARTS[part]
        show(header, rows(), two_digits)
