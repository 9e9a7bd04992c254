"""Decides whether an episode is on, and which regimes are foreign."""

from dataclasses import dataclass, replace

import numpy as np

from quesift.detector import drift
from quesift.detector.context import HISTORY
from quesift.detector.episode import Episode, is_split
from quesift.detector.judge import Judge
from quesift.detector.recent import Recent
from quesift.detector.regimes import find_regimes
from quesift.detector.space import Space
from quesift.detector.tiles import TILE
from quesift.detector.window import Window

# The least radius of a regime, in spreads a feature. A moving level blurs tied values more.
STILL_RADIUS, MOVING_RADIUS = 0.1, 0.35
# Past this width a fit flatters its own rows, so that only held-out ones can stand for new rows.
WIDE = 64


@dataclass(frozen=True, slots=True)
class Watch:
    """One review's view of a model, whose judge and recent rows it changes."""

    judge: Judge
    window: Window
    recent: Recent
    min_share: float
    now: float
    rng: np.random.Generator

    def look(self, place: int, since: int, *, alarm: bool, odd: bool) -> bool:
        """Look at the rows `since` the last surprise. False if the level's error explains them."""
        judge, recent = self.judge, self.recent
        space, last = judge.reference.space, judge.episode
        judge.episode = None
        points = space.locate(recent.latest(HISTORY))
        since = min(HISTORY, since // TILE * TILE + 2 * TILE)
        if alarm or judge.regimes.leaky:
            held = space.locate(self.window.sample(512, self.rng, held=True))
            unexplained = points[~recent.foreign[recent.history].ravel()]
            mixed = odd or judge.regimes.leaky
            if mixed or (not judge.sticky and is_split(unexplained, held, judge.reference)):
                levelled = recent.latest(min(since, 4 * TILE))
                start = place - len(levelled)
                if judge.level.moving and (level := drift.mended(judge, levelled, start, held)):
                    judge.level = level
                    return False
                judge.episode = Episode.fit(points[-since:], held, judge.reference, self.rng, last)
                recent.taint(2)
        # On a sticky stream the recent rows always look like a regime, and are one only if wild.
        if judge.sticky and recent.wild[recent.history][-2:].mean() <= self.min_share / 2:
            judge.regimes = judge.regimes.cleared()
        else:
            self._list_regimes(points[-since:])
        if len(judge.regimes):
            foreign = judge.regimes.contains(points)
            recent.foreign[recent.history] |= foreign.reshape(-1, TILE)
            judge.context.discount(foreign)
        return True

    def carry_over(self, before: Space) -> None:
        """Express the regimes in the space of a new reference."""
        judge, space = self.judge, self.judge.reference.space
        means = space.locate(before.rows(judge.regimes.means))
        judge.regimes = replace(judge.regimes, means=means)
        self._list_regimes(space.locate(self.recent.latest(HISTORY)))

    def _list_regimes(self, points: np.ndarray) -> None:
        judge, space, known = self.judge, self.judge.reference.space, self.judge.regimes
        wide = points.shape[1] > WIDE
        judge.regimes = find_regimes(
            points,
            space.locate(self.window.sample(1024 if wide else 2048, self.rng, held=wide)),
            known,
            space.whitening if judge.episode and not judge.sticky else None,
            self.rng,
            min_share=self.min_share,
            least_radius=MOVING_RADIUS if judge.level.moving else STILL_RADIUS,
            now=self.now,
        )
        if judge.regimes.last_id > known.last_id:
            self.recent.taint(HISTORY // TILE)
