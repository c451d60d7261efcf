"""The `cestkit` command. Heavy modules load inside the commands, so that `--help` stays quick."""

import atexit
import gc
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from cestkit import __version__
from cestkit.cli import process, simulate
from cestkit.cli.batch import batch
from cestkit.cli.calibrate import calibrate
from cestkit.cli.compare import compare
from cestkit.cli.demo import demo
from cestkit.cli.design import design
from cestkit.cli.export import export
from cestkit.cli.flags import HELP_ALL, Command, ShortHelp
from cestkit.cli.info import info
from cestkit.cli.plan import plan
from cestkit.data.errors import CestError, as_flags
from cestkit.numerics.heap import reuse_freed_memory

BAD_INPUT, INTERRUPTED = 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
COMMANDS: tuple[Command, ...] = (
    demo,
    plan,
    info,
    process.run,
    process.denoise,
    process.motion,
    process.fit,
    process.recon,
    calibrate,
    design,
    batch,
    compare,
    export,
)

app = App(
    name="cestkit",
    version=__version__,
    help="CEST MRI from scanner files to maps. To see what it does, try: cestkit demo",
    help_flags=("--help", "-h", HELP_ALL),
    help_format="plaintext",
    result_action="return_value",
)
for _order, _command in enumerate(COMMANDS):
    app.command(_command, sort_key=_order)
_simulate = App(
    name="simulate", help="Simulate a scan with known ground truth, or a Z-spectrum.", sort_key=len(COMMANDS)
)
app.command(_simulate)
_simulate.command(simulate.brain)
_simulate.command(simulate.xenon)
_simulate.command(simulate.spectrum)


def main(arguments: Sequence[str] | None = None) -> int:
    """Bad input gives one sentence and the exit status 2."""
    if arguments is None:
        _tune_own_process()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # not every console has µ
    app.help_formatter = None if HELP_ALL in (sys.argv if arguments is None else arguments) else ShortHelp()
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except (CestError, CycloptsError) as error:
        message = " ".join(str(error).split())
    except OSError as error:  # a file or folder that the system will not let us read
        message = f"{error.filename} cannot be accessed: {error.strerror}." if error.filename else f"{error}."
    except MemoryError:
        message = "There is not enough memory. Processing needs about 7 times the size of the scan, stored as float32."
    except KeyboardInterrupt:
        return INTERRUPTED
    print(f"cestkit: {as_flags(message)}", file=sys.stderr)  # noqa: T201
    return BAD_INPUT


def _tune_own_process() -> None:
    """Settings for a process that runs one command and ends. A library must leave them to its caller."""
    # Looking for garbage among the modules, as they load and again at the end, is time lost.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    reuse_freed_memory()
