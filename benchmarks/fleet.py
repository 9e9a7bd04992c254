"""A live fleet: warm entities report at a steady pace, and all programs read them at once.

Each entity's history is written first, so that its model is warm. Records are JSON objects of 16
named floats. quesift has default settings, checkpoints included, and is then
stopped, started again and inspected. The broker and the feeder share the machine.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from threading import Event, Thread
from typing import NamedTuple

import numpy as np

from benchmarks.kafka_peers import WIDTH
from benchmarks.kafka_rig import Program, Rig, rigged
from benchmarks.kafka_traffic import chunks, json_objects
from benchmarks.markdown import print_table
from benchmarks.timing import cost

PERIODS = {100: 1, 2_000: 1, 10_000: 10}
"""For each size of fleet, the seconds between an entity's records."""
PROGRAMS = {
    "librdkafka": "quesift on librdkafka",
    "bare_loop": "confluent-kafka loop, an Online Isolation Forest each",
    "tuned_loop": "that loop, with quesift's fetch settings",
    "kafka-python": "quesift on kafka-python",
    "kafka_python_alone": "kafka-python, no scoring",
    "kafka_python_tuned": "that client, with quesift's fetch settings",
}
RIVALS = {
    "librdkafka": ["bare_loop", "tuned_loop"],
    "kafka-python": ["kafka_python_alone", "kafka_python_tuned"],
}
HEADING = [
    *("entities", "records a second", "program", "records a CPU-second", "times its rivals"),
    *("median ms", "p99 ms", "peak MB", "state bytes a record", "restart, CPU s", "its peak MB"),
    *("`inspect`, CPU s", "`inspect ONE`, CPU s"),
]


class Feeder:
    """Entities take turns, evenly spread. Each record is stamped with the moment it is due."""

    def __init__(self, rig: Rig, entities: int, history: int, partitions: int) -> None:
        self.topic, self.partitions = rig.scratch(partitions), partitions
        self.rate, self.sent = entities / PERIODS[entities], 0
        self._producer = rig.feeder()
        self._keys = [b"machine-%d" % number for number in range(entities)]
        # A prime number of values, so that no entity sees one twice.
        self._values = list(chain.from_iterable(map(json_objects, chunks(200_003, WIDTH))))
        self._start = time.time() - history * PERIODS[entities]
        self._send_due()

    def due(self, offset: int) -> int:
        return int(1000 * (self._start + offset / self.rate))

    def _send_due(self) -> None:
        keys, values, end = self._keys, self._values, int((time.time() - self._start) * self.rate)
        for n in range(self.sent, end):
            value, key = values[n % len(values)], keys[n % len(keys)]
            self._producer.produce(self.topic, value, key, timestamp=self.due(n))
            while len(self._producer) > 50_000:
                self._producer.poll(0.01)
        self._producer.poll(0)
        self.sent = end

    @contextmanager
    def feeding(self) -> Iterator[None]:
        def feed() -> None:
            while not stop.wait(0.005):
                self._send_due()

        stop, thread = Event(), Thread(target=feed)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self._producer.flush()


class Reading(NamedTuple):
    results: int
    cpu: float
    state_bytes: float


