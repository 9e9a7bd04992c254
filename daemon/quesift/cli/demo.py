"""`quesift demo`: the real daemon, on an embedded broker, with example traffic."""

import logging
import socket
import time
from contextlib import closing

from quesift.cli.demo_summary import Summary
from quesift.cli.traffic import KEY, example_traffic
from quesift.errors import QuesiftError
from quesift.service.daemon import Daemon
from quesift.settings import Settings
from quesift.settings.metrics import MetricsSettings, split_address
from quesift.transport.connect import connect
from quesift.transport.embedded import embedded_broker
from quesift.transport.interface import Producer

_TOPIC = "readings"
_OUTPUTS = {
    "topic": "readings.scores",
    "dead_letter_topic": "readings.rejected",
    "incident_topic": "readings.incidents",
}
_RECORDS = 30_000
_SECONDS = 20
_MOST_IN_FLIGHT = 3000
"""The embedded broker keeps only a few megabytes, and drops the oldest records past that."""
_PATIENCE_SECONDS = 60


def demo(settings: Settings, records: int | None) -> None:
    """Show what is caught. Only the detector's, the rules' and the metrics' settings apply."""
    if "level" not in settings.log.model_fields_set:
        logging.getLogger("quesift").setLevel(logging.WARNING)
    records = records or _RECORDS
    with embedded_broker([_TOPIC, *_OUTPUTS.values()]) as servers:
        settings = _demo_settings(settings, servers)
        summary = Summary(settings, records)
        with (
            closing(connect(settings.kafka)) as cluster,
            closing(cluster.producer()) as producer,
            Daemon(settings, observer=summary.observe) as daemon,
            summary.shown(servers, daemon.address),
        ):
            _feed(producer, daemon, summary, records)


def _feed(producer: Producer, daemon: Daemon, summary: Summary, records: int) -> None:
    """Send the traffic at a pace that can be watched, turning the daemon's loop meanwhile."""
    rate, start, sent = max(records, _RECORDS) / _SECONDS, time.monotonic(), 0

    def turn_until(answered: int, moment: float) -> None:
        while summary.answered < answered or time.monotonic() < moment:
            daemon.turn(timeout=0.02)
            if time.monotonic() > max(moment, summary.last_answer) + _PATIENCE_SECONDS:
                raise QuesiftError(
                    "The embedded broker stopped delivering. Run again with --set log.level=debug"
                )

    for chunk in example_traffic(records):
        summary.expect(chunk)
        producer.send(_TOPIC, [KEY] * len(chunk.values), chunk.values, partition=0)
        if not sent:
            # The clock starts once the daemon has joined its group.
            turn_until(1, start)
            start = time.monotonic()
        sent += len(chunk.values)
        turn_until(sent - _MOST_IN_FLIGHT, start + sent / rate)
    turn_until(sent, time.monotonic())


def _demo_settings(settings: Settings, servers: str) -> Settings:
    """Built anew, so that nothing in the user's settings can lead to their own cluster."""
    return Settings.model_validate(
        {
            "kafka": {"bootstrap_servers": servers, "client": "librdkafka"},
            "input": {"topics": [_TOPIC]},
            "output": settings.output.model_copy(update=_OUTPUTS),
            "detector": settings.detector,
            "state": {"enabled": False},
            "metrics": _on_a_free_port(settings.metrics),
            "log": settings.log,
        }
    )


def _on_a_free_port(metrics: MetricsSettings) -> MetricsSettings:
    """An address that the user chose stands, so that they hear if it is taken."""
    if metrics.listen is None or "listen" in metrics.model_fields_set:
        return metrics
    host, port = split_address(metrics.listen)
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return metrics.model_copy(update={"listen": f"{host}:0"})
    return metrics
