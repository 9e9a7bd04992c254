"""The rows that models have read since their last snapshot.

A record changes kilobytes of its model, so it is cheaper to save the record. Models are
deterministic: a snapshot that reads its later rows again is the model as it was.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from quesift.state.snapshot import Part

MOST_BYTES = 64 << 20
"""Of rows that wait in memory. A backtest takes no checkpoint, so nothing else would free them."""


class Entry(NamedTuple):
    """m decoded rows, and their models."""

    slots: NDArray[np.intp]
    values: NDArray[np.float64]
    times: NDArray[np.int64] | None
    frozen: NDArray[np.bool_] | None

    def where(self, chosen: NDArray[Any]) -> Self:
        times, frozen = (None if each is None else each[chosen] for each in self[2:])
        return type(self)(self.slots[chosen], self.values[chosen], times, frozen)

    @classmethod
    def joined(cls, entries: Sequence["Entry"]) -> Self:
        times = [entry.times for entry in entries if entry.times is not None]
        frozen = np.concatenate(
            [np.zeros(len(e.slots), bool) if e.frozen is None else e.frozen for e in entries]
        )
        return cls(
            np.concatenate([entry.slots for entry in entries]),
            np.concatenate([entry.values for entry in entries]),
            np.concatenate(times) if times else None,
            frozen if frozen.any() else None,
        )

    @classmethod
    def from_part(cls, part: Part) -> Self:
        arrays = part.arrays
        slots, values = arrays["slots"].astype(np.intp), arrays["values"].astype(np.float64)
        return cls(slots, values, arrays.get("times"), arrays.get("frozen"))


class Journal:
    """Rows are numbered through the partition's life. A snapshot says with which it goes on."""

    def __init__(self, count: int = 0) -> None:
        self.count = count
        """The number of the next row."""
        self.stale: set[int] = set()
        """Models that need a snapshot at the next checkpoint. Their rows are not kept."""
        self.blank: dict[int, int] = {}
        """Models that started afresh since the last checkpoint, and at which row."""
        self._touched: set[int] = set()
        self._pending: list[Entry] = []
        self.nbytes = 0

    def note(self, entry: Entry, worth: float) -> None:
        """Rows are dropped for snapshots once they come to `worth` bytes for each model."""
        slots = entry.slots
        alone = len(slots) and slots[0] == slots[-1] and (slots == slots[0]).all()
        present = set(slots[: 1 if alone else None].tolist())
        self._touched |= (fresh := present - self.stale)
        if not fresh:
            return
        if len(fresh) < len(present):
            entry = entry.where(np.isin(slots, list(fresh)))
        self._pending.append(entry)
        self.count += len(entry.slots)
        self.nbytes += entry.values.nbytes + 2 * entry.slots.nbytes
        if self.nbytes > min(worth * len(self._touched), MOST_BYTES):
            self.give_up(())

    def give_up(self, others: Iterable[int]) -> None:
        """Drop the rows. Their models will have snapshots, and so will these others."""
        self.stale.update(self._touched, others)
        self._clear()

    def take(self) -> Part | None:
        """The rows since last asked, if there are any."""
        entries = self._pending
        self._clear()
        if not entries:
            return None
        slots, values, times, frozen = Entry.joined(entries)
        with np.errstate(over="ignore"):
            short = values.astype(np.float32)
        arrays: dict[str, NDArray[Any]] = {
            "slots": slots.astype(np.int32),
            "values": short if np.array_equal(short, values, equal_nan=True) else values,
        }
        if times is not None:
            arrays["times"] = times
        if frozen is not None:
            arrays["frozen"] = frozen
        return Part({"first": self.count - len(values)}, arrays)

    def _clear(self) -> None:
        self._pending, self._touched, self.nbytes = [], set(), 0
