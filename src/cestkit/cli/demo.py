"""cestkit demo"""

from pathlib import Path

from cestkit.cli.console import say
from cestkit.cli.flags import Overwrite, Threads
from cestkit.cli.process import compile_simulator_ahead, run_job


def demo(folder: Path = Path("demo"), /, *, threads: Threads = None, overwrite: Overwrite = False) -> None:
    """Simulate a brain scan, process it, and write the report.

    Parameters
    ----------
    folder
        The results folder. The simulated scan goes into its folder `input`.
    """
    say("simulating (the first run also compiles, which takes some seconds) ...")
    from cestkit.jobs.simulate import write_demo_inputs
    from cestkit.outputs.folder import check_free

    check_free(folder, overwrite)
    compile_simulator_ahead(threads)
    run_job("run", write_demo_inputs(folder / "input", overwrite=overwrite), folder, None, threads, overwrite)
