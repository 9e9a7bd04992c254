"""How the benchmarks time a call, or a whole command."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
# A child's peak memory starts from its parent's, so a small process starts it and reports.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Timed(NamedTuple, Generic[Result]):
    cpu: float
    wall: float
    result: Result


def timed(work: Callable[[], Result], repeats: int = 1) -> Timed[Result]:
    """The seconds of the quickest of some runs, with BLAS on one thread as in the daemon."""

    def once() -> Timed[Result]:
        cpu, wall = time.process_time(), time.perf_counter()
        result = work()
        return Timed(time.process_time() - cpu, time.perf_counter() - wall, result)

    with threadpool_limits(1):
        return min((once() for _ in range(repeats)), key=lambda run: run.cpu)


def cost(command: Sequence[str]) -> tuple[float, float]:
    """Its CPU-seconds and peak megabytes."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    cpu, memory = map(float, done.stdout.split())
    return cpu, memory / 1e6
