"""Which features make a row odd, and what was expected of them."""

import numpy as np

from quesift.detector.geometry import Geometry
from quesift.robust.covariance import squared_lengths

# A value this many spreads out is no guide to what the others should be.
UNTRUSTED = 3.5
# Squared surprises below the first are chance, and none above the second is no explanation.
CHANCE, TELLING = 2.0, 6.0


def explain(
    points: np.ndarray,
    along: np.ndarray,
    missing: np.ndarray | None,
    wanted: np.ndarray,
    geometry: Geometry,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For whole tiles of points, the shares of the blame, its total, and the expected point.

    A feature is expected at its mean given the others. Where that shows nothing, as for a row
    between two modes, the nearest centre is what was expected, which is worked out only for
    tiles with such a row among the `wanted`. `along` holds their whitened coordinates.
    """
    space, whitening = geometry.space, geometry.space.whitening
    precision = whitening.precision_diagonal()
    trusted = points / space.weights
    trusted *= np.abs(trusted) < UNTRUSTED
    expected = (trusted - whitening.precision_times(trusted) / precision) * space.weights
    surprise = (points - expected) ** 2 * precision
    vague = wanted & (squared_lengths(surprise) < TELLING**2)
    if vague.any():
        nearest = geometry.nearest(along)
        gaps = (points - nearest) ** 2 * precision
        apart = vague & (squared_lengths(gaps) > 0.1 * squared_lengths(surprise) + 0.001)
        expected[apart], surprise[apart] = nearest[apart], gaps[apart]
    blame = np.maximum(surprise - CHANCE, surprise / 100 + 1e-12)
    if missing is not None:
        blame *= ~missing | missing.all(axis=1, keepdims=True)
    total = np.einsum("ij->i", blame)
    return blame / total[:, None], total, expected
