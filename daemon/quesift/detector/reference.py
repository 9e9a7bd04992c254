"""The reference: what normal rows look like, refitted as the window turns over."""

from dataclasses import dataclass
from math import log10
from typing import Self

import numpy as np

from quesift.detector.calibration import Calibration, Yardstick
from quesift.detector.echo import Echo
from quesift.detector.geometry import NEAREST, PEAK, PUSH, Geometry
from quesift.detector.probe import Probe
from quesift.detector.scale import Scale
from quesift.detector.space import Space, memory_of
from quesift.detector.tiles import spans
from quesift.detector.wild import find_wild
from quesift.detector.window import Window, held_out

# For each line of `Measures`: its weight in the overall distance, and its least unit.
MIX = np.array([[1], [1], [0], [0.25], [0.35], [0]], np.float32)
LEAST_UNITS = np.array([0.1, 0.1, 0.4, 0.05, 0.05, 0.4])
# A little isolation orders the rows within a mode, which are all equally far from the bulk...
ISOLATION_WEIGHT = 0.25
# ...and however far that is, past this much above their isolation it counts only as a logarithm.
FARTHEST = 10.0
# Isolation and the peak each get a tenth of the false alarms that the overall distance gets.
HANDICAP = 1.0
# A row is an outlier, and not the normal rows' tail, if any of its distances is this many times
# rarer than the calibration's rows could show, within these limits on the score.
WILD_FACTOR, WILD_SCORES = 50, (4.5, 6.0)
# The least share of the window that makes far rows a mode. A nightly job may be brief.
MODE_SHARE, DAILY_MODE_SHARE = 0.03, 0.002
# A window is young below this many rows, and one in so many of them are then from the warm-up.
YOUNG, FOUNDING = 2000, 5
# A feature seen for this many independent values is expected to show twice its variance.
UNSEEN = 30.0
# Larger windows are fitted on a quarter of their rows.
FIT_ROWS = 2048
# A feature missing from this share of the window is filled in, or ignored if it has fewer values.
OFTEN_MISSING, FEWEST_VALUES = 0.25, 20


@dataclass(frozen=True, slots=True)
class Gauge:
    """Turns the geometry's lines into three standardised distances."""

    lines: Yardstick
    mixed: Yardstick

    @classmethod
    def fit(cls, lines: np.ndarray) -> Self:
        yardstick = Yardstick.fit(lines, LEAST_UNITS)
        return cls(yardstick, Yardstick.fit(_mix(yardstick(lines)), 0.5))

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
        beyond = np.maximum(overall - (FARTHEST + isolation), 0)
        return np.array([overall - beyond + 2 * np.log1p(beyond / 2), isolation, standard[PEAK]])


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
        # A brief nightly job must not fall wholly among the rows held out.
        rows, held = window.rows[slots], held_out(slots, 1) if daily else held_out(slots)
        rows = _filled(rows, rng)
        fitted = rng.permutation(np.flatnonzero(~held))[: max(FIT_ROWS, len(rows) // 4)]
        suspect, young = window.wild[slots], len(rows) < YOUNG or daily
        sample = rows[fitted]
        if last and not young and not last.space.scale.varied.all():
            # A feature that did not vary while the window was young is not rare, but new.
            constant = (last.space.scale.varied == 0) & np.isfinite(last.space.scale.spread)
            novel = np.outer(suspect[fitted], constant)
            sample = np.where(novel, last.space.scale.median, sample)
        scale = Scale.fit(sample, slack)
        memory = memory_of(scale.apply(rows[-512:])) * (not daily)
        space, oddness = Space.fit(
            rows[fitted], scale, memory, rng, last.space if last else None, daily=daily
        )
        points = space.locate(rows)
        mode_share = DAILY_MODE_SHARE if daily else MODE_SHARE
        founders = len(rows) if daily else young * len(rows) // FOUNDING
        wild = find_wild(points, held, suspect, mode_share, founders, space, rng)
        window.wild[slots] = wild
        geometry = Geometry.fit(
            space, points[fitted], oddness, wild[fitted], rng, last.geometry if last else None
        )

        tested = rows[held & ~wild if (held & ~wild).any() else held]
        if memory.max() > 1:
            stretch = np.sqrt(1 + UNSEEN * memory / len(fitted))
            tested = scale.median + (tested - scale.median) * stretch
        lines, missing = _lines(geometry, tested)
        gauge = Gauge.fit(lines)
        distances, earlier = gauge(lines, missing), None
        if last:
            before = last.gauge(*_lines(last.geometry, tested))
            earlier = last.calibration.carried(before, distances)
        calibration = Calibration.fit(distances, earlier)

        normal = np.flatnonzero(~wild)[-FIT_ROWS:]
        rows, points = rows[normal], points[normal]
        echo = Echo.fit(points, geometry.space.whitening.along(points))
        probe = Probe.fit(rows, points, scale, rng, last.probe if last else None)
        return cls(geometry, gauge, calibration, echo, probe)

    def scores(self, distances: np.ndarray, *, local: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score, by isolation alone if `local`, and whether it is wild."""
        overall, isolation, peak = self.calibration(distances)
        least, most = WILD_SCORES
        wild = min(max(log10(WILD_FACTOR * self.calibration.rows), least), most)
        if local:
            return isolation, isolation >= wild
        apart = np.maximum(isolation, peak)
        return np.maximum(overall, apart - HANDICAP), np.maximum(overall, apart) >= wild


def _filled(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows, with the gaps of each often missing feature filled by draws from its values.

    Imputed means would hide its spread, and every real value would then look odd.
    """
    missing = np.isnan(rows)
    if missing.any():
        rows = rows.copy()
        for column in np.flatnonzero(missing.mean(axis=0) > OFTEN_MISSING):
            gaps = missing[:, column]
            values = rows[~gaps, column]
            if len(values) < FEWEST_VALUES:
                rows[:, column] = np.nan
            else:
                rows[gaps, column] = rng.choice(values, np.count_nonzero(gaps))
    return rows


def _lines(geometry: Geometry, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """For any number of levelled rows: their lines, and which values were missing."""
    lines = [geometry.measure(*geometry.space.points(part)).lines for part in spans(rows)]
    missing = np.isnan(rows)
    return np.hstack(lines)[:, : len(rows)], missing if missing.any() else None
