"""Snapshots and journals, through a log and a dict that plays the state topic."""

import json

import numpy as np
import pytest

from quesift.service.saved_models import only
from quesift.service.scorer import PartitionScorer
from quesift.state.log import StateLog
from quesift.state.replay import Replay
from quesift.state.snapshot import to_buffers
from quesift.state.wire import Bookmark
from tests.support.scoring import Stream, make_settings, readings

PREFIX = b"group/in/2"


class Logged(Stream):
    def __post_init__(self):
        super().__post_init__()
        self.log, self.written = StateLog(PREFIX, 20_000), 0

    def save(self, everything=False):
        changes = self.scorer.take_changes(everything)
        chunks = dict(self.log.write(*changes, lambda name: to_buffers(self.scorer.part(name))))
        self.written += sum(map(len, chunks.values()))
        self.store |= chunks
        while self.log.garbage:
            del self.store[self.log.garbage.pop()]

    def restart(self, wanted=lambda _: True):
        self.save()
        replay = Replay(PREFIX, Bookmark(0, 1, 0, self.log.runs()), wanted)
        for chunk in self.store.items():
            replay.take(*chunk)
        self.log = StateLog(PREFIX, 20_000)
        parts = only(wanted, replay.resume(self.log))
        self.scorer = PartitionScorer.restore(self.settings, "in", 2, None, parts)


def settings_of(**input_settings):
    small = {"warmup": 50, "window": 256}
    return make_settings(input={"entity": "host", **input_settings}, detector=small)


def rounds(hosts, count):
    each = [readings(count, host, host=f"h{host}") for host in range(hosts)]
    return [list(turn) for turn in zip(*each, strict=True)]


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr("quesift.state.log._LEAST_REWRITE_BYTES", 1000)


@pytest.mark.usefixtures("small_steps")
def test_restarts_between_staggered_snapshots_change_nothing():
    settings = settings_of(max_entities=5, counters=["errors"], lags=1)
    whole, stream, rng = Stream(settings), Logged(settings), np.random.default_rng(0)
    for number, turn in enumerate(rounds(6, 900)):
        records = turn[1:] if number > 300 else turn[:5]
        for each in (whole, stream):
            each.send(records)
            if number in (400, 650):
                models = each.scorer.models
                (models.accept if number == 400 else models.reset)(models.entities.slots["h2"])
        if rng.random() < 0.3:
            stream.restart() if rng.random() < 0.1 else stream.save()
    assert stream.results == whole.results
    assert stream.evictions == 1
    assert sum(map(len, stream.store.values())) < stream.written / 2


def test_a_live_fleet_writes_within_three_times_what_it_reads():
    stream, read = Logged(settings_of()), 0
    names = [f"metric_{number}" for number in range(16)]
    for rows in np.random.default_rng(0).normal(50, 5, (150, 20, 16)).round(3).tolist():
        turn = [dict(zip(names, row, strict=True), host=n) for n, row in enumerate(rows)]
        stream.send(turn)
        stream.save()
        read += sum(len(json.dumps(record)) for record in turn)
    assert stream.written < 3 * read


def test_a_backlog_is_saved_as_a_snapshot_and_not_row_by_row():
    stream = Stream(settings_of())
    stream.send(readings(30_000, host="a"))
    assert stream.save()[0][-1] == "entity:a"
    stream.send(readings(3, host="a"))
    assert "entity:a" not in stream.save()[0]


def test_a_look_at_one_entity_rebuilds_it_alone():
    stream = Logged(settings_of())
    for number, turn in enumerate(rounds(3, 80)):
        stream.send(turn)
        stream.save(everything=number == 60)
    expected = to_buffers(stream.scorer.part("entity:h1"))[1:]
    stream.restart(wanted="h1".__eq__)
    assert set(stream.scorer.entities) == {"h0", "h1", "h2"}
    assert len(stream.scorer.models.fleet.gauges().warmup_progress) == 1
    assert to_buffers(stream.scorer.part("entity:h1"))[1:] == expected


def test_a_new_log_can_be_given_everything():
    whole, stream, turns = Stream(settings_of()), Logged(settings_of()), rounds(3, 80)
    for number, turn in enumerate(turns):
        if number == 60:
            stream.log, stream.store = StateLog(PREFIX), {}
            stream.save(everything=True)
            stream.restart()
        stream.save()
        assert stream.send(turn) == whole.send(turn)
