"""Hosts that would share a model, as `input.entity` does not name them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from quesift.buckets.hosts import HostWatch
from quesift.buckets.pooling import Pooled
from quesift.cli.advice import advise
from quesift.service.scorer import PartitionScorer
from quesift.settings.input import InputSettings
from tests.support.backtest import save, score_fixture  # noqa: F401
from tests.support.metrics import MONDAY, SHAPES, readings
from tests.support.scene import Scene, turn_until
from tests.support.scoring import Stream, batch_of, make_settings
from tests.support.traffic import Record
from tests.support.wire import Wire


def fleet(hosts=3, rounds=150, apart=10, field="host", stagger=1, seed=0):
    noise = np.random.default_rng(seed).normal(size=(rounds, hosts, 2)).tolist()
    return [
        {"ts": MONDAY + 600 * i + stagger * h, field: f"h{h}", "cpu": apart * h + a, "mem": b}
        for i, each in enumerate(noise)
        for h, (a, b) in enumerate(each)
    ]


def watched(records, size=50, keys=None, **settings):
    """What it warns of."""
    watch = HostWatch(InputSettings(**settings))
    watch.strict = True
    whole = replace(batch_of(records), keys=keys or [None] * len(records))
    pieces = (whole[start : start + size] for start in range(0, len(whole), size))
    return [notice.message for piece in pieces for notice in watch.check(piece)]


@pytest.mark.parametrize("size", [1, 5000])
@pytest.mark.parametrize(("hosts", "rounds"), [(2, 12), (30, 4), (500, 4)])
def test_hosts_that_differ_stop_it_within_a_few_rounds(size, hosts, rounds):
    with pytest.raises(Pooled, match=r"level of 'cpu'.*--set input\.entity=host$"):
        watched(fleet(hosts, rounds), size)


def test_a_field_of_any_name_counts_if_records_of_one_time_differ_in_it():
    with pytest.raises(Pooled, match="entity=rack"):
        watched(fleet(field="rack", stagger=0))
    assert watched(fleet(field="mode")) == []


def test_the_kafka_key_may_be_all_that_names_them():
    records = fleet()
    keys = [record.pop("host").encode() for record in records]
    with pytest.raises(Pooled, match=r"entity='\$key'"):
        watched(records, keys=keys)
    assert watched(records, keys=keys, exclude=["$key"]) == []


@pytest.mark.parametrize("seed", range(5))
def test_hosts_that_are_alike_go_on_with_one_warning(seed):
    [warning] = watched(fleet(8, 100, apart=0, seed=seed))
    assert "'host' share one model" in warning


@pytest.mark.parametrize(
    "settings", [{"bucket": "1h"}, {"copy_fields": "host"}, {"features": "mem"}]
)
def test_pooling_that_looks_intended_is_only_pointed_out(settings):
    assert len(watched(fleet(), **settings)) == 1


@pytest.mark.parametrize(
    "settings",
    [{"entity": "host"}, {"exclude": "host"}, {"categories": "host"}, {"filter": {"host": "h1"}}],
)
def test_settings_that_provide_for_them_leave_nothing_to_say(settings):
    assert watched(fleet(), **settings) == []


def test_hosts_that_join_a_lone_one_much_later_are_pointed_out():
    assert len(watched(fleet(1, 7000) + fleet(3, 2500), 500)) == 1


def test_a_renamed_host_and_names_that_never_return_are_no_fleet():
    assert watched([{"pod": f"p{n // 100}", "cpu": n // 100} for n in range(400)]) == []
    assert watched([{"device": f"d{n}", "cpu": n % 7} for n in range(400)]) == []


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_score_gives_each_a_model_unless_they_are_alike_or_have_few_records(score, tmp_path, name):
    by_host = sorted(fleet(), key=lambda record: record["host"])
    assert set(score(save(tmp_path / name, by_host)).column("entity")) == {"h0", "h1", "h2"}
    for records in (fleet(apart=0), fleet(30, 10)):
        ran = score(save(tmp_path / name, records))
        assert (ran.status, ran.errors.count("share one model")) == (0, 1)


def test_score_keeps_to_a_pooled_baseline(score, tmp_path):
    path, baseline = save(tmp_path / "a.csv", fleet()), tmp_path / "baseline"
    score(path, "--exclude", "host", "--save-baseline", baseline)
    assert set(score(path, "--set", f"state.baseline={baseline}").column("status")) == {"scored"}


def test_check_prints_the_entity_and_says_whether_run_would_stop():
    differing, alike = (advise([[batch_of(fleet(apart=n))]], InputSettings()) for n in (10, 0))
    assert differing.changes == alike.changes == {"timestamp": "ts", "entity": "host"}
    assert (bool(differing.problem), alike.problem, bool(alike.warning)) == (True, None, True)


def test_the_daemon_stops_only_before_a_pooled_model_is_in_service(kafka, caplog):
    scene = Scene(Wire(kafka.servers), input={"entity": None, "timestamp": "ts", "counters": []})

    def send(records):
        scene.send([Record(None, json.dumps(record).encode()) for record in records])

    send(fleet(1, field="note"))
    with scene.daemon() as daemon:
        turn_until(daemon, scene.caught_up)
    send(fleet())
    with scene.daemon() as daemon:
        turn_until(daemon, scene.caught_up)
    assert "share one model" in caplog.text
    scene.wire.delete_before(scene.topic, 150)
    anew = scene.daemon(kafka={"group_id": f"{scene.topic}.new"})
    with pytest.raises(Pooled, match="entity=host"), anew as daemon:
        turn_until(daemon, lambda: False)


def test_a_restart_does_not_get_a_large_fleet_past_the_stop():
    stream, records = Stream(make_settings()), fleet(200, 10)
    stream.scorer.hosts.strict = True
    stream.send(records[:200])
    stream.restart()
    with pytest.raises(Pooled, match="entity=host"):
        stream.send(records[200:])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_bucket_joins_no_hosts_unless_it_is_told_to(shape):
    batch, host = batch_of(SHAPES[shape].write(list(readings(30)))), SHAPES[shape].entity
    with pytest.raises(Pooled, match=f"--set input.entity={host}"):
        PartitionScorer(make_settings(input={"bucket": "1m"}), "in", 0).process(batch)
    for given in ({"ignore_tags": host}, {"filter": {host: "web-0"}}):
        PartitionScorer(make_settings(input={"bucket": "1m"} | given), "in", 0).process(batch)
