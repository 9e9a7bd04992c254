"""Scoring: everything that is fixed between two reviews, and what it makes of new rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quesift.detector.context import Context, Reading
from quesift.detector.episode import Episode
from quesift.detector.explanation import explain
from quesift.detector.geometry import Measures
from quesift.detector.level import Level
from quesift.detector.reference import Reference
from quesift.detector.regimes import Regimes
from quesift.detector.tiles import TILE, tiles_with

# What a foreign regime adds to the scores of its rows.
FOREIGN_LIFT = 4.0
# So many wild rows in a tile are an episode, however restless the stream is otherwise.
CROWD = TILE // 4


class Judged(NamedTuple):
    """Whole tiles of rows, with their scores and all that learning from them needs."""

    score: np.ndarray
    que: np.ndarray
    regime: np.ndarray
    own: np.ndarray
    """The score before the context and the regimes add to it."""
    foreign: np.ndarray
    """In a foreign regime's region, or strayed from it. Under a flood the strays can outnumber
    the normal rows, so they must not be learned either."""
    wild: np.ndarray
    levelled: np.ndarray
    points: np.ndarray
    missing: np.ndarray | None
    measures: Measures
    distances: np.ndarray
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
        measures = self.reference.geometry.measure(points, missing)
        distances = self.reference.gauge(measures.lines, missing)
        own, wild = self.reference.scores(distances, local=self.daily)
        que = measures.que
        if self.episode:
            que = self.episode.focus.scores(points, measures.whitened)
            if not self.sticky:
                own = self.episode.sharpen(own, que)
        inside, regime = self.regimes.assign(points, own)
        foreign = regime > 0
        vectors = self.reference.echo.vectors(points, measures.along)
        if len(self.regimes):
            vectors[foreign] = 0
        reading = self.context.read(
            own, vectors, self.reference.echo.bias, foreign if len(self.regimes) else None
        )
        score = own if self.daily else own + FOREIGN_LIFT * inside + reading.lift
        if np.count_nonzero(wild) >= CROWD:
            reading.odd[(wild & ~foreign).reshape(-1, TILE).sum(axis=1) >= CROWD] = True
        return Judged(
            score,
            que,
            regime,
            own,
            foreign,
            wild,
            levelled,
            points,
            missing,
            measures,
            distances,
            vectors,
            reading,
        )

    def explain(self, judged: Judged, flagged: np.ndarray, start: int) -> tuple[np.ndarray, ...]:
        """For the rows at these indices: the blame, its total, and the expected input values."""
        wanted = np.zeros(len(judged.score), bool)
        wanted[flagged] = True
        in_tiles = tiles_with(wanted)
        missing = None if judged.missing is None else judged.missing[in_tiles]
        points, along = judged.points[in_tiles], judged.measures.along[in_tiles]
        blame, surprise, expected = explain(
            points, along, missing, wanted[in_tiles], self.reference.geometry
        )
        picked = np.flatnonzero(wanted[in_tiles])
        levelled = self.reference.space.rows(expected[picked])
        return blame[picked], surprise[picked], self.level.restore(levelled, start + flagged)
