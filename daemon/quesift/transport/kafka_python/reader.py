"""Fetching with kafka-python."""

from functools import partial
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.record.default_records import DefaultRecordBatch

from quesift.records.batch import Batch
from quesift.transport import tuning
from quesift.transport.interface import Partition
from quesift.transport.kafka_python.library import build

_FETCHING = {
    "enable_auto_commit": False,
    "metrics_enabled": False,
    "fetch_max_bytes": tuning.FETCH_BYTES,
    # Also how long a poll sleeps when it has no fetch to wait for.
    "retry_backoff_ms": 50,
}


class _Lenient(bytearray):
    """Bytes whose slices always decode."""

    def __getitem__(self, where: Any) -> Any:
        found = super().__getitem__(where)
        return _Lenient(found) if isinstance(where, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _read_record(batch: Any, read: Any = DefaultRecordBatch._read_msg) -> Any:
    """Brokers store a header name that is not UTF-8, and the library could never read past it."""
    try:
        return read(batch)
    except UnicodeDecodeError:
        batch._buffer = _Lenient(batch._buffer)
        return read(batch)


DefaultRecordBatch._read_msg = _read_record


def _look_twice(fetch: Any, *args: object, **options: object) -> Any:
    """The library takes itself for idle, and sleeps, if records come just after it has looked."""
    records, idle = fetch(*args, **options)
    return fetch(*args, **options) if idle else (records, idle)


class KafkaPythonReader:
    def __init__(self, config: dict[str, Any]) -> None:
        self.client, self.network = build(KafkaConsumer, _FETCHING | config)
        fetcher = self.client._fetcher
        fetcher.fetch_records = partial(_look_twice, fetcher.fetch_records)

    def fetch(self, limit: int, timeout: float) -> list[Batch]:
        fetched = self.client.poll(tuning.milliseconds(timeout), limit)
        if fetched:
            # After a wait the library sends none, and the broker would gather only after scoring.
            self.client._fetcher.send_fetches()
        return [_batch(topic, number, records) for (topic, number), records in fetched.items()]

    def position(self, partition: Partition) -> int | None:
        position: int | None = self.client.position(TopicPartition(*partition), timeout_ms=0)
        return position

    def close(self) -> None:
        self.client.close(autocommit=False, timeout_ms=2000)


def _batch(topic: str, number: int, records: list[Any]) -> Batch:
    return Batch(
        topic,
        number,
        [record.offset for record in records],
        [record.timestamp for record in records],
        [record.key for record in records],
        [record.value for record in records],
        lambda index: records[index].headers,
    )
