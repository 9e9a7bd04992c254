"""The short form of the fault test, and what else needs a broker that may be harmed."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product

import pytest

from quesift.transport.interface import Partition
from tests.faults.audit import passed
from tests.faults.cluster import private_cluster
from tests.faults.trial import DELIVERIES, trial
from tests.support.kafka import CLIENTS
from tests.support.replica import eventually
from tests.support.scene import Scene, metric, turn_until
from tests.support.traffic import traffic
from tests.support.transport import Session
from tests.support.wire import Wire


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with private_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def test_every_kind_of_fault_leaves_the_results_of_an_undisturbed_run(cluster, tmp_path):
    cases = [*product(CLIENTS, DELIVERIES), ("librdkafka", "at_least_once", "5s")]
    report = trial(cluster, tmp_path, cases, 20_000, 6, seed=0)
    for (client, delivery, *bucket), counts in report.items():
        assert passed(counts, delivery), f"{client} {delivery} {bucket}: {counts}"
        assert all(counts[name] for name in ("kill", "pause", "join", "leave", "broker")), report
        assert counts["restores"] >= 3
        assert bucket or counts["compacted"] > 0


def test_offsets_can_be_listed_as_soon_as_a_restarted_broker_is_back(cluster):
    partition = Partition(Wire(cluster.servers).topic(), 0)
    with ExitStack() as stack:
        kafka = {"bootstrap_servers": cluster.servers}
        sessions = [Session(stack, kafka | {"client": client}) for client in CLIENTS]
        before = [session.cluster.bounds(partition) for session in sessions]
        cluster.restart(crash=False)
        assert [session.cluster.bounds(partition) for session in sessions] == before


def test_a_frozen_broker_holds_the_daemon_back_until_it_thaws(cluster, client, monkeypatch, caplog):
    caplog.set_level("INFO", "quesift")
    monkeypatch.setattr("quesift.transport.producer.BACKLOG_BYTES", 100_000)
    monkeypatch.setattr("quesift.transport.consumer.POLL_RECORDS", 500)
    scene = Scene(Wire(cluster.servers), kafka={"client": client}, metrics={"liveness_timeout": 2})
    scene.send(traffic(6000))
    seen = []

    def thaw():
        try:
            eventually(lambda: "waiting for Kafka" in daemon.health.readiness()[1], "a wait", 30)
            seen.extend([daemon.health.liveness()[0], metric(daemon, "quesift_records_total")])
        finally:
            cluster.broker.send_signal(signal.SIGCONT)

    with scene.daemon(state={"checkpoint_interval": "1h"}) as daemon:
        while not metric(daemon, "quesift_records_total"):
            daemon.turn()
        cluster.broker.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            pool.submit(thaw)
            turn_until(daemon, lambda: metric(daemon, "quesift_records_total") == 6000)
    alive, read = seen
    assert alive
    assert read <= 1500
    assert "Resumed" in caplog.text
    assert scene.results() == scene.uninterrupted()


def test_a_producer_that_delivers_nothing_is_replaced(cluster, monkeypatch):
    monkeypatch.setattr("quesift.transport.producer.STALL_SECONDS", 1)
    scene = Scene(Wire(cluster.servers))
    records = list(traffic(1200))
    scene.send(records[:600])

    def freeze(outcomes):
        # By the second half the producer knows every topic, so it waits only for deliveries.
        if outcomes.batch.offsets[0] == 600 and not metric(daemon, "quesift_recoveries_total"):
            cluster.broker.send_signal(signal.SIGSTOP)

    with scene.daemon(freeze) as daemon:
        turn_until(daemon, scene.caught_up)
        scene.send(records[600:])
        try:
            eventually(
                lambda: daemon.turn() or metric(daemon, "quesift_recoveries_total"), "a rewind"
            )
        finally:
            cluster.broker.send_signal(signal.SIGCONT)
        turn_until(daemon, scene.caught_up)
    assert scene.distinct_results() == scene.uninterrupted()
