"""The subsampled randomised Hadamard transform, as an explicit thin matrix."""

from math import sqrt

import numpy as np
from numpy.typing import DTypeLike


def hadamard_sketch(
    size: int, columns: int, rng: np.random.Generator, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """A matrix S of `size` rows and at most `columns` columns, with S S' = I on average.

    S holds randomly chosen columns of a Hadamard matrix, each row under a random sign. Entry
    (i, j) of that matrix is the parity of i & j, so the chosen columns are written down directly,
    which costs less than a fast transform. At full width S is orthogonal and cancels in S S', so
    the identity stands for it.
    """
    if columns >= size:
        return np.eye(size, dtype=dtype)
    order = 1 << (size - 1).bit_length()
    chosen = rng.choice(order, columns, replace=False)
    flips = rng.integers(2, size=(size, 1), dtype=np.uint8)
    parity = (np.bitwise_count(np.arange(size)[:, None] & chosen) + flips) & 1
    sketch: np.ndarray = (np.array([1, -1]) / sqrt(columns)).astype(dtype)[parity]
    return sketch
