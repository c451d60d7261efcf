import shutil
import subprocess

import ismrmrd
import numpy as np
import pytest
from ismrmrd import xsd
from scipy.io import savemat

import cestkit as ck

SCAN = ck.simulate_xenon(size=16, lines=8, center_lines=3).kspace
DATA = SCAN.data * np.array([1, 0.5j], np.complex64)  # two coils


def write_ismrmrd(path, data, trajectory="cartesian", oversampling=1, first_step=0):
    def space(x):
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(x=x, y=16, z=1), fieldOfView_mm=xsd.fieldOfViewMm(x=2.0 * x, y=48.0, z=5.0)
        )

    limits = xsd.encodingLimitsType(kspace_encoding_step_1=xsd.limitType(minimum=0, maximum=15, center=8 + first_step))
    encoding = xsd.encodingType(
        encodedSpace=space(len(data)),
        reconSpace=space(len(data) // oversampling),
        encodingLimits=limits,
        trajectory=xsd.trajectoryType(trajectory),
    )
    header = xsd.ismrmrdHeader(
        experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=400_000_000), encoding=[encoding]
    )
    with ismrmrd.Dataset(str(path)) as file:
        file.write_xml_header(xsd.ToXML(header))
        noise = ismrmrd.Acquisition.from_array(np.ones((2, 40), np.complex64))
        noise.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
        file.append_acquisition(noise)
        for ky, _, frame in np.argwhere(SCAN.sampled):
            line = ismrmrd.Acquisition.from_array(np.ascontiguousarray(data[:, ky, 0, frame].T, np.complex64))
            line.idx.kspace_encode_step_1, line.idx.repetition = ky + first_step, frame
            line.read_dir[0] = line.phase_dir[1] = line.slice_dir[2] = 1
            file.append_acquisition(line)
    return path


@pytest.mark.parametrize("kind", ["ismrmrd", "ismrmrd with its own center", "cfl", "npy", "mat", "npy without kz"])
def test_the_same_kspace_through_each_reader(tmp_path, kind):
    path = tmp_path / {"ismrmrd": "k.h5", "cfl": "k.cfl", "npy": "k.npy", "mat": "k.mat"}[kind.split()[0]]
    if kind.startswith("ismrmrd"):
        write_ismrmrd(path, DATA, first_step=3 * ("center" in kind))
    elif kind == "cfl":
        ck.write_kspace(path, ck.KSpace(DATA, SCAN.sampled, SCAN.offsets_ppm, nucleus="129Xe"))
    elif kind == "mat":
        savemat(path, {"k": DATA})
    else:
        np.save(path, DATA[:, :, 0] if "without" in kind else DATA)
    found = ck.load_kspace(path, offsets=SCAN.offsets_ppm, nucleus="129xe")
    np.testing.assert_array_equal(found.data, DATA)
    np.testing.assert_array_equal(found.sampled, SCAN.sampled)
    if kind == "ismrmrd":
        np.testing.assert_allclose(found.affine, [[-2, 0, 0, 16], [0, -3, 0, 24], [0, 0, 5, 0], [0, 0, 0, 1]])


def test_readout_oversampling_is_removed(tmp_path):
    profile = np.pad(
        np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(DATA, 0), axis=0, norm="ortho"), 0), [(8, 8)] + [(0, 0)] * 4
    )
    wide = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(profile, 0), axis=0, norm="ortho"), 0)
    found = ck.load_kspace(
        write_ismrmrd(tmp_path / "k.h5", wide, oversampling=2), offsets=SCAN.offsets_ppm, nucleus="129Xe"
    )
    np.testing.assert_allclose(found.data, DATA, atol=1e-5)


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
def test_a_file_written_by_bart_gives_barts_images(tmp_path):
    for command in (
        "phantom -k -s 2 -x 24 one",
        "scale 0.5 one half",
        "join 10 one half one k",
        "fft -u -i 3 k coils",
        "rss 8 coils images",
    ):
        subprocess.run(["bart", *command.split()], cwd=tmp_path, check=True)
    found = ck.reconstruct(ck.load_kspace(tmp_path / "k.cfl", offsets=[-300, 0, 3.5]), method="fft").series.data
    expected = np.fromfile(tmp_path / "images.cfl", np.complex64).reshape(3, 1, 24, 24).T.real
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())


def test_unfit_kspace_is_refused(tmp_path):
    np.save(tmp_path / "corner.npy", np.fft.ifftshift(DATA, (0, 1)))
    np.save(tmp_path / "empty.npy", 0 * DATA)
    (tmp_path / "spokes.hdr").write_text("# Dimensions\n1 16 16 1 1 17\n")
    DATA.tofile(tmp_path / "spokes.cfl")
    write_ismrmrd(tmp_path / "radial.h5", DATA, "radial")
    for name, message in {
        "corner.npy": "not centered",
        "empty.npy": "empty",
        "spokes.cfl": "non-Cartesian",
        "radial.h5": "radial.*Cartesian",
    }.items():
        with pytest.raises(ck.CestError, match=message):
            ck.load_kspace(tmp_path / name, offsets=SCAN.offsets_ppm, nucleus="129Xe")


def test_kspace_is_not_taken_for_images(tmp_path):
    np.save(tmp_path / "k.npy", DATA[..., 0])
    with pytest.raises(ck.CestError, match="cestkit recon"):
        ck.load(tmp_path / "k.npy", offsets=SCAN.offsets_ppm, nucleus="129Xe")
