import os
from unittest.mock import MagicMock

import pytest
from kafka.errors import KafkaTimeoutError
from kafka.partitioner import murmur2

from quesift.transport.interface import (
    MAX_RECORD_BYTES,
    Aborted,
    Commit,
    Partition,
    Refused,
    TransportError,
    Unavailable,
)
from tests.support.kafka import PATIENCE, unique
from tests.support.transport import numbered


def values(kafka, topic, at_least=0):
    return [message.value() for message in kafka.read(topic, at_least)]


def test_records_are_delivered_whole_and_in_order(kafka, session):
    topic, producer = kafka.topic(2), session.producer()
    headers = [("why", b"bad"), ("why", b"")]
    largest = os.urandom(MAX_RECORD_BYTES)
    producer.send(topic, [b"k", b"gone"], [b"v", None], [headers, ()], partition=1)
    producer.send(topic, [None] * 5001, [largest, *numbered(5000)], partition=1)
    producer.send(topic, [], [])
    assert producer.flush(PATIENCE)
    first, second, *rest = kafka.read(topic)
    assert (first.partition(), first.key(), first.value(), first.headers()) == (
        1,
        b"k",
        b"v",
        headers,
    )
    assert (second.key(), second.value()) == (b"gone", None)
    assert [message.value() for message in rest] == [largest, *numbered(5000)]


def test_a_null_header_and_an_empty_record_do_not_stop_the_producer(kafka, session):
    topic, producer = kafka.topic(), session.producer()
    producer.send(topic, [None], [None], [[("null", None)]])
    assert producer.flush(PATIENCE)
    (message,) = kafka.read(topic)
    assert [(name, value or None) for name, value in message.headers()] == [("null", None)]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_written(kafka, open_session, codec):
    topic = kafka.topic(config={"max.message.bytes": "30000"})
    session, value = open_session(kafka.servers, compression=codec), bytes(100_000)
    if codec == "none":
        with pytest.raises(Refused, match=rf"{topic}.*max\.message\.bytes"):
            session.publish(topic, [value])
    else:
        session.publish(topic, [value])
        assert values(kafka, topic) == [value]


def test_keys_are_placed_as_java_places_them_and_the_keyless_stay_together(kafka, session):
    topic, producer = kafka.topic(5), session.producer()
    keys = [b"", b"\xff\xfe\x80", None, None, *numbered(200)]
    producer.send(topic, keys, numbered(len(keys)), spread=8)
    assert producer.flush(PATIENCE)
    assert {message.key(): message.partition() for message in kafka.read(topic)} == {
        key: 3 if key is None else (murmur2(key) & 0x7FFFFFFF) % 5 for key in keys
    }


def test_batches_fit_a_topic_with_a_low_limit(kafka, session):
    topic = kafka.topic(config={"max.message.bytes": "10000"})
    producer, noise = session.producer(max_batch_bytes=9000), [os.urandom(100) for _ in range(999)]
    producer.send(topic, [None] * len(noise), noise)
    assert producer.flush(PATIENCE)
    assert values(kafka, topic) == noise


@pytest.mark.parametrize("transactional", [False, True])
def test_one_refused_record_fails_every_later_call(kafka, session, transactional):
    good, compacted = kafka.topic(), kafka.topic(config={"cleanup.policy": "compact"})
    producer = session.producer(unique() if transactional else None)

    def publish():
        producer.send(compacted, [None], [b"has no key"])
        producer.send(good, [None] * 100, numbered(100))
        producer.flush(PATIENCE)

    for call in [publish, lambda: producer.flush(0), lambda: producer.send(good, [None], [b""])]:
        with pytest.raises(Refused, match=f"{compacted}.*key"):
            call()


def test_sending_to_a_missing_topic_names_it_and_does_not_create_it(kafka, open_session):
    topic = unique()
    with pytest.raises(TransportError, match=topic):
        open_session(kafka.servers, timeout=1).publish(topic, [b"v"])
    assert kafka.partitions(topic) == 0


@pytest.fixture
def pipeline(kafka, session):
    """An input partition, the consumer that owns it, and an output topic."""
    source = kafka.topic()
    return Partition(source, 0), session.member(source).joined().consumer, kafka.topic()


def test_records_and_offsets_commit_together_or_not_at_all(kafka, session, pipeline):
    (source, consumer, output), producer = pipeline, session.producer(unique())
    for offset in (1, 2):
        producer.send(output, [None], numbered(1, offset))
        assert producer.flush(PATIENCE)
        assert values(kafka, output, offset - 1) == numbered(offset - 1, 1)
        producer.commit({source: Commit(offset, "note")}, consumer)
    producer.commit({source: Commit(3, "no records")}, consumer)
    producer.send(output, [None], [b"abandoned"])
    assert producer.flush(PATIENCE)
    producer.close()
    session.publish(output, [b"after"])
    assert values(kafka, output, 3) == [b"1", b"2", b"after"]
    assert consumer.committed([source]) == {source: Commit(3, "no records")}


@pytest.mark.parametrize("sends_again", [False, True])
def test_a_fenced_producer_commits_nothing(kafka, session, pipeline, sends_again):
    (source, consumer, output), name = pipeline, unique()
    zombie = session.producer(name)
    zombie.send(output, [None], [b"zombie"])
    assert zombie.flush(PATIENCE)
    session.producer(name)

    def finish():
        if sends_again:
            zombie.send(output, [None], [b"zombie"])
            zombie.flush(PATIENCE)
        zombie.commit({source: Commit(1)}, consumer)

    with pytest.raises(Aborted):
        finish()
    assert values(kafka, output) == []
    assert consumer.committed([source]) == {}


@pytest.mark.parametrize("client", ["kafka-python"])
def test_a_send_that_times_out_is_not_refused_for_good(kafka, session, monkeypatch):
    monkeypatch.setattr("kafka.KafkaProducer.send", MagicMock(side_effect=KafkaTimeoutError))
    with pytest.raises(Aborted):
        session.publish(kafka.topic(), [b"v"])


@pytest.mark.parametrize("client", ["librdkafka"])
def test_a_fatal_error_that_the_binding_loses_still_aborts(session, monkeypatch):
    producer = session.producer(unique())
    library = MagicMock(**{"flush.side_effect": SystemError("returned NULL")})
    monkeypatch.setattr(producer, "_client", library)
    with pytest.raises(Aborted):
        producer.flush(1)


def test_a_transaction_that_timed_out_is_aborted(kafka, open_session, pipeline):
    source, consumer, output = pipeline
    session = open_session(kafka.servers, transaction_timeout=2)
    producer = session.producer(unique())
    producer.send(output, [None], [b"slow"])
    assert producer.flush(PATIENCE)
    session.publish(output, [b"after"])
    assert values(kafka, output, 1) == [b"after"]
    with pytest.raises(Aborted, match=r"longer than kafka\.transaction_timeout"):
        producer.commit({source: Commit(1)}, consumer)
    assert consumer.committed([source]) == {}


@pytest.mark.parametrize("client", ["kafka-python"])
def test_transactions_that_cannot_start_name_the_likely_cause(session, monkeypatch):
    silence = MagicMock(side_effect=KafkaTimeoutError)
    monkeypatch.setattr("kafka.KafkaProducer.init_transactions", silence)
    with pytest.raises(Unavailable, match=r"transaction\.state\.log\.replication\.factor"):
        session.producer(unique())
