"""PLOF: each pool's effect on Z, from a fit of the peaks over a smooth background on one side of water."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self, cast

from pydantic import Field

from cestkit.analyses.base import Analysis, Claim, Findings, parameter_maps
from cestkit.analyses.protocols import has_b0
from cestkit.data.account import listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity, pool_label
from cestkit.data.options import Options
from cestkit.data.quantities import B0
from cestkit.data.references import cite
from cestkit.io.options import File

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra
    from cestkit.fitting.plof_curves import PlofFit
    from cestkit.fitting.plof_model import PlofModel

PLOF = Quantity("plof_{pool}", "PLOF {pool}", "fraction", place="analysis", rank=8, least_span=0.02)
_parameter = partial(Quantity, b1_scaling="none", place="viewer")
_PARAMETERS = (
    _parameter("level", "background level", "1/s"),
    _parameter("slope", "background slope", "1/s/ppm"),
    _parameter("water", "water term", "ppm²/s"),
    _parameter("{pool}_amplitude", "{pool} amplitude", "1/s"),
    _parameter("{pool}_width", "{pool} width", "ppm"),
    _parameter("{pool}_center", "{pool} center", "ppm"),
)

_WORST_MEAN_RESIDUAL = 0.01
_MOST_MEAN_SHIFT_PPM = 0.3
"""A shim leaves less. More means that another peak was taken for the pool's."""
_CHEN = cite(
    "Chen L, Wei Z, Cai S, et al. High-resolution creatine mapping of mouse brain at 11.7 T using non-steady-state "
    "chemical exchange saturation transfer. NMR Biomed 2019;32:e4168. doi 10.1002/nbm.4168."
)


class PlofOptions(Options):
    """PLOF"""

    plof_model: File = Field(
        None, description="brain, muscle or a TOML file. By default brain, or muscle if the offsets cover only that."
    )


