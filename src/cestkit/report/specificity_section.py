"""The section of the page that says how well each map follows its pool, and which maps were not made."""

from collections.abc import Iterator, Sequence

from cestkit.pipeline.results import Results, Row
from cestkit.report.data_sets import DataSet
from cestkit.report.panels import Section

_CAPTION = (
    "A map's specificity is its response to its own pool, divided by its combined response to all other pools and "
    "to T2, in simulations of this protocol. Above 1, its own pool matters more than all the rest. The table also "
    "lists what else affects the map most: 0.50 means half as much as the same relative change of its own pool."
)


def specificity_section(results: Results, sets: Sequence[DataSet]) -> Iterator[Section]:
    rows: list[Row] = [
        {
            "map": one.label + (f", {data_set.label}" if data_set.label else ""),
            "specificity": str(one.specificity),
            "also moved by": one.specificity.moved_by,
        }
        for data_set in sets
        for one in data_set.maps
        if one.specificity
    ]
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in results.withheld.items():
        names_by_reason.setdefault(reason, []).append(name)
    not_made = [f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items()]
    if rows or not_made:
        yield Section("Specificity", _CAPTION if rows else "", [], rows, folded=("Maps that were not made", not_made))
