from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from quesift.service.scorer import PartitionScorer
from quesift.state.parts import is_model
from quesift.state.snapshot import UnusableState, from_buffers
from tests.support.scoring import WARMUP, Stream, make_settings, mix, reading, readings, warmed

FAR = [0, 300, 0]
LENGTH = 2400
# No entities, or how the incident of one that stops sending is closed.
ENTITIES = pytest.mark.parametrize("entities", [None, "eviction", "silence"])


def eventful(entities):
    """Floods, gaps, bad records, and with entities a cap that is contested in every way."""

    def life(host, seed, calm):
        flood = mix(seed, readings(60, seed + 1, FAR, host=host), readings(30, seed + 2, host=host))
        low = readings(10, seed + 3, [-60, 0, 0], host=host)
        records = readings(calm, seed, host=host) + flood + low + readings(40, seed + 4, host=host)
        for number, record in enumerate(records):
            record.update(sent=(number % 170) * 100 + number % 7, kind="ab"[number % 3 == 0])
            if number % 23 == 0:
                record["errors"] = None
        return records

    strays = [reading(host=f"once{n}") for n in range(60)] + [None, b"{", {"host": "a"}] * 20
    if not entities:
        lives = [record for seed in range(0, 100, 10) for record in life("a", seed, 100)]
        return mix(0, lives, strays)[:LENGTH]
    early = mix(1, life("a", 0, 100), life("b", 10, 100)[:170], strays[:3])
    late = mix(2, life("a", 20, 200), life("c", 30, 300), life("d", 40, 400), strays)
    return (early + late + life("b", 50, 450))[:LENGTH]


def eventful_stream(entities):
    return Stream(
        make_settings(
            input={
                "entity": "host" if entities else None,
                "max_entities": 3,
                "counters": ["sent"],
                "categories": ["kind"],
                "lags": [2],
            },
            output={
                "rules": [{"feature": "load", "direction": "above"}],
                "incident_calm_records": 30,
                "incident_silence": "100s" if entities == "silence" else "1h",
            },
            detector={"warmup": 80, "window": 256, "false_alarm_rate": 0.01},
        )
    )


@cache
def in_one_batch(entities):
    records, stream = eventful(entities), eventful_stream(entities)
    stream.send(records)
    stream.save()
    return records, stream


@ENTITIES
def test_the_eventful_stream_is_eventful(entities):
    _, stream = in_one_batch(entities)
    assert len({result["status"] for result in stream.results}) == 4
    assert {"explanation", "silenced", "imputed"} <= {key for r in stream.results for key in r}
    assert "calm" in {event["closed_by"] for event in stream.incidents}
    if entities:
        assert stream.evictions >= 3
        assert entities in {event["closed_by"] for event in stream.incidents}


def assert_same(stream, whole):
    assert stream.results == whole.results
    assert stream.incidents == whole.incidents
    assert stream.evictions == whole.evictions
    stream.save()
    assert set(filter(is_model, stream.store)) == set(filter(is_model, whole.store))


@ENTITIES
@hypothesis_settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(
    cuts=st.dictionaries(
        st.integers(0, LENGTH), st.sampled_from(["go on", "save", "restart"]), max_size=40
    )
)
def test_neither_batching_nor_restarts_change_anything(entities, cuts):
    (records, whole), stream = in_one_batch(entities), eventful_stream(entities)
    for start, end in pairwise([0, *sorted(cuts), LENGTH]):
        stream.send(records[start:end])
        if cuts.get(end) == "save":
            stream.save()
        elif cuts.get(end) == "restart":
            stream.restart()
    assert_same(stream, whole)


@ENTITIES
def test_one_record_at_a_time_changes_nothing(entities):
    (records, whole), stream = in_one_batch(entities), eventful_stream(entities)
    for number, record in enumerate(records):
        stream.send([record])
        if number % 37 == 0:
            stream.restart()
    assert_same(stream, whole)


def test_scores_begin_straight_after_the_warm_up():
    statuses = [result["status"] for result in warmed(WARMUP + 2).results]
    assert statuses == ["warming_up"] * WARMUP + ["scored"] * 2


