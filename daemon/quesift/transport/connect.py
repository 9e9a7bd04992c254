"""Picks the Kafka client. Only the chosen library is imported."""

from quesift.settings.kafka import KafkaSettings
from quesift.transport.interface import Cluster


def connect(settings: KafkaSettings) -> Cluster:
    """Reach the brokers and log in. Raises Unavailable or Denied, naming the cause."""
    if settings.client == "librdkafka":
        from quesift.transport.librdkafka.cluster import LibrdkafkaCluster

        return LibrdkafkaCluster(settings)
    from quesift.transport.kafka_python.cluster import KafkaPythonCluster

    return KafkaPythonCluster(settings)
