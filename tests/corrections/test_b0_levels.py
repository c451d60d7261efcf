import numpy as np
import pytest

import cestkit as ck
from cestkit.analyses.spectra import Spectra

PPM, B1_UT = np.tile(np.linspace(-3, 3, 13), 2), np.repeat([1.0, 2.0], 13)
SHIFT_PPM = np.full((1, 1, 1), 0.2)
Z = ck.ZSpectra((B1_UT * (PPM - 0.2))[None, None], PPM, b1_ut=B1_UT)


@pytest.mark.parametrize(
    "corrected",
    [
        lambda: ck.correct_b0(Z, SHIFT_PPM),
        lambda: ck.correct_b0(ck.with_b0(Z, SHIFT_PPM)),
        lambda: Spectra(ck.with_b0(Z, SHIFT_PPM), np.ones(Z.grid, bool)).means([np.array([0])]).z,
    ],
    ids=["given", "pending", "in a region's mean"],
)
def test_each_level_of_saturation_is_shifted_on_its_own(corrected):
    np.testing.assert_allclose(corrected().data.ravel()[PPM < 3], (B1_UT * PPM)[PPM < 3], atol=1e-5)
