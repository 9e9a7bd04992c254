"""Incidents on clean, generated traffic: `python -m benchmarks.false_incidents`."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from benchmarks import telemetry
from benchmarks.markdown import print_table
from benchmarks.streams import Recording
from quesift.settings import Settings

DAY, WEEK, MONDAY = 86_400, 604_800, 1_767_571_200
RUNS = {
    "an hour": (3600, 6720),
    "5 minutes": (300, 40_320),
    "a minute": (60, 100_800),
    "a second": (1, 400_000),
    "10 µs": (1e-5, 400_000),
}
"""The seconds from one record to the next, and their number."""
WIDTHS = (1, 8)

Traffic = Callable[[np.random.Generator, np.ndarray, tuple[int, int]], np.ndarray]


def _wave(seconds: np.ndarray, weekend: float = 1.0) -> np.ndarray:
    busy = np.where(seconds % WEEK >= 5 * DAY, weekend, 1)
    return ((600 - 400 * np.cos(2 * np.pi * seconds / DAY)) * busy)[:, None]


TRAFFIC: dict[str, Traffic] = {
    "Gaussian": lambda rng, _, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, _, shape: rng.standard_t(3, shape),
    "lognormal": lambda rng, _, shape: rng.lognormal(size=shape),
    "autocorrelated": lambda rng, _, shape: lfilter([1], [1, -0.95], rng.normal(size=shape), 0),
    "both": lambda rng, _, shape: lfilter([1], [1, -0.8], rng.standard_t(3, shape), 0),
    "daily wave": lambda rng, t, shape: rng.poisson(_wave(t), shape),
    "and weekends": lambda rng, t, shape: rng.poisson(_wave(t, 0.5), shape),
}


def pages(traffic: Traffic, seconds: np.ndarray, width: int) -> int:
    rows = traffic(np.random.default_rng(width), seconds, (len(seconds), width)).astype(float)
    times, labels = (1000 * (MONDAY + seconds)).astype(np.int64), np.zeros(len(rows), int)
    recording = Recording(
        kind="clean", name="", rows=rows, labels=labels, start=0, times=times, culprits=None
    )
    return len(telemetry.run(recording).pages)


def row(name: str) -> list[str]:
    pace, count = RUNS[name]
    seconds = pace * np.arange(count)
    allowed = len(WIDTHS) * Settings().output.false_incidents_per_week * seconds[-1] / WEEK
    counts = (sum(pages(each, seconds, width) for width in WIDTHS) for each in TRAFFIC.values())
    return [name, f"{allowed:.1f}", *map(str, counts)]


if __name__ == "__main__":
    with threadpool_limits(1):
        print_table(["a record in", "allowed", *TRAFFIC], map(row, RUNS))
