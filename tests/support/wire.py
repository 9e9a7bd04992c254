"""What the daemon's tests ask of the plain client: long topics, and commits with their metadata."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.support.kafka import PATIENCE, Kafka
from tests.support.replica import eventually


class Wire(Kafka):
    def __init__(self, servers):
        super().__init__(servers)
        self._config["reconnect.backoff.max.ms"] = 500
        self._producer = self.producer({"message.max.bytes": 20_000_000})

    def send(self, topic, records, partition=0):
        """Through one idempotent producer, which outlasts a restart of the broker."""
        errors = []
        for key, value, headers in records:
            self._producer.produce(
                topic, value, key, partition, lambda e, _: errors.append(e), headers=headers
            )
        assert self._producer.flush(2 * PATIENCE) == 0
        assert not any(errors)

    def scan(self, topic, isolation="read_committed"):
        """Yields the topic's messages without holding them all."""
        with self._outsider("witness", isolation) as consumer:
            unread = set(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            while unread:
                for message in consumer.consume(10_000, 0.02):
                    if message.error() is None:
                        yield message
                    elif message.error().name() == "_PARTITION_EOF":
                        unread.discard(message.partition())

    def commits(self, group, topic, partitions=1):
        """A TopicPartition for each, whose offset is negative if there is no commit."""
        with self._outsider(group, "read_uncommitted") as consumer:
            asked = [TopicPartition(topic, number) for number in range(partitions)]
            return consumer.committed(asked, PATIENCE)

    def commit(self, group, topic, offset, metadata=""):
        """Set partition 0's offset from outside the group, as an operator's tool does."""
        with self._outsider(group, "read_uncommitted") as consumer:
            consumer.commit(
                offsets=[TopicPartition(topic, 0, offset, metadata)], asynchronous=False
            )

    def _outsider(self, group, isolation):
        options = {"group.id": group, "isolation.level": isolation, "enable.auto.commit": False}
        options |= {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        return Consumer(self._config | options | {"fetch.queue.backoff.ms": 10})

    def delete_before(self, topic, offset):
        for done in self.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
            done.result(PATIENCE)

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(PATIENCE)
        eventually(
            lambda: len(self._producer.list_topics(topic).topics[topic].partitions) == partitions,
            f"{topic} to grow",
        )
