"""The plan of a protocol as a table and, if several are compared, a plot."""

from pathlib import Path

from cestkit.data.errors import as_flags
from cestkit.io.cells import write_rows
from cestkit.outputs.folder import replacing
from cestkit.outputs.provenance import settings_values
from cestkit.pipeline.plan import plan
from cestkit.pipeline.results import Row
from cestkit.pipeline.settings import PlanSettings


def write_plan(folder: Path, settings: PlanSettings, *, overwrite: bool) -> list[Row]:
    with replacing(folder, {"command": "plan", "settings": settings_values(settings)}, overwrite=overwrite) as stage:
        rows = plan(**settings.model_dump(exclude_unset=True))
        spelled = list(map(_spelled, rows))
        write_rows(stage / "plan.csv", spelled)
        if len({(row["b1_ut"], row["saturation_s"]) for row in rows}) > 1:
            from cestkit.plot.planned import plan_figure  # Matplotlib is slow to import

            plan_figure(rows).savefig(stage / "plan.png", dpi=110)
    return spelled


def _spelled(row: Row) -> Row:
    return row | {"default": str(row["default"]).lower(), "reason": as_flags(str(row["reason"]))}
