"""The multi-pool Lorentzian fit, and each pool's MTR_LD, MTR_Rex and AREX."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings, Line, parameter_maps
from cestkit.analyses.misfit import fit_verdicts
from cestkit.data.account import listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity, pool_label
from cestkit.data.options import Options
from cestkit.data.references import cite
from cestkit.io.options import File

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra
    from cestkit.fitting.lorentzian.model import LorentzianModel
    from cestkit.fitting.lorentzian.result import LorentzianFit

MTR_LD = Quantity("mtr_ld_{pool}", "MTR_LD {pool}", "fraction", rank=10, least_span=0.01)
MTR_REX = Quantity("mtr_rex_{pool}", "MTR_Rex {pool}", "fraction", place="viewer", rank=40, least_span=0.01)
AREX = Quantity("arex_{pool}", "AREX {pool}", "1/s", rank=50)

_parameter = partial(Quantity, b1_scaling="none", place="viewer")
_LEVELS = (_parameter("baseline", "baseline", "fraction"), _parameter("constant", "constant", "fraction"))
_OF_A_LINE = (
    _parameter("{pool}_amplitude", "{pool} amplitude", "fraction"),
    _parameter("{pool}_width", "{pool} width", "ppm"),
    _parameter("{pool}_center", "{pool} center", "ppm"),
)

_DESHMANE = cite(
    "Deshmane A, et al. 3D gradient echo snapshot CEST MRI with low power saturation for human studies at 3T. "
    "Magn Reson Med. doi 10.1002/mrm.27569."
)
_ZAISS = cite(
    "Zaiss M, et al. Inverse Z-spectrum analysis for spillover-, MT-, and T1-corrected steady-state pulsed CEST-MRI. "
    "NMR Biomed 2014;27(3). doi 10.1002/nbm.3054."
)


class LorentzianOptions(Options):
    """Lorentzian fit"""

    model: File = Field(
        None,
        description="The Lorentzian model: 5pool-7t, 2stage-3t, 5pool-narrow, 5pool-narrow-3t or a TOML file. By "
        "default, the preset that suits the field strength and the range of the offsets.",
    )
    z_lab: Literal["fitted", "measured"] = Field(
        "fitted", description="Whether MTR_LD, MTR_Rex and AREX use the fitted or the measured Z as the label value."
    )


@dataclass(frozen=True, repr=False)
class Lorentzian(Analysis):
    name = "lorentzian"
    title = "Lorentzian fit"
    options = LorentzianOptions
    quantities = (MTR_LD, MTR_REX, AREX, *_LEVELS, *_OF_A_LINE)
    by_default = True
    named_by = "model"
    folder = "fit"
    prefix = ""
    caption = (
        "The curve should follow the points, and each pool should sit under its own dip. It is common for a "
        "parameter to reach a bound, and this does not mean that the fit failed. The residual map in the viewer "
        "shows where the model fits poorly."
    )

    model: LorentzianModel
    z_lab: str
    notes: tuple[str, ...]

    @classmethod
    def check(cls, options: LorentzianOptions) -> None:
        from cestkit.fitting.lorentzian.model import load_model

        if options.model:
            load_model(options.model)

    @classmethod
    def offsets_allow(cls, z: ZSpectra, options: LorentzianOptions) -> bool:
        from cestkit.fitting.lorentzian.model import protocol_problem

        return not protocol_problem(_model(z, options), z.offsets_ppm)

    @classmethod
    def lines(cls, z: ZSpectra, options: LorentzianOptions) -> dict[str, Line]:
        return {name: Line(pool.offset_ppm, pool.broad) for name, pool in _model(z, options).solutes.items()}

    @classmethod
    def map_names(cls, spectra: Spectra, options: LorentzianOptions) -> dict[str, str]:
        names = super().map_names(spectra, options).items()
        return {name: pool for name, pool in names if spectra.t1_s is not None or name != AREX.name_for(pool)}

    @classmethod
    def require_suited(cls, reference: Spectra, options: LorentzianOptions) -> None:
        """Without one side of water, the lines there take any shape, and bend those of the other side."""
        from cestkit.data.coverage import is_sampled
        from cestkit.fitting.lorentzian.model import protocol_problem

        z = reference.z
        if problem := protocol_problem(_model(z, options), z.offsets_ppm):
            raise UnsupportedError(problem)
        for pool, line in cls.lines(z, options).items():
            if not line.is_broad and not is_sampled(z.offsets_ppm, line.offset_ppm):
                raise UnsupportedError(
                    f"The offsets do not reach {pool_label(pool)} at {line.offset_ppm:g} ppm, and a Lorentzian fit "
                    "needs the pools on both sides of water."
                )

    @classmethod
    def plan(cls, spectra: Spectra, options: LorentzianOptions) -> Self:
        model = _model(spectra.z, options)
        note = f"The model is {model.name}."
        if options.model is None and spectra.z.larmor_mhz is None:
            note = (
                f"The Larmor frequency is unknown, so the high-field model {model.name} was used. If it is below "
                "200 MHz, give `larmor_mhz`."
            )
        return cls(model, options.z_lab, (note,))

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.fitting.lorentzian.fit import fit_lorentzian

        fit = fit_lorentzian(spectra.z, model=self.model, mask=spectra.mask, progress=spectra.progress)
        has_two_stages = self.model.second_stage is not None
        return Findings(
            maps=self._contrasts(fit, spectra),
            parameters=parameter_maps(fit, fit.names, (*_LEVELS, *_OF_A_LINE)),
            fit=fit,
            model=self.model.model_dump(mode="json", exclude_none=True),
            curves=fit.curves,
            notes=self.notes,
            verdicts=fit_verdicts(self.title, fit, spectra),
            facts={"model": self.model.name, "pools": list(self.model.pools), "two_stages": has_two_stages},
            methods=self._methods(with_arex=spectra.t1_s is not None),
        )

    def _contrasts(self, fit: LorentzianFit, spectra: Spectra) -> list[Map]:
        from cestkit.contrasts.pools import PoolSignal, pool_spreads
        from cestkit.numerics.parallel import parallel_map

        measured = spectra.z if self.z_lab == "measured" else None
        spreads = pool_spreads(fit, list(self.model.solutes), measured)

        def of_pool(pool: str) -> list[Map]:
            signal, spread = PoolSignal.of(fit, pool, measured), spreads[pool]
            rex_error = signal.mtr_rex_error(spread)
            contrast = partial(Map, pool=pool, on_bound=fit.on_bound(f"{pool}_amplitude"))
            maps = [
                contrast(MTR_LD, signal.mtr_ld, error=signal.mtr_ld_error(spread)),
                contrast(MTR_REX, signal.mtr_rex, error=rex_error),
            ]
            if spectra.t1_s is not None:
                maps.append(contrast(AREX, signal.arex(spectra.t1_s), error=signal.over_t1(rex_error, spectra.t1_s)))
            return maps

        by_pool = parallel_map(of_pool, spreads)
        return [one for of_quantity in zip(*by_pool, strict=True) for one in of_quantity]

    def _methods(self, with_arex: bool) -> str:
        pools = listed(map(pool_label, self.model.pools))
        stages = f" in two stages {_DESHMANE}" if self.model.second_stage else ""
        contrasts = "MTR_LD, AREX and MTR_Rex" if with_arex else "MTR_LD and MTR_Rex"
        return (
            f"A sum of Lorentzian lines ({pools}) was fitted to each spectrum{stages} by bounded least squares, "
            f"giving {contrasts} {_ZAISS} with the {self.z_lab} Z as label."
        )


def _model(z: ZSpectra, options: LorentzianOptions) -> LorentzianModel:
    from cestkit.fitting.lorentzian.model import default_model, load_model

    return load_model(options.model or default_model(z.larmor_mhz, z.offsets_ppm))
