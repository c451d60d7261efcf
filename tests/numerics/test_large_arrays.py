"""The paths that only arrays beyond the cache take."""

from itertools import permutations

import nibabel as nib
import numpy as np
import pytest

import cestkit as ck
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.layout import relaid
from cestkit.io.nifti import read_nifti, write_nifti
from cestkit.numerics import slabs

IMAGES = np.random.default_rng(0).random((32, 24, 10, 37), np.float32) + 0.5


def test_any_layout_becomes_c_order():
    for axes in permutations(range(4)):
        found = relaid(IMAGES.transpose(axes)[::-1], np.float64)
        assert found.flags.c_contiguous and found.dtype == np.float64
        assert np.array_equal(found, IMAGES.transpose(axes)[::-1])


@pytest.mark.parametrize("shape", [IMAGES.shape, (32, 24, 370), (32, 24, 10, 1, 37)])
def test_nifti_agrees_with_nibabel_both_ways(tmp_path, shape):
    images = IMAGES.reshape(shape)
    nib.save(nib.Nifti1Image(images, np.eye(4)), tmp_path / "theirs.nii")
    assert np.array_equal(read_nifti(tmp_path / "theirs.nii").data, images.squeeze())
    write_nifti(tmp_path / "ours.nii.gz", images, np.eye(4))
    assert np.array_equal(nib.load(tmp_path / "ours.nii.gz").dataobj, images)


def test_results_do_not_depend_on_the_slabs(monkeypatch):
    scan = ck.Series(IMAGES, [-300, *np.linspace(5, -5, 35), -300])
    mask = IMAGES[..., 0] > 1
    mask[:7] = False  # a slab without voxels

    def corrected():
        return ck.correct_b0(ck.normalize(scan), IMAGES[..., 1] - 1, mask=mask).data

    whole = corrected()
    monkeypatch.setattr(slabs, "_SLAB_BYTES", 100_000)
    np.testing.assert_allclose(corrected(), whole, atol=1e-6)
    assert np.array_equal(np.isfinite(whole).all(-1), mask)


@pytest.mark.parametrize("part", [np.s_[...], np.s_[..., 3:9], np.s_[..., ::2], np.s_[::-1, ..., :1], np.s_[..., :0]])
@pytest.mark.parametrize("least", [1, 2])  # the second leaves no voxel
def test_casorati_rows_match_indexing(part, least):
    images, mask = (IMAGES * np.complex64(1 + 2j))[part], IMAGES[..., 0] > least
    rows = to_casorati(images, mask)
    assert rows.dtype == images.dtype and np.array_equal(rows, images[mask])
    assert np.array_equal(from_casorati(rows[:, ::-1], mask, 0), np.where(mask[..., None], images[..., ::-1], 0))
    assert np.array_equal(from_casorati(2 * rows, mask, images), np.where(mask[..., None], 2 * images, images))
