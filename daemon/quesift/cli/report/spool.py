"""Keeps the scored records on disk, since what to chart is known only when the replay is over."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Piece:
    """n scored records with f features."""

    codes: NDArray[np.int64]
    """(n,) Entities and times, as the Census gives them."""
    times: NDArray[np.int64]
    score: Floats
    anomaly: NDArray[np.bool_]
    labelled: NDArray[np.bool_]
    regime: NDArray[np.int64]
    names: tuple[str, ...]
    value: Floats
    """(n, f) NaN where it is missing."""
    is_rate: NDArray[np.bool_]
    """(n, f)"""
    bands: NDArray[np.float32]
    """(3, n, f) Expected, low and high, less the value: single precision is enough for that."""

    @staticmethod
    def packed(value: Floats, *bands: Floats) -> NDArray[np.float32]:
        origin, packed = np.nan_to_num(value), np.empty((len(bands), *value.shape), np.float32)
        with np.errstate(over="ignore"):
            for index, band in enumerate(bands):
                packed[index] = band - origin
        return packed

    def series(self, rows: NDArray[np.intp], feature: int) -> Floats:
        """(4, rows) Value, expected, low and high."""
        value = self.value[rows, feature]
        return np.vstack([value, np.nan_to_num(value) + self.bands[:, rows, feature]])


class Spool:
    """`file` must be one that nothing else can write, such as a TemporaryFile."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._pieces = 0

    def add(self, piece: Piece) -> None:
        pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
        self._pieces += 1

    def __iter__(self) -> Iterator[Piece]:
        self._file.seek(0)
        for _ in range(self._pieces):
            yield pickle.load(self._file)
