"""The reference: what normal rows look like, refitted as the window turns over."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from quesift.detector.calibration import Yardstick, fence
from quesift.detector.focus import Focus
from quesift.detector.level import UNTIED
from quesift.detector.neighbours import Neighbours, squared_distances
from quesift.detector.scale import Scale
from quesift.detector.space import Space, lowest
from quesift.detector.tiles import padded
from quesift.robust.covariance import squared_lengths

CORE = 0.85
SAMPLE = 2048
FRINGE = 256
SHARPNESS = 6.0
REACH = 0.95
QUE_WEIGHT = 0.6
PLAIN_WEIGHT = 0.2
# Far rows are a mode of the normal traffic if this share of the window lies close together.
MODE_SHARE = 0.03
CLIP = 3.0
WHITE = 1.0


class Distances(NamedTuple):
    """How far out each row is. `overall` and `isolation` are standardised."""

    overall: np.ndarray
    isolation: np.ndarray
    que: np.ndarray
    plain: np.ndarray
    whitened: np.ndarray
    along: np.ndarray
    """The whitened coordinates."""


@dataclass(frozen=True, slots=True)
class Geometry:
    space: Space
    neighbours: Neighbours
    focus: Focus

    def lengths(self, points: np.ndarray, missing: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances (5, n): to the core, to any centre, by QUE, plain and whitened."""
        plain = squared_lengths(points)
        along, outside = self.space.whitening.split(points, plain)
        within = squared_lengths(along)
        typical, least = self.neighbours.distances(along, within)
        whitened = within + outside
        que = self.focus.scores(points, whitened)
        return np.array([typical + outside, least + outside, que, plain, whitened]), along


@dataclass(frozen=True, slots=True)
class Reference:
    geometry: Geometry
    middles: np.ndarray
    units: np.ndarray
    overall: Yardstick
    reach: float
    """The whitened squared length that few normal rows pass."""
    usual: np.ndarray
    """(d + 1,) The mean of normal rows' `traits`."""
    noise: np.ndarray
    """(d + 1,) Their variance."""
    stretch: np.ndarray
    """(d,) The change of level that moves each vector by 1; 0 where it is not followed."""
    centre: np.ndarray
    unit: np.ndarray

    @property
    def space(self) -> Space:
        return self.geometry.space

    def measure(self, points: np.ndarray, missing: np.ndarray | None) -> Distances:
        lengths, along = self.geometry.lengths(points, missing)
        if missing is not None:
            # An imputed value adds nothing to a distance, where a real one would add its share.
            lengths += self.middles**2 * missing.mean(axis=1, dtype=np.float32)
        standard = (np.sqrt(lengths) - self.middles) / self.units
        return Distances(self.overall(_mix(standard)), standard[1], *lengths[2:], along)

    @property
    def vector_width(self) -> int:
        return len(self.centre)

    def vectors(self, points: np.ndarray, distances: Distances) -> np.ndarray:
        """Clipped plain and whitened coordinates side by side, scaled so that echoes vary by 1."""
        vectors = _sides(points, distances.along)
        vectors -= self.centre
        vectors *= self.unit
        return vectors

    def mean_traits(self, shares, vectors, distances):
        width = len(self.stretch)
        sides = (shares @ vectors.reshape(-1, 32, vectors.shape[1]))[:, 0, :width] / self.unit[:width]
        size = np.log(distances.plain[: len(vectors)] + 0.05 * width) / 2 - self.usual[-1]
        return np.concatenate([sides, (shares @ size.reshape(-1, 32, 1))[:, 0]], axis=1)


def _sides(points: np.ndarray, along: np.ndarray) -> np.ndarray:
    sides = np.concatenate([points, along], axis=1)
    return np.clip(sides, -CLIP, CLIP, out=sides)


def _echo_unit(centred: np.ndarray) -> float:
    """One over the standard deviation of an echo, under a root: 32 tr(C^2), without bias."""
    gram = centred @ centred.T
    np.fill_diagonal(gram, 0)
    return float(32 * np.vdot(gram, gram) / len(gram) ** 2 + 1e-3) ** -0.25


def _mix(standard: np.ndarray) -> np.ndarray:
    mixed: np.ndarray = standard[0] + QUE_WEIGHT * standard[2] + PLAIN_WEIGHT * standard[3]
    return mixed


