"""The rows since the last review, after a fixed history of earlier ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.context import HISTORY
from quesift.detector.tiles import TILE


@dataclass(slots=True)
class Recent:
    """Each array has a line for every tile, and the first `count` lines are in use."""

    rows: np.ndarray
    """(tiles, TILE, d) Levelled rows."""
    distances: np.ndarray
    """(tiles, 2, TILE) Overall distance and isolation, for the calibration."""
    foreign: np.ndarray
    wild: np.ndarray
    levels: np.ndarray
    """(tiles, d + 1) Where each tile's normal rows put the level and the log of the spread."""
    signals: np.ndarray
    """(tiles, 2) The sums of the context's signals."""
    tainted: np.ndarray
    """(tiles,) Part of an episode, or learned already."""
    count: int = HISTORY // TILE

    @classmethod
    def after(cls, rows: np.ndarray) -> Self:
        tiles, width = HISTORY // TILE, rows.shape[1]
        return cls(
            np.resize(rows[::-1], (HISTORY, width))[::-1].reshape(tiles, TILE, width).copy(),
            np.zeros((tiles, 3, TILE), np.float32),
            np.zeros((tiles, TILE), bool),
            np.zeros((tiles, TILE), bool),
            np.zeros((tiles, width + 1)),
            np.zeros((tiles, 2), np.float32),
            np.zeros(tiles, bool),
        )

    def append(self, **lines: np.ndarray) -> None:
        start, self.count = self.count, self.count + len(lines["rows"])
        for name, new in lines.items():
            held = getattr(self, name)
            if len(held) < self.count:
                held = np.concatenate([held[:start], np.zeros_like(new, held.dtype)])
                setattr(self, name, held)
            held[start : self.count] = new

    def latest(self, rows: int) -> np.ndarray:
        tiles = self.rows[self.count - rows // TILE : self.count]
        return tiles.reshape(-1, tiles.shape[2])

    def slide(self) -> None:
        """Keep only the history."""
        kept = HISTORY // TILE
        for name in ("rows", "distances", "foreign", "wild", "levels", "signals", "tainted"):
            held = getattr(self, name)
            held[:kept] = held[self.count - kept : self.count]
        self.count = kept
