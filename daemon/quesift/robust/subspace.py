"""The top eigenpairs of a covariance, by warm-started randomised subspace iteration."""

from typing import NamedTuple

import numpy as np

from quesift.robust.chebyshev import Map
from quesift.robust.covariance import SMALL, Covariance
from quesift.robust.sketch import hadamard_sketch

# Spare columns speed convergence, and let in directions that a warm start lacks.
SPARE = 4
STEPS = 4


class Eigenpairs(NamedTuple):
    """Eigenvalues (k,), largest first, and their unit eigenvectors as the columns of (d, k)."""

    values: np.ndarray
    basis: np.ndarray


def top_eigenpairs(
    rows: np.ndarray,
    k: int,
    rng: np.random.Generator,
    warm: np.ndarray | None = None,
    *,
    weights: np.ndarray | None = None,
    centre: np.ndarray | None = None,
    steps: int = STEPS,
) -> Eigenpairs:
    """The top min(k, n, d) eigenpairs of the covariance of `rows` (n, d).

    `warm` (d, any) is an earlier basis to start from. Each of the `steps` costs one product with
    the covariance. The values are never too high, and are low where the spectrum has no gap. With
    n < d, a direction in which the rows do not vary comes back as a column of zeros.
    """
    return leading(Covariance(rows, weights, centre), k, rng, warm, steps)


def leading(
    covariance: Covariance,
    k: int,
    rng: np.random.Generator,
    warm: np.ndarray | None = None,
    steps: int = STEPS,
) -> Eigenpairs:
    """`top_eigenpairs` of a covariance that is already set up."""
    root = covariance.root
    size = min(root.shape)
    k = min(k, size)
    by_rows = covariance.wide and size <= max(SMALL, 2 * (k + SPARE))
    if size <= 2 * (k + SPARE) and (by_rows or not covariance.wide):
        values, basis = _descending(covariance.gram)
    else:
        start = hadamard_sketch(size if by_rows else covariance.width, k + SPARE, rng, root.dtype)
        if warm is not None:
            known = root @ warm[:, :k] if by_rows else warm[:, :k]
            start[:, : known.shape[1]] = known
        values, basis = _iterate(covariance.gram.dot if by_rows else covariance.times, start, steps)
    values, basis = np.maximum(values[:k], 0), basis[:, :k]
    if by_rows:
        real = values > values[0] * 10 * np.finfo(root.dtype).eps
        basis = root.T @ (basis / np.sqrt(np.where(real, values, np.inf)))
    return Eigenpairs(values, basis)


def _iterate(times: Map, block: np.ndarray, steps: int) -> Eigenpairs:
    for _ in range(steps):
        block = np.linalg.qr(times(block)).Q
    values, rotation = _descending(block.T @ times(block))
    return Eigenpairs(values, block @ rotation)


def _descending(matrix: np.ndarray) -> Eigenpairs:
    if not np.isfinite(matrix.trace()):
        raise ValueError("the rows must be finite, and small enough to square")
    values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], np.ascontiguousarray(vectors[:, ::-1]))
