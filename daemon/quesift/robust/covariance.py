"""A weighted covariance that is multiplied by, rather than built."""

from functools import cached_property
from math import sqrt

import numpy as np

# Up to this size a Gram matrix costs less than a few products with the rows.
SMALL = 256
# A slab of this many values stays in the processor's cache, but fewer rows than this waste calls.
SLAB_VALUES, SLAB_ROWS = 32_768, 32


class Covariance:
    """C = root' root, where `root` (n, d) holds the centred rows scaled by their weights' roots."""

    def __init__(
        self,
        rows: np.ndarray,
        weights: np.ndarray | None = None,
        centre: np.ndarray | None = None,
    ) -> None:
        self.count: int = rows.shape[0]
        self.width: int = rows.shape[1]
        if weights is None:
            shares = np.full(self.count, 1 / self.count, rows.dtype)
        else:
            if not (weights.min() >= 0 and weights.any()):
                raise ValueError("weights must not be negative or all zero")
            shares = (weights / weights.sum()).astype(rows.dtype)
        self.centre: np.ndarray = shares @ rows if centre is None else centre.astype(rows.dtype)
        self.root: np.ndarray = rows - self.centre
        self.root *= sqrt(1 / self.count) if weights is None else np.sqrt(shares)[:, None]

    @property
    def wide(self) -> bool:
        """Whether there are more columns than rows."""
        return self.width > self.count

    @cached_property
    def gram(self) -> np.ndarray:
        """C itself or, when `wide`, the smaller root root', which has the same eigenvalues."""
        short = self.root if self.wide else self.root.T
        return np.asarray(short @ short.T)

    def times(self, block: np.ndarray) -> np.ndarray:
        """C block, for a block of shape (d, m)."""
        if self.width <= SMALL and not self.wide:
            return np.asarray(self.gram @ block)
        block = np.ascontiguousarray(block)
        total = np.zeros(block.shape[::-1], block.dtype)
        step = max(SLAB_ROWS, SLAB_VALUES // self.width)
        for start in range(0, self.count, step):
            slab = self.root[start : start + step]
            total += (slab @ block).T @ slab
        return total.T


def as_rows(rows: np.ndarray) -> np.ndarray:
    """The rows as a finite, non-empty matrix: float32 stays, anything else becomes float64."""
    rows = np.asarray(rows)
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"expected rows of shape (n, d) with n, d >= 1, got shape {rows.shape}")
    if rows.dtype != np.float32:
        rows = rows.astype(np.float64, copy=False)
    if not np.isfinite(np.vdot(rows, rows)):
        raise ValueError(f"the rows must be finite, and small enough to square in {rows.dtype}")
    return rows


def noise_edge(count: float, width: int) -> float:
    """The top eigenvalue that sampling alone gives `count` rows of unit covariance.

    This is the upper edge of the Marchenko-Pastur law.
    """
    return (1 + sqrt(width / count)) ** 2


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    """The squared Euclidean length of each row."""
    lengths: np.ndarray = np.einsum("ij,ij->i", rows, rows)
    return lengths
