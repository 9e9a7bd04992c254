"""The part of a Cluster that does not depend on the client."""

import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Protocol, TypeVar

from quesift.records.batch import Batch
from quesift.settings.kafka import KafkaSettings
from quesift.transport.client import Client
from quesift.transport.failures import Failure, Kind
from quesift.transport.interface import (
    Bounds,
    Commit,
    Description,
    NewTopic,
    Partition,
    Unavailable,
)
from quesift.transport.tuning import FOLLOW_WAIT_MS, READ_WAIT_MS, milliseconds

T = TypeVar("T")
_PAUSE = 0.05
_READ_RECORDS = 500


class Reader(Protocol):
    """A library's consumer, given one partition and no group."""

    def fetch(self, limit: int, timeout: float) -> list[Batch]: ...

    def position(self, partition: Partition) -> int | None:
        """The next offset, counting those that hold no record, once it is known."""

    def close(self) -> None: ...


class BaseCluster(Client):
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._has_logged_in = False
        try:
            self._request("connect", self._connect)
        except Unavailable as error:
            raise Unavailable(
                f"{error} Check kafka.bootstrap_servers, and that the listener speaks "
                f"{settings.protocol} (kafka.security_protocol)."
            ) from None
        self._has_logged_in = True

    def describe(self, topic: str) -> Description | None:
        return self._request(
            f"describe the topic {topic}", lambda: self._describe(topic), unless=Kind.NO_TOPIC
        )

    def partitions(self, topic: str) -> int | None:
        found = self.describe(topic)
        return found.partitions if found else None

    def create_topic(self, topic: NewTopic, *, dry_run: bool = False) -> None:
        task = f"create the topic {topic.name}"
        self._request(task, lambda: self._create(topic, dry_run), unless=Kind.TOPIC_EXISTS)
        if not dry_run:
            self._request(task, lambda: self._describe(topic.name), awaiting=Kind.NO_TOPIC)

    def topic_config(self, topic: str) -> dict[str, str]:
        task = f"read the settings of the topic {topic}"
        return self._request(task, lambda: self._config(topic), awaiting=Kind.NO_TOPIC) or {}

    def bounds(self, partition: Partition) -> Bounds:
        task = f"list the offsets of {partition}"
        bounds = self._request(task, lambda: self._bounds(partition), awaiting=Kind.NO_TOPIC)
        assert bounds
        return bounds

    def read(
        self, partition: Partition, start: int | None = None
    ) -> Generator[list[Batch], None, None]:
        earliest, end = self.bounds(partition)
        position = max(earliest, start or 0)
        if position >= end:
            return
        with (
            self._trying(f"read {partition}"),
            closing(self._reader(partition, position, READ_WAIT_MS)) as reader,
        ):
            while position < end:
                batches = [
                    batch[: sum(offset < end for offset in batch.offsets)]
                    for batch in reader.fetch(_READ_RECORDS, 0.25)
                ]
                position = reader.position(partition) or position
                yield [batch for batch in batches if batch]

    def follow(self, partition: Partition, start: int) -> Generator[list[Batch], None, None]:
        wait = min(FOLLOW_WAIT_MS, milliseconds(self._settings.timeout / 2))
        with (
            self._trying(f"read {partition}"),
            closing(self._reader(partition, start, wait)) as reader,
        ):
            while True:
                yield reader.fetch(_READ_RECORDS, 0)

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, Commit]:
        group = str(self._settings.group_id)
        task = f"read the offsets of the group {group}"
        return self._request(task, lambda: self._committed(group, partitions)) or {}

    def members(self) -> dict[str, str]:
        group = str(self._settings.group_id)
        return self._request(f"describe the group {group}", lambda: self._members(group)) or {}

    def _request(
        self,
        task: str,
        request: Callable[[], T],
        *,
        unless: Kind | None = None,
        awaiting: Kind | None = None,
    ) -> T | None:
        """Repeat past passing failures, and `awaiting`. A failure of kind `unless` gives None.

        Brokers learn of a new topic one by one, so "no such topic" is often worth waiting out.
        """
        deadline = time.monotonic() + self._settings.timeout
        while True:
            try:
                return request()
            except Exception as error:
                failure: Failure | None = self._failure(error)
                if failure is None:
                    raise
            if failure.kind is unless:
                return None
            if failure.kind not in (Kind.PASSING, awaiting) or time.monotonic() > deadline:
                raise failure.error(self._settings, task)
            time.sleep(_PAUSE)

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _describe(self, topic: str) -> Description: ...

    @abstractmethod
    def _create(self, topic: NewTopic, dry_run: bool) -> None: ...

    @abstractmethod
    def _config(self, topic: str) -> dict[str, str]: ...

    @abstractmethod
    def _bounds(self, partition: Partition) -> Bounds: ...

    @abstractmethod
    def _committed(
        self, group: str, partitions: Sequence[Partition]
    ) -> dict[Partition, Commit]: ...

    @abstractmethod
    def _members(self, group: str) -> dict[str, str]: ...

    @abstractmethod
    def _reader(self, partition: Partition, start: int, wait_ms: int) -> Reader: ...


def description(replicas: list[int], topic_id: int) -> Description:
    """From each partition's count of replicas, which is too high while that partition is moved."""
    return Description(
        len(replicas), min(replicas, default=0), f"{topic_id:x}" if topic_id else None
    )
