"""Rows with planted outliers, for the benchmarks and the tests of the mathematics.

The normal rows have mean 0 and covariance I, and come last.
"""

from collections.abc import Callable
from math import ceil, sqrt

import numpy as np


def poster(
    rng: np.random.Generator,
    count: int,
    width: int,
    directions: int,
    share: float,
    spread: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The QUE poster's rows, as float32, and which of them are outliers.

    A `share` of the rows is split among clusters N(sqrt(directions / share) e_i, spread^2 I), so
    each cluster adds about 1 to the variance along its own axis.
    """
    rows = rng.standard_normal((count, width), dtype=np.float32)
    planted = np.arange(int(share * count))
    rows[planted] *= spread
    rows[planted, planted % directions] += sqrt(directions / share)
    return rows, np.arange(count) < len(planted)


def decoys(rng: np.random.Generator, noise: np.ndarray, min_share: float) -> np.ndarray:
    """Clusters as large as the normal one and of the same shape, each 20 away."""
    return _clusters(rng, noise, max(1, round(1 / min_share) - 1), 20)


def heavy_tails(rng: np.random.Generator, noise: np.ndarray, min_share: float) -> np.ndarray:
    """A cloud to one side of the normal rows, each row stretched by a Pareto factor of no mean."""
    stretched = noise * (2 + rng.pareto(1, (len(noise), 1))).astype(noise.dtype)
    return _clusters(rng, stretched, 1, 10)


def far_directions(rng: np.random.Generator, noise: np.ndarray, min_share: float) -> np.ndarray:
    """Small clusters in more directions than SIFT looks at, too near to be pruned."""
    clusters, index = ceil(12 / min_share), np.arange(len(noise))
    shifted = noise.copy()
    shifted[index, index % min(clusters, noise.shape[1])] += sqrt(12 * clusters)
    return shifted


def near_decoys(rng: np.random.Generator, noise: np.ndarray, min_share: float) -> np.ndarray:
    """Decoys tighter than the normal cluster and close to it, which pull at any local average."""
    return _clusters(rng, noise / 10, max(1, round(1 / min_share) - 1), 1.5 / sqrt(min_share))


def wide_cloud(rng: np.random.Generator, noise: np.ndarray, min_share: float) -> np.ndarray:
    """One cloud that varies too much in every direction, and covers the normal rows."""
    return _clusters(rng, 3.5 * noise, 1, sqrt(noise.shape[1]))


Adversary = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]
ADVERSARIES: dict[str, Adversary] = {
    "decoys": decoys,
    "near decoys": near_decoys,
    "heavy tails": heavy_tails,
    "far directions": far_directions,
    "wide cloud": wide_cloud,
}


def outnumbered(
    rng: np.random.Generator, adversary: Adversary, count: int, width: int, min_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """float32 rows of which only `min_share` are normal, and which those are."""
    rows = rng.standard_normal((count, width), dtype=np.float32)
    others = count - ceil(min_share * count)
    rows[:others] = adversary(rng, rows[:others], min_share)
    return rows, np.arange(count) >= others


def _clusters(
    rng: np.random.Generator, noise: np.ndarray, clusters: int, distance: float
) -> np.ndarray:
    centres = rng.standard_normal((clusters, noise.shape[1]), dtype=noise.dtype)
    centres *= distance / np.linalg.norm(centres, axis=1, keepdims=True)
    return noise + centres[np.arange(len(noise)) % clusters]
