"""Scoring: everything that is fixed between two reviews, and what it makes of new rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quesift.detector.calibration import Calibration
from quesift.detector.context import Context, Reading
from quesift.detector.episode import Episode
from quesift.detector.explanation import explain
from quesift.detector.level import Level
from quesift.detector.reference import Distances, Reference
from quesift.detector.regimes import Regimes
from quesift.detector.tiles import TILE

# Isolation gets a fifth of the false alarms that the overall distance gets.
ISOLATION_HANDICAP = 0.7
# A row this isolated is taken for an outlier, and not for the tail of the normal rows.
WILD = 5.0
FOREIGN_LIFT = 4.0


class Judged(NamedTuple):
    """Whole tiles of rows, with their scores and all that learning from them needs."""

    score: np.ndarray
    que: np.ndarray
    regime: np.ndarray
    own: np.ndarray
    """The score before the context and the regimes add to it."""
    foreign: np.ndarray
    wild: np.ndarray
    levelled: np.ndarray
    points: np.ndarray
    missing: np.ndarray | None
    distances: Distances
    vectors: np.ndarray
    reading: Reading


@dataclass(slots=True)
class Judge:
    level: Level
    reference: Reference
    overall: Calibration
    isolation: Calibration
    context: Context
    regimes: Regimes
    episode: Episode | None
    daily: bool
    """Whether the time of day is among the features. A row is then judged by its neighbours
    alone, since a nightly job is far from the bulk and comes all at once."""

    def judge(self, rows: np.ndarray, start: int) -> Judged:
        """Score whole tiles of input rows, the first at place `start`. Changes nothing."""
        levelled = self.level.remove(rows, start)
        points, missing = self.reference.space.points(levelled)
        distances = self.reference.measure(points, missing)
        own = isolation = self.isolation(distances.isolation)
        if not self.daily:
            own = np.maximum(self.overall(distances.overall), isolation - ISOLATION_HANDICAP)
        que = distances.que
        if self.episode:
            que = self.episode.focus.scores(points, distances.whitened)
            own = self.episode.sharpen(own, que)
        foreign, regime = self.regimes.assign(points, distances.plain, own)
        vectors = self.reference.vectors(points, distances)
        if len(self.regimes):
            vectors[foreign] = 0
        reading = self.context.read(own, vectors, foreign if len(self.regimes) else None)
        score = own + FOREIGN_LIFT * foreign + (0 if self.daily else reading.lift)
        return Judged(
            *(score, que, regime, own, foreign, isolation >= WILD),
            *(levelled, points, missing, distances, vectors, reading),
        )

    def explain(self, judged: Judged, flagged: np.ndarray, start: int) -> tuple[np.ndarray, ...]:
        """The blame, and the expected values in input units, of the rows at these indices."""
        wanted = np.zeros(len(judged.score), bool)
        wanted[flagged] = True
        in_tiles = np.flatnonzero(wanted.reshape(-1, TILE).any(axis=1).repeat(TILE))
        missing = None if judged.missing is None else judged.missing[in_tiles]
        blame, expected = explain(judged.points[in_tiles], missing, self.reference.geometry)
        picked = np.flatnonzero(wanted[in_tiles])
        levelled = self.reference.space.rows(expected[picked])
        return blame[picked], self.level.restore(levelled, start + flagged)

    def levels(self, judged: Judged, count: int, start: int) -> np.ndarray:
        """(tiles, d + 1) Where the normal rows of each of the first tiles put level and gain."""
        normal = ~(judged.foreign | judged.wild)[:count].reshape(-1, 1, TILE)
        shares = normal / np.maximum(normal.sum(axis=2, keepdims=True), 1).astype(np.float32)
        seen = self.reference.mean_traits(shares, judged.vectors[:count], judged.distances)
        places = start + np.arange(TILE // 2, count, TILE)
        gain = self.level.gain(places)
        offset = self.level.offset(places) + seen[:, :-1] * self.reference.stretch * np.exp(gain)
        return np.concatenate([offset, gain + seen[:, -1:]], axis=1)
