"""The detector: warm up, then score, absorb and review, tile by tile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quesift.detector.adoption import Adoption, Pace, Spell
from quesift.detector.clock import Clock
from quesift.detector.context import HISTORY
from quesift.detector.state import flatten, unflatten
from quesift.detector.tiles import SPAN_VALUES, TILE, padded, span
from quesift.detector.tracker import Tracker
from quesift.detector.verdicts import Status, Tally, Verdicts
from quesift.detector.warmup import Warmup
from quesift.detector.watch import Watch
from quesift.settings.detector import DetectorSettings

DAY = 86_400
# Without times, a long stream is thinned to one row in this many.
UNTIMED_STRIDE = 16
# While adoption is in question, reviews are at most this many seconds apart.
SPELL_SECONDS = 20
# While the level moves, they are at most this many rows apart.
MOVING_PERIOD = 512


@dataclass(slots=True)
class Memory:
    """Everything that a model has learned."""

    unfinished: np.ndarray
    """The rows of the tile in progress. They have their scores, and are scored again with the
    rest of their tile."""
    warmup: Warmup | None
    daily: bool
    tracker: Tracker | None = None
    spell: Spell | None = None
    clock: Clock = field(default_factory=Clock)
    pace: Pace = field(default_factory=lambda: Pace(0, 0, 0))
    learned: int = 0
    refits: int = 0


class Detector:
    """Scores a stream of rows, each from earlier rows alone, however they are batched.

    `daily` says that the time of day is among the features. The warm-up then lasts a day as well.
    """

    def __init__(
        self, width: int, settings: DetectorSettings | None = None, *, daily: bool = False
    ) -> None:
        if width < 1:
            raise ValueError("a detector needs at least one feature")
        self.width = width
        self.settings = settings or DetectorSettings()
        self._span = span(width)
        self._memory = Memory(np.zeros((0, width)), Warmup(np.zeros((0, width))), daily)

    def process(self, rows: ArrayLike, times: ArrayLike | None = None) -> Verdicts:
        """Score and learn `rows` (n, width), with their `times` (n,) in milliseconds.

        NaN and infinite values count as missing.
        """
        rows = np.ascontiguousarray(rows, float)
        stamps = None if times is None else np.asarray(times)
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"expected rows of shape (n, {self.width}), got {rows.shape}")
        if stamps is not None and stamps.shape != (len(rows),):
            raise ValueError(f"expected {len(rows)} times, got shape {stamps.shape}")
        tally = Tally(len(rows), self.width, self.settings.false_alarm_rate)
        # Input near the end of float64's range overflows on its way to being clipped.
        with np.errstate(over="ignore", invalid="ignore"):
            while (done := tally.done) < len(rows):
                step = self._warm if self._memory.warmup else self._score
                step(rows[done:], None if stamps is None else stamps[done:], tally)
        return tally.verdicts()

    def _warm(self, rows: np.ndarray, times: np.ndarray | None, tally: Tally) -> None:
        memory, settings = self._memory, self.settings
        assert memory.warmup
        warmup, clock = memory.warmup, memory.clock
        wanted = settings.warmup - warmup.seen
        count = min(len(rows), wanted if wanted > 0 else TILE - warmup.seen % TILE)
        warmup.add(rows[:count], settings.warmup, settings.window)
        clock.note(None if times is None else times[:count])
        tally.done += count
        if warmup.seen == settings.warmup or (wanted <= 0 and warmup.seen % TILE == 0):
            clock.settle()
            if not (memory.daily and clock.running and clock.seconds < DAY):
                memory.pace = Pace.of_normal(warmup.seen, clock.seconds)
                memory.warmup = None
                self._start(warmup.rows, tally)
                memory.learned = warmup.seen

    def _score(self, rows: np.ndarray, times: np.ndarray | None, tally: Tally) -> None:
        memory = self._memory
        assert memory.tracker
        tracker, schedule, old = memory.tracker, memory.tracker.schedule, len(memory.unfinished)
        rows = rows[: min(schedule.due - schedule.unreviewed, self._span) - old]
        if old:
            rows = np.concatenate([memory.unfinished, rows])
        judged = tracker.judge.judge(padded(rows), tracker.place)
        count = schedule.usable(judged.reading, len(rows))
        new = slice(old, count)
        flagged = tally.add(judged.score[new], judged.que[new], judged.regime[new], memory.refits)
        if len(flagged):
            tally.explain(*tracker.judge.explain(judged, old + flagged, tracker.place))
        memory.clock.note(None if times is None else times[: count - old])
        finished = count // TILE * TILE
        memory.unfinished = rows[finished:count].copy()
        if finished and memory.spell:
            memory.spell.remember(rows[:finished], self.settings.warmup)
        if finished and tracker.absorb(judged, finished):
            self._review(tracker, tally)

    def _review(self, tracker: Tracker, tally: Tally) -> None:
        memory, settings, clock = self._memory, self.settings, self._memory.clock
        rng = self._rng(tracker.place)
        period = Pace(tracker.schedule.unreviewed, tracker.ordinary, clock.settle())
        parts = tracker.judge, tracker.window, tracker.recent
        watch = Watch(*parts, settings.min_share, clock.seconds, rng)
        tracker.look(watch)
        memory.learned += tracker.learn(self._keep(tracker), settings.window, rng)
        if tracker.stale:
            started = perf_counter()
            try:
                tracker.refit(watch)
            except np.linalg.LinAlgError:
                tally.refit_failures += 1
            else:
                memory.refits += 1
                tally.refit_seconds.append(perf_counter() - started)
        longest: float = _longest_period(self.width, settings)
        if tracker.judge.level.moving:
            longest = min(longest, MOVING_PERIOD)
        if memory.spell and period.seconds:
            longest = min(longest, SPELL_SECONDS * period.rows / period.seconds)
        tracker.end_review(longest)
        self._consider_adoption(tracker, period, rng, tally)

    def _keep(self, tracker: Tracker) -> float:
        """The chance that a normal row enters the window, so that the window covers the span."""
        memory, settings, pace = self._memory, self.settings, self._memory.pace
        timed = memory.clock.running and pace.rows > 0
        filling_time = settings.window * pace.seconds / pace.rows if timed else 0.0
        if memory.daily and timed:
            # The window must never lose an hour of the day before that hour comes round again.
            return filling_time / min(settings.span, max(2 * DAY, memory.clock.seconds))
        if tracker.window.count < settings.window:
            return 1.0
        steady = filling_time / settings.span if timed else 1 / UNTIMED_STRIDE
        return max(steady, settings.window / max(memory.learned, 1))

    def _consider_adoption(
        self, tracker: Tracker, period: Pace, rng: np.random.Generator, tally: Tally
    ) -> None:
        memory, clock, troubled = self._memory, self._memory.clock, tracker.troubled
        if memory.spell is None:
            if troubled:
                memory.spell = Spell(clock.seconds, memory.unfinished)
            else:
                memory.pace.learn(period)
            return
        spell = memory.spell
        spell.extend(period, troubled, memory.pace, clock.running)
        adoption = spell.verdict(clock, self.settings)
        if adoption and memory.daily:
            # A new normal needs a whole day of its own, so it must last one and is learned in one.
            if clock.seconds - spell.began < DAY:
                return
            self._memory = Memory(memory.unfinished, Warmup(memory.unfinished), True)
            self._memory.refits = memory.refits
        elif adoption is Adoption.REPLACE:
            memory.pace = Pace.of_normal(spell.gone_rows, spell.gone_seconds)
            self._start(spell.latest, tally)
        elif adoption is Adoption.JOIN:
            # Regimes that came late in the spell have not waited their turn.
            born_by = spell.began + self.settings.adopt_alongside_after / 2
            self._start(tracker.joined(spell.latest, born_by, rng), tally)
        if adoption:
            tally.adoptions.append(tally.done - 1)
        if adoption or spell.over:
            memory.spell = None

    def _start(self, rows: np.ndarray, tally: Tally) -> None:
        memory, started = self._memory, perf_counter()
        tracker = Tracker.start(rows, self.settings.window, self._rng(0), memory.daily)
        if memory.tracker:
            tracker.judge.regimes = memory.tracker.judge.regimes.cleared()
        memory.tracker, memory.learned = tracker, len(rows)
        memory.refits += 1
        tally.refit_seconds.append(perf_counter() - started)

    def _rng(self, place: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, place])

    def status(self) -> Status:
        memory, settings = self._memory, self.settings
        if memory.warmup:
            progress = min(memory.warmup.seen / settings.warmup, 0.999)
            if memory.daily and memory.clock.running:
                progress = min(progress, memory.clock.seconds / DAY)
            return Status(progress, memory.warmup.count / settings.window, 0, 0.0)
        assert memory.tracker
        tracker = memory.tracker
        fill, regimes = tracker.window.count / settings.window, 1 + len(tracker.judge.regimes)
        return Status(1.0, fill, regimes, tracker.foreign_share)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.state().values())

    @staticmethod
    def memory_needed(width: int, settings: DetectorSettings) -> int:
        """Roughly the bytes of one model whose window is full, between refits."""
        rows = settings.window + HISTORY + _longest_period(width, settings)
        return rows * (4 * width + 4) + 1200 * width + 1300 * min(width, 40) + 16_000

    def state(self) -> dict[str, np.ndarray]:
        """The model as arrays. They are views, good until the next `process`."""
        return flatten(self._memory)

    @classmethod
    def restore(
        cls, state: Mapping[str, np.ndarray], settings: DetectorSettings | None = None
    ) -> Self:
        """The model that gave `state`, under any settings. Raises ValueError if none did."""
        memory = unflatten(Memory, state)
        detector = cls(memory.unfinished.shape[1], settings)
        detector._memory = memory
        if memory.tracker:
            memory.tracker.window.resize(detector.settings.window)
        return detector

    def rebase(self) -> None:
        """Get ready for another stream: keep what was learned, and forget what was going on."""
        memory = self._memory
        memory.unfinished, memory.spell = memory.unfinished[:0], None
        memory.clock, memory.pace = Clock(memory.clock.seconds), Pace(0, 0, 0)
        if memory.tracker:
            memory.tracker.forget_trouble()
            memory.tracker.end_review(TILE)


def _longest_period(width: int, settings: DetectorSettings) -> int:
    """The most rows between reviews. They are all held, so a small window allows few."""
    return max(
        HISTORY, min(settings.window // 4 - HISTORY, 2048, max(512, 2 * SPAN_VALUES // width))
    )
