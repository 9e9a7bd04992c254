"""The sliding window: a ring of the rows that the reference is fitted on."""

from dataclasses import dataclass

import numpy as np

HELD_OUT = 0.3
RUN = 16
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(slots=True)
class Window:
    rows: np.ndarray
    wild: np.ndarray
    """Rows too far out to stand for normal traffic."""
    count: int = 0
    head: int = 0
    """The next slot to write."""
    fresh: int = 0
    """Rows added since the last refit."""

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

    def resized(self, limit: int) -> "Window":
        """The window under another limit. If it must shrink, the newest rows stay."""
        if len(self.rows) <= limit and self.head == self.count % limit:
            return self
        if self.count == limit:
            return self
        slots = self.oldest_first()[-limit:]
        return Window(self.rows[slots], self.wild[slots], len(slots), len(slots) % limit, self.fresh)

    def sample(self, most: int, rng: np.random.Generator, *, held: bool = False) -> np.ndarray:
        """Normal rows at random; if `held`, only rows that no fit has used."""
        slots = np.flatnonzero(~self.wild[: self.count])
        if held:
            slots = slots[held_out(slots)]
        if len(slots) > most or not len(slots):
            slots = slots[rng.integers(len(slots), size=most)] if len(slots) else np.arange(1)
        rows: np.ndarray = self.rows[slots]
        return rows


def held_out(slots: np.ndarray) -> np.ndarray:
    """Which slots are kept from fits, to calibrate them.

    They come in runs, since a row's neighbours in time may be near copies of it, and in a pattern
    that fits no short period.
    """
    held: np.ndarray = (slots // RUN + 1) * _GOLDEN % 1 < HELD_OUT
    return held
