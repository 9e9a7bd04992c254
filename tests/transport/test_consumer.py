import random
import time
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from kafka import KafkaProducer

from quesift.transport.interface import Aborted, Commit, Partition, Rebalancing, Unavailable
from quesift.transport.tuning import POLL_BYTES, POLL_RECORDS
from tests.support.kafka import CLIENTS, PATIENCE, unique
from tests.support.replica import eventually
from tests.support.transport import numbered


def test_records_arrive_whole(kafka, session):
    topic, headers = kafka.topic(), [("trace", b"7"), ("trace", b""), ("none", None)]
    kafka.produce(topic, [b"a", None, b""], [b"k", b"", None], timestamp=1234, headers=headers)
    kafka.produce(topic, [b"bare"], timestamp=99)
    member = session.member(topic)
    member.take(4)
    assert [
        (b.offsets[i], b.timestamps[i], b.keys[i], b.values[i], list(b.headers(i)))
        for b in member.batches
        for i in range(len(b))
    ] == [
        (0, 1234, b"k", b"a", headers),
        (1, 1234, b"", None, headers),
        (2, 1234, None, b"", headers),
        (3, 99, None, b"bare", []),
    ]
    assert member.consumer.connected


def test_a_header_name_that_is_not_utf8_does_not_stop_the_stream(kafka, session):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    topic = kafka.topic()
    with closing(KafkaProducer(bootstrap_servers=kafka.servers)) as producer:
        for value in numbered(300):
            name = "café" if int(value) % 2 else "trace"
            producer.send(topic, value, headers=[(Latin1(name), b"7")])
    member = session.member(topic)
    assert member.take(300) == numbered(300)
    for _ in range(2):
        headers = [list(b.headers(i)) for b in member.batches for i in range(len(b))]
        assert headers[::2] == [[("trace", b"7")]] * 150
        assert headers[1::2] in ([[]] * 150, [[("caf\N{REPLACEMENT CHARACTER}", b"7")]] * 150)


def test_a_new_member_is_assigned_its_partitions_without_a_warning(kafka, session, caplog):
    session.member(kafka.topic()).joined()
    assert "No partition metadata" not in caplog.text


@pytest.mark.parametrize("client", ["kafka-python"])
def test_a_late_answer_is_not_taken_for_the_present_commit(kafka, session, monkeypatch):
    partition = Partition(kafka.topic(), 0)
    consumer = session.member(partition.topic).joined().consumer
    consumer.commit({partition: Commit(1)})
    coordinator, answered = consumer._member._client._coordinator, []
    ask = coordinator._send_offset_fetch_request

    async def slowly(partitions):
        answer = await ask(partitions)
        await coordinator._net.sleep(0.3)
        answered.append(answer)
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(coordinator, "_send_offset_fetch_request", slowly)
        patch.setattr(consumer._member, "_timeout_ms", 100)
        with pytest.raises(Unavailable):
            consumer.committed([partition])
    eventually(lambda: answered, "the late answer")
    consumer.commit({partition: Commit(2)})
    assert consumer.committed([partition]) == {partition: Commit(2)}


@pytest.mark.parametrize("client", ["kafka-python"])
def test_no_socket_is_closed_under_the_thread_that_reads_it(kafka, session, monkeypatch):
    consumer = session.member(kafka.topic()).joined().consumer
    connections, reading = consumer._reader.network._manager, []
    thread, close = connections.loop._io_thread, connections.close

    def noting(node_id=None):
        reading.append(thread.is_alive())
        close(node_id)

    monkeypatch.setattr(connections, "close", noting)
    consumer.close()
    assert reading[-1] is False


def test_each_batch_is_of_one_partition_of_one_topic(kafka, session):
    topics = [kafka.topic(2), kafka.topic(2)]
    for topic in topics:
        for number in range(2):
            kafka.produce(topic, [f"{topic}[{number}]".encode()] * 50, partition=number)
    member = session.member(*topics)
    assert len(member.take(200)) == 200
    for batch in member.batches:
        assert set(batch.values) == {str(Partition(batch.topic, batch.partition)).encode()}


