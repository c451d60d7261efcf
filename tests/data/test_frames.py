import numpy as np
import pytest

import cestkit as ck
from cestkit.corrections.repeats import split_repeats
from cestkit.data.processing import Processing

X = np.array([-300, -3.5, 0, 3.5])


def spectra(offsets, **keywords):
    """Each frame holds its own index."""
    return ck.ZSpectra(np.tile(np.arange(len(offsets)) + 1.0, (2, 2, 1)), offsets, **keywords)


def test_a_row_for_each_frame():
    scan = ck.Series(np.ones((2, 2, 8)), np.tile(X, 2), b1_ut=[0, 2, 2, 2, 0, 1, 1, 1], saturation_s=[3] * 8)
    table = scan.frame_table
    assert np.flatnonzero(table.is_m0).tolist() == [0, 4] and np.isnan(table.recovery_s).all()
    assert scan.saturation_s == 3 and table.saturation_s.tolist() == [3] * 8
    assert {name: rows.tolist() for name, rows in table.levels().items()} == {"b1-1uT": [5, 6, 7], "b1-2uT": [1, 2, 3]}
    assert table.spectral_order().tolist() == [0, 4, 5, 6, 7, 1, 2, 3]
    assert scan.frames([1, 2, 3]).b1_ut == 2


def test_only_equal_rows_are_averaged():
    z = spectra([1, 0, 1, 0, 1, 0, 1, 0], b1_ut=[2, 2, 1, 1, 2, 2, 2, 2], saturation_s=[1] * 6 + [4] * 2)
    levels = ck.average_repeats(z).levels()
    assert {name: level.data[0, 0, 0].tolist() for name, level in levels.items()} == {
        "b1-1uT_tsat-1s": [4, 3],
        "b1-2uT_tsat-1s": [4, 3],
        "b1-2uT_tsat-4s": [8, 7],
    }
    with pytest.raises(ck.CestError, match="one level of saturation, not 3"):
        ck.mtr_asym(z)


def test_a_frame_keeps_its_pass_when_another_is_left_out():
    z = spectra([3, 3.5, 3.5] * 3)
    passes = split_repeats(z.frames(np.arange(9) != 3))
    assert [one.data[0, 0, 0].tolist() for one in passes] == [[1, 2, 3], [5, 6], [7, 8, 9]]


def test_m0_is_resolved_once():
    scan = ck.Series(np.ones((2, 2, 12)), [-300, 80, *np.arange(-4, 5), 70])
    assert scan.frames(np.r_[2:6, 0]).m0_choice.frames == (4,)
    assert scan.frames(np.arange(1, 11)).m0_choice is None  # on their own, these offsets would make 80 ppm the M0


def test_far_offsets_are_no_reason_to_refuse():
    assert ck.Series(np.ones((4, 4, 8)), [-300, 80, 70, 60, 50, 40, 30, 20]).saturated.sum() == 7
    assert spectra(np.arange(-500, 501, 50)).saturated.all()
    assert ck.Series(np.ones((2, 2, 22)), [10_000, *np.arange(-500, 501, 50)]).m0_choice.frames == (0,)


@pytest.mark.parametrize("offsets", [np.arange(-1500, 1501, 60), np.arange(-120, 121, 10), [-30000, -447, 447]])
def test_load_guesses_hz_only_where_no_unit_is_stated(offsets, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 2, len(offsets))))
    with pytest.raises(ck.CestError, match="look like Hz") as refusal:
        ck.load(tmp_path / "a.npy", offsets=offsets)
    assert refusal.value.options == ("offset_unit", "larmor_mhz")
    ck.write_series(tmp_path / "b.nii", ck.load(tmp_path / "a.npy", offsets=offsets, offset_unit="ppm"))
    np.testing.assert_array_equal(ck.load(tmp_path / "b.nii").offsets_ppm, offsets)


def test_a_written_series_comes_back_whole(tmp_path):
    maps = np.random.default_rng(0).uniform(0, 1, (3, 2, 2, 1)).astype(np.float32)
    processing = Processing(maps[2] > 0.3, maps[2] > 0.6, (1,))
    z = spectra([1, 2, 1, 2], b1_ut=[1, 1, 2, 2], time_s=range(4), noise=maps[0], denoised=True, processing=processing)
    ck.write_series(tmp_path / "z.nii.gz", z.with_shift(maps[1]))
    again = ck.load(tmp_path / "z.nii.gz")
    np.testing.assert_equal(vars(again.frame_table), vars(z.frame_table))
    np.testing.assert_equal(vars(again.processing), vars(processing))
    np.testing.assert_equal([again.noise, again.b0_ppm, again.denoised], [maps[0], maps[1], True])


def test_a_sidecars_offsets_keep_their_unit(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 2, 3)))
    (tmp_path / "a.json").write_text('{"offsets_ppm": "-600 Hz, 0 Hz, 600 Hz", "larmor_mhz": 300}')
    assert ck.load(tmp_path / "a.npy").offsets_ppm.tolist() == [-2, 0, 2]


def test_a_wrong_count_of_values_is_named():
    with pytest.raises(ck.CestError, match="2 values of b1_ut but 4 frames"):
        spectra(X, b1_ut=[1, 2])
