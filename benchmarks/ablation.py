"""What QUE, SIFT's list and SIFT's filter each add: `python -m benchmarks.ablation DATA`."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import CONTROL, Scorer
from benchmarks.quality import measure, print_means, print_streams, product
from benchmarks.streams import Stream, suite
from quesift.detector import episode, geometry, reference, regimes, space, watch
from quesift.robust import sift

LEAD, LENGTH = 2000, 6000


def without(*patches: AbstractContextManager[object]) -> Scorer:
    def score(rows: np.ndarray, seed: int) -> np.ndarray:
        with ExitStack() as stack:
            for change in patches:
                stack.enter_context(change)
            return product(rows, seed)

    return score


def variants() -> dict[str, Scorer]:
    mix = reference.MIX.copy()
    mix[geometry.QUE] = 0
    no_que = (
        patch.object(reference, "MIX", mix),
        patch.object(space, "FILTERED", 0),
        patch.object(episode.Episode, "sharpen", lambda self, scores, que: scores),
    )
    no_list = patch.object(watch, "find_regimes", lambda recent, normal, known, *_, **__: known)
    return {
        "quesift": product,
        "no QUE": without(*no_que),
        "no SIFT list": without(no_list),
        "no SIFT filter": without(patch.object(regimes, "sift", partial(sift, filtering=False))),
        "neither QUE nor SIFT": without(*no_que, no_list),
        **CONTROL,
    }


def wide_streams(width: int, seed: int) -> Iterator[Stream]:
    """Unit Gaussian rows, of which most turn into something subtly different after a lead."""
    rng = np.random.default_rng([seed, width])
    ways = np.linalg.qr(rng.normal(size=(width, 3))).Q.T
    luck = np.where(np.arange(LENGTH) < LEAD, 1, rng.random(LENGTH))
    moved, scattered = luck < 0.8, luck < 0.5

    def stream(name: str, rows: np.ndarray, labels: np.ndarray) -> Stream:
        return Stream("flood", f"{name}, d = {width}", rows, labels.astype(int), LEAD)

    noise = rng.normal(size=(LENGTH, width))
    yield stream("4 sigma one way", noise + 4 * np.outer(moved, ways[0]), moved)
    shifts = ways[rng.integers(3, size=LENGTH)] * moved[:, None]
    yield stream("6 sigma three ways", noise + 6 * shifts, moved)
    both_ways = moved * rng.choice([-1, 1], LENGTH)
    yield stream("6 sigma both ways", noise + 6 * np.outer(both_ways, ways[0]), moved)
    # Half of the rows are a wide cloud. Only the shifted rows behind it are judged, against
    # the normal ones: the cloud's label of -1 leaves it out.
    for name, spread in (("a cloud", 4), ("a far cloud", 20)):
        rows = np.where(scattered[:, None], spread * noise, noise + 5 * np.outer(moved, ways[0]))
        yield stream(f"5 sigma behind {name}", rows, np.where(scattered, -1, moved))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="as for benchmarks.quality")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="seeds to average over")
    options = parser.parse_args(arguments)
    seeds = options.seeds
    with threadpool_limits(1):
        if options.data:
            real = ((seed, stream) for seed in seeds for stream in suite(options.data, seed))
            print_means(measure(variants(), real))
        wide = ((seed, s) for seed in seeds for d in (200, 768) for s in wide_streams(d, seed))
        print_streams(measure(variants(), wide))


if __name__ == "__main__":
    main()
