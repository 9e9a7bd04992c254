"""Gives each command to every owned partition, at one offset that no failure can move.

A command is first pinned: a commit names it as due at the partition's offset. Only then is it
applied and answered. Whoever takes up that commit applies it at the same offset, and a replica
that has lost the partition cannot pin anything.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from quesift.monitoring.metrics import Metrics
from quesift.records.batch import Batch
from quesift.records.rejection import quoted
from quesift.results.incident import moment
from quesift.results.outcomes import Outcomes
from quesift.service.checkpoint import Checkpoints, Owned
from quesift.service.commands.channel import Channel
from quesift.service.commands.effects import obey
from quesift.service.commands.messages import Command, Receipt, encode
from quesift.service.patterns import by_name, nearest
from quesift.service.publisher import Publisher
from quesift.service.topics import describe_input
from quesift.settings import Settings
from quesift.transport.interface import Cluster, Consumer, Partition, Unavailable

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_QUIET_SECONDS = 2.0
_MOST_DUE = 16
"""A commit's metadata has little room."""


@dataclass(slots=True)
class _Queue:
    """What one partition has yet to be given."""

    topic_id: str | None = None
    floor: int = 0
    """An earlier owner may have published results up to here, and they must not change."""
    heard: float = field(default_factory=time.monotonic)
    new: list[Command] = field(default_factory=list)
    recorded: deque[tuple[int, Command]] = field(default_factory=deque)
    """Commands that took effect further on, before an operator moved the group's offset back."""
    pinned: bool = True
    """Whether a commit names the partition's due commands."""
    paused: bool = False


