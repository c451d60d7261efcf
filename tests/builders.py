"""Small inputs for the tests, made from formulas that are written out here and not taken from the product."""

import csv

import nibabel as nib
import numpy as np

OFFSETS = np.r_[-100, -50, -20, -10, -7, np.arange(-5, 5.01, 0.25), 7, 10, 20, 50, 100]
POOLS = {
    "water": (0.8, 1.3, 0),
    "amide": (0.04, 1.0, 3.5),
    "noe": (0.12, 3.0, -3.4),
    "mt": (0.12, 35, -2.2),
    "amine": (0.02, 1.5, 2.0),
}


def lorentzian_z(x, pools=POOLS, baseline=1.0):
    return baseline - sum(a / (1 + 4 * (x - center) ** 2 / width**2) for a, width, center in pools.values())


def uniform(spectrum, grid=(6, 5, 1)):
    return np.tile(spectrum, (*grid, 1))


def raw(z, m0=1000.0):
    """Signal with an M0 frame first."""
    return np.concatenate([np.ones_like(z[..., :1]), z], -1) * m0


def squared_error(a, b, mask):
    return float(np.mean(abs(a[mask] - b[mask]) ** 2))


def save_nifti(path, data, affine=None):
    nib.save(nib.Nifti1Image(np.asarray(data, np.float32), np.eye(4) if affine is None else affine), path)
    return path


def nifti(path):
    return nib.load(path).get_fdata()


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def with_rician_noise(signal, sigma, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(0, sigma, (2, *np.shape(signal)))
    return np.hypot(signal + real, imaginary)
