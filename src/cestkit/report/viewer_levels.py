"""One level in the viewer: its spectra, and its analyses' curves with the parameters behind them."""

from itertools import cycle
from typing import Any

import numpy as np

from cestkit.data.curves import Curve, SampledCurve
from cestkit.pipeline.level import Level
from cestkit.plot.spectra import shown_range
from cestkit.plot.style import CURVE_COLOR, POOL_COLORS
from cestkit.report.formula import formula_of
from cestkit.report.packing import Columns, pack

Z_STEP = 0.001
_LARGEST_Z = 30  # in steps, this fits in 16 bits


class ShownLevel:
    """`mask` is (x, y, z), and `b0_column` the place of the level's B0 among the viewer's maps."""

    def __init__(self, level: Level, mask: np.ndarray, b0_column: int | None) -> None:
        self._level, self._mask, self._b0_column = level, mask, b0_column
        self._curves: list[dict[str, Any]] = []
        self._sampled: list[SampledCurve] = []
        parameters: dict[str, np.ndarray] = {}
        for outcome in level.outcomes.values():
            pool_colors = cycle(POOL_COLORS)
            for curve in outcome.findings.curves:
                color = next(pool_colors) if curve.pool else CURVE_COLOR
                entry: dict[str, Any] = {"label": curve.label, "color": color, "pool": curve.pool}
                if isinstance(curve, Curve):
                    parameters |= {outcome.column(name): values for name, values in curve.parameters.items()}
                    columns = {name: list(parameters).index(outcome.column(name)) for name in curve.parameters}
                    entry["formula"] = formula_of(curve, columns)
                else:
                    entry |= {"offsets": curve.offsets_ppm.tolist(), "sampled": len(self._sampled)}
                    self._sampled.append(curve)
                self._curves.append(entry)
        self._parameter_names, self._parameters = list(parameters), Columns(list(parameters.values()), mask)

    def description(self) -> dict[str, Any]:
        """What holds for all slices."""
        return {
            "name": self._level.name,
            "offsets": self._level.z.offsets_ppm.tolist(),
            "range": shown_range(self._level.z),
            "b0": self._b0_column,
            "parameters": self._parameter_names,
            "steps": self._parameters.steps.tolist(),
            "curves": self._curves,
        }

    def packed(self, z: int) -> dict[str, Any]:
        """One slice. The measured spectra are stored as their difference from the denoised ones as those are stored."""
        inside = self._mask[:, :, z]
        clean = self._level.z.data[:, :, z][inside].clip(-_LARGEST_Z, _LARGEST_Z)
        clean = np.rint(clean / Z_STEP) * np.float32(Z_STEP)
        difference = self._level.measured.data[:, :, z][inside] - np.nan_to_num(clean)
        return {
            "z": pack(clean, Z_STEP),
            "measured": pack(difference, Z_STEP, smooth=False),
            "parameters": self._parameters.packed(z),
            "sampled": [pack(curve.values[:, :, z][inside], Z_STEP) for curve in self._sampled],
        }
