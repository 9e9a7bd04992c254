"""Records as they come from a source: a Batch of messages, or a Table of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from quesift.records.rejection import Rejection

Headers = Sequence[tuple[str, bytes | None]]


def _no_headers(index: int) -> Headers:
    return ()


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive messages of one partition, as parallel lists."""

    topic: str
    partition: int
    offsets: Sequence[int]
    timestamps: Sequence[int] | None
    """Milliseconds since 1970, or None when the source has no times."""
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Callable[[int], Headers] = _no_headers
    """Gives the headers of the record at an index. Few records need them, so they come lazily."""

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Batch":
        indexes, headers = range(len(self))[part], self.headers
        return Batch(
            self.topic,
            self.partition,
            self.offsets[part],
            None if self.timestamps is None else self.timestamps[part],
            self.keys[part],
            self.values[part],
            lambda index: headers(indexes[index]),
        )


def concatenated(*parts: Batch) -> Batch:
    headers = [part.headers(index) for part in parts for index in range(len(part))]
    return Batch(
        parts[0].topic,
        parts[0].partition,
        [offset for part in parts for offset in part.offsets],
        [stamp for part in parts for stamp in part.timestamps or ()] or None,
        [key for part in parts for key in part.keys],
        [value for part in parts for value in part.values],
        headers.__getitem__,
    )


@dataclass(frozen=True, slots=True)
class Table:
    """Consecutive rows of a columnar file. A row means what the same record in JSON means."""

    topic: str
    partition: int
    offsets: Sequence[int]
    columns: dict[str, NDArray[Any]]
    """By dotted path, in any order. A column's type may change from one table to the next.

    - Numbers: a float, integer or bool array. NaN is missing.
    - Vectors: a 2-D float array. The name "" is kept for a record that is one bare vector.
    - Times: a datetime64 array, in UTC.
    - Anything else: an object array of JSON values, None being missing. Text is read as it is in
      JSON, so "12.5" is a number and a stray word rejects only its own row.
    """
    rejections: dict[int, Rejection] = field(default_factory=dict)
    """Rows that the reader could not read, by index. Their cells are there, and are ignored."""

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Table":
        indexes = range(len(self))[part]
        return replace(
            self,
            offsets=self.offsets[part],
            columns={name: column[part] for name, column in self.columns.items()},
            rejections={indexes.index(i): r for i, r in self.rejections.items() if i in indexes},
        )
