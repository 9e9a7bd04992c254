"""An outage as the clients show it: noticed late, and followed by a new assignment."""

from types import SimpleNamespace

import pytest

from quesift.service.vigil import Vigil
from quesift.transport.interface import Partition, Unavailable
from tests.support.outcomes import Clock
from tests.support.scoring import START, Stream, make_settings, readings

HERE = Partition("in", 2)


class Rig:
    def __init__(self, monkeypatch, stream, age=1000):
        self.clock, self.events, self.answering = Clock(), [], True
        wall = SimpleNamespace(monotonic=self.clock, time=lambda: START / 1000 + age)
        monkeypatch.setattr("quesift.service.vigil.time", wall)
        self.stream = stream
        self.owned, self.consumer = {}, SimpleNamespace(connected=True, lag=lambda: {HERE: 0})
        self.vigil = Vigil(
            self.owned, self, self.consumer, lambda o: self.events.extend(o.incidents)
        )
        self.take_up()

    def take_up(self):
        self.stream.restart()
        self.owned[HERE] = SimpleNamespace(scorer=self.stream.scorer, offset=500, due=())

    def bounds(self, partition):
        if not self.answering:
            raise Unavailable

    def turn_for(self, seconds):
        for _ in range(seconds):
            self.clock.now += 1
            self.vigil.listen()
            self.vigil.tick()


@pytest.fixture
def rig(monkeypatch):
    stream = Stream(make_settings())
    stream.send(readings(500))
    return Rig(monkeypatch, stream)


def test_a_quiet_partition_is_silent_once_no_record_is_waiting(rig):
    rig.consumer.lag = lambda: {HERE: 1}
    rig.turn_for(100)
    assert rig.events == []
    rig.consumer.lag = lambda: {HERE: 0}
    rig.turn_for(1)
    assert [event.kind for event in rig.events] == ["silence"]


def test_a_broker_that_does_not_answer_excuses_the_quiet(rig):
    rig.answering = False
    rig.turn_for(600)
    assert rig.events == []
    rig.answering = True
    rig.turn_for(65)
    assert len(rig.events) == 1


@pytest.mark.parametrize("regrouped", [False, True])
def test_an_outage_that_is_noticed_late_is_excused_whole(rig, regrouped):
    rig.turn_for(55)
    rig.consumer.connected = False
    rig.turn_for(8)
    rig.consumer.connected = True
    rig.turn_for(20)
    if regrouped:
        rig.take_up()
        rig.turn_for(1)
    records = readings(10, 1)
    rig.stream.results += [None] * 83  # The source lost these, and Kafka dates a record a second.
    rig.stream.send(records)
    assert rig.events + rig.stream.incidents == []


@pytest.mark.parametrize("trouble", ["outage", "stall", "lull"])
def test_the_wall_clock_changes_no_incident_of_old_records(monkeypatch, trouble):
    records = [{"host": "ab"[n % 2 and n < 300], "x": n % 7} for n in range(600)]
    calm, troubled = (Stream(make_settings(input={"entity": "host"})) for _ in range(2))
    calm.send(records)
    troubled.send(records[:320])
    rig = Rig(monkeypatch, troubled, age=7 * 86400)
    rig.turn_for(1)
    rig.consumer.connected = trouble != "outage"
    if trouble == "stall":
        rig.clock.now += 100
    else:
        rig.turn_for(100)
    rig.consumer.connected = True
    rig.turn_for(1)
    rig.take_up()
    rig.turn_for(1)
    troubled.send(records[320:])
    assert [(event["kind"], event["entity"]) for event in calm.incidents] == [("silence", "b")]
    assert rig.events + troubled.incidents == calm.incidents
