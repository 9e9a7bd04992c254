"""Foreign regimes: the means on SIFT's list that hold many recent rows and few normal ones."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from quesift.detector.tiles import padded, product
from quesift.detector.whitening import Whitening
from quesift.robust import sift
from quesift.robust.covariance import squared_lengths

# A region's gain is its share of recent rows, less this many times its share of normal ones.
PENALTY = 10.0
# A region holds at most this share of normal rows, and a new one at least this many recent rows.
MOST_NORMAL = 0.02
FEWEST_ROWS = 6
# A ball's squared radius, over that of nine in ten of its rows: at most, and too little.
ROOMY, TIGHT = 2.0, 1.5
# How many rows a known regime's mean counts for when new ones refine it.
INERTIA = 64
# Known regimes are preferred, for stable ids, and so are balls, above all those that end at a gap.
KNOWN, FLAT, DISTINCT = 1.5, 0.7, 10
# A gap is a jump of this factor in the squared distances from a mean.
GAP = 3.0
# A region stops short of a normal row by this share of the least radius.
CLEARANCE = 0.5


@dataclass(frozen=True, slots=True)
class Regimes:
    """Regions `curvature |x|^2 - 2 x . direction <= edge`: balls, or half-spaces if flat."""

    means: np.ndarray
    curvatures: np.ndarray
    directions: np.ndarray
    edges: np.ndarray
    ids: np.ndarray
    births: np.ndarray
    """The model time at which each appeared."""
    leaky: bool = False
    """Whether normal rows keep some region from holding all of its regime."""
    last_id: int = 0

    @classmethod
    def none(cls, width: int, last_id: int = 0) -> Self:
        means, empty = np.zeros((0, width), np.float32), np.zeros(0, np.float32)
        return cls(means, empty, means.T, empty, np.zeros(0, np.int64), np.zeros(0), False, last_id)

    def cleared(self) -> Self:
        return self.none(self.means.shape[1], self.last_id)

    def __len__(self) -> int:
        return len(self.ids)

    def inside(self, points: np.ndarray) -> np.ndarray:
        """(m, n) Which regions hold each point."""
        tiles = padded(points)
        along = np.ascontiguousarray(product(tiles, self.directions).T)
        levels = self.curvatures[:, None] * squared_lengths(tiles) - 2 * along
        inside: np.ndarray = levels[:, : len(points)] <= self.edges[:, None]
        return inside

    def contains(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.inside(points).any(axis=0))

    def assign(self, points: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For whole tiles: whether a region holds each point, and the id of its nearest mean."""
        if not len(self):
            return np.zeros(len(points), bool), np.zeros(len(points), np.int64)
        foreign = self.contains(points)
        gaps = squared_lengths(self.means) - 2 * product(points, np.ascontiguousarray(self.means.T))
        nearest = gaps.argmin(axis=1)
        # Normal traffic, regime 0, may have several modes, and an ordinary row is near one.
        strayed = (scores > 2) & (gaps[np.arange(len(points)), nearest] < 0)
        return foreign, self.ids[nearest] * (foreign | strayed)


class _Candidates(NamedTuple):
    means: np.ndarray
    curvatures: np.ndarray
    directions: np.ndarray

    def levels(self, points: np.ndarray) -> np.ndarray:
        levels: np.ndarray = (-2 * self.directions) @ points.T
        levels += self.curvatures[:, None] * squared_lengths(points)
        return levels


def find_regimes(
    recent: np.ndarray,
    normal: np.ndarray,
    known: Regimes,
    whitening: Whitening | None,
    rng: np.random.Generator,
    *,
    min_share: float,
    least_radius: float,
    now: float,
) -> Regimes:
    """Means come from half of the recent points, and are judged on the other half.

    Given a `whitening`, half-spaces are tried too: in many dimensions a regime can be far from
    the normal points along one direction, and yet share every ball with them.
    """
    order = rng.permutation(len(recent))
    fitted, tested = recent[order[::2]], recent[order[1::2]]
    candidates = _propose(fitted, known, whitening, min_share, rng)
    chosen, edges, held, leaky = _choose(
        candidates, len(known), tested, normal, min_share, least_radius
    )
    ids, births, last_id = [], [], known.last_id
    unclaimed = known.inside(tested)
    for rows in held:
        # A region inherits from the known one that held most of its rows.
        shared = unclaimed[:, rows].sum(axis=1)
        if 2 * shared.max(initial=0) > rows.sum():
            ids.append(known.ids[heir := shared.argmax()])
            births.append(known.births[heir])
            unclaimed[heir] = False
        else:
            ids.append(last_id := last_id + 1)
            births.append(now)
    means, curvatures, directions = (part[chosen] for part in candidates)
    return Regimes(
        means,
        curvatures,
        np.ascontiguousarray(directions.T),
        np.array(edges, np.float32),
        np.array(ids, np.int64),
        np.array(births, float),
        leaky,
        last_id,
    )


