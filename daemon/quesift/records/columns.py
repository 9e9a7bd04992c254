"""A batch by columns, and columns as numbers. Records of every format come through here."""

import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from quesift.records.record import Record, element, join, split_index
from quesift.records.rejection import Reason, Rejected, Rejection, quoted
from quesift.records.values import is_missing, not_a_number, number, unpacked

Cells = list[Any] | NDArray[Any]
"""One value for each record: JSON values in a list, or a typed column of a Table."""

T = TypeVar("T")
_NUMERALS = re.compile(r"[-+.0-9eE]*")


@dataclass(slots=True)
class Columns:
    """n records. Those that were read in bulk are in `named`; the others override them."""

    n: int
    named: dict[str, Cells] = field(default_factory=dict)
    """By full path. None of the cells is a branch."""
    scopes: tuple[str, ...] = ("",)
    records: dict[int, Record] = field(default_factory=dict)
    skipped: list[int] = field(default_factory=list)
    rejections: dict[int, Rejection] = field(default_factory=dict)
    blocks: list[tuple[dict[Any, int], NDArray[np.float64]]] = field(default_factory=list)
    """Some of `named` again, where they lie side by side: each one's column, and the rows."""

    def cells(self, path: str, blank: object = None) -> Cells:
        """What `Record.get` would give for each record, and `blank` where there is no record."""
        found = [cells for scope in self.scopes for cells in self._find(scope + path)]
        if len(found) > 1:
            rows = zip(*map(listed, found), strict=True)
            found = [[next((v for v in row if v is not None), None) for row in rows]]
        cells = found[0] if found else [None] * self.n
        if self.records or self.skipped or self.rejections:
            cells = [*listed(cells)]
            for i in (*self.skipped, *self.rejections):
                cells[i] = blank
            for i, record in self.records.items():
                cells[i] = record.get(path)
        return cells

    def numbers(self, paths: Sequence[str]) -> NDArray[np.float64] | None:
        """(n, len(paths)) Their `cells` at one stroke, if all were read in bulk as floats."""
        if not paths or self.records or self.skipped or self.rejections:
            return None
        paths = list(map(self.scopes[0].__add__, paths))
        for places, rows in self.blocks:
            with suppress(KeyError):
                return rows.take(list(map(places.__getitem__, paths)), axis=1)
        found: list[Any] = list(map(self.named.get, paths))
        if all(
            type(each) is np.ndarray and each.ndim == 1 and each.dtype == float for each in found
        ):
            return np.array(found).T.copy()
        return None

    def _find(self, path: str) -> Iterator[Cells]:
        if path in self.named:
            yield self.named[path]
        parent, index = split_index(path)
        if index is not None and parent in self.named:
            arrays = self.named[parent]
            if isinstance(arrays, np.ndarray) and arrays.ndim == 2 and index < arrays.shape[1]:
                yield arrays[:, index]
            else:
                yield [element(array, index) for array in listed(arrays)]


def listed(cells: Cells) -> list[Any]:
    """The cells as JSON values."""
    if isinstance(cells, list):
        return cells
    if cells.dtype.kind == "M":
        texts = np.datetime_as_string(cells, timezone="UTC").tolist()
        return [None if text == "NaT" else text for text in texts]
    return list(cells.tolist())


def concatenated(pieces: Sequence[Cells]) -> Cells:
    if all(map(isinstance, pieces, repeat(np.ndarray))):
        return np.concatenate(pieces)
    return list(chain.from_iterable(map(listed, pieces)))


def each(function: Callable[[Any], T], cells: Cells) -> list[T]:
    """Maps a function over cells that mostly repeat, calling it once for each distinct one."""
    values = listed(cells)
    kinds = set(map(type, values)) - {str, type(None)}
    # Arrays cannot be hashed, and 1, 1.0 and True would be taken for one another.
    if len(kinds) > 1 or kinds & {list, dict}:
        return list(map(function, values))
    return list(map({value: function(value) for value in set(values)}.__getitem__, values))


