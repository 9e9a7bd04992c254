"""Follows the input topics and the state topic when they are deleted and created again.

Clients go by a topic's name, and would read or write on as if nothing had happened.
"""

import logging
import math
import time
from collections.abc import Callable
from functools import partial

from quesift.errors import QuesiftError
from quesift.service.checkpoint import Owned
from quesift.service.topics import describe_input, prepare_topics
from quesift.service.waiting import STEP, Waiting
from quesift.settings import Settings
from quesift.transport.interface import Cluster, Description, Partition, Unavailable

log = logging.getLogger(__name__)

_LULL_SECONDS = 0.25
_USUAL_SECONDS = 2.0
_TIME_SHARE = 0.05
"""Distant brokers are asked less often."""


class TopicWatch:
    """`start_over` is given the name and the partition count of each new input topic."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        waiting: Waiting,
        owned: dict[Partition, Owned],
        start_over: Callable[[str, int], None],
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._waiting = waiting
        self._owned = owned
        self._start_over = start_over
        self._state = settings.state.topic if settings.state.enabled else None
        names = filter(None, [*settings.input.topics, self._state])
        self._ids: dict[str, list[str]] = {name: [] for name in names}
        """Every id that each topic has had, since one broker may lag behind another."""
        self._looked, self._heard, self._quickest = -math.inf, -math.inf, math.inf
        self.look()

    def was_replaced(self, topic: str) -> bool:
        return len(self._ids[topic]) > 1

    def doubt(self) -> None:
        """An offset is out of range, as in a new topic. The next records wait for a look."""
        self._looked = -math.inf

    def look_if_due(self, busy: bool) -> set[str]:
        """Records in hand wait for the answer. An idle replica can do without one.

        To replace a topic interrupts its records, so the first after a lull are suspect.
        """
        now, lull = time.monotonic(), max(_LULL_SECONDS, 2 * self._settings.kafka.fetch_wait)
        gap = lull if busy and now > self._heard + lull else _USUAL_SECONDS
        if busy:
            self._heard = now
        if now < self._looked + max(gap, self._quickest / _TIME_SHARE):
            return set()
        return self.look(insist=busy)

    def look(self, insist: bool = True) -> set[str]:
        """Returns the topics that were replaced, after setting their partitions right."""
        replaced, began = set(), time.monotonic()
        try:
            for name, ids in self._ids.items():
                found = self._find(name, insist)
                if found.id and found.id not in ids:
                    ids.append(found.id)
                    if self.was_replaced(name):
                        replaced.add(name)
                        self._follow(name, found)
        except Unavailable:
            if insist:
                raise
            began = time.monotonic()  # Or the loop would do nothing but ask.
        else:
            self._quickest = min(self._quickest, time.monotonic() - began)
        self._looked = began
        return replaced

    def _find(self, name: str, insist: bool) -> Description:
        """Whoever has deleted a topic gets `kafka.timeout` to create it again."""
        ask = partial(self._cluster.describe, name)
        if insist:
            ask = partial(self._waiting.retry, ask, f"Kafka to describe the topic {name}")
        deadline = time.monotonic() + self._settings.kafka.timeout
        while not (found := ask()):
            if time.monotonic() < deadline and not self._waiting.stopping:
                self._waiting.held_up(f"the topic {name}", "It was deleted")
                time.sleep(STEP)
            elif name == self._state:
                prepare_topics(self._cluster, self._settings, self._waiting)
            else:
                return describe_input(self._cluster, name)
        return found

    def _follow(self, name: str, found: Description) -> None:
        if name == self._state:
            self._save_again(name, found)
        else:
            log.warning("The input topic %s was created again. Reading it from its start", name)
            self._start_over(name, found.partitions)

    def _save_again(self, name: str, found: Description) -> None:
        log.warning("The state topic %s was created again. Saving the models anew", name)
        for owned in self._owned.values():
            owned.shelf = owned.partition.number % found.partitions
            owned.erased = owned.dirty = True
        # Even an unfit topic keeps the models for a while, and stopping now would lose them.
        try:
            prepare_topics(self._cluster, self._settings, self._waiting)
        except QuesiftError as error:
            log.error("%s", error)
