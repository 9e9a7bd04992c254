"""SIFT's list: a few means, one of them near that of the normal rows even if those are few."""

from dataclasses import dataclass
from math import ceil, log

import numpy as np

from quesift.robust.covariance import as_rows, squared_lengths
from quesift.robust.sift_filter import directions_needed, find_subspace, sampling_noise

# The chance that no draw is a normal row.
MISS_CHANCE = 0.005
POLISH_STEPS = 3
# Rows no wider than this are compared as they are, unless the filter could run on them.
NARROW = 32


@dataclass(frozen=True, slots=True)
class Sifted:
    """At most 2 / min_share means, the one with the tightest members first."""

    means: np.ndarray
    """(m, d)"""
    members: np.ndarray
    """(m, n) booleans: the min_share n rows that each mean is the average of; more on a tie."""
    nearest: np.ndarray
    """(n,) The index of each row's nearest mean."""
    rounds: int
    """How often the filter downweighted."""
    weights: np.ndarray
    """(n,) What pruning and the filter left of each row's weight of 1."""
    basis: np.ndarray | None
    """(d, k) The directions in which rows were compared, and the next call's warm start. None for
    narrow rows, which are compared whole."""

    @property
    def shares(self) -> np.ndarray:
        """(m,) The share of the rows nearest to each mean."""
        return np.bincount(self.nearest, minlength=len(self.means)) / len(self.nearest)


def sift(
    rows: np.ndarray,
    min_share: float,
    rng: np.random.Generator,
    *,
    variance: float = 1.0,
    seeds: np.ndarray | None = None,
    warm: np.ndarray | None = None,
    filtering: bool = True,
) -> Sifted:
    """List the means that the normal ones among `rows` (n, d) could have.

    If at least `min_share` of the rows have a covariance of at most `variance` times the identity,
    one mean is within O(sqrt(variance / min_share)) of theirs, whatever the other rows are. Means
    closer than sqrt(variance) are merged. `seeds` (any, d) join the candidates, and `warm` is the
    `basis` of an earlier call. `filtering=False` skips pruning and the filter, to measure them.
    """
    if not 0 < min_share <= 1:
        raise ValueError(f"min_share must be in (0, 1], got {min_share}")
    if not variance > 0:
        raise ValueError(f"variance must be above 0, got {variance}")
    rows = as_rows(rows)
    count, width = rows.shape
    size, draws = ceil(min_share * count), ceil(-log(MISS_CHANCE) / min_share)
    seeds = rows[:0] if seeds is None else seeds
    weights, basis, rounds = np.ones(count, rows.dtype), None, 0
    if width <= min(NARROW, directions_needed(min_share)):
        points, seeds, penalty = rows.astype(float), seeds.astype(float), 0.0
        drawn = rng.integers(count, size=draws)
    else:
        if filtering:
            weights = _prune(rows, size, draws, variance, rng)
        found = find_subspace(rows, weights, min_share, variance, rng, warm, filtering)
        weights, rounds = found.weights, found.rounds
        # Directions within sampling noise tell no clusters apart, and would blur the others.
        clear = np.count_nonzero(found.top.values > sampling_noise(weights, width, variance))
        basis = found.top.basis[:, : max(1, clear)]
        centred = rows - found.centre
        points = (centred @ basis).astype(float)
        seeds = (seeds - found.centre) @ basis
        # A row far outside the basis is no member, however near its projection falls.
        outside = squared_lengths(centred) - squared_lengths(points)
        penalty = np.maximum(outside - 2 * variance * width, 0)
        totals = np.cumsum(weights, dtype=float)
        drawn = np.searchsorted(totals, rng.random(draws) * totals[-1], side="right")
    members, nearest = _polish(points, np.vstack([seeds, points[drawn]]), penalty, size, variance)
    shares = members / members.sum(axis=1, keepdims=True)
    return Sifted(shares.astype(rows.dtype) @ rows, members, nearest, rounds, weights, basis)


def _prune(
    rows: np.ndarray, size: int, draws: int, variance: float, rng: np.random.Generator
) -> np.ndarray:
    """Weight 0 for rows far from every drawn row that has enough neighbours to be normal.

    Two normal rows are 2 d variance apart in the mean square, so few pairs pass 8 times that.
    """
    drawn = rows[rng.integers(len(rows), size=draws)]
    # Distances are taken about a typical row, so that an offset costs no precision.
    origin = drawn[np.argsort(squared_lengths(drawn))[draws // 2]]
    rows, drawn = rows - origin, drawn - origin
    lengths, drawn_lengths = squared_lengths(rows), squared_lengths(drawn)[:, None]
    rounding = 64 * np.finfo(rows.dtype).eps * drawn_lengths
    near = lengths - 2 * drawn @ rows.T < 16 * variance * rows.shape[1] - drawn_lengths + rounding
    crowded = near[2 * near.sum(axis=1) >= size]
    kept = crowded.any(axis=0) if len(crowded) else np.ones(len(rows))
    return np.asarray(kept, rows.dtype)


def _polish(
    points: np.ndarray,
    candidates: np.ndarray,
    penalty: np.ndarray | float,
    size: int,
    variance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Re-average each candidate over its `size` nearest points, then merge.

    Returns the members of each mean that is left, and each point's nearest such mean.
    """
    origin = candidates[-1]
    points, candidates = points - origin, candidates - origin
    lengths = squared_lengths(points) + penalty
    doubled = -2 * points.T
    for _ in range(POLISH_STEPS):
        # Squared distances, less the candidate's own squared length, which changes no order.
        distances = candidates @ doubled
        distances += lengths
        edges = np.partition(distances, size - 1, axis=1)[:, size - 1]
        members = distances <= edges[:, None]
        radii = edges + squared_lengths(candidates)
        chosen = members.astype(float)
        candidates = chosen @ points / chosen.sum(axis=1, keepdims=True)
    kept = _merge(candidates, members, radii, variance)
    means = candidates[kept]
    return members[kept], np.argmin(means @ doubled + squared_lengths(means)[:, None], axis=0)


def _merge(means: np.ndarray, members: np.ndarray, radii: np.ndarray, variance: float) -> list[int]:
    """Tightest first, keep each mean that is apart from those kept and has mostly new members.

    A dropped mean is within two of its own radii of a kept one, so the guarantee survives.
    """
    kept = []
    radii, unclaimed = radii.copy(), members.astype(np.float32)
    half, free = unclaimed.sum(axis=1) / 2, np.ones(members.shape[1], np.float32)
    while radii[best := int(radii.argmin())] < np.inf:
        kept.append(best)
        free[members[best]] = 0
        radii[(unclaimed @ free < half) | (squared_lengths(means - means[best]) < variance)] = (
            np.inf
        )
        radii[best] = np.inf
    return kept