def traits(points: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """What the level follows (n, d + 1): each clipped coordinate, and the log of the length."""
    result = np.empty((len(points), points.shape[1] + 1), np.float32)
    np.clip(points, -CLIP, CLIP, out=result[:, :-1])
    result[:, -1] = np.log(plain + 0.05 * points.shape[1]) / 2
    return result


def fit_reference(
    rows: np.ndarray,
    held: np.ndarray,
    least_spread: np.ndarray,
    rng: np.random.Generator,
    last: Reference | None,
    weigh: bool,
) -> tuple[Reference, Distances, np.ndarray]:
    """Fit the window's rows, in arrival order, except those that `held` marks.

    Also returns the distances of the normal rows among those held out, and which rows are wild.
    """
    scale = Scale.fit(rows[~held], least_spread, rng)
    space, oddness = Space.fit(rows[~held], scale, rng, last and last.space, weigh)
    points, missing = space.points(padded(rows))
    along, outside = space.whitening.split(points, squared_lengths(points))
    whitened = (squared_lengths(along) + outside)[: len(rows)]
    points, along = points[: len(rows)], along[: len(rows)]
    wild = _wild(points, whitened, space, rng)

    fitted = np.flatnonzero(~held)
    in_core = lowest(oddness, CORE)
    fringe = rng.permutation(fitted[~in_core & ~wild[fitted]])[:FRINGE]
    neighbours = Neighbours.fit(along[fitted[in_core]], along[fringe], rng)
    reach = float(whitened[lowest(whitened, REACH)].max()) + 1e-3
    sample = space.whitening.whiten(points[rng.permutation(fitted)[:SAMPLE]])
    focus = Focus.fit(sample, space.whitening, reach, SHARPNESS, rng, last and last.geometry.focus)
    geometry = Geometry(space, neighbours, focus)

    tested = np.flatnonzero(held & ~wild) if (held & ~wild).any() else np.flatnonzero(held)
    tiles = padded(points[tested]), None if missing is None else padded(missing[tested])
    lengths = np.sqrt(geometry.lengths(*tiles)[0][:, : len(tested)])
    sticks = [Yardstick.fit(length) for length in lengths]
    middles, units = np.array([(s.middle, s.unit) for s in sticks], np.float32).T[:, :, None]
    normal = points[~wild][-2 * SAMPLE :]
    seen = traits(normal, squared_lengths(normal))
    usual = seen.mean(axis=0)
    sides = _sides(normal, along[~wild][-2 * SAMPLE :])
    centre = sides.mean(axis=0)
    sides = sides[rng.permutation(len(sides))[:256]] - centre
    width = points.shape[1]
    unit = np.ones(len(centre), np.float32)
    unit[:width] = _echo_unit(sides[:, :width])
    unit[width:] = _echo_unit(sides[:, width:]) * WHITE
    unit *= _echo_unit(sides * unit)
    reference = Reference(
        geometry,
        np.ascontiguousarray(middles),
        np.ascontiguousarray(units),
        Yardstick(0.0, 1.0),
        reach,
        usual,
        seen.var(axis=0),
        np.where((scale.varied > UNTIED) & np.isfinite(scale.spread), scale.spread / space.weights, 0),
        centre,
        unit,
    )
    distances = Distances(*(part[: len(tested)] for part in reference.measure(*tiles)))
    overall = Yardstick.fit(distances.overall)
    distances = distances._replace(overall=overall(distances.overall))
    return replace(reference, overall=overall), distances, wild


def _shift_bar(whitened: np.ndarray) -> float:
    """A level that n |mean of n rows like these|^2 seldom reaches."""
    gram = whitened @ whitened.T
    trace = float(gram.trace()) / len(gram)
    np.fill_diagonal(gram, 0)
    deviation = float(np.sqrt(2 * np.vdot(gram, gram))) / len(gram)
    return trace + 5 * deviation + 4 * deviation**2 / (trace + 1e-9) + 0.01


def _wild(
    points: np.ndarray, whitened: np.ndarray, space: Space, rng: np.random.Generator
) -> np.ndarray:
    """Rows beyond the fitted tail that belong to no mode."""
    rare = space.scale.varied < 0.25
    if rare.any():
        # The usual yes of a rare yes/no feature is far out once whitened, and is normal.
        points = np.where(rare & (np.abs(points) < 2), np.float32(0), points)
        whitened = squared_lengths(space.whitening.whiten(points))
    distances = np.sqrt(whitened)
    wild: np.ndarray = distances > fence(distances)
    far = np.flatnonzero(wild)
    if len(far) >= MODE_SHARE * len(points):
        others = rng.permutation(far)[:FRINGE]
        radius = 4 * float(np.quantile(squared_lengths(points[~wild]), 0.9)) + 0.1
        close = (squared_distances(points[far], points[others]) < radius).mean(axis=1)
        wild[far] = close * len(far) < MODE_SHARE * len(points)
    return wild
