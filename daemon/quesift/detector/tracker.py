"""A fitted model: it notes the rows it has scored, and at each review learns the normal ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quesift.detector import drift
from quesift.detector.context import HISTORY, Context
from quesift.detector.judge import Judge, Judged
from quesift.detector.level import Level
from quesift.detector.recent import Recent
from quesift.detector.reference import Reference
from quesift.detector.regimes import Regimes
from quesift.detector.schedule import Schedule
from quesift.detector.tiles import TILE, padded, whole
from quesift.detector.trend import Trend
from quesift.detector.watch import Watch
from quesift.detector.window import Window

# Tiles wait for this many more before they are learned, since an episode is noticed late.
DELAY = 2
# Rows of this score are in excess at this share, which is fourteen times their own.
RARE, EXCESS, FEWEST_IN_EXCESS = 3.0, 0.014, 5
# A refit comes when this share of the window is new. A small window has more to gain from one.
REFIT_SHARE, SMALL_REFIT_SHARE, SMALL = 0.6, 0.4, 1500
# About two normal rows in three score less.
ORDINARY = 0.5


@dataclass(slots=True)
class Tracker:
    judge: Judge
    window: Window
    recent: Recent
    schedule: Schedule
    place: int
    """Rows read, up to the last whole tile."""
    ordinary: int = 0
    """Rows since the last review that the old normal would account for."""

    @classmethod
    def start(cls, rows: np.ndarray, limit: int, rng: np.random.Generator, daily: bool) -> Self:
        """Learn from the input rows of a warm-up, for a window of at most `limit` rows."""
        count, width = rows.shape
        level, tested = Level.fit(rows), min(whole(count), 4096)
        start = count - tested
        # The warm-up may be drifting already. If so, a second pass mends what the first missed.
        for passes_left in (2, 1, 0):
            window = Window.of(level.remove(rows, 0), limit)
            reference = Reference.fit(window, level.slack, rng, None, daily=daily)
            context = Context.empty(len(reference.echo.centre))
            judge = Judge(level, reference, context, Regimes.none(width), None, daily)
            judged = judge.judge(rows[start:], start)
            if daily or not passes_left:
                break
            seen, was_moving = drift.observe(judge, judged, tested, start), level.moving
            counts = TILE - judged.wild.reshape(-1, TILE).sum(axis=1)
            level.offset = Trend.flat(width)
            drift.follow_offset(judge, drift.middles(start, len(seen)), counts, seen)
            if not (level.moving or was_moving):
                break
        context.prime(judged.reading.signals, reference.echo.bias)
        return cls(judge, window, Recent.after(window.rows), Schedule(count // 2), count)

    @property
    def troubled(self) -> bool:
        return bool(self.judge.episode or len(self.judge.regimes))

    @property
    def foreign_share(self) -> float:
        """The share of the latest rows that the reference does not know."""
        recent = self.recent
        unknown = recent.foreign[recent.history] | recent.wild[recent.history]
        return float(unknown.mean()) if self.troubled else 0.0

    def absorb(self, judged: Judged, count: int) -> bool:
        """Note the first `count` rows, which are whole tiles. Returns whether a review is due."""
        tiles, reading = count // TILE, judged.reading
        self.recent.append(
            rows=judged.levelled[:count].reshape(tiles, TILE, -1),
            distances=judged.distances[:, :count].reshape(-1, tiles, TILE).transpose(1, 0, 2),
            foreign=judged.foreign[:count].reshape(tiles, TILE),
            wild=judged.wild[:count].reshape(tiles, TILE),
            levels=drift.observe(self.judge, judged, count, self.place),
            signals=reading.signals[:, :count].reshape(2, tiles, TILE).sum(axis=2).T,
            tainted=reading.odd[:tiles] | (self.judge.episode is not None),
        )
        self.judge.context.advance(reading.signals[:, :count], judged.vectors[:count])
        self.ordinary += int(np.count_nonzero(((judged.own < ORDINARY) & ~judged.foreign)[:count]))
        self.place += count
        return self.schedule.advance(reading, count)

    def look(self, watch: Watch) -> None:
        schedule = self.schedule
        if schedule.wants_look(self.troubled, self.foreign_share):
            if not watch.look(self.place, schedule.settled, alarm=schedule.alarm, odd=schedule.odd):
                self.forget_trouble()
            self.schedule.looked(self.foreign_share)

    def learn(self, keep: float, limit: int, rng: np.random.Generator) -> int:
        """Learn the tiles that are old enough and clean, and return how many rows they held.

        Each of those rows enters the window with the chance `keep`.
        """
        judge, recent = self.judge, self.recent
        tiles = np.arange(HISTORY // TILE - DELAY, recent.count - DELAY)
        tiles = tiles[~recent.learned[tiles]]
        if not len(tiles):
            return 0
        clean = ~recent.tainted[tiles[:, None] + np.arange(DELAY + 1)].any(axis=1)
        self._mark_excess()
        known, wild = ~recent.foreign[tiles], recent.wild[tiles]
        if np.isnan(recent.rows[: recent.count, :, 0]).any():
            known &= ~np.isnan(recent.rows[tiles]).all(axis=2)
        normal = known & ~wild
        if not judge.daily:
            places = drift.middles(self.place - TILE * recent.count, recent.count)[tiles]
            counts, seen = normal.sum(axis=1), recent.levels[tiles]
            drift.follow_offset(judge, places, counts * clean, seen)
            if len(judge.regimes) > 1:
                # A flood on all sides leaves rows among the normal ones, which pass for growth.
                counts = counts * (counts > TILE // 2)
            drift.follow_gain(judge, places, counts, seen, clean)
        if not clean.any():
            return 0
        judge.context.learn(recent.signals[tiles[clean]])
        distances = recent.distances[tiles].transpose(1, 0, 2).reshape(3, -1)
        judge.reference.calibration.learn(distances.compress((normal.T & clean).T.ravel(), axis=1))
        known &= clean[:, None]
        tile, row = np.nonzero(known & (rng.random(known.shape) < keep))
        self.window.add(recent.rows[tiles[tile], row], wild[tile, row], limit)
        return int(np.count_nonzero(known))

    def _mark_excess(self) -> None:
        """Take rare rows for wild while they come far too often, or they would become the tail."""
        recent, judge = self.recent, self.judge
        if judge.sticky:
            return
        distances = recent.distances[: recent.count].transpose(1, 0, 2).reshape(3, -1)
        scores, wild = judge.reference.scores(distances, local=False)
        rare = (scores >= RARE).reshape(-1, TILE) & ~recent.foreign[: recent.count]
        calm = ~recent.tainted[: recent.count]
        rows, mild = TILE * np.count_nonzero(calm), rare & ~wild.reshape(-1, TILE)
        # Among far outliers alone, the few mild rows are normal, and the tail needs them.
        in_excess = np.count_nonzero(rare[calm]) >= max(EXCESS * rows, FEWEST_IN_EXCESS)
        if in_excess and np.count_nonzero(mild[calm]) >= EXCESS * rows / 4:
            recent.wild[: recent.count] |= rare

    @property
    def stale(self) -> bool:
        share = SMALL_REFIT_SHARE if self.window.count < SMALL else REFIT_SHARE
        return self.window.fresh >= share * self.window.count and not self.judge.episode

    def refit(self, watch: Watch) -> None:
        judge, before = self.judge, self.judge.reference
        self.window.fresh = 0
        judge.reference = Reference.fit(
            self.window, judge.level.slack, watch.rng, before, daily=judge.daily
        )
        # Vectors of two fits are not comparable.
        judge.context.last_tile = np.zeros((TILE, len(judge.reference.echo.centre)), np.float32)
        if len(judge.regimes):
            watch.carry_over(before.space)

    def end_review(self, longest: float) -> None:
        self.recent.slide()
        self.ordinary = 0
        self.schedule.plan(longest, self.judge.episode is not None)

    def forget_trouble(self) -> None:
        """Keep what was learned, and drop the latest rows and all that they suggested."""
        judge = self.judge
        judge.episode, judge.regimes = None, judge.regimes.cleared()
        judge.context.discount(np.ones(HISTORY, bool))
        self.recent = Recent.after(self.window.rows[self.window.oldest_first()[-HISTORY:]])
        self.schedule = replace(self.schedule, settled=0, alarm=False, odd=False)

    def joined(self, rows: np.ndarray, born_by: float, rng: np.random.Generator) -> np.ndarray:
        """The latest input rows, less those of younger regimes, shuffled with old normal ones."""
        level, regimes = self.judge.level, self.judge.regimes
        levelled = level.remove(padded(rows), self.place - len(rows))[: len(rows)]
        inside = regimes.inside(self.judge.reference.space.locate(levelled))
        lasting = rows[~inside[regimes.births > born_by].any(axis=0)]
        old = self.window.sample(len(rows), rng)
        old = np.resize(old, (max(len(rows) // 8, len(rows) - len(lasting)), rows.shape[1]))
        old = level.restore(old, np.full(len(old), self.place))
        return rng.permutation(np.concatenate([old, lasting]))
