"""A group member on kafka-python.

The library calls a rebalance listener on its network thread, where nothing may block or commit.
So that listener only raises, which ends the poll before the library rejoins and hands a partition
on. The caller's thread then compares the assignment with what it owned.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import MemberState

from quesift.records.batch import Batch
from quesift.settings.kafka import KafkaSettings
from quesift.transport import tuning
from quesift.transport.consumer import BaseConsumer
from quesift.transport.interface import Commit, Listener, Partition, Rebalancing
from quesift.transport.kafka_python.library import KafkaPythonClient
from quesift.transport.kafka_python.reader import KafkaPythonReader

_METADATA_SECONDS = 2.0


class _Changed(Exception):
    """The assignment has changed."""


class _Interrupter(ConsumerRebalanceListener):  # type: ignore[misc]
    armed = True

    def on_partitions_revoked(self, partitions: object) -> None:
        if self.armed:
            raise _Changed

    on_partitions_assigned = on_partitions_lost = on_partitions_revoked


logging.getLogger("kafka.coordinator.consumer").addFilter(
    lambda record: not (record.exc_info and record.exc_info[0] is _Changed)
)


class _Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """The library's own goes on claiming lost partitions, which can give one of them two owners."""

    def __init__(self, claims: Callable[[], Iterable[Partition]]) -> None:
        super().__init__()
        self._claims = claims

    def metadata(self, topics: object) -> Any:
        self.member_assignment = [TopicPartition(*partition) for partition in self._claims()]
        return super().metadata(topics)


class KafkaPythonConsumer(KafkaPythonClient, BaseConsumer):
    def __init__(
        self,
        settings: KafkaSettings,
        config: dict[str, Any],
        topics: Sequence[str],
        listener: Listener,
    ) -> None:
        super().__init__(settings, topics, listener)
        self._timeout_ms = tuning.milliseconds(settings.timeout)
        assignor = _Assignor(lambda: () if self._dropped() else self._owned)
        self._reader = KafkaPythonReader(
            config
            | {
                "group_id": settings.group_id,
                "partition_assignment_strategy": [assignor],
                "isolation_level": "read_committed",
                "auto_offset_reset": "none",
                "session_timeout_ms": tuning.milliseconds(settings.session_timeout),
                "heartbeat_interval_ms": tuning.heartbeat_ms(settings),
                "max_poll_interval_ms": tuning.POLL_INTERVAL_MS,
            }
        )
        self._client = self._reader.client
        self._interrupter = _Interrupter()
        self._client.subscribe(list(topics), listener=self._interrupter)
        # A leader that has yet to hear of the topics assigns nothing, warns, and has to rejoin.
        deadline = time.monotonic() + _METADATA_SECONDS
        while self._ask_for_missing_topics() and time.monotonic() < deadline:
            time.sleep(_METADATA_SECONDS / 100)

    @property
    def connected(self) -> bool:
        network = self._reader.network
        return any(network.connected(broker.node_id) for broker in network.cluster.brokers())

    @property
    def joined(self) -> bool:
        """The library reads nothing while it rejoins or looks for its coordinator."""
        coordinator = self._client._coordinator
        return super().joined and not (coordinator.rejoining or coordinator.coordinator_id is None)

    def close(self) -> None:
        self._interrupter.armed = False
        self._reader.close()

    def _ask_for_missing_topics(self) -> bool:
        """A refresh that was under way at subscribe() is taken for the one that it asked for."""
        metadata = self._reader.network.cluster
        missing = not all(map(metadata.partitions_for_topic, self._client.subscription()))
        if missing:
            metadata.request_update()
        return missing

    def _fetch(self, limit: int, timeout: float) -> list[Batch]:
        self._ask_for_missing_topics()
        batches, strayed = [], {}
        try:
            batches = self._reader.fetch(limit, timeout)
        except errors.OffsetOutOfRangeError as error:
            strayed = dict.fromkeys(error.args[0])
        except errors.LogTruncationError as error:
            strayed = error.divergent_offsets
        except (errors.RetriableError, errors.UnknownBrokerIdError):
            pass
        except errors.KafkaError as error:
            if not isinstance(error.__cause__, _Changed):
                raise
        self._follow_assignment()
        for partition, divergence in strayed.items():
            self._reset(Partition(*partition), divergence and divergence.offset)
        return batches

    def _follow_assignment(self) -> None:
        group = self._client.group_metadata()
        # A member that is dropped while it rejoins gets a new id, and its listener is not told.
        if group.member_id != self._owner or group.generation_id < 0:
            self._lose_all()
        if group.state is MemberState.REBALANCING:
            # A rejoin for new metadata that outlasts its poll would never be finished.
            self._client._coordinator.request_rejoin()
        elif group.state is MemberState.STABLE:
            assigned = {Partition(*partition) for partition in self._client.assignment()}
            added = assigned - self._owned
            for partition in added:
                self._stop(partition)
                # Any position will do to keep the library from looking for one.
                self._client.seek(TopicPartition(*partition), 0)
            try:
                self._give_up(self._owned - assigned)
            finally:
                self._gain(added, group.member_id)

    def _reset(self, partition: Partition, offset: int | None) -> None:
        if not self._is_current(partition):
            return
        wanted, theirs = self._positions[partition], TopicPartition(*partition)
        with suppress(errors.RetriableError):  # The next fetch brings the error back.
            if offset is None:
                offset = self._client.beginning_offsets([theirs])[theirs]
            self.seek(partition, offset)
            self._listener.out_of_range(partition, wanted, offset)

    def _start(self, partition: Partition, offset: int) -> bool:
        self._client.seek(TopicPartition(*partition), offset)
        self._client.resume(TopicPartition(*partition))
        return True

    def _stop(self, partition: Partition) -> None:
        if self._is_assigned(partition):
            self._client.pause(TopicPartition(*partition))

    def _is_assigned(self, partition: Partition) -> bool:
        """While the listener hears of a revocation, the library has already let go."""
        return partition in self._client.assignment()

    def _position(self, partition: Partition) -> int | None:
        return self._reader.position(partition)

    def _high_watermark(self, partition: Partition) -> int | None:
        if not self._is_assigned(partition):
            return None
        end: int | None = self._client.highwater(TopicPartition(*partition))
        return end

    def _committed(self, partitions: Sequence[Partition]) -> dict[Partition, Commit]:
        # The library would answer from a request that once timed out, however old its answer is.
        self._client._coordinator._offset_fetch_futures.clear()
        commits = {}
        for partition in partitions:
            found = self._client.committed(TopicPartition(*partition), True, self._timeout_ms)
            if found is not None:
                commits[partition] = Commit(found.offset, (found.metadata or "").rstrip("\0"))
        return commits

    def _commit(self, offsets: Mapping[Partition, Commit]) -> None:
        self._client.commit(theirs(offsets), self._timeout_ms)

    def _member_id(self) -> str | None:
        member_id: str = self._client.group_metadata().member_id
        return member_id

    def _group_metadata(self) -> object:
        group = self._client.group_metadata()
        if group.state is not MemberState.STABLE:
            raise Rebalancing("Could not commit while the group is changing")
        return group


def theirs(offsets: Mapping[Partition, Commit]) -> dict[Any, Any]:
    """librdkafka ends its metadata with a NUL, and reads garbage after any that lacks one."""
    return {
        TopicPartition(*partition): OffsetAndMetadata(offset, metadata + "\0", -1)
        for partition, (offset, metadata) in offsets.items()
    }
