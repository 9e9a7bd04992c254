"""Sketched against exact QUE, and SIFT on hard input: `python -m benchmarks.mathematics`."""

import argparse
from collections.abc import Callable

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.markdown import print_table
from benchmarks.synthetic import ADVERSARIES, outnumbered, poster
from benchmarks.timing import timed
from quesift.robust import exact_que, fit_que, sift

ROWS = 8_192
# Width, outlier directions, and the outliers' spread. Past a few thousand columns, neither form
# finds outliers of spread 0.1 in this many rows, and two AUCs of 0 would agree for nothing.
QUE_CASES = [(1_024, 3, 0.1), (1_024, 10, 0.1), (1_024, 3, 1), (4_096, 3, 1), (4_096, 10, 1)]
SIFT_SHAPES = [(ROWS, 16), (ROWS, 400), (10 * ROWS, 400), (ROWS, 4_000)]
MIN_SHARE = 0.1

Rows = Callable[[np.random.Generator, int, int], np.ndarray]


def que_row(width: int, directions: int, spread: float) -> list[str]:
    """The time to fit and then score every row."""
    rng = np.random.default_rng(0)
    rows, odd = poster(rng, ROWS, width, directions, 0.2, spread)
    exact = timed(lambda: exact_que(rows).scores(rows), repeats=3 if width < 2_000 else 1)
    sketched = timed(lambda: fit_que(rows, np.random.default_rng(1)).scores(rows), repeats=3)
    return [
        f"d = {width:,}, {directions} directions, spread {spread}",
        f"{exact.cpu:.2f}",
        f"{sketched.cpu:.2f}",
        f"{exact.cpu / sketched.cpu:.1f}x",
        *(f"{roc_auc_score(odd, run.result):.3f}" for run in (exact, sketched)),
    ]


def _noise(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    return rng.standard_normal((count, width), dtype=np.float32)


def _among(name: str) -> Rows:
    return lambda rng, *shape: outnumbered(rng, ADVERSARIES[name], *shape, MIN_SHARE)[0]


def _every_scale(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    """No row has neighbours, so none is pruned, and each round can reach only the largest."""
    return _noise(rng, count, width) * np.geomspace(10, 1e12, count, dtype=np.float32)[:, None]


SIFT_INPUTS: dict[str, Rows] = {
    "clean": _noise,
    **{name: _among(name) for name in ADVERSARIES},
    "no normal rows, all too wide": lambda rng, *shape: 100 * _noise(rng, *shape),
    "no normal rows, every scale": _every_scale,
    "identical rows": lambda rng, *shape: np.ones(shape, np.float32),
}


def sift_cell(make: Rows, count: int, width: int) -> str:
    rows = make(np.random.default_rng(0), count, width)
    run = timed(lambda: sift(rows, MIN_SHARE, np.random.default_rng(1)), repeats=2)
    return f"{run.cpu:.3f} ({run.result.rounds})"


def main() -> None:
    print_table(
        [f"QUE, n = {ROWS:,}", "exact, s", "sketched, s", "gain", "exact AUC", "sketched AUC"],
        (que_row(*case) for case in QUE_CASES),
    )
    print_table(
        ["SIFT, CPU seconds (filter rounds)", *(f"{n:,} x {d:,}" for n, d in SIFT_SHAPES)],
        (
            [name, *(sift_cell(make, *shape) for shape in SIFT_SHAPES)]
            for name, make in SIFT_INPUTS.items()
        ),
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
