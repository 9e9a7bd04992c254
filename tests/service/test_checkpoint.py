"""Each step of a checkpoint failing, on real Kafka."""

import signal
import threading
from itertools import count, product
from unittest.mock import Mock

import pytest
from confluent_kafka import Producer

from quesift.records.batch import Batch
from quesift.service.checkpoint import Checkpoints, Owned
from quesift.service.publisher import Publisher
from quesift.service.scorer import PartitionScorer
from quesift.settings import Settings
from quesift.transport.interface import Aborted, Partition, Rebalancing, Refused
from tests.support.replica import Replica
from tests.support.scene import Crash, Scene, crashing, has_partitions, metric, turn_until
from tests.support.traffic import Record, traffic
from tests.support.wire import Wire

RECORDS = list(traffic(2400))
DELIVERIES = ["at_least_once", "exactly_once"]


def fail(monkeypatch, method, error, call=1):
    """One call of a Publisher's method raises instead. Gives a list that then stops being empty."""
    real, calls, failed = getattr(Publisher, method), count(1), []

    def failing(self, *arguments):
        if next(calls) != call:
            return real(self, *arguments)
        self.open().flush(30)
        failed.append(error)
        raise error

    monkeypatch.setattr(Publisher, method, failing)
    return failed


def distinct(results):
    return [result for index, result in enumerate(results) if result != results[index - 1]]


@pytest.mark.parametrize(
    ("step", "delivery"),
    [
        *product(["results", "state", "deletion"], ["at_least_once"]),
        *product(["commit"], DELIVERIES),
    ],
)
def test_a_crash_at_any_step_loses_nothing_and_leaves_no_orphan(kafka, monkeypatch, step, delivery):
    scene = Scene(Wire(kafka.servers), kafka={"delivery": delivery})
    scene.send(RECORDS[:400])
    with crashing(scene.daemon()) as daemon:
        turn_until(daemon, scene.caught_up)
        if step == "deletion":
            monkeypatch.setattr(Checkpoints, "_delete_garbage", crash)
        else:
            method, call = {
                "results": ("confirm", 1),
                "state": ("confirm", 2),
                "commit": ("commit", 1),
            }[step]
            fail(monkeypatch, method, Crash(), call)
        scene.send(RECORDS[400:2000])
        turn_until(daemon, lambda: False)
    monkeypatch.undo()
    assert (scene.commit().offset > 400) == (step == "deletion")

    scene.send(RECORDS[2000:])
    scene.run()
    results = scene.results()
    assert (results if delivery == "exactly_once" else distinct(results)) == scene.uninterrupted()
    assert scene.orphans() == 0


def crash(*_):
    raise Crash


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_a_commit_refused_by_a_changing_group_is_made_later(kafka, monkeypatch, delivery):
    scene = Scene(Wire(kafka.servers), kafka={"delivery": delivery})
    scene.send(RECORDS)
    failed = fail(monkeypatch, "commit", Rebalancing(), call=2)
    daemon = scene.run()
    assert failed
    assert metric(daemon, "quesift_checkpoint_failures_total") == 1
    assert metric(daemon, "quesift_recoveries_total") == 0
    assert scene.results() == scene.uninterrupted()


def test_an_aborted_transaction_is_done_again_with_all_that_was_in_it(kafka, client, monkeypatch):
    scene = Scene(Wire(kafka.servers), kafka={"client": client, "delivery": "exactly_once"})
    incidents = {"output": {"incident_topic": f"{scene.topic}.incidents"}}
    scene.send(RECORDS[:900])
    with scene.daemon(**incidents) as daemon:
        turn_until(daemon, scene.caught_up)
        failed = fail(monkeypatch, "commit", Aborted())
        scene.send(RECORDS[900:])
        turn_until(daemon, lambda: failed and scene.caught_up())
    assert metric(daemon, "quesift_recoveries_total") == 1
    assert scene.results() == scene.uninterrupted()
    for topic in ("scores", "rejected", "incidents"):
        seen = [message.value() for message in scene.read(topic)]
        assert len(set(seen)) == len(seen) > 0


@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize(("topic", "value"), [("scores", RECORDS[0].value), ("rejected", b"{")])
def test_no_commit_passes_a_refused_record(kafka, client, delivery, topic, value):
    scene = Scene(Wire(kafka.servers), kafka={"client": client, "delivery": delivery})
    # A compacted topic refuses a record that has no key.
    kafka.topic(1, {"cleanup.policy": "compact"}, f"{scene.topic}.{topic}")
    scene.send([Record(None, value)])
    with pytest.raises(Refused, match=f"{scene.topic}.{topic}"):
        scene.run(input={"entity": None})
    assert scene.commit().offset == 0


def test_an_idle_daemon_writes_nothing(kafka):
    scene = Scene(Wire(kafka.servers))
    scene.send(RECORDS[:500])
    scene.run()
    with scene.daemon() as daemon:
        turn_until(daemon, lambda: has_partitions(daemon))
        for _ in range(10):
            daemon.turn(0.02)
    assert metric(daemon, "quesift_state_written_bytes_total") == 0
    assert metric(daemon, "quesift_checkpoint_duration_seconds_count") <= 2


