"""Checks the input topics, and creates those that the daemon writes to."""

import logging
from typing import NamedTuple

from quesift.errors import QuesiftError
from quesift.service.waiting import Waiting
from quesift.settings import Settings
from quesift.transport.interface import (
    MAX_RECORD_BYTES,
    Cluster,
    Denied,
    TransportError,
    Unavailable,
)

log = logging.getLogger(__name__)

STATE_CONFIG = {
    "cleanup.policy": "compact",
    # Only closed segments are compacted, and by default one stays open for a week or a gigabyte.
    "segment.bytes": str(16 * 1024 * 1024),
    "segment.ms": str(10 * 60 * 1000),
    "delete.retention.ms": str(60 * 60 * 1000),
}
_ACCESS = "quesift needs Write on each topic that it writes to, and Read on the state topic too."
_LONGEST_SEGMENT_MS = 24 * 60 * 60 * 1000
_LARGEST_SEGMENT = 256 * 1024 * 1024
# A broker measures the batch round a record, after a compression that may not have helped.
_USABLE_SHARE = 0.96
_BATCH_OVERHEAD = 256


class Topic(NamedTuple):
    """A topic that the daemon writes to."""

    name: str
    partitions: int
    record_bytes: int
    """The most key, value and header bytes that one record may have."""


class Topics(NamedTuple):
    results: Topic
    dead_letters: Topic
    incidents: Topic | None
    state: Topic | None


def input_partitions(cluster: Cluster, topic: str) -> int:
    """How many partitions an input topic has. Raises if it does not exist."""
    count = cluster.partitions(topic)
    if count is None:
        raise QuesiftError(
            f"The input topic {topic} does not exist. Create it, or correct input.topics."
        )
    return count


def prepare_topics(cluster: Cluster, settings: Settings, waiting: Waiting) -> Topics:
    """Raises one error that names every topic it may not see or create, with its settings."""
    width = max(input_partitions(cluster, topic) for topic in settings.input.topics)
    output = settings.output
    state = settings.state.topic if settings.state.enabled else None
    names = [output.topic, output.dead_letter_topic, output.incident_topic, state]
    topics, refusals = {}, []
    for name in filter(None, names):
        waiting.beat()
        try:
            count = cluster.partitions(name) or _create(
                cluster, name, width, _config(settings, name)
            )
        except Unavailable:
            raise
        except TransportError as error:
            refusals += [str(error), how_to_create(settings, name, width)]
        else:
            topics[name] = Topic(name, count, record_bytes(cluster, name, name == state))
    if refusals:
        raise Denied("\n".join([*refusals, _ACCESS]))
    results, dead_letters, incidents, saved = (topics[name] if name else None for name in names)
    assert results
    assert dead_letters
    return Topics(results, dead_letters, incidents, saved)


def how_to_create(settings: Settings, topic: str, partitions: int) -> str:
    # To a user with no right to a topic, Kafka does not even say whether it exists.
    options = "".join(f" --config {key}={value}" for key, value in _config(settings, topic).items())
    return (
        "Unless it exists, create it: kafka-topics.sh --bootstrap-server "
        f"{settings.kafka.bootstrap_servers} --create --topic {topic} "
        f"--partitions {partitions}{options}"
    )


def _config(settings: Settings, topic: str) -> dict[str, str]:
    return STATE_CONFIG if topic == settings.state.topic else {}


def _create(cluster: Cluster, topic: str, partitions: int, config: dict[str, str]) -> int:
    """Returns how many partitions it has, as another replica may have been first."""
    cluster.create_topic(topic, partitions, config)
    log.info("Created the topic %s", topic)
    return cluster.partitions(topic) or partitions


def record_bytes(cluster: Cluster, topic: str, is_state: bool) -> int:
    """The largest record that the topic takes. Raises if it is unfit to be the state topic."""
    try:
        config = cluster.topic_config(topic)
    except Denied:
        log.warning(
            "May not read the settings of the topic %s (DescribeConfigs). Assuming the default "
            "max.message.bytes%s",
            topic,
            ", and cleanup.policy=compact" if is_state else "",
        )
        return MAX_RECORD_BYTES
    if is_state:
        _check_compaction(topic, config)
    if "max.message.bytes" not in config:
        return MAX_RECORD_BYTES
    usable = int(int(config["max.message.bytes"]) * _USABLE_SHARE) - _BATCH_OVERHEAD
    return min(usable, MAX_RECORD_BYTES)


def _check_compaction(topic: str, config: dict[str, str]) -> None:
    wanted = ", ".join(f"{key}={value}" for key, value in STATE_CONFIG.items())
    if (policy := config.get("cleanup.policy")) != "compact":
        raise QuesiftError(
            f"The state topic {topic} has cleanup.policy={policy}, so Kafka would delete models "
            f"that are still in use. Give it {wanted}, or set state.topic to a new name."
        )
    if (
        int(config.get("segment.bytes", 0)) > _LARGEST_SEGMENT
        and int(config.get("segment.ms", 0)) > _LONGEST_SEGMENT_MS
    ):
        log.warning(
            "The state topic %s is seldom compacted, so restoring will be slow. Give it %s",
            topic,
            wanted,
        )