@dataclass(frozen=True, repr=False)
class Plof(Analysis):
    name = "plof"
    title = "PLOF"
    options = PlofOptions
    quantities = (PLOF,)
    by_default = True
    shows_levels = False
    caption = (
        "Each map is by how much Z would be higher without that pool. Its level depends on the model, so compare "
        "regions. The fit should follow the points. Voxels that do not fit, such as vessels, are empty."
    )
    remedy = "Try another `plof_model`."

    model: PlofModel
    b0_from_peaks: bool
    notes: tuple[str, ...]
    b0_error_ppm: float = 0.0

    @classmethod
    def check(cls, options: PlofOptions) -> None:
        if options.plof_model:
            from cestkit.fitting.plof_model import load_plof_model

            load_plof_model(options.plof_model)

    @classmethod
    def suits(cls, spectra: Spectra, options: PlofOptions) -> bool:
        """The tissue is the user's choice, unless the scan is of a window so narrow that it suits one preset alone."""
        from cestkit.fitting.support import water_dip_problem

        if options.plof_model:
            return True
        return bool(water_dip_problem(spectra.z.offsets_ppm)) and len(_covered_presets(spectra)) == 1

    @classmethod
    def plan(cls, spectra: Spectra, options: PlofOptions) -> Self:
        from cestkit.fitting.plof import PlofRows
        from cestkit.fitting.plof_model import load_plof_model

        z, notes = spectra.z, []
        model = load_plof_model(options.plof_model or next(iter(_covered_presets(spectra)), "brain"))
        if problem := model.problem_with(z.offsets_ppm):
            raise UnsupportedError(f"{problem} `plof_model` takes a model that suits the protocol.")
        if not options.plof_model:
            notes.append(f"The model is {model.name}; `plof_model` takes another.")
        if z.saturation_s is None:
            notes.append(
                f"The saturation is taken to last {model.saturation_s:g} s: give `saturation_s`, which changes the "
                "level of the pools nearest to water."
            )
        known = {"larmor_mhz": z.larmor_mhz, "b1_ut": z.b1_ut, "t1_map": spectra.t1_s}
        if unknown := [f"`{name}`" for name, value in known.items() if value is None]:
            notes.append(f"Without {listed(unknown)} the fitted rates are nominal, which hardly changes the maps.")
        b0_from_peaks = not has_b0(z, options)
        if spectra.separate:
            return cls(model, b0_from_peaks, tuple(notes))
        z = _with_b0_settled(z, b0_from_peaks)
        rows = PlofRows.of(z, model, spectra.t1_s, spectra.b1_rel, spectra.mask, separate=False)
        if model.shared_shapes:
            model = rows.shaped(model)
        return cls(model, b0_from_peaks, tuple(notes), rows.b0_error_ppm(model) if b0_from_peaks else 0.0)

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.fitting.plof import fit_plof

        fit = fit_plof(
            _with_b0_settled(spectra.z, self.b0_from_peaks),
            model=self.model,
            t1_s=spectra.t1_s,
            b1_rel=spectra.b1_rel,
            mask=spectra.mask,
            separate=spectra.separate,
            progress=spectra.progress,
        )
        maps = [Map(PLOF, fit.effect(pool), pool, fit.effect_error(pool)) for pool in self.model.pools]
        notes = list(self.notes)
        if fit.b0_ppm is not None:
            maps.append(Map(B0, fit.b0_ppm))
            notes.append("The offsets do not sample the water dip and there is no B0 map, so B0 is from the peaks.")
        return Findings(
            maps=maps,
            parameters=parameter_maps(fit, self.model.free, _PARAMETERS),
            fit=fit,
            model=self.model.model_dump(mode="json", exclude_none=True),
            curves=fit.curves if spectra.separate else fit.curves_around(None),  # an image is shown B0-corrected
            table=self._shared_shapes(),
            notes=notes,
            facts={"model": self.model.name, "pools": list(self.model.pools), "b0_from_peaks": self.b0_from_peaks},
            methods=self._methods(),
        )

    @property
    def is_chosen(self) -> bool:
        return True  # by its model, or by offsets that suit no other

    def claims(self) -> dict[str, Claim]:
        claims = {}
        for name, pool in self.model.pools.items():
            claims[name] = Claim(
                PLOF.name.format(pool=name),
                pool.center[0],
                pool.center[0],
                pool.width[0],
                shows_b0=self.b0_from_peaks and name == self.model.sharpest,
            )
        return claims

    def doubts(self, findings: Findings, index: int) -> dict[str, str]:
        fit = cast("PlofFit", findings.fit)
        everything = [one.name for one in findings.maps]
        if not fit.residual.flat[index] < _WORST_MEAN_RESIDUAL:
            return dict.fromkeys(everything, f"the fit misses the spectrum by over {_WORST_MEAN_RESIDUAL:g} in Z")
        if fit.b0_ppm is not None and abs(shift := fit.b0_ppm.flat[index]) > _MOST_MEAN_SHIFT_PPM:
            return dict.fromkeys(everything, f"the peaks lie {shift:+.2f} ppm from where the model has them")
        return {}

    def _shared_shapes(self) -> list[dict[str, object]]:
        return [
            {"pool": pool_label(name), "center (ppm)": pool.center[0], "width (ppm)": pool.width[0]}
            for name, pool in self.model.pools.items()
            if pool.width[1] == pool.width[2]
        ]

    def _methods(self) -> str:
        low, high = sorted(self.model.window_ppm)
        sentence = (
            f"From {low:g} to {high:g} ppm, R1ρ was fitted as a smooth background plus Lorentzian lines "
            f"({listed(map(pool_label, self.model.pools))}) by PLOF {_CHEN}, and each pool was mapped as the change of "
            "Z at its center without it."
        )
        if self._shared_shapes():
            sentence += " All voxels shared the lines' widths and centers."
        if self.b0_from_peaks:
            sentence += " B0 was taken from the position of the peaks."
        return sentence


def _covered_presets(spectra: Spectra) -> list[str]:
    from cestkit.fitting.plof_model import PRESETS, load_plof_model

    return [name for name in PRESETS if load_plof_model(name).problem_with(spectra.z.offsets_ppm) is None]


def _with_b0_settled(z: ZSpectra, b0_from_peaks: bool) -> ZSpectra:
    """Spectra that were corrected already, such as a region's mean, get a shift of 0, so that none is sought."""
    import numpy as np

    if b0_from_peaks or z.b0_ppm is not None:
        return z
    return z.with_shift(np.zeros(z.grid))
