"""The tissue classes of a brain."""

import numpy as np

from cestkit.data.account import Account
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.mask import Mask
from cestkit.segmentation.tissue import label_tissue


def tissue_classes(z: ZSpectra, mask: Mask, fields: Fields) -> tuple[np.ndarray, Account]:
    if mask.outline.brain_of == "rodent":
        raise UnsupportedError("A rodent's white matter is thinner than a voxel: give `rois`, or your own `tissue`.")
    labels = label_tissue(z, mask.voxels, b1_rel=fields.b1_rel, t1_s=fields.t1_s)
    source = "magnetization transfer at 6 to 20 ppm" if fields.t1_s is None else "T1"
    return labels, Account(methods=f"CSF, gray and white matter were labeled by their {source}.")
