"""How finely the viewer can hold a run's data within the page's size."""

import json
import math
from bisect import bisect_left
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from cestkit.pipeline.results import Results
from cestkit.report.packing import Block
from cestkit.report.viewer_sets import Detail, Store, content_of

_SLAB_VOXELS, _SLAB_BYTES, _LARGE_BYTES = 200_000, 21.5e6, 55e6  # the script and the figures take 4 MB more
_COARSE = Detail(z_step=0.004, noise_share=1, levels=30, digits=1, parameter_digits=1, profiles=False)
_DETAILS = (
    Detail(z_step=0.0001, noise_share=0, levels=1000),
    Detail(z_step=0.001, noise_share=0.2, levels=100),
    Detail(z_step=0.001, noise_share=0.5, levels=50, parameter_digits=1),
    Detail(z_step=0.002, noise_share=1, levels=30, parameter_digits=1, profiles=False),
    _COARSE,
    replace(_COARSE, undenoised="fits"),
    replace(_COARSE, undenoised="fits", parameter_digits=0),
    replace(_COARSE, undenoised="maps", parameter_digits=0),
)
"""From fine to coarse. The page takes the first that fits."""
_SAMPLE_VOXELS = 2000
_TRIAL_RUNS, _TRIAL_RUN_VOXELS = 12, 100


def _sample(voxels: np.ndarray) -> np.ndarray:
    return voxels[:: 1 + len(voxels) // _SAMPLE_VOXELS]


def fitting_the_page(
    results: Results, undenoised: Results | None, voxels: np.ndarray, repeated: np.ndarray
) -> tuple[Store, dict[str, Any], int]:
    """The blocks and their content at the finest detail that fits, and the stride of the slices that can have all.

    `voxels` are those of the mask, and `repeated` those of the fewer slices that `undenoised` has.
    """
    budget = _SLAB_BYTES if len(voxels) <= _SLAB_VOXELS else _LARGE_BYTES

    @cache
    def tried(detail: Detail) -> tuple[Store, dict[str, Any], list[float]]:
        store = Store(_sample(voxels), detail)
        content = content_of(store, results, undenoised, _sample(repeated))
        sizes = [_size(block, repeated if n in store.undenoised else voxels) for n, block in enumerate(store.blocks)]
        return store, content, sizes

    def fits(detail: Detail) -> bool:
        return sum(tried(detail)[2]) <= budget

    first_that_fits = 0
    if not fits(_DETAILS[0]):
        first_that_fits = bisect_left(_DETAILS, True, 1, len(_DETAILS) - 1, key=fits)
    store, content, sizes = tried(_DETAILS[first_that_fits])
    if sum(sizes) <= budget:
        return store, content, 1
    essential = sum(sizes[index] for index in store.essential)
    return store, content, math.ceil((sum(sizes) - essential) / max(budget - essential, budget / 4))


def _size(block: Block, voxels: np.ndarray) -> float:
    """About how many bytes it takes. It is tried on runs of neighbors, since smooth maps pack better."""
    trial = np.concatenate([run[len(run) // 3 :][:_TRIAL_RUN_VOXELS] for run in np.array_split(voxels, _TRIAL_RUNS)])
    return len(json.dumps(block.packed(trial))) * len(voxels) / len(trial)
