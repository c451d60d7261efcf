import numpy as np
import pytest
from scipy import ndimage

import cestkit as ck
from tests.builders import OFFSETS, lorentzian_z, raw, uniform


def test_foreground_holds_the_head_and_no_background(scan):
    filled = scan.head.fractions.sum(-1)
    for data in (scan.series, ck.normalize(scan.series)):
        mask = ck.foreground(data)
        assert mask[filled > 0.9].all()
        assert mask[filled == 0].mean() < 0.002


def test_dim_tissue_is_not_taken_for_background():
    m0 = np.repeat([1000.0, 400.0], 10)[:, None, None, None]
    data = raw(uniform(lorentzian_z(OFFSETS), (20, 20, 1)), m0) + np.random.default_rng(0).normal(
        0, 5, (20, 20, 1, len(OFFSETS) + 1)
    )
    assert ck.foreground(ck.Series(data, np.r_[-300, OFFSETS])).all()


@pytest.mark.parametrize("with_b1", [False, True])
def test_scalp_removal_and_tissue_classes(slab, with_b1):
    series = slab.scan(motion=0).series
    brain = ck.brain_mask(series)
    assert brain[slab.brain].mean() > 0.99
    assert not brain[slab.fractions[..., 3:].sum(-1) > 0.5].any()
    labels = ck.label_tissue(
        ck.normalize(ck.denoise(series, mask=brain).series), brain, b1_rel=slab.b1_rel if with_b1 else None
    )
    pure = brain & (slab.fractions[..., :3].max(-1) > 0.8)
    for label in (1, 2, 3):
        found, true = labels[pure] == label, slab.tissue[pure] == label
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.93


def test_the_measured_brain_has_t1_values_that_suit_its_classes(measured):
    path = measured / "brain7t/Example_data.mat"
    series = ck.load(f"{path}::Mz_stack", offsets=f"{path}::P.SEQ.w", m0=f"{path}::M0_stack")
    brain = ck.brain_mask(series)
    labels, t1 = ck.label_tissue(ck.normalize(series), brain), ck.load_t1_map(f"{path}::T1map").data
    csf, gray, white = (np.nanmedian(t1[labels == label]) for label in (1, 2, 3))
    assert csf > 2.5 > gray > 1.6 > white > 1.1
    assert ndimage.label(brain)[1] == 1
    assert not (
        brain
        & ~ndimage.binary_erosion(ndimage.binary_fill_holes(ck.foreground(series)[..., 0]), iterations=4)[..., None]
    ).any()
