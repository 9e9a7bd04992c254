"""The rows that a model collects before its first fit."""

from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Warmup:
    """Input rows in order. Past the window's size, every second one goes, again and again."""

    kept: np.ndarray
    count: int = 0
    seen: int = 0
    stride: int = 1

    @property
    def rows(self) -> np.ndarray:
        return self.kept[: self.count]

    def add(self, rows: np.ndarray, expected: int, limit: int) -> None:
        new = rows[-self.seen % self.stride :: self.stride]
        self.seen += len(rows)
        count = self.count + len(new)
        if count > len(self.kept):
            size = 2 * len(self.kept) if count > expected else min(2 * len(self.kept), expected)
            grown = np.zeros((max(count, size), rows.shape[1]))
            grown[: self.count] = self.rows
            self.kept = grown
        self.kept[self.count : count] = np.where(np.isfinite(new), new, np.nan)
        self.count = count
        while self.count > limit and self.seen > expected:
            halved = self.rows[::2]
            self.kept[: len(halved)] = halved
            self.count, self.stride = len(halved), 2 * self.stride
