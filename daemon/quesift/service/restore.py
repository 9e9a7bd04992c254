"""Takes up a partition where its last commit left it: the offset, and the models at that offset."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

from quesift.errors import QuesiftError
from quesift.monitoring.metrics import Metrics
from quesift.service.background import in_background
from quesift.service.checkpoint import Owned
from quesift.service.growth import count_founders
from quesift.service.memory import Memory, NoRoom, Share
from quesift.service.scorer import PartitionScorer
from quesift.service.topics import Topic
from quesift.service.waiting import Waiting
from quesift.settings import Settings
from quesift.state.baseline import Baseline
from quesift.state.log import CHUNK_BYTES, StateLog
from quesift.state.replay import Replay
from quesift.state.snapshot import UnusableState, from_buffers
from quesift.state.wire import Bookmark, key_prefix, prefix_of, read_bookmark
from quesift.transport.interface import Cluster, Commit, Consumer, Partition, Unavailable

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Claim:
    """A partition on its way to being owned."""

    partition: Partition
    commit: Commit | None
    bookmark: Bookmark | None
    """None unless quesift made the commit, for that very offset."""
    unreadable: UnusableState | None
    """What is wrong with a bookmark that is damaged or of a newer format."""
    prefix: bytes
    replay: Replay
    began: float
    share: Share


@dataclass(slots=True)
class Restorer:
    settings: Settings
    baseline: Baseline | None
    topic: Topic | None
    """The state topic, if state is saved."""
    cluster: Cluster
    consumer: Consumer
    metrics: Metrics
    waiting: Waiting
    memory: Memory
    crowded_out: dict[Partition, str] = field(default_factory=dict)
    """Why these partitions were passed over. To evict their models instead would lose them."""

    def restore(self, partitions: Sequence[Partition]) -> Generator[Owned | None, None, None]:
        """Yields each partition when it is ready, and None often, so that the loop can go on.

        Writes nothing, so it may be dropped at any point. After Unavailable, start again.
        """
        commits = self.consumer.committed(partitions)
        shelves = defaultdict(list)
        for partition in partitions:
            claim = self._claim(partition, commits.get(partition))
            with self._passing_over(partition):
                # At once, or new entities of those restored first would take the others' room.
                claim.share.reserve(claim.bookmark.memory if claim.bookmark and self.topic else 0)
                shelves[self._shelf(claim)].append(claim)
        founders_of = cache(partial(count_founders, self.cluster, self.consumer.committed))
        for shelf, claims in shelves.items():
            if self.topic:
                yield from self._read(Partition(self.topic.name, shelf), claims)
            for claim in claims:
                bookmark, topic = claim.bookmark, claim.partition.topic
                founders = bookmark.founders if bookmark else founders_of(topic)
                owned = None
                with self._passing_over(claim.partition):
                    owned = yield from self._resume(claim, shelf, founders)
                yield owned
        yield None

    @contextmanager
    def _passing_over(self, partition: Partition) -> Iterator[None]:
        try:
            yield
        except NoRoom as error:
            self.crowded_out[partition] = str(error)

    def _claim(self, partition: Partition, commit: Commit | None) -> _Claim:
        bookmark = unreadable = None
        if commit:
            try:
                bookmark = read_bookmark(commit.metadata)
            except UnusableState as error:
                unreadable = error
            if bookmark and bookmark.offset != commit.offset:
                bookmark = None
        prefix = key_prefix(str(self.settings.kafka.group_id), partition)
        replay = Replay(prefix, bookmark)
        return _Claim(
            partition,
            commit,
            bookmark,
            unreadable,
            prefix,
            replay,
            time.monotonic(),
            self.memory.share(),
        )

    def _shelf(self, claim: _Claim) -> int:
        """State stays on its shelf when either topic gains partitions."""
        if self.topic is None:
            return 0
        # The topic may have been made anew, or have grown since this replica looked.
        count = self.cluster.partitions(self.topic.name) or self.topic.partitions
        if claim.bookmark and claim.bookmark.runs and 0 <= claim.bookmark.shelf < count:
            return claim.bookmark.shelf
        return claim.partition.number % min(count, self.topic.partitions)

    def _read(self, shelf: Partition, claims: list[_Claim]) -> Iterator[None]:
        """All of it, since chunks that no commit names can only be found by looking."""
        replays = {claim.prefix: claim.replay for claim in claims}
        with closing(self.cluster.read(shelf)) as reader:
            for batches in reader:
                for batch in batches:
                    for key, value in zip(batch.keys, batch.values, strict=True):
                        if key and (replay := replays.get(prefix_of(key))):
                            replay.take(key, value)
                yield

    def _resume(self, claim: _Claim, shelf: int, founders: int) -> Generator[None, None, Owned]:
        partition, commit = claim.partition, claim.commit
        state = self._new_log(claim)
        try:
            scorer = None
            if state:
                scorer = yield from in_background(partial(self._saved_scorer, claim, state))
        except UnusableState as error:
            self._report_unusable(claim, error)
            scorer, state = None, self._new_log(claim)
        else:
            if scorer is None:
                self._report_unused(claim)
        offset = commit.offset if commit else self._first_offset(partition, founders)
        if scorer:
            seconds = time.monotonic() - claim.began
            self.metrics.restored(seconds)
            log.info("Restored %s at offset %d in %.1f s", partition, offset, seconds)
        else:
            scorer = PartitionScorer(self.settings, *partition, self.baseline, share=claim.share)
            if state:
                state.garbage += claim.replay.keys
            log.info("Starting %s at offset %d with new models", partition, offset)
        scorer.hosts.strict |= scorer.layout is None
        runs = state.runs() if state else ()
        bookmarked = claim.bookmark is not None and claim.bookmark.runs == runs
        dirty = not bookmarked or bool(state and state.garbage)
        due = claim.bookmark.due if claim.bookmark else ()
        return Owned(partition, scorer, state, offset, founders, shelf, bookmarked, dirty, due)

    def _new_log(self, claim: _Claim) -> StateLog | None:
        if self.topic is None:
            return None
        return StateLog(claim.prefix, min(CHUNK_BYTES, self.topic.record_bytes // 2))

    def _saved_scorer(
        self, claim: _Claim, state: StateLog, beat: Callable[[], None]
    ) -> PartitionScorer | None:
        if claim.unreadable:
            raise claim.unreadable
        if not (claim.bookmark and claim.bookmark.runs):
            return None

        parts = ((name, from_buffers(buffers)) for name, buffers in claim.replay.resume(state))
        return PartitionScorer.restore(
            self.settings,
            *claim.partition,
            self.baseline,
            parts,
            share=claim.share,
            beat=beat,
        )

    def _report_unusable(self, claim: _Claim, error: UnusableState) -> None:
        partition, settings = claim.partition, self.settings
        # A replica that was paused while it read may be looking at a later owner's deletions.
        if self.consumer.committed([partition]).get(partition) != claim.commit:
            raise Unavailable(f"Another replica committed {partition} meanwhile.")
        problem = f"the saved state of {partition} in {settings.state.topic}: {error}"
        if settings.state.if_unusable == "stop":
            raise QuesiftError(
                f"Cannot use {problem}. It is untouched. Go back to the settings and release that "
                "wrote it; or run once with state.if_unusable=discard, which deletes it and learns "
                "anew from the same offset; or keep it, and choose another kafka.group_id."
            )
        log.warning("As state.if_unusable says, discarding %s", problem)
        self.metrics.state_discarded(partition.topic)

    def _report_unused(self, claim: _Claim) -> None:
        if self.topic is None and (claim.unreadable or (claim.bookmark and claim.bookmark.runs)):
            why = "state.enabled is false"
        elif claim.bookmark is None and claim.replay.keys:
            why = "its offset was reset" if claim.commit else "its offset expired or was deleted"
        else:
            return
        log.warning("Discarding the saved state of %s, because %s", claim.partition, why)
        self.metrics.state_discarded(claim.partition.topic)

    def _first_offset(self, partition: Partition, founders: int) -> int:
        """`latest` skips history, and a partition that is younger than the group has none."""
        bounds = self.cluster.bounds(partition)
        skip = self.settings.input.start == "latest" and partition.number < founders
        return bounds.end if skip else bounds.start
