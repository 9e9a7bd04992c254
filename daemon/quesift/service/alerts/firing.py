"""Tells incidents that are happening now from those that a backlog merely retells."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from quesift.monitoring.logs import Throttle
from quesift.results.incident import Incident, OpenIncident
from quesift.transport.interface import Partition

log = logging.getLogger(__name__)

FRESH_SECONDS = 60.0
"""An incident whose records are no later than this fires at once."""
STEADY_SECONDS = 30.0
"""A later one fires when its delay has not shrunk for this long: that source is slow, not past."""
LEAST_SECONDS = 5.0
"""How long an incident fires if it is over as soon as it is seen."""


@dataclass(slots=True)
class _Tracked:
    opening: Incident
    delay: float
    delayed_since: float
    inherited: bool
    """It came with saved state, so an earlier owner of the partition may have fired it."""
    fired_at: float | None = None


class Firing:
    """The open incidents of the partitions owned. Once one fires, it does so until it closes."""

    def __init__(self, max_delay: float, clock: Callable[[], float] = time.time) -> None:
        self._max_delay, self._clock = max_delay, clock
        self._tracked: dict[Partition, dict[str, _Tracked]] = defaultdict(dict)
        self._closing: dict[str, tuple[Incident, float]] = {}
        self._resolved: list[Incident] = []
        self._warnings = Throttle()

    def observe(self, events: Iterable[Incident]) -> None:
        """Take events as they happen, so that one which opens and closes in a batch is seen."""
        now = self._clock()
        for event in events:
            tracked = self._tracked[Partition(event.topic, event.partition)]
            if event.event == "open":
                self._track(tracked, OpenIncident(event, event.opened_timestamp), now, False)
                continue
            known = tracked.pop(event.id, None)
            if known and known.fired_at is not None:
                self._closing[event.id] = event, known.fired_at + LEAST_SECONDS
            elif known is None or known.inherited:
                # Alertmanager would tell of the others too, although they never fired.
                self._resolved.append(event)

    def update(self, owned: Mapping[Partition, Iterable[OpenIncident]]) -> None:
        """Take all that is open, restored incidents included.

        Those of a partition that has gone are not resolved, since its next owner takes them over.
        """
        now, earlier = self._clock(), self._tracked
        self._tracked = defaultdict(dict)
        for partition, incidents in owned.items():
            for incident in incidents:
                known = self._track(earlier[partition], incident, now, True)
                self._tracked[partition][incident.opening.id] = known

    def firing(self) -> list[Incident]:
        return self._open(fired=True) + [event for event, _ in self._closing.values()]

    def withheld(self) -> list[Incident]:
        return self._open(fired=False)

    def _open(self, fired: bool) -> list[Incident]:
        tracked = (each for some in self._tracked.values() for each in some.values())
        return [each.opening for each in tracked if (each.fired_at is not None) == fired]

    def take_resolved(self, at_once: bool = False) -> list[Incident]:
        """What has stopped firing since last asked."""
        now = self._clock()
        due = [id_ for id_, (_, until) in self._closing.items() if at_once or until <= now]
        resolved, self._resolved = self._resolved, []
        return resolved + [self._closing.pop(id_)[0] for id_ in due]

    def _track(
        self, tracked: dict[str, _Tracked], incident: OpenIncident, now: float, inherited: bool
    ) -> _Tracked:
        opening, until = incident
        delay = 0.0 if until is None else now - until / 1000
        known = tracked.setdefault(opening.id, _Tracked(opening, delay, now, inherited))
        if known.fired_at is not None:
            return known
        if delay < known.delay - STEADY_SECONDS:
            known.delay, known.delayed_since = delay, now
        steady = now - known.delayed_since >= STEADY_SECONDS
        if delay <= self._max_delay and (steady or delay <= FRESH_SECONDS):
            known.fired_at = now
        elif steady and self._warnings.admit("late"):
            log.warning(
                "An open incident of %s pages nobody, because its records are %.1f hours old. "
                "See output.alert_max_delay",
                opening.topic,
                delay / 3600,
            )
        return known
