"""Which span a record belongs to, and when a span closes.

Each entity has its own clock, so a host that lags, or is set wrong, makes no other host late. A
clock moves to a time only when a second witness has reached it: the entity's record before, or
the time that the other entities have seen pass. So one wrong timestamp moves nothing.
"""

from typing import NamedTuple

import msgspec

from quesift.buckets.span import Cell, Span

_NEVER = -(2**62)
_FAR = 60
"""Spans. A time further than this from its neighbours is taken for a wrong one."""
_MOST_EMPTY = 1440
_EMPTY_FOR_EACH_EVENT = 10
_REWIND_AFTER = 30


class Stream(msgspec.Struct, array_like=True):
    """One entity. Times are in milliseconds, and spans are known by their numbers."""

    entity: str | None
    latest: int
    """The time of its latest record, right or wrong."""
    presumed: int
    """Its clock, moved on by the time that has passed since it fell silent."""
    clock: int = _NEVER
    open: dict[int, Span] = {}
    oldest_allowed: int = _NEVER
    next_due: int = _NEVER
    """The span after the last that was closed."""
    events: int = 0
    empties_left: int = 0
    round: int = -1
    """The partition's round in which its clock last moved."""
    round_began: int = _NEVER
    late_spans: int = 0
    """How many spans its records have gone through, all of them late."""
    last_late: int = _NEVER
    counters: dict[int, Cell] = {}
    """Each counter's last known value and time."""
    usual_events: float = 0
    """In a span, of late."""


class Closed(NamedTuple):
    stream: Stream
    span: Span
    offset: int
    """The record on whose arrival it closed."""


