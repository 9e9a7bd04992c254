"""Learning: the reviews that look for episodes and regimes, and take in the normal rows."""

from copy import deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Self

import numpy as np

from quesift.detector.calibration import Calibration
from quesift.detector.context import HISTORY, Context
from quesift.detector.episode import Episode, is_split
from quesift.detector.judge import Judge, Judged
from quesift.detector.level import Level, Trend
from quesift.detector.recent import Recent
from quesift.detector.reference import Reference
from quesift.detector.regimes import Regimes, find_regimes
from quesift.detector.tiles import TILE, padded, whole
from quesift.detector.window import Window, held_out
from quesift.robust.covariance import squared_lengths
from quesift.settings.detector import DetectorSettings

# Tiles wait this long to be learned, since an episode is noticed only after it has begun.
DELAY = 2
ALLOW, MENDED = 0.3, 0.6
PACE_ROWS = 128
# SIFT looks at least this often, for a regime that is neither odd nor off centre.
PATROL = 8192
REFIT_SHARE = 1 / 3
# Changes of the spread up to this size are followed even in an episode.
SMALL_GAIN = 0.08
LEAST_RADIUS, MOVING_RADIUS = 0.1, 0.35


@dataclass(slots=True)
class Tracker:
    judge: Judge
    window: Window
    recent: Recent
    place: int
    """Rows read, in whole tiles since the warm-up."""
    settled: int
    """Rows since the last surprise. The next review comes after a quarter as many again."""
    unreviewed: int = 0
    due: int = TILE
    alarm: bool = False
    """Whether the latest tile looked odd or shifted."""
    odd: bool = False
    armed: bool = True
    """Whether an alarm brings the next review forward."""
    patrolled: int = 0
    ordinary: int = 0
    """Rows since the last review that the old normal would account for."""
    next_id: int = 1
    fresh: bool = True

    @classmethod
    def start(
        cls, rows: np.ndarray, settings: DetectorSettings, rng: np.random.Generator, daily: bool
    ) -> Self:
        """Learn from the input rows of a warm-up."""
        level = Level.fit(rows, follow=not daily)
        levelled = level.remove(rows, 0)
        window = Window(levelled[:0], np.zeros(0, bool))
        window.add(levelled, np.zeros(len(rows), bool), settings.window)
        reference = _fit(window, level, rng, None, daily)
        context = Context.empty(len(reference.traits.centre))
        regimes = Regimes.none(rows.shape[1])
        judge = Judge(level, reference, context, regimes, None, daily)
        tested = min(whole(len(rows)), 4096)
        signals = judge.judge(rows[-tested:], len(rows) - tested).reading.signals
        signals[0] -= signals[0].mean()
        context.learn(signals.reshape(2, -1, TILE).sum(axis=2).T, memory=1e-9)
        return cls(judge, window, Recent.after(levelled), len(rows), len(rows) // 2)

    def usable(self, judged: Judged, count: int) -> int:
        """How many of the first `count` rows come before the next review."""
        tiles = count // TILE
        if self.armed and tiles:
            alarms = (judged.reading.odd | judged.reading.shifted)[:tiles]
            if alarms.any():
                return TILE * (int(alarms.argmax()) + 1)
        return count

    def absorb(self, judged: Judged, count: int) -> bool:
        """Note the first `count` rows, in whole tiles. Returns whether a review is due."""
        tiles, reading, distances = count // TILE, judged.reading, judged.measures.distances
        self.recent.append(
            rows=judged.levelled[:count].reshape(tiles, TILE, -1),
            distances=distances[:, :count].reshape(-1, tiles, TILE).transpose(1, 0, 2),
            foreign=judged.foreign[:count].reshape(tiles, TILE),
            wild=judged.wild[:count].reshape(tiles, TILE),
            levels=self.judge.levels(judged, count, self.place),
            signals=reading.signals[:, :count].reshape(2, tiles, TILE).sum(axis=2).T,
            tainted=reading.odd[:tiles] | (self.judge.episode is not None),
        )
        self.judge.context.advance(reading.signals[:, :count], judged.vectors[:count])
        self.ordinary += int(np.count_nonzero((judged.own < 0.5)[:count] & ~judged.foreign[:count]))
        self.place += count
        self.settled += count
        self.unreviewed += count
        self.odd = bool(reading.odd[tiles - 1])
        self.alarm = self.odd or bool(reading.shifted[tiles - 1])
        if self.alarm and self.armed:
            self.settled = 0
        return self.unreviewed >= self.due or (self.alarm and self.armed)

    def look(self, settings: DetectorSettings, rng: np.random.Generator, now: float) -> None:
        """Decide whether an episode is on, and which regimes are foreign."""
        judge, recent = self.judge, self.recent
        patrol = self.place - self.patrolled >= PATROL
        last, judge.episode = judge.episode, None
        if not (self.alarm or len(judge.regimes) or patrol):
            return
        self.patrolled = self.place
        space, tiles = judge.reference.space, slice(recent.count - HISTORY // TILE, recent.count)
        points = space.locate(recent.latest(HISTORY))
        latest = points[-self.settled - 2 * TILE :]
        if self.alarm or judge.regimes.leaky:
            held = space.locate(self.window.sample(512, rng, held=True))
            unexplained = points[~recent.foreign[tiles].ravel()]
            mixed = self.odd or judge.regimes.leaky
            if mixed or (not judge.sticky and is_split(unexplained, held, judge.reference)):
                if judge.level.moving and self._mend_level(held):
                    return
                judge.episode = Episode.fit(latest, held, judge.reference, rng, last)
                recent.tainted[recent.count - DELAY : recent.count] = True
        if not judge.sticky or recent.wild[recent.count - 2 : recent.count].mean() > 0.5 * settings.min_share:
            self._list_regimes(latest, settings, rng, now)
        else:
            judge.regimes = Regimes.none(points.shape[1])
        if len(judge.regimes):
            foreign = judge.regimes.contains(points, squared_lengths(points))
            recent.foreign[tiles] |= foreign.reshape(-1, TILE)
            judge.context.signals[:, foreign] = 0
            judge.context.last_tile[foreign[-TILE:]] = 0

    def _mend_level(self, held: np.ndarray) -> bool:
        """Where the level's own error explains an alarm, correct the level and drop the alarm."""
        judge, level, reference = self.judge, self.judge.level, self.judge.reference
        levelled = self.recent.latest(4 * TILE)[-min(4 * TILE, whole(self.settled + 2 * TILE)) :]
        start = self.place - len(levelled)
        rows = level.restore(levelled, np.arange(start, self.place))
        points = reference.space.locate(levelled)
        width = points.shape[1]
        error = (points.clip(-3, 3).mean(axis=0) - reference.traits.centre[:width]) * judge.leverage
        error *= np.exp(level.gain.line[0])
        allowed = ALLOW * judge.leverage + 0.5 * np.abs(level.offset.line[1]) * (self.place - level.offset.at + 256)
        still = replace(level, offset=Trend.flat(width), gain=Trend.flat(1))
        moved = deepcopy(level)
        moved.offset.move(error.clip(-allowed, allowed))

        def misfit(candidate: Level) -> tuple[float, np.ndarray]:
            points, missing = reference.space.points(candidate.remove(rows, start))
            scores, _ = reference.scores(reference.measure(points, missing).distances, local=False)
            return float(np.minimum(scores, 2).mean()), points

        for candidate in (still, moved):
            oddness, points = misfit(candidate)
            off = reference.traits.vectors(points, reference.space.whitening.along(points)).mean(axis=0)
            if oddness < MENDED and off @ off * len(points) < 4 * judge.context.echo_variance**.5 * (np.vdot(v := reference.traits.vectors(held, reference.space.whitening.along(held)), v) / len(v)) and (judge.sticky or not is_split(points, held, reference)):
                judge.level, judge.regimes = candidate, Regimes.none(width)
                judge.context.signals[:], judge.context.last_tile[:] = 0, 0
                self.recent = Recent.after(candidate.remove(rows, start))
                self.alarm, self.fresh = False, True
                return True
        return False

    def _list_regimes(
        self, points: np.ndarray, settings: DetectorSettings, rng: np.random.Generator, now: float
    ) -> None:
        judge, space = self.judge, self.judge.reference.space
        wide = points.shape[1] > 64
        normal = space.locate(self.window.sample(1024 if wide else 2048, rng, held=wide))
        judge.regimes = find_regimes(
            points,
            normal,
            judge.regimes,
            space.whitening if judge.episode and not judge.sticky else None,
            settings.min_share,
            rng,
            self.next_id,
            now,
            MOVING_RADIUS if judge.level.moving else LEAST_RADIUS,
        )
        if (highest := int(judge.regimes.ids.max(initial=0))) >= self.next_id:
            self.next_id = highest + 1
            self.recent.tainted[self.recent.count - HISTORY // TILE : self.recent.count] = True

    def learn(self, keep: float, settings: DetectorSettings, rng: np.random.Generator) -> int:
        """Learn the tiles that are old enough and clean. Returns how many rows those held."""
        judge, recent, first = self.judge, self.recent, HISTORY // TILE
        tiles = np.arange(first if self.fresh else first - DELAY, recent.count - DELAY)
        if self.fresh:
            recent.tainted[:first], recent.wild[:first], self.fresh = True, True, False
        if not len(tiles):
            return 0
        clean = ~(recent.tainted[tiles] | recent.tainted[tiles + 1] | recent.tainted[tiles + 2])
        if not judge.daily:
            self._follow(tiles, clean)
        tiles = tiles[clean]
        if not len(tiles):
            return 0
        judge.context.learn(recent.signals[tiles])
        known, wild = ~recent.foreign[tiles], recent.wild[tiles]
        judge.reference.calibrate(recent.distances[tiles].transpose(1, 0, 2)[:, known & ~wild])
        tile, row = np.nonzero(known & (rng.random(known.shape) < keep))
        self.window.add(recent.rows[tiles[tile], row], wild[tile, row], settings.window)
        return int(np.count_nonzero(known))

    def _follow(self, tiles: np.ndarray, clean: np.ndarray) -> None:
        recent, level, traits = self.recent, self.judge.level, self.judge.reference.traits
        space, slowness = self.judge.reference.space, max(1, self.judge.context.echo_variance**0.5 / 1.5)
        places = self.place - (recent.count - tiles) * TILE + TILE // 2
        counts = TILE - (recent.foreign[tiles] | recent.wild[tiles]).sum(axis=1)
        offsets, gains = recent.levels[tiles, :-1], recent.levels[tiles, -1:]
        if (use := clean & (counts > 0)).any():
            noise = traits.noise[:-1] * (self.judge.leverage * np.exp(level.gain.line[0])) ** 2
            level.offset.learn(places[use], counts[use], offsets[use], noise * np.maximum(1 + space.memory, slowness), traits.freedom)
        if not clean.all() and traits.noise[-1] < 0.01:
            # Wide rows are all much of a length, so the slightest growth looks like an episode.
            use |= (counts > 0) & (np.abs(gains - level.gain(places))[:, 0] < SMALL_GAIN)
        if use.any():
            noise = traits.noise[-1:] * max(slowness, self.judge.context.oddness_variance) + 1e-6
            level.gain.learn(places[use], counts[use], gains[use], noise)

    @property
    def stale(self) -> bool:
        return self.window.fresh >= REFIT_SHARE * self.window.count and not self.judge.episode

    def refit(self, settings: DetectorSettings, rng: np.random.Generator, now: float) -> None:
        judge, before = self.judge, self.judge.reference.space
        judge.reference = _fit(self.window, judge.level, rng, judge.reference, judge.daily)
        judge.context.last_tile = np.zeros((TILE, len(judge.reference.traits.centre)), np.float32)
        if len(judge.regimes):
            space = judge.reference.space
            means = space.locate(before.rows(judge.regimes.means))
            judge.regimes = replace(judge.regimes, means=means)
            self._list_regimes(space.locate(self.recent.latest(HISTORY)), settings, rng, now)

    def schedule(self, most: float) -> None:
        """End the review. The next comes soon after a surprise, and ever later while none comes."""
        self.recent.slide()
        self.armed = not self.alarm and not self.judge.episode
        drifting = self.alarm and not self.judge.episode
        self.due = whole(min(self.settled / 4, most, 4 * TILE if drifting else most))
        self.unreviewed = self.ordinary = 0

    @property
    def foreign_share(self) -> float:
        recent = self.recent
        tiles = slice(recent.count - HISTORY // TILE, recent.count)
        if not (self.judge.episode or len(self.judge.regimes)):
            return 0.0
        return float((recent.foreign[tiles] | recent.wild[tiles]).mean())

    def joined(self, rows: np.ndarray, born_by: float, rng: np.random.Generator) -> np.ndarray:
        """The latest input rows, less those of younger regimes, shuffled with old normal ones."""
        judge, level = self.judge, self.judge.level
        points = judge.reference.space.points(level.remove(padded(rows), self.place - len(rows)))[0]
        inside = judge.regimes.inside(points, squared_lengths(points))[:, : len(rows)]
        old = self.window.sample(len(rows) // 2, rng)
        old = level.restore(old, np.full(len(old), self.place))
        lasting = rows[~inside[judge.regimes.births > born_by].any(axis=0)]
        return rng.permutation(np.concatenate([old, lasting]))

    def rebase(self) -> None:
        judge = self.judge
        judge.episode, judge.regimes = None, Regimes.none(len(judge.level.unit))
        judge.context.signals[:], judge.context.last_tile[:] = 0, 0
        self.settled, self.alarm, self.odd, self.fresh = 0, False, False, True
        self.schedule(TILE)


def _fit(window, level, rng, last, daily):
    window.fresh = 0
    # A moving level is never known exactly, and its error must not pass for the whole spread.
    least_spread = (np.abs(level.offset.line[1]) * PACE_ROWS).astype(np.float32)
    return Reference.fit(window, least_spread, rng, last, daily=daily)
