"""Follows slow changes of each feature's level, and of the overall spread."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.scale import medians_and_spreads
from quesift.detector.tiles import TILE

MEMORY = 400.0
# A change is followed once it is this many squared standard errors from none.
SIGNIFICANT = 20.0
# A feature that is often exactly its median is left alone, since moving it would break the ties.
UNTIED = 0.7
WANDERING = 100.0
LARGEST = 1e18


@dataclass(slots=True)
class Trend:
    """Straight lines through recent observations, flat at zero until they clearly are not."""

    weights: np.ndarray
    """Fading sums of w, wt and wt^2, where t counts rows from `at`."""
    sums: np.ndarray
    """(2, k) Fading sums of wy and wty."""
    line: np.ndarray
    """(2, k) Each line's value at `at`, and its slope."""
    at: int = 0

    @classmethod
    def flat(cls, width: int) -> Self:
        return cls(np.zeros(3), np.zeros((2, width)), np.zeros((2, width)))

    def __call__(self, places: np.ndarray) -> np.ndarray:
        # Far past the evidence, a slope is more likely to have ended than to go on.
        ahead = np.minimum(places - self.at, 8 * MEMORY)
        values: np.ndarray = self.line[0] + ahead[:, None] * self.line[1]
        return values

    def move(self, by: np.ndarray) -> None:
        """Correct the lines, and all that was observed, by a constant."""
        self.sums += np.outer(self.weights[:2], by)
        self.line[0] += by

    def learn(
        self, places: np.ndarray, counts: np.ndarray, values: np.ndarray, noise: np.ndarray, freedom: float = 1.0
    ) -> None:
        """Take in the means `values` of `counts` rows around `places`; one row varies by `noise`."""
        moved, self.at = int(places[-1]) - self.at, int(places[-1])
        later = np.cumsum(counts[::-1])[::-1] - counts
        weights, times = counts * np.exp(-later / MEMORY), places - self.at
        fade = np.exp(-counts.sum() / MEMORY)
        w, wt, wtt = (fade * self.weights).tolist()
        timed = weights * times
        w, wt, wtt = self.weights[:] = (
            w + weights.sum(),
            wt - moved * w + timed.sum(),
            wtt - 2 * moved * wt + moved**2 * w + timed @ times,
        )
        self.sums[1] -= moved * self.sums[0]
        self.sums *= fade
        self.sums += np.array([weights, timed]) @ values
        middle = wt / w
        extent = max(wtt - middle * wt, 0) + 100 * w
        mean = self.sums[0] / w
        slope = (self.sums[1] - middle * self.sums[0]) / extent
        errors = noise / 2 + 1e-300
        mean *= _belief(mean**2 * w / errors, freedom)
        slope *= _belief(slope**2 * extent / errors, freedom)
        self.line = np.array([mean - middle * slope, slope])


def freedom(centred: np.ndarray) -> float:
    """How many independent features these rows are worth: tr(C)^2 / tr(C^2)."""
    sample = centred[:: max(1, len(centred) // 192)]
    sample = sample / (sample.std(axis=0) + 1e-9)
    gram = sample @ sample.T
    trace = float(gram.trace())
    np.fill_diagonal(gram, 0)
    return max(1.0, min(trace**2 / (float(np.vdot(gram, gram)) + 1e-9), sample.shape[1]))


def _belief(evidence: np.ndarray, freedom: float) -> np.ndarray:
    """The share of each estimate to believe: by its own evidence, or by that of all together."""
    together = float(np.minimum(evidence, SIGNIFICANT).mean())
    shared = 1 - 1 / together if together > 1 + 4 * (2 / freedom) ** 0.5 + 12 / freedom else 0.0
    belief: np.ndarray = np.maximum(1 - (SIGNIFICANT / np.maximum(evidence, 1)) ** 2, shared)
    return belief


@dataclass(slots=True)
class Level:
    """Maps input rows to float32 rows in which neither units, offsets nor slow drift show."""

    origin: np.ndarray
    unit: np.ndarray
    offset: Trend
    gain: Trend
    """Of the logarithm of the spread."""

    @classmethod
    def fit(cls, rows: np.ndarray, *, follow: bool) -> Self:
        """From a warm-up, which may be drifting already."""
        origin, spread, varied = medians_and_spreads(rows)
        unit = np.where((spread > 1e-300) & (spread < 1e300), spread, 1.0)
        level = cls(origin, unit, Trend.flat(len(unit)), Trend.flat(1))
        count = len(rows) // TILE
        if not follow or count < 4:
            return level
        start = len(rows) - count * TILE
        places = np.arange(start + TILE // 2, len(rows), TILE)
        times = places - places.mean()
        # The second pass mends what clipping hid from the first.
        for _ in range(2):
            seen = np.nan_to_num(level.remove(rows[start:], start)).clip(-3, 3)
            seen = (seen - seen.mean(axis=0)) * (varied > UNTIED)
            means = seen.reshape(count, TILE, -1).mean(axis=1)
            off_line = (means - np.outer(times, times @ means / (times @ times))).var(axis=0) * TILE
            noise = seen.var(axis=0) - means.var(axis=0) + 1e-6
            # A feature that wanders seems to trend over any short stretch.
            noise = np.where(off_line > 3 * noise, WANDERING * off_line, noise)
            means = means + level.offset(places)
            level.offset = Trend.flat(len(unit))
            level.offset.learn(places, np.full(count, TILE), means, noise, freedom(seen))
        return level

    @property
    def moving(self) -> bool:
        return bool(self.offset.line.any() or self.gain.line.any())

    def remove(self, rows: np.ndarray, start: int) -> np.ndarray:
        """`start` is the first row's place in the stream. Infinite values count as missing."""
        levelled = rows - self.origin
        levelled /= self.unit
        if self.offset.line.any():
            levelled -= self.offset(np.arange(start, start + len(rows)))
        if self.gain.line.any():
            levelled *= np.exp(-self.gain(np.arange(start, start + len(rows))))
        small = levelled.astype(np.float32)
        if not max(small.max(), -small.min()) < LARGEST:
            small = np.where(np.isfinite(rows), small.clip(-LARGEST, LARGEST), np.float32("nan"))
        return small

    def restore(self, levelled: np.ndarray, places: np.ndarray) -> np.ndarray:
        if self.gain.line.any():
            levelled = levelled * np.exp(self.gain(places))
        if self.offset.line.any():
            levelled = levelled + self.offset(places)
        rows: np.ndarray = levelled * self.unit + self.origin
        return rows
