"""From a distance to the chance that a normal row's is as large."""

from dataclasses import dataclass
from math import log, log10
from typing import Self

import numpy as np

# Bins are even in asinh of the standardised distance: fine in the bulk, and wide far out.
BINS = 768
LOWEST, HIGHEST = -3.0, 6.6
_BIN_TOPS = np.sinh(np.linspace(LOWEST, HIGHEST, BINS + 1)[1:])
LEAST_UNIT = 0.02
MEMORY = 100_000
# Counts are trusted while this many rows lie above; an exponential tail takes over from there.
TRUSTED = 15
LEAST_DECAY = 0.25
WOBBLE = 0.04
# The tail, in e-folds past its start. No sample supports more than a dozen, so the score then
# grows only as a logarithm.
_FOLDS = np.concatenate([[0], np.geomspace(12, 1e12, 40)])
_TAIL = np.where(_FOLDS > 12, 12 + 6 * np.log1p(np.abs(_FOLDS - 12) / 6), _FOLDS) / log(10)


@dataclass(frozen=True, slots=True)
class Yardstick:
    """Puts a sample's median at 0 and its 85th percentile at 1, so that refits are comparable."""

    middle: float
    unit: float

    @classmethod
    def fit(cls, sample: np.ndarray, least: float = LEAST_UNIT) -> Self:
        ordered = np.sort(sample)
        middle, high = float(ordered[len(sample) // 2]), float(ordered[int(0.85 * len(sample))])
        return cls(middle, max(high - middle, float(sample.std()) / 4, 0.002 * middle, least))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        standard: np.ndarray = (values - self.middle) / self.unit
        return standard


@dataclass(slots=True)
class Calibration:
    """A fading histogram of normal rows' standardised distances, and the scores it implies."""

    counts: np.ndarray
    distances: np.ndarray
    scores: np.ndarray
    unread: float = 0.0
    """Rows counted since the scores were worked out."""

    @classmethod
    def fit(cls, sample: np.ndarray, earlier: Self | None = None) -> Self:
        counts = earlier.counts / 2 if earlier else np.zeros(BINS, np.float32)
        calibration = cls(counts, _FOLDS, _TAIL, np.inf)
        calibration.learn(sample)
        return calibration

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        """-log10 of the share of normal rows at least this far out."""
        scores: np.ndarray = np.interp(distances, self.distances, self.scores)
        return scores

    def learn(self, distances: np.ndarray) -> None:
        places = (np.arcsinh(distances) - LOWEST) * (BINS / (HIGHEST - LOWEST))
        self.counts += np.bincount(places.clip(0, BINS - 1).astype(int), minlength=BINS)
        self.unread += len(distances)
        total = float(self.counts.sum())
        if self.unread > total / 8:
            self.counts *= min(1, MEMORY / total)
            self._read()

    def _read(self) -> None:
        """A bin's whole count stands at its top, so that tied values never look rare."""
        used = np.flatnonzero(self.counts > 0.05)
        counts, tops = self.counts[used].astype(float), _BIN_TOPS[used]
        above = np.cumsum(counts[::-1])[::-1]
        trusted = min(TRUSTED, above[0] / 20)
        last = np.count_nonzero(above >= trusted) - 1
        first = max(np.count_nonzero(above >= 3 * trusted) - 1, 0)
        decay = max(counts[first:] @ (tops[first:] - tops[first]) / above[first], LEAST_DECAY)
        # Refits move far distances by some percent, so a steeper tail would be one fit's alone.
        decay = max(decay * (1 + above[first] ** -0.5), WOBBLE * tops[last])
        scores = log10(above[0]) - np.log10(above[: last + 1])
        self.distances = np.concatenate([tops[:last], tops[last] + decay * _FOLDS])
        self.scores = np.concatenate([scores[:last], scores[last] + _TAIL])
        self.unread = 0.0


def fence(distances: np.ndarray) -> float:
    """Where an exponential fit to the tail leaves no rows, found by working up from the bulk."""
    ordered = np.sort(distances).astype(float)
    inside = max(2, int(0.8 * len(ordered)))
    while True:
        tail = ordered[inside - max(2, inside // 10) : inside]
        edge = tail[0] + 11 * float(tail.mean() - tail[0]) + 0.05 * ordered[inside // 2] + 0.01
        reached = int(np.searchsorted(ordered, edge, side="right"))
        if reached <= inside:
            return float(max(edge, tail[-1]))
        inside = reached
