import socket
import subprocess
import sys
from pathlib import Path

from tests.support.kafka import Kafka, local_kafka
from tests.support.tools import ROOT, tool

SCRIPT = [sys.executable, str(ROOT / "deploy" / "local-kafka")]


def test_it_serves_until_sigterm_and_leaves_nothing():
    tool("java")
    port = local_kafka["free_port"]()
    command = [*SCRIPT, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().endswith(f"is ready on 127.0.0.1:{port}\n")
            log = Path(process.stdout.readline().removeprefix("Its log is ").strip())
            assert log.exists()
            kafka = Kafka(f"127.0.0.1:{port}")
            assert kafka.partitions(kafka.topic(2)) == 2
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not log.parent.exists()
    assert local_kafka["free_port"](port) == port


def test_a_taken_port_is_named():
    tool("java")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run([*SCRIPT, "--port", port], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"local-kafka: cannot listen on port {port}")


def test_missing_java_is_named():
    done = subprocess.run(SCRIPT, capture_output=True, text=True, env={"PATH": ""})
    assert done.returncode == 1
    assert "needs Java 17" in done.stderr
