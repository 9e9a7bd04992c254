"""The wall clock, for partitions that have gone quiet."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from quesift.results.outcomes import Outcomes
from quesift.service.checkpoint import Owned
from quesift.transport.interface import Cluster, Consumer, Partition, Unavailable

_TICK_SECONDS = 1.0
_ANSWER_SECONDS = 3.0
_DEAF_SECONDS = 10.0
"""A loop that has not turned for this long was waiting for Kafka."""
_UNNOTICED_SECONDS = 120.0
"""How long a client may take to notice that a broker has hung."""
_REGROUPING_SECONDS = 300.0
"""An outage may break up the group, so partitions that are taken up this soon are excused too."""


@dataclass(slots=True)
class _Stopwatch:
    count: int | None = None
    since: float = math.inf

    def unchanged_for(self, count: int, now: float) -> float:
        if count != self.count:
            self.count, self.since = count, now
        return now - self.since


@dataclass(slots=True)
class _Heard:
    owned: Owned
    offset: _Stopwatch = field(default_factory=_Stopwatch)
    steps: _Stopwatch = field(default_factory=_Stopwatch)


class Vigil:
    """Silence counts only while the daemon could have heard a record, and none is waiting."""

    def __init__(
        self,
        owned: Mapping[Partition, Owned],
        cluster: Cluster,
        consumer: Consumer,
        publish: Callable[[Outcomes], None],
    ) -> None:
        self._owned, self._publish = owned, publish
        self._cluster, self._consumer = cluster, consumer
        self._heard: dict[Partition, _Heard] = {}
        self._listened = self._due = self._back = time.monotonic()
        """`_back` is when Kafka last could not be heard."""
        self._outage = 0.0
        """The length of the latest."""
        self._lost = False

    def listen(self) -> None:
        """Call after a poll and before its records are scored, which may follow an outage."""
        now = time.monotonic()
        self._take_up(now)
        if not self._consumer.connected:
            self._lost |= bool(self._owned)
            return
        away, self._listened = now - self._listened, now
        if self._lost or away > _DEAF_SECONDS:
            self._back, self._outage = now, away + _UNNOTICED_SECONDS * self._lost
            self._lost = False
            # There is no telling when it began, so all of the quiet is excused.
            for heard in self._heard.values():
                _excuse(heard.owned, max(away, now - heard.steps.since))

    def _take_up(self, now: float) -> None:
        self._heard = {p: h for p, h in self._heard.items() if self._owned.get(p) is h.owned}
        for partition in self._owned.keys() - self._heard.keys():
            heard = self._heard[partition] = _Heard(self._owned[partition])
            if now - self._back < _REGROUPING_SECONDS:
                _excuse(heard.owned, self._outage)

    def tick(self) -> None:
        """Tell each quiet partition's scorer how long it has been quiet, if anything is due."""
        if (now := time.monotonic()) < self._due:
            return
        self._due, lags = now + _TICK_SECONDS, self._consumer.lag()
        self._take_up(now)
        for partition, heard in self._heard.items():
            owned, scorer = heard.owned, heard.owned.scorer
            # Records that are filtered out or rejected do not break a silence.
            idle = heard.steps.unchanged_for(scorer.incidents.silences.steps, now)
            quiet = min(heard.offset.unchanged_for(owned.offset, now), now - self._back)
            settled = lags.get(partition) == 0 and not owned.due
            due = scorer.incidents.silences.overdue(idle, time.time()) is not None or (
                scorer.buckets and scorer.buckets.overdue(quiet)
            )
            if settled and due and self._answers(partition, owned, idle):
                owned.dirty = True
                self._publish(scorer.tick(idle, time.time(), quiet))

    def _answers(self, partition: Partition, owned: Owned, idle: float) -> bool:
        """To a consumer, a hung broker or a partition with no leader looks like a quiet one."""
        if self._lost or time.monotonic() - self._listened > _DEAF_SECONDS:
            return False
        began = time.monotonic()
        with suppress(Unavailable):
            self._cluster.bounds(partition)
            if time.monotonic() - began < _ANSWER_SECONDS:
                return True
        _excuse(owned, idle)
        self._back = time.monotonic()
        return False


def _excuse(owned: Owned, seconds: float) -> None:
    owned.scorer.incidents.silences.excuse(seconds, time.time())
