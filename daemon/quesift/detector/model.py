"""The detector: warm up, then score, absorb and review, tile by tile."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quesift.detector.adoption import Adoption, Pace, Spell
from quesift.detector.clock import Clock
from quesift.detector.context import HISTORY
from quesift.detector.regimes import Regimes
from quesift.detector.state import flatten, unflatten
from quesift.detector.tiles import TILE, padded
from quesift.detector.tracker import Tracker
from quesift.detector.verdicts import Status, Tally, Verdicts
from quesift.detector.warmup import Warmup
from quesift.settings.detector import DetectorSettings

DAY = 86_400
LONGEST_PERIOD = 1024
# Without times, a long stream is thinned to one row in this many.
UNTIMED_STRIDE = 16
# While adoption is in question, reviews are at most this many seconds apart.
SPELL_PERIOD = 20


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
                memory.pace = Pace(warmup.seen, 0.68 * warmup.seen, clock.seconds)
                memory.warmup = None
                self._start(warmup.rows, tally)
                memory.learned = warmup.seen

    def _score(self, rows: np.ndarray, times: np.ndarray | None, tally: Tally) -> None:
        memory = self._memory
        assert memory.tracker
        tracker, old = memory.tracker, len(memory.unfinished)
        rows = rows[: tracker.due - tracker.unreviewed - old]
        if old:
            rows = np.concatenate([memory.unfinished, rows])
        judged = tracker.judge.judge(padded(rows), tracker.place)
        count = tracker.usable(judged, len(rows))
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
        memory, settings = self._memory, self.settings
        rng, clock = self._rng(tracker.place), memory.clock
        period = Pace(tracker.unreviewed, tracker.ordinary, clock.settle())
        tracker.look(settings, rng, clock.seconds)
        memory.learned += tracker.learn(self._keep(tracker), settings, rng)
        if tracker.stale:
            started = perf_counter()
            try:
                tracker.refit(settings, rng, clock.seconds)
                memory.refits += 1
                tally.refit_seconds.append(perf_counter() - started)
            except np.linalg.LinAlgError:
                tally.refit_failures += 1
        longest = min(settings.window / 8, LONGEST_PERIOD, max(HISTORY, 32 * 1024 / self.width))
        if memory.spell and period.seconds:
            longest = min(longest, SPELL_PERIOD * period.rows / period.seconds)
        tracker.schedule(longest)
        self._consider_adoption(tracker, period, rng, tally)

    def _keep(self, tracker: Tracker) -> float:
        """The chance that a normal row enters the window."""
        memory, settings = self._memory, self.settings
        if memory.daily and memory.clock.running:
            # The window must never lose an hour of the day before that hour comes round again.
            covered = min(settings.span, max(2 * DAY, memory.clock.seconds))
            return settings.window * memory.pace.seconds / (memory.pace.rows * covered)
        if tracker.window.count < settings.window:
            return 1.0
        steady = 1 / UNTIMED_STRIDE
        if memory.clock.running:
            steady = settings.window * memory.pace.seconds / (memory.pace.rows * settings.span)
        return max(steady, settings.window / memory.learned)

    def _consider_adoption(
        self, tracker: Tracker, period: Pace, rng: np.random.Generator, tally: Tally
    ) -> None:
        memory, clock, judge = self._memory, self._memory.clock, tracker.judge
        troubled = bool(judge.episode or len(judge.regimes))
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
            memory.pace = Pace(spell.gone_rows, 0.68 * spell.gone_rows, spell.gone_seconds)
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
        next_id = memory.tracker.next_id if memory.tracker else 1
        memory.tracker = Tracker.start(rows, self.settings, self._rng(0), memory.daily)
        memory.tracker.next_id, memory.learned = next_id, len(rows)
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
        rows = settings.window + HISTORY + min(settings.window // 8, LONGEST_PERIOD)
        return rows * (4 * width + 4) + 600 * width + 1100 * min(width, 48) + 20_000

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
            memory.tracker.window = memory.tracker.window.resized(detector.settings.window)
        return detector

    def rebase(self) -> None:
        """Get ready for another stream: keep what was learned, and forget what was going on."""
        memory = self._memory
        memory.unfinished, memory.spell = memory.unfinished[:0], None
        memory.clock = Clock(memory.clock.seconds)
        if memory.tracker:
            memory.tracker.rebase()
