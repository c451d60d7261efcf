"""Fat in Z-spectra: where it shows, how much of the signal it is, and the spectra without it.

Fat is not saturated at water, and is at -3.4 ppm. Recovery before the readout also leaves signal at water, and NOE also
lies near -3.4 ppm. So fat needs both signs, and a dip that is deeper or sharper than NOE can be.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter

from cestkit.contrasts.noise import frame_noise
from cestkit.contrasts.sampling import bottom_of_dip
from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.brief import Brief
from cestkit.data.coverage import DIP_PPM, water_dip_problem
from cestkit.data.offsets import repeat_labels
from cestkit.data.processing import Processing
from cestkit.data.series import ZSpectra
from cestkit.numerics.parallel import chunks, parallel_map

FAT_PPM, FAT_REACH_PPM = -3.4, 0.6
_LEAST_FAT, _LEAST_SHARPNESS = 0.04, 0.025
_NOE_PER_MHZ, _USUAL_MHZ = 0.2 / 128, 300
"""The largest 1/Z(-3.4 ppm) - 1/Z(3.4 ppm) of tissue. Measured white matter has 0.07 at 3 T and 0.24 at 7 T."""
_NOE_WIDTHS_PPM = 1.8, 3.5
"""The least and the usual full width of NOE."""
_LEAST_DIP, _CLEAR_DIP = 0.5, 0.1
"""Of the signal that is left at water, and in Z: weak saturation takes only a part of pure fat."""
MOSTLY_FAT = 0.5
_CLEAR_NOISES, _NEIGHBORS = 4, (5, 5, 1)
_MOST_NEIGHBORS = 0.7
_WIDTH_PPM, _WIDTH_IN_NUTATIONS, _USUAL_WIDTH_PPM = 1.0, 4.8, 1.6
"""Fat's full width without saturation, and what that adds: twice the root of its T1 over its T2."""
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Fat(Brief):
    """Each map is (x, y, z), 0 where no fat shows and NaN outside the mask.

    Attributes
    ----------
    fraction : its share of the signal. It is negative where fat is opposed to water in phase.
    depth : that of its line in Z.
    """

    fraction: np.ndarray
    depth: np.ndarray

    @property
    def voxels(self) -> np.ndarray:
        return abs(self.fraction) > 0

    def removed_from(self, z: ZSpectra, voxels: np.ndarray) -> ZSpectra:
        """The water's own spectra in the (x, y, z) `voxels`, a row each.

        They are rough: enough to tell what fat does to a contrast, but not to correct it.
        """
        known = {"data": z.data, "noise": z.noise, "b0_ppm": z.b0_ppm, "applied_ppm": z.applied_ppm}
        rows: dict[str, Any] = {name: one[voxels][:, None, None] for name, one in known.items() if one is not None}
        from_fat_ppm = z.true_offsets_ppm - FAT_PPM - np.nan_to_num(rows.get("b0_ppm", np.zeros(1)))[..., None]
        line = 1 / (1 + np.square(2 * from_fat_ppm / np.nan_to_num(_widths_ppm(z), nan=_USUAL_WIDTH_PPM)))
        fraction, depth = (values[voxels][:, None, None, None] for values in (self.fraction, self.depth))
        rows["data"] = (rows["data"] - fraction + depth * line) / (1 - fraction)
        return replace(z, processing=Processing(), **rows)


def can_show_fat(offsets_ppm: np.ndarray) -> bool:
    """Whether the offsets sample the water dip, and fat's offset on both sides of it."""
    reach = all((abs(offsets_ppm - center) <= FAT_REACH_PPM).any() for center in (FAT_PPM, -FAT_PPM))
    return reach and not water_dip_problem(offsets_ppm)


