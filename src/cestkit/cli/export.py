"""cestkit export"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cestkit.cli.console import say
from cestkit.cli.flags import Overwrite


def export(
    results: Path,
    /,
    *,
    dicom: Path,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    maps: Annotated[tuple[str, ...], Parameter(name="--map", negative=(), show_default=False)] = (),
    series: int | None = None,
    trust_source: Annotated[bool, Parameter(negative=(), show_default=False)] = False,
    overwrite: Overwrite = False,
) -> None:
    """Export maps as new DICOM series in the scan's study. They carry the patient's identity. For research only.

    Parameters
    ----------
    results
        A results folder.
    dicom
        The folder of the original DICOM series, from which the results were made.
    output
        The folder to write.
    maps
        A map to export, such as aptw. Repeat the option for several. By default, the contrasts and the field maps.
    series
        The number of the original series, if its folder holds several. By default, the one that was processed.
    trust_source
        Export even if the DICOM series cannot be verified as the one that was processed.
    """
    from cestkit.export.run import export_dicom

    exported = export_dicom(
        results, dicom, output, maps=maps, series=series, trust_source=trust_source, overwrite=overwrite
    )
    for folder, description in exported.series.items():
        say(f"{folder}: {description}")
    for note in (*exported.notes, "These files carry the patient's identity."):
        say(note)