def test_a_former_owner_that_wakes_in_a_checkpoint_cannot_harm_the_state(kafka, client, tmp_path):
    scene = Scene(Wire(kafka.servers), kafka={"client": client, "session_timeout": "2s"})
    scene.send(RECORDS[:600])
    scene.run()
    scene.send(RECORDS[600:1200])
    with Replica(scene.config(), tmp_path, sabotage="freeze") as former:
        former.wait_for("Freezing")
        scene.send(RECORDS[1200:1800])
        scene.run()
        commit, state = scene.commit(), scene.state()
        # Asked to stop, it finishes the checkpoint and does not take the partition back.
        former.process.terminate()
        former.process.send_signal(signal.SIGCONT)
        assert former.process.wait(60) == 0, former.log
    assert (scene.commit().offset, scene.commit().metadata) == (1800, commit.metadata)
    assert scene.state().items() > state.items()

    scene.send(RECORDS[1800:])
    scene.run()
    assert distinct(scene.results()) == scene.uninterrupted()
    assert scene.orphans() == 0


@pytest.mark.parametrize(
    ("delivery", "savings", "gap"),
    [
        ("at_least_once", [0.01, 0.01], 5),
        ("at_least_once", [0.01, 600], 5),
        ("at_least_once", [2, 2], 40),
        ("at_least_once", [9, 9], 60),
        ("exactly_once", [0.01, 0.01], 1),
        ("exactly_once", [2, 2], 20),
    ],
)
def test_slow_saving_stretches_the_interval_but_one_outage_does_not(
    monkeypatch, delivery, savings, gap
):
    clock = Mock(monotonic=lambda: now)
    monkeypatch.setattr("quesift.service.checkpoint.time", clock)
    settings = Settings(kafka={"delivery": delivery, "transaction_timeout": 60})
    checkpoints, now = Checkpoints(settings, Mock(), Mock(), Mock(), set), 0

    def save(everything):
        nonlocal now
        now += savings.pop(0)
        return [], []

    while savings:
        scorer = Mock(take_changes=save)
        checkpoints.take([Owned(Partition("t", 0), scorer, None, 0, 1, 0, True, dirty=True)])
    checkpoints.take = Mock()
    for step, taken in ((gap - 0.1, False), (0.2, True)):
        now += step
        checkpoints.attend([])
        assert checkpoints.take.called == taken


def test_a_checkpoint_comes_early_when_many_rows_wait(kafka, monkeypatch):
    monkeypatch.setattr("quesift.service.checkpoint.MOST_BYTES", 10_000)
    scene = Scene(Wire(kafka.servers), state={"checkpoint_interval": "1h"})
    scene.send(RECORDS[:600])
    with scene.daemon() as daemon:
        turn_until(daemon, lambda: scene.commit().offset > 0)


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_models_from_a_baseline_are_saved_in_slices_while_scoring_goes_on(
    kafka, monkeypatch, tmp_path, delivery
):
    baseline = {"baseline": str(tmp_path / "baseline")}
    scene = Scene(Wire(kafka.servers), kafka={"delivery": delivery})
    teacher = PartitionScorer(scene.settings(), scene.topic, 0)
    keys, values, _ = zip(*RECORDS[:900], strict=True)
    teacher.process(Batch(scene.topic, 0, range(900), None, keys, values))
    teacher.save_baseline(tmp_path / "baseline")
    scene.change(state=baseline)
    monkeypatch.setattr("quesift.service.checkpoint.SLICE_BYTES", 1)
    monkeypatch.setattr("quesift.service.daemon._FLEET_POLL_RECORDS", 20)
    scene.send(RECORDS[900:1500])
    slices, real = [], PartitionScorer.take_stale

    def take_stale(scorer, size):
        slices.append((scene.commit().offset, scorer.models.journal.count))
        if len(slices) == 2:
            raise Crash
        return real(scorer, size)

    monkeypatch.setattr(PartitionScorer, "take_stale", take_stale)
    for _ in range(2):
        with crashing(scene.daemon(state={"checkpoint_interval": "1ms"})) as daemon:
            turn_until(daemon, scene.caught_up)
    scene.send(RECORDS[1500:])
    scene.run()
    assert len(slices) >= 5
    assert [committed for committed, _ in slices[:5]] == [0] * 5
    assert slices[4][1] > slices[2][1]
    results = scene.results()
    assert (results if delivery == "exactly_once" else distinct(results)) == scene.uninterrupted()
    assert scene.orphans() == 0


def test_a_request_that_librdkafka_never_answers_is_abandoned(kafka, monkeypatch):
    over, calls = threading.Event(), count()

    class Forgetful(Producer):
        def send_offsets_to_transaction(self, *arguments):
            if next(calls) == 1:
                over.wait()
            else:
                super().send_offsets_to_transaction(*arguments)

    monkeypatch.setattr("quesift.transport.librdkafka.producer.Producer", Forgetful)
    scene = Scene(Wire(kafka.servers), kafka={"delivery": "exactly_once", "timeout": "2s"})
    scene.send(RECORDS[:600])
    daemon = scene.run()
    over.set()
    assert metric(daemon, "quesift_recoveries_total") >= 1
    assert scene.results() == scene.uninterrupted()
