"""Quantum entropy (QUE) scores.

Dong, Hopkins and Li, "Quantum Entropy Scoring for Fast Robust Mean Estimation and Outlier
Detection", NeurIPS 2019. A row x scores (x - m)' U (x - m), with U = exp(aC) / tr exp(aC) and C the
covariance scaled to norm 1. The sharpness a moves the score from squared distance (a = 0) to the
top eigenvector alone.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, exp, log, sqrt

import numpy as np

from quesift.robust import chebyshev
from quesift.robust.covariance import Covariance, as_rows, noise_edge, squared_lengths
from quesift.robust.sketch import hadamard_sketch
from quesift.robust.subspace import Eigenpairs, leading

TOLERANCE = 1e-3
# With no more rows or columns than this, the sketch is full width and adds no noise.
FULL_WIDTH = 64
# Past that size, thin blocks of this many columns find the top directions and sketch the rest.
COLUMNS = 16
# Enough to find a direction that stands a tenth above thousands of others.
STEPS = 11
# A full-width fit needs only the top eigenvalue; a few more serve the next warm start.
FEW_DIRECTIONS = 4
# Subspace iteration finds eigenvalues from below, so the expansion reaches a little past them.
HEADROOM = 1.1


@dataclass(frozen=True, slots=True)
class Que:
    """A fitted scorer: U = identity_weight I + factor factor', of trace 1."""

    centre: np.ndarray
    """(d,)"""
    identity_weight: float
    factor: np.ndarray
    """(d, r)"""
    eigenvalues: np.ndarray
    """(k,) The covariance's top eigenvalues, unscaled, largest first."""
    basis: np.ndarray
    """(d, k) Their eigenvectors: the next fit's warm start."""

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The score of each of `rows` (n, d). Higher is odder."""
        centred = rows - self.centre
        scores = squared_lengths(centred @ self.factor)
        if self.identity_weight:
            scores += self.identity_weight * squared_lengths(centred)
        return scores


def default_sharpness(width: int) -> float:
    """The sharpness for rows in which no direction stands out much, and the default's upper end."""
    return max(4.0, 2.5 * log(width))


def enough_sharpness(width: int, closeness: float) -> int:
    """The sharpness at which the top direction outweighs all the ordinary ones together.

    `closeness`, below 1, is their variance over the top one's. Any sharper, and lesser directions
    that also stand out are lost. A whole number lets fits share a Chebyshev series.
    """
    return max(4, ceil(log(width) / (1 - closeness)))


def fit_que(
    rows: np.ndarray,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    centre: np.ndarray | None = None,
    sharpness: float | None = None,
    tolerance: float = TOLERANCE,
    warm: np.ndarray | None = None,
) -> Que:
    """Fit U to `rows` (n, d) by a Chebyshev expansion applied to a Hadamard sketch, in O(nd).

    `centre` defaults to the weighted mean. `sharpness` defaults to between log d and 2.5 log d, and
    at least 4: the less the top direction stands out, the sharper. The expansion of U's square root
    errs by at most `tolerance` times that root's norm. `warm` is the `basis` of an earlier fit.
    """
    covariance = Covariance(as_rows(rows), weights, centre)
    top = top_directions(covariance, rng, warm)
    return sketched_que(covariance, top, _sharpness(sharpness, covariance, top), tolerance, rng)


def exact_que(
    rows: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    centre: np.ndarray | None = None,
    sharpness: float | None = None,
) -> Que:
    """The definition, by a full eigendecomposition in O(nd^2 + d^3): the oracle for `fit_que`."""
    covariance = Covariance(as_rows(rows), weights, centre)
    values, vectors = np.linalg.eigh(covariance.root.T @ covariance.root)
    top = Eigenpairs(np.maximum(values[::-1], 0), vectors[:, ::-1])
    scaled = top.values / (top.values[0] or 1)
    factor = top.basis * np.exp(_sharpness(sharpness, covariance, top) * (scaled - 1) / 2)
    return _with_unit_trace(covariance, top, 0.0, factor)


