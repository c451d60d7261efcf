"""The outline of a region that stands out."""

import numpy as np
import pytest

from cestkit.denoising.outline import Peak, outline
from cestkit.denoising.region import Region


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_region_is_outlined_by_all_that_sets_it_off_from_its_surroundings(seed):
    """It is one noise level high in its new line, and five in a component that the peak's filter ignores."""
    grid, frames = (31, 31, 1), np.eye(20, dtype=np.float32)
    disc = (np.hypot(*(np.indices(grid)[:2] - 15)) <= 5).ravel()
    white = np.random.default_rng(seed).normal(size=(disc.size, 20)).astype(np.float32)
    white[disc] += frames[10] + 5 * frames[1]
    peak = Peak(np.array([15, 15, 0]), size=2.4, surprise=2.0, unusual=frames[10], height=0.9)

    found = outline(
        white, np.arange(disc.size).reshape(grid), Region.of(np.ones(grid, bool), None), peak, frames[:, :4]
    )

    share = np.bincount(found.rows, found.share, disc.size)
    assert abs(share - disc).sum() < 0.1 * disc.sum()
    assert found.mean[10] == pytest.approx(white[disc, 10].mean(), abs=0.06)
