"""Sizes and intervals that both clients are given, so that they behave alike."""

from quesift.settings.kafka import KafkaSettings

CLIENT_ID = "quesift"

POLL_RECORDS = 10_000
POLL_BYTES = 4 << 20
FETCH_BYTES = 1 << 20
"""Of one fetch from one broker, still compressed. A larger record is fetched all the same."""
READ_WAIT_MS, FOLLOW_WAIT_MS = 100, 2000
"""A waiting fetch returns as soon as there is a record. A reader may have to sit it out to learn
that it is at the end, while a follower would only ask again."""
GATHER_BYTES = 128 << 10
"""The broker holds input back until it has this much, or for `kafka.fetch_wait`. A batch costs as
much as hundreds of records, and a live stream would otherwise come in ones and twos."""

BATCH_BYTES = 256 << 10
"""For kafka-python. librdkafka is quicker with its own, larger, size."""
LINGER_MS = 2
BACKLOG_BYTES = 24 << 20
REQUEST_BYTES = 1_020_000
"""Above any record that is sent, and below the 1,046,528 at which Event Hubs hangs up."""

METADATA_AGE_MS = 60_000
RECONNECT_MS = 1000
HEARTBEAT_SECONDS = 1.0
IDLE_MS = 180_000
"""Azure drops a connection that has been idle for four minutes, and tells neither end."""


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def poll_interval_ms(settings: KafkaSettings) -> int:
    """librdkafka takes none that is shorter than the session."""
    return milliseconds(max(settings.max_poll_interval, settings.session_timeout))


def heartbeat_ms(settings: KafkaSettings) -> int:
    """A member hears of a rebalance at its next heartbeat."""
    return milliseconds(min(HEARTBEAT_SECONDS, settings.session_timeout / 3))
