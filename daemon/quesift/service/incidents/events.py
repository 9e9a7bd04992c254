"""What the two kinds of incident share: where an event stands, and how it is named."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import xxhash

from quesift.records.times import NO_TIME
from quesift.results.incident import Incident, Kind


class Position(NamedTuple):
    offset: int
    time: int
    written: int = NO_TIME
    """By Kafka's clock, which a mute goes by."""

    @property
    def timestamp(self) -> int | None:
        return None if self.time == NO_TIME else self.time

    def stamp(self, event: Incident) -> Incident:
        """If it is a closing event, note that it happened here."""
        if event.event == "open":
            return event
        return replace(event, closed_offset=self.offset, closed_timestamp=self.timestamp)


class Source(NamedTuple):
    topic: str
    partition: int

    def opening(
        self, kind: Kind, entity: str | None, first: Position, opened: Position, *apart: int
    ) -> Incident:
        """An event with no figures. Its id follows from where it began, so a replay repeats it."""
        origin = *self, entity, first.offset, first.timestamp, *apart
        return Incident(
            id=xxhash.xxh3_64_hexdigest(msgspec.json.encode(origin)),
            event="open",
            kind=kind,
            topic=self.topic,
            partition=self.partition,
            entity=entity,
            first_offset=first.offset,
            last_offset=first.offset,
            opened_offset=opened.offset,
            first_timestamp=first.timestamp,
            last_timestamp=first.timestamp,
            opened_timestamp=opened.timestamp,
            count=0,
            peak_score=0.0,
            features={},
            closed_by=None,
        )
