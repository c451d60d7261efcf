"""The tissue classes of a brain."""

from collections.abc import Sequence

import numpy as np

from cestkit.data.account import Account
from cestkit.data.errors import UnsupportedError
from cestkit.pipeline.level import Level
from cestkit.pipeline.log import Log
from cestkit.pipeline.steps.fields import Fields
from cestkit.pipeline.steps.mask import Mask
from cestkit.segmentation.tissue import label_tissue

_TISSUE = "tissue classes"


def classify_tissue(
    levels: Sequence[Level], refusal: str, given: np.ndarray | None, mask: Mask, fields: Fields, log: Log
) -> np.ndarray | None:
    """The `given` classes, or those of a brain. `levels` are those that are not broken, and else `refusal` says why."""
    if given is not None:
        return (given * mask.voxels).astype(np.uint8)
    if not mask.outline.is_brain:
        return None
    with log.step(_TISSUE, optional=True):
        if not levels:
            raise UnsupportedError(refusal)
        if mask.outline.brain_of == "rodent":
            raise UnsupportedError(
                "A rodent's white matter is thinner than a voxel, so it is not segmented. For regions of your "
                "own, give `rois` or `tissue`."
            )
        strongest = levels[-1].z  # which has the most magnetization transfer
        labels = label_tissue(strongest, mask.voxels, b1_rel=fields.b1_rel, t1_s=fields.t1_s)
        source = "magnetization transfer at 6 to 20 ppm" if fields.t1_s is None else "T1"
        log.add(_TISSUE, Account(methods=f"CSF, gray and white matter were labeled by their {source}."))
        return labels
    return None
