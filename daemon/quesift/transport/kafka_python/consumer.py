"""A consumer on kafka-python: one client is in the group, and another fetches what it owns."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from kafka import TopicPartition, errors

from quesift.records.batch import Batch
from quesift.settings.kafka import KafkaSettings
from quesift.transport import tuning
from quesift.transport.consumer import BaseConsumer
from quesift.transport.interface import Commit, Listener, Partition, Rebalancing
from quesift.transport.kafka_python.library import SELF_HEALING, KafkaPythonClient
from quesift.transport.kafka_python.member import Member
from quesift.transport.kafka_python.reader import KafkaPythonReader

_USUAL_REJOIN_SECONDS = 2.0


class KafkaPythonConsumer(KafkaPythonClient, BaseConsumer):
    def __init__(
        self,
        settings: KafkaSettings,
        config: dict[str, Any],
        topics: Sequence[str],
        listener: Listener,
        name: str,
    ) -> None:
        super().__init__(settings, topics, listener)
        self._fetched: set[Partition] = set()
        with ExitStack() as stack:
            fetching = config | {
                "isolation_level": "read_committed",
                "auto_offset_reset": "none",
                "fetch_min_bytes": tuning.GATHER_BYTES,
                "fetch_max_wait_ms": tuning.milliseconds(settings.fetch_wait),
            }
            self._reader = stack.enter_context(closing(KafkaPythonReader(fetching)))
            member = Member(settings, config | {"client_id": name}, topics, self._claims)
            self._member = stack.enter_context(closing(member))
            self._clients = stack.pop_all()
        self._client = self._reader.client

    @property
    def connected(self) -> bool:
        return any(
            network.connected(broker.node_id)
            for network in (self._reader.network, self._member.network)
            for broker in network.cluster.brokers()
        )

    @property
    def rebalancing(self) -> bool:
        return self._member.rejoining

    def close(self) -> None:
        self._clients.close()

    def _claims(self) -> frozenset[Partition]:
        return frozenset() if self._dropped() else self._owned

    def _fetch(self, limit: int, timeout: float) -> list[Batch]:
        self._follow_group()
        self._assign()
        if self._moved:
            return []  # The listener has named offsets that the library has yet to be told.
        if not self._fetched:
            time.sleep(timeout)
            return []
        batches, strayed = [], {}
        try:
            batches = self._reader.fetch(limit, timeout)
        except errors.OffsetOutOfRangeError as error:
            strayed = dict.fromkeys(error.args[0])
        except errors.LogTruncationError as error:
            strayed = error.divergent_offsets
        except SELF_HEALING:
            pass
        for partition, divergence in strayed.items():
            self._reset(Partition(*partition), divergence and divergence.offset)
        return batches

    def _follow_group(self) -> None:
        assigned = self._member.step()
        group = self._member.group
        # A member that is dropped while it rejoins gets a new id, and its listener is not told.
        if group.member_id != self._owner or group.generation_id < 0:
            self._lose_all()
        if assigned is not None and group.generation_id >= 0:
            added = assigned - self._owned
            try:
                self._give_up(self._owned - assigned)
            finally:
                self._gain(added, group.member_id)

    def _assign(self) -> None:
        if self._fetched != self._positions.keys():
            self._fetched = set(self._positions)
            self._client.assign([TopicPartition(*partition) for partition in self._fetched])

    def _reset(self, partition: Partition, offset: int | None) -> None:
        if not self._is_current(partition):
            return
        wanted, theirs = self._positions[partition], TopicPartition(*partition)
        with suppress(*SELF_HEALING):  # The next fetch brings the error back.
            if offset is None:
                offset = self._client.beginning_offsets([theirs])[theirs]
            self.seek(partition, offset)
            self._listener.out_of_range(partition, wanted, offset)

    def _start(self, partition: Partition, offset: int) -> bool:
        self._assign()
        self._client.seek(TopicPartition(*partition), offset)
        return True

    def _stop(self, partition: Partition) -> None:
        self._assign()

    def _position(self, partition: Partition) -> int | None:
        return self._reader.position(partition)

    def _high_watermark(self, partition: Partition) -> int | None:
        end: int | None = self._client.highwater(TopicPartition(*partition))
        return end

    def _committed(self, partitions: Sequence[Partition]) -> dict[Partition, Commit]:
        return {p: commit for p in partitions if (commit := self._member.committed(p)) is not None}

    def _commit(self, offsets: Mapping[Partition, Commit]) -> None:
        self._member.commit(offsets)

    def _member_id(self) -> str | None:
        member_id: str = self._member.group.member_id
        return member_id

    def _group_metadata(self) -> object:
        """A transaction that meets the end of a rejoin is aborted, so a quick one is sat out."""
        group = self._member.group
        hasty = self.rebalancing and self._member.rejoining_for < _USUAL_REJOIN_SECONDS
        if hasty or group.generation_id < 0:
            raise Rebalancing("Could not commit while the group is changing")
        return group
