"""When a lasting change becomes normal."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import numpy as np

from quesift.detector.clock import Clock
from quesift.settings.detector import DetectorSettings

# The old normal has gone when it arrives at under this share of its former rate...
GONE_RATE = 0.1
# ...or, where that rate is unknown, when ordinary rows are under this share of all.
GONE_SHARE = 0.002
# So many ordinary rows more than that may come by chance.
STRAYS = 4
# A spell is over after this many rows without trouble.
CALM_ROWS = 512
# The usual pace is that of about this many rows.
PACE_MEMORY = 4096
# The share of normal rows that are ordinary, which is to say that they score under 0.5.
ORDINARY_SHARE = 0.68


class Adoption(Enum):
    REPLACE = auto()
    """The old normal has gone, and the newcomer takes its place."""
    JOIN = auto()
    """Both are normal from now on."""


@dataclass(slots=True)
class Pace:
    """Totals of a stretch of traffic. Ordinary rows are those the old normal accounts for."""

    rows: float
    ordinary: float
    seconds: float

    @classmethod
    def of_normal(cls, rows: int, seconds: float) -> Self:
        return cls(rows, ORDINARY_SHARE * rows, seconds)

    def learn(self, period: Self) -> None:
        fade = float(np.exp(-period.rows / PACE_MEMORY))
        self.rows = fade * self.rows + period.rows
        self.ordinary = fade * self.ordinary + period.ordinary
        self.seconds = fade * self.seconds + period.seconds


@dataclass(slots=True)
class Spell:
    """A stretch of the stream with an episode or a foreign regime in it."""

    began: float
    latest: np.ndarray
    """The latest input rows, which a new normal would be learned from."""
    rows: int = 0
    calm_rows: int = 0
    gone_rows: int = 0
    """Rows, seconds and ordinary rows since the old normal was last seen to be there."""
    gone_seconds: float = 0.0
    gone_ordinary: int = 0

    @property
    def over(self) -> bool:
        return self.calm_rows >= CALM_ROWS

    def remember(self, rows: np.ndarray, most: int) -> None:
        kept = self.latest[max(0, len(self.latest) + len(rows) - most) :]
        self.latest = np.concatenate(
            [kept, np.where(np.isfinite(rows[-most:]), rows[-most:], np.nan)]
        )

    def extend(self, period: Pace, troubled: bool, before: Pace, timed: bool) -> None:
        rows, ordinary = int(period.rows), int(period.ordinary)
        self.rows += rows
        self.calm_rows = 0 if troubled else self.calm_rows + rows
        self.gone_rows += rows
        self.gone_seconds += period.seconds
        self.gone_ordinary += ordinary
        if timed and before.seconds:
            rate = GONE_RATE * before.ordinary / before.seconds
            in_all, now = rate * self.gone_seconds, rate * period.seconds
        else:
            in_all, now = GONE_SHARE * self.gone_rows, GONE_SHARE * rows
        if self.gone_ordinary > in_all + STRAYS or ordinary > 4 * (now + STRAYS):
            self.gone_rows, self.gone_seconds, self.gone_ordinary = 0, 0.0, 0

    def verdict(self, clock: Clock, settings: DetectorSettings) -> Adoption | None:
        if self.calm_rows or len(self.latest) < settings.warmup:
            return None
        if not clock.running:
            gone = self.gone_rows >= settings.window and settings.adopt_after < np.inf
            return Adoption.REPLACE if gone else None
        if self.gone_rows >= settings.warmup and self.gone_seconds >= settings.adopt_after:
            return Adoption.REPLACE
        lasted = clock.seconds - self.began >= settings.adopt_alongside_after
        return Adoption.JOIN if lasted and self.gone_rows < self.rows / 2 else None
