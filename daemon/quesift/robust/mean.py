"""The QUE filter: a mean that a minority of the rows cannot drag far, whatever the dimension."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from quesift.robust.covariance import Covariance, as_rows, noise_edge, squared_lengths
from quesift.robust.que import TOLERANCE, Que, enough_sharpness, sketched_que, top_directions

# The top eigenvalue of a clean sample wanders about the noise edge by less than this factor.
SLACK = 1.1
# Fewer than a lone fit takes: each round starts from the last, and ignores what is within SLACK.
STEPS = 5


@dataclass(frozen=True, slots=True)
class Filtered:
    """What the QUE filter kept."""

    weights: np.ndarray
    """(n,) 1 for a row that was kept, 0 for one that was dropped."""
    mean: np.ndarray
    """(d,) The mean of the kept rows."""
    rounds: int
    """How often rows were scored and dropped; 0 when they were clean from the start."""
    basis: np.ndarray
    """(d, k) The top directions of the kept rows: the next call's warm start."""
    eigenvalues: np.ndarray
    """(k,) The variances along them."""


def que_filter(
    rows: np.ndarray,
    rng: np.random.Generator,
    *,
    contamination: float,
    variance: float = 1.0,
    max_rounds: int = 8,
    warm: np.ndarray | None = None,
) -> Filtered:
    """Drop the top QUE scorers of `rows` (n, d) until no direction varies more than it should.

    At most a share `contamination` of the rows is bad, and the others' covariance is at most
    `variance` times the identity. The mean is then within O(sqrt(contamination variance)) of
    theirs. A round drops at most that share of the rows, and all rounds at most twice as much.
    """
    if not 0 <= contamination < 0.5:
        raise ValueError(f"contamination must be in [0, 0.5), got {contamination}")
    if not variance > 0:
        raise ValueError(f"variance must be above 0, got {variance}")
    rows = as_rows(rows)
    count, width = rows.shape
    kept, live = np.arange(count), rows
    rounds = 0
    while True:
        covariance = Covariance(live)
        top = top_directions(covariance, rng, warm, STEPS)
        warm = top.basis
        bound = variance * noise_edge(len(kept), width)
        budget = int(2 * contamination * count) - (count - len(kept))
        if top.values[0] <= SLACK * bound or rounds == max_rounds or budget == 0:
            break
        closeness = bound / float(top.values[0])
        que = sketched_que(covariance, top, enough_sharpness(width, closeness), TOLERANCE, rng)
        # Clean rows reach the noise edge only in directions that their own noise chose. The
        # further the top direction stands out, the less of U those are.
        typical = variance * noise_edge(len(kept), 2)
        target = typical + closeness * (bound - typical)
        most = min(budget, ceil(contamination * count))
        kept = kept[_survivors(covariance, que, target, most)]
        live = rows[kept]
        rounds += 1
    weights = np.zeros(count, rows.dtype)
    weights[kept] = 1
    return Filtered(weights, covariance.centre, rounds, top.basis, top.values)


def _survivors(covariance: Covariance, que: Que, target: float, most: int) -> np.ndarray:
    """The rows left when the fewest top scorers go, so that the rest vary by `target` under U.

    The rest are measured about their own mean. About the present one, which the bad rows have
    dragged away, clean rows would look bad too.
    """
    count = covariance.count
    along = covariance.root @ que.factor
    scores = squared_lengths(along) + que.identity_weight * squared_lengths(covariance.root)
    order = np.argsort(scores)
    fewest = count - most
    sizes = np.arange(fewest, count)
    sums = np.cumsum(along[order[fewest - 1 : -1]], axis=0, dtype=float)
    sums += along[order[: fewest - 1]].sum(axis=0, dtype=float)
    totals = np.cumsum(scores[order], dtype=float)[fewest - 1 : -1]
    variances = count * (totals - squared_lengths(sums) / sizes) / sizes
    calm = np.flatnonzero(variances <= target)
    return np.sort(order[: sizes[calm[-1]] if len(calm) else fewest])
