"""Measures how far a tile's level and spread are from the window's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.scale import Scale
from quesift.detector.tiles import TILE
from quesift.detector.whitening import Whitening
from quesift.robust.covariance import squared_lengths

CLIP = 3.0
SAMPLE = 512
# Drift shows first in the directions that vary least, so these are barely shrunk.
SHRINKAGE = 0.005
# A feature that is often exactly its median is left alone, since moving it would break the ties.
UNTIED = 0.7


@dataclass(frozen=True, slots=True)
class Probe:
    """Reads each feature clipped at a few spreads, and a row's *size*: the log of its length."""

    median: np.ndarray
    spread: np.ndarray
    """0 for a feature that is not followed."""
    rows: int
    """How many `usual` and `usual_size` are the means of."""
    usual: np.ndarray
    usual_size: float
    noise: np.ndarray
    """The variance of each feature's reading."""
    size_noise: float
    scatter: Whitening
    """Of the readings, in spreads."""
    freedom: float
    """How many independent features they are worth."""

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        points: np.ndarray,
        scale: Scale,
        rng: np.random.Generator,
        last: Self | None,
    ) -> Self:
        """From normal levelled rows, and their points."""
        spread = np.where(scale.untied > UNTIED, scale.fine_spread, 0).astype(np.float32)
        readings = _clipped(rows, scale.median, spread)
        missing = np.isnan(readings)
        readings[missing] = 0
        counts = len(rows) - missing.sum(axis=0) if missing.any() else len(rows)
        usual = (np.einsum("ij->j", readings) / np.maximum(counts, 1)).astype(np.float32)
        sample = (readings[-SAMPLE:] - usual) * ~missing[-SAMPLE:]
        noise = np.einsum("ij,ij->j", sample, sample, dtype=float) / len(sample)
        sample /= np.where(spread > 0, spread, 1)
        scatter = Whitening.fit(sample, SHRINKAGE, rng, last.scatter if last else None)
        freedom = max(float(squared_lengths(scatter.whiten(sample[-128:])).mean()), 1)
        sizes = _sizes(points, missing)
        return cls(
            scale.median,
            spread,
            len(rows),
            usual,
            float(sizes.mean()),
            noise,
            float(sizes.var()),
            scatter,
            freedom,
        )

    def read(
        self, rows: np.ndarray, points: np.ndarray, counted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far off each tile's counted rows are: (tiles, d) in level, (tiles, 1) in size."""
        shares = counted.reshape(-1, 1, TILE).astype(np.float32)
        shares /= np.maximum(shares.sum(axis=2, keepdims=True), 1)
        readings = _clipped(rows, self.median, self.spread)
        readings -= self.usual
        missing = np.isnan(readings)
        readings[missing] = 0
        sizes = _sizes(points, missing) - self.usual_size
        moved = shares @ readings.reshape(len(shares), TILE, -1)
        return moved[:, 0], (shares @ sizes.reshape(-1, TILE, 1))[:, 0]

    def belief(self, changes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The share (2, 1) to believe of changes of level and slope, by all features at once."""
        whitened = self.scatter.whiten(changes / np.where(self.spread > 0, self.spread, np.inf))
        ratio = squared_lengths(whitened)[:, None] * rows / self.freedom
        bar = 1.3 + 4 * (2 / self.freedom) ** 0.5 + 14 / self.freedom
        belief: np.ndarray = (ratio.max() > bar) * (1 - 1 / np.maximum(ratio, 1))
        return belief


def _clipped(rows: np.ndarray, median: np.ndarray, spread: np.ndarray) -> np.ndarray:
    clipped: np.ndarray = rows - median
    np.minimum(clipped, CLIP * spread, out=clipped)
    np.maximum(clipped, -CLIP * spread, out=clipped)
    return clipped


def _sizes(points: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Of the values that are there, or a row with gaps would pass for a narrower one."""
    plain, width = squared_lengths(points), points.shape[1]
    if missing.any():
        present = np.maximum(width - missing.sum(axis=1, dtype=np.float32), 1)
        plain = np.where(
            present < width, squared_lengths(points * ~missing) * width / present, plain
        )
    sizes: np.ndarray = np.log(plain + 0.05 * width) / 2
    return sizes
