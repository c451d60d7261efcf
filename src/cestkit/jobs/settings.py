"""A job's settings: those of the pipeline, the files to read, and how to read them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from cestkit.data.options import Options
from cestkit.io.options import File, FileOrList, Files, IsFile, MapUnitOptions, ReadOptions
from cestkit.io.text import blaming, read_toml
from cestkit.outputs.options import OutputOptions
from cestkit.pipeline.settings import Settings


class InputOptions(Options):
    """Inputs"""

    inputs: Files = Field((), description="The scans: B1 levels or repeats of one examination.")
    mask: File = Field(
        None,
        description="A mask image of the voxels to process. It is used as it is, even with `brain`. By default, "
        "the object is found automatically.",
    )


class RegionOptions(Options):
    """Regions"""

    rois: File = Field(
        None,
        description="Regions of interest for the tables: a label image, or the file of regions that you drew in a "
        "report.",
    )
    roi_names: File = Field(None, description="A table with the number and the name of each region in `rois`.")
    tissue: File = Field(
        None, description="A label image of your own tissue classes: 1 CSF, 2 gray matter, 3 white matter."
    )
    anatomy: File = Field(
        None,
        description="An anatomical image of the same subject, to which the scan is registered. The mask and the "
        "regions must then be in that image's space.",
    )
    template: File = Field(
        None,
        description="A template, such as that of an atlas, to which the scan is registered. The mask and the "
        "regions must then be in the template's space.",
    )


class BeforeOptions(Options):
    """Before an injection"""

    before: File = Field(
        None,
        description="A scan with the same protocol from before an injection, to map the change. The reading "
        "options apply to it too.",
    )
    before_m0: File = Field(None, description="The M0 image of the `before` scan, if it is a separate file.")


class CalibrationOptions(Options):
    """Field maps"""

    b0_map: File = Field(
        None,
        description="A B0 map, positive where water resonates at a positive offset. By default, B0 is taken from "
        "the water line of each Z-spectrum.",
    )
    b0_map_after: File = Field(None, description="A second B0 map from after the scan, to correct frequency drift.")
    b1_map: File = Field(
        None, description="A map of relative B1. B1 correction also needs scans at two or more B1 levels."
    )
    t1_map: File = Field(None, description="A T1 map, which AREX and the exchange fits need.")
    t2_map: File = Field(None, description="T2, for exchange fits.")
    wasabi: File = Field(None, description="A WASABI scan, from which B0 and B1 are mapped.")
    wasabi_offsets: FileOrList = Field(None, description="The offsets of that scan in ppm, or its Pulseq file.")
    wasabi_tp_s: float | None = Field(
        None, gt=0, description="The duration of the WASABI pulse in seconds, if no Pulseq file gives it."
    )
    wasabi_b1_ut: float | None = Field(
        None, gt=0, description="The nominal B1 of the WASABI pulse in µT, if no Pulseq file gives it."
    )
    wassr: File = Field(None, description="A WASSR scan, from which B0 is mapped.")
    wassr_offsets: FileOrList = Field(None, description="The offsets of that scan in ppm, or its Pulseq file.")
    t1_series: File = Field(None, description="A saturation- or inversion-recovery series, from which T1 is mapped.")
    t1_delays_s: FileOrList = Field(
        None, description="The recovery delays of that series in seconds, or its Pulseq file."
    )


class JobSettings(
    OutputOptions, Settings, RegionOptions, BeforeOptions, MapUnitOptions, CalibrationOptions, ReadOptions, InputOptions
):
    """Everything in a settings.toml."""

    @model_validator(mode="before")
    @classmethod
    def _one_pulseq_file(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A Pulseq file that gives the offsets is also the sequence to fit."""
        offsets, sequence = values.get("offsets"), values.get("sequence")
        may_need_one = values.get("pools") or values.get("analysis")
        if sequence is None and may_need_one and str(offsets).lower().endswith(".seq"):
            return values | {"sequence": offsets}
        return values


FILE_OPTIONS = tuple(name for name, field in JobSettings.model_fields.items() if IsFile in field.metadata)
_COMPANIONS = {
    "inputs": ("m0", "series"),
    "rois": ("roi_names",),
    "before": ("before_m0",),
    "b0_map": ("b0_unit", "b0_delta_te_ms"),
    "b1_map": ("b1_unit",),
    "t1_map": ("t1_unit",),
    "t2_map": ("t2_unit",),
}
"""The options that hold for one file only. Offsets and timing belong to the protocol, so they outlast a file."""


def typed_items(text: str) -> list[str]:
    """The values in one flag or cell of an option that takes several.

    A comma separates only beside decimal points, since 0,6 may be one number.
    """
    separators = r"[;\s,]+" if "." in text else r"[;\s]+"
    return re.split(separators, text.strip())


def named_sources(values: Mapping[str, Any]) -> list[str]:
    """The text of every option that may name a file. Some of it may be a typed list."""
    named: list[Any] = []
    for option in FILE_OPTIONS:
        value = values.get(option)
        named += value if isinstance(value, list | tuple) else [value]
    return [text for text in named if isinstance(text, str)]


def with_absolute_paths(values: dict[str, Any], base: Path) -> dict[str, Any]:
    """The values, with each file that exists relative to `base` made absolute. Typed lists stay as they are."""

    def absolute(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [absolute(item) for item in value]
        if not isinstance(value, str | Path):
            return value
        name, separator, variable = str(value).partition("::")
        try:
            path = base / Path(name).expanduser()
            return f"{path.absolute()}{separator}{variable}" if name.strip() and path.exists() else str(value)
        except (OSError, RuntimeError):  # a typed list can be too long for a file name
            return str(value)

    return {name: absolute(value) if name in FILE_OPTIONS else value for name, value in values.items()}


def layered_values(values: dict[str, Any], config: str | Path | None) -> dict[str, Any]:
    """`values` over their preset, over the settings file, whose paths count from its own folder. All are checked."""
    stored = {}
    if config:
        stored = with_absolute_paths(read_toml(Path(config)), Path(config).parent)
        with blaming(config):
            JobSettings.checked(**stored)
        if "preset" in values:
            stored |= JobSettings.checked(preset=values["preset"]).model_dump(exclude_defaults=True)
    given = with_absolute_paths(values, Path())
    outdated = _outdated(stored, given)
    layered = {name: value for name, value in stored.items() if name not in outdated} | given
    JobSettings.checked(**layered)
    return layered


def _outdated(stored: Mapping[str, Any], given: Mapping[str, Any]) -> set[str]:
    """The stored options that go with what the `given` ones replace."""

    def files(values: Mapping[str, Any], option: str) -> list[Path]:
        return [Path(source).resolve() for source in named_sources({option: values.get(option)})]

    outdated = {"species"} if given.get("brain") is False else set()  # which would switch it on again
    for option, companions in _COMPANIONS.items():
        if option in given and stored.get(option) and files(given, option) != files(stored, option):
            outdated.update(companions)
    return outdated


def job_settings(values: dict[str, Any], config: str | Path | None = None) -> JobSettings:
    return JobSettings.checked(**layered_values(values, config))
