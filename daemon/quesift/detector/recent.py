"""The rows since the last review, after a fixed history of earlier ones."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from quesift.detector.context import HISTORY
from quesift.detector.tiles import TILE

_KEPT = HISTORY // TILE


@dataclass(slots=True)
class Recent:
    """Each array has a line for every tile, and the first `count` lines are in use."""

    count: int
    rows: np.ndarray
    """(tiles, TILE, d) Levelled."""
    distances: np.ndarray
    """(tiles, 3, TILE) As they were on arrival, for the calibration."""
    foreign: np.ndarray
    wild: np.ndarray
    levels: np.ndarray
    """(tiles, d + 1) Where each tile's normal rows put the level and the log spread."""
    signals: np.ndarray
    """(tiles, 2) The sums of the context's signals."""
    tainted: np.ndarray
    """(tiles,) Part of an episode."""
    learned: np.ndarray
    """(tiles,) Taken from the window, and so not to be learned again."""

    @classmethod
    def after(cls, rows: np.ndarray) -> Self:
        """A history of these learned rows, repeated if they are too few."""
        width = rows.shape[1]
        return cls(
            _KEPT,
            np.resize(rows[::-1], (HISTORY, width))[::-1].reshape(_KEPT, TILE, width).copy(),
            np.zeros((_KEPT, 3, TILE), np.float32),
            np.zeros((_KEPT, TILE), bool),
            np.zeros((_KEPT, TILE), bool),
            np.zeros((_KEPT, width + 1)),
            np.zeros((_KEPT, 2), np.float32),
            np.zeros(_KEPT, bool),
            np.ones(_KEPT, bool),
        )

    @property
    def history(self) -> slice:
        """The lines of the latest HISTORY rows."""
        return slice(self.count - _KEPT, self.count)

    def latest(self, rows: int) -> np.ndarray:
        tiles = self.rows[self.count - rows // TILE : self.count]
        return tiles.reshape(-1, tiles.shape[2])

    def append(self, **lines: np.ndarray) -> None:
        start, self.count = self.count, self.count + len(lines["rows"])
        lines["learned"] = np.zeros(self.count - start, bool)
        for name, new in lines.items():
            held = getattr(self, name)
            if len(held) < self.count:
                held = np.concatenate([held[:start], np.zeros_like(new, held.dtype)])
                setattr(self, name, held)
            held[start : self.count] = new

    def taint(self, tiles: int) -> None:
        self.tainted[self.count - tiles : self.count] = True

    def slide(self) -> None:
        """Keep only the history."""
        for field in fields(self)[1:]:
            held = getattr(self, field.name)
            held[:_KEPT] = held[self.history]
        self.count = _KEPT
