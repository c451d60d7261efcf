"""The asymmetry of the Z-spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.readings import Readings, are_sampled
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.numerics.regrid import takes_volumes


@takes_volumes
def mtr_asym(z: ZSpectra, offset_ppm: float = 3.5, *, mask: ArrayLike | None = None) -> np.ndarray:
    """MTRasym = Z(-x) - Z(+x), as an (x, y, z) map of fractions.

    Parameters
    ----------
    z : spectra, which are interpolated at ±x from water, with any pending B0 shift applied.
    offset_ppm : x, by default that of amide.
    mask : (x, y, z); by default every voxel.

    Examples
    --------
    >>> asymmetry = ck.mtr_asym(z, 3.5, mask=mask)
    """
    readings = both_sides(z, offset_ppm, mask)
    return readings.image(np.subtract(*readings.values))


def both_sides(z: ZSpectra, offset_ppm: float, mask: ArrayLike | None) -> Readings:
    """Z at -x and at +x."""
    require_spectra(z, "MTRasym")
    if not are_sampled(z.offsets_ppm, [-offset_ppm, offset_ppm]):
        raise UnsupportedError(
            f"The offsets do not sample both +{offset_ppm:g} and -{offset_ppm:g} ppm. For MTRasym at another "
            "offset, give `asym_ppm`."
        )
    return Readings.of(z, [-offset_ppm, offset_ppm], mask)
