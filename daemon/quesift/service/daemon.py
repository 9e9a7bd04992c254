"""The loop: poll, score, publish, and now and then checkpoint."""

import gc
import logging
import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Self

from quesift.monitoring.health import Health, serve
from quesift.monitoring.logs import OutcomeLog
from quesift.monitoring.metrics import Metrics
from quesift.records.batch import Batch
from quesift.records.rejection import RegistryUnavailable
from quesift.results.outcomes import Outcomes
from quesift.service.alerts.pager import Pager
from quesift.service.checkpoint import Checkpoints, Owned
from quesift.service.commands.dispatcher import Dispatcher
from quesift.service.growth import Growth
from quesift.service.incidents.orphans import closing_orphans
from quesift.service.memory import Memory
from quesift.service.predecessors import USUAL_JOIN_SECONDS, Identity
from quesift.service.publisher import Publisher
from quesift.service.restore import Restorer
from quesift.service.spotlight import Spotlight
from quesift.service.topic_watch import TopicWatch
from quesift.service.topics import prepare_topics
from quesift.service.vigil import Vigil
from quesift.service.waiting import Waiting
from quesift.settings import Settings
from quesift.state.baseline import load_baseline
from quesift.transport.connect import connect
from quesift.transport.interface import Aborted, Partition, Unavailable

log = logging.getLogger(__name__)

_GAUGE_SECONDS = 1.0
_MODELS_A_SECOND, _STALEST_SECONDS = 400, 10.0
"""A large fleet's gauges are gathered less often, though still more often than they are scraped."""
_REGISTRY_RETRY_SECONDS = 1.0
_FLEET_POLL_RECORDS = 1000
"""A fleet's models all end their warm-up in the same round, when each record costs a fit. A full
poll of those can outlast kafka.max_poll_interval, and would then be repeated for ever."""
_WHY_NOT_JOINED = (
    "Another member may be dead or hung, or the group may have no coordinator, as when there are "
    "fewer brokers than offsets.topic.replication.factor"
)


