"""Straight lines through noisy observations, which stay at zero until they clearly must not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

# In rows. A steady drift is read off the long memory; the short one corrects it where it must.
MEMORIES = np.array([[4000.0], [400.0]])
# A change is followed once it is this many squared standard errors from none.
SIGNIFICANT = 20.0
# Far past the evidence, a slope is more likely to have ended than to go on.
HORIZON = 4000

Belief = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""For estimates (2, k), each the mean of so many (2, 1) rows, the share (2, 1) to believe."""


@dataclass(slots=True)
class Trend:
    moments: np.ndarray
    """(3, memories) Fading sums of w, wt and wt^2, where t counts rows from `at`."""
    sums: np.ndarray
    """(2, memories, k) Fading sums of wy and wty."""
    line: np.ndarray
    """(2, k) Each line's value at `at`, and its slope."""
    at: int = 0

    @classmethod
    def flat(cls, width: int) -> Self:
        return cls(np.zeros((3, 2)), np.zeros((2, 2, width)), np.zeros((2, width)))

    def __call__(self, places: np.ndarray) -> np.ndarray:
        ahead = np.minimum(places - self.at, HORIZON)
        values: np.ndarray = self.line[0] + ahead[:, None] * self.line[1]
        return values

    def moved(self, by: np.ndarray) -> Self:
        """The lines, and all that was observed, corrected by a constant."""
        sums = self.sums + self.moments[:2, :, None] * by
        return type(self)(self.moments.copy(), sums, self.line + np.outer([1, 0], by), self.at)

    def learn(
        self,
        places: np.ndarray,
        counts: np.ndarray,
        means: np.ndarray,
        noise: np.ndarray,
        anchor: float,
        jointly: Belief | None = None,
    ) -> None:
        """Take in the `means` of `counts` rows around `places`. One row varies by `noise`.

        The means were measured from a zero that is itself the mean of `anchor` rows.
        """
        self._add(places, counts, means)
        self.line = np.zeros_like(self.line)
        for index, (weight, timed, squared) in enumerate(self.moments.T.tolist()):
            middle = timed / weight
            extent = max(squared - middle * timed, 0) + 100 * weight
            to_line = np.array([[1, -middle], [0, 1]])
            fit = np.array([[1 / weight, 0], [-middle / extent, 1 / extent]]) @ self.sums[:, index]
            change = fit - np.array([[1, middle], [0, 1]]) @ self.line
            # Fading weights are worth up to twice their sum in independent rows.
            rows = np.array([[weight], [extent]]) * (1 + min(weight / MEMORIES[index, 0], 1) ** 2)
            rows[0] = 1 / (1 / rows[0] + 1 / anchor)
            evidence = change**2 * rows / (noise + 1e-300)
            belief = 1 - (SIGNIFICANT / np.maximum(evidence, SIGNIFICANT)) ** 2
            if jointly:
                belief = np.maximum(belief, jointly(change, rows))
            self.line += to_line @ (belief * change)

    def _add(self, places: np.ndarray, counts: np.ndarray, means: np.ndarray) -> None:
        step, self.at = int(places[-1]) - self.at, int(places[-1])
        total = counts.cumsum()
        weights = counts * np.exp((total - total[-1]) / MEMORIES)
        fade = np.exp(-total[-1] / MEMORIES)
        shift = np.array([[1, 0, 0], [-step, 1, 0], [step**2, -2 * step, 1]], float)
        powers = np.vander(places - self.at, 3, increasing=True).T.astype(float)
        self.moments = shift @ self.moments * fade.T + powers @ weights.T
        self.sums[1] -= step * self.sums[0]
        self.sums *= fade
        self.sums += (powers[:2, None] * weights) @ means
