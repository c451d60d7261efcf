"""Simulated inputs for speed.py, each written into the current folder."""

import json
import sys
from functools import cached_property
from pathlib import Path

import numpy as np

import cestkit as ck
from cestkit.io.drawn import KIND
from cestkit.io.nifti import write_nifti
from cestkit.simulation.coils import acquire

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests import cohorts, pulseq_files, scanner_files  # the tests know how to write these formats

GRIDS = {
    "slice": ((104, 128, 1), (1.7, 1.7, 3.0)),
    "slab": ((104, 128, 12), (1.7, 1.7, 3.0)),
    "brain": ((104, 128, 96), (1.7, 1.7, 1.35)),
    "ten slabs": ((329, 405, 12), (0.537, 0.537, 3.0)),
}
"""Voxels, and their size in mm."""
SEED, MHZ = 7, 298.0


class Brain:
    """A moving head on one of the `GRIDS`. Its scan is cest.nii.gz, and its brain mask.nii.gz."""

    def __init__(self, size: str) -> None:
        shape, self.voxel_mm = GRIDS[size]
        self.size, self.head = size, ck.make_head(shape, self.voxel_mm, seed=SEED)
        self.scan, self.mask = self.head.scan(seed=SEED).series, self.head.brain
        ck.write_series("cest.nii.gz", self.scan)
        write_nifti(Path("mask.nii.gz"), self.mask, self.head.affine)

    @cached_property
    def z(self) -> ck.ZSpectra:
        return ck.normalize(self.scan)

    def wasabi(self) -> ck.Series:
        ppm, nutation_hz = np.linspace(-1.5, 1.5, 31, dtype=np.float32), 158 * self.head.b1_rel[..., None]
        effective_hz = np.hypot(nutation_hz, (ppm - self.head.b0_ppm[..., None]) * MHZ)
        tipped = np.square(nutation_hz / effective_hz * np.sin(np.pi * 0.005 * effective_hz))
        return ck.Series(abs(1 - 2 * tipped), ppm, larmor_mhz=MHZ, b1_ut=3.7, pulse_s=0.005)

    def recovery(self) -> ck.RecoverySeries:
        delays_s = np.geomspace(0.1, 10, 12, dtype=np.float32)
        return ck.RecoverySeries(1 - np.exp(-delays_s * self.head.properties["r1_hz"][..., None]), delays_s)

    def kspace(self) -> ck.KSpace:
        """Eight coils, 30 frames, and a quarter of the lines."""
        series = self.head.scan(offsets_ppm=np.linspace(-6, 6, 29), noise=0, motion=0).series
        sampled = np.repeat(ck.sampling_pattern(series.grid[1], 30, 32, 12), series.grid[2], 1)
        return acquire(series, sampled, coils=8, noise=0.01 * float(self.head.m0[self.mask].mean()))

    def write_passes(self) -> None:
        """passes.nii.gz: six passes through nine offsets, with an agent from the third on."""
        ppm = np.tile(np.linspace(-2, 2, 9), 6)
        uptake = 0.01 * (np.arange(len(ppm)) >= 18) * line(ppm, 1.2, 1)
        self._write_noisy("passes", self.head.z(0.6, ppm[:9]).data[..., np.arange(54) % 9] - uptake, ppm, b1_ut=0.6)

    def write_creatine(self) -> None:
        """creatine.nii.gz: 11 offsets at three powers, of a solution whose rate follows the tissue class."""
        ppm, b1_ut = (values.ravel() for values in np.meshgrid(np.linspace(-3.2, 3.2, 11), [0.8, 1.6, 3.2]))
        system, sequence = ck.load_spin_system("creatine", larmor_mhz=MHZ), ck.block_sequence(ppm, b1_ut, 4)
        spectra = ck.bloch_mcconnell(system, sequence, vary={"creatine_k": [200, 400, 600, 800]})
        self._write_noisy("creatine", spectra[self.head.tissue % 4], ppm, b1_ut=b1_ut, saturation_s=4)

    def write_iopamidol(self) -> None:
        """iopamidol.nii.gz, whose pH follows the tissue class, and tubes.csv to calibrate it with."""
        ppm, ph = np.linspace(-10, 10, 51), np.linspace(6, 7.4, 8)
        share = 0.2 + 0.4 * (ph[:, None] - 6)
        spectra = 1 / (
            1 + 4 * line(ppm, 0, 0.8) + 0.3 * ((1 - share) * line(ppm, 4.2, 0.8) + share * line(ppm, 5.5, 2))
        )
        header = ",".join(["pH", *(f"{offset:g}" for offset in ppm)])
        np.savetxt("tubes.csv", np.column_stack([ph, spectra]), "%.5f", ",", header=header, comments="")
        self._write_noisy("iopamidol", spectra[2 + self.head.tissue % 4], ppm, b1_ut=2)

    def _write_noisy(self, name: str, z: np.ndarray, ppm: np.ndarray, **acquisition: object) -> None:
        noisy = z.astype(np.float32) + 0.003 * np.random.default_rng(SEED).standard_normal(z.shape, np.float32)
        ck.write_series(f"{name}.nii.gz", ck.ZSpectra(noisy, ppm, self.head.affine, larmor_mhz=MHZ, **acquisition))

    def write_philips(self) -> None:
        """The scan as cest.PAR, and its protocol as cest.seq."""
        stored = self.scan.data.round()
        volumes = [{"stored": stored[..., frame], "dynamic": frame + 1} for frame in range(stored.shape[3])]
        scanner_files.write_parrec(Path("cest.PAR"), volumes)
        pulseq_files.spectrum_protocol(self.scan.offsets_ppm, MHZ, b1_ut=0.6, FREQ=MHZ).write(Path("cest.seq"))

    def write_other_images(self) -> None:
        """T1-weighted images at 1 mm and 6 mm off: anatomy.nii.gz of this head, and template.nii.gz of another."""
        for name, seed in (("anatomy", SEED), ("template", SEED + 1)):
            head = ck.make_head((176, 216, 130), (1.0, 1.0, 1.0), seed=seed)
            affine = head.affine.copy()
            affine[:3, 3] += (4, -4, 2)
            write_nifti(Path(f"{name}.nii.gz"), head.m0 * (1 - np.exp(-0.6 * head.properties["r1_hz"])), affine)

    def write_dicom(self) -> None:
        scanner_files.write_classic(Path("dicom"), self.scan.data.round(), ImagingFrequency=MHZ)

    def write_drawn(self) -> None:
        """drawn.json, as the viewer saves it: twelve squares that run through all slices."""
        regions = []
        for label in range(1, 13):
            x, y = 25 + 14 * (label % 4), 35 + 14 * (label // 4)
            runs = [[x + row, y, y + 11, z] for z in range(self.mask.shape[2]) for row in range(12)]
            regions.append({"label": label, "name": f"square {label}", "runs": runs})
        file = {"format_version": 1, "kind": KIND, "grid": self.mask.shape, "affine": self.head.affine.tolist()}
        Path("drawn.json").write_text(json.dumps(file | {"regions": regions}))


def line(ppm: np.ndarray, center: float, width: float) -> np.ndarray:
    return 1 / (1 + 4 * np.square((ppm - center) / width))


def write_cohort(subjects: int) -> None:
    """The folder cohort: two groups, with 8 maps in 6 regions."""
    rng, regions = np.random.default_rng(SEED), [("rois", label, f"region {label}") for label in range(1, 7)]
    rows = [(region, name) for region in regions for name in (cohorts.AMIDE, *(f"ld_{ppm}ppm" for ppm in range(1, 8)))]
    values = [{row: rng.normal(0.03, 0.003) for row in rows} for _ in range(subjects)]
    cohorts.write_cohort(Path("cohort"), cohorts.scans_of(values, group=["control", "patient"] * (subjects // 2)))


def xenon_powers(size: int) -> ck.ZSpectra:
    """One host at -130 ppm, at three powers."""
    ppm, b1_ut = (values.ravel() for values in np.meshgrid(np.linspace(-145, -115, 17), [5.0, 10.0, 20.0]))
    nutation, rate, mhz = 2 * np.pi * 11.777 * b1_ut, 300, 110.7
    loss = 1e-3 * rate * nutation**2 / (nutation**2 + rate**2 + np.square(2 * np.pi * mhz * (ppm + 130)))
    z = np.exp(-5 * loss) + np.random.default_rng(SEED).normal(0, 0.02, (size, size, 1, len(ppm)))
    return ck.ZSpectra(z, ppm, nucleus="129Xe", larmor_mhz=mhz, b1_ut=b1_ut, saturation_s=5)
