"""A map as MR images with its values, scale and unit. Unlike Parametric Maps, all archives show them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydicom import Dataset
from pydicom.uid import MRImageStorage
from scipy.ndimage import median_filter

from cestkit.data.maps import Map
from cestkit.export.headers import LONG_STRING, decimals, image_of, plain_text, series_header
from cestkit.export.source import Source

_NO_VALUE, _FIRST, _LAST = 0, 1, 2**16 - 1
_REACH_IN_SPANS = 50
"""How far beyond its regions a map's lone voxels are stored. A wild one must not cost the others their precision."""
_LEAST_SPAN = 1.0
"""In the map's unit. However flat a map is, viewers show only a few decimals."""
_UCUM = {"%": "%", "ppm": "[ppm]", "s": "s", "1/s": "/s", "Hz": "Hz", "mM": "mmol/L", "pH": "[pH]"}
_SHORT_STRING = 16


@dataclass(frozen=True)
class Scale:
    """A value is `slope` times the stored number plus `intercept`."""

    slope: float
    intercept: float

    @classmethod
    def of(cls, one: Map, limits: tuple[float, float]) -> Self:
        """The finest scale that holds the map and its color limits. Labels are stored exactly."""
        finite = one.values[np.isfinite(one.values)]
        low, high = finite.min(initial=limits[0]), finite.max(initial=limits[1])
        if (finite == finite.round()).all() and high - low <= _LAST - _FIRST - 1:
            return cls(1.0, float(np.floor(low)) - _FIRST)
        regions = median_filter(np.where(np.isfinite(one.values), one.values, limits[0]), (3, 3, 1))
        lowest, highest = regions.min(initial=limits[0]), regions.max(initial=limits[1])
        reach = _REACH_IN_SPANS * max(highest - lowest, _LEAST_SPAN)
        low, high = max(low, lowest - reach), min(high, highest + reach)
        slope = (high - low) / (_LAST - _FIRST)
        return cls(*map(float, decimals([slope, low - _FIRST * slope])))  # as a reader will get them

    def stored(self, values: np.ndarray) -> np.ndarray:
        """The numbers to store, with 0 for no value and for one beyond the scale."""
        numbers = np.rint((values - self.intercept) / self.slope)
        return np.where((numbers >= _FIRST) & (numbers <= _LAST), numbers, _NO_VALUE).astype(np.uint16)

    def count_beyond(self, values: np.ndarray) -> int:
        return int(np.count_nonzero(np.isfinite(values) & (self.stored(values) == _NO_VALUE)))


def quantitative_series(
    one: Map, limits: tuple[float, float], scale: Scale, source: Source, number: int, derivation: str
) -> Iterator[Dataset]:
    """The images of a (column, row, slice) map, windowed to `limits`."""
    unit = plain_text(one.quantity.unit)
    header = series_header(source, MRImageStorage, number, f"{one.label} [{unit}]", derivation)
    header.PixelSpacing = decimals(source.voxel_mm[[1, 0]])
    header.ScanningSequence, header.SequenceVariant, header.ScanOptions = "RM", "NONE", None  # RM: research mode
    header.MRAcquisitionType = source.value("MRAcquisitionType")
    header.RepetitionTime = header.EchoTime = header.EchoTrainLength = None
    header.MagneticFieldStrength = source.value("MagneticFieldStrength")

    header.RescaleSlope, header.RescaleIntercept = decimals([scale.slope, scale.intercept])
    header.RescaleType = unit[:LONG_STRING] or "US"
    header.RealWorldValueMappingSequence = [_value_mapping(plain_text(one.label), unit, scale)]
    header.add_new("PixelPaddingValue", "US", _NO_VALUE)
    header.WindowCenter, header.WindowWidth = decimals([sum(limits) / 2, limits[1] - limits[0]])
    header.VOILUTFunction = "LINEAR_EXACT"  # the default function is made for whole numbers
    stored = scale.stored(one.values)
    for z, where in enumerate(source.slices):
        yield image_of(header, z + 1, where, stored[:, :, z].T)


def _value_mapping(label: str, unit: str, scale: Scale) -> Dataset:
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = "1", "UCUM", "no units"
    if unit in _UCUM:
        code.CodeValue, code.CodeMeaning = _UCUM[unit], unit
    elif unit:  # in UCUM, braces hold a remark on a pure number
        remark = unit.replace(" ", "_")[: _SHORT_STRING - 2]
        code.CodeValue, code.CodeMeaning = f"{{{remark}}}", unit[:LONG_STRING]
    mapping = Dataset()
    mapping.LUTLabel, mapping.LUTExplanation = label[:_SHORT_STRING], label[:LONG_STRING]
    mapping.MeasurementUnitsCodeSequence = [code]
    mapping.add_new("RealWorldValueFirstValueMapped", "US", _FIRST)
    mapping.add_new("RealWorldValueLastValueMapped", "US", _LAST)
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = scale.slope, scale.intercept
    return mapping
