"""The reference: what normal rows look like, refitted as the window turns over."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.calibration import Calibration, Yardstick
from quesift.detector.echo import Echo
from quesift.detector.geometry import NEAREST, PEAK, PUSH, Geometry
from quesift.detector.probe import Probe
from quesift.detector.scale import Scale
from quesift.detector.space import Space, memory_of
from quesift.detector.tiles import padded
from quesift.detector.wild import find_wild
from quesift.detector.window import Window, held_out
from quesift.robust.covariance import squared_lengths

# For each line of `Measures`: its weight in the overall distance, and its least unit.
MIX = np.array([[1], [1], [0], [0.25], [0.35], [0]], np.float32)
LEAST_UNITS = np.array([0.02, 0.02, 0.4, 0.02, 0.02, 0.4])
# A little isolation orders the rows within a mode, which are all equally far from the bulk...
ISOLATION_WEIGHT = 0.2
# ...and however far that is, they rank only this much above their isolation.
FARTHEST = 10.0
# Isolation and the peak each get a tenth of the false alarms that the overall distance gets.
HANDICAP = 1.0
# A row with this score for isolation or peak is an outlier, and not the normal rows' tail.
WILD = 5.0
# The least share of the window that makes far rows a mode. A nightly job may be brief.
MODE_SHARE, DAILY_MODE_SHARE = 0.035, 0.002
# Until the window holds this many rows, a mode may have been missed by chance.
YOUNG = 2000
# A feature seen for this many independent values is expected to show twice its variance.
UNSEEN = 30.0
# Larger windows are fitted on a third of their rows.
FIT_ROWS = 2048


@dataclass(frozen=True, slots=True)
class Gauge:
    """Turns the geometry's lines into three standardised distances."""

    lines: Yardstick
    mixed: Yardstick

    @classmethod
    def fit(cls, lines: np.ndarray) -> Self:
        yardstick = Yardstick.fit(lines, LEAST_UNITS)
        return cls(yardstick, Yardstick.fit(_mix(yardstick(lines))))

    def __call__(self, lines: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
        """(3, n) The overall distance, the isolation and the peak."""
        if missing is not None:
            # An imputed value adds nothing to a distance, where a real one would add its share.
            absent = self.lines.middles[:PUSH] ** 2 * missing.mean(axis=1, dtype=np.float32)
            made_up = np.where(absent > 0, np.sqrt(lines[:PUSH] ** 2 + absent), lines[:PUSH])
            lines = np.concatenate([made_up, lines[PUSH:]])
        standard = self.lines(lines)
        isolation = standard[NEAREST]
        overall = self.mixed(_mix(standard))[0] + ISOLATION_WEIGHT * isolation
        return np.array([np.minimum(overall, FARTHEST + isolation), isolation, standard[PEAK]])


def _mix(standard: np.ndarray) -> np.ndarray:
    mixed: np.ndarray = (MIX * standard).sum(axis=0, keepdims=True)
    return mixed


@dataclass(frozen=True, slots=True)
class Reference:
    geometry: Geometry
    gauge: Gauge
    calibration: Calibration
    echo: Echo
    probe: Probe

    @property
    def space(self) -> Space:
        return self.geometry.space

    @classmethod
    def fit(
        cls,
        window: Window,
        slack: np.ndarray,
        rng: np.random.Generator,
        last: Self | None,
        *,
        daily: bool,
    ) -> Self:
        """Fit the window, calibrate on the rows held out of that, and mark its wild rows."""
        slots = window.oldest_first()
        rows, held = window.rows[slots], held_out(slots)
        fitted = rng.permutation(np.flatnonzero(~held))[: max(FIT_ROWS, len(rows) // 3)]
        scale = Scale.fit(rows[fitted], slack)
        memory = memory_of(scale.apply(rows[-512:])) * (not daily)
        space, oddness = Space.fit(
            rows[fitted], scale, memory, rng, last.space if last else None, daily=daily
        )
        points, missing = space.points(padded(rows))
        points = points[: len(rows)]
        suspect = window.wild[slots] & (len(rows) > YOUNG and not daily)
        mode_share = DAILY_MODE_SHARE if daily else MODE_SHARE
        window.wild[slots] = wild = find_wild(points, held, suspect, mode_share, space, rng)
        geometry = Geometry.fit(
            space, points[fitted], oddness, wild[fitted], rng, last.geometry if last else None
        )

        tested = np.flatnonzero(held & ~wild)
        stretched = points[tested] * np.sqrt(1 + UNSEEN * memory / len(fitted))
        lines = geometry.measure(padded(stretched)).lines[:, : len(tested)]
        gauge = Gauge.fit(lines)
        distances = gauge(lines, None if missing is None else missing[tested])
        calibration = Calibration.fit(distances, last.calibration if last else None)

        normal = np.flatnonzero(~wild)[-2 * FIT_ROWS :]
        rows, points = rows[normal], points[normal]
        echo = Echo.fit(points, geometry.space.whitening.along(points))
        probe = Probe.fit(rows, squared_lengths(points), scale, rng, last.probe if last else None)
        return cls(geometry, gauge, calibration, echo, probe)

    def scores(self, distances: np.ndarray, *, local: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score, by isolation alone if `local`, and whether it is wild."""
        overall, isolation, peak = self.calibration(distances)
        if local:
            return isolation, isolation >= WILD
        apart = np.maximum(isolation, peak)
        return np.maximum(overall, apart - HANDICAP), apart >= WILD
