"""Distances to a sample of the window's rows, which see modes and curved shapes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.tiles import TILE
from quesift.robust.covariance import squared_lengths

# Groups of centres, in order: the fringe, the core whitened, and the core as it is. Whitening
# shows a broken correlation, but flattens the large differences that tell clusters apart.
WHITENED, PLAIN = 5, 4
GROUPS = 1 + WHITENED + PLAIN
GROUP = 32


@dataclass(frozen=True, slots=True)
class Neighbours:
    terms: np.ndarray
    """For each centre c, a line whose product with (x, 1) is |x - c|^2 - |x|^2."""

    @classmethod
    def fit(
        cls, core: np.ndarray, fringe: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """From whitened coordinates in random order, and the variances that whitened them."""
        rank = core.shape[1]
        centres = np.resize(core, ((GROUPS - 1) * GROUP, rank))
        fringe = _cover(np.concatenate([core[:1], fringe]), centres[: WHITENED * GROUP], rng)
        groups = np.concatenate([fringe, centres]).reshape(GROUPS, GROUP, rank)
        scaled = groups.copy()
        scaled[1 + WHITENED :] *= variances
        terms = np.concatenate([-2 * scaled, (scaled * groups).sum(axis=2, keepdims=True)], axis=2)
        return cls(terms.transpose(1, 0, 2).reshape(-1, rank + 1))

    def distances(
        self, along: np.ndarray, whitened: np.ndarray, plain: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For whole tiles and their two squared lengths: the distance to the nearest centre of a
        core group, averaged over groups, whitened and plain; and that to the nearest of all."""
        nearest = self._offsets(along).reshape(-1, GROUP, GROUPS * TILE).min(axis=1)
        gaps = nearest.reshape(-1, GROUPS, TILE).transpose(1, 0, 2).reshape(GROUPS, -1).copy()
        gaps[: 1 + WHITENED] += whitened
        gaps[1 + WHITENED :] += plain
        np.sqrt(np.abs(gaps, out=gaps), out=gaps)
        return (
            gaps[1 : 1 + WHITENED].sum(axis=0) / WHITENED,
            gaps[1 + WHITENED :].sum(axis=0) / PLAIN,
            gaps[: 1 + WHITENED].min(axis=0),
        )

    def nearest(self, along: np.ndarray) -> np.ndarray:
        """The whitened coordinates of the centre nearest to each row of whole tiles."""
        lines = np.flatnonzero(np.arange(len(self.terms)) % GROUPS <= WHITENED)
        best = lines[self._offsets(along)[:, lines].argmin(axis=1).ravel()]
        centres: np.ndarray = self.terms[best, :-1] / -2
        return centres

    def _offsets(self, along: np.ndarray) -> np.ndarray:
        rank = along.shape[1]
        tiles = np.ones((len(along) // TILE, rank + 1, TILE), np.float32)
        tiles[:, :rank] = along.reshape(-1, TILE, rank).transpose(0, 2, 1)
        offsets: np.ndarray = self.terms @ tiles
        return offsets


def _cover(fringe: np.ndarray, centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A group of fringe rows, each far from the centres so far, so that rare patterns get one."""
    gaps = squared_distances(fringe, centres).min(axis=1)
    between = squared_distances(fringe, fringe)
    chosen = []
    for luck in rng.random((GROUP, len(fringe)), np.float32):
        chosen.append(best := int((gaps * luck).argmax()))
        gaps = np.minimum(gaps, between[best])
    group: np.ndarray = fringe[chosen]
    return group


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances: np.ndarray = rows @ (-2 * others.T)
    distances += squared_lengths(others)
    distances += squared_lengths(rows)[:, None]
    return distances
