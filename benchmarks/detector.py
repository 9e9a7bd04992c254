"""The detector's speed and memory on arrays: `python -m benchmarks.detector [--only PART...]`."""

import argparse
import multiprocessing
import resource
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import count, islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_table
from benchmarks.peers import PEERS, online_isolation_forest, online_isolation_forest_in_one_call
from benchmarks.timing import Timed, timed
from quesift.detector import Detector, Verdicts
from quesift.settings.detector import WINDOW_WITH_ENTITIES, DetectorSettings

WIDTHS = (16, 128, 768)
BATCH = 2_000
PEER_BATCHES, LONG_BATCHES = 10, 100
RECORDS_A_MILLISECOND = 10
FLOOD_SHARE = 0.8
MEMORY_CHECKS = (1_000_000, 5_000_000, 10_000_000, 20_000_000)
ENTITIES = 10_000


def traffic(width: int, seed: int = 0) -> Iterator[np.ndarray]:
    """Endless batches of Gaussian rows whose features share four hidden causes."""
    causes = np.random.default_rng(width).normal(size=(4, width))
    rng = np.random.default_rng(seed)
    while True:
        yield rng.normal(size=(BATCH, 4)) @ causes + rng.normal(size=(BATCH, width))


def flooded(width: int) -> Iterator[np.ndarray]:
    """Traffic in which most rows come from three tight, far clusters."""
    rng = np.random.default_rng(2)
    centres = 6 * rng.normal(size=(3, width))
    for rows in traffic(width, seed=1):
        hit = np.flatnonzero(rng.random(BATCH) < FLOOD_SHARE)
        rows[hit] = centres[rng.integers(3, size=len(hit))] + rows[hit] / 10
        yield rows


