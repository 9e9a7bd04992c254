"""The one place that commits offsets."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from quesift.monitoring.metrics import Metrics
from quesift.service.publisher import Publisher
from quesift.service.scorer import PartitionScorer
from quesift.settings import Settings
from quesift.state.journal import MOST_BYTES
from quesift.state.log import StateLog
from quesift.state.snapshot import to_buffers
from quesift.state.wire import Bookmark, write_bookmark
from quesift.transport.interface import Commit, Consumer, Partition, Rebalancing, TransportError

_TIME_SHARE = 0.05
_LONGEST_STRETCH = 60.0


@dataclass(slots=True)
class Owned:
    """A partition that this replica is scoring."""

    partition: Partition
    scorer: PartitionScorer
    log: StateLog | None
    offset: int
    """The next to read. The scorer has seen every record before it, and none after."""
    founders: int
    shelf: int
    """These two go in the bookmark."""
    bookmarked: bool
    """Whether it was taken up just as a bookmark described it."""
    dirty: bool
    """Whether anything was done for it that no commit covers yet."""
    due: tuple[str, ...] = ()
    """Commands to apply before the next record. They go in the bookmark too."""
    erased: bool = False
    """Whether the state topic has lost what was saved."""


class Checkpoints:
    """Takes checkpoints, and says when the next is due.

    `look` tells whether a topic has been replaced, once it has set the partitions right.
    """

    def __init__(
        self,
        settings: Settings,
        publisher: Publisher,
        consumer: Consumer,
        metrics: Metrics,
        look: Callable[[], object],
    ) -> None:
        self._publisher = publisher
        self._consumer = consumer
        self._metrics = metrics
        self._look = look
        exactly_once = settings.kafka.delivery == "exactly_once"
        self._shortest = settings.state.checkpoint_interval or (1.0 if exactly_once else 5.0)
        self._longest = max(self._shortest, _LONGEST_STRETCH)
        if exactly_once:
            # The transaction is open from one checkpoint to the end of the next.
            self._longest = min(self._longest, settings.kafka.transaction_timeout / 3)
        self._due = self._last_saving = 0.0

    def is_due(self, partitions: Collection[Owned]) -> bool:
        """Sooner than usual once many rows wait in memory, as when a large fleet catches up."""
        waiting = sum(
            each.scorer.models.journal.nbytes for each in partitions if each.scorer.models
        )
        return time.monotonic() >= self._due or waiting > MOST_BYTES / 2

    def take(self, partitions: Collection[Owned]) -> bool:
        """Make all that was done for these partitions permanent. Returns whether it is.

        If the group is changing, nothing is committed and the next checkpoint covers the same work.
        After any error, the partitions must be restored from their last commit.
        """
        if not any(owned.dirty for owned in partitions):
            return True
        began = time.monotonic()
        try:
            self._publisher.confirm()
            self._look()  # A chunk for a deleted topic could be neither sent nor taken back.
            dirty = [owned for owned in partitions if owned.dirty]
            delivered = time.monotonic()
            written = sum(map(self._write_state, dirty))
            self._publisher.confirm()
            self._schedule(saving=time.monotonic() - delivered)
            if self._look():
                return self.take(partitions)
            self._publisher.commit(dict(map(_commit, dirty)), self._consumer)
        except TransportError as error:
            self._metrics.checkpoint_failed()
            if isinstance(error, Rebalancing):
                return False
            raise
        for owned in dirty:
            owned.dirty = self._delete_garbage(owned)
        self._metrics.checkpoint(time.monotonic() - began, written)
        return True

    def settle(self, partitions: Collection[Owned]) -> None:
        """Take a checkpoint, and another for the deletions that follow it."""
        for _ in range(2):
            self.take(partitions)

    def _write_state(self, owned: Owned) -> int:
        scorer, written = owned.scorer, 0
        changed, gone = scorer.take_changes(everything=owned.erased)
        if owned.log:
            if owned.erased:
                owned.log = owned.log.successor()
            for key, value in owned.log.write(changed, gone, lambda n: to_buffers(scorer.part(n))):
                self._publisher.store(owned.shelf, [key], [value])
                written += len(value)
        owned.erased = False
        return written

    def _delete_garbage(self, owned: Owned) -> bool:
        """Safe only now: the commit proved ownership, and no later one can name these chunks."""
        if not (owned.log and owned.log.garbage):
            return False
        keys, owned.log.garbage = owned.log.garbage, []
        self._publisher.store(owned.shelf, keys, [None] * len(keys))
        return True

    def _schedule(self, saving: float) -> None:
        """Large state is saved less often, so that saving takes a small share of the time."""
        # One slow save alone says more about the broker than about the state.
        usual, self._last_saving = min(saving, self._last_saving), saving
        gap = min(max(self._shortest, usual / _TIME_SHARE), self._longest)
        self._due = time.monotonic() + gap


def _commit(owned: Owned) -> tuple[Partition, Commit]:
    runs = owned.log.runs() if owned.log else ()
    memory = owned.scorer.share.held if runs else 0
    bookmark = Bookmark(
        owned.offset, owned.founders, owned.shelf, runs, due=owned.due, memory=memory
    )
    return owned.partition, Commit(owned.offset, write_bookmark(bookmark))
