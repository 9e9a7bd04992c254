"""Follows slow changes of each feature's level, and of the overall spread."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.scale import Survey
from quesift.detector.trend import Trend

LARGEST = 1e18
# The level's error is taken to be within what it drifts in this many rows.
SLACK_ROWS = 1024


@dataclass(slots=True)
class Level:
    """Maps input rows to float32 rows in which neither units, offsets nor slow drift show."""

    origin: np.ndarray
    unit: np.ndarray
    offset: Trend
    gain: Trend
    """Of the logarithm of the spread."""

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        survey = Survey.of(rows)
        origin, (spread, _) = survey.medians, survey.spreads(np.zeros(rows.shape[1]))
        unit = np.where((spread > 1e-300) & (spread < 1e300), spread, 1.0)
        return cls(origin, unit, Trend.flat(len(unit)), Trend.flat(1))

    @property
    def slack(self) -> np.ndarray:
        """(d,) A moving level is never known exactly: differences this small may be its error."""
        slack: np.ndarray = np.abs(self.offset.line[1]) * SLACK_ROWS
        return slack.astype(np.float32)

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
        small: np.ndarray = levelled.astype(np.float32)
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
