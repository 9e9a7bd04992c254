"""`quesift run` as users start it, on real Kafka."""

import json
import os
import re
import subprocess
import sys
from urllib.request import urlopen

from tests.support.kafka import local_kafka
from tests.support.notify import notification_socket
from tests.support.replica import Replica, eventually
from tests.support.scene import Scene
from tests.support.traffic import traffic
from tests.support.wire import Wire


def test_run_publishes_what_score_prints_and_stops_cleanly(kafka, client, tmp_path):
    scene = Scene(
        Wire(kafka.servers),
        kafka={"client": client},
        input={"entity": None},
        state={"checkpoint_interval": "1h"},
        metrics={"listen": "127.0.0.1:0"},
    )
    records = [record for record in traffic(3000) if record.value]
    scene.send(records)
    (tmp_path / "input.jsonl").write_bytes(b"\n".join(record.value for record in records))
    (tmp_path / "config.yaml").write_text(json.dumps(scene.config()))
    command = [sys.executable, "-m", "quesift", "score", "input.jsonl", "--config", "config.yaml"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    expected = [json.loads(line) | {"topic": scene.topic} for line in printed.splitlines()]
    rejected = [result for result in expected if result["status"] == "rejected"]

    with (
        notification_socket() as (path, notifications),
        Replica(scene.config(), tmp_path, os.environ | {"NOTIFY_SOCKET": path}) as replica,
    ):
        replica.wait_for("Starting")
        address = re.search(r"http://[\d.:]+", replica.log)[0]
        kafka.read(f"{scene.topic}.scores", at_least=len(records) - len(rejected))
        eventually(lambda: any("READY=1" in message for message in notifications()), "READY=1")
        assert urlopen(f"{address}/healthz").status == 200
        assert b"quesift_records_total" in urlopen(f"{address}/metrics").read()
        assert scene.commit().offset == 0
        replica.stop()
        assert "STOPPING=1" in notifications()[-1]

    assert scene.commit().offset == len(records)
    assert scene.results() == [result for result in expected if result not in rejected]
    assert sum(result["anomaly"] for result in expected) > 100
    assert len(scene.read("rejected")) == len(rejected) > 0


def test_a_missing_topic_is_one_message_and_is_not_created(kafka, client, tmp_path):
    scene = Scene(Wire(kafka.servers), partitions=0, kafka={"client": client})
    with Replica(scene.config(), tmp_path) as replica:
        assert replica.process.wait(60) == 1
    assert replica.log.startswith(f"quesift: The input topic {scene.topic} does not exist")
    assert len(replica.log.splitlines()) == 1
    assert kafka.partitions(scene.topic) == kafka.partitions(f"{scene.topic}.scores") == 0


def test_sigterm_ends_the_wait_for_an_unreachable_broker(client, tmp_path):
    servers = f"127.0.0.1:{local_kafka['free_port']()}"
    config = {
        "kafka": {"bootstrap_servers": servers, "client": client, "timeout": "5m"},
        "metrics": {"listen": None},
    }
    with Replica(config, tmp_path) as replica:
        replica.wait_for({"kafka-python": "ECONNREFUSED", "librdkafka": "refused"}[client])
        replica.stop()
    assert "Traceback" not in replica.log


SIGTERM_FROM_THE_COMPILER = """
import signal, sys
from numba.core.codegen import JITCodeLibrary
from quesift.cli.main import main

JITCodeLibrary._object_compiled_hook = lambda *_: signal.raise_signal(signal.SIGTERM)
sys.exit(main())
"""


def test_sigterm_during_the_first_compile_is_a_clean_stop(tmp_path):
    servers = f"kafka.bootstrap_servers=127.0.0.1:{local_kafka['free_port']()}"
    command = [sys.executable, "-c", SIGTERM_FROM_THE_COMPILER, "run", "--set", servers]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_dead_client_thread_ends_the_process_with_nothing_committed(kafka, tmp_path):
    scene = Scene(Wire(kafka.servers), kafka={"client": "kafka-python", "timeout": "3s"})
    scene.send(traffic(300))
    with Replica(scene.config(), tmp_path, sabotage="kill_sender") as replica:
        assert replica.process.wait(60) == 1
    assert re.search(r"quesift: The thread \S+ died", replica.log)
    assert scene.commit().offset <= 0
