"""Measured hyperpolarized carbon-13 k-space, whose frames are times."""

from dataclasses import replace

import numpy as np
from scipy.io import loadmat

import cestkit as ck
from cestkit.data.progress import silent
from cestkit.reconstruction.basis import find_basis
from cestkit.reconstruction.prepared import prepare
from cestkit.reconstruction.subspace import fit_subspace
from tests.builders import nifti


def test_the_full_scan_keeps_its_time_course_and_loses_its_noise(cli, measured):
    source = f"{measured}/carbon13/lactate_full.mat::data"
    for method in ("subspace", "fft"):
        cli(f"recon --offsets 0:1:19 --nucleus 13C --no-report --method {method} -o {method}", source)
    clean, plain = nifti("subspace/series.nii.gz"), nifti("fft/series.nii.gz")
    bright = plain[..., 0] > 0.5 * plain.max()
    np.testing.assert_allclose(clean[bright].mean(0)[:4], plain[bright].mean(0)[:4], rtol=0.04)
    assert clean[4:14, 2:12, :, 10:].std() < plain[4:14, 2:12, :, 10:].std() / 3


def test_the_sub_sampled_volume_goes_through_the_command(cli, measured):
    source = f"{measured}/carbon13/lactate_3d_subsampled.mat::kspace"
    assert "did not converge" not in cli("recon --offsets 0:1:15 --nucleus 13C -o out", source)
    assert "zero" in cli("recon --offsets 0:1:15 --nucleus 13C --method fft -o filled", source)
    found, filled = nifti("out/series.nii.gz"), nifti("filled/series.nii.gz")
    # The vessels are a voxel or two wide, so their peaks rise when the missing lines are filled in.
    assert found[..., 0].max() > 1.3 * filled[..., 0].max()


def test_lines_of_the_volume_that_are_left_out_are_predicted(measured):
    data = loadmat(measured / "carbon13/lactate_3d_subsampled.mat")["kspace"]
    sampled = data.any(0)
    left_out = sampled & ~sampled.all(-1, keepdims=True) & (np.random.default_rng(0).random(sampled.shape) < 0.2)
    part = prepare(ck.KSpace(data, sampled & ~left_out, np.arange(16), nucleus="13C"), slice(None))
    encoding, basis = find_basis(part.encoding, part.lines, part.calibration, strong=False)
    images = fit_subspace(encoding, encoding.adjoint(part.lines), basis, silent, strong=False).images
    unit = part.noise.mean()
    predicted = replace(encoding, sampled=left_out).forward(images)[left_out][:, 0]
    true = np.moveaxis(data, 0, -1)[left_out] / unit
    signal, missed = (np.mean(np.square(abs(values))) - 2 for values in (true, true - predicted))
    assert missed < 0.4 * signal
