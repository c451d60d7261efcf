"""The asymmetry of the Z-spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.sampling import frame_noise, is_sampled, noise_gain, z_at
from cestkit.data.casorati import from_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra


def mtr_asym(z: ZSpectra, offset_ppm: float = 3.5, *, mask: ArrayLike | None = None) -> np.ndarray:
    """MTRasym = Z(-x) - Z(+x), as an (x, y, z) map of fractions.

    Parameters
    ----------
    z : spectra, which are interpolated at ±x from water, with any pending B0 shift applied.
    offset_ppm : x, by default that of amide.
    mask : (x, y, z); by default every voxel.
    """
    require_spectra(z, "MTRasym")
    if not is_sampled(z.offsets_ppm, np.array([-offset_ppm, offset_ppm])).all():
        raise UnsupportedError(f"The offsets do not sample both +{offset_ppm:g} and -{offset_ppm:g} ppm (`asym_ppm`).")
    voxels = z.usable(mask)
    values = z_at(z, -offset_ppm, voxels) - z_at(z, offset_ppm, voxels)
    if np.isnan(values).all():
        raise UnsupportedError(f"B0 moves ±{offset_ppm:g} ppm out of the sampled offsets in every voxel.")
    return from_casorati(values, voxels)


def mtr_asym_error(z: ZSpectra, offset_ppm: float, voxels: np.ndarray) -> np.ndarray | None:
    """The standard error (x, y, z) of `mtr_asym` in `voxels`, for independent noise in each frame, if that is known."""
    noise = frame_noise(z, voxels)
    if noise is None:
        return None
    return from_casorati(noise[voxels] * noise_gain(z, {-offset_ppm: 1, offset_ppm: -1}, voxels), voxels)
