"""Rows are scored in tiles that sit at fixed places in the stream.

A BLAS product may round a row differently when the matrix around it changes shape. Every product
on the scoring path therefore has the same shape, with each row in the same place, however the
input was batched. That makes results equal to the last bit.
"""

from collections.abc import Iterator

import numpy as np

TILE = 32
# The most rows, and values, worked on in one go: more would leave the processor's cache.
SPAN_ROWS, SPAN_VALUES = 2048, 131_072


def product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """rows @ matrix for whole tiles of rows, one tile at a time."""
    tiles: np.ndarray = rows.reshape(-1, TILE, rows.shape[1]) @ matrix
    return tiles.reshape(len(rows), matrix.shape[1])


def padded(rows: np.ndarray) -> np.ndarray:
    """The rows, then copies of the last up to the end of a tile."""
    short = -len(rows) % TILE
    return np.concatenate([rows, rows[-1:].repeat(short, axis=0)]) if short else rows


def tiles_with(wanted: np.ndarray) -> np.ndarray:
    """The indices of the rows of every tile that has a `wanted` row or value."""
    return np.flatnonzero(wanted.reshape(len(wanted) // TILE, -1).any(axis=1).repeat(TILE))


def span(width: int) -> int:
    return whole(min(SPAN_ROWS, SPAN_VALUES / width))


def spans(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Any number of rows, a span at a time, the last one padded."""
    step = span(rows.shape[1])
    return (padded(rows[start : start + step]) for start in range(0, len(rows), step))


def whole(count: float) -> int:
    """`count` rounded down to whole tiles, and at least one."""
    return max(1, int(count) // TILE) * TILE