class Feed:
    """A detector, and the clock of its records if they have one."""

    def __init__(self, width: int, dated: bool, **settings: int) -> None:
        self.detector = Detector(width, DetectorSettings(**settings))
        self._starts = count(0, BATCH)
        self._dated = dated

    def send(self, rows: np.ndarray) -> Verdicts:
        times = (next(self._starts) + np.arange(BATCH)) // RECORDS_A_MILLISECOND
        return self.detector.process(rows, times if self._dated else None)

    def time(self, source: Iterator[np.ndarray], batches: int) -> Timed[float]:
        """Seconds for each record, without the making of the rows, and the share flagged."""
        runs = []
        for _ in range(batches // PEER_BATCHES):
            chunk = list(islice(source, PEER_BATCHES))
            runs.append(timed(partial(self._flags, chunk)))
        return Timed(*np.sum(runs, axis=0) / (batches * BATCH))

    def _flags(self, chunk: list[np.ndarray]) -> int:
        return sum(int(self.send(rows).anomaly.sum()) for rows in chunk)


def _rate(each: Timed) -> str:
    return f"{1 / each.cpu:,.0f} ({1 / each.wall:,.0f})"


def against_peers() -> None:
    """Everyone on the same records from a cold start, then quesift on a longer stream too."""
    short, long = PEER_BATCHES * BATCH, LONG_BATCHES * BATCH
    peers: dict[str, list[Timed]] = {name: [] for name in PEERS}
    for width in WIDTHS:
        rows = np.vstack(list(islice(traffic(width), PEER_BATCHES)))
        # Everyone has an untimed run first, which pays for imports.
        Feed(width, False).send(rows[:BATCH])
        for name, peer in PEERS.items():
            fastest = (
                online_isolation_forest_in_one_call if peer is online_isolation_forest else peer
            )
            fastest(rows[:500], 0)
            run = timed(partial(fastest, rows, 0))
            peers[name].append(Timed(run.cpu / short, run.wall / short, None))
    ours = {
        name: [Feed(width, dated).time(traffic(width), batches) for width in WIDTHS]
        for name, dated, batches in (
            (f"quesift, the same {short:,} records", False, PEER_BATCHES),
            (f"quesift, {long:,} records", False, LONG_BATCHES),
            (f"quesift, {long:,} records with times", True, LONG_BATCHES),
        )
    }
    best = np.min([[run.cpu for run in runs] for runs in peers.values()], axis=0)
    print_table(
        [
            "records a CPU-second (a second), and against the best peer",
            *(f"d = {d}" for d in WIDTHS),
        ],
        (
            [
                name,
                *(f"{_rate(run)}, {b / run.cpu:.2f}x" for run, b in zip(runs, best, strict=True)),
            ]
            for name, runs in (ours | peers).items()
        ),
    )


def flood() -> None:
    def row(width: int, dated: bool) -> list[str]:
        feed, source = Feed(width, dated), traffic(width)
        feed.time(source, PEER_BATCHES)
        calm, during = (feed.time(rows, LONG_BATCHES // 2) for rows in (source, flooded(width)))
        name = f"d = {width}, {'with' if dated else 'no'} times"
        return [
            name,
            _rate(calm),
            _rate(during),
            f"{calm.cpu / during.cpu:.2f}",
            f"{during.result:.1%}",
        ]

    print_table(
        ["records a CPU-second (a second)", "calm", f"{FLOOD_SHARE:.0%} flood", "ratio", "flagged"],
        (row(width, dated) for width in WIDTHS for dated in (False, True)),
    )


@cache
def refit_seconds(window: int, width: int) -> float:
    """The quickest of three refits of a full window, by the detector's own wall clock."""
    feed, seconds = Feed(width, False, window=window), []
    with threadpool_limits(1):
        for rows in islice(traffic(width), 50 * window // BATCH):
            full = feed.detector.status().window_fill > 0.95
            verdicts = feed.send(rows)
            seconds += verdicts.refit_seconds if full else ()
            if len(seconds) >= 3:
                return min(seconds)
    raise RuntimeError(f"a window of {window} at d = {width} never filled and refitted")


def refits() -> None:
    def row(small: tuple[int, int], large: tuple[int, int]) -> list[str]:
        first, second = refit_seconds(*small), refit_seconds(*large)
        name = "{:,} x {:,} to {:,} x {:,}".format(*small, *large)
        return [name, f"{first * 1e3:.1f}", f"{second * 1e3:.1f}", f"{second / first:.1f}x"]

    window = DetectorSettings().window
    pairs = [((window, width), (10 * window, width)) for width in (16, 400)]
    print_table(
        ["a whole refit, window x features", "before, ms", "after, ms", "growth"],
        (row(*pair) for pair in [*pairs, ((window, 400), (window, 4_000))]),
    )


def resident_megabytes() -> float:
    """Linux only."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def one_model() -> list[float]:
    """This process's memory at each of MEMORY_CHECKS."""
    feed, readings = Feed(16, True), []
    with threadpool_limits(1):
        for batches, rows in enumerate(islice(traffic(16), MEMORY_CHECKS[-1] // BATCH), 1):
            feed.send(rows)
            if batches * BATCH in MEMORY_CHECKS:
                readings.append(resident_megabytes())
    return readings


def many_models() -> float:
    """This process's memory with copies of a full entity's model, each of which has scored."""
    feed, source, models = Feed(16, False, window=WINDOW_WITH_ENTITIES), traffic(16), []
    with threadpool_limits(1):
        while feed.detector.status().window_fill < 1:
            feed.send(next(source))
        rows = next(source)[:64]
        for _ in range(ENTITIES):
            state = {name: array.copy() for name, array in feed.detector.state().items()}
            models.append(Detector.restore(state, feed.detector.settings))
            models[-1].process(rows)
    return resident_megabytes()


def memory() -> None:
    # A fresh process, which has loaded none of the peers.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        readings, crowded = pool.apply(one_model), pool.apply(many_models)
    print_table(
        ["after this many records, d = 16", *(f"{records:,}" for records in MEMORY_CHECKS)],
        [["resident memory, MB", *(f"{reading:.1f}" for reading in readings)]],
    )
    print_table(["full models, d = 16", "resident MB"], [[f"{ENTITIES:,}", f"{crowded:,.0f}"]])


PARTS = {"peers": against_peers, "flood": flood, "refits": refits, "memory": memory}


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detector", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    # Also while the rows are made: BLAS threads spin on after their work, and would be counted.
    with threadpool_limits(1):
        for part in parser.parse_args(arguments).only:
            PARTS[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
