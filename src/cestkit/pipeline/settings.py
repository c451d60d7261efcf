"""The settings of a run: every step's options under one flat set of names."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cestkit.analyses.asymmetry import AsymmetryOptions
from cestkit.analyses.difference import DifferenceOptions
from cestkit.analyses.lorentzian import LorentzianOptions
from cestkit.analyses.plof import PlofOptions
from cestkit.analyses.registry import AnalysisOptions, OptionsOfAnalyses
from cestkit.analyses.three_point import ThreePointOptions
from cestkit.corrections.options import FieldOptions, MotionOptions
from cestkit.data.options import Options
from cestkit.denoising.options import DENOISE_DEFAULTS, CheckOptions, DenoiseOptions
from cestkit.planning.options import PlanOptions, SampleOptions
from cestkit.reconstruction.options import ReconOptions
from cestkit.segmentation.options import SegmentOptions

PRESETS: dict[str, dict[str, Any]] = {
    "breitling2019": {
        "m0_drift": "voxel",
        "denoiser": "pca",
        "denoise_on": "corrected",
        "brain": True,
        "model": "5pool-7t",
    },
    "doepfert2014": {"recon_method": "svt", "denoiser": "pca", "rank": 2, "center": "voxel", "nucleus": "129Xe"},
}
_IMPLIED_ANALYSES = {"baseline_passes": "dynamic", "pools": "exchange"}
"""The analyses that run unasked would average a time course away, and have no use for pools."""


class PresetOptions(Options):
    """Presets"""

    preset: Literal["breitling2019", "doepfert2014"] | None = Field(
        None, description="Use the processing steps of a published paper. Options that you give override the preset."
    )


class PatientOptions(Options):
    """Patient"""

    same_patient: bool = Field(
        False, description="Process the inputs together even though their headers name different patients."
    )


class OrderOptions(Options):
    """Order of steps"""

    denoise_on: Literal["raw", "corrected"] = Field(
        "raw",
        description="Whether to denoise the raw images or, like Breitling et al., the normalized and B0-corrected "
        "Z-spectra.",
    )


class Settings(
    OptionsOfAnalyses,
    SampleOptions,
    AnalysisOptions,
    FieldOptions,
    SegmentOptions,
    OrderOptions,
    CheckOptions,
    DenoiseOptions,
    MotionOptions,
    ReconOptions,
    PatientOptions,
    PresetOptions,
):
    """The keywords of `run`."""

    _PCA_ONLY: ClassVar = ("rank", "center")

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        preset = PRESETS.get(str(values.get("preset")).strip().lower(), {})
        applicable = set(cls.model_fields)
        if str(values.get("denoiser", "pca")).strip().lower() != "pca":
            applicable -= set(cls._PCA_ONLY)
        return {name: value for name, value in preset.items() if name in applicable} | values

    @model_validator(mode="before")
    @classmethod
    def _imply_analysis(cls, values: dict[str, Any]) -> dict[str, Any]:
        for option, analysis in _IMPLIED_ANALYSES.items():
            if values.get(option) and not values.get("analysis"):
                return values | {"analysis": (analysis,)}
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self._PCA_ONLY:
            if self.denoiser == "grouped" and getattr(self, name) != getattr(DENOISE_DEFAULTS, name):
                raise ValueError(f"`{name}` applies only with `denoiser='pca'`")
        return self


class PlanSettings(
    DifferenceOptions, ThreePointOptions, PlofOptions, LorentzianOptions, AsymmetryOptions, SampleOptions, PlanOptions
):
    """The keywords of `plan`."""


_OF_ANALYSES = (*AnalysisOptions.model_fields, *SampleOptions.model_fields, *OptionsOfAnalyses.model_fields)
IMAGE_ONLY = tuple(name for name in Settings.model_fields if name not in (*_OF_ANALYSES, "b0_correction", "b1_ut"))
"""The settings that mean nothing for a table of spectra."""
