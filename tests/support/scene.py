"""One test's own topics and group on a real broker, and daemons that run in the test's thread."""

import json
import time
from contextlib import contextmanager

from quesift.records.batch import Batch
from quesift.results.encoding import result_messages
from quesift.service.daemon import Daemon
from quesift.service.scorer import PartitionScorer
from quesift.settings import Settings
from quesift.state.baseline import load_baseline
from quesift.state.wire import chunk_key, key_prefix, read_bookmark
from quesift.transport.interface import Partition
from tests.support.kafka import unique
from tests.support.replica import merged
from tests.support.traffic import SETTINGS


class Crash(Exception):
    """Ends a daemon with no last checkpoint."""


class Scene:
    def __init__(self, wire, partitions=1, config=None, **sections):
        self.wire = wire
        self.topic = unique()
        self.group = f"quesift.{self.topic}"
        self.state_topic = f"{self.group}.state"
        self.sent = {}
        self._sections = merged(
            SETTINGS,
            {
                "kafka": {"bootstrap_servers": wire.servers, "client": "librdkafka"},
                "input": {"topics": [self.topic]},
                "state": {"checkpoint_interval": "50ms"},
                "metrics": {"listen": None},
            },
            sections,
        )
        if partitions:
            wire.topic(partitions, config, self.topic)

    def change(self, **sections):
        self._sections = self.config(**sections)

    def config(self, **sections):
        return merged(self._sections, sections)

    def settings(self, **sections):
        return Settings.model_validate(self.config(**sections))

    def daemon(self, observer=None, **sections):
        return Daemon(self.settings(**sections), observer)

    def send(self, records, partition=0):
        records = list(records)
        self.wire.send(self.topic, records, partition)
        self.sent.setdefault(partition, []).extend(records)

    def commit(self, partition=0):
        return self.wire.commits(self.group, self.topic, partition + 1)[partition]

    def caught_up(self):
        commits = self.wire.commits(self.group, self.topic, max(self.sent) + 1)
        return all(commits[number].offset == len(sent) for number, sent in self.sent.items())

    def run(self, **sections):
        """Start a daemon, let it commit all that was sent, and stop it."""
        with self.daemon(**sections) as daemon:
            turn_until(daemon, lambda: has_partitions(daemon) and self.caught_up())
        return daemon

    def read(self, suffix="scores", isolation="read_committed"):
        return list(self.wire.scan(f"{self.topic}.{suffix}", isolation))

    def results(self, isolation="read_committed"):
        """Sorted by position, with any duplicates."""
        results = [json.loads(message.value()) for message in self.read("scores", isolation)]
        return sorted(results, key=lambda result: (result["partition"], result["offset"]))

    def distinct_results(self):
        """A result that was published again, unchanged, counts once."""
        return list({str(result): result for result in self.results()}.values())

    def uninterrupted(self, partition=0, start=0, **sections):
        """The results of one scorer that is given the partition's records in one batch."""
        keys, values, _ = zip(*self.sent[partition][start:], strict=True)
        offsets = list(range(start, start + len(keys)))
        settings = self.settings(**sections)
        scorer = PartitionScorer(settings, self.topic, partition, load_baseline(settings))
        outcomes = scorer.process(Batch(self.topic, partition, offsets, None, keys, values))
        return list(map(json.loads, result_messages(outcomes)[1]))

    def state(self):
        """The state topic as compaction will leave it."""
        return _compacted(self.wire, self.state_topic)

    def orphans(self):
        return orphans(self.wire, self.group, [self.commit(number) for number in self.sent])


def _compacted(wire, topic):
    latest = {message.key(): message.value() for message in wire.scan(topic)}
    return {key: value for key, value in latest.items() if value is not None}


def orphans(wire, group, commits):
    """How many chunks are neither deleted nor named by a commit. Those named must be there."""
    chunks = _compacted(wire, f"{group}.state")
    for commit in commits:
        prefix = key_prefix(group, Partition(commit.topic, commit.partition))
        for chunk in read_bookmark(commit.metadata).chunks():
            del chunks[chunk_key(prefix, *chunk)]
    return len(chunks)


def turn_until(daemon, condition, seconds=45):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the daemon never got there"
        look_again = time.monotonic() + 0.05
        while time.monotonic() < look_again:
            daemon.turn(0.02)


def metric(daemon, name):
    """The sum of its series."""
    return sum(sample.value for sample in samples(daemon, name))


def samples(daemon, name):
    families = daemon.metrics.registry.collect()
    return [sample for each in families for sample in each.samples if sample.name == name]


def has_partitions(daemon):
    return daemon.health.readiness()[0] and bool(samples(daemon, "quesift_models"))


@contextmanager
def crashing(daemon):
    """Runs the daemon until the block ends or raises Crash, and takes no last checkpoint."""
    try:
        with daemon:
            yield daemon
            raise Crash
    except Crash:
        pass
