"""The sliding window: a ring of the levelled rows that the reference is fitted on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# The share of slots that no fit uses, and how many of them lie together.
HELD_OUT = 0.35
RUN = 16
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(slots=True)
class Window:
    rows: np.ndarray
    wild: np.ndarray
    """Rows too far out to stand for normal traffic."""
    count: int
    head: int
    """The next slot to write."""
    fresh: int = 0
    """Rows added since the last refit."""

    @classmethod
    def of(cls, rows: np.ndarray, limit: int) -> Self:
        rows = rows[-limit:]
        return cls(rows, np.zeros(len(rows), bool), len(rows), len(rows) % limit)

    def add(self, rows: np.ndarray, wild: np.ndarray, limit: int) -> None:
        rows, wild = rows[-limit:], wild[-limit:]
        count = min(self.count + len(rows), limit)
        if count > len(self.rows):
            # Memory follows use, so that a quiet entity costs little.
            size = min(max(count, 2 * len(self.rows)), limit)
            self.rows = np.resize(self.rows, (size, rows.shape[1]))
            self.wild = np.resize(self.wild, size)
        slots = (self.head + np.arange(len(rows))) % limit
        self.rows[slots], self.wild[slots] = rows, wild
        self.count, self.head = count, (self.head + len(rows)) % limit
        self.fresh += len(rows)

    def oldest_first(self) -> np.ndarray:
        slots: np.ndarray = (self.head + np.arange(self.count)) % self.count
        return slots

    def resize(self, limit: int) -> None:
        """Take another limit. If the window must shrink, the newest rows stay."""
        growing = len(self.rows) <= limit and self.head == self.count < limit
        if not (growing or self.head < self.count == limit):
            slots = self.oldest_first()[-limit:]
            self.rows, self.wild = self.rows[slots], self.wild[slots]
            self.count, self.head = len(slots), len(slots) % limit

    def sample(self, most: int, rng: np.random.Generator, *, held: bool = False) -> np.ndarray:
        """Up to about `most` rows that are not wild; if `held`, only rows that no fit has used."""
        draws = int(most / HELD_OUT) if held else most
        slots = (
            rng.integers(self.count, size=draws) if draws < self.count else np.arange(self.count)
        )
        if held:
            slots = slots[held_out(slots)]
        tame = slots[~self.wild[slots]]
        rows: np.ndarray = self.rows.take(tame if len(tame) else slots, axis=0)
        return rows


def held_out(slots: np.ndarray, run: int = RUN) -> np.ndarray:
    """Which slots are kept from fits, to calibrate them.

    They come in runs, since a row's neighbours in time may be near copies of it, and in a pattern
    that fits no short period.
    """
    turns = (slots // run + 1) * _GOLDEN
    held: np.ndarray = turns - np.floor(turns) < HELD_OUT
    return held
