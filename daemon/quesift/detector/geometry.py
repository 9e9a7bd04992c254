"""The distances of a point from the normal rows, before any is standardised."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.calibration import fence
from quesift.detector.focus import Focus
from quesift.detector.neighbours import Neighbours, squared_distances
from quesift.detector.space import Space, lowest
from quesift.detector.tiles import padded
from quesift.robust.covariance import squared_lengths

# The lines of `Geometry.measure`.
CORE, NEAREST, QUE, PLAIN, WHITENED, PEAK = range(6)
CORE_SHARE = 0.85
FRINGE = 192
SAMPLE = 1024
SHARPNESS = 6.0
REACH_SHARE = 0.95
# A gap narrower than this many spreads is no isolation, even between values that never vary.
RESOLUTION = 0.3


@dataclass(frozen=True, slots=True)
class Geometry:
    space: Space
    neighbours: Neighbours
    focus: Focus
    """QUE on the window, which leans the way its odd rows push together."""
    reach: float
    """The whitened squared length that few rows pass."""

    @classmethod
    def fit(
        cls,
        space: Space,
        points: np.ndarray,
        oddness: np.ndarray,
        wild: np.ndarray,
        rng: np.random.Generator,
        last: Self | None,
    ) -> Self:
        in_core = lowest(oddness, CORE_SHARE)
        core = points[rng.permutation(np.flatnonzero(in_core))[:256]]
        fringe = points[rng.permutation(np.flatnonzero(~in_core & ~wild))[:FRINGE]]
        space = space.widened(fringe, rng)
        whitening = space.whitening
        neighbours = Neighbours.fit(whitening.along(core), whitening.along(fringe), rng)
        sample = whitening.whiten(points[rng.permutation(len(points))[:SAMPLE]])
        lengths = squared_lengths(sample)
        reach = float(lengths[lowest(lengths, REACH_SHARE)].max()) + 1e-3
        focus = Focus.fit(sample, whitening, reach, SHARPNESS, rng, last.focus if last else None)
        return cls(space, neighbours, focus, reach)

    def measure(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For whole tiles, the squared distances (6, n) and the whitened coordinates."""
        squares = np.empty((6, len(points)), np.float32)
        squares[PLAIN] = plain = squared_lengths(points)
        along, outside = self.space.whitening.split(points, plain)
        squares[WHITENED] = whitened = squared_lengths(along) + outside
        squares[CORE], nearest = self.neighbours.distances(along, whitened)
        squares[NEAREST] = np.maximum(nearest, RESOLUTION**2)
        squares[QUE] = self.focus.scores(points, whitened)
        squares[PEAK] = _peaks(points) ** 2
        return squares, along


def _peaks(points: np.ndarray) -> np.ndarray:
    # numpy reduces a short last axis slowly.
    sizes = np.abs(points.T, order="C" if points.shape[1] < 64 else "K")
    peaks: np.ndarray = sizes.max(axis=0)
    return peaks


def find_wild(
    points: np.ndarray, held: np.ndarray, suspect: np.ndarray, mode_share: float, space: Space, rng: np.random.Generator
) -> np.ndarray:
    """Which points lie beyond the fitted tail and belong to no mode."""
    rare = space.scale.varied < 0.25
    if rare.any():
        # The usual yes of a rare yes/no feature is far out once whitened, and is normal.
        points = points * ~(rare & (np.abs(points) < 2))
    whitened = np.sqrt(space.whitening.lengths(padded(points)))[: len(points)]
    wild = np.zeros(len(points), bool)
    for distances in (whitened, np.maximum(_peaks(points), 2)):
        # Fitted rows look nearer than new ones, and the held-out rows are few.
        wild |= distances > max(fence(distances), fence(distances[held]))
    far = np.flatnonzero(wild & ~suspect)
    if len(far) >= mode_share * len(points):
        others = rng.permutation(far)[:FRINGE]
        radius = 4 * float(np.quantile(squared_lengths(points)[~wild], 0.9)) + 0.1
        between = squared_distances(points[far], points[others])
        # Close by the bulk's measure, and by their own distance from the bulk.
        close = between < np.minimum(radius, squared_lengths(points[others]) / 2)
        wild[far] = close.mean(axis=1) * len(far) < mode_share * len(points)
    return wild
