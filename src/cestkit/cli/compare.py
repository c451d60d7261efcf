"""cestkit compare"""

from pathlib import Path
from typing import Any

from cestkit.cli.console import say, show_pairs, show_table
from cestkit.cli.flags import Output, Overwrite, with_options
from cestkit.comparison.options import CompareOptions

_SHOWN, _MOST_ROWS = ("region", "map", "level", "group", "difference", "ci_low", "ci_high", "p", "p_corrected"), 10


@with_options(CompareOptions)
def compare(cohort: Path, /, *, by: str, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Compare a cohort's groups or visits, or relate its maps to a number such as age.

    Parameters
    ----------
    cohort
        A folder that cestkit batch wrote.
    by
        The column of the cohort's table that holds the groups, the visits or the number.
    """
    from cestkit.comparison.compare import compare

    comparison = compare(cohort, by, output, overwrite=overwrite, **options)
    say(comparison.methods[0].replace(" [1]", ""))
    if tested := sorted((row for row in comparison.rows if not row["note"]), key=lambda row: row["p"]):
        say(
            f"\nThese have the smallest p among the {len(comparison.rows)} comparisons:"
            if len(tested) > _MOST_ROWS
            else ""
        )
        columns = [name for name in _SHOWN if any(row[name] != "" for row in tested)]
        show_table([{name: row[name] for name in columns} for row in tested[:_MOST_ROWS]])
    for title, reasons in (("Left out:", comparison.left_out), ("Missing from some rows:", comparison.gaps)):
        if reasons:
            say(f"\n{title}")
            show_pairs(reasons.items())
    for note in comparison.notes:
        say(f"\n{note}")
    say(f"\nThe results are in {output}: open {output / 'report.html'}")
