"""Silence incidents: what is done when an entity is overdue, or comes back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec
import numpy as np

from quesift.records.times import NO_TIME, zone
from quesift.results.incident import ClosedBy, Incident
from quesift.service.entities import with_room
from quesift.service.incidents.events import Position, Source
from quesift.service.incidents.pace import (
    CLOCK,
    DAY,
    NEVER,
    PACE,
    Limits,
    Stage,
    allowance,
    find_overdue,
    milliseconds,
)
from quesift.service.incidents.rests import GAPS, expected_return, inherit_gaps, learn_gap
from quesift.service.incidents.tables import columns, from_columns, new_table
from quesift.service.mutes import Mutes
from quesift.settings import Settings
from quesift.state.baseline import Rests
from quesift.state.snapshot import Part

_USUAL_SHORTEST = 60.0


class Silences:
    def __init__(self, settings: Settings, source: Source, mutes: Mutes, inherited: Rests) -> None:
        """`inherited` serves an entity until it has had a long gap of its own."""
        output, self._zone = settings.output, zone(settings.input.timezone)
        self.has_moved: Callable[[int, int], bool] = lambda since, allowed: False
        """Whether an entity that stopped at this time has gone to another partition."""
        reporting = output.silence_after < math.inf
        shortest = milliseconds(output.silence_after if reporting else _USUAL_SHORTEST)
        self.limits = Limits(shortest, shortest if reporting else NEVER)
        self.openings: dict[int, Incident] = {}
        self.paces, self._gaps, self.clocks = new_table(PACE), new_table(GAPS), new_table(CLOCK, 1)
        self.clocks[0].now = NO_TIME
        self._source, self._mutes, self._inherited = source, mutes, inherited
        self._retire = milliseconds(output.silence_retire)
        self._patience = milliseconds(output.incident_silence)

    @property
    def steps(self) -> int:
        """How many records have moved the partition's clock, or could have."""
        return int(self.clocks[0].steps)

    def make_room(self, slot: int) -> None:
        self.paces, self._gaps = with_room(self.paces, slot), with_room(self._gaps, slot)

    def forget(self, slot: int) -> None:
        self.paces[slot], self._gaps[slot] = np.zeros((), PACE), np.zeros((), GAPS)

    def excuse(self, seconds: float, now: float) -> None:
        """Kafka could not be heard for so many seconds until `now`, which is nobody's silence.

        It explains no gap in older records. Those within a day may be live, in another time zone.
        """
        if self.paces["time"].max(initial=0) < milliseconds(now - seconds) - DAY:
            return
        grace = self.paces["grace"]
        sending = (self.paces["records"] > 0) & (self.paces["stage"] == Stage.SENDING)
        np.maximum(grace, milliseconds(seconds), out=grace, where=sending)

    def overdue(self, idle: float, now: float) -> int | None:
        """A slot for which something is due, as the partition has been quiet for `idle` seconds.

        The end of an old backlog is no news, and is left for the next records to judge.
        """
        clock, later = self.clocks[0], milliseconds(idle)
        if clock.now == NO_TIME:
            return None
        times, oldest = (clock.now + later, clock.time + later), milliseconds(now) - self._retire
        slot = find_overdue(self.paces, self.clocks, *times, -1, oldest)
        return slot if slot >= 0 else None

    def after(self, idle: float, now: float) -> Position:
        """Where the partition stands when it has been quiet for `idle` seconds until `now`."""
        clock = self.clocks[0]
        return Position(int(clock.offset), int(clock.time) + milliseconds(idle), milliseconds(now))

    def be_patient(self, slot: int, patient: bool) -> None:
        """While an entity has an anomaly incident, its absence falls due for that too."""
        pace, clock = self.paces[slot], self.clocks[0]
        pace.patience = 0
        if patient and pace.records:
            pace.patience = max(self._patience - 1, allowance(pace, 1))
            clock.due = min(clock.due, pace.heard + pace.patience)

    def out_of_patience(self, slot: int) -> bool:
        """Whether that is why the slot is overdue."""
        return bool(0 < self.paces[slot].patience <= self.paces[slot].wait)

    def miss(self, slot: int, entity: str | None, position: Position) -> Incident | ClosedBy | None:
        """The entity is overdue. Gives a new incident, or why all of its incidents must close."""
        pace = self.paces[slot]
        if pace.stage == Stage.SILENT:
            return "silence"
        since, allowed = int(pace.time), allowance(pace, self.limits.report_after)
        by_habit = min(self._expected_return(slot, entity, since) - since + allowed, NEVER)
        if by_habit > pace.wait:
            pace.wait = by_habit
        elif self.has_moved(since, allowed):
            return "eviction"
        elif self._is_muted(entity, position, allowed):
            pace.wait = max(pace.wait, min(position.time - since, pace.wait + DAY)) + allowed
        else:
            pace.stage, pace.wait = Stage.SILENT, min(pace.wait + self._retire, NEVER)
            pace.reports += 1
            first = Position(int(pace.offset), since)
            opening = self._source.opening("silence", entity, first, position, int(pace.reports))
            self.openings[slot] = opening
            return opening
        return None

    def welcome(self, slot: int, position: Position) -> list[Incident]:
        """A silent or retired entity has sent a record."""
        self.paces[slot].stage = Stage.SENDING
        opening = self.openings.pop(slot, None)
        return [_ended(opening, position)] if opening else []

    def end_gap(self, slot: int, entity: str | None, position: Position) -> list[Incident]:
        """Learn from a long gap. One that nobody witnessed is told now that it is over."""
        pace, events = self.paces[slot], []
        first = Position(int(pace.gap_offset), int(pace.gap_start))
        end = Position(int(pace.offset), int(pace.time), position.written)
        allowed = allowance(pace, self.limits.report_after)
        back = self._expected_return(slot, entity, first.time)
        if (
            pace.gap_unreported
            and end.time > back + allowed
            and not self._is_muted(entity, end, allowed)
        ):
            opening = self._source.opening("silence", entity, first, position, 1)
            events = [opening, _ended(opening, end)]
        learn_gap(pace, self._gaps[slot], back, self.limits.shortest)
        return events

    def close(self, slot: int, closed_by: ClosedBy) -> list[Incident]:
        """Although the entity is still silent. Only after a mute is that reported again."""
        opening = self.openings.pop(slot, None)
        if opening is None:
            return []
        self._set_stage(slot, Stage.SENDING if closed_by == "muted" else Stage.RETIRED)
        return [replace(opening, event="close", closed_by=closed_by)]

    def current_until(self, slot: int, opening: Incident) -> int | None:
        """For `OpenIncident`."""
        pace, latest = self.paces[slot], int(self.clocks[0].time)
        if opening.kind == "anomaly":
            return int(pace.time + 2 * pace.longest) if pace.records else None
        opened = opening.opened_timestamp or 0
        # Only the wall clock opens one later than the latest record, and it reads no backlog.
        return opened + self._retire if opened > latest else latest + int(2 * pace.longest)

    def _expected_return(self, slot: int, entity: str | None, since: int) -> int:
        if entity in self._inherited and not self._gaps[slot]["length"][0]:
            inherit_gaps(self._gaps[slot], self._inherited[entity], since)
        return expected_return(self.paces, self._gaps, slot, since, self._zone)

    def _is_muted(self, entity: str | None, when: Position, allowed: int) -> bool:
        """After a mute, an entity has its usual time to speak."""
        back = np.array([0, allowed])
        written = None if when.written == NO_TIME else when.written - back
        return bool(self._mutes.covers(2, [entity] * 2, when.time - back, written).any())

    def _set_stage(self, slot: int, stage: Stage) -> None:
        pace = self.paces[slot]
        pace.stage, pace.wait = stage, NEVER
        if stage == Stage.SENDING:
            pace.wait = allowance(pace, self.limits.report_after)
            self.clocks[0].due = -NEVER

    def rests(self, names: Mapping[int, str | None]) -> Rests:
        """For a baseline."""
        rests = dict(self._inherited)
        for slot in np.flatnonzero(self._gaps["length"][:, 0]).tolist():
            gaps = zip(*(self._gaps[slot][f].tolist() for f in ("start", "length")), strict=True)
            rests[names[slot]] = [gap for gap in gaps if gap[1]]
        return rests

    def state(self) -> Part:
        arrays = columns("pace", self.paces) | columns("gaps", self._gaps)
        openings = msgspec.to_builtins(list(self.openings.items()))
        return Part({"silences": openings}, arrays | columns("clock", self.clocks))

    def restore(self, part: Part) -> None:
        self.openings = dict(msgspec.convert(part.meta["silences"], list[tuple[int, Incident]]))
        self.paces = from_columns("pace", PACE, part.arrays)
        self._gaps = from_columns("gaps", GAPS, part.arrays)
        self.clocks = from_columns("clock", CLOCK, part.arrays)

    def inherit(self, slot: int, offset: int, time: int | None) -> None:
        """Format 1 holds no pace, only where an entity with an incident was last heard."""
        self.make_room(slot)
        if time is not None:
            pace, clock = self.paces[slot], self.clocks[0]
            pace.records, pace.offset, pace.wait = 1, offset, NEVER
            pace.born = pace.time = pace.before = pace.heard = time
            clock.now = clock.time = max(clock.now, time)
            self.be_patient(slot, True)


def _ended(opening: Incident, end: Position) -> Incident:
    return replace(
        opening, event="close", closed_by="calm", last_offset=end.offset, last_timestamp=end.time
    )
