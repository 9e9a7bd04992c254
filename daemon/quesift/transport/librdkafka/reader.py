"""Fetching with librdkafka, a column at a time, so that no Python code runs for each record."""

from collections import defaultdict
from itertools import groupby
from operator import call, itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from quesift.records.batch import Batch, Headers
from quesift.transport import tuning
from quesift.transport.failures import Kind
from quesift.transport.interface import Partition
from quesift.transport.librdkafka.library import describe, log

_FETCHING = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",
    "check.crcs": True,
    "fetch.max.bytes": tuning.FETCH_BYTES,
    "fetch.error.backoff.ms": 100,
    "queued.min.messages": 2 * tuning.POLL_RECORDS,
    "queued.max.messages.kbytes": 2 * tuning.POLL_BYTES // 1000,
    # Once the queue is full, the default is to fetch nothing for a whole second.
    "fetch.queue.backoff.ms": 10,
}
_SELF_HEALING = (Kind.PASSING, Kind.LOGIN, Kind.REBALANCING, Kind.NO_TOPIC)


class LibrdkafkaReader:
    def __init__(self, config: dict[str, Any]) -> None:
        self.client = Consumer(_FETCHING | config)
        self._ends: dict[Partition, int] = {}

    def fetch(self, limit: int, timeout: float) -> list[Batch]:
        # consume() waits for all that it is asked for, so only the first record is waited for.
        messages = self.client.consume(limit, 0)
        if not messages and (messages := self.client.consume(1, timeout)) and limit > 1:
            messages += self.client.consume(limit - 1, 0)
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_record(message)]
        runs: defaultdict[tuple[Any, Any], list[Message]] = defaultdict(list)
        for number, same_number in groupby(messages, Message.partition):
            for topic, run in groupby(same_number, Message.topic):
                runs[topic, number] += run
        return [_batch(topic, number, run) for (topic, number), run in runs.items()]

    def position(self, partition: Partition) -> int | None:
        offset = self.client.position([TopicPartition(*partition)])[0].offset
        offset = max(offset, self._ends.get(partition, -1))
        return offset if offset >= 0 else None

    def close(self) -> None:
        self.client.close()

    def _is_record(self, message: Any) -> bool:
        error = message.error()
        if error is None:
            return True
        if error.code() == KafkaError._PARTITION_EOF:
            self._ends[Partition(message.topic(), message.partition())] = message.offset()
        elif describe(error).kind in _SELF_HEALING:
            log.warning("%s", error.str())
        else:
            raise KafkaException(error)
        return False


def _batch(topic: str, number: int, messages: list[Any]) -> Batch:
    offsets: Any = range(messages[0].offset(), messages[-1].offset() + 1)
    if len(offsets) != len(messages):
        offsets = list(map(Message.offset, messages))
    return Batch(
        topic,
        number,
        offsets,
        list(map(itemgetter(1), map(Message.timestamp, messages))),
        list(map(Message.key, messages)),
        list(map(Message.value, messages)),
        lambda index: _headers(messages[index]),
    )


def _headers(message: Any) -> Headers:
    try:
        # Given a name that is not UTF-8, the binding returns with its exception still set. A plain
        # call may not notice, and the error would then surface in some later line.
        return call(message.headers) or ()
    except (SystemError, UnicodeDecodeError):
        # It also keeps the half-built list, and would give that next time.
        message.set_headers([])
        return ()