def floats(cells: Cells) -> NDArray[np.float64] | None:
    """The cells if all are plain numbers, else None."""
    if isinstance(cells, np.ndarray):
        plain = cells.ndim == 1 and cells.dtype.kind in "fiub"
        return cells.astype(np.float64, copy=False) if plain else None
    try:
        return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
    except struct.error:
        return None


def numbers_in(cells: Cells) -> NDArray[np.float64]:
    """NaN for whatever is no number."""
    values = floats(cells)
    return np.array(each(number, cells), np.float64) if values is None else values


class Source(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """A field that holds one number, or a vector of them."""

    path: str
    length: int | None = None
    """None for one number."""
    unused: tuple[int, ...] = ()
    """Places in the vector that are no features."""

    @cached_property
    def _used(self) -> list[int]:
        return sorted(set(range(self.length or 0)) - set(self.unused))

    @cached_property
    def names(self) -> list[str]:
        if self.length is None:
            return [self.path or "0"]
        return [join(self.path, place) for place in self._used]

    def read(self, columns: Columns, faults: dict[int, Rejection]) -> NDArray[np.float64]:
        """(n, len(names)) numbers. A record's first fault is added to `faults`."""
        if self.length is None:
            cells = columns.cells(self.path, math.nan)
            values = floats(cells)
            if values is None:
                cells = [math.nan if cell is None else cell for cell in listed(cells)]
                values = floats(cells)
            if values is None:
                values = np.array(self._numbers(listed(cells), faults))
            return values[:, None]
        cells = columns.cells(self.path, [math.nan] * self.length)
        if isinstance(cells, np.ndarray) and cells.shape[1:] == (self.length,):
            return cells[:, self._used] if self.unused else cells
        return self._vectors(listed(cells), self.length, faults)

    def _numbers(self, cells: list[Any], faults: dict[int, Rejection]) -> list[float | None]:
        with suppress(TypeError, ValueError):
            # Of text made of these characters, `float` takes just what `number` takes.
            if _NUMERALS.fullmatch("".join(cells)):
                return list(map(float, cells))
        values = [cell if type(cell) is float else number(cell) for cell in cells]
        for i in [i for i, value in enumerate(values) if value is None]:
            faults.setdefault(i, not_a_number(self.path, cells[i]).rejection)
            values[i] = math.nan
        return values

    def _vectors(
        self, cells: list[Any], length: int, faults: dict[int, Rejection]
    ) -> NDArray[np.float64]:
        pack = struct.Struct(f"{length}d").pack
        rows = []
        for i, cell in enumerate(cells):
            try:
                try:
                    rows.append(pack(*cell) if type(cell) is list else self._vector(cell, length))
                except struct.error:
                    rows.append(self._vector(cell, length))
            except Rejected as fault:
                faults.setdefault(i, fault.rejection)
                rows.append(bytes(8 * length))
        vectors = np.frombuffer(b"".join(rows)).reshape(len(cells), length)
        return vectors[:, self._used] if self.unused else vectors

    def _vector(self, cell: object, length: int) -> bytes:
        """Anything but a full list of plain numbers."""
        vector = np.full(length, np.nan)
        packed = unpacked(cell) if type(cell) is str else None
        if packed is not None and len(packed) == length:
            with np.errstate(invalid="ignore"):
                vector[:] = packed
        elif type(cell) is list and len(cell) == length:
            for place in self._used:
                value = number(cell[place])
                if value is None:
                    raise not_a_number(join(self.path, place), cell[place])
                vector[place] = value
        elif cell != [] and not is_missing(cell):
            raise wrong_length(self.path, cell if packed is None else packed, length)
        return vector.tobytes()


def wrong_length(path: str, value: object, length: int) -> Rejected:
    """The rejection of anything but a vector of this length."""
    if isinstance(value, list | np.ndarray):
        problem = f"has {len(value)} values, not {length}"
    else:
        problem = f"is not a vector of {length} values"
    return Rejected(Reason.WRONG_LENGTH, f"{quoted(path)} {problem}")
