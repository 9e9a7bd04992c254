"""SIFT's filter: downweight rows until few directions vary much, sparing the normal ones.

Diakonikolas, Kane, Kongsgaard, Li and Tian, "List-Decodable Mean Estimation in Nearly-PCA Time",
NeurIPS 2021. Weights start at 1 here, so the paper's total weight is their mean.
"""

from collections.abc import Iterator
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from quesift.robust.covariance import Covariance, noise_edge, squared_lengths
from quesift.robust.subspace import Eigenpairs, leading

# The stopping rule is tried on this many directions first, since it usually holds there already.
FIRST_LOOK = 12
# These bound the time on rows that break the assumptions; rows that meet them need fewer.
MAX_BASES = 4
MAX_ROUNDS_PER_BASIS = 8


class Subspace(NamedTuple):
    """Where the filter ended: outside `top.basis`, `centre` is near the normal rows' mean."""

    weights: np.ndarray
    centre: np.ndarray
    top: Eigenpairs
    rounds: int


def directions_needed(min_share: float) -> int:
    """The paper's k: whitened scores are safe in this many directions of large variance."""
    return ceil(8 / min_share)


def sampling_noise(weights: np.ndarray, width: int, variance: float) -> float:
    """The top eigenvalue that normal rows reach under these weights by chance."""
    return variance * noise_edge(float(weights.sum() ** 2 / (weights @ weights)), width)


def stopping_level(weights: np.ndarray, width: int, variance: float) -> float:
    """The k-th eigenvalue below which the filter stops.

    The paper has 8 variance / sqrt(total weight). With far more columns than rows, normal rows
    pass that level by themselves.
    """
    return max(8 * variance / sqrt(weights.mean()), 1.5 * sampling_noise(weights, width, variance))


def safe_scores(coordinates: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray | None:
    """Capped whitened distances in k directions; None if one varies by less than `level`.

    Scores are safe when the normal rows' weighted average is at most half of everyone's. Whitened
    distances average k over all rows and at most k/8 + 1/min_share = k/4 over the normal ones, so
    they stay safe under any cap that leaves an average of k/2. Without a cap the few largest scores
    set the scale, and heavy tails take thousands of rounds.
    """
    k = coordinates.shape[1]
    covariance = Covariance(coordinates, weights)
    values, vectors = np.linalg.eigh(covariance.gram)
    if covariance.wide or values[0] < level:
        return None
    scores = squared_lengths((coordinates - covariance.centre) @ (vectors / np.sqrt(values)))
    order = np.argsort(scores)
    ranked, shares = scores[order], weights[order] / weights.sum()
    capped_averages = np.cumsum(shares * ranked) + ranked * (1 - np.cumsum(shares))
    cap = max(2 * k, ranked[np.argmax(capped_averages >= k / 2)])
    return scores.clip(max=cap)


def downweightings(
    coordinates: np.ndarray, weights: np.ndarray, width: int, min_share: float, variance: float
) -> Iterator[np.ndarray]:
    """The weights after each round in one basis, for as long as its scores are safe."""
    for _ in range(MAX_ROUNDS_PER_BASIS):
        scores = safe_scores(coordinates, weights, stopping_level(weights, width, variance))
        if scores is None:
            return
        weights = weights * np.maximum(1 - scores / scores[weights > 0].max(), 0)
        # Safe scores never go below this total, so these rows hold no cluster that tight.
        if weights.mean() < min_share**2:
            return
        yield weights


def find_subspace(
    rows: np.ndarray,
    weights: np.ndarray,
    min_share: float,
    variance: float,
    rng: np.random.Generator,
    warm: np.ndarray | None,
    filtering: bool,
) -> Subspace:
    """Filter `rows` (n, d) from the given weights until the stopping rule holds."""
    width, k = rows.shape[1], directions_needed(min_share)
    rounds = 0
    for bases_left in range(MAX_BASES, -1, -1):
        live = weights > 0
        covariance = Covariance(rows if live.all() else rows[live], weights[live])
        level = stopping_level(weights, width, variance)
        if not rounds:
            top = leading(covariance, min(FIRST_LOOK, k), rng, warm, steps=2)
        if rounds or top.values[-1] >= 0.8 * level:
            # Scores are safe in any k directions of large variance, so a rough basis will do.
            top = leading(covariance, k, rng, top.basis, steps=2)
        if not (filtering and bases_left and len(top.values) == k and top.values[-1] >= level):
            break
        steps = list(downweightings(rows @ top.basis, weights, width, min_share, variance))
        if not steps:
            break
        weights, rounds = steps[-1], rounds + len(steps)
    return Subspace(weights, covariance.centre, top, rounds)
