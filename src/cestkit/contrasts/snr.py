"""The signal-to-noise ratio of Döpfert et al. 2014, equation 8."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import checked_mask
from cestkit.data.errors import CestError
from cestkit.data.series import Series
from cestkit.numerics.regrid import takes_volumes


@dataclass(frozen=True)
class Snr:
    """The mean and standard deviation over the repeats (NaN for one), and each repeat's value."""

    mean: float
    spread: float
    values: tuple[float, ...]


@takes_volumes
def snr(
    repeats: Series | Sequence[Series], signal: ArrayLike, background: ArrayLike, *, frame: int | None = None
) -> Snr:
    """The mean of the `signal` mask over the standard deviation of the `background` mask, times √(2 - π/2).

    It flatters any method that smooths the background.

    Parameters
    ----------
    repeats : one series, or several, for the spread.
    signal, background : (x, y, z) masks.
    frame : the index of the frame that it is measured in. By default the first off-resonant one.

    Examples
    --------
    >>> ratio = ck.snr(scan, mask, ~ck.foreground(scan)).mean
    """
    if isinstance(repeats, Series):
        repeats = [repeats]
    values = []
    for scan in repeats:
        image = _image(scan, frame)
        inside, outside = (abs(image[checked_mask(mask, scan.grid)]).astype(float) for mask in (signal, background))
        if not np.ptp(outside) > 0:
            raise CestError("The background region has no noise to measure.")
        values.append(float(inside.mean() / outside.std(ddof=1) * np.sqrt(2 - np.pi / 2)))
    spread = np.nan
    if len(values) > 1:
        spread = float(np.std(values, ddof=1))
    return Snr(float(np.mean(values)), spread, tuple(values))


def _image(scan: Series, frame: int | None) -> np.ndarray:
    if frame is not None:
        return scan.data[..., frame]
    if scan.m0 is not None:
        return scan.m0[..., 0]
    if scan.m0_choice is None:
        raise CestError("The series has no off-resonant frame: name the frame for the SNR.")
    return scan.data[..., scan.m0_choice.frames[0]]
