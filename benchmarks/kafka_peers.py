"""What quesift is measured against, Kafka to Kafka: PEER SERVERS INPUT OUTPUT, until killed.

Each is written as a user who wants speed would write it, delivers at least once, compresses as
quesift does, and saves no state. Imports are local, as Quix Streams has an environment of its own.
"""

import sys
import tempfile
from collections import defaultdict
from functools import partial

WIDTH = 16
NAMES = [f"sensor_{index:02}" for index in range(WIDTH)]
# By default librdkafka fetches nothing for a second once its queue is full.
FETCHING = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
PRODUCING = {"compression.type": "lz4", "enable.idempotence": True}
GATHER_BYTES, GATHER_MS = 128 << 10, 75
"""By default, quesift has the broker hold input back until it has so much, or for so long."""


def bare_loop(servers: str, source: str, sink: str, gather: bool = False) -> None:
    """One forest for each key."""
    import msgspec
    from confluent_kafka import Consumer, Producer
    from rcf3 import OnlineIForest

    forests: defaultdict = defaultdict(lambda: OnlineIForest(WIDTH, seed=0))
    decode = msgspec.json.Decoder(msgspec.defstruct("Row", [(n, float) for n in NAMES])).decode
    encode, as_row = msgspec.json.encode, msgspec.structs.astuple
    waits = {"fetch.min.bytes": GATHER_BYTES, "fetch.wait.max.ms": GATHER_MS} if gather else {}
    consumer = Consumer({"bootstrap.servers": servers, "group.id": sink, **FETCHING, **waits})
    producer = Producer({"bootstrap.servers": servers, **PRODUCING})
    consumer.subscribe([source])
    while True:
        if gather:
            messages = consumer.consume(1, 0.1) + consumer.consume(1000, 0)
        else:
            messages = consumer.consume(1000, 0.1)
        for message in messages:
            key = message.key()
            score = forests[key].update_and_score(as_row(decode(message.value())))
            result = {"offset": message.offset(), "score": score, "anomaly": score > 0.7}
            producer.produce(sink, encode(result), key)
        producer.poll(0)


def quix_streams(servers: str, source: str, sink: str) -> None:
    """One forest for each key."""
    from krcf import RandomCutForest
    from quixstreams import Application

    options = {"dimensions": WIDTH, "shingle_size": 1, "num_trees": 50, "sample_size": 256}
    forests: defaultdict = defaultdict(lambda: RandomCutForest({**options, "random_seed": 0}))

    def score(value: dict, key: bytes, timestamp: int, headers: object) -> dict:
        forest, row = forests[key], [value[name] for name in NAMES]
        result = forest.score(row)
        forest.update(row)
        return {"timestamp": timestamp, "score": result, "anomaly": result > 1.5}

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            servers,
            consumer_group=sink,
            auto_offset_reset="earliest",
            consumer_extra_config=FETCHING,
            producer_extra_config=PRODUCING,
            state_dir=folder,
        )
        app.dataframe(app.topic(source)).apply(score, metadata=True).to_topic(app.topic(sink))
        app.run()


def kafka_python_alone(servers: str, source: str, sink: str, gather: bool = False) -> None:
    """No decoding and no scoring: a fixed result for each record, with quesift's batch sizes."""
    from kafka import KafkaConsumer, KafkaProducer, TopicPartition

    common = {"bootstrap_servers": servers, "metrics_enabled": False}
    waits = {"fetch_min_bytes": GATHER_BYTES, "fetch_max_wait_ms": GATHER_MS} if gather else {}
    consumer = KafkaConsumer(group_id=sink, auto_offset_reset="earliest", **common, **waits)
    # Subscribing can leave the bare client waiting for partitions for good.
    consumer.assign([TopicPartition(source, p) for p in consumer.partitions_for_topic(source)])
    producer = KafkaProducer(compression_type="lz4", batch_size=256 << 10, linger_ms=2, **common)
    result = b'{"status":"scored","score":0.5,"anomaly":false}'.ljust(160)
    while True:
        for records in consumer.poll(100, 10_000).values():
            for record in records:
                producer.send(sink, result, record.key, partition=record.partition)


if __name__ == "__main__":
    peers = {peer.__name__: peer for peer in (bare_loop, quix_streams, kafka_python_alone)}
    peers["tuned_loop"] = partial(bare_loop, gather=True)
    peers["kafka_python_tuned"] = partial(kafka_python_alone, gather=True)
    peers[sys.argv[1]](*sys.argv[2:])
