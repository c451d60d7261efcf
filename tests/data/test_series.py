import numpy as np
import pytest

import cestkit as ck
from cestkit.data.casorati import from_casorati, to_casorati, usable_voxels
from cestkit.data.layout import relaid

NEAR = np.arange(-4, 4.1, 1.0)


def m0_frames(offsets, **options):
    choice = ck.Series(np.ones((2, 2, len(offsets))), offsets, **options).m0_choice
    return choice and choice.frames


@pytest.mark.parametrize("shape", [(4, 3, 9), (4, 3, 1, 9), (4, 3, 3, 9)])
def test_images_always_have_four_axes(shape):
    assert ck.Series(np.ones(shape, np.int16), NEAR).data.shape == (4, 3, 3 if shape[2] == 3 else 1, 9)


@pytest.mark.parametrize(
    ("offsets", "options", "expected"),
    [
        ([-300, *NEAR, 1560], {}, (0, 10)),
        ([-300, *NEAR], {"m0_frames": [1]}, (1,)),
        ([-300, *NEAR], {"m0": np.ones((2, 2))}, ()),
        ([-100, -100, *(2.5 * NEAR)], {}, (0, 1)),
        ([1964, *np.linspace(73, 84, 16)], {"nucleus": "129Xe"}, (0,)),
        ([-20, *NEAR, 20], {}, None),
        ([-30, *NEAR], {}, None),
        ([-100, *NEAR, 100], {}, None),
        ([-100] * 4 + [*NEAR], {}, None),
        (np.linspace(150, 200, 12), {"nucleus": "129Xe"}, None),
    ],
)
def test_m0_rules(offsets, options, expected):
    assert m0_frames(offsets, **options) == expected


def test_wide_ppm_protocols_are_not_taken_for_hz():
    assert m0_frames([-300, *np.arange(-100, 101, 2)]) == (0,)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.ones((2, 2, 8)), NEAR), {}, "9 offsets but 8 frames"),
        ((np.ones((2, 9)), NEAR), {}, "shape"),
        ((np.ones((2, 2, 9)), NEAR * np.nan), {}, "finite"),
        ((np.ones((2, 2, 9)), NEAR, np.zeros((4, 4))), {}, "affine"),
        ((np.ones((2, 2, 9)), NEAR), {"m0": np.ones((3, 2))}, "M0 has the shape"),
        ((np.ones((2, 2, 9)), NEAR), {"m0_frames": [9]}, "between 0 and 8"),
        ((np.ones((2, 2, 9)), NEAR), {"larmor_mhz": 298e6}, "unit"),
    ],
)
def test_bad_arguments_are_named(arguments, options, message):
    with pytest.raises(ck.CestError, match=message):
        ck.Series(*arguments, **options)


def test_raw_signal_and_spectra_cannot_be_confused():
    with pytest.raises(ck.CestError, match="raw Series"):
        ck.normalize(ck.ZSpectra(np.ones((2, 2, 9)), NEAR))
    with pytest.raises(ck.CestError, match="normalize"):
        ck.fit_lorentzian(ck.Series(np.ones((2, 2, 9)), NEAR))


def test_casorati_round_trip_and_unusable_voxels():
    images = np.random.default_rng(0).uniform(1, 2, (20, 20, 1, 3))
    images[0, 0, 0, 1], images[0, 1, 0, 2], images[0, 2], images[0, 3, 0, 0] = np.nan, -np.inf, 0, 1e30
    mask = usable_voxels(images)
    assert np.argwhere(~mask)[:, 1].tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(from_casorati(to_casorati(images, mask), mask, images), images)


def test_relaid_keeps_the_values():
    array = np.asfortranarray(np.arange(120).reshape(2, 3, 4, 5))
    assert relaid(array).flags.c_contiguous
    np.testing.assert_array_equal(relaid(array, np.float32), array)
