"""The reference: what normal rows look like, refitted as the window turns over."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from quesift.detector.calibration import Calibration, Yardstick
from quesift.detector.geometry import CORE, NEAREST, PEAK, PLAIN, QUE, WHITENED, Geometry, find_wild
from quesift.detector.scale import Scale
from quesift.detector.space import Space
from quesift.detector.tiles import padded
from quesift.detector.traits import Traits
from quesift.detector.window import Window, held_out

UNSEEN = 30.0
QUE_WEIGHT = 0.6
PLAIN_WEIGHT = 0.2
ISOLATION_WEIGHT = 0.25
# However far from the bulk a mode is, its rows rank only this far above their isolation.
FARTHEST = 10.0
# Isolation and the peak each get a sixth of the false alarms that the overall distance gets.
HANDICAP = 0.8
# A row with this score for isolation or peak is an outlier, and not the normal rows' tail.
WILD = 5.0
LEAST_UNITS = (0.02, 0.4, 0.02, 0.02, 0.02, 0.4)
YOUNG = 2000
MODE_SHARE, DAILY_MODE_SHARE = 0.035, 0.002


class Measures(NamedTuple):
    distances: np.ndarray
    """(3, n) Standardised: the overall distance, the isolation, and the largest coordinate."""
    que: np.ndarray
    plain: np.ndarray
    whitened: np.ndarray
    along: np.ndarray


@dataclass(frozen=True, slots=True)
class Gauge:
    """Standardises the geometry's distances, so that those of successive fits are comparable."""

    middles: np.ndarray
    units: np.ndarray
    mixed: Yardstick

    @classmethod
    def fit(cls, squares: np.ndarray) -> Self:
        sticks = list(map(Yardstick.fit, np.sqrt(squares), LEAST_UNITS))
        middles = np.array([[stick.middle] for stick in sticks], np.float32)
        units = np.array([[stick.unit] for stick in sticks], np.float32)
        return cls(middles, units, Yardstick.fit(_mix((np.sqrt(squares) - middles) / units)))

    def __call__(self, squares: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
        if missing is not None:
            # An imputed value adds nothing to a distance, where a real one would add its share.
            absent = self.middles**2 * missing.mean(axis=1, dtype=np.float32)
            absent[PEAK] = 0
            squares = squares + absent
        standard = (np.sqrt(squares) - self.middles) / self.units
        isolation = standard[NEAREST]
        overall = self.mixed(_mix(standard)) + ISOLATION_WEIGHT * isolation
        return np.array([np.minimum(overall, FARTHEST + isolation), isolation, standard[PEAK]])


def _mix(standard: np.ndarray) -> np.ndarray:
    mixed: np.ndarray = standard[CORE] + QUE_WEIGHT * standard[QUE] + PLAIN_WEIGHT * standard[PLAIN]
    return mixed


@dataclass(frozen=True, slots=True)
class Reference:
    geometry: Geometry
    gauge: Gauge
    traits: Traits
    overall: Calibration
    isolation: Calibration
    peak: Calibration

    @property
    def space(self) -> Space:
        return self.geometry.space

    @property
    def _calibrations(self) -> tuple[Calibration, ...]:
        return self.overall, self.isolation, self.peak

    @classmethod
    def fit(
        cls,
        window: Window,
        least_spread: np.ndarray,
        rng: np.random.Generator,
        last: Self | None,
        *,
        daily: bool,
    ) -> Self:
        """Fit the window, except the rows held out to calibrate on, and mark its wild rows."""
        slots = window.oldest_first()
        rows, held = window.rows[slots], held_out(slots)
        fitted = rows[~held]
        scale = Scale.fit(fitted, least_spread, rng)
        space, oddness = Space.fit(fitted, scale, rng, last.space if last else None, daily=daily)
        points, missing = space.points(padded(rows))
        points = points[: len(rows)]
        suspect = window.wild[slots] & (len(rows) > YOUNG and not daily)
        mode_share = DAILY_MODE_SHARE if daily else MODE_SHARE
        window.wild[slots] = wild = find_wild(points, held, suspect, mode_share, space, rng)
        before = last.geometry if last else None
        geometry = Geometry.fit(space, points[~held], oddness, wild[~held], rng, before)

        tested = np.flatnonzero(held & ~wild if (held & ~wild).any() else held)
        squares = geometry.measure(padded(points[tested] * np.sqrt(1 + UNSEEN * space.memory / len(fitted))))[0][:, : len(tested)]
        gauge = Gauge.fit(squares)
        distances = gauge(squares, None if missing is None else missing[tested])
        earlier = last._calibrations if last else (None, None, None)
        normal = points[~wild][-4096:]
        traits = Traits.fit(normal, geometry.space.whitening.along(normal), np.einsum("ij,ij->i", normal, normal))
        return cls(geometry, gauge, traits, *map(Calibration.fit, distances, earlier))

    def measure(self, points: np.ndarray, missing: np.ndarray | None) -> Measures:
        squares, along = self.geometry.measure(points)
        distances = self.gauge(squares, missing)
        return Measures(distances, squares[QUE], squares[PLAIN], squares[WHITENED], along)

    def scores(self, distances: np.ndarray, *, local: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score, by isolation alone if `local`, and whether it is wild."""
        isolation = self.isolation(distances[1])
        if local:
            return isolation, isolation >= WILD
        apart = np.maximum(isolation, self.peak(distances[2]))
        return np.maximum(self.overall(distances[0]), apart - HANDICAP), apart >= WILD

    def calibrate(self, distances: np.ndarray) -> None:
        """Count the distances (3, n) of normal rows, as they were on arrival."""
        for calibration, line in zip(self._calibrations, distances, strict=True):
            calibration.learn(line)
