"""A producer on librdkafka."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import suppress
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from quesift.records.batch import Headers
from quesift.settings.kafka import KafkaSettings
from quesift.transport import tuning
from quesift.transport.background import in_background
from quesift.transport.failures import Failure, Kind
from quesift.transport.interface import Commit, Partition
from quesift.transport.librdkafka.consumer import theirs
from quesift.transport.librdkafka.library import (
    LibrdkafkaClient,
    describe,
    own_error,
    topic_metadata,
)
from quesift.transport.producer import ABORT_SECONDS, BaseProducer


class LibrdkafkaProducer(LibrdkafkaClient, BaseProducer):
    _RECORD_OVERHEAD = 200

    def __init__(
        self,
        settings: KafkaSettings,
        config: dict[str, Any],
        transactional_id: str | None,
        batch_bytes: int,
    ) -> None:
        super().__init__(settings, transactional_id is not None)
        self._refusals: dict[int, tuple[str, KafkaError]] = {}
        config = config | {
            "enable.idempotence": True,
            "compression.type": settings.codec,
            "linger.ms": tuning.LINGER_MS,
            "batch.size": batch_bytes,
            "message.max.bytes": tuning.REQUEST_BYTES,
            # The caller bounds the queue through `full`, so that produce() never has to refuse.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
            "delivery.report.only.error": True,
            "on_delivery": self._on_refusal,
        }
        if transactional_id is None:
            config["message.timeout.ms"] = 0
        else:
            config["transactional.id"] = transactional_id
            config["transaction.timeout.ms"] = tuning.milliseconds(settings.transaction_timeout)
            config["socket.timeout.ms"] = min(
                config["socket.timeout.ms"], config["transaction.timeout.ms"] - 100
            )
        self._client: Any = Producer(config)
        if transactional_id is not None:
            self._start_transactions(
                transactional_id, lambda: self._client.init_transactions(settings.timeout)
            )

    def close(self) -> None:
        # The library's own close() would wait for every delivery. Its last reference ends it too.
        client, self._client = self._client, None
        if client is not None:
            with suppress(KafkaException, SystemError):
                client.purge(blocking=False)
                client.poll(0)
                if self._in_transaction:
                    client.abort_transaction(ABORT_SECONDS)

    def _on_refusal(self, error: KafkaError, message: Any) -> None:
        self._refusals.setdefault(error.code(), (message.topic(), error))

    def _count(self, topic: str, timeout: float) -> int:
        return len(topic_metadata(self._client, topic, timeout).topics[topic].partitions)

    def _queue(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None,
        partitions: Iterable[int],
    ) -> None:
        produce = self._client.produce
        if headers is None:
            deque(map(produce, repeat(topic), values, keys, partitions), maxlen=0)
            return
        for key, value, pairs, partition in zip(keys, values, headers, partitions, strict=False):
            produce(topic, value, key, partition, headers=list(pairs))

    def _undelivered(self) -> int:
        return self._serve(0)

    def _wait(self, timeout: float) -> bool:
        return self._serve(timeout) == 0

    def _serve(self, timeout: float) -> int:
        try:
            if timeout:
                self._client.flush(timeout)
            else:
                self._client.poll(0)
            if self._refusals:
                # One refusal purges a transaction's other records, and they are reported first.
                self._client.flush(ABORT_SECONDS)
        except (KafkaException, SystemError) as error:
            # The binding can lose a fatal error among its callbacks, and leave a bare SystemError.
            failure = self._failure(error) or Failure(Kind.OTHER, "the producer has failed")
            self._refuse(", ".join(self._counts), failure)
        if self._refusals:
            topic, refusal = self._refusals[max(self._refusals)]  # A broker's code, if any.
            self._refuse(topic, describe(refusal))
        return len(self._client)

    def _begin(self) -> None:
        self._client.begin_transaction()

    def _send_offsets(self, offsets: Mapping[Partition, Commit], membership: object) -> None:
        # After a broker's restart, the library can overlook this timeout and never return.
        send, timeout = self._client.send_offsets_to_transaction, self._settings.timeout
        request = in_background(lambda: send(theirs(offsets), membership, timeout))
        if not wait([request], timeout + 1).done:
            raise self._abort(f"The transaction's offsets got no answer in {timeout:g} s")
        request.result()

    def _commit(self) -> None:
        self._client.commit_transaction(self._settings.timeout)

    def _may_repeat(self, error: Exception) -> bool:
        own = own_error(error)
        return own is not None and own.retriable()