def test_every_codec_is_read(kafka, session):
    topic, codecs = kafka.topic(), ["none", "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        kafka.produce(topic, [codec.encode() * 200] * 5, config={"compression.type": codec})
    assert session.member(topic).take(25) == [c.encode() * 200 for c in codecs for _ in range(5)]


def test_a_partition_is_silent_until_sought_and_while_paused(kafka, session):
    topic = kafka.topic()
    partition = Partition(topic, 0)
    kafka.produce(topic, numbered(2000))
    member = session.member(topic, resume=False).joined().linger()
    assert member.values == []
    member.consumer.seek(partition, 7)
    first = member.take(1)
    assert first == numbered(len(first), 7)
    member.consumer.pause(partition)
    assert member.linger().values == first
    member.batches.clear()
    member.consumer.seek(partition, 3)
    assert member.take(1997) == numbered(1997, 3)


def test_a_seek_holds_however_soon_it_follows_the_assignment(kafka, session):
    topic, count = kafka.topic(12), 12
    for number in range(count):
        kafka.produce(topic, numbered(3), partition=number)
    member = session.member(topic, resume=False).joined()
    for number in range(count):
        member.consumer.seek(Partition(topic, number), 1)
        member.linger(0.06)
    assert sorted(member.take(2 * count)) == sorted(numbered(2, 1) * count)
    assert len(member.events) == 1


def test_only_what_is_asked_is_committed_and_with_its_metadata(kafka, session, open_session):
    topic = kafka.topic(2)
    first, second = Partition(topic, 0), Partition(topic, 1)
    kafka.produce(topic, numbered(5))
    kafka.produce(topic, numbered(5), partition=1)
    member, commit = session.member(topic), Commit(3, "m" * 4000)
    member.take(10)
    member.consumer.commit({first: commit})
    with pytest.raises(Rebalancing):
        member.consumer.commit({Partition(topic, 2): commit})
    member.consumer.close()
    assert [name for name, *_ in member.events] == ["assigned"]
    for reader in CLIENTS:
        later = open_session(kafka.servers, client=reader, group_id=session.settings.group_id)
        assert later.member(topic).consumer.committed([first, second]) == {first: commit}


def test_aborted_records_are_left_out_and_markers_are_no_lag(kafka, session):
    topic = kafka.topic()
    producer = kafka.producer({"transactional.id": unique()})
    producer.init_transactions(PATIENCE)
    for value in [b"kept", b"aborted", b"kept too", b"aborted"]:
        producer.begin_transaction()
        producer.produce(topic, value, partition=0)
        producer.flush()
        (producer.abort_transaction if value == b"aborted" else producer.commit_transaction)()
    member = session.member(topic)
    member.until(lambda: member.consumer.lag() == {Partition(topic, 0): 0})
    assert member.values == [b"kept", b"kept too"]
    assert [name for name, *_ in member.events] == ["assigned"]


@pytest.mark.parametrize("wanted", [2, 500])
def test_an_offset_out_of_range_resumes_at_the_earliest(kafka, session, wanted):
    topic = kafka.topic()
    partition = Partition(topic, 0)
    kafka.produce(topic, numbered(10))
    for deleted in kafka.admin.delete_records([TopicPartition(topic, 0, 6)]).values():
        deleted.result(PATIENCE)
    member = session.member(topic, resume=False).joined()
    member.consumer.seek(partition, wanted)
    assert member.take(4) == numbered(4, 6)
    assert member.events[1:] == [("out_of_range", partition, wanted, 6)]


def test_a_poll_gives_no_more_than_it_is_asked_for(kafka, session):
    topic = kafka.topic()
    kafka.produce(topic, numbered(30_000))
    member = session.member(topic)
    member.take(1)
    batches = []
    eventually(lambda: batches.extend(member.consumer.poll(0.1, 50)) or batches[3:], "batches")
    assert max(map(len, batches)) == 50


def test_a_backlog_comes_in_large_batches_and_counts_as_lag(kafka, session):
    topic = kafka.topic()
    kafka.produce(topic, numbered(30_000))
    member = session.member(topic)
    read = len(member.take(1))
    assert member.consumer.lag() == {Partition(topic, 0): 30_000 - read}
    assert member.take(30_000) == numbered(30_000)
    assert 1000 < max(map(len, member.batches)) <= POLL_RECORDS


def test_large_records_come_a_few_at_a_time_however_well_they_compress(kafka, session):
    topic = kafka.topic()
    kafka.produce(topic, [bytes(200_000)] * 200, config={"compression.type": "zstd"})
    member = session.member(topic)
    member.take(200)
    assert max(map(len, member.batches)) * 200_000 <= POLL_BYTES


def test_a_member_keeps_its_place_while_it_does_not_poll(kafka, open_session):
    topic = kafka.topic()
    member = open_session(kafka.servers, session_timeout=2).member(topic).joined().linger(0.1)
    time.sleep(3)
    member.consumer.commit({Partition(topic, 0): Commit(0)})
    assert [name for name, *_ in member.linger(0.1).events] == ["assigned"]


def test_partitions_added_to_a_topic_are_assigned(kafka, open_session, monkeypatch):
    monkeypatch.setattr("quesift.transport.tuning.METADATA_AGE_MS", 200)
    topic = kafka.topic()
    member = open_session(kafka.servers).member(topic).joined()
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result(PATIENCE)
    member.timeout = 0  # So that the rejoin outlasts the poll that starts it.
    member.until(lambda: len(member.owned) == 3)
    assert [name for name, _ in member.events] == ["assigned", "assigned"]


def test_what_the_listener_raises_comes_out_of_poll(kafka, session):
    member = session.member(kafka.topic())
    member.assigned = lambda partitions: 1 / 0
    with pytest.raises(ZeroDivisionError):
        member.joined()


@pytest.mark.parametrize("newcomer", CLIENTS)
def test_a_rebalance_moves_only_what_it_must_with_no_gap_or_repeat(kafka, open_session, newcomer):
    topic, group, rng = kafka.topic(4), unique(), random.Random(0)
    producer, sent = kafka.producer(), []

    def feeding(condition):
        def step():
            for value in numbered(40, len(sent)):
                producer.produce(topic, value, partition=rng.randrange(4))
                sent.append(value)
            return condition()

        return step

    first = open_session(kafka.servers, group_id=group, session_timeout=3).member(topic)
    first.until(feeding(lambda: first.batches))
    session = open_session(kafka.servers, group_id=group, session_timeout=3, client=newcomer)
    second = session.member(topic)
    first.until(feeding(lambda: second.batches), second)
    moved = sorted(second.owned)
    assert len(moved) == 2
    assert first.events[1:] == [("revoked", moved)]
    second.consumer.commit(second.reached)
    second.consumer.close()
    first.until(feeding(lambda: len(first.owned) == 4))
    assert producer.flush(PATIENCE) == 0
    assert sorted(first.take(len(sent) - len(second.values)) + second.values) == sorted(sent)


@pytest.mark.parametrize("transactional", [False, True])
@pytest.mark.parametrize("noticed", [False, True])
def test_a_member_that_was_dropped_commits_nothing(kafka, open_session, transactional, noticed):
    topic = kafka.topic()
    offsets = {Partition(topic, 0): Commit(5)}
    session = open_session(kafka.servers, session_timeout=2)
    member = session.member(topic).joined().linger(0.1)
    producer = session.producer(unique()) if transactional else None
    session.expel_all()
    if noticed:
        time.sleep(1)  # Long enough for a heartbeat to be refused.
    with pytest.raises((Rebalancing, Aborted)):  # noqa: PT012
        if producer:
            producer.commit(offsets, member.consumer)
        else:
            member.consumer.commit(offsets)
    member.until(lambda: len(member.events) == 3)
    assert [name for name, _ in member.events] == ["assigned", "lost", "assigned"]
    assert member.consumer.committed(list(offsets)) == {}


def test_a_member_dropped_while_it_rejoins_is_told_so(kafka, open_session, client):
    topic, group = kafka.topic(2), unique()
    first, slow, last = (
        open_session(kafka.servers, group_id=group, session_timeout=3) for _ in range(3)
    )
    first, slow = first.member(topic).joined(), slow.member(topic)
    first.until(lambda: slow.owned and first.owned, slow).linger(0.1)
    # The others rejoin, and wait for the slow one, which has stopped polling.
    newcomer = last.member(topic)
    end = time.monotonic() + 1.5
    first.until(lambda: time.monotonic() > end, newcomer)
    if client == "kafka-python":  # Only it rejoins on polls alone.
        first.until(lambda: first.consumer.rebalancing, newcomer)
    first.events.clear()
    had = sorted(first.owned)
    last.expel_all()
    first.until(lambda: first.events, newcomer, slow)
    assert first.events[0] == ("lost", had)


def test_a_slow_input_is_gathered_for_the_fetch_wait(kafka, open_session):
    topic, producer = kafka.topic(), kafka.producer({"linger.ms": 0})
    member = open_session(kafka.servers, fetch_wait="500ms").member(topic).joined()
    began = time.monotonic()
    for value in numbered(30):
        producer.produce(topic, value)
        member.linger(0.04)
    assert member.take(30) == numbered(30)
    assert len(member.batches) <= 4 + (time.monotonic() - began) / 0.5