def _propose(
    points: np.ndarray,
    known: Regimes,
    whitening: Whitening | None,
    min_share: float,
    rng: np.random.Generator,
) -> _Candidates:
    """The known means, refined; SIFT's; and the means of what its filter left of their cells."""
    listed = sift(points, min_share, rng, seeds=known.means)
    members = known.inside(points) * listed.weights
    refined = (INERTIA * known.means + members @ points) / (INERTIA + members.sum(axis=1))[:, None]
    cells = np.vstack(
        [listed.nearest == np.arange(len(listed.means))[:, None], listed.nearest >= 0]
    )
    shares = cells * listed.weights
    broad = shares @ points / np.maximum(shares.sum(axis=1, keepdims=True), 1e-6)
    means = np.concatenate([refined, listed.means, broad])
    curvatures = np.ones(len(means), np.float32)
    if whitening is None:
        return _Candidates(means, curvatures, means)
    curvatures[: len(known)] = known.curvatures
    means = np.concatenate([means, broad])
    curvatures = np.concatenate([curvatures, np.zeros(len(broad), np.float32)])
    discriminants = whitening.whiten(whitening.whiten(means))
    return _Candidates(means, curvatures, np.where(curvatures[:, None], means, discriminants))


def _choose(
    candidates: _Candidates,
    known: int,
    recent: np.ndarray,
    normal: np.ndarray,
    min_share: float,
    least_radius: float,
) -> tuple[list[int], list[float], list[np.ndarray], bool]:
    """Take the region that gains most, again and again, on the points that none holds yet.

    Returns the candidates taken, their edges, the points each added, and whether any leaks.
    """
    flat, centres = candidates.curvatures == 0, -squared_lengths(candidates.means)
    levels = candidates.levels(recent)
    # A region may reach up to just before its first normal point, or its second, and so on.
    steps = int(MOST_NORMAL * len(normal)) + 1
    reaches = np.sort(candidates.levels(normal), axis=1)[:, :steps]
    # It keeps its distance from them, or the least jitter would carry tied values across.
    sizes = np.where(
        flat[:, None],
        np.sqrt(squared_lengths(candidates.directions))[:, None],
        np.sqrt(np.abs(reaches - centres[:, None])),
    )
    reaches -= CLEARANCE * least_radius * sizes + 1e-4 * (1 + np.abs(reaches))
    # A ball that ends at a clear gap holds exactly one cluster.
    enough = max(0.6 * min_share * len(recent), FEWEST_ROWS)
    radii = np.sort(levels - centres[:, None], axis=1)[:, min(int(enough), len(recent) - 1) - 1 :]
    least = least_radius**2 * recent.shape[1]
    gaps = (radii[:, 1:] > GAP * np.maximum(radii[:, :-1], least)) & ~flat[:, None]
    ends = np.where(gaps, GAP * np.maximum(radii[:, :-1], least), np.inf).min(axis=1)
    distinct = centres + ends < reaches[:, -1]
    reaches = np.minimum(reaches, (centres + ends)[:, None])
    large = flat[:, None] | (reaches > (centres + least)[:, None])
    holds = ((levels[:, None, :] <= reaches[:, :, None]) & large[:, :, None]).astype(np.float32)
    costs = PENALTY * np.arange(1, steps + 1) / len(normal) * len(recent)
    is_known = np.arange(len(flat)) < known
    needed = np.where(is_known, enough / 2, enough)
    favour = np.where(is_known, KNOWN, 1) * np.where(flat, FLAT, np.where(distinct, DISTINCT, 1))
    free = np.ones(len(recent), bool)
    chosen: list[int] = []
    edges: list[float] = []
    held: list[np.ndarray] = []
    leaky = False
    while True:
        gains = holds @ free.astype(np.float32) - costs
        merits = gains.max(axis=1)
        merits *= favour * (merits >= needed)
        best = int(merits.argmax())
        step = int(gains[best].argmax())
        if merits[best] <= 0:
            return chosen, edges, held, leaky or bool(flat[chosen].any())
        edge, centre = float(reaches[best, step]), float(centres[best])
        if not flat[best]:
            members = np.sort(levels[best, free & (levels[best] <= edge)])
            radius = float(members[int(0.9 * len(members))]) - centre
            leaky |= edge < centre + TIGHT * radius
            edge = min(edge, centre + ROOMY * radius + 0.01 - 1e-4 * centre)
        chosen.append(best)
        edges.append(edge)
        held.append(free & (levels[best] <= edge))
        free &= ~held[-1]
        favour[best] = 0
