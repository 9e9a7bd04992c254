"""The coordinates in which rows are compared: scaled, centred, imputed and weighted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quesift.detector.scale import Scale
from quesift.detector.tiles import padded
from quesift.detector.whitening import Whitening
from quesift.robust import que_filter
from quesift.robust.covariance import squared_lengths

TRIM = 0.25
FILTERED = 0.1
FILTER_VARIANCE = 2.0
# A feature seen for this many independent values has half the weight of a well-known one.
TRUSTED = 100.0
CLOCK = 1.0
LAG = 4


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
        return self._centred(self.scale.apply(rows))

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """The points of any number of rows."""
        return self.points(padded(rows))[0][: len(rows)]

    def rows(self, points: np.ndarray) -> np.ndarray:
        return self.scale.invert(points / self.weights + self.mean)

    def _centred(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        points, missing = scaled - self.mean, None
        if np.isnan(points.max()):
            missing = np.isnan(points)
            points = self.whitening.impute(points, missing)
        points *= self.weights
        return points, missing

    @classmethod
    def fit(
        cls, rows: np.ndarray, scale: Scale, rng: np.random.Generator, last: Self | None, *, daily: bool
    ) -> tuple[Self, np.ndarray]:
        """Fit the bulk of `rows`, which are in arrival order. Also returns each row's oddness.

        Rows whitened by their own covariance show the QUE filter nothing, so it sees them
        whitened by the last fit.
        """
        scaled = scale.apply(rows)
        missing = np.isnan(scaled)
        scaled[missing] = 0
        plain = squared_lengths(scaled)
        memory = np.zeros(rows.shape[1], np.float32) if daily else _memory(scaled)
        doubt = 1 + float(np.median(memory))
        if last is None:
            first = scaled[lowest(plain, 1 - TRIM)]
            known = Whitening.fit(first - first.mean(axis=0), doubt, rng, None)
        else:
            known = last.whitening
        if missing.any():
            scaled = known.impute(padded(scaled), padded(missing))[: len(rows)]
        whitened = known.whiten(scaled - scaled[lowest(plain, 1 - TRIM)].mean(axis=0))
        oddness = squared_lengths(whitened) * plain
        bulk = np.flatnonzero(lowest(oddness, 1 - TRIM))
        filtered = que_filter(
            whitened[bulk], rng, contamination=FILTERED, variance=FILTER_VARIANCE, max_rounds=2
        )
        kept = scaled[bulk[filtered.weights > 0]]
        mean = kept.mean(axis=0)
        whitening = Whitening.fit(kept - mean, doubt, rng, known)
        weights = (1 + TRUSTED * memory / len(rows)) ** -0.5
        weights /= weights.max()
        if daily:
            # The hour must count for as much as all the other features together.
            weights[-2:] = max(1, CLOCK * (len(weights) - 2)) ** 0.5
        return cls(scale, mean, weights, memory, whitening), oddness

    def widened(self, points: np.ndarray, rng: np.random.Generator) -> Self:
        return replace(self, whitening=self.whitening.widened(points, rng))


def lowest(values: np.ndarray, share: float) -> np.ndarray:
    """Which values are among the lowest `share`, ties included."""
    rank = int(share * (len(values) - 1))
    low: np.ndarray = values <= np.partition(values, rank)[rank]
    return low


def _memory(scaled: np.ndarray) -> np.ndarray:
    """Roughly for how many rows each feature remembers its value, by its autocorrelation."""
    sample = np.clip(scaled[-1024:], -3, 3)
    sample -= sample.mean(axis=0)
    lagged = np.einsum("ij,ij->j", sample[LAG:], sample[:-LAG])
    correlation = lagged / (np.einsum("ij,ij->j", sample, sample) + 1e-6)
    kept = np.minimum(np.abs(correlation), 0.999) ** 2
    memory: np.ndarray = 2 * LAG * kept / (1 - kept)
    return memory
