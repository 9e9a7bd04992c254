"""Functions of a symmetric matrix, applied by products with that matrix alone."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev

Map = Callable[[np.ndarray], np.ndarray]

MAX_DEGREE = 1024


def expand(function: Map, tolerance: float) -> tuple[float, ...]:
    """The shortest Chebyshev series within `tolerance` of a smooth `function` on [0, 1].

    No Chebyshev polynomial exceeds 1 there, so the dropped coefficients' sum bounds the error.
    """
    degree = 32
    while degree <= MAX_DEGREE:
        series = Chebyshev.interpolate(function, degree, domain=[0, 1]).coef
        dropped = np.cumsum(np.abs(series[::-1]))[::-1]
        needed = max(1, int(np.count_nonzero(dropped > tolerance)))
        # Interpolation folds higher terms into these, so trust it only when it ends with room.
        if needed <= degree // 2:
            return tuple(series[:needed].tolist())
        degree *= 2
    raise ValueError(f"no Chebyshev series of a useful degree reaches a tolerance of {tolerance}")


def evaluate(series: Sequence[float], times: Map, bound: float, block: np.ndarray) -> np.ndarray:
    """f(M / bound) block, where `series` expands f and `times` multiplies by M.

    M's eigenvalues must lie in [0, bound]. Each term after the first costs one product.
    """
    terms = np.empty((len(series), *block.shape), block.dtype)
    terms[0] = block
    for degree in range(1, len(series)):
        last, term = terms[degree - 1], terms[degree]
        np.multiply(times(last), 2 / bound, out=term)
        term -= last
        if degree > 1:
            term += term
            term -= terms[degree - 2]
    total: np.ndarray = np.array(series, block.dtype) @ terms.reshape(len(series), -1)
    return total.reshape(block.shape)
