"""StateLog and Replay against a dict that plays the compacted topic."""

import mmap
import random
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quesift.state.blocks import BLOCK
from quesift.state.log import StateLog
from quesift.state.replay import Replay
from quesift.state.snapshot import UnusableState
from quesift.state.wire import Bookmark, read_bookmark, write_bookmark
from quesift.transport.interface import MAX_RECORD_BYTES

PREFIX = b"group/features/0"


class Store:
    def __init__(self, **options):
        self.options = options
        self.parts, self.topic, self.metadata = {}, {}, None
        self.log = StateLog(PREFIX, **options)

    def write(self, changed, gone=()):
        chunks = dict(self.log.write(changed, gone, self.parts.__getitem__))
        assert not chunks.keys() & self.topic.keys()
        self.topic |= chunks
        return sum(map(len, chunks.values()))

    def checkpoint(self, changed, gone=()):
        written = self.write(changed, gone)
        self.metadata = write_bookmark(Bookmark(0, 1, 0, self.log.runs()))
        while self.log.garbage:
            del self.topic[self.log.garbage.pop()]
        return written

    def restart(self, records=None):
        replay = Replay(PREFIX, read_bookmark(self.metadata))
        for key, value in records or self.topic.items():
            replay.take(key, value)
        self.log = StateLog(PREFIX, **self.options)
        self.parts = {name: list(map(bytearray, each)) for name, each in replay.resume(self.log)}
        return self.parts

    @property
    def size(self):
        return sum(map(len, self.topic.values()))


def copy(parts):
    return {name: [bytearray(buffer) for buffer in buffers] for name, buffers in parts.items()}


def filled(parts, size, **options):
    store, rng = Store(**options), random.Random(0)
    store.parts = {str(n): [b"header", bytearray(rng.randbytes(size))] for n in range(parts)}
    store.checkpoint(list(store.parts))
    return store


def disturb(store, rng):
    changed, gone = set(), set()
    for name in rng.sample("abcdefgh", rng.randint(0, 5)):
        buffers, action = store.parts.get(name), rng.random()
        if buffers is None or action < 0.1:
            sizes = rng.choices([0, 1, BLOCK - 1, BLOCK, 3 * BLOCK, 40_000], k=rng.randint(1, 3))
            store.parts[name] = [bytearray(rng.randbytes(size)) for size in sizes]
        elif action < 0.2:
            del store.parts[name]
            gone.add(name)
            continue
        elif action < 0.4:
            buffer = rng.choice(buffers)
            del buffer[len(buffer) - min(len(buffer), rng.choice([1, BLOCK, 3000])) :]
        elif action < 0.6:
            rng.choice(buffers).extend(rng.choice([b"\0", bytes(BLOCK), rng.randbytes(3000)]))
        elif buffer := rng.choice(buffers):
            buffer[rng.randrange(len(buffer))] ^= 1
        changed.add(name)
    return sorted(changed), sorted(gone)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(seed=st.integers(0, 2**32), chunk_bytes=st.sampled_from([700, 5000, 100_000]))
def test_any_history_of_changes_crashes_and_failed_commits_restores_the_last_commit(
    seed, chunk_bytes
):
    rng, store, committed = random.Random(seed), Store(chunk_bytes=chunk_bytes), {}
    store.checkpoint([])
    for _ in range(80):
        changes = disturb(store, rng)
        if rng.random() < 0.25:
            store.write(*changes)
        else:
            store.checkpoint(*changes)
            committed = copy(store.parts)
            assert len(store.topic) == sum(run.count for run in store.log.runs())
        if rng.random() < 0.3:
            assert store.restart() == committed
    assert store.restart() == committed
    assert max(map(len, store.topic.values())) < chunk_bytes + 200


def test_a_small_change_to_a_large_part_writes_little():
    store = filled(1, 20_000_000)
    assert max(map(len, store.topic.values())) < MAX_RECORD_BYTES
    store.parts["0"][1][12_345_678] ^= 1
    assert store.checkpoint(["0"]) < 100
    assert store.checkpoint(["0"]) == 0


def test_the_log_stays_bounded_and_no_checkpoint_rewrites_all_of_many_parts():
    store, rng = filled(200, 50_000), random.Random(1)
    state, total = store.size, 0
    for _ in range(300):
        busy = [str(n) for n in range(20)]
        for name in busy:
            start = rng.randrange(40_000)
            store.parts[name][1][start : start + 8000] = rng.randbytes(8000)
        written = store.checkpoint(busy)
        total += written
        assert written < state / 8
        assert store.size < 1.6 * state
    assert total > 5 * state
    expected = copy(store.parts)
    assert store.restart() == expected


def test_the_bookmark_fits_a_commit_after_any_number_of_restarts():
    store = filled(100, 100_000)
    for turn in range(45):
        store.restart()["0"][1][turn] ^= 1
        store.checkpoint(["0"])
        assert len(store.log.runs()) < 25
    assert len(store.metadata) < 4096 / 3


def test_chunks_may_come_repeated_and_in_any_order():
    store = filled(3, 10_000, chunk_bytes=4000)
    expected, records = copy(store.parts), list(store.topic.items()) * 2
    random.Random(0).shuffle(records)
    assert store.restart(records) == expected


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda key, value, other: [], "1 of 8 chunks are missing"),
        (lambda key, value, other: [(key, value[:-1])], "cut short"),
        (lambda key, value, other: [(key, other)], "altered"),
        (lambda key, value, other: [(key, value), (key, None)], "deleted"),
        (lambda key, value, other: [(key, b"\x03" + value[1:])], "newer quesift"),
    ],
)
def test_harmed_chunks_give_no_part_at_all(harm, message):
    store = filled(3, 10_000, chunk_bytes=4000)
    records = list(store.topic.items())
    records[-1:] = harm(*records[-1], records[0][1])
    replay = Replay(PREFIX, read_bookmark(store.metadata))
    for record in records:
        replay.take(*record)
    with pytest.raises(UnusableState, match=message):
        replay.resume(StateLog(PREFIX))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ("quesift/3 whatever comes later", "newer quesift"),
        ('quesift/1 {"offset": 3, "fou', "damaged"),
        ('quesift/1 {"offset": 3, "founders": 1, "runs": [["a", 0, 99999999999]]}', "damaged"),
    ],
)
def test_unreadable_bookmarks_are_refused(metadata, message):
    with pytest.raises(UnusableState, match=message):
        read_bookmark(metadata)


@pytest.mark.parametrize("metadata", ["", "reset by the on-call engineer"])
def test_another_tools_commit_has_no_bookmark(metadata):
    assert read_bookmark(metadata) is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_restored_parts_give_their_memory_back_as_they_are_dropped():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    log = StateLog(PREFIX)
    names = [f"entity:{number}" for number in range(400)]
    chunks = list(log.write(names, [], lambda _: [b"x" * 10_000] * 10))
    replay, kept = Replay(PREFIX, Bookmark(0, 1, 0, log.runs())), []
    for chunk in chunks:
        replay.take(*chunk)
        kept.append(bytearray(5000))  # What lives on keeps an allocator's heap from shrinking.
    before = resident()
    assert sum(1 for _ in replay.resume(StateLog(PREFIX))) == 400
    assert before - resident() > 35e6
