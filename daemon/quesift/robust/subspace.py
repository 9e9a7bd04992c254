"""The top eigenpairs of a covariance, by warm-started randomised subspace iteration."""

from typing import NamedTuple

import numpy as np

from quesift.robust.chebyshev import Map
from quesift.robust.covariance import SMALL, Covariance, as_rows
from quesift.robust.sketch import hadamard_sketch

# Spare columns speed convergence, and let in directions that a warm start lacks.
SPARE = 4
STEPS = 3
# A Gram matrix this small is decomposed faster than it is iterated on.
SOLVE_OUTRIGHT = 40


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
    n < d, a direction in which the rows do not vary may come back as a column of zeros.
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}")
    return leading(Covariance(as_rows(rows), weights, centre), k, rng, warm, steps)


def leading(
    covariance: Covariance,
    k: int,
    rng: np.random.Generator,
    warm: np.ndarray | None = None,
    steps: int = STEPS,
    columns: int | None = None,
) -> Eigenpairs:
    """`top_eigenpairs` of a covariance that is already set up, iterating on `columns` vectors."""
    root = covariance.root
    size = min(root.shape)
    k = min(k, size)
    columns = columns or k + SPARE
    solvable = size <= max(SOLVE_OUTRIGHT, columns * (steps + 1))
    by_rows = covariance.wide and (solvable or size <= SMALL)
    if solvable:
        values, basis = _descending(covariance.gram)
    else:
        start = hadamard_sketch(size if by_rows else covariance.width, columns, rng, root.dtype)
        if warm is not None:
            known = warm[:, : columns - SPARE]
            start[:, : known.shape[1]] = root @ known if by_rows else known
        values, basis = _iterate(
            covariance.gram.dot if by_rows else covariance.times, start, steps, k
        )
    values, basis = np.maximum(values[:k], 0), basis[:, :k]
    if by_rows:
        real = values > values[0] * 10 * np.finfo(root.dtype).eps
        basis = root.T @ (basis / np.sqrt(np.where(real, values, np.inf)))
    return Eigenpairs(values, basis)


def _iterate(times: Map, block: np.ndarray, steps: int, k: int) -> Eigenpairs:
    """Iterate on a block, and take the best directions in the span of all its iterates.

    Keeping them (a block Krylov space) costs no more products than keeping the last, and finds a
    direction that stands out by a share g in about 1/sqrt(g) steps instead of 1/g.
    """
    span = np.linalg.qr(block).Q
    images = [times(span)]
    for _ in range(steps):
        block = np.linalg.qr(images[-1] - span @ (span.T @ images[-1])).Q
        # Where the span already held all of an image, what is left is rounding, which may still
        # point into the span.
        block -= span @ (span.T @ block)
        lengths, rotation = _descending(block.T @ block)
        new = lengths > 0.25
        if not new.any():
            break
        block = block @ (rotation[:, new] / np.sqrt(lengths[new]))
        span = np.hstack([span, block])
        images.append(times(block))
    values, rotation = _descending(span.T @ np.hstack(images))
    return Eigenpairs(values[:k], span @ rotation[:, :k])


def _descending(matrix: np.ndarray) -> Eigenpairs:
    values, vectors = np.linalg.eigh(matrix)
    return Eigenpairs(values[::-1], np.ascontiguousarray(vectors[:, ::-1]))
