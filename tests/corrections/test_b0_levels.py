import numpy as np

import cestkit as ck


def test_each_level_of_saturation_is_shifted_on_its_own():
    ppm, b1_ut = np.tile(np.linspace(-3, 3, 13), 2), np.repeat([1.0, 2.0], 13)
    z = ck.ZSpectra((b1_ut * (ppm - 0.2))[None, None], ppm, b1_ut=b1_ut, b0_ppm=np.full((1, 1, 1), 0.2))
    np.testing.assert_allclose(ck.correct_b0(z).data.ravel()[ppm < 3], (b1_ut * ppm)[ppm < 3], atol=1e-5)
