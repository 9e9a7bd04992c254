"""Topics and offsets through librdkafka's admin client."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
    cimpl,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)

from quesift.settings.kafka import KafkaSettings
from quesift.transport.cluster import BaseCluster, description
from quesift.transport.credentials import Credentials
from quesift.transport.failures import Kind
from quesift.transport.interface import (
    MAX_RECORD_BYTES,
    Bounds,
    Commit,
    Description,
    Listener,
    NewTopic,
    Partition,
)
from quesift.transport.librdkafka.consumer import LibrdkafkaConsumer, commits
from quesift.transport.librdkafka.library import (
    LibrdkafkaClient,
    common_config,
    describe,
    topic_metadata,
)
from quesift.transport.librdkafka.producer import LibrdkafkaProducer
from quesift.transport.librdkafka.reader import LibrdkafkaReader
from quesift.transport.tuning import CLIENT_ID

_CONNECT_STEP = 0.2


class LibrdkafkaCluster(LibrdkafkaClient, BaseCluster):
    def __init__(self, settings: KafkaSettings) -> None:
        self._common = common_config(settings, Credentials(settings))
        self._admin: Any = None
        self._cause: KafkaError | None = None
        self._patience = _CONNECT_STEP
        self._has_controller = False
        try:
            super().__init__(settings)
        except BaseException:
            self.close()
            raise

    def consumer(self, topics: Sequence[str], listener: Listener, name: str) -> LibrdkafkaConsumer:
        with self._trying("start a consumer"):
            config = self._common | {"client.id": name}
            return LibrdkafkaConsumer(self._settings, config, topics, listener)

    def expel(self, member_ids: Sequence[str]) -> None:
        # librdkafka has no such request.
        from quesift.transport.kafka_python.cluster import KafkaPythonCluster

        with closing(KafkaPythonCluster(self._settings)) as other:
            other.expel(member_ids)

    def producer(
        self, transactional_id: str | None = None, max_batch_bytes: int = MAX_RECORD_BYTES
    ) -> LibrdkafkaProducer:
        with self._trying("start a producer"):
            return LibrdkafkaProducer(
                self._settings, self._common, transactional_id, max_batch_bytes
            )

    def close(self) -> None:
        self._admin = None

    def _connect(self) -> None:
        if self._admin is None:
            config: dict[str, Any] = self._common | {"error_cb": self._on_error}
            self._admin = AdminClient(config)
        # A short wait gives a refused login its answer at once. A slow link gets longer ones.
        self._patience *= 2
        try:
            self._admin.cluster_id(min(self._patience, self._settings.timeout / 2))
        except KafkaException:
            # A request only times out. Why the connection failed is told to the callback.
            self._admin.poll(0)
            if self._cause is None:
                raise
            raise KafkaException(self._cause) from None

    def _on_error(self, error: KafkaError) -> None:
        is_telling = self._cause is not None and describe(self._cause).kind is not Kind.PASSING
        if not is_telling and error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error

    def _describe(self, topic: str) -> Description:
        # The library asks only a controller for a topic's id, and the embedded broker has none.
        if not self._has_controller:
            metadata = topic_metadata(self._admin, topic, self._settings.timeout)
            partitions, known_as = metadata.topics[topic].partitions.values(), 0
            self._has_controller = metadata.controller_id in metadata.brokers
        if self._has_controller:
            found = self._ask(self._admin.describe_topics, TopicCollection([topic]))
            partitions = found.partitions
            known_as = int.from_bytes(b64decode(f"{found.topic_id}=="))
        return description([len(partition.replicas) for partition in partitions], known_as)

    def _create(self, topic: NewTopic, dry_run: bool) -> None:
        theirs = cimpl.NewTopic(
            topic.name, topic.partitions, topic.replicas or -1, config=dict(topic.config)
        )
        self._ask(self._admin.create_topics, [theirs], validate_only=dry_run)

    def _config(self, topic: str) -> dict[str, str]:
        # Unless a broker is named, the library waits for a controller; the embedded one has none.
        broker = self._admin.list_topics(topic, self._settings.timeout).orig_broker_id
        resource = ConfigResource(ResourceType.TOPIC, topic)
        try:
            entries = self._ask(self._admin.describe_configs, [resource], broker=broker)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._UNSUPPORTED_FEATURE:
                return {}
            raise
        return {name: entry.value for name, entry in entries.items() if entry.value is not None}

    def _bounds(self, partition: Partition) -> Bounds:
        # The library would go on asking the leader that it knew, for minutes after an election.
        self._admin.list_topics(partition.topic, self._settings.timeout)
        start, end = (
            self._ask(
                self._admin.list_offsets,
                {TopicPartition(*partition): which},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
            ).offset
            for which in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        return Bounds(start, end)

    def _committed(self, group: str, partitions: Sequence[Partition]) -> dict[Partition, Commit]:
        asked = ConsumerGroupTopicPartitions(group, [TopicPartition(*each) for each in partitions])
        return commits(self._ask(self._admin.list_consumer_group_offsets, [asked]).topic_partitions)

    def _members(self, group: str) -> dict[str, str]:
        members = self._ask(self._admin.describe_consumer_groups, [group]).members
        return {member.member_id: member.client_id for member in members}

    def _ask(self, method: Any, request: object, **options: object) -> Any:
        self._admin.poll(0)  # Log lines pile up until they are polled for.
        (future,) = method(request, request_timeout=self._settings.timeout, **options).values()
        return future.result()

    def _reader(self, partition: Partition, start: int, wait_ms: int) -> LibrdkafkaReader:
        reader = LibrdkafkaReader(
            self._common
            | {
                # The library insists on a group, though it neither joins it nor commits to it.
                "group.id": self._settings.group_id or CLIENT_ID,
                "isolation.level": "read_uncommitted",
                "enable.partition.eof": True,
                "fetch.wait.max.ms": wait_ms,
            }
        )
        reader.client.assign([TopicPartition(*partition, start)])
        return reader
