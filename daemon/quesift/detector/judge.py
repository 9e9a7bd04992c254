"""Scoring: everything that is fixed between two reviews, and what it makes of new rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quesift.detector.context import Context, Reading
from quesift.detector.episode import Episode
from quesift.detector.explanation import explain
from quesift.detector.level import UNTIED, Level
from quesift.detector.reference import Measures, Reference
from quesift.detector.regimes import Regimes
from quesift.detector.tiles import TILE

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
    measures: Measures
    vectors: np.ndarray
    reading: Reading


@dataclass(slots=True)
class Judge:
    level: Level
    reference: Reference
    context: Context
    regimes: Regimes
    episode: Episode | None
    daily: bool
    """Whether the time of day is among the features. A row is then judged by its neighbours
    alone, since a nightly job is far from the bulk and comes all at once."""

    @property
    def sticky(self) -> bool:
        """Whether normal rows resemble their neighbours in time, so that recent ones always push
        together and always look like a regime."""
        return self.daily or self.context.sticky

    def judge(self, rows: np.ndarray, start: int) -> Judged:
        """Score whole tiles of input rows, the first at place `start`. Changes nothing."""
        levelled = self.level.remove(rows, start)
        points, missing = self.reference.space.points(levelled)
        measures = self.reference.measure(points, missing)
        own, wild = self.reference.scores(measures.distances, local=self.daily)
        que = measures.que
        if self.episode:
            que = self.episode.focus.scores(points, measures.whitened)
            if not self.sticky:
                own = self.episode.sharpen(own, que)
        foreign, regime = self.regimes.assign(points, measures.plain, own)
        vectors = self.reference.traits.vectors(points, measures.along)
        if len(self.regimes):
            vectors[foreign] = 0
        reading = self.context.read(own, vectors, foreign if len(self.regimes) else None)
        score = own if self.daily else own + FOREIGN_LIFT * foreign + reading.lift
        crowded = wild & ~foreign
        reading.odd[:] |= np.count_nonzero(crowded.reshape(-1, TILE), axis=1) >= TILE // 4
        return Judged(
            *(score, que, regime, own, foreign, wild),
            *(levelled, points, missing, measures, vectors, reading),
        )

    def explain(self, judged: Judged, flagged: np.ndarray, start: int) -> tuple[np.ndarray, ...]:
        """The blame, and the expected values in input units, of the rows at these indices."""
        wanted = np.zeros(len(judged.score), bool)
        wanted[flagged] = True
        in_tiles = np.flatnonzero(wanted.reshape(-1, TILE).any(axis=1).repeat(TILE))
        missing = None if judged.missing is None else judged.missing[in_tiles]
        blame, surprise, expected = explain(judged.points[in_tiles], missing, self.reference.geometry)
        picked = np.flatnonzero(wanted[in_tiles])
        levelled = self.reference.space.rows(expected[picked])
        return blame[picked], surprise[picked], self.level.restore(levelled, start + flagged)

    def levels(self, judged: Judged, count: int, start: int) -> np.ndarray:
        """(tiles, d + 1) Where the normal rows of each of the first tiles put level and gain."""
        normal = ~(judged.foreign | judged.wild)[:count]
        plain = judged.measures.plain[:count]
        moved, grown = self.reference.traits.means(judged.vectors[:count], plain, normal)
        places = start + np.arange(TILE // 2, count, TILE)
        gain = self.level.gain(places)
        offset = self.level.offset(places) + moved * self.leverage * np.exp(gain)
        return np.concatenate([offset, gain + grown], axis=1)

    @property
    def leverage(self) -> np.ndarray:
        """(d,) The change of level that moves a point by 1; 0 for a feature that is not followed."""
        space = self.reference.space
        return np.where(space.scale.varied > UNTIED, space.scale.spread / space.weights, 0)
