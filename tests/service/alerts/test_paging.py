"""From records in Kafka to a webhook."""

import json
import time

import pytest

from quesift.service import vigil
from tests.support.alertmanager import running_alertmanager
from tests.support.scene import Scene, crashing, has_partitions, metric, samples, turn_until
from tests.support.scoring import mix, readings
from tests.support.traffic import Record
from tests.support.wire import Wire

FAR = [0, 300, 0]


@pytest.fixture
def alertmanager(tmp_path):
    with running_alertmanager(tmp_path) as running:
        yield running


@pytest.fixture
def scene(kafka, alertmanager):
    scene = Scene(Wire(kafka.servers), input={"counters": []})
    output = {"alertmanager_url": alertmanager.url, "incident_topic": f"{scene.topic}.incidents"}
    scene.change(output=output)
    return scene


def send(scene, records, start, step=0.1):
    """Returns the time of the next record."""
    dated = ({**r, "time": int((start + n * step) * 1000)} for n, r in enumerate(records))
    scene.send(Record(r.pop("host").encode(), json.dumps(r).encode()) for r in dated)
    return start + len(records) * step


def calm(count, seed=0):
    return mix(seed, *(readings(count, [seed, n], host=host) for n, host in enumerate("ab")))


def events(scene):
    found = [json.loads(message.value()) for message in scene.read("incidents")]
    return [(event["entity"], event["kind"], event["closed_by"]) for event in found]


def test_an_alert_outlasts_a_restart_and_resolves_on_recovery(scene, alertmanager):
    now = send(scene, calm(600) + readings(30, 1, FAR, host="a"), time.time() - 123)
    with scene.daemon() as daemon:
        turn_until(daemon, lambda: alertmanager.notified("firing"))
        assert [one.labels["state"] for one in samples(daemon, "quesift_incident")] == ["sent"]
    [alert] = alertmanager.notified("firing")[0]["alerts"]
    assert (alert["labels"]["entity"], alert["labels"]["feature"]) == ("a", "latency")
    assert "latency is " in alert["annotations"]["description"]
    [before] = alertmanager.active()
    with scene.daemon() as daemon:
        turn_until(daemon, lambda: alertmanager.active()[0]["endsAt"] > before["endsAt"])
        [after] = alertmanager.active()
        assert after["startsAt"] == before["startsAt"]
        assert not alertmanager.notified("resolved")
        send(scene, calm(400, 2), now)
        turn_until(daemon, lambda: alertmanager.notified("resolved"))
    assert len(alertmanager.notified("firing")) == 1
    assert events(scene) == [("a", "anomaly", None), ("a", "anomaly", "calm")]


def test_last_weeks_backlog_pages_nobody(scene, alertmanager):
    fault = readings(30, 1, FAR, host="a")
    send(scene, calm(600) + fault + calm(400, 2) + fault, time.time() - 7 * 86400)
    with scene.daemon() as daemon:
        turn_until(daemon, lambda: metric(daemon, "quesift_incidents_total") == 2)
        turn_until(daemon, lambda: samples(daemon, "quesift_incident"))
        [series] = samples(daemon, "quesift_incident")
        assert (series.labels["state"], series.labels["entity"]) == ("withheld", "")
    assert alertmanager.active() == []


def test_discarded_state_closes_and_resolves_what_was_open(scene, alertmanager):
    send(scene, calm(600) + readings(30, 1, FAR, host="a"), time.time() - 123)
    with scene.daemon() as daemon:
        turn_until(daemon, alertmanager.active)
    for _ in range(2):
        with scene.daemon(input={"log": ["load"]}, state={"enabled": False}) as daemon:
            turn_until(daemon, lambda: has_partitions(daemon) and not alertmanager.active())
    assert events(scene) == [("a", "anomaly", None), ("a", "anomaly", "reset")]


def test_a_crash_before_any_model_was_saved_resets_no_incident(scene):
    with crashing(scene.daemon(state={"checkpoint_interval": "1h"})) as daemon:
        turn_until(daemon, lambda: has_partitions(daemon))
        send(scene, calm(600) + readings(30, 1, FAR, host="a"), time.time() - 123)
        turn_until(daemon, lambda: events(scene))
    assert scene.commit().offset == 0
    scene.run()
    assert events(scene) == [("a", "anomaly", None)] * 2


def test_a_whole_partition_that_stops_is_silence_unless_kafka_was_away(
    scene, alertmanager, monkeypatch
):
    monkeypatch.setattr(vigil, "_DEAF_SECONDS", 3)
    now = send(scene, calm(300), time.time() - 6, step=0.01)
    with scene.daemon(output={"silence_after": "2s"}) as daemon:
        turn_until(daemon, scene.caught_up)
        time.sleep(3.5)  # As when the loop waits for a broker.
        now = send(scene, calm(50, 1), now + 3.5, step=0.01)
        turn_until(daemon, scene.caught_up)
        assert metric(daemon, "quesift_incidents_total") == 0
        turn_until(daemon, lambda: len(alertmanager.active()) == 2)
        assert {a["labels"]["alertname"] for a in alertmanager.active()} == {"QuesiftSilence"}
        send(scene, calm(5, 2), time.time(), step=0.01)
    scene.run(output={"silence_after": "2s"})
    assert alertmanager.active() == []
    assert sorted(events(scene), key=str) == [
        (host, "silence", closed_by) for host in "ab" for closed_by in ("calm", None)
    ]
