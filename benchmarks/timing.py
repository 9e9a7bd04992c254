"""How the benchmarks of arrays measure time."""

import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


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