def top_directions(
    covariance: Covariance, rng: np.random.Generator, warm: np.ndarray | None, steps: int = STEPS
) -> Eigenpairs:
    """The eigenpairs that `sketched_que` keeps exact: the best third of those searched."""
    if min(covariance.root.shape) <= FULL_WIDTH:
        return leading(covariance, FEW_DIRECTIONS, rng, warm, steps=2)
    return leading(covariance, COLUMNS * (steps + 1) // 3, rng, warm, steps, COLUMNS)


def sketched_que(
    covariance: Covariance,
    top: Eigenpairs,
    sharpness: float,
    tolerance: float,
    rng: np.random.Generator,
) -> Que:
    """`fit_que` for a caller that has already looked at the top directions."""
    if sharpness == 0 or top.values[0] < sqrt(np.finfo(top.values.dtype).tiny):
        return _with_unit_trace(covariance, top, 1.0, top.basis[:, :0])
    fit = _full_width if min(covariance.root.shape) <= FULL_WIDTH else _deflated
    return _with_unit_trace(covariance, top, *fit(covariance, top, sharpness, tolerance, rng))


def _full_width(
    covariance: Covariance,
    top: Eigenpairs,
    sharpness: float,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The recurrence on the Gram matrix of the shorter side.

    With few rows A, exp(aA'A) = I + A' g(AA') A, where g(x) = (exp(ax) - 1) / x.
    """
    gram, norm = covariance.gram, float(top.values[0])
    series = _root_series(sharpness, HEADROOM, tolerance, covariance.wide)
    sketch = hadamard_sketch(len(gram), FULL_WIDTH, rng, gram.dtype)
    factor = chebyshev.evaluate(series, gram.dot, HEADROOM * norm, sketch)
    if covariance.wide:
        return exp(-sharpness), covariance.root.T @ (factor / sqrt(norm))
    return 0.0, factor


def _deflated(
    covariance: Covariance,
    top: Eigenpairs,
    sharpness: float,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The top directions exactly, and a sketch of the rest, shrunk towards the identity."""
    values, basis = top
    norm = float(values[0])

    def outside(block: np.ndarray) -> np.ndarray:
        return np.asarray(block - basis @ (basis.T @ block))

    # Rounding the reach up lets fits share a series.
    reach = (int(32 * HEADROOM * values[-1] / norm) + 1) / 32
    rest = chebyshev.evaluate(
        _root_series(sharpness, reach, tolerance, False),
        lambda block: outside(covariance.times(block)),
        reach * norm,
        outside(hadamard_sketch(covariance.width, COLUMNS, rng, basis.dtype)),
    )
    trust, level = _shrinkage(covariance.root, basis, rest)
    exact = np.exp(sharpness * (values / norm - 1))
    identity_weight = min((1 - trust) * level, float(exact[-1]))
    return identity_weight, np.hstack(
        [basis * np.sqrt(exact - identity_weight), rest * sqrt(trust)]
    )


def _shrinkage(rows: np.ndarray, basis: np.ndarray, rest: np.ndarray) -> tuple[float, float]:
    """How far to trust the sketch `rest`, and the multiple of the identity that it comes near.

    A sketch of m columns gives a score s the variance 2 s^2 / m. Where the spectrum is flat, that
    noise is all it adds to squared distance, which can be had exactly. So it is trusted by the
    share of its departure from squared distance that noise does not explain.
    """
    sample = rows[:: max(1, len(rows) // 512)]
    plain = squared_lengths(sample - sample @ basis @ basis.T)
    ratios = squared_lengths(sample @ rest)[plain > 0] / plain[plain > 0].astype(float)
    if not len(ratios):
        return 1.0, 0.0
    level, spread = float(ratios.mean()), float(ratios.var())
    noise = 2 / (rest.shape[1] + 2) * (level**2 + spread)
    if len(rows) < rows.shape[1]:
        # These rows miss most directions, and the identity has to stand for those too.
        level = float(np.vdot(rest, rest)) / (rows.shape[1] - basis.shape[1])
    return 1 - noise / spread if spread > noise else 0.0, level


@lru_cache(maxsize=256)
def _root_series(sharpness: float, reach: float, tolerance: float, wide: bool) -> tuple[float, ...]:
    """The series of sqrt(exp(a(x - 1))) on [0, reach]; if `wide`, of sqrt(exp(-a) g(x))."""

    def root(unit: np.ndarray) -> np.ndarray:
        x = unit * reach
        plain: np.ndarray = np.exp(sharpness * (x - 1) / 2)
        return plain * np.sqrt(-np.expm1(-sharpness * x) / x) if wide else plain

    return chebyshev.expand(root, tolerance)


def _sharpness(sharpness: float | None, covariance: Covariance, top: Eigenpairs) -> float:
    if sharpness is None:
        count, width = covariance.root.shape
        ordinary = (
            float(np.vdot(covariance.root, covariance.root)) / width * noise_edge(count, width)
        )
        closeness = ordinary / (float(top.values[0]) or 1)
        most = default_sharpness(width)
        return min(most, enough_sharpness(width, closeness)) if closeness < 1 else most
    if not sharpness >= 0:
        raise ValueError(f"sharpness must be at least 0, got {sharpness}")
    return sharpness


def _with_unit_trace(
    covariance: Covariance, top: Eigenpairs, identity_weight: float, factor: np.ndarray
) -> Que:
    trace = identity_weight * covariance.width + float(np.vdot(factor, factor))
    return Que(covariance.centre, identity_weight / trace, factor / sqrt(trace), *top)
