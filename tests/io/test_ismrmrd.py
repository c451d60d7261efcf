import ismrmrd
import numpy as np
import pytest
from ismrmrd import xsd

import cestkit as ck

OFFSETS = [-300, -3.5, 3.5]
RNG = np.random.default_rng(0)
ENVELOPE = np.exp(-np.square(np.indices((16, 16)) - 8).sum(0) / 20)[..., None, None, None]
DATA = (RNG.normal(size=(16, 16, 1, 3, 2, 2)) @ [1, 1j] * ENVELOPE).astype(np.complex64)
CALIBRATION, BOTH = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING


def line(samples, ky=0, frame=0, flags=(), height=0.0, center=None, **counters):
    found = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples.T, np.complex64))
    found.center_sample = len(samples) // 2 if center is None else center
    found.read_dir[0] = found.phase_dir[1] = found.slice_dir[2] = 1
    found.position[2] = height
    for name, value in {"kspace_encode_step_1": ky, "repetition": frame, **counters}.items():
        setattr(found.idx, name, value)
    for flag in flags:
        found.set_flag(flag)
    return found


def lines_of(data=DATA, steps=range(16), shift=0, **options):
    return [line(data[:, ky, 0, frame], ky + shift, frame, **options) for frame in range(3) for ky in steps]


@pytest.fixture
def load(tmp_path):
    def load(lines, *, x=16, trajectory="cartesian", center=8, mode=None, hertz=123_260_000, tesla=None, **options):
        def space(x, y, z, *view_mm):
            view = xsd.fieldOfViewMm(**dict(zip("xyz", map(float, view_mm), strict=True)))
            return xsd.encodingSpaceType(matrixSize=xsd.matrixSizeType(x=x, y=y, z=z), fieldOfView_mm=view)

        encoding = xsd.encodingType(
            encodedSpace=space(*options.pop("encoded", (x, 16, 1, 2 * x, 48, 5))),
            reconSpace=space(*options.pop("recon", (16, 16, 1, 32, 48, 5))),
            encodingLimits=xsd.encodingLimitsType(kspace_encoding_step_1=xsd.limitType(maximum=15, center=center)),
            trajectory=xsd.trajectoryType(trajectory),
        )
        if mode:
            factor = xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1)
            encoding.parallelImaging = xsd.parallelImagingType(
                accelerationFactor=factor, calibrationMode=xsd.calibrationModeType(mode)
            )
        header = xsd.ismrmrdHeader(
            experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=hertz),
            acquisitionSystemInformation=xsd.acquisitionSystemInformationType(systemFieldStrength_T=tesla),
            encoding=[encoding],
        )
        with ismrmrd.File(tmp_path / "k.h5", "w") as file:
            file["dataset"].header = header
            file["dataset"].acquisitions = lines
        return ck.load_kspace(tmp_path / "k.h5", offsets=OFFSETS, **options)

    return load


def test_samples_geometry_and_frequency(load):
    found = load(lines_of(shift=3)[::-1], center=11)
    np.testing.assert_array_equal(found.data, DATA)
    np.testing.assert_allclose(found.affine, [[-2, 0, 0, 16], [0, -3, 0, 24], [0, 0, 5, 0], [0, 0, 0, 1]])
    assert found.larmor_mhz == 123.26


FLAGS = {name: getattr(ismrmrd, name) for name in dir(ismrmrd) if name.startswith("ACQ_")}
MARKS = [name for name in FLAGS if name.startswith(("ACQ_FIRST", "ACQ_LAST", "ACQ_USER"))]
REFUSED = [name for name in FLAGS if name.startswith(("ACQ_COMPRESSION", "ACQ_IS_REVERSE"))]
OTHER_SCANS = [name for name in FLAGS if name not in MARKS + REFUSED and "PARALLEL" not in name]


def test_flags_that_only_mark_a_line_change_nothing(load):
    np.testing.assert_array_equal(load(lines_of(flags=[FLAGS[name] for name in MARKS])).data, DATA)


