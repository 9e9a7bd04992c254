"""Foreign regimes: the means on SIFT's list that hold many recent rows and few normal ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.tiles import product
from quesift.detector.whitening import Whitening
from quesift.robust import sift
from quesift.robust.covariance import squared_lengths

# A region's gain is its share of recent rows, less this many times its share of normal ones.
PENALTY = 10.0
MOST_NORMAL = 0.02
FEWEST_ROWS = 6
MARGIN = 2.0
SNUG = 1.5
LEAST_RADIUS = 0.12


@dataclass(frozen=True, slots=True)
class Regimes:
    """Regions `curvature |x|^2 - 2 x . direction <= edge`: balls, or half-spaces if flat."""

    means: np.ndarray
    curvatures: np.ndarray
    directions: np.ndarray
    edges: np.ndarray
    ids: np.ndarray
    births: np.ndarray
    """Model time at which each appeared."""
    leaky: bool = False
    """Whether normal rows kept some region from holding all of its regime."""

    @classmethod
    def none(cls, width: int) -> Self:
        means, empty = np.zeros((0, width), np.float32), np.zeros(0, np.float32)
        return cls(means, empty, means.T, empty, np.zeros(0, np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.ids)

    def inside(self, points: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """(m, n) Which regions hold each of whole tiles of points, of squared lengths `plain`."""
        along = np.ascontiguousarray(product(points, self.directions).T)
        inside: np.ndarray = self.curvatures[:, None] * plain - 2 * along <= self.edges[:, None]
        return inside

    def contains(self, points, plain):
        return self.inside(points, plain).any(axis=0)

    def assign(
        self, points: np.ndarray, plain: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point is foreign, and the id of its nearest mean. The normal one's is 0."""
        if not len(self):
            return np.zeros(len(points), bool), np.zeros(len(points), np.int64)
        foreign = self.contains(points, plain)
        gaps = squared_lengths(self.means) - 2 * product(points, np.ascontiguousarray(self.means.T))
        nearest = gaps.argmin(axis=1)
        # Normal traffic may have several modes, and an ordinary row is near one of those.
        strayed = (scores > 2) & (gaps[np.arange(len(points)), nearest] < 0)
        return foreign, self.ids[nearest] * (foreign | strayed)


def find_regimes(
    recent: np.ndarray,
    normal: np.ndarray,
    known: Regimes,
    whitening: Whitening | None,
    min_share: float,
    rng: np.random.Generator,
    next_id: int,
    now: float,
    least_radius: float,
) -> Regimes:
    """Means come from half of the recent points and are judged on the other half."""
    order = rng.permutation(len(recent))
    fitted, tested = recent[order[::2]], recent[order[1::2]]
    listed = sift(fitted, min_share, rng, seeds=known.means)
    cells = (listed.nearest == np.arange(len(listed.means))[:, None]) * listed.weights
    broad = cells @ fitted / np.maximum(cells.sum(axis=1, keepdims=True), 1e-6)
    old = known.means
    if len(known):
        inside = (_levels(fitted, known.curvatures, known.directions) <= known.edges[:, None])
        inside = inside.astype(np.float32)
        prior = np.float32(64)
        old = (prior * old + inside @ fitted) / (prior + inside.sum(axis=1, keepdims=True))
    means = np.concatenate([old, listed.means, broad])
    curvatures = np.concatenate([known.curvatures, np.ones(2 * len(broad), np.float32)])
    if whitening is not None:
        means = np.concatenate([means, broad, fitted.mean(axis=0, keepdims=True)])
        curvatures = np.concatenate([curvatures, np.zeros(len(broad) + 1, np.float32)])
    directions = means.copy()
    flat = curvatures == 0
    if flat.any() and whitening is not None:
        directions[flat] = whitening.whiten(whitening.whiten(means[flat]))
    directions = directions.T

    levels = _levels(tested, curvatures, directions)
    most = int(MOST_NORMAL * len(normal)) + 1
    lowest = np.sort(_levels(normal, curvatures, directions), axis=1)[:, :most]
    # Each region may reach up to just before its first normal row, or its second, and so on.
    below = levels[:, None, :] < lowest[:, :, None] - 1e-4 * (1 + np.abs(lowest[:, :, None]))
    least = np.where(flat, -np.inf, least_radius**2 * means.shape[1] - squared_lengths(means))
    below &= (lowest > least[:, None])[:, :, None]
    below = below.astype(np.float32)
    cost = PENALTY * (np.arange(most) + 1) / len(normal) * len(tested)
    need = max(0.6 * min_share * len(tested), FEWEST_ROWS)
    favour = np.where(np.arange(len(means)) < len(known), 1.5, np.where(flat, 0.8, 1.0))
    free = np.ones(len(tested), np.float32)
    chosen, edges, leaky = [], [], False
    for _ in range(int(2 / min_share)):
        gains = below @ free - cost
        best = int((gains.max(axis=1) * favour).argmax())
        step = int(gains[best].argmax())
        if gains[best, step] * (2 if best < len(known) else 1) < need:
            break
        held = below[best, step] > 0
        edge = float(lowest[best, step]) - 1e-4 * (1 + abs(float(lowest[best, step])))
        if curvatures[best]:
            base = -float(means[best] @ means[best])
            members = np.sort(levels[best, held & (free > 0)])
            reach = float(members[int(0.9 * len(members))]) - base
            wanted = base + MARGIN * reach + 0.01 - 1e-4 * base
            leaky |= edge < base + SNUG * reach
            edge = min(edge, wanted)
            held = levels[best] <= edge
        chosen.append(best)
        edges.append(edge)
        free[held] = 0
        favour[best] = 0
    ids, births = [], []
    for index in chosen:
        if index < len(known):
            ids.append(known.ids[index]); births.append(known.births[index])
        else:
            ids.append(next_id); births.append(now); next_id += 1
    return Regimes(
        means[chosen],
        curvatures[chosen],
        np.ascontiguousarray(directions[:, chosen]),
        np.array(edges, np.float32),
        np.array(ids, np.int64),
        np.array(births, float),
        leaky or not curvatures[chosen].all(),
    )


def _levels(points: np.ndarray, curvatures: np.ndarray, directions: np.ndarray) -> np.ndarray:
    levels: np.ndarray = (-2 * directions.T) @ points.T
    levels += curvatures[:, None] * squared_lengths(points)
    return levels
