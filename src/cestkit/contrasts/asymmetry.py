"""The asymmetry of the Z-spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.options import CONTRAST_DEFAULTS
from cestkit.contrasts.sampling import is_sampled, z_at
from cestkit.data.casorati import from_casorati, usable_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra


def mtr_asym(
    z: ZSpectra, offset_ppm: float = CONTRAST_DEFAULTS.asym_ppm, *, mask: ArrayLike | None = None
) -> np.ndarray:
    """MTRasym = Z(-x) - Z(+x) as an (x, y, z) map, interpolated at ±x from water."""
    require_spectra(z, "MTRasym")
    if not is_sampled(z.offsets_ppm, np.array([-offset_ppm, offset_ppm])).all():
        raise UnsupportedError(f"The offsets do not sample both +{offset_ppm:g} and -{offset_ppm:g} ppm (--asym-ppm).")
    voxels = usable_voxels(z.data, mask)
    values = z_at(z, -offset_ppm, voxels) - z_at(z, offset_ppm, voxels)
    if np.isnan(values).all():
        raise UnsupportedError(f"B0 moves ±{offset_ppm:g} ppm out of the sampled offsets in every voxel.")
    return from_casorati(values, voxels)