@pytest.mark.parametrize("name", OTHER_SCANS)
def test_lines_of_other_scans_stay_out_of_kspace(load, name):
    extra = line(np.ones((40, 2)), 8, flags=[FLAGS[name], ismrmrd.ACQ_IS_REVERSE])
    np.testing.assert_array_equal(load([extra, *lines_of()]).data, DATA)


@pytest.mark.parametrize("name", REFUSED)
def test_reversed_and_compressed_lines_are_refused(load, name):
    with pytest.raises(ck.CestError, match=r"reversed|compressed"):
        load(lines_of(steps=range(0, 16, 2)) + lines_of(steps=range(1, 16, 2), flags=[FLAGS[name]]))


def test_noise_scans_give_the_covariance(load):
    mixing = np.array([[1, 0], [0.6j, 2]])
    noise = (RNG.normal(size=(8, 1000, 2, 2)) @ [1, 1j]) @ mixing.T
    scans = [line(samples, flags=[ismrmrd.ACQ_IS_NOISE_MEASUREMENT]) for samples in (*noise, np.ones((99, 1)))]
    np.testing.assert_allclose(load(scans + lines_of()).noise_covariance / 2, mixing @ mixing.conj().T, atol=0.15)


@pytest.mark.parametrize("mode", [None, "embedded"])
def test_embedded_calibration_lines_are_part_of_kspace(load, mode):
    imaging = lines_of(steps=[1, 3, 5, 11, 13, 15]) + lines_of(steps=[7, 9], flags=[BOTH, CALIBRATION])
    found = load(imaging + lines_of(steps=[6, 8, 10], flags=[CALIBRATION]), mode=mode)
    assert np.flatnonzero(found.sampled.all(-1)).tolist() == [1, 3, 5, 6, 7, 8, 9, 10, 11, 13, 15]
    np.testing.assert_array_equal(found.data[:, 5:12], DATA[:, 5:12])
    assert found.coil_reference is None


@pytest.mark.parametrize(("mode", "first", "samples"), [("separate", 0, slice(4, 12)), (None, 5, slice(16))])
def test_a_separate_reference_scan_is_kept_apart(load, mode, first, samples):
    reference = [line(7 * DATA[samples, 5 + n, 0, 0], first + n, flags=[CALIBRATION]) for n in range(6)]
    found = load(reference + lines_of(steps=range(0, 16, 2)), mode=mode)
    expected = np.zeros((16, 16, 1, 2), np.complex64)
    expected[samples, 5:11] = 7 * DATA[samples, 5:11, :, 0]
    np.testing.assert_array_equal(found.coil_reference, expected)
    np.testing.assert_array_equal(found.data, DATA * (np.arange(16) % 2 == 0)[:, None, None, None])


def test_averages_are_averaged(load):
    np.testing.assert_allclose(load(lines_of() + lines_of(3 * DATA, average=1)).data, 2 * DATA, rtol=1e-6)


def test_slices_are_put_in_their_order_in_space(load):
    heights = {0: 4.0, 1: 18.0, 2: 11.0}
    found = load([one for n, height in heights.items() for one in lines_of((n + 1) * DATA, slice=n, height=height)])
    assert found.separate_slices
    np.testing.assert_array_equal(found.data, np.concatenate([DATA, 3 * DATA, 2 * DATA], 2))
    np.testing.assert_allclose(found.affine[2], [0, 0, 7, 4])


def widened(data):
    profile = np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(data, 0), axis=0, norm="ortho"), 0)
    profile = np.pad(profile, [(8, 8)] + [(0, 0)] * 4)
    return np.fft.fftshift(np.fft.fft(np.fft.ifftshift(profile, 0), axis=0, norm="ortho"), 0)


def test_readout_oversampling_is_removed(load):
    found = load(lines_of(widened(DATA)), x=32)
    np.testing.assert_allclose(found.data, DATA, atol=1e-5)
    np.testing.assert_allclose(found.affine[0], [-2, 0, 0, 16])