class Clocks(msgspec.Struct):
    """The entities of one partition. It is saved as it is, once `closed` has been taken."""

    length: int
    grace: int
    most_entities: int
    streams: dict[str, Stream] = {}
    began: int = _NEVER
    """The time of the partition's first record."""
    now: int = _NEVER
    """The partition's time: the clock of the entity that began this round."""
    round: int = 0
    closed: list[Closed] = []
    strays: int = 0
    """Records that were dropped because their times proved wrong."""

    def place(self, entity: str | None, time: int, offset: int, events: int = 1) -> Span | None:
        """The span of an event, or with `events` 0 of a point. None if it is late."""
        stream = self.streams.get(entity or "") or self._admit(entity, time, offset)
        number = time // self.length
        if number < stream.oldest_allowed:
            if not self._has_gone_back(stream, number):
                return None
            self._retire(stream, offset)
            stream = self._admit(entity, time, offset)
        span = stream.open.get(number) or self._open(stream, number, offset)
        # The samples of one scrape are within a second, and share whatever is wrong with it.
        if not -1000 < time - stream.latest < 1000:
            self._advance(stream, time, offset)
        if span.last_offset != offset:
            span.last_offset = offset
            span.records += 1
            span.events += events
        return span

    def wait(self, milliseconds: int, offset: int) -> None:
        """The whole partition has been silent for this much longer."""
        for stream in list(self.streams.values()):
            plausible = 0 < stream.latest - stream.presumed <= self.length + self.grace
            since = stream.latest if plausible else stream.presumed
            self._presume(stream, since + milliseconds, offset)

    def finish(self, offset: int) -> None:
        """Closes every span, in order of time."""
        first = len(self.closed)
        for stream in list(self.streams.values()):
            self._retire(stream, offset)
        self.closed[first:] = sorted(self.closed[first:], key=lambda each: each.span.number)

    def _admit(self, entity: str | None, time: int, offset: int) -> Stream:
        if len(self.streams) >= self.most_entities:
            quietest = sorted(self.streams.values(), key=_last_heard)
            for stream in quietest[: len(quietest) // 10 + 1]:
                self._retire(stream, offset)
        if self.began == _NEVER:
            self.began = time
        stream = self.streams[entity or ""] = Stream(entity, time, time)
        return stream

    def _has_gone_back(self, stream: Stream, number: int) -> bool:
        """If an entity goes on steadily in its past, it was the clock here that was wrong."""
        stream.late_spans += number > stream.last_late
        stream.last_late = max(number, stream.last_late)
        return stream.late_spans > _REWIND_AFTER

    def _open(self, stream: Stream, number: int, offset: int) -> Span:
        horizon = (stream.presumed + self.grace) // self.length + _FAR
        self._drop_strays(stream, horizon)
        span = stream.open[number] = Span(number, offset)
        return span

    def _drop_strays(self, stream: Stream, horizon: int) -> None:
        """The latest record is spared, as the next may bear it out."""
        if stream.open and max(stream.open) > horizon:
            latest = stream.latest // self.length
            for number in [n for n in stream.open if n > horizon and not 0 <= n - latest <= 1]:
                self.strays += stream.open.pop(number).records

    def _advance(self, stream: Stream, time: int, offset: int) -> None:
        witness = stream.latest if stream.latest > stream.presumed else stream.presumed
        clock = time if time < witness else witness
        stream.latest = time
        if stream.late_spans:
            stream.late_spans, stream.last_late = 0, _NEVER
        if clock <= stream.clock:
            return
        stream.clock = stream.presumed = clock
        due = (clock - self.grace) // self.length
        if due > stream.oldest_allowed:
            self._close(stream, due, offset)
            stream.oldest_allowed = due
        if stream.round != self.round:
            stream.round, stream.round_began = self.round, clock
        elif 4 * (clock - stream.round_began) >= self.length and not (
            -_FAR * self.length < clock - self.now < self.length / 4
        ):
            self._next_round(stream, offset)

    def _next_round(self, leader: Stream, offset: int) -> None:
        """Time has passed by this entity's clock, and so for those that were silent meanwhile."""
        passed = leader.clock - max(leader.round_began, self.now)
        if passed > self.length + self.grace:
            passed = self.grace // 2  # It may be this one clock that has jumped.
        self.now = leader.clock
        if passed > 0:
            for stream in [each for each in self.streams.values() if each.round != self.round]:
                if stream.presumed < self.now:
                    self._presume(stream, min(stream.presumed + passed, self.now), offset)
        self.round += 1
        leader.round, leader.round_began = self.round, leader.clock

    def _presume(self, stream: Stream, time: int, offset: int) -> None:
        due = (time - self.grace) // self.length
        moved = due > (stream.presumed - self.grace) // self.length
        stream.presumed = time
        if moved:
            self._close(stream, due, offset)
            if not stream.open and due - stream.next_due > _MOST_EMPTY:
                del self.streams[stream.entity or ""]

    def _retire(self, stream: Stream, offset: int) -> None:
        reach = (stream.presumed + self.grace) // self.length + 1
        self._drop_strays(stream, reach)
        last = max((number for number in stream.open if number <= reach), default=_NEVER)
        self._close(stream, max(last + 1, stream.presumed // self.length), offset)
        # Nothing bears out a time beyond this, so no empty spans lead up to it.
        self.closed += [Closed(stream, stream.open[n], offset) for n in sorted(stream.open)]
        del self.streams[stream.entity or ""]

    def _close(self, stream: Stream, due: int, offset: int) -> None:
        """Closes the spans before `due`."""
        while stream.open and (number := min(stream.open)) < due:
            # A lone first record, long before the rest, had the wrong time.
            if stream.events > 1 or number - stream.next_due < _FAR:
                self._close_empty(stream, number, offset)
            span = stream.open.pop(number)
            self.closed.append(Closed(stream, span, offset))
            stream.next_due = number + 1
            stream.events += span.events
            earned = max(_FAR, _EMPTY_FOR_EACH_EVENT * stream.events)
            stream.empties_left = min(earned, _MOST_EMPTY) if stream.events else 0
        if stream.events > 1:
            self._close_empty(stream, due, offset)
        stream.oldest_allowed = max(stream.oldest_allowed, stream.next_due)

    def _close_empty(self, stream: Stream, due: int, offset: int) -> None:
        while stream.empties_left and stream.next_due < due:
            self.closed.append(Closed(stream, Span(stream.next_due), offset))
            stream.next_due += 1
            stream.empties_left -= 1


def _last_heard(stream: Stream) -> int:
    return max((span.last_offset or 0 for span in stream.open.values()), default=-1)
