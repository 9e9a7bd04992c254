"""Kafka through librdkafka, as confluent-kafka wraps it."""
