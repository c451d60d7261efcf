"""Wall time of calls, and wall time and peak memory of commands. The memory figures need Linux."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

COMMAND = shutil.which("cestkit", path=Path(sys.executable).parent) or "cestkit"
_WORTH_REPEATING_S = 6
_PEAK_MEMORY = (  # from a small process, since a child's peak counts the memory of its parent too
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def seconds(call: Callable[[], object], repeats: int = 2) -> float:
    """The best of so many calls, or the only one if it is long. The first also loads what it needs."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < _WORTH_REPEATING_S:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def command(line: str, repeats: int = 2, program: str = COMMAND, **environment: str) -> Cost:
    """The cost of `cestkit LINE`. An earlier folder `out` is removed first, outside the time."""
    arguments = [sys.executable, "-S", "-c", _PEAK_MEMORY, program, *line.split()]
    costs: list[Cost] = []
    while len(costs) < repeats and sum(cost.seconds for cost in costs) < _WORTH_REPEATING_S:
        shutil.rmtree("out", ignore_errors=True)
        start = time.perf_counter()
        kibibytes = int(subprocess.check_output(arguments, env=os.environ | environment))
        costs.append(Cost(time.perf_counter() - start, kibibytes * 1024 / 1e6))
    return min(costs)


def in_turns(line: str, programs: list[str], rounds: int) -> list[Cost]:
    """Each program's best cost. They take turns, since a shared machine's speed changes from minute to minute."""
    costs = [[command(line, 1, program) for program in programs] for _ in range(rounds)]
    return [min(of_one) for of_one in zip(*costs, strict=True)]
