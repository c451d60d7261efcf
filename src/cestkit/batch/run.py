"""A whole cohort: every scan through the same job as a single run, then the group's table and page."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from cestkit.batch.bids import DESCRIPTION, IGNORED, bids_scans, write_derivatives
from cestkit.batch.cluster import Cluster, connected
from cestkit.batch.cohort import Member, find_members, named_files
from cestkit.batch.options import ClusterOptions
from cestkit.batch.summary import write_summary
from cestkit.batch.worker import Outcome, Shared, failure, process_member
from cestkit.comparison.cohort import SUMMARY_FILES
from cestkit.data.keywords import RunBatchKeywords
from cestkit.data.options import with_keywords
from cestkit.jobs.settings import JobSettings, layered_values
from cestkit.outputs.folder import check_free, read_provenance, replacing


@with_keywords(ClusterOptions, JobSettings, without=("inputs",))
def run_batch(
    source: str | Path,
    output: str | Path,
    *,
    config: str | Path | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    on_scan: Callable[[Outcome, int], None] = lambda outcome, total: None,
    **options: Unpack[RunBatchKeywords],
) -> list[Outcome]:
    """Process a table of scans or a folder of NIfTI files, each into its own folder under `output`.

    Parameters
    ----------
    source
        A table with a row for each scan, or a folder that is searched for scans.
    output
        The cohort's folder. It becomes a BIDS derivative if the scans lie in a BIDS data set.
    config
        A TOML file of settings for all scans.
    overwrite
        Process finished scans again too, and replace results that no batch made.
    threads
        For all local workers together, or for each scan on another cluster.
    on_scan
        Called with each outcome and the number of scans.
    **options
        Those of `ClusterOptions`, and any setting of a run, which wins over `config` and loses to the table.

    Returns
    -------
    The outcome of each scan, in the order of the table.

    Examples
    --------
    >>> outcomes = ck.run_batch("cohort", "cohort-maps", workers=1, report=False)  # doctest: +SKIP
    """
    source, output = Path(source).expanduser(), Path(output).expanduser().absolute()
    config_file = Path(config).expanduser().absolute() if config else None
    values = dict(options)
    options_of_cluster = ClusterOptions.checked(
        **{name: values.pop(name) for name in ClusterOptions.model_fields if name in values}
    )
    shared = Shared(layered_values(values, config_file), config_file)
    members = find_members(source, output)
    replace_summary = overwrite or read_provenance(output).get("command") == "batch"
    # One scan's input may be an earlier result in the cohort's folder, or in that of another scan.
    scan_inputs = [path.resolve() for member in members for path in named_files(shared.values | member.values)]
    inputs = [source, *filter(None, [shared.config]), *scan_inputs]
    inputs_under = _by_subfolder(scan_inputs, output.resolve())
    members = [replace(member, protected=tuple(inputs_under.get(member.folder, ()))) for member in members]
    in_bids = bids_scans(members)
    own_files = (*SUMMARY_FILES, DESCRIPTION, IGNORED) if in_bids else SUMMARY_FILES
    outcomes: dict[str, Outcome] = {}
    with replacing(output, {"command": "batch"}, overwrite=replace_summary, inputs=inputs) as stage:
        check_free(output, replace_summary, own_files, inputs)  # now, and not after hours of work
        with connected(options_of_cluster, len(members), threads) as cluster:
            work = partial(process_member, shared=shared, output=output, threads=cluster.threads)
            for outcome in _finishing(cluster, partial(work, overwrite=overwrite), members):
                outcomes[outcome.name] = outcome
                on_scan(outcome, len(members))
            for outcome in _finishing(cluster, partial(work, overwrite=False), _outvoted(members, outcomes)):
                if outcome.status != "unchanged":  # as it is where the user has answered for this scan
                    outcomes[outcome.name] = outcome
        ordered = [outcomes[member.name] for member in members]
        write_summary(stage, output, members, ordered)
        if in_bids:
            write_derivatives(stage, output, in_bids, ordered)
    return ordered


def _finishing(cluster: Cluster, work: Callable[[Member], Outcome], members: list[Member]) -> Iterator[Outcome]:
    with closing(cluster.outcomes(work, members)) as finishing:
        for member, result in finishing:
            yield failure(member, result) if isinstance(result, Exception) else result


def _outvoted(members: list[Member], outcomes: dict[str, Outcome]) -> list[Member]:
    """Scans of one protocol must get the same maps. These took their sample or their power otherwise than most did."""
    choices = [(member, choice) for member in members if (choice := outcomes[member.name].choice)]
    votes: dict[str, Counter[tuple[tuple[str, str], ...]]] = defaultdict(Counter)
    for _, choice in choices:
        votes[choice["protocol"]][tuple(choice["answers"].items())] += 1
    agreed = {protocol: dict(count.most_common(1)[0][0]) for protocol, count in votes.items()}
    return [
        replace(member, agreed={name: answer for name, answer in agreed[choice["protocol"]].items() if answer})
        for member, choice in choices
        if choice["answers"] != agreed[choice["protocol"]]
    ]


def _by_subfolder(paths: list[Path], folder: Path) -> dict[str, set[Path]]:
    found: dict[str, set[Path]] = {}
    for path in paths:
        if folder in path.parents:
            found.setdefault(path.relative_to(folder).parts[0], set()).add(path)
    return found
