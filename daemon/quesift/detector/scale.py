"""Each feature on a common scale, with its tails softened."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Tails grow as a logarithm beyond this many spreads, so no one value can own a distance.
KNEE = 3.0
SPREAD_QUANTILE = 0.85
GAUSSIAN_SPREAD = 1.44
# The spread of a feature that has never varied: any real change in it is enormous.
LEAST_SPREAD = 1e-12
# ...but says nothing about its size, so it counts as this many spreads at most.
NOVELTY = 100.0
MEAN_FLOOR = 1.0
SAMPLE = 2048


def medians_and_spreads(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's median, robust spread, and share of values off the median, ignoring NaN.

    The spread is a quantile of the deviations that are not zero, so that a rare yes/no feature
    has the spread of its yes. A column with no values has the median 0 and an infinite spread.
    """
    columns = np.sort(np.ascontiguousarray(rows.T), axis=1)
    counts = len(rows) - np.isnan(columns).sum(axis=1)
    each = np.arange(len(columns))
    medians = np.nan_to_num(columns[each, counts // 2])
    deviations = np.nan_to_num(np.sort(np.abs(columns - medians[:, None]), axis=1), nan=0.0)
    moved = np.count_nonzero(deviations, axis=1)
    last = np.maximum(counts - 1, 0)
    spreads = deviations[each, last - (moved * (1 - SPREAD_QUANTILE)).astype(int)] / GAUSSIAN_SPREAD
    # Jitter on a yes/no feature would otherwise be taken for its spread.
    ceilings = np.minimum(deviations[each, last - counts // 200], 100 * spreads)
    mean = (np.minimum(deviations, ceilings[:, None]) / np.maximum(counts, 1)[:, None]).sum(axis=1)
    spreads = np.where(counts > 0, np.maximum(spreads, MEAN_FLOOR * mean), np.inf)
    return medians, spreads, moved / np.maximum(counts, 1)


@dataclass(frozen=True, slots=True)
class Scale:
    """Maps rows to softened spreads from the median, and back."""

    median: np.ndarray
    spread: np.ndarray
    varied: np.ndarray
    """The share of each feature's values that are not its median."""
    novelty: float
    """How many spreads a change counts for in a feature that has never varied."""

    @classmethod
    def fit(cls, rows: np.ndarray, least: np.ndarray, rng: np.random.Generator) -> Self:
        if len(rows) > SAMPLE:
            rows = rows[rng.integers(len(rows), size=SAMPLE)]
        median, spread, varied = medians_and_spreads(rows)
        spread = np.maximum(spread, np.maximum(least, LEAST_SPREAD))
        # The more features have varied just once, the less surprising it is when another does.
        once = np.count_nonzero((varied > 0) & (varied < 1.5 / len(rows)))
        novelty = max(NOVELTY / (1 + once), GAUSSIAN_SPREAD)
        return cls(median, spread.astype(np.float32), varied.astype(np.float32), float(novelty))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        scaled: np.ndarray = rows - self.median
        scaled /= KNEE * self.spread
        if not self.varied.all():
            limit = np.where(self.varied > 0, np.float32(np.inf), np.float32(self.novelty / KNEE))
            np.minimum(np.maximum(scaled, -limit, out=scaled), limit, out=scaled)
        np.arcsinh(scaled, out=scaled)
        scaled *= KNEE
        return scaled

    def invert(self, scaled: np.ndarray) -> np.ndarray:
        spread = np.where(np.isfinite(self.spread), self.spread, 0)
        rows: np.ndarray = self.median + KNEE * spread * np.sinh(scaled / KNEE)
        return rows
