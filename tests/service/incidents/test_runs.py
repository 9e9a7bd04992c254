import numpy as np
import pytest

from tests.support.scoring import START, Stream, make_settings, mix, reading, readings, warmed

FAR = [0, 300, 0]


def anomalies(stream):
    return [event for event in stream.incidents if event["kind"] == "anomaly"]


def events(stream):
    return [(event["event"], event["entity"], event["closed_by"]) for event in anomalies(stream)]


def test_a_run_opens_at_its_fifth_anomaly_and_closes_after_the_calm():
    stream = warmed(detector={"false_alarm_rate": 1e-5}, output={"incident_min_anomalies": 5})
    stream.send(readings(4, 1, FAR))
    assert stream.incidents == []
    stream.send(readings(8, 2, FAR) + readings(199, 3))
    assert stream.scorer.status().open_incidents == 1
    stream.send([reading()])
    assert stream.scorer.status().open_incidents == 0

    opened, closed = stream.incidents
    assert (opened["event"], opened["count"], opened["last_offset"]) == ("open", 5, 1504)
    assert closed == {
        "id": opened["id"],
        "event": "close",
        "topic": "in",
        "partition": 2,
        "entity": None,
        "first_offset": 1500,
        "last_offset": 1511,
        "first_timestamp": START + 1_500_000,
        "last_timestamp": START + 1_511_000,
        "count": 12,
        "peak_score": max(result["score"] for result in stream.results[1500:]),
        "features": {"latency": pytest.approx(0.95, abs=0.05)},
        "closed_by": "calm",
        "kind": "anomaly",
        "opened_offset": 1504,
        "opened_timestamp": START + 1_504_000,
        "closed_offset": 1711,
        "closed_timestamp": START + 1_711_000,
        "explanation": opened["explanation"],
    }


@pytest.mark.parametrize("rate", [0.001, 0.01])
def test_false_alarms_open_nothing(rate):
    stream = warmed(20_000, detector={"false_alarm_rate": rate})
    assert sum(result["anomaly"] for result in stream.results) >= 5
    assert stream.incidents == []


def test_a_flood_of_100_000_records_is_one_incident_for_each_model():
    def hosts(count, seed, shift=0.0):
        return mix(seed, *(readings(count // 2, [seed, n], shift, host=f"h{n}") for n in (0, 1)))

    stream = Stream(make_settings(input={"entity": "host"}), step_ms=5)
    stream.send(hosts(4000, 0))
    flood = mix(0, hosts(80_000, 1, FAR), hosts(20_000, 2))
    for start in range(0, len(flood), 10_000):
        stream.send(flood[start : start + 10_000])
    stream.send(hosts(4000, 3))
    assert sorted(events(stream)) == [
        ("close", "h0", "calm"),
        ("close", "h1", "calm"),
        ("open", "h0", None),
        ("open", "h1", None),
    ]
    assert len({event["id"] for event in stream.incidents}) == 2
    assert min(event["count"] for event in stream.incidents[2:]) > 39_000


def test_eviction_and_the_end_of_the_input_close_what_is_open():
    stream = Stream(make_settings(input={"entity": "host", "max_entities": 1}))
    for host in "ab":
        stream.send(readings(1000, host=host) + readings(10, 1, FAR, host=host))
    stream.finish()
    assert events(stream) == [
        ("open", "a", None),
        ("close", "a", "eviction"),
        ("open", "b", None),
        ("close", "b", "end_of_input"),
    ]


def after_an_incident_in_a(then, size):
    """A record every 10 s, so that an hour is 360 of them. The incident ends at offset 1219."""
    stream = Stream(make_settings(input={"entity": "host"}), step_ms=10_000)
    stream.send(mix(0, readings(600, host="a"), readings(600, 1, host="b")))
    stream.send(readings(20, 2, FAR, host="a"))
    for start in range(0, len(then), size):
        stream.send(then[start : start + size])
        stream.restart()
    return stream


@pytest.mark.parametrize("size", [10_000, 120])
def test_an_entity_that_falls_silent_has_its_incident_closed_by_the_others_records(size):
    others, relapse = readings(360, 3, host="b"), readings(20, 4, FAR, host="a")
    opened, closed = ("open", "a", None), ("close", "a", "silence")
    assert events(after_an_incident_in_a(others[1:] + relapse, size)) == [opened]
    assert events(after_an_incident_in_a(others, size)) == [opened, closed]
    assert events(after_an_incident_in_a(others + relapse, size)) == [opened, closed, opened]


def test_neither_a_slow_entity_nor_a_wrong_clock_passes_for_silence():
    stream = Stream(make_settings(input={"entity": "host", "timestamp": "t"}))
    stream.send([r | {"t": START + i} for i, r in enumerate(readings(600, host="a"))])
    for turn, far in enumerate(readings(12, 1, FAR, host="a")):
        ahead = readings(250, turn, host="b", t=START + 86_400_000)
        stream.send([far | {"t": START + 1000 + turn}, *ahead])
    assert events(stream) == [("open", "a", None)]


def one_record_at_a_time(results, needed, link, calm):
    found, run, since = [], [], 0
    for result in results:
        since = 0 if result["anomaly"] else since + 1
        if result["anomaly"]:
            run.append(result["offset"])
            if len(run) == needed:
                found.append(("open", run[0], run[-1], len(run)))
        elif since >= (calm if len(run) >= needed else link):
            if len(run) >= needed:
                found.append(("close", run[0], run[-1], len(run)))
            run = []
    return found


@pytest.mark.parametrize(("needed", "calm"), [(1, 1), (2, 5), (3, 40), (5, 60)])
def test_events_agree_with_the_rule_applied_one_record_at_a_time(needed, calm):
    stream = warmed(output={"incident_min_anomalies": needed, "incident_calm_records": calm})
    rng = np.random.default_rng(calm)
    records = mix(0, readings(3000, 1), readings(120, 2, FAR))
    for part in np.split(np.array(records), np.sort(rng.integers(0, len(records), 100))):
        stream.send(part.tolist())
    found = [
        (e["event"], e["first_offset"], e["last_offset"], e["count"]) for e in stream.incidents
    ]
    assert len(found) >= 4
    assert found == one_record_at_a_time(stream.results, needed, min(20, calm), calm)
