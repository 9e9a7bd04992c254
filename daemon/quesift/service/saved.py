"""Reads a group's saved models from outside it. It joins nothing and writes nothing."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from quesift.errors import QuesiftError
from quesift.service.saved_models import only
from quesift.service.scorer import PartitionScorer
from quesift.service.topics import all_input_partitions
from quesift.settings import Settings
from quesift.state.log import StateLog
from quesift.state.replay import Replay
from quesift.state.snapshot import UnusableState
from quesift.state.wire import Bookmark, key_prefix, prefix_of, read_bookmark
from quesift.transport.interface import Cluster, Partition

_PAUSE = 0.2
_LONGEST_WAIT = 7.0
"""A little over the usual time between checkpoints."""


class Saved(NamedTuple):
    partition: Partition
    offset: int
    """The scorer has seen every record before it."""
    behind: int
    """How many offsets the partition had beyond that, when it was asked for."""
    scorer: PartitionScorer


def saved_scorers(
    cluster: Cluster, settings: Settings, wanted: Callable[[str | None], bool] = lambda _: True
) -> Iterator[Saved]:
    """Each partition that has saved state. Raises if none has. Only `wanted` models may be used."""
    if not settings.state.enabled:
        raise QuesiftError("state.enabled is false, so there are no saved models to read.")
    ends = {each: cluster.bounds(each).end for each in all_input_partitions(cluster, settings)}
    bookmarks = _fresh_bookmarks(cluster, ends)
    if not bookmarks:
        raise QuesiftError(
            f"The group {settings.kafka.group_id} has saved no models. Give the settings that "
            "`quesift run` has; if these are they, it has yet to read a record."
        )
    shelves: dict[int, dict[Partition, Bookmark]] = defaultdict(dict)
    for partition, bookmark in bookmarks.items():
        shelves[bookmark.shelf][partition] = bookmark
    for shelf, marks in shelves.items():
        replays = _read(cluster, settings, shelf, marks, wanted)
        for partition, bookmark in marks.items():
            with _reading(partition):
                saved = replays.pop(partition).resume(StateLog(b""))
                parts = only(wanted, saved)
                scorer = PartitionScorer.restore(settings, *partition, None, parts)
            behind = max(0, ends[partition] - bookmark.offset)
            yield Saved(partition, bookmark.offset, behind, scorer)


def _fresh_bookmarks(cluster: Cluster, ends: dict[Partition, int]) -> dict[Partition, Bookmark]:
    """Waits a little for a checkpoint that covers the records and commands sent so far."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        bookmarks = {}
        for partition, commit in sorted(cluster.committed(list(ends)).items()):
            with _reading(partition):
                bookmark = read_bookmark(commit.metadata)
            if bookmark and bookmark.offset == commit.offset:
                bookmarks[partition] = bookmark
        if time.monotonic() > deadline or all(
            mark.offset >= ends[partition] and not mark.due for partition, mark in bookmarks.items()
        ):
            return {partition: mark for partition, mark in bookmarks.items() if mark.runs}
        time.sleep(_PAUSE)


def _read(
    cluster: Cluster,
    settings: Settings,
    shelf: int,
    bookmarks: dict[Partition, Bookmark],
    wanted: Callable[[str | None], bool],
) -> dict[Partition, Replay]:
    prefixes = {key_prefix(str(settings.kafka.group_id), each): each for each in bookmarks}
    replays = {each: Replay(prefix, bookmarks[each], wanted) for prefix, each in prefixes.items()}
    with closing(cluster.read(Partition(str(settings.state.topic), shelf))) as reader:
        for batches in reader:
            for batch in batches:
                for key, value in zip(batch.keys, batch.values, strict=True):
                    # The owner goes on, and deletes chunks that these bookmarks still name.
                    if key and value and (partition := prefixes.get(prefix_of(key))):
                        replays[partition].take(key, value)
    return replays


@contextmanager
def _reading(partition: Partition) -> Iterator[None]:
    try:
        yield
    except UnusableState as error:
        raise QuesiftError(
            f"Cannot read the saved state of {partition}: {error}. Use the settings and release "
            "that the daemon has. If it is running, Kafka may have compacted what was being read: "
            "try again."
        ) from None
