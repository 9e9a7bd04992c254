"""Times events and each shape of metrics with `input.bucket`, from Kafka to Kafka.

Rates are for each CPU-second, start-up left out. The events are an access log of 10 services, 300
a minute each. The metrics are 9 series for each of 50 hosts, every 20 s. Buckets are of a minute.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from benchmarks.kafka_rig import Rig, rigged
from benchmarks.markdown import print_table
from tests.support.metrics import SHAPES, readings, requests

SERVICES, RATE = 10, 5
HOSTS, SERIES, SCRAPES_A_SPAN = 50, 9, 3
UNTIMED = 0.25
"""The share of the input that covers start-up and warm-up."""


class Case(NamedTuple):
    name: str
    records: list[bytes]
    samples: int
    """Or events."""
    results: int
    input: dict[str, object]


def cases(minutes: int) -> Iterator[Case]:
    services = [f"service-{number}" for number in range(SERVICES)]
    log = list(map(msgspec.json.encode, requests(60 * minutes, RATE, services)))
    reading = {"entity": "service", "timestamp": "ts", "categories": "status"}
    yield Case("events, one by one", log, len(log), len(log), reading)
    yield Case("events", log, len(log), SERVICES * minutes, reading | {"bucket": "1m"})
    given = list(readings(SCRAPES_A_SPAN * minutes, HOSTS))
    samples = SCRAPES_A_SPAN * minutes * HOSTS * SERIES
    for name, (entity, write) in SHAPES.items():
        yield Case(name, write(given), samples, HOSTS * minutes, {"entity": entity, "bucket": "1m"})


def run_rate(case: Case, rig: Rig) -> float:
    chunks = (case.records[start : start + 10_000] for start in range(0, len(case.records), 10_000))
    source, sink = rig.fill(rig.scratch(), chunks), rig.scratch()
    first, last = round(UNTIMED * case.results), round(0.98 * case.results)
    with rig.running(rig.quesift(source, sink, input=case.input)) as program:
        rate = rig.rate([program], sink, first, last, 60)
    rig.clear()
    return rate.cpu * case.samples / case.results


def rows(minutes: int, rig: Rig) -> Iterator[list[str]]:
    one_by_one = None
    for case in cases(minutes):
        rate = run_rate(case, rig)
        one_by_one = one_by_one or rate
        yield [case.name, f"{round(rate, -3):,.0f}", f"{rate / one_by_one:.2f}"]


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=600, help="of records in each case")
    parser.add_argument("--servers", help="a broker to use; default: start deploy/local-kafka's")
    options = parser.parse_args(argv)
    with rigged(options.servers) as rig:
        heading = ["events or samples", "a CPU-second", "times one by one"]
        print_table(heading, rows(options.minutes, rig))


if __name__ == "__main__":
    main(sys.argv[1:])