class Dispatcher:
    """While commands are off, it only passes batches on."""

    def __init__(
        self,
        settings: Settings,
        owned: Mapping[Partition, Owned],
        cluster: Cluster,
        consumer: Consumer,
        publisher: Publisher,
        checkpoints: Checkpoints,
        metrics: Metrics,
        publish: Callable[[Outcomes], None],
    ) -> None:
        self._settings, self._owned = settings, owned
        self._channel = Channel(cluster, settings, metrics)
        self._cluster, self._consumer, self._publisher = cluster, consumer, publisher
        self._checkpoints, self._metrics, self._publish = checkpoints, metrics, publish
        self._queues: dict[Partition, _Queue] = {}
        self._next_look = 0.0

    def close(self) -> None:
        self._channel.close()

    def take_up(self, owned: Owned) -> None:
        """Call before a restored partition is read. After Unavailable, restore it again."""
        partition = owned.partition
        queue = self._queues[partition] = _Queue()
        if not self._settings.commands.enabled:
            return
        self._channel.catch_up()
        if owned.due:
            self._channel.prove_writable()
        queue.topic_id = describe_input(self._cluster, partition.topic).id
        end = self._cluster.bounds(partition).end
        if owned.bookmarked and self._settings.kafka.delivery == "at_least_once":
            queue.floor = end
        if journal := self._channel.journal:
            # A bookmark's models have had the commands that were answered at its offset.
            ahead = range(owned.offset + owned.bookmarked, end + 1)
            queue.recorded.extend(journal.applied(partition, queue.topic_id, ahead))
            queue.new = journal.unanswered(partition)

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """The batch, cut wherever a command once took effect. Score each before taking the next."""
        partition = Partition(batch.topic, batch.partition)
        if (owned := self._owned.get(partition)) is None:
            return  # A rewind inside the same poll has given it up, and it will be read again.
        queue = self._queues[partition]
        queue.heard = time.monotonic()
        while queue.recorded and (offset := queue.recorded[0][0]) <= batch.offsets[-1] + 1:
            cut = sum(each < offset for each in batch.offsets)
            before, batch = batch[:cut], batch[cut:]
            if before:
                yield before
                if owned.offset <= before.offsets[-1]:
                    return  # It could not be scored, and will be read again.
            owned.offset, owned.dirty = max(owned.offset, offset), True
            self._apply(owned, queue.recorded.popleft()[1])
            if not batch:
                return
        yield batch

    def attend(self) -> None:
        """Call between batches."""
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            self._pin_new()
        answered = [owned for owned in self._owned.values() if owned.due and self._apply_due(owned)]
        if answered:
            self._checkpoints.take(self._owned.values())

    def _pin_new(self) -> None:
        queues = {partition: self._queues[partition] for partition in self._owned}
        with suppress(Unavailable):
            if self._consumer.connected and self._channel.poll():
                journal = self._channel.journal
                for partition, queue in queues.items():
                    queue.new = journal.unanswered(partition) if journal else []
            for partition, queue in queues.items():
                owned = self._owned[partition]
                if self._is_past_floor(owned) and queue.new and not owned.due:
                    self._make_due(owned, queue)
        unpinned = {partition: queue for partition, queue in queues.items() if not queue.pinned}
        committed = bool(unpinned) and self._checkpoints.take(self._owned.values())
        for partition, queue in unpinned.items():
            queue.pinned = committed
            if not committed:
                # The commit may have been stored all the same, so the offset must not move.
                self._consumer.pause(partition)
                queue.paused = True

    def _make_due(self, owned: Owned, queue: _Queue) -> None:
        self._channel.prove_writable()
        for command in queue.new[:_MOST_DUE] if self._channel.journal else ():
            owned.dirty = True
            if command.has_lapsed(round(time.time() * 1000)):
                self._answer(owned, command, None)
                self._report(owned, command, "lapsed", "dropped, as it is over an hour old")
            else:
                owned.due, queue.pinned = (*owned.due, command.id), False

    def _is_past_floor(self, owned: Owned) -> bool:
        """A transaction's marker can keep a partition that is read to its end below the floor."""
        queue = self._queues[owned.partition]
        quiet = time.monotonic() - queue.heard > _QUIET_SECONDS
        if owned.offset >= queue.floor or (
            quiet and self._consumer.lag().get(owned.partition) == 0
        ):
            queue.floor = 0
        return not queue.floor

    def _apply_due(self, owned: Owned) -> bool:
        partition, journal = owned.partition, self._channel.journal
        queue = self._queues[partition]
        if not queue.pinned:
            return False
        for name in owned.due:
            if journal is None or name not in journal.entries:
                log.warning("%s: dropping the command %s, which cannot be read", partition, name)
                continue
            command = journal.entries[name].command
            self._answer(owned, command, self._apply(owned, command))
        owned.due, owned.dirty = (), True
        if queue.paused:
            queue.paused = False
            self._consumer.seek(partition, owned.offset)
        return True

    def _answer(self, owned: Owned, command: Command, matched: int | None) -> None:
        """`matched` is None if the command has lapsed."""
        journal, queue = self._channel.journal, self._queues[owned.partition]
        assert journal
        names = by_name(*owned.partition, owned.scorer.entities)
        near = tuple(nearest(command.entity, names)) if matched == 0 else ()
        where = (command.group, command.id, *owned.partition, owned.offset)
        receipt = Receipt(*where, matched or 0, near, matched is None, queue.topic_id)
        self._publisher.send_to(journal.partition, *encode(receipt))
        journal.note(receipt)
        queue.new = [each for each in queue.new if each.id != command.id]

    def _apply(self, owned: Owned, command: Command) -> int:
        outcomes, matched = obey(owned.scorer, command)
        self._publish(outcomes)
        done = f"applied to {matched} model(s) at offset {owned.offset}"
        self._report(owned, command, "applied" if matched else "unmatched", done)
        return matched

    def _report(self, owned: Owned, command: Command, result: str, done: str) -> None:
        self._metrics.command(command.action, result)
        what: str = command.action
        if self._settings.log.entity_names:
            what += f" {quoted(command.entity)}"
        if command.until:
            what += f" until {moment(command.until)}"
        log.info(
            "%s: command %s from %s (%s) %s",
            owned.partition,
            command.id,
            command.sender,
            what,
            done,
        )