class Daemon:
    """One replica. Entering it connects and joins the group; leaving takes the last checkpoint.

    `observer` is given each batch's outcomes once they are on their way to Kafka.
    """

    def __init__(
        self, settings: Settings, observer: Callable[[Outcomes], None] | None = None
    ) -> None:
        self.health = Health(settings.metrics.liveness_timeout)
        self.metrics = Metrics(settings, self.health)
        self.address: str | None = None
        """Where the metrics are served."""
        self._settings = settings
        is_fleet = settings.input.entity and not settings.input.bucket
        self._most_records = _FLEET_POLL_RECORDS if is_fleet else None
        told = OutcomeLog(settings.log.entity_names)
        self._observers: list[Callable[[Outcomes], None]] = [self.metrics.observe, told.observe]
        self._observers += filter(None, [told.observe_incidents, observer])
        self._spotlight = Spotlight(settings.metrics, self.metrics)
        self._waiting = Waiting(self.health, grace=settings.kafka.timeout)
        self._memory = Memory(settings)
        self.metrics.memory_limit(self._memory.limit)
        self._owned: dict[Partition, Owned] = {}
        self._unsent: list[Outcomes] = []
        self._unrestored: set[Partition] = set()
        self._restoring: Generator[Owned | None, None, None] | None = None
        self._stalled: dict[Partition, float] = {}  # When to ask the registry again.
        self._joining_since = math.inf
        self._cleared = False
        self._gauges_due = self._census_due = 0.0

    def __enter__(self) -> Self:
        settings, kafka = self._settings, self._settings.kafka
        baseline = load_baseline(settings)
        with ExitStack() as stack:
            listen, registry = settings.metrics.listen, self.metrics.registry
            self.address = stack.enter_context(serve(listen, registry, self.health))
            self._pager = stack.enter_context(closing(Pager(settings.output, self.metrics)))
            self._observers.append(self._pager.observe)
            cluster = stack.enter_context(closing(connect(kafka)))
            topics = prepare_topics(cluster, settings, self._waiting)
            self._identity = identity = stack.enter_context(closing(Identity(kafka)))
            consumer = stack.enter_context(
                closing(cluster.consumer(settings.input.topics, self, identity.name))
            )
            publisher = stack.enter_context(
                closing(Publisher(cluster, topics, identity.transactional_id, self._waiting))
            )
            publisher.open()
            stack.callback(self._cancel_restore)
            self._cluster, self._consumer, self._publisher = cluster, consumer, publisher
            self._watch = TopicWatch(
                settings, cluster, self._waiting, self._owned, self._start_over
            )
            self._checkpoints = Checkpoints(
                settings, publisher, consumer, self.metrics, self._watch.look
            )
            self._restorer = Restorer(
                settings,
                baseline,
                topics.state,
                cluster,
                consumer,
                self.metrics,
                self._waiting,
                self._memory,
            )
            self._commands = Dispatcher(
                settings,
                self._owned,
                cluster,
                consumer,
                publisher,
                self._checkpoints,
                self.metrics,
                self._publish,
            )
            stack.callback(self._commands.close)
            self._growth = Growth(cluster, settings.input)
            self._vigil = Vigil(self._owned, cluster, consumer, self._publish)
            self._resources = stack.pop_all()
        topic_names = ", ".join(settings.input.topics)
        log.info("Scoring %s into %s, as %s", topic_names, topics.results.name, kafka.group_id)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.stop()
        self.health.stopping()
        with self._resources:
            # After a failure, a model may be part of the way through a batch.
            if failure is None:
                with self._recovery():
                    self._settle()
                log.info("Stopped")

    def run(self) -> None:
        """Turn the loop until `stop`."""
        while not self._waiting.stopping:
            self.turn()

    def stop(self) -> None:
        """Only sets a flag, so a signal handler or another thread may call it."""
        self._waiting.stop()

    def fail(self, why: str) -> None:
        """From another thread: make the loop raise, even out of a wait, and commit no more."""
        self._waiting.fail(why)

    def turn(self, timeout: float = 0.1) -> None:
        """Handle what has arrived, waiting up to `timeout` if nothing has."""
        with self._recovery():
            busy = self._restoring or self._checkpoints.under_way
            polled = self._consumer.poll(0 if busy else timeout, self._most_records)
            batches = self._drop_replaced(polled)
            self._vigil.listen()
            for batch in batches:
                for piece in self._commands.pieces(batch):
                    self._score(piece)
            self._publish()
            self._checkpoints.attend(self._owned.values())
            self._restore_a_little()
            self._commands.attend()
            self._retry_registry()
            self._vigil.tick()
        self._report()

    def _score(self, batch: Batch) -> None:
        self._waiting.beat()
        partition = Partition(batch.topic, batch.partition)
        owned = self._owned[partition]
        try:
            outcomes = owned.scorer.process(batch)
        except RegistryUnavailable as error:
            self._consumer.pause(partition)
            self._stalled[partition] = time.monotonic() + _REGISTRY_RETRY_SECONDS
            self._waiting.held_up("the Schema Registry", error)
            return
        self._stalled.pop(partition, None)
        owned.offset, owned.dirty = batch.offsets[-1] + 1, True
        self._unsent.append(outcomes)

    def _publish(self, *latest: Outcomes) -> None:
        """A poll's partitions go out together, or each would cost a request to every partition."""
        every, self._unsent = [*self._unsent, *latest], []
        for outcomes in every:
            self._publisher.publish(outcomes)
        for outcomes in every:
            for observe in self._observers:
                observe(outcomes)

    def _retry_registry(self) -> None:
        for partition, due in self._stalled.items():
            if time.monotonic() >= due:
                self._stalled[partition] = math.inf
                self._consumer.seek(partition, self._owned[partition].offset)

    def _drop_replaced(self, batches: list[Batch]) -> list[Batch]:
        """Records of a topic that was created again may have come from the middle of it."""
        if not (batches or self._consumer.connected):
            return batches
        if replaced := self._watch.look_if_due(busy=bool(batches)):
            self._checkpoints.take(self._owned.values())
        return [batch for batch in batches if batch.topic not in replaced]

    def _start_over(self, topic: str, count: int) -> None:
        """The models are kept. Kafka has deleted the group's commits with the old topic."""
        self.metrics.offset_reset(topic)
        known = [each for each in (*self._owned, *self._unrestored) if each.topic == topic]
        self._forget([each for each in known if each.number >= count])
        for owned in filter(None, map(self._owned.get, known)):
            owned.offset, owned.founders, owned.dirty = 0, min(owned.founders, count), True
            self._stalled.pop(owned.partition, None)
            self._consumer.seek(owned.partition, 0)

    def _settle(self) -> None:
        if self._consumer.connected:
            self._watch.look(insist=False)
        self._checkpoints.settle(self._owned.values())

    def _restore_a_little(self) -> None:
        if not (due := self._unrestored - self._restorer.crowded_out.keys()):
            self._cancel_restore()
            return
        if self._restoring is None:
            if self._consumer.rebalancing:
                return  # Reading the commits would hold up the other partitions.
            # A new producer first ends its forerunner's transaction, which may hold the commit.
            self._publisher.open()
            # An exception's frames can keep dropped models alive, beside those about to be loaded.
            gc.collect()
            restoring = self._restorer.restore(sorted(due))
            topic = self._settings.output.incident_topic
            self._restoring = closing_orphans(restoring, self._cluster, topic, self._publish)
        try:
            if owned := next(self._restoring):
                self._commands.take_up(owned)
        except Unavailable as error:
            self._cancel_restore()
            self._waiting.held_up("the last commit and its state", error)
            return
        if owned is None:
            return
        if not owned.bookmarked and self._watch.was_replaced(owned.partition.topic):
            owned.offset = 0  # Even with `latest`, as none of the new topic is history.
        self._unrestored.remove(owned.partition)
        self._owned[owned.partition] = owned
        has_moved = partial(self._growth.explains, owned.partition.topic, owned.founders)
        owned.scorer.incidents.silences.has_moved = has_moved
        self._consumer.seek(owned.partition, owned.offset)
        if not self._unrestored:
            self._cancel_restore()
        if not owned.bookmarked:
            # At once, or a crash would start `latest` over and skip what came in between.
            self._checkpoints.take(self._owned.values())

    def _cancel_restore(self) -> None:
        if self._restoring:
            self._restoring.close()
        self._restoring = None

    def _report(self) -> None:
        self._waiting.beat()
        joined = self._consumer.joined
        self._joining_since = math.inf if joined else min(self._joining_since, time.monotonic())
        if self._stalled:
            self._waiting.held_up("the Schema Registry")
        elif not self._consumer.connected:
            self._waiting.held_up(f"Kafka at {self._settings.kafka.bootstrap_servers}")
        elif not joined:
            self._report_joining()
        elif crowded_out := self._restorer.crowded_out:
            self._waiting.held_up(f"memory for {_names([*crowded_out])}", min(crowded_out.values()))
        elif self._unrestored:
            self.health.waiting("restoring state")
        else:
            self._waiting.free()
        if time.monotonic() >= self._gauges_due:
            self._gauges_due = time.monotonic() + _GAUGE_SECONDS
            for partition, lag in self._consumer.lag().items():
                if partition in self._owned:
                    self.metrics.lag(*partition, lag)
            self._take_census()
            self._pager.report(self._owned)
            self._spotlight.report(self._owned)

    def _take_census(self) -> None:
        if (now := time.monotonic()) >= self._census_due:
            count = sum(len(owned.scorer.entities) for owned in self._owned.values())
            self._census_due = now + min(count / _MODELS_A_SECOND, _STALEST_SECONDS)
            for partition, owned in self._owned.items():
                self.metrics.models(*partition, owned.scorer.status())

    def _report_joining(self) -> None:
        """Every start takes a few seconds to join, which are not worth a warning."""
        kafka, waited = self._settings.kafka, time.monotonic() - self._joining_since
        if waited > USUAL_JOIN_SECONDS and not self._cleared:
            self._cleared = True
            self._identity.clear_predecessors(self._cluster)
        if waited < kafka.timeout:
            self.health.waiting(f"joining the group {kafka.group_id}")
        else:
            self._waiting.held_up(f"a place in the group {kafka.group_id}", _WHY_NOT_JOINED)

    @contextmanager
    def _recovery(self) -> Iterator[None]:
        try:
            yield
        except Aborted as error:
            self._rewind(error)

    def _rewind(self, why: object) -> None:
        """The one way back from any trouble: drop what is uncommitted, and restore."""
        log.warning("Going back to the last commit. %s", why)
        self.metrics.recovered()
        self._publisher.close()
        partitions = list(self._owned)
        for partition in partitions:
            self._consumer.pause(partition)
        self._forget(partitions)
        self._unrestored.update(partitions)

    def _forget(self, partitions: Sequence[Partition]) -> None:
        self._cancel_restore()
        self._restorer.crowded_out.clear()
        for partition in partitions:
            self._owned.pop(partition, None)
            self._stalled.pop(partition, None)
            self._unrestored.discard(partition)
            self.metrics.revoke(*partition)

    # The consumer's listener.

    def assigned(self, partitions: Sequence[Partition]) -> None:
        if partitions:
            log.info("Assigned %s", _names(partitions))
            self._cancel_restore()
            self._unrestored.update(partitions)

    def revoked(self, partitions: Sequence[Partition]) -> None:
        if not partitions:
            return
        log.info("Handing over %s", _names(partitions))
        with self._recovery():
            self._settle()
            unsettled = any(self._owned[p].dirty for p in partitions if p in self._owned)
            if unsettled and self._settings.kafka.delivery == "exactly_once":
                raise Aborted("The open transaction holds work that the next owner will do again.")
        self._forget(partitions)

    def lost(self, partitions: Sequence[Partition]) -> None:
        if partitions:
            self._forget(partitions)
            self._rewind(f"The group took away {_names(partitions)}.")

    def out_of_range(self, partition: Partition, wanted: int, earliest: int) -> None:
        log.warning(
            "Offset %d of %s is not in the log. Resuming at %d", wanted, partition, earliest
        )
        self.metrics.offset_reset(partition.topic)
        self._watch.doubt()
        if owned := self._owned.get(partition):
            owned.offset, owned.dirty = earliest, True
            self._stalled.pop(partition, None)


def _names(partitions: Sequence[Partition]) -> str:
    return ", ".join(map(str, sorted(partitions)))
