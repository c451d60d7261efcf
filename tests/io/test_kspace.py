import shutil
import subprocess

import numpy as np
import pytest
from scipy.io import savemat

import cestkit as ck

SCAN = ck.simulate_xenon(size=16, lines=8, center_lines=3).kspace
DATA = SCAN.data * np.array([1, 0.5j], np.complex64)  # two coils


@pytest.mark.parametrize("kind", ["cfl", "npy", "mat", "npy without kz"])
def test_the_same_kspace_through_each_reader(tmp_path, kind):
    path = tmp_path / {"cfl": "k.cfl", "npy": "k.npy", "mat": "k.mat"}[kind.split()[0]]
    if kind == "cfl":
        ck.write_kspace(path, ck.KSpace(DATA, SCAN.sampled, SCAN.offsets_ppm, nucleus="129Xe"))
    elif kind == "mat":
        savemat(path, {"k": DATA})
    else:
        np.save(path, DATA[:, :, 0] if "without" in kind else DATA)
    found = ck.load_kspace(path, offsets=SCAN.offsets_ppm, nucleus="129xe")
    np.testing.assert_array_equal(found.data, DATA)
    np.testing.assert_array_equal(found.sampled, SCAN.sampled)


def test_slices_in_an_array_are_not_taken_for_kz(tmp_path):
    np.save(tmp_path / "k.npy", np.concatenate([DATA, 0.8 * DATA, 0.9 * DATA], 2))
    options = {"offsets": SCAN.offsets_ppm, "nucleus": "129Xe"}
    with pytest.raises(ck.CestError, match="`third_axis='slices'`"):
        ck.load_kspace(tmp_path / "k.npy", **options)
    assert not ck.load_kspace(tmp_path / "k.npy", third_axis="kz", **options).separate_slices
    slices = ck.load_kspace(tmp_path / "k.npy", third_axis="slices", **options)
    ck.write_kspace(tmp_path / "again.cfl", slices)
    again = ck.load_kspace(tmp_path / "again.cfl")
    assert again.separate_slices
    np.testing.assert_array_equal(again.data, slices.data)


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
def test_a_file_written_by_bart_gives_barts_images(tmp_path):
    for command in (
        "phantom -k -s 2 -x 24 one",
        "scale 0.5 one half",
        "join 10 one half one frames",
        "scale 2 frames twice",
        "join 13 frames twice k",
        "fft -u -i 3 k coils",
        "rss 8 coils images",
    ):
        subprocess.run(["bart", *command.split()], cwd=tmp_path, check=True)
    found = ck.reconstruct(ck.load_kspace(tmp_path / "k.cfl", offsets=[-300, 0, 3.5]), method="fft").series.data
    expected = np.fromfile(tmp_path / "images.cfl", np.complex64).reshape(2, 3, 24, 24).T.real.swapaxes(2, 3)
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


def test_unfit_kspace_is_refused(tmp_path):
    np.save(tmp_path / "corner.npy", np.fft.ifftshift(DATA, (0, 1)))
    np.save(tmp_path / "empty.npy", 0 * DATA)
    (tmp_path / "spokes.hdr").write_text("# Dimensions\n1 16 16 1 1 17\n")
    DATA.tofile(tmp_path / "spokes.cfl")
    for name, message in {
        "corner.npy": "not centered",
        "empty.npy": "empty",
        "spokes.cfl": "non-Cartesian",
    }.items():
        with pytest.raises(ck.CestError, match=message):
            ck.load_kspace(tmp_path / name, offsets=SCAN.offsets_ppm, nucleus="129Xe")


def test_kspace_is_not_taken_for_images(tmp_path):
    np.save(tmp_path / "k.npy", DATA[..., 0])
    with pytest.raises(ck.CestError, match="cestkit recon"):
        ck.load(tmp_path / "k.npy", offsets=SCAN.offsets_ppm, nucleus="129Xe")
