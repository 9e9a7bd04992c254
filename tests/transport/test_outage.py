import os
from contextlib import ExitStack

import pytest

from quesift.transport.interface import Commit, Partition, Rebalancing, Unavailable
from quesift.transport.tuning import BACKLOG_BYTES
from tests.support.kafka import CLIENTS, PATIENCE, Kafka, unique
from tests.support.transport import Session, numbered


def through_an_outage(kafka, session):
    """Pauses once for the broker to go, and once for it to return."""
    source, output, transacted, dropped = (kafka.topic() for _ in range(4))
    offsets = {Partition(source, 0): Commit(0, "during the outage")}
    member = session.member(source).joined()
    producer, quitter, transactor = (
        session.producer(),
        session.producer(),
        session.producer(unique()),
    )
    for each, topic in [(producer, output), (quitter, dropped), (transactor, transacted)]:
        each.send(topic, [None], [b"before"])
        assert each.flush(PATIENCE)
    yield

    member.until(lambda: not member.consumer.connected)
    sent = []
    while not producer.full:
        sent += [os.urandom(100_000)]
        producer.send(output, [None], sent[-1:])
    assert BACKLOG_BYTES / 2 < sum(map(len, sent)) < BACKLOG_BYTES + 200_000
    assert not producer.flush(0.1)
    quitter.send(dropped, [None], [b"never"])
    quitter.close()
    with pytest.raises(Unavailable, match=session.settings.bootstrap_servers):
        session.cluster.partitions(source)
    with pytest.raises((Unavailable, Rebalancing)):
        member.consumer.commit(offsets)
    with pytest.raises(Unavailable):
        transactor.commit({}, member.consumer)
    yield

    assert producer.flush(PATIENCE)
    assert not producer.full
    assert [message.value() for message in kafka.read(output)] == [b"before", *sent]
    for _ in range(PATIENCE):
        try:
            transactor.commit({}, member.consumer)
            break
        except Unavailable:
            member.poll()
    assert len(kafka.read(transacted, 1)) == 1
    kafka.produce(source, numbered(3))
    assert member.take(3) == numbered(3)
    member.until(lambda: member.consumer.connected)
    assert session.cluster.partitions(source) == 1
    assert len(kafka.read(dropped)) == 1
    yield


def test_both_clients_wait_out_a_crashed_broker_and_lose_nothing(own_broker):
    """One test, because a restart takes longer than all the rest."""
    kafka, settings = Kafka(own_broker.servers), {"bootstrap_servers": own_broker.servers}
    with ExitStack() as stack:
        sessions = [Session(stack, settings | {"client": c, "timeout": 1}) for c in CLIENTS]
        steps = zip(*[through_an_outage(kafka, session) for session in sessions], strict=True)
        next(steps)
        own_broker.kill()
        try:
            next(steps)
        finally:
            own_broker.start()
        next(steps)
