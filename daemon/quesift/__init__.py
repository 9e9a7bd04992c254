"""Outlier scores for Kafka streams."""
