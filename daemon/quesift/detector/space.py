"""The coordinates in which rows are compared: scaled, centred, imputed and weighted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quesift.detector.scale import Scale
from quesift.detector.tiles import TILE, padded, spans
from quesift.detector.whitening import RANK, Whitening
from quesift.robust import que_filter
from quesift.robust.covariance import squared_lengths

# The least share of the mean variance that is added in every direction.
SHRINKAGE = 0.04
# The oddest rows are trimmed; then the QUE filter drops rows that push together, while some
# direction has this many times the variance that the last fit gave it.
TRIM = 0.2
FILTERED, FILTER_VARIANCE = 0.1, 2.0
# A feature seen for this many independent values has half the weight of a well-known one.
TRUSTED = 100.0
# Memory is read from the correlation of rows this far apart.
LAG = 4
# The memory of a feature whose variance is all between tiles, and what rounding leaves of a ramp.
SLOW, DETREND = 200, 0.002


@dataclass(frozen=True, slots=True)
class Space:
    """Turns rows into points: deviations from the normal rows' mean, in softened spreads."""

    scale: Scale
    mean: np.ndarray
    weights: np.ndarray
    """At most 1, and low for a feature that wanders so slowly that its range is not yet known."""
    memory: np.ndarray
    """For how many rows each feature remembers its value."""
    whitening: Whitening

    def points(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The points of whole tiles of rows, and which values were missing, if any were."""
        points, missing = self.scale.apply(rows), None
        points -= self.mean
        if np.isnan(points.max()):
            missing = np.isnan(points)
            points = self.whitening.impute(points, missing)
        points *= self.weights
        return points, missing

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """The points of any number of rows."""
        return np.concatenate([self.points(part)[0] for part in spans(rows)])[: len(rows)]

    def rows(self, points: np.ndarray) -> np.ndarray:
        return self.scale.invert(points / self.weights + self.mean)

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        scale: Scale,
        memory: np.ndarray,
        rng: np.random.Generator,
        last: Self | None,
        *,
        daily: bool,
    ) -> tuple[Self, np.ndarray]:
        """Fit the bulk of `rows`. Also returns each row's oddness.

        Rows whitened by their own covariance show the QUE filter nothing, so it sees them
        whitened by the last fit.
        """
        scaled = scale.apply(rows)
        missing = np.isnan(scaled)
        scaled[missing] = 0
        plain = squared_lengths(scaled)
        independent = (1 - TRIM) * len(rows) / (1 + float(np.median(memory)))
        shrinkage = SHRINKAGE + min(rows.shape[1], RANK) / independent
        first = scaled[lowest(plain, 1 - TRIM)]
        if last is None:
            known = Whitening.fit(first - first.mean(axis=0), shrinkage, rng, None)
        else:
            known = last.whitening
        if missing.any():
            scaled = known.impute(padded(scaled), padded(missing))[: len(rows)]
        whitened = known.whiten(scaled - first.mean(axis=0))
        oddness = squared_lengths(whitened) * plain
        bulk = np.flatnonzero(lowest(oddness, 1 - TRIM))
        filtered = que_filter(
            whitened[bulk], rng, contamination=FILTERED, variance=FILTER_VARIANCE, max_rounds=2
        )
        kept = scaled[bulk[filtered.weights > 0]]
        mean = kept.mean(axis=0)
        whitening = Whitening.fit(kept - mean, shrinkage, rng, known)
        weights = (1 + TRUSTED * memory / len(rows)) ** -0.5
        weights /= weights.max()
        if daily:
            # The hour must count for as much as all the other features together.
            weights[-2:] = max(1, len(weights) - 2) ** 0.5
        return cls(scale, mean, weights, memory, whitening), oddness

    def widened(self, points: np.ndarray, rng: np.random.Generator) -> Self:
        return replace(self, whitening=self.whitening.widened(points, rng))


def lowest(values: np.ndarray, share: float) -> np.ndarray:
    """Which values are among the lowest `share`, ties included."""
    rank = int(share * (len(values) - 1))
    low: np.ndarray = values <= np.partition(values, rank)[rank]
    return low


def memory_of(scaled: np.ndarray) -> np.ndarray:
    """Roughly for how many rows each feature of these consecutive rows remembers its value."""
    sample = np.nan_to_num(scaled).clip(-3, 3)
    sample -= sample.mean(axis=0)
    total = np.einsum("ij,ij->j", sample, sample)
    # A steady drift is the level's to follow, and is no memory.
    times = np.linspace(-1, 1, len(sample), dtype=np.float32)
    sample -= np.outer(times, times @ sample / (times @ times))
    total = np.einsum("ij,ij->j", sample, sample) + DETREND * total + 1e-6
    correlation = np.einsum("ij,ij->j", sample[LAG:], sample[:-LAG]) / total
    kept = np.minimum(correlation**2, 0.998)
    # A slow wander under much noise shows only in the means of tiles.
    means = sample[: len(sample) // TILE * TILE].reshape(-1, TILE, sample.shape[1]).mean(axis=1)
    slow = TILE * np.einsum("ij,ij->j", means, means) / total
    memory: np.ndarray = np.maximum(2 * LAG * kept / (1 - kept), SLOW * (slow - 0.1))
    return memory
