"""Topics and offsets through kafka-python's admin client."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, MemberToRemove, OffsetSpec

from quesift.settings.kafka import KafkaSettings
from quesift.transport.cluster import BaseCluster, description
from quesift.transport.credentials import Credentials
from quesift.transport.interface import (
    MAX_RECORD_BYTES,
    Bounds,
    Commit,
    Description,
    Listener,
    NewTopic,
    Partition,
)
from quesift.transport.kafka_python.consumer import KafkaPythonConsumer
from quesift.transport.kafka_python.library import (
    Connections,
    KafkaPythonClient,
    build,
    common_config,
)
from quesift.transport.kafka_python.member import ours
from quesift.transport.kafka_python.producer import KafkaPythonProducer
from quesift.transport.kafka_python.reader import KafkaPythonReader
from quesift.transport.tuning import BATCH_BYTES


class KafkaPythonCluster(KafkaPythonClient, BaseCluster):
    def __init__(self, settings: KafkaSettings) -> None:
        self._common = common_config(settings, Credentials(settings))
        super().__init__(settings)

    def consumer(self, topics: Sequence[str], listener: Listener, name: str) -> KafkaPythonConsumer:
        with self._trying("start a consumer"):
            return KafkaPythonConsumer(self._settings, self._common, topics, listener, name)

    def expel(self, member_ids: Sequence[str]) -> None:
        group, members = self._settings.group_id, list(map(MemberToRemove, member_ids))
        task = f"remove a member of the group {group}"
        self._request(task, lambda: self._admin.remove_group_members(group, members))

    def producer(
        self, transactional_id: str | None = None, max_batch_bytes: int = MAX_RECORD_BYTES
    ) -> KafkaPythonProducer:
        batch_bytes = min(max_batch_bytes, BATCH_BYTES)
        with self._trying("start a producer"):
            return KafkaPythonProducer(self._settings, self._common, transactional_id, batch_bytes)

    def close(self) -> None:
        self._admin.close()

    def _connect(self) -> None:
        _try_brokers(self._common)
        self._admin, _ = build(KafkaAdminClient, self._common)

    def _describe(self, topic: str) -> Description:
        (metadata,) = self._admin.describe_topics([topic])
        _check(metadata["error_code"], topic)
        replicas = [len(partition["replica_nodes"]) for partition in metadata["partitions"]]
        known_as = metadata.get("topic_id")
        return description(replicas, UUID(known_as).int if known_as else 0)

    def _create(self, topic: NewTopic, dry_run: bool) -> None:
        options = {
            "num_partitions": topic.partitions,
            "replication_factor": topic.replicas or -1,
            "configs": dict(topic.config),
        }
        (answer,) = self._admin.create_topics(
            {topic.name: options}, validate_only=dry_run, raise_errors=False
        )["topics"]
        _check(answer["error_code"], answer["error_message"])

    def _config(self, topic: str) -> dict[str, str]:
        try:
            answer = self._admin.describe_configs(
                [ConfigResource("topic", topic)], config_filter="all"
            )
        except errors.IncompatibleBrokerVersion:
            return {}
        entries = answer["topic"][topic]
        if not entries:
            # The library drops the error. If the topic can be described, it was a refusal.
            self._describe(topic)
            raise errors.TopicAuthorizationFailedError(topic)
        return {name: e["value"] for name, e in entries.items() if e["value"] is not None}

    def _bounds(self, partition: Partition) -> Bounds:
        theirs = TopicPartition(*partition)
        start, end = (
            self._admin.list_partition_offsets({theirs: which})[theirs].offset
            for which in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return Bounds(start, end)

    def _committed(self, group: str, partitions: Sequence[Partition]) -> dict[Partition, Commit]:
        asked = [TopicPartition(*partition) for partition in partitions]
        return {
            Partition(*theirs): ours(found)
            for theirs, found in self._admin.list_group_offsets({group: asked})[group].items()
            if found.offset >= 0
        }

    def _members(self, group: str) -> dict[str, str]:
        members = self._admin.describe_groups([group])[group]["members"]
        return {member["member_id"]: member["client_id"] for member in members}

    def _reader(self, partition: Partition, start: int, wait_ms: int) -> KafkaPythonReader:
        fetching = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": wait_ms}
        reader = KafkaPythonReader(self._common | fetching)
        reader.client.assign([TopicPartition(*partition)])
        reader.client.seek(TopicPartition(*partition), start)
        return reader


def _check(code: int, message: str | None) -> None:
    if code:
        raise errors.for_code(code)(message)


def _try_brokers(config: dict[str, Any]) -> None:
    """Open one connection by hand: the clients retry a refused login, and report only a timeout."""
    manager = Connections(**config)
    brokers = manager.cluster.bootstrap_brokers()
    timeout_ms = config["bootstrap_timeout_ms"] / len(brokers)

    async def log_in(broker: Any) -> None:
        connection = manager.get_connection(
            broker.node_id, timeout_ms, refresh_metadata_on_err=False
        )
        await manager.wait_for(connection.init_future, timeout_ms)

    try:
        for broker in brokers:
            try:
                manager.run(log_in, broker)
                return
            except (errors.RetriableError, errors.InvalidReceiveError, OSError) as error:
                if broker is brokers[-1]:
                    raise errors.KafkaConnectionError(
                        str(error).removeprefix("KafkaConnectionError: ")
                    ) from None
    finally:
        manager.close()
        manager.loop.close()
