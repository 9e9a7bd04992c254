"""The distances of a point from the normal rows, before any is standardised."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from quesift.detector.focus import Focus
from quesift.detector.neighbours import Neighbours
from quesift.detector.space import Space, lowest
from quesift.detector.tiles import product, tiles_with
from quesift.robust.covariance import squared_lengths

# The lines of `Measures`.
CORE, PLAIN_CORE, NEAREST, QUE, PUSH, PEAK = range(6)
# The least odd rows are the core. The rest are the fringe, of which this many may become centres.
CORE_SHARE = 0.93
FRINGE = 192
QUE_SAMPLE = 512
# QUE's parameter on the window, and the share of rows that it takes at their full length.
SHARPNESS = 6.0
REACH_SHARE = 0.95
# A gap narrower than this many spreads is no isolation, even between values that never vary.
RESOLUTION = 0.3


class Measures(NamedTuple):
    lines: np.ndarray
    """(6, n) Distances to the core, whitened and plain, and to the nearest centre; the root of
    the QUE score; the way along `push`; and the largest coordinate."""
    que: np.ndarray
    whitened: np.ndarray
    """Squared lengths."""
    along: np.ndarray
    """Whitened coordinates."""


@dataclass(frozen=True, slots=True)
class Geometry:
    space: Space
    neighbours: Neighbours
    focus: Focus
    """QUE on the window, which leans the way its odd rows push together."""
    push: np.ndarray
    """(d, 1) The mean direction of those rows. QUE cannot tell it from its opposite."""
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
        """From points in random order, with the oddness that `Space.fit` gave them."""
        in_core = lowest(oddness, CORE_SHARE)
        core = points[np.flatnonzero(in_core)[:300]]
        fringe = points[np.flatnonzero(~in_core & ~wild)[:FRINGE]]
        space = space.widened(fringe, rng)
        whitening = space.whitening
        neighbours = Neighbours.fit(
            whitening.along(core), whitening.along(fringe), whitening.variances, rng
        )
        sample = whitening.whiten(points[:QUE_SAMPLE])
        lengths = squared_lengths(sample)
        reach = float(lengths[lowest(lengths, REACH_SHARE)].max()) + 1e-3
        focus = Focus.fit(sample, whitening, reach, SHARPNESS, rng, last.focus if last else None)
        odd = whitening.whiten(points[np.flatnonzero(~in_core)[:256]])
        odd /= np.sqrt(squared_lengths(odd) + 1e-6)[:, None]
        push = whitening.whiten(odd.sum(axis=0) / max(len(odd), 1))
        return cls(space, neighbours, focus, push[:, None], reach)

    def nearest(self, along: np.ndarray) -> np.ndarray:
        """For whole tiles of whitened coordinates, the nearest centres, as points."""
        whitening = self.space.whitening
        centres = self.neighbours.nearest(along) * np.sqrt(whitening.variances)
        return product(centres, whitening.basis.T)

    def measure(self, points: np.ndarray, missing: np.ndarray | None) -> Measures:
        """For whole tiles of points, and which of their values are imputed."""
        along, whitened, (core, plain_core, nearest) = self._distances(points)
        if missing is not None:
            # A mean may lie between modes, as a category's does, and that is no isolation.
            rows = tiles_with(missing)
            snapped = np.where(missing[rows], self.nearest(along[rows]), points[rows])
            _, _, distances = self._distances(snapped)
            nearest[rows] = np.minimum(nearest[rows], distances[NEAREST])
        que = self.focus.scores(points, whitened)
        push = product(points, self.push)[:, 0]
        lines = core, plain_core, np.maximum(nearest, RESOLUTION), np.sqrt(que), push, peaks(points)
        return Measures(np.array(lines), que, whitened, along)

    def _distances(
        self, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
        """Whitened coordinates, their squared lengths, and the lines up to NEAREST."""
        plain = squared_lengths(points)
        along, outside = self.space.whitening.split(points, plain)
        whitened = squared_lengths(along) + outside
        return along, whitened, self.neighbours.distances(along, whitened, plain)


def peaks(points: np.ndarray) -> np.ndarray:
    # numpy reduces a short last axis slowly.
    narrow = points.shape[1] < 64
    largest: np.ndarray = (
        np.abs(points.T, order="C").max(axis=0) if narrow else np.abs(points).max(axis=1)
    )
    return largest
