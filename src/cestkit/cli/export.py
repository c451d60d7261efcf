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
    """Write maps as DICOM series of the source's study, with the patient's identity. For research only.

    Parameters
    ----------
    results
        A results folder.
    dicom
        The folder of the series that the results were made from.
    output
        The folder to write.
    maps
        A map's name, such as aptw; give it once for each. By default the contrasts and the field maps.
    series
        The source's number, if its folder holds several. By default the one that the run took.
    trust_source
        Accept a source whose checksum is not that of the series which the run read.
    """
    from cestkit.export.run import export_dicom

    exported = export_dicom(
        results, dicom, output, maps=maps, series=series, trust_source=trust_source, overwrite=overwrite
    )
    for folder, description in exported.series.items():
        say(f"{folder}: {description}")
    for note in (*exported.notes, "These files carry the patient's identity."):
        say(note)