def find_fat(z: ZSpectra, mask: np.ndarray, *, separate: bool = False) -> Fat | None:
    """The fat in the (x, y, z) `mask`, from the first level that can show it. None if there is no such level.

    `separate` spectra have no neighbors, as in a table.
    """
    frames = next((one for one in z.frame_table.levels().values() if can_show_fat(z.offsets_ppm[one])), None)
    mask = mask & z.valid
    if z.nucleus != "1H" or frames is None or not mask.any():
        return None
    frames = frames[np.unique(repeat_labels(z.offsets_ppm[frames]), return_index=True)[1]]
    frames = frames[abs(z.offsets_ppm[frames]) <= 2 * abs(FAT_PPM)]
    voxels = np.nonzero(mask)
    known = frame_noise(z, mask)
    noise = np.zeros(mask.sum()) if known is None else known[mask]
    b0_ppm = np.full(mask.sum(), np.nan) if z.b0_ppm is None else z.b0_ppm[mask]
    larmor_mhz, width_ppm = z.larmor_mhz or _USUAL_MHZ, _widths_ppm(z)[frames[0]]

    def signs(part: slice) -> np.ndarray:
        rows = z.data[tuple(axis[part] for axis in voxels)][:, frames]
        return _Rows.of(z.true_offsets_ppm[frames], rows, b0_ppm[part]).signs(noise[part], larmor_mhz, width_ppm)

    margin, left, depth = np.concatenate(parallel_map(signs, chunks(len(noise), _ROWS_AT_ONCE)), axis=1)
    is_fat = margin > _CLEAR_NOISES * noise
    if not separate and (margin > 0).any():  # noise must not leave holes in a region of fat
        is_fat |= _in_region(margin > 0, mask) & (margin > -_CLEAR_NOISES * noise / 2)
    floor = np.median(left[~is_fat]) if not separate and is_fat.mean() < 0.5 else 0  # what saturation leaves anyway
    fraction = np.where(depth < 0, depth, np.maximum(left - floor, _LEAST_FAT)).clip(-1, 1)
    maps = np.full((2, *mask.shape), np.nan, np.float32)
    maps[:, mask] = np.where(is_fat, [fraction, np.minimum(depth, fraction)], 0)
    return Fat(*maps)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Spectra (voxel, offset) on ascending offsets, with where water lies in each and what is `left` of Z there."""

    offsets_ppm: np.ndarray
    z: np.ndarray
    water_ppm: np.ndarray
    left: np.ndarray

    @classmethod
    def of(cls, offsets_ppm: np.ndarray, z: np.ndarray, b0_ppm: np.ndarray) -> Self:
        """Without B0, water may be at 0 or at the dip, and the lower offset gives the weaker sign of fat."""
        dip_ppm, left = bottom_of_dip(offsets_ppm, z)
        is_flank = dip_ppm < np.nan_to_num(b0_ppm) - DIP_PPM  # of fat's own line, at high power
        left = np.where(is_flank, z[:, abs(offsets_ppm) <= DIP_PPM].min(1), left)
        water_ppm = np.where(np.isfinite(b0_ppm), b0_ppm, np.where(is_flank, 0, dip_ppm.clip(max=0)))
        return cls(offsets_ppm, z, np.where(left > MOSTLY_FAT, 0, water_ppm), left)

    def signs(self, noise: np.ndarray, larmor_mhz: float, width_ppm: float) -> np.ndarray:
        """(3, voxel): by how much the weakest sign of fat goes beyond tissue, `left`, and the depth of fat's line."""
        left, mirrored = self.left, self._at(-FAT_PPM)
        dip, sharp, sharp_mirrored = mirrored - self._at(FAT_PPM), self._sharpness(FAT_PPM), self._sharpness(-FAT_PPM)
        of_narrow_noe, of_usual_noe, of_fat = map(_sharpness_of, (*_NOE_WIDTHS_PPM, width_ppm))
        too_sharp = sharp - sharp_mirrored.clip(0) - np.maximum(of_narrow_noe * dip, _LEAST_SHARPNESS)
        sharp = sharp - sharp_mirrored.clip(max=0)  # without the bend of the water dip

        of_water = np.maximum(mirrored - left, 0)
        noe = _NOE_PER_MHZ * larmor_mhz * of_water
        too_deep = dip - of_water * noe / np.maximum(1 - left + noe, 1e-3)
        if self._resolves_fat() and of_fat > 2 * of_usual_noe:  # then a dip as broad as NOE is NOE, however deep
            too_deep = np.where(left < MOSTLY_FAT / 2, np.minimum(too_deep, sharp - of_usual_noe * dip), too_deep)

        has_both = np.minimum(left - noise - _LEAST_FAT, dip - np.minimum(_LEAST_DIP * left, _CLEAR_DIP))
        in_phase = np.minimum(has_both, np.maximum(too_deep, too_sharp))
        # Opposed to water, fat's line points up, as none of tissue does.
        opposed = np.minimum(self._at(0) - noise - _LEAST_FAT, -sharp - _LEAST_SHARPNESS)
        is_opposed = opposed > np.maximum(in_phase, 0)
        depth = np.where(is_opposed, sharp / np.nan_to_num(of_fat, nan=_sharpness_of(_USUAL_WIDTH_PPM)), dip.clip(0))
        return np.array([np.where(is_opposed, opposed, in_phase), left, depth])

    def _at(self, ppm: float | np.ndarray) -> np.ndarray:
        """(voxel,) Z so far from water."""
        place = np.interp(ppm + self.water_ppm, self.offsets_ppm, np.arange(len(self.offsets_ppm)))
        below = np.minimum(place.astype(int), len(self.offsets_ppm) - 2)
        low, high = np.take_along_axis(self.z, below[:, None] + [0, 1], 1).T
        return np.asarray(low + (place - below) * (high - low))

    def _sharpness(self, ppm: float) -> np.ndarray:
        """(voxel,) how far Z lies there below its mean at `FAT_REACH_PPM` to each side, or as far as offsets go."""
        center = ppm + self.water_ppm
        reach = np.minimum(center - self.offsets_ppm[0], self.offsets_ppm[-1] - center).clip(0, FAT_REACH_PPM)
        return (self._at(ppm - reach) + self._at(ppm + reach)) / 2 - self._at(ppm)

    def _resolves_fat(self) -> bool:
        near = self.offsets_ppm[abs(self.offsets_ppm - FAT_PPM) <= 2 * FAT_REACH_PPM]
        return len(near) > 3 and near[0] < FAT_PPM - 1.5 * FAT_REACH_PPM


def _sharpness_of(width_ppm: float) -> float:
    """The share of its depth that a Lorentzian loses over `FAT_REACH_PPM`."""
    return 1 / (1 + (width_ppm / FAT_REACH_PPM / 2) ** 2)


def _widths_ppm(z: ZSpectra) -> np.ndarray:
    """(frame,) the full width of fat's line, or NaN if the power is unknown."""
    nutation_ppm = z.frame_table.b1_ut * PROTON_MHZ_PER_T / (z.larmor_mhz or np.nan)
    return np.asarray(np.hypot(_WIDTH_PPM, _WIDTH_IN_NUTATIONS * nutation_ppm))


def _in_region(chosen: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each voxel of the mask, whether most around it are `chosen` (voxel,), or it is at the rim of such."""
    image = np.zeros(mask.shape, bool)
    image[mask] = chosen
    around, inside = (uniform_filter(one.astype(np.float32), _NEIGHBORS) for one in (image, mask))
    core = mask & (around > _MOST_NEIGHBORS * inside)
    return np.asarray(core | (image & maximum_filter(core, _NEIGHBORS)))[mask]
