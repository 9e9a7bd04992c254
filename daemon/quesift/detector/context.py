"""What the rows just before a row say: whether they are odd, and whether it echoes them.

A row's *oddness* is its capped score less a normal row's mean. Its *echo* is its inner product
with the sum of the tile's worth of rows before it. Both average zero on normal traffic, so their
moving sums are evidence of an episode.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from quesift.detector.tiles import TILE

HISTORY = 256
ODDNESS_SPANS = (16, 64, 256)
ECHO_SPANS = (16, 64, 256)
# Caps, in standard deviations, so that a few spikes are no episode.
ODDNESS_CAP = 4.0
ECHO_CAP = 4.0
# Evidence, in standard deviations, at which the lift begins, is full, and a review is called.
LIFT_FROM, LIFT_FULL, ALARM = 2.4, 5.0, 5.0
# A full lift, what a row's own echo adds to it, and their limit.
LIFT, ECHO_LIFT, MOST_LIFT = 0.8, 0.5, 1.6
# The lift tapers to 0.6 at the default threshold, a factor of 4 in the chance of a false alarm.
TAPER = ((1.0, 2.4), (1.0, 0.6 / MOST_LIFT))
# Mild oddness is learned however long it lasts: an episode needs this mean too.
LEAST_ODDNESS = 0.6
# Echoes vary this many times as much when rows resemble their neighbours in time.
STICKY = 12.0
# The signals' usual variance is that of about this many tiles.
MEMORY_TILES = 64
# Row i of a tile picks the TILE rows before it out of that tile and the one before.
_BEFORE = np.tri(TILE, 2 * TILE, TILE - 1, np.float32) - np.tri(TILE, 2 * TILE, -1, np.float32)


class Reading(NamedTuple):
    signals: np.ndarray
    """(2, n) Each row's oddness and echo."""
    lift: np.ndarray
    """(n,) What the context adds to each score."""
    odd: np.ndarray
    """(tiles,) Whether odd rows have piled up by the end of each tile."""
    shifted: np.ndarray
    """(tiles,) Whether rows have pushed one way."""


@dataclass(slots=True)
class Context:
    signals: np.ndarray
    """(2, HISTORY) Of the latest rows."""
    last_tile: np.ndarray
    usual_echo: float = 0.0
    """Above zero on a stream whose rows resemble their neighbours in time."""
    oddness_variance: float = 1.0
    echo_variance: float = 1.0

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.zeros((2, HISTORY), np.float32), np.zeros((TILE, width), np.float32))

    @property
    def sticky(self) -> bool:
        return self.echo_variance > STICKY

    @property
    def slowness(self) -> float:
        """Roughly how many rows make one independent observation."""
        return float(max(1, self.echo_variance**0.5 / 1.5))

    def read(
        self, scores: np.ndarray, vectors: np.ndarray, bias: float, foreign: np.ndarray | None
    ) -> Reading:
        """For whole tiles. Rows of a foreign regime are accounted for, and are no evidence."""
        count, width = vectors.shape
        joined = np.concatenate([self.last_tile, vectors])
        step = joined.strides
        pairs = np.ndarray(
            (count // TILE, 2 * TILE, width), np.float32, joined, 0, (TILE * step[0], *step)
        )
        signals = np.empty((2, count))
        signals[0] = np.minimum(scores * np.log(10), ODDNESS_CAP) - 1
        signals[1] = np.einsum("ij,ij->i", (_BEFORE @ pairs).reshape(count, width), vectors)
        signals[1] -= self.usual_echo + bias
        if foreign is not None:
            signals[:, foreign] = 0
        # On a grid, sums are exact and so the same wherever a batch begins.
        signals = np.rint(signals * 64) / 64
        totals = np.concatenate([np.zeros((2, 1)), self.signals, signals], axis=1)
        cap = round(ECHO_CAP * self.echo_variance**0.5)
        totals = np.minimum(totals, cap, out=totals).cumsum(axis=1)
        oddness = _evidence(totals[0], ODDNESS_SPANS, self.oddness_variance)
        echo = _evidence(totals[1], ECHO_SPANS, self.echo_variance)

        strength = np.maximum(oddness, echo)[:-1]
        lift = np.zeros(count)
        if strength.max() > LIFT_FROM:
            own = LIFT + ECHO_LIFT * np.arcsinh(signals[1] / (2 * self.echo_variance**0.5))
            lift = np.interp(strength, (LIFT_FROM, LIFT_FULL), (0, 1)) * np.interp(scores, *TAPER)
            lift *= np.minimum(np.maximum(own, 0), MOST_LIFT)
        ends = totals[0, HISTORY + TILE :: TILE]
        piled = ends - totals[0, HISTORY - TILE : -2 * TILE : TILE] > LEAST_ODDNESS * 2 * TILE
        piled |= ends - totals[0, HISTORY:-TILE:TILE] > 1.5 * LEAST_ODDNESS * TILE
        return Reading(
            signals, lift, piled & (oddness[TILE::TILE] > ALARM), echo[TILE::TILE] > ALARM
        )

    def advance(self, signals: np.ndarray, vectors: np.ndarray) -> None:
        latest = np.concatenate([self.signals, signals], axis=1, dtype=np.float32)
        self.signals = latest[:, -HISTORY:].copy()
        self.last_tile = vectors[-TILE:].copy()

    def discount(self, rows: np.ndarray) -> None:
        """These of the latest HISTORY rows are accounted for, and no longer evidence."""
        self.signals[:, rows] = 0
        self.last_tile[rows[-TILE:]] = 0

    def prime(self, signals: np.ndarray, bias: float) -> None:
        """Learn from the warm-up, whose rows were fitted: they look nearer than new ones will,
        and their echoes err the other way."""
        signals = signals + np.array([[-signals[0].mean()], [2 * bias]])
        self.learn(signals.reshape(2, -1, TILE).sum(axis=2).T, memory=1e-9)

    def learn(self, tile_sums: np.ndarray, memory: float = MEMORY_TILES) -> None:
        """Follow how much the signals' sums (tiles, 2) vary on normal traffic."""
        weight = 1 - float(np.exp(-len(tile_sums) / memory))
        oddness = 2 * float((np.maximum(tile_sums[:, 0], 0) ** 2).mean()) / TILE
        echo = float((tile_sums[:, 1] ** 2).mean()) / TILE
        self.usual_echo += weight * float(tile_sums[:, 1].mean()) / TILE
        self.echo_variance += weight * (max(echo / 1.3, 1) - self.echo_variance)
        self.oddness_variance += weight * (
            max(oddness / 1.3, 0.75 * self.slowness, 1) - self.oddness_variance
        )


def _evidence(totals: np.ndarray, spans: tuple[int, ...], variance: float) -> np.ndarray:
    """(n + 1,) The largest standardised moving sum before each row, and after the last."""
    best = np.zeros(len(totals) - HISTORY)
    for span in spans:
        moving = totals[HISTORY:] - totals[HISTORY - span : -span]
        np.maximum(best, moving / (span * variance) ** 0.5, out=best)
    return best
