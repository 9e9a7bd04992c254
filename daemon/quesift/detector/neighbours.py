"""Distances to a sample of the window's rows, which sees modes and curved shapes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.tiles import TILE
from quesift.robust.covariance import squared_lengths

GROUPS = 7
GROUP = 32


@dataclass(frozen=True, slots=True)
class Neighbours:
    """Groups of centres drawn from the core of the window, and one group from its fringe."""

    terms: np.ndarray
    """For each centre c, (-2c, |c|^2): its product with (x, 1) is |x - c|^2 - |x|^2."""

    @classmethod
    def fit(cls, core: np.ndarray, fringe: np.ndarray, rng: np.random.Generator) -> Self:
        centres = core[np.resize(rng.permutation(len(core)), GROUPS * GROUP)]
        # Fringe centres go, one by one, to the rows least covered so far. Otherwise a rare but
        # normal pattern would seldom have one.
        fringe = np.concatenate([core[:1], fringe])
        gaps = squared_distances(fringe, centres).min(axis=1)
        between = squared_distances(fringe, fringe)
        chosen = []
        for luck in rng.random((GROUP, len(fringe)), np.float32):
            chosen.append(best := int((gaps * luck).argmax()))
            gaps = np.minimum(gaps, between[best])
        groups = np.concatenate([centres, fringe[chosen]]).reshape(GROUPS + 1, GROUP, -1)
        centres = groups.transpose(1, 0, 2).reshape(-1, core.shape[1])
        return cls(np.column_stack([-2 * centres, squared_lengths(centres)]))

    def distances(self, along: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances of whole tiles: the mean over core groups, and the least of all."""
        nearest = self._offsets(along).reshape(-1, GROUP, (GROUPS + 1) * TILE).min(axis=1)
        nearest = nearest.reshape(-1, GROUPS + 1, TILE)
        typical = nearest[:, :GROUPS].sum(axis=1).ravel() / GROUPS
        return np.abs(typical + lengths), np.abs(nearest.min(axis=1).ravel() + lengths)

    def nearest(self, along: np.ndarray) -> np.ndarray:
        """The centre nearest to each row of whole tiles."""
        centres: np.ndarray = self.terms[self._offsets(along).argmin(axis=1).ravel(), :-1] / -2
        return centres

    def _offsets(self, along: np.ndarray) -> np.ndarray:
        rank = along.shape[1]
        tiles = np.ones((len(along) // TILE, rank + 1, TILE), np.float32)
        tiles[:, :rank] = along.reshape(-1, TILE, rank).transpose(0, 2, 1)
        offsets: np.ndarray = self.terms @ tiles
        return offsets


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances: np.ndarray = rows @ (-2 * others.T)
    distances += squared_lengths(others)
    distances += squared_lengths(rows)[:, None]
    return distances
