"""PLOF: each pool's effect on Z, from a fit of the peaks over a smooth background on one side of water."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings, Line, parameter_maps
from cestkit.analyses.misfit import fit_verdicts
from cestkit.analyses.protocols import has_b0
from cestkit.data.account import Verdict, listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity, pool_label
from cestkit.data.options import Options
from cestkit.data.quantities import B0
from cestkit.data.references import cite
from cestkit.io.options import File

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra
    from cestkit.fitting.plof.model import PlofModel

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

_SHIFT_LIMITS_PPM = (0.2, 0.3)
"""Limits of the median peak shift. More than a poor shim explains means that the wrong peak was fitted."""
_CHEN = cite(
    "Chen L, Wei Z, Cai S, et al. High-resolution creatine mapping of mouse brain at 11.7 T using non-steady-state "
    "chemical exchange saturation transfer. NMR Biomed 2019;32:e4168. doi 10.1002/nbm.4168."
)


class PlofOptions(Options):
    """PLOF"""

    plof_model: File = Field(
        None, description="The PLOF model: brain, muscle or a TOML file. By default, the one for the `sample`."
    )


@dataclass(frozen=True, repr=False)
class Plof(Analysis):
    name = "plof"
    title = "PLOF"
    options = PlofOptions
    quantities = (PLOF,)
    by_default = True
    named_by = "plof_model"
    is_fallback = True
    caption = (
        "Each map shows how much higher Z would be without that pool. Its absolute values depend on the model, so "
        "compare regions with each other. The fit should follow the points. Voxels that do not fit, such as "
        "vessels, are empty."
    )

    model: PlofModel
    b0_from_peaks: bool
    notes: tuple[str, ...]

    @classmethod
    def check(cls, options: PlofOptions) -> None:
        if options.plof_model:
            from cestkit.fitting.plof.model import load_plof_model

            load_plof_model(options.plof_model)

    @classmethod
    def offsets_allow(cls, z: ZSpectra, options: PlofOptions) -> bool:
        return not _model(z, options).problem_with(z.offsets_ppm)

    @classmethod
    def lines(cls, z: ZSpectra, options: PlofOptions) -> dict[str, Line]:
        return {name: Line(pool.center[0]) for name, pool in _model(z, options).pools.items()}

    @classmethod
    def plan(cls, spectra: Spectra, options: PlofOptions) -> Self:
        from cestkit.fitting.plof.fit import PlofRows

        z, notes = spectra.z, []
        model = _model(z, options)
        if problem := model.problem_with(z.offsets_ppm):
            raise UnsupportedError(problem)
        if not options.plof_model:
            notes.append(f"The model is {model.name}. For another, give `plof_model`.")
        if z.saturation_s is None:
            notes.append(
                f"A saturation time of {model.saturation_s:g} s was assumed, which affects the pools nearest to "
                "water: give `saturation_s`."
            )
        known = {"larmor_mhz": z.larmor_mhz, "b1_ut": z.b1_ut, "t1_map": spectra.t1_s}
        if unknown := [f"`{name}`" for name, value in known.items() if value is None]:
            notes.append(f"Without {listed(unknown)} the fit assumes typical values, which hardly changes the maps.")
        b0_from_peaks = not has_b0(z, options)
        if model.shared_shapes and not spectra.separate:
            z = _with_b0_settled(z, b0_from_peaks)
            model = PlofRows.of(z, model, spectra.t1_s, spectra.b1_rel, spectra.mask, separate=False).shaped(model)
        return cls(model, b0_from_peaks, tuple(notes))

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.fitting.plof.fit import fit_plof

        fit = fit_plof(
            _with_b0_settled(spectra.z, self.b0_from_peaks),
            model=self.model,
            t1_s=spectra.t1_s,
            b1_rel=spectra.b1_rel,
            mask=spectra.mask,
            separate=spectra.separate,
            progress=spectra.progress,
        )
        maps = [
            Map(PLOF, fit.effect(pool), pool, fit.effect_error(pool), on_bound=fit.on_bound(f"{pool}_amplitude"))
            for pool in self.model.pools
        ]
        notes, verdicts = list(self.notes), fit_verdicts(self.title, fit, spectra)
        if fit.b0_ppm is not None:
            maps.append(Map(B0, fit.b0_ppm))
            notes.append("The offsets do not sample the water dip and there is no B0 map, so B0 is from the peaks.")
            verdicts.append(_shift_verdict(fit.b0_ppm))
        return Findings(
            maps=maps,
            parameters=parameter_maps(fit, self.model.free, _PARAMETERS),
            fit=fit,
            model=self.model.model_dump(mode="json", exclude_none=True),
            curves=fit.curves if spectra.separate else fit.curves_around(None),  # an image is shown B0-corrected
            table=self._shared_shapes(),
            notes=notes,
            verdicts=verdicts,
            facts={"model": self.model.name, "pools": list(self.model.pools), "b0_from_peaks": self.b0_from_peaks},
            methods=self._methods(),
        )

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


def _model(z: ZSpectra, options: Any) -> PlofModel:
    """Unless the user says, the sample is muscle only if the offsets are a window that suits nothing else."""
    from cestkit.data.coverage import water_dip_problem
    from cestkit.fitting.plof.model import load_plof_model

    if options.plof_model:
        return load_plof_model(options.plof_model).for_offsets(z.offsets_ppm)
    brain, muscle = (load_plof_model(name).for_offsets(z.offsets_ppm) for name in ("brain", "muscle"))
    if options.sample in (None, "liquid") and water_dip_problem(z.offsets_ppm) and brain.problem_with(z.offsets_ppm):
        return brain if muscle.problem_with(z.offsets_ppm) else muscle
    return muscle if options.sample == "muscle" else brain


def _shift_verdict(b0_ppm: np.ndarray) -> Verdict:
    import numpy as np

    shift = float(np.nanmedian(b0_ppm))
    figure = f"the peaks lie {shift:+.2f} ppm from where the model has them"
    advice = "Another peak may have been mistaken for the pool's: give `b0_map` or `plof_model`."
    return Verdict.of("PLOF peaks", abs(shift), _SHIFT_LIMITS_PPM, figure, advice)


def _with_b0_settled(z: ZSpectra, b0_from_peaks: bool) -> ZSpectra:
    """Spectra that were corrected already, such as a region's mean, get a shift of 0, so that none is sought."""
    import numpy as np

    if b0_from_peaks or z.b0_ppm is not None:
        return z
    return z.with_shift(np.zeros(z.grid))
