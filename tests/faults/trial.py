"""The fault test: groups of replicas read one topic while they and the broker are harmed.

The seed fixes the records and the order of the faults. Where a fault lands is up to the machine.
"""

import random
import time
from contextlib import ExitStack
from itertools import islice

from tests.faults.audit import audit, compacted_chunks, digests
from tests.faults.group import FAULTS, INPUT, PARTITIONS, Group
from tests.support.traffic import is_bad, traffic, with_metrics
from tests.support.wire import Wire

DELIVERIES = ("at_least_once", "exactly_once")
_SLICES = 8
_SPARE_RECORDS = 50_000
_ROUNDS_A_RESTART = 20


def _with_spare(length, seed):
    yield from traffic(length, seed)
    yield from islice(traffic(length + _SPARE_RECORDS, seed), length, None)


class Feed:
    """Sends the input a slice at a time, and notes what must become of each record."""

    def __init__(self, wire, records, slices, seed):
        self._wire = wire
        self._slice = -(-records // (PARTITIONS * slices))
        length = self._slice * slices
        self._streams = [with_metrics(_with_spare(length, (seed, n))) for n in range(PARTITIONS)]
        self.offset = 0
        self.due = set()
        wire.topic(PARTITIONS, name=INPUT)

    def send(self):
        for partition, stream in enumerate(self._streams):
            records = list(islice(stream, self._slice))
            assert len(records) == self._slice, "the spare records ran out"
            self._wire.send(INPUT, records, partition)
            self.due.update(
                ("rejected" if is_bad(record) else "results", partition, offset)
                for offset, record in enumerate(records, self.offset)
                if record.value is not None
            )
        self.offset += self._slice


def schedule(rounds, rng):
    """Every kind of fault comes once before any comes again."""
    faults = []
    while len(faults) < rounds:
        faults += rng.sample(FAULTS, len(FAULTS))
    for index in range(2, rounds, _ROUNDS_A_RESTART):
        faults.insert(index, "broker")
    return faults[:rounds]


def trial(cluster, folder, cases, records, faults, seed, say=lambda text: None):
    """Returns the counts for each (client, delivery[, bucket]). The last fault kills all."""
    rng, wire = random.Random(seed), Wire(cluster.servers)
    feed = Feed(wire, records, _SLICES * (faults + 1), seed)
    with ExitStack() as stack:

        def group(name, *case):
            made = Group(name, wire, folder, *case)
            stack.callback(made.kill)
            made.start()
            return made

        groups = [group("-".join(case), *case) for case in cases]
        for each in groups:
            each.start()
        _feed_and_catch_up(feed, groups)
        for number, fault in enumerate(schedule(faults - 1, rng), 1):
            say(f"fault {number} of {faults}: {fault}, at {feed.offset * PARTITIONS} records")
            _round(fault, feed, groups, cluster, rng)
        for each in groups:
            each.catch_up(feed.offset)
            each.wake()
        # Chunks are deleted, and segments closed, only as more is written. Spans are too few.
        while not all(each.bucket or compacted_chunks(each) for each in groups):
            _feed_and_catch_up(feed, groups)
            time.sleep(1)
        for each in groups:
            each.settle()
            each.kill()
            each.faults["kill"] += 1
            each.start()
        undisturbed = {
            bucket: group(f"undisturbed-{bucket}", "librdkafka", "at_least_once", bucket)
            for bucket in {each.bucket for each in groups}
        }
        _feed_and_catch_up(feed, [*groups, *undisturbed.values()])
        for each in [*groups, *undisturbed.values()]:
            each.stop()
    expected = {bucket: digests(each) for bucket, each in undisturbed.items()}
    for bucket, messages in expected.items():
        assert {identity[0] for identity in messages} == {"results", "rejected", "incidents"}
        assert bucket or {each for each in messages if each[0] != "incidents"} == feed.due
    total = {"records": feed.offset * PARTITIONS}
    counts = (total | audit(g, undisturbed[g.bucket], expected[g.bucket]) for g in groups)
    return dict(zip(cases, counts, strict=True))


def _feed_and_catch_up(feed, groups):
    for _ in range(_SLICES):
        feed.send()
    for group in groups:
        group.catch_up(feed.offset)


def _round(fault, feed, groups, cluster, rng):
    """The fault comes while records flow. One in four comes during the last one's recovery."""
    if fault == "broker":
        for group in groups:
            group.settle()
    moment = rng.randrange(1, _SLICES)
    for step in range(_SLICES):
        feed.send()
        time.sleep(rng.uniform(0, 0.12))
        if step == moment and fault == "broker":
            cluster.restart(crash=rng.random() < 0.75)
            for group in groups:
                group.faults["broker"] += 1
        elif step == moment:
            choice = rng.random()
            for group in groups:
                group.suffer(fault, random.Random(choice))
    if rng.random() < 0.75:
        for group in groups:
            group.catch_up(feed.offset)
        for group in groups:
            group.wake()