class Contestant:
    def __init__(self, rig: Rig, feeder: Feeder, name: str, kafka: dict[str, str]) -> None:
        self._rig, self._feeder, self.is_quesift = rig, feeder, name in RIVALS
        self._sink = sink = rig.scratch(
            feeder.partitions, {"message.timestamp.type": "LogAppendTime"}
        )
        if self.is_quesift:
            sections = {"kafka": {"client": name} | kafka, "input": {"entity": "$key"}}
            self.command = rig.quesift(feeder.topic, sink, **sections)
        else:
            self.command = rig.peer(name, feeder.topic, sink)

    def _count(self) -> int:
        return self._rig.count(self._sink, self._feeder.partitions)

    def catch_up(self, program: Program) -> None:
        feeder = self._feeder
        program.wait_until(lambda: self._count() > feeder.sent - feeder.rate, 0.25)

    def settle(self, program: Program) -> None:
        """Until the checkpoint that saves the backlog is over, and a usual one too."""
        if self.is_quesift:
            taken = partial(program.metric, "quesift_checkpoint_duration_seconds_count")
            enough = taken() + 2
            program.wait_until(lambda: taken() >= enough, 0.5)

    def read(self, program: Program) -> Reading:
        written = program.metric("quesift_state_written_bytes_total") if self.is_quesift else 0
        return Reading(self._count(), program.cpu, written)

    def delays(self, first: int, end: int) -> list[str]:
        """The median and p99, from when a record was due to the broker's append of its result."""
        if self._feeder.partitions > 1:
            return ["", ""]  # A result's offset no longer says which record it is for.
        messages = self._rig.between(self._sink, first, end)
        delays = [m.timestamp()[1] - self._feeder.due(m.offset()) for m in messages]
        return [f"{delay:,.0f}" for delay in np.percentile(delays, [50, 99])]

    def inspect(self) -> list[str]:
        """Of all the entities, and of one."""
        command = ["inspect" if word == "run" else word for word in self.command]
        return [f"{cost(command + entity)[0]:.1f}" for entity in ([], ["machine-0"])]

    def restart(self) -> list[str]:
        """From launch to the first new result."""
        before = self._count()
        with self._rig.running(self.command) as program:
            program.wait_until(lambda: self._count() > before, 0.05)
            return [f"{program.cpu:.1f}", f"{program.megabytes():,.0f}"]


def measure(rig: Rig, entities: int, options: argparse.Namespace) -> Iterator[list[str]]:
    feeder = Feeder(rig, entities, options.history, options.partitions)
    kafka = {"fetch_wait": options.fetch_wait} if options.fetch_wait else {}
    field = {name: Contestant(rig, feeder, name, kafka) for name in options.programs}
    with feeder.feeding(), ExitStack() as stack:
        programs = {n: stack.enter_context(rig.running(c.command)) for n, c in field.items()}
        for name, each in field.items():
            each.catch_up(programs[name])
        for name, each in field.items():
            each.settle(programs[name])
        starts = {name: each.read(programs[name]) for name, each in field.items()}
        time.sleep(options.seconds)
        ends = {name: each.read(programs[name]) for name, each in field.items()}
        spent = {name: Reading(*np.subtract(ends[name], starts[name])) for name in field}
        rates = {name: each.results / each.cpu for name, each in spent.items()}
        peaks = {name: program.megabytes() for name, program in programs.items()}
        for program in programs.values():
            program.stop()
        for name, each in field.items():
            rivals = [rates[rival] for rival in RIVALS.get(name, ()) if rival in rates]
            state = f"{spent[name].state_bytes / spent[name].results:,.0f}"
            yield [
                *(f"{entities:,}", f"{feeder.rate:,.0f}", PROGRAMS[name]),
                f"{round(rates[name], -2):,.0f}",
                ", ".join(f"{rates[name] / rival:.2f}" for rival in rivals),
                *each.delays(starts[name].results, ends[name].results),
                f"{peaks[name]:,.0f}",
                *([state, *each.restart(), *each.inspect()] if each.is_quesift else [""] * 5),
            ]
    rig.clear()


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, nargs="+", choices=PERIODS, default=PERIODS)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--history", type=int, default=1000, help="records of each entity")
    parser.add_argument("--partitions", type=int, default=1, help="of the input and the output")
    parser.add_argument("--fetch-wait", help="kafka.fetch_wait, if not the default")
    parser.add_argument("--seconds", type=float, default=30, help="of live traffic to time")
    parser.add_argument("--servers", help="a broker to use; default: start deploy/local-kafka's")
    options = parser.parse_args(argv)
    with rigged(options.servers) as rig:
        fleets = (measure(rig, entities, options) for entities in options.entities)
        print_table(HEADING, chain.from_iterable(fleets))


if __name__ == "__main__":
    main(sys.argv[1:])
