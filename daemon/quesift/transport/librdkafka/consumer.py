"""A group member on librdkafka. Its callbacks run inside consume(), on the caller's thread."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from quesift.records.batch import Batch
from quesift.settings.kafka import KafkaSettings
from quesift.transport import tuning
from quesift.transport.consumer import BaseConsumer
from quesift.transport.interface import Commit, Listener, Partition, Rebalancing
from quesift.transport.librdkafka.library import LibrdkafkaClient
from quesift.transport.librdkafka.reader import LibrdkafkaReader

_REPORT_SECONDS = 1.0
_REJOINING = ("wait-join", "wait-metadata", "wait-sync")


class LibrdkafkaConsumer(LibrdkafkaClient, BaseConsumer):
    def __init__(
        self,
        settings: KafkaSettings,
        config: dict[str, Any],
        topics: Sequence[str],
        listener: Listener,
    ) -> None:
        super().__init__(settings, topics, listener)
        self.connected = True
        self._closed = self._rejoining = self._slow = False
        self._raised: list[BaseException] = []
        self._started: set[Partition] = set()
        """Partitions that the library has been given to fetch."""
        self._misses: dict[Partition, tuple[int, int] | None] = {}
        """For seeks that have yet to give records: the offsets wanted and got, if one missed."""
        self._reader = LibrdkafkaReader(
            config
            | {
                "group.id": settings.group_id,
                "group.protocol": "classic",
                "partition.assignment.strategy": "cooperative-sticky",
                "isolation.level": "read_committed",
                "fetch.min.bytes": tuning.GATHER_BYTES,
                "fetch.wait.max.ms": tuning.milliseconds(settings.fetch_wait),
                "session.timeout.ms": tuning.milliseconds(settings.session_timeout),
                "heartbeat.interval.ms": tuning.heartbeat_ms(settings),
                "max.poll.interval.ms": tuning.poll_interval_ms(settings),
                "statistics.interval.ms": tuning.milliseconds(_REPORT_SECONDS),
                "stats_cb": self._on_statistics,
            }
        )
        self._client = self._reader.client
        self._client.subscribe(
            list(topics),
            on_assign=self._callback(self._on_assign),
            on_revoke=self._callback(self._on_revoke),
            on_lost=self._callback(self._on_lost),
        )

    @property
    def rebalancing(self) -> bool:
        return self._rejoining

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._release(list(self._owned))
            self._reader.close()

    def _on_statistics(self, report: str) -> None:
        statistics = json.loads(report)
        self._rejoining = statistics["cgrp"]["join_state"] in _REJOINING
        brokers = statistics["brokers"].values()
        self.connected = any(b["state"] == "UP" and b["source"] != "internal" for b in brokers)

    def _callback(self, handle: Callable[[list[Partition]], None]) -> Callable[..., None]:
        def callback(_: object, partitions: list[TopicPartition]) -> None:
            # A rebalance rewinds every fetcher while consume() may hold some of its records.
            self._moved.update(self._positions)
            self._rejoining = False
            try:
                handle(list(map(_ours, partitions)))
            except BaseException as error:  # The binding would turn it into a SystemError.
                self._raised.append(error)

        return callback

    def _on_assign(self, partitions: list[Partition]) -> None:
        # The library gets a partition only with its real offset. It would look up any stand-in,
        # such as the end, and the late answer would override a seek.
        self._client.incremental_assign([])
        if not self._closed:
            self._gain(partitions, self._member_id())

    def _on_revoke(self, partitions: list[Partition]) -> None:
        try:
            self._give_up(partitions)
        finally:
            self._unassign(partitions)

    def _on_lost(self, partitions: list[Partition]) -> None:
        try:
            self._lose_all()
        finally:
            self._unassign(partitions)

    def _unassign(self, partitions: list[Partition]) -> None:
        started = self._started.intersection(partitions)
        self._started -= started
        self._client.incremental_unassign([TopicPartition(*partition) for partition in started])

    def _fetch(self, limit: int, timeout: float) -> list[Batch]:
        batches = self._reader.fetch(limit, timeout)
        if self._raised:
            raise self._raised.pop(0)
        for batch in batches:
            if self._is_current(partition := Partition(batch.topic, batch.partition)):
                self._check_continuity(partition, self._positions[partition], batch.offsets[0])
        return batches

    def _check_continuity(self, partition: Partition, wanted: int, first: int) -> None:
        """The library resets silently. Compaction and transactions leave gaps too, but inside."""
        if first != wanted and self._misses.get(partition, (wanted, first)) != (wanted, first):
            # A seek is carried out by another thread, so it has to miss twice in the same way.
            self._misses[partition] = wanted, first
            self._moved.add(partition)
            return
        self._misses.pop(partition, None)
        if first < wanted or wanted < min(first, self._watermarks(partition)[0]):
            self._listener.out_of_range(partition, wanted, first)

    def _start(self, partition: Partition, offset: int) -> bool:
        target = TopicPartition(*partition, offset)
        self._misses.setdefault(partition, None)
        # First, as a seek wakes the fetching thread, which would sleep through a resume.
        self._client.resume([target])
        if partition not in self._started:
            self._client.incremental_assign([target])
            self._started.add(partition)
            return True
        try:
            self._client.seek(target)
        except KafkaException as error:
            if error.args[0].code() in (KafkaError._STATE, KafkaError._PREV_IN_PROGRESS):
                return False
            raise
        return True

    def _stop(self, partition: Partition) -> None:
        if partition in self._started:
            self._client.pause([TopicPartition(*partition)])

    def _position(self, partition: Partition) -> int | None:
        return self._reader.position(partition)

    def _watermarks(self, partition: Partition) -> tuple[int, int]:
        return self._client.get_watermark_offsets(TopicPartition(*partition), cached=True)

    def _high_watermark(self, partition: Partition) -> int | None:
        end = self._watermarks(partition)[1]
        return end if end >= 0 else None

    def _committed(self, partitions: Sequence[Partition]) -> dict[Partition, Commit]:
        asked = [TopicPartition(*partition) for partition in partitions]
        return commits(self._client.committed(asked, self._settings.timeout))

    def _commit(self, offsets: Mapping[Partition, Commit]) -> None:
        self._probe(next(iter(offsets)))
        _checked(self._client.commit(offsets=theirs(offsets), asynchronous=False))

    def _probe(self, partition: Partition) -> None:
        """commit() takes no timeout, so a request that does first shows that it would be answered.

        A rejoin may have begun since the last report. So at the first delay the caller is sent back
        to poll, which brings the next report.
        """
        was_slow, self._slow, began = self._slow, True, time.monotonic()
        try:
            patience = self._settings.timeout if was_slow else _REPORT_SECONDS
            self._client.committed([TopicPartition(*partition)], patience)
        except KafkaException as error:
            if was_slow or error.args[0].code() != KafkaError._TIMED_OUT:
                raise
            raise Rebalancing("Could not commit: the group may be changing") from None
        self._slow = time.monotonic() - began > _REPORT_SECONDS

    def _member_id(self) -> str | None:
        return self._client.memberid()

    def _group_metadata(self) -> object:
        return self._client.consumer_group_metadata()


def theirs(offsets: Mapping[Partition, Commit]) -> list[TopicPartition]:
    return [TopicPartition(*partition, *commit) for partition, commit in offsets.items()]


def commits(answers: list[TopicPartition]) -> dict[Partition, Commit]:
    return {_ours(p): Commit(p.offset, _metadata(p)) for p in _checked(answers) if p.offset >= 0}


def _ours(partition: TopicPartition) -> Partition:
    return Partition(partition.topic, partition.partition)


def _metadata(answer: TopicPartition) -> str:
    try:
        return answer.metadata or ""
    except UnicodeDecodeError:  # Another program's, which the binding has read past the end of.
        return "\N{REPLACEMENT CHARACTER}"


def _checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    for answer in answers:
        if answer.error is not None:
            raise KafkaException(answer.error)
    return answers
