"""When a model reviews: at once on a surprise, and ever more rarely while none comes."""

from dataclasses import dataclass

import numpy as np

from quesift.detector.context import Reading
from quesift.detector.tiles import TILE, whole

# SIFT looks at least this often, for a regime that is neither odd nor off centre.
PATROL = 16_384
# A change this large in the share of foreign rows is news.
SHARE_CHANGE = 0.15


@dataclass(slots=True)
class Schedule:
    """All counts are of rows."""

    settled: int
    """Since the last surprise."""
    unreviewed: int = 0
    due: int = TILE
    unwatched: int = 0
    """Since the last review that looked for episodes and regimes."""
    watched_share: float = 0.0
    watched_alarm: bool = False
    odd: bool = False
    """Whether odd rows had piled up by the latest tile."""
    alarm: bool = False
    """Whether they had, or rows had pushed one way."""
    armed: bool = True
    """Whether an alarm is a surprise."""

    def usable(self, reading: Reading, count: int) -> int:
        """How many of the next `count` rows come before a surprise calls a review."""
        if self.armed and count >= TILE:
            alarms = np.flatnonzero((reading.odd | reading.shifted)[: count // TILE])
            if len(alarms):
                return TILE * (int(alarms[0]) + 1)
        return count

    def advance(self, reading: Reading, count: int) -> bool:
        """Pass whole tiles. Returns whether a review is due."""
        self.settled += count
        self.unreviewed += count
        self.unwatched += count
        self.odd = bool(reading.odd[count // TILE - 1])
        self.alarm = self.odd or bool(reading.shifted[count // TILE - 1])
        if surprise := self.alarm and self.armed:
            self.settled = 0
        return surprise or self.unreviewed >= self.due

    def wants_look(self, troubled: bool, foreign_share: float) -> bool:
        """A look is costly, so a flood that goes on as it was gets ever fewer."""
        if not (troubled or self.alarm):
            self.watched_alarm = False
            return self.unwatched >= PATROL
        change = abs(foreign_share - self.watched_share)
        changed = (
            change > min(SHARE_CHANGE, self.watched_share / 2) or self.alarm != self.watched_alarm
        )
        return changed or self.unwatched >= min(self.settled / 3, PATROL / 2)

    def looked(self, foreign_share: float) -> None:
        self.unwatched, self.watched_share, self.watched_alarm = 0, foreign_share, self.alarm

    def plan(self, longest: float, episode: bool) -> None:
        self.armed = not (self.alarm or episode)
        drifting = self.alarm and not episode
        self.due = whole(min(self.settled / 4, 4 * TILE if drifting else longest, longest))
        self.unreviewed = 0