@pytest.mark.parametrize("method", ["fft", "subspace"])
def test_the_images_have_the_field_of_view_of_recon_space(load, method):
    images = np.zeros((32, 16, 12, 3))
    images[12:20, 5:11, 4:8], images[17, 9, 5] = 1, 2
    data = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, (0, 1, 2)), axes=(0, 1, 2), norm="ortho"), (0, 1, 2))
    data += RNG.normal(0, 1e-3, (*data.shape, 2)) @ [1, 1j]
    lines = [line(data[:, y, z, n, None], y, n, kspace_encode_step_2=z) for y, z, n in np.ndindex(16, 12, 3)]
    for view_mm, shape in {(32, 33, 40): (16, 11, 8), (64, 54, 60): (32, 18, 12)}.items():
        found = load(lines, encoded=(32, 16, 12, 64, 48, 60), recon=(32, 32, 8, *view_mm))
        series = ck.reconstruct(found, method=method).series
        assert series.grid == shape and series.data.max() == pytest.approx(2, abs=0.05)
        spot = np.unravel_index(series.data[..., 0].argmax(), shape)
        np.testing.assert_allclose(series.affine @ [*spot, 1], [-2, -3, -5, 1])


def test_a_2d_scan_may_claim_two_partitions_and_oversampled_slices(load):
    found = load(lines_of(), encoded=(16, 16, 2, 32, 48, 7.5))
    np.testing.assert_array_equal(found.data, DATA)
    assert found.affine[2, 2] == 5
    assert load(lines_of() + lines_of(slice=1, height=6.0), encoded=(16, 16, 2, 32, 48, 5)).separate_slices


@pytest.mark.parametrize(("steps", "shift", "center"), [(range(4, 16), -4, 8), (range(12), 0, 4), (range(16), 3, 8)])
def test_the_echo_tells_the_center_where_the_header_is_wrong(load, steps, shift, center):
    peaked = DATA * np.where(np.arange(16) == 8, 3, 1)[:, None, None, None]
    found = load(lines_of(peaked, steps, shift), center=center)
    np.testing.assert_allclose(found.data[:, steps], peaked[:, steps], rtol=1e-6)
    assert f"not at the header's {center}" in found.notes[0]
    assert not load(lines_of(peaked, range(5, 16, 2))).notes


def test_a_partial_echo_stays_one(load):
    assert np.flatnonzero(~load(lines_of(DATA[4:], center=4)).readout).tolist() == [0, 1, 2, 3]
    assert np.flatnonzero(~load(lines_of(widened(DATA)[8:], center=8), x=32).readout).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("hertz", "tesla", "expected"), [(400_000_000, 9.4, 110.64), (110_700_000, 9.4, 110.7), (400_000_000, None, None)]
)
def test_the_frequency_of_xenon(load, hertz, tesla, expected):
    assert load(lines_of(), hertz=hertz, tesla=tesla, nucleus="129Xe").larmor_mhz == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (lines_of(), {"trajectory": "radial"}, "radial.*Cartesian"),
        (lines_of(flags=[ismrmrd.ACQ_IS_NOISE_MEASUREMENT]), {}, "only noise"),
        (lines_of() + lines_of(contrast=1), {}, "repetition and contrast"),
        (lines_of() + lines_of(shift=4), {}, "outside the header's matrix"),
        (lines_of() + lines_of(DATA[..., :1]), {}, "number of coils"),
        ([one for n in range(3) for one in lines_of(slice=n, height=6.0 * n**2)], {}, "evenly spaced"),
        (lines_of() + lines_of(slice=1, height=6.0)[:16], {}, "Slice 1 has no sampled line in frame 1"),
    ],
)
def test_unfit_files_are_refused(load, lines, options, message):
    with pytest.raises(ck.CestError, match=message):
        load(lines, **options)
