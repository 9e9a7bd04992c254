"""From a distance to the chance that a normal row's is as large."""

from dataclasses import dataclass
from math import log
from typing import Self

import numpy as np

# Bins are even in asinh of the standardised distance: fine in the bulk, and wide far out.
BINS = 768
LOWEST, HIGHEST = -3.0, 6.6
_EDGES = np.sinh(np.linspace(LOWEST, HIGHEST, BINS + 1))
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
# Counts fade so as to stand for at most this many rows.
MEMORY = 100_000
# Counts are trusted while this many rows lie above; an exponential tail takes over from there.
TRUSTED = 15
# The tail falls by e in no less than this distance, or this share of where it starts. Refits move
# far distances by some percent, so a steeper tail would hold for one fit alone.
LEAST_DECAY, WOBBLE = 0.22, 0.025
# No sample supports a longer extrapolation, so past it the score grows only as a logarithm.
MOST_FOLDS = 12.0
# Keeps a sample of equal values from having no unit.
LEAST_UNIT = 0.02


@dataclass(frozen=True, slots=True)
class Yardstick:
    """Puts each line's median at 0 and its 85th percentile at 1, so that fits are comparable."""

    middles: np.ndarray
    units: np.ndarray

    @classmethod
    def fit(cls, lines: np.ndarray, least_units: np.ndarray | float = LEAST_UNIT) -> Self:
        """From k samples of n values, as (k, n)."""
        ordered, count = np.sort(lines, axis=1), lines.shape[1]
        middles, highs = ordered[:, count // 2], ordered[:, int(0.85 * count)]
        units = np.maximum(np.maximum(highs - middles, lines.std(axis=1) / 4), least_units)
        return cls(middles[:, None].copy(), units[:, None].astype(np.float32))

    def __call__(self, lines: np.ndarray) -> np.ndarray:
        standard: np.ndarray = (lines - self.middles) / self.units
        return standard


@dataclass(slots=True)
class Calibration:
    """Fading histograms of normal rows' k standardised distances, and the scores they imply."""

    counts: np.ndarray
    """(k, BINS)"""
    table: np.ndarray
    """(k, BINS + 1) The score at each edge of a bin."""
    rows: float = 0.0
    """How many the table rests on."""
    unread: float = np.inf
    """Rows counted since the table was worked out."""

    @classmethod
    def fit(cls, distances: np.ndarray, earlier: np.ndarray | None = None) -> Self:
        """From a sample (k, n), on top of any counts `carried` from the last fit."""
        counts = np.zeros((len(distances), BINS), np.float32) if earlier is None else earlier
        calibration = cls(counts, np.zeros((len(distances), BINS + 1), np.float32))
        calibration.learn(distances)
        return calibration

    def carried(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Half of the counts, moved as a refit moved the quantiles of one sample's distances."""
        counts, count = np.zeros_like(self.counts), before.shape[1]
        ranks = count - np.unique(np.geomspace(min(3, count), count, 40).astype(int))[::-1]
        for line, (old, new) in enumerate(zip(np.sort(before), np.sort(after), strict=True)):
            old, new = old[ranks], new[ranks]
            growth = (max(new[-1], 0) + 1) / (max(old[-1], 0) + 1)
            moved = np.interp(_MIDDLES, old, new) + growth * np.maximum(_MIDDLES - old[-1], 0)
            counts[line] = np.bincount(_binned(moved)[1], self.counts[line] / 2, BINS)
        return counts

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        """For distances (k, n), -log10 of the share of normal rows at least as far out."""
        places, bins = _binned(distances)
        places -= bins
        bins += np.arange(0, self.table.size, BINS + 1)[:, None]
        low = self.table.take(bins)
        scores: np.ndarray = low + places * (self.table.take(bins + 1) - low)
        return scores

    def learn(self, distances: np.ndarray) -> None:
        bins = _binned(distances)[1] + np.arange(0, self.counts.size, BINS)[:, None]
        self.counts += np.bincount(bins.ravel(), minlength=self.counts.size).reshape(-1, BINS)
        self.unread += distances.shape[1]
        total = float(self.counts[0].sum())
        if self.unread > total / 8:
            self.counts *= min(1, MEMORY / total)
            self.table[:] = [_scores_at_edges(counts) for counts in self.counts]
            self.rows, self.unread = total, 0.0


def _binned(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.arcsinh(distances)
    places -= LOWEST
    places *= BINS / (HIGHEST - LOWEST)
    np.maximum(places, 0, out=places)
    return places, np.minimum(places, BINS - 1).astype(np.intp)


def _scores_at_edges(counts: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(counts > 0.05)
    # A bin that stands out holds tied values. Its count goes to its top, so that none looks rare.
    tied = counts > 2 * np.convolve(counts, [1, 1, 0, 1, 1], "same")
    counts, tops = counts[used].astype(float), np.where(tied, _EDGES[1:], _MIDDLES)[used]
    above = np.cumsum(counts[::-1])[::-1]
    trusted = min(TRUSTED, above[0] / 20)
    last, first = (np.count_nonzero(above >= rows) - 1 for rows in (trusted, 3 * trusted))
    decay = counts[first:] @ (tops[first:] - tops[first]) / (3 * trusted)
    decay = max(decay, LEAST_DECAY, WOBBLE * tops[last])
    rarities = np.log(above[0] / above)
    fitted = _extended(tops[: last + 1], rarities[: last + 1], decay)
    # A small far mode can lie wholly in the tail, and is not much rarer than it was seen to be.
    seen = above >= min(2, above[0])
    bound = _extended(tops[seen], rarities[seen] + np.log1p(2 / above[seen]), decay)
    scores: np.ndarray = np.minimum(fitted, bound) / log(10)
    return scores


def _extended(tops: np.ndarray, rarities: np.ndarray, decay: float) -> np.ndarray:
    """-ln of the chance at every edge: as given up to the last top, and exponential after it."""
    folds = np.maximum(_EDGES - tops[-1], 0) / decay
    folds = np.minimum(folds, MOST_FOLDS) + 6 * np.log1p(np.maximum(folds - MOST_FOLDS, 0) / 6)
    extended: np.ndarray = np.interp(_EDGES, tops, rarities) + folds
    return extended
