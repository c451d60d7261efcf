"""Where do two groups differ? This hands a cohort's maps on a template to nilearn, for a test in every voxel.

    pip install nilearn
    cestkit compare cohort --by group -o result
    python voxelwise.py result mtr_ld_amide

It takes the scans that the comparison used, of which each must be of another subject.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm import threshold_stats_img
from nilearn.glm.second_level import SecondLevelModel


def main(result: Path, name: str) -> None:
    first = pd.read_csv(result / "comparison.csv", dtype=str).iloc[0]
    scans = pd.read_csv(result / "scans.csv", dtype=str)
    scans["path"] = [result / folder / "template" / f"{name}.nii.gz" for folder in scans["folder"]]
    is_in_a_group = scans["compared_as"].isin([first["reference"], first["group"]])
    scans = scans[is_in_a_group & scans["path"].map(Path.exists)]  # a failed registration leaves no map
    if scans["subject"].duplicated().any():
        raise SystemExit("A subject has several scans: compare one visit, with --where.")

    # The maps are NaN where a scan did not reach, so only the voxels that all scans share are tested.
    images = [nib.load(path) for path in scans["path"]]
    shared = np.all([np.isfinite(image.get_fdata()) for image in images], axis=0)
    mask = nib.Nifti1Image(shared.astype(np.uint8), images[0].affine)
    images = [nib.Nifti1Image(np.nan_to_num(image.get_fdata()), image.affine) for image in images]

    design = pd.DataFrame({"group": (scans["compared_as"] == first["group"]).astype(float), "intercept": 1.0})
    model = SecondLevelModel(mask_img=mask).fit(images, design_matrix=design)
    maps = model.compute_contrast("group", output_type="all")
    significant, least_z = threshold_stats_img(maps["z_score"], mask, alpha=0.05, height_control="fdr")
    maps["stat"].to_filename(result / f"{name}_t.nii.gz")
    significant.to_filename(result / f"{name}_z_fdr.nii.gz")
    count = np.count_nonzero(significant.get_fdata())
    print(f"{count} voxels differ at a false discovery rate of 5 % (|z| > {least_z:.2f}).")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
