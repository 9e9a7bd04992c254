"""librdkafka's built-in broker, so that the demo needs no Java.

It keeps only a few megabytes of each partition, and is no proof of transactions or compaction.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

BROKER_VERSION = "2.3"
"""What `kafka.broker_version` must be for kafka-python to reach this broker."""
_TIMEOUT = 10


@contextmanager
def embedded_broker(topics: Iterable[str]) -> Iterator[str]:
    """Serve on loopback, and give the address. Each topic gets four partitions.

    The broker takes no requests to create topics, so name all that will be used.
    """
    host = Producer(
        {"test.mock.num.brokers": 1, "logger": logging.getLogger("librdkafka"), "log_level": 4}
    )
    try:
        for topic in topics:
            host.list_topics(topic, _TIMEOUT)
        (broker,) = host.list_topics(timeout=_TIMEOUT).brokers.values()
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()
