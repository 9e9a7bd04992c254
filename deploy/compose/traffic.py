"""Sends the demo's traffic to a topic, over and over: `python traffic.py HOST:PORT TOPIC`."""

import argparse
import itertools
import time

from confluent_kafka import Producer

from quesift.cli.traffic import example_traffic

SHOPS = ("north", "south", "east", "west")
RECORDS_A_SECOND = 50
"""For each shop."""
ROUND_SECONDS = 600


def main(servers: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": servers, "partitioner": "murmur2_random"})
    records = ROUND_SECONDS * RECORDS_A_SECOND
    seeds = itertools.count()
    # Each round has its incidents in another shop. The others repeat a calm beginning.
    for troubled in itertools.cycle(SHOPS):
        streams = [
            example_traffic(
                records * (1 if shop == troubled else 10), RECORDS_A_SECOND, next(seeds)
            )
            for shop in SHOPS
        ]
        for chunks in zip(*streams, strict=False):
            for shop, chunk in zip(SHOPS, chunks, strict=True):
                for value in chunk.values:
                    producer.produce(topic, value, shop)
            producer.flush()
            time.sleep(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers")
    parser.add_argument("topic")
    main(**vars(parser.parse_args()))
