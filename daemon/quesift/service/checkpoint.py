"""The one place that commits offsets."""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from quesift.monitoring.metrics import Metrics
from quesift.service.publisher import Publisher
from quesift.service.scorer import PartitionScorer
from quesift.settings import Settings
from quesift.state.journal import MOST_BYTES
from quesift.state.log import Record, StateLog
from quesift.state.snapshot import Buffer, to_buffers
from quesift.state.wire import Bookmark, write_bookmark
from quesift.transport.interface import Commit, Consumer, Partition, Rebalancing, TransportError

_TIME_SHARE = 0.05
_LONGEST_STRETCH = 60.0
SLICE_BYTES = 4 << 20
"""Of whole models that one turn of the loop may write."""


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
        self._due = self._deadline = self._last_saving = 0.0
        self._written = 0
        self.under_way = False
        """Whether a checkpoint is being written in slices, so that the loop should not wait."""

    def attend(self, partitions: Collection[Owned]) -> None:
        """Call between batches. Takes a checkpoint if one is due, or writes a slice of a large one.

        It comes sooner than usual once many rows wait in memory, as when a large fleet catches up.
        """
        now, resumed, self.under_way = time.monotonic(), self.under_way, False
        models = (each.scorer.models for each in partitions)
        if sum(some.journal.nbytes for some in models if some) > MOST_BYTES / 2:
            self.take(partitions)
        elif now >= self._due:
            if not resumed:
                self._deadline = now + self._longest / 2
            self.under_way = now < self._deadline and self._write_ahead(partitions)
            if not self.under_way:
                self.take(partitions)

    def _write_ahead(self, partitions: Collection[Owned]) -> bool:
        """Save some of the models that need a snapshot, if they are too many to save at once.

        A start from a baseline makes that all of them. These chunks count only once a commit
        names them, and the models' later rows go in the journal as usual.
        """
        if sum(each.scorer.stale_bytes for each in partitions if each.log) <= SLICE_BYTES:
            return False
        if self._look():
            return False
        owned = max(partitions, key=lambda each: each.scorer.stale_bytes)
        assert owned.log
        # Models can be stale before any record comes, and a commit must still follow.
        names, owned.dirty = owned.scorer.take_stale(SLICE_BYTES), True
        self._store(owned, owned.log.write_ahead(names, _reader(owned)))
        self._publisher.confirm()  # Or results would queue behind ever more of it.
        return True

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
            for owned in dirty:
                self._write_state(owned)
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
        self._metrics.checkpoint(time.monotonic() - began, self._written)
        self._written = 0
        return True

    def settle(self, partitions: Collection[Owned]) -> None:
        """Take a checkpoint, and another for the deletions that follow it."""
        for _ in range(2):
            self.take(partitions)

    def _write_state(self, owned: Owned) -> None:
        changed, gone = owned.scorer.take_changes(everything=owned.erased)
        if owned.log:
            if owned.erased:
                owned.log = owned.log.successor()
            self._store(owned, owned.log.write(changed, gone, _reader(owned)))
        owned.erased = False

    def _store(self, owned: Owned, chunks: Iterable[Record]) -> None:
        for key, value in chunks:
            self._publisher.store(owned.shelf, [key], [value])
            self._written += len(value)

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


def _reader(owned: Owned) -> Callable[[str], list[Buffer]]:
    return lambda name: to_buffers(owned.scorer.part(name))


def _commit(owned: Owned) -> tuple[Partition, Commit]:
    runs = owned.log.runs() if owned.log else ()
    memory = owned.scorer.share.held if runs else 0
    bookmark = Bookmark(
        owned.offset, owned.founders, owned.shelf, runs, due=owned.due, memory=memory
    )
    return owned.partition, Commit(owned.offset, write_bookmark(bookmark))
