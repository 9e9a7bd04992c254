"""Which rows of the window are outliers, rather than the tail or a small mode of normal traffic."""

import numpy as np

from quesift.detector.geometry import peaks
from quesift.detector.neighbours import squared_distances
from quesift.detector.space import Space
from quesift.detector.tiles import spans
from quesift.robust.covariance import squared_lengths

# The fence stands this many e-folds along the fitted tail, and never nearer than this.
FOLDS = 11
NEAREST_FENCE = 5.0
SAMPLE = 192
# A pile is between these shares of the rows, and this many times as far out as the rows below it.
PILE, GAP = (0.02, 0.1), 1.3
# Its rows have a value this far out, about 15 spreads before softening. Nearer ones may be counts.
PILE_PEAK = 8.0


def find_wild(
    points: np.ndarray,
    held: np.ndarray,
    suspect: np.ndarray,
    mode_share: float,
    founders: int,
    space: Space,
    rng: np.random.Generator,
) -> np.ndarray:
    """Points beyond the fence, unless `mode_share` of all lie close together there.

    `suspect` points were wild on arrival or at the last fit. They stay so while they lie beyond
    nearly all others, and make a mode by piling up only round one of the first `founders` points:
    a mode that the warm-up had may have been missed by chance. An older window has no founders.
    """
    rare = space.scale.varied < 0.25
    if rare.any():
        # The usual yes of a rare yes/no feature is far out once whitened, and is normal.
        points = points * ~(rare & (np.abs(points) < 2))
    measured = [(np.sqrt(space.whitening.lengths(part)), peaks(part)) for part in spans(points)]
    whitened, highest = np.hstack(measured)[:, : len(points)]
    wild = np.zeros(len(points), bool)
    for distances in (whitened, highest):
        # Fitted rows look nearer than new ones, and the held-out rows are few.
        wild |= distances > max(_fence(distances), _fence(distances[held]), NEAREST_FENCE)
        wild |= (distances > _gap(distances)) & (highest > PILE_PEAK)
        if suspect.any() and not suspect.all():
            wild |= suspect & (distances > max(np.quantile(distances[~suspect], 0.99), 2))
    far = np.flatnonzero(wild)
    # In an older window, rows that are not suspect have been a mode before.
    enough = mode_share * len(points) / (1 if founders else 3)
    if len(far) < enough:
        return wild
    lengths = squared_lengths(points)
    # Close by the bulk's measure, and by their own distance from the bulk.
    radii = np.minimum(4 * np.quantile(lengths[~wild], 0.9) + 0.1, lengths / 2)
    early = far[far < founders][:SAMPLE]
    founded = (squared_distances(points[far], points[early]) < radii[early]).any(axis=1)
    voters = far[founded | (far < founders) | ~suspect[far]]
    if len(voters) >= enough:
        sample = rng.permutation(voters)[:SAMPLE]
        close = squared_distances(points[far], points[sample]) < radii[sample]
        wild[far] = close.mean(axis=1) * len(voters) < enough
    return wild


def _gap(distances: np.ndarray) -> float:
    """The near side of a gap with a pile of rows beyond it. A heavy tail's fence may miss it."""
    ordered = np.sort(distances)[::-1]
    piles = np.arange(max(8, int(PILE[0] * len(ordered))), int(PILE[1] * len(ordered)))
    edges, below = ordered[piles - 1], ordered[piles + piles // 8]
    # A tail thins out, so an eighth as many rows below never span more than half of those above.
    apart = (edges - below > ordered[piles // 2] - edges) & (edges > GAP * below)
    return float(ordered[piles[apart][-1]]) if apart.any() else np.inf


def _fence(distances: np.ndarray) -> float:
    """Where an exponential fit to the tail leaves no rows, found by working up from the bulk."""
    ordered = np.sort(distances).astype(float)
    inside = max(2, int(0.8 * len(ordered)))
    while True:
        tail = ordered[inside - max(2, inside // 10) : inside]
        edge = tail[0] + FOLDS * (tail.mean() - tail[0]) + 0.05 * ordered[inside // 2]
        reached = int(np.searchsorted(ordered, edge, side="right"))
        if reached <= inside:
            return float(max(edge, tail[-1]))
        inside = reached