def test_each_entity_is_scored_as_if_it_were_alone():
    small = readings(900, 1, host="small") + readings(5, 2, 1000, host="small")
    large = readings(900, 3, 1000, host="large")
    together = Stream(make_settings(input={"entity": "host"}), step_ms=0)
    together.send(mix(0, small, large))
    for records in (small, large):
        alone = Stream(together.settings, step_ms=0)
        among = [r for r in together.results if r["entity"] == records[0]["host"]]
        assert [r["score"] for r in among] == [r["score"] for r in alone.send(records)]
        assert [r["anomaly"] for r in among[900:]] == [True] * len(records[900:])


def test_past_the_cap_busy_entities_old_and_new_have_models():
    stream = warmed(0, input={"entity": "host", "max_entities": 20})
    stream.send(readings(500, host="old"))
    one_offs = stream.send([reading(host=f"once{number}") for number in range(1019)])
    assert {result["status"] for result in one_offs} == {"warming_up"}
    assert stream.outcomes.unmodelled == 1000
    stream.send(readings(500, 1, host="new"))
    far = stream.send([reading(host="old", load=500), reading(host="new", load=500)])
    assert [result["anomaly"] for result in far] == [True, True]
    status = stream.scorer.status()
    assert (status.models, status.warming, status.warmup_progress) == (20, 18, 1)
    assert stream.evictions == 1


def test_a_lower_cap_evicts_on_restart():
    stream = warmed(0, input={"entity": "host"})
    stream.send(readings(500, host="a") + readings(9, 1, FAR, host="a") + readings(99, host="b"))
    stream.restart(make_settings(input={"entity": "host", "max_entities": 1}))
    stream.send([reading(host="b")])
    assert stream.evictions == 1
    assert stream.incidents[-1]["closed_by"] == "eviction"
    assert stream.save()[1] == ["entity:a"]


def test_new_thresholds_rules_and_detector_settings_keep_the_state():
    stream = warmed()
    stream.restart(
        make_settings(
            detector={"false_alarm_rate": 0.01, "window": 1024},
            output={"rules": [{"feature": "load", "direction": "above"}]},
        )
    )
    high, low = stream.send([reading(load=150), reading(load=-50)])
    assert (high["anomaly"], low["anomaly"], low["silenced"]) == (True, False, True)


@pytest.mark.parametrize(
    ("changed", "difference"),
    [
        ({"log": ["load"]}, 'input.log was [] and is now ["load"]'),
        ({"entity": "$key"}, 'input.entity was null and is now "$key"'),
        ({"lags": 1}, "input.lags was [] and is now [1]"),
    ],
)
def test_state_for_other_features_is_refused_with_the_difference(changed, difference):
    with pytest.raises(UnusableState) as caught:
        warmed(500).restart(make_settings(input=changed))
    assert str(caught.value).endswith(difference)


@pytest.mark.parametrize("damage", ["no partition", "swapped", "no model"])
def test_parts_that_are_no_state_are_refused(damage):
    stream = warmed(500)
    stream.save()
    partition = stream.store.pop("partition")
    if damage == "swapped":
        stream.store.update(partition=stream.store["model"], model=partition)
    if damage == "no model":
        stream.store["partition"] = partition
        del stream.store["model"]
    parts = [(name, from_buffers(buffers)) for name, buffers in stream.store.items()]
    with pytest.raises(UnusableState, match="damaged"):
        PartitionScorer.restore(stream.settings, "in", 2, None, parts)


@pytest.mark.parametrize(("asked", "hosts"), [(True, "aab"), ({"b"}, "b")])
def test_ranges_are_given_on_request_in_the_users_units(asked, hosts):
    stream = warmed(0, input={"entity": "host", "log": ["latency"]})
    stream.send(readings(500, host="a") + readings(500, host="b"))
    stream.scorer.ranges = asked
    records = [reading(host=host) for host in "aabc"]
    stream.send(records)
    outcomes = stream.outcomes
    ranges = outcomes.ranges
    assert "".join(outcomes.entities[i] for i in ranges.records) == hosts
    assert ranges.value.tolist() == [[records[i][n] for n in ranges.names] for i in ranges.records]
    assert ((ranges.low < ranges.value) & (ranges.value < ranges.high)).all()


def test_a_failed_refit_is_told_with_its_entity(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError

    stream = Stream(make_settings(input={"entity": "host"}))
    stream.send([{**record, "host": "ab"[n % 2]} for n, record in enumerate(readings(1000))])
    monkeypatch.setattr("quesift.detector.fleet.refit", fail)
    stream.send([None, reading(host="a"), *({**record, "host": "b"} for record in readings(2000))])
    assert set(stream.outcomes.failed_refits) == {"b"}
