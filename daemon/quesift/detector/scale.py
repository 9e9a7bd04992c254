"""Each feature on a common scale, with its tails softened."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

# Tails grow as a logarithm beyond this many spreads, so no one value can own a distance.
KNEE = 4.0
# A spread is this quantile of the deviations, over its value for a standard Gaussian.
SPREAD_QUANTILE = 0.85
GAUSSIAN_SPREAD = 1.44
# The spread of a feature that has never varied: any real change in it is enormous.
LEAST_SPREAD = 1e-12
# ...but says nothing about its size, so it counts as this many spreads at most.
NOVELTY = 100.0


class Survey(NamedTuple):
    """Each column's median, and its sorted deviations from it. Missing values come last, as 0."""

    medians: np.ndarray
    deviations: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        columns = np.array(rows.T, order="C")
        columns.sort(axis=1)
        counts = len(rows) - np.count_nonzero(np.isnan(columns), axis=1)
        medians = np.nan_to_num(columns[np.arange(len(columns)), counts // 2])
        columns -= medians[:, None]
        np.abs(columns, out=columns).sort(axis=1)
        return cls(medians, columns, counts)

    def spreads(self, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's spread, and its share of values further than `slack` from the median.

        The spread is a quantile of those deviations alone, so that a rare yes/no feature has the
        spread of its yes. It is infinite for a column with no values.
        """
        moved = np.count_nonzero(self.deviations > slack[:, None], axis=1)
        rank = np.maximum(self.counts - 1, 0) - (moved * (1 - SPREAD_QUANTILE)).astype(int)
        spreads = self.deviations[np.arange(len(rank)), rank] / GAUSSIAN_SPREAD
        shares = (moved / np.maximum(self.counts, 1)).astype(np.float32)
        return np.where(self.counts > 0, spreads, np.inf), shares


@dataclass(frozen=True, slots=True)
class Scale:
    """Maps rows to softened spreads from the median, and back."""

    median: np.ndarray
    spread: np.ndarray
    varied: np.ndarray
    """The share of each feature's values that are off its median by more than the level's error."""
    novelty: float
    """How many spreads a change counts for in a feature that has never varied."""
    fine_spread: np.ndarray
    untied: np.ndarray
    """`spread` and `varied` with the level's error counted in."""

    @classmethod
    def fit(cls, rows: np.ndarray, slack: np.ndarray) -> Self:
        survey = Survey.of(rows)
        fine, untied = survey.spreads(0 * slack)
        spread, varied = survey.spreads(slack) if slack.any() else (fine, untied)
        # The more features have varied just once, the less surprising it is when another does.
        once = np.count_nonzero((varied > 0) & (varied < 1.5 / len(rows)))
        novelty = float(max(NOVELTY / (1 + once), GAUSSIAN_SPREAD))
        spread = np.maximum(spread, np.maximum(slack / 4, LEAST_SPREAD))
        untied = np.maximum(untied, slack > 0)
        return cls(survey.medians, spread, varied, novelty, np.maximum(fine, slack / 8), untied)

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
