"""Scans are found again in other images, and what cannot be found is said to have failed."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from scipy import io, ndimage

import cestkit as ck
from tests.builders import save_nifti
from tests.registration import heads

NOD = heads.moved([3, -2, 4], [4, -5, 3])
OTHER_PLACE = heads.moved([10, 2, 3], [5, 10, 6], scale=1.08)
MIRROR = np.diag([-1.0, 1, 1, 1])


def restated(image, change):
    return replace(image, affine=change @ image.affine)


def slices_of(volume, start, stop):
    return ck.Volume(volume.data[:, :, start:stop], volume.affine @ heads.moved(mm=[0, 0, start]))


@pytest.fixture(scope="module")
def t1():
    return heads.anatomy()


@pytest.fixture(scope="module")
def atlas():
    """Without a scalp."""
    return heads.anatomy("brain", coil=0, noise=0)


@pytest.mark.parametrize(
    ("slices", "contrast", "motion"),
    [(1, "t1", NOD), (8, "t2", heads.moved([12, 4, -8], [15, -20, 14])), (44, "brain", NOD)],
)
def test_a_scan_is_found_in_another_contrast(slices, contrast, motion):
    scan, true_mm = heads.slab(slices, motion)
    found = ck.register(scan, anatomy=heads.anatomy(contrast))["anatomy"]
    assert found.verdict.grade == "good" and heads.error_mm(found.transform, scan, true_mm) < 0.5


@pytest.mark.parametrize(
    ("slices", "option", "most_mm"), [(1, "anatomy", 0.05), (5, "template", 3 * heads.RODENT_SCALE)]
)
def test_coronal_slices_of_a_rodent_in_unrelated_coordinates(slices, option, most_mm, atlas):
    shape, small = (90, 90, slices), heads.moved(scale=heads.RODENT_SCALE)
    header = heads.moved([90, 0, 0]) @ heads.grid(shape, (3, 3, 7), (0, -35, -10))
    true_mm = heads.places(shape, (NOD if option == "anatomy" else OTHER_PLACE) @ header)
    frames = [heads.rodent(name, true_mm) for name in ("m0", "saturated")]
    scan = ck.Series(np.stack(frames, -1), [-300, 7], heads.moved(mm=[20, -15, 9]) @ small @ header)
    grid = heads.grid((80, 70, 90), (3, 3, 3), (0, 0, -35))
    image = ck.Volume(heads.rodent("t2", heads.places((80, 70, 90), grid), coil_mm=90), grid)
    found = ck.register(scan, **{option: restated(image if option == "anatomy" else atlas, small)})[option]
    assert not found.has_failed
    assert heads.RODENT_SCALE * heads.error_mm(found.transform, scan, true_mm, heads.RODENT_SCALE) < most_mm


def test_a_slice_that_is_stored_across_another_axis(t1):
    scan, true_mm = heads.slab(1, NOD)
    turned = replace(scan, data=scan.data.transpose(0, 2, 1, 3), affine=scan.affine[:, [0, 2, 1, 3]])
    assert heads.error_mm(ck.register(turned, anatomy=t1)["anatomy"].transform, scan, true_mm) < 0.5


@pytest.mark.parametrize("fault", ["another subject", "mirrored", "back to front", "voxel size", "not covered"])
def test_a_wrong_anatomy_fails(fault, t1):
    scan, _ = heads.slab(4, NOD, head=int(fault == "another subject"), height_mm=20)
    changes = {"mirrored": MIRROR, "back to front": heads.moved([0, 0, 180]), "voxel size": heads.moved(scale=1.1)}
    anatomy = slices_of(t1, 0, 38) if fault == "not covered" else restated(t1, changes.get(fault, np.eye(4)))
    found = ck.register(scan, anatomy=anatomy, template=t1)
    assert list(found) == ["anatomy"] and found["anatomy"].has_failed
    assert ("mirror" in found["anatomy"].verdict.figure) == (fault in ("mirrored", "back to front"))
    with pytest.raises(ck.CestError, match="registration has failed"):
        found["anatomy"].labels_on_scan(t1.data > 300)


@pytest.fixture(scope="module")
def bent(atlas):
    scan, true_mm = heads.slab(10, OTHER_PLACE, bend_mm=1.5)
    return scan, true_mm, ck.register(scan, template=atlas)["template"]


def test_the_warp_takes_out_much_of_the_bend(bent):
    scan, true_mm, found = bent
    unbent = np.linalg.norm(heads.places(scan.grid, OTHER_PLACE @ scan.affine) - true_mm, axis=-1).mean()
    assert found.verdict.grade == "good" and heads.error_mm(found.transform, scan, true_mm) < 0.6 * unbent


def test_a_slice_of_another_head_is_found_in_a_template(atlas):
    scan, true_mm = heads.slab(1, OTHER_PLACE, head=1)
    found = ck.register(scan, template=atlas)["template"]
    assert not found.has_failed and heads.error_mm(found.transform, scan, true_mm) < 4


@pytest.mark.parametrize("fault", ["not covered", "size"])
def test_a_wrong_template_fails(fault, atlas):
    scan, _ = heads.slab(1, OTHER_PLACE, head=1)
    template = slices_of(atlas, 0, 33) if fault == "not covered" else restated(atlas, heads.moved(scale=10))
    assert ck.register(scan, template=template)["template"].has_failed


def test_itk_carries_images_both_ways_as_cestkit_does(bent, atlas, tmp_path):
    scan, _, found = bent
    values = ndimage.gaussian_filter(scan.data[..., 0], 1)
    labels = (atlas.data > 380).astype(np.uint8)

    def by_itk(transform, moving, fixed, interpolation):
        transform.write(tmp_path / "transform.h5")
        for name, image in (("moving", moving), ("fixed", fixed)):
            save_nifti(tmp_path / f"{name}.nii", image.data, image.affine)
        images = [SimpleITK.ReadImage(tmp_path / f"{name}.nii") for name in ("moving", "fixed")]
        moved = SimpleITK.Resample(*images, SimpleITK.ReadTransform(tmp_path / "transform.h5"), interpolation, np.nan)
        return SimpleITK.GetArrayFromImage(moved).T

    own = ck.Volume(values, scan.affine)
    on_scan = by_itk(found.transform, ck.Volume(labels, atlas.affine), own, SimpleITK.sitkNearestNeighbor)
    assert (np.nan_to_num(on_scan) == found.labels_on_scan(labels)).mean() > 0.999
    on_atlas = by_itk(found.transform.inverse(), own, atlas, SimpleITK.sitkLinear)
    ours = dict(found.maps_on_image({"m0": values}))["m0"]
    assert (np.isnan(ours) == np.isnan(on_atlas)).mean() > 0.999 and np.nanmax(abs(ours - on_atlas)) < 0.1


def test_the_way_back_ends_where_it_began(bent):
    scan, _, found = bent
    places = heads.places(scan.grid, scan.affine)[10:-10, 10:-10]
    assert abs(found.transform.inverse().moved(found.transform.moved(places)) - places).max() < 0.3


def test_the_message_names_the_extra(t1, monkeypatch):
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(ck.CestError, match=r"\.\[registration\]"):
        ck.register(heads.slab(1, NOD)[0], anatomy=t1)


def test_images_that_cannot_be_registered_are_refused(t1):
    scan, _ = heads.slab(1, NOD)
    for anatomy, message in (
        (ck.Volume(t1.data), "it has no geometry"),
        (ck.Volume(0 * t1.data, t1.affine), "shows nothing"),
        (t1.data, "must be a Volume"),
    ):
        with pytest.raises(ck.CestError, match=message):
            ck.register(scan, anatomy=anatomy)
    with pytest.raises(ck.CestError, match="500 voxels"):
        ck.register(replace(scan, data=scan.data[35:50, 40:60]), template=t1)


def measured_pair(name, folder):
    """A measured slice, and an image of it in a contrast that its frames do not have."""
    if name == "brain7t":
        read = {
            key: value
            for file in folder.glob("brain7t/*.mat")
            for key, value in io.loadmat(file, simplify_cells=True).items()
        }
        scan = ck.Series(read["Mz_stack"], read["P"]["SEQ"]["w"], np.diag([1.7, 1.7, 5, 1]), m0=read["M0_stack"])
        return scan, np.nan_to_num(read["T1map"]).clip(0, 5000)
    read = io.loadmat(folder / "mouse_brain/MouseBrain.mat", simplify_cells=True)
    near_water = abs(read["offs"] - 0.75).argmin()  # T2-weighted
    others = np.arange(len(read["offs"])) != near_water
    scan = ck.Series(read["zImg"][..., others], read["offs"][others], np.diag([0.2, 0.2, 1.5, 1]), m0=read["m0Img"])
    return scan, read["zImg"][..., near_water] / np.sqrt(read["m0Img"].clip(read["m0Img"].max() / 20))


@pytest.mark.parametrize("name", ["brain7t", "mouse"])
@pytest.mark.parametrize(("degrees", "voxels"), [(4, (3, -2)), (-12, (-5, 4))])
def test_a_measured_slice_is_found_again(name, degrees, voxels, measured):
    scan, other = measured_pair(name, measured)
    middle = heads.moved(mm=[*np.array(other.shape) / 2, 0])
    motion = middle @ heads.moved([0, 0, degrees], [*voxels, 0]) @ np.linalg.inv(middle)
    anatomy = ndimage.affine_transform(other[..., None], np.linalg.inv(motion), order=3, mode="nearest")
    found = ck.register(scan, anatomy=ck.Volume(anatomy, scan.affine))["anatomy"]
    true_mm = heads.places(scan.grid, scan.affine @ motion)
    errors = np.linalg.norm(found.transform.moved(heads.places(scan.grid, scan.affine)) - true_mm, axis=-1)
    assert found.verdict.grade == "good" and errors[ck.brain_mask(scan)].mean() < scan.affine[0, 0] / 2
