from dataclasses import replace

import pytest

from quesift.results.incident import OpenIncident
from quesift.service.alerts.firing import LEAST_SECONDS, STEADY_SECONDS, Firing
from quesift.transport.interface import Partition
from tests.support.outcomes import Clock, make_incident

HERE, HOUR = Partition("features", 0), 3600


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def firing(clock):
    return Firing(12 * HOUR, clock)


def closed(incident):
    return replace(incident, event="close", closed_by="calm")


def stays_open(firing, clock, incident, delays):
    """A second passes for each delay."""
    for delay in delays:
        clock.now += 1
        firing.update({HERE: [OpenIncident(incident, int((clock.now - delay) * 1000))]})


def test_one_that_is_over_within_a_batch_fires_briefly(firing, clock):
    incident = make_incident(time=clock.now)
    firing.observe([incident, closed(incident)])
    firing.update({HERE: []})
    assert (firing.take_resolved(), len(firing.firing())) == ([], 1)
    clock.now += LEAST_SECONDS
    assert (firing.take_resolved(), firing.firing()) == ([closed(incident)], [])


def test_last_weeks_never_fires_even_if_the_backlog_ends_in_it(firing, clock):
    incident = make_incident(time=clock.now - 168 * HOUR)
    firing.observe([incident])
    stays_open(firing, clock, incident, [168 * HOUR] * 100)
    assert (firing.firing(), firing.withheld()) == ([], [incident])
    firing.observe([closed(incident)])
    assert firing.take_resolved() == []


def test_one_in_a_backlog_fires_only_if_it_lasts_into_the_present(firing, clock):
    incident = make_incident(time=clock.now - HOUR)
    firing.observe([incident])
    stays_open(firing, clock, incident, range(HOUR, 100, -10))
    assert firing.firing() == []
    stays_open(firing, clock, incident, [5])
    assert firing.firing() == [incident]


def test_what_never_fired_is_resolved_only_if_it_came_from_an_earlier_owner(firing, clock):
    seen, restored = (make_incident(name, time=clock.now - HOUR) for name in "ab")
    firing.observe([seen])
    firing.update({HERE: [OpenIncident(one, one.opened_timestamp) for one in (seen, restored)]})
    firing.observe([closed(seen), closed(restored)])
    assert firing.take_resolved() == [closed(restored)]


def test_a_source_that_is_always_late_fires_after_a_wait(firing, clock):
    incident = make_incident(time=clock.now - HOUR)
    stays_open(firing, clock, incident, [HOUR] * int(STEADY_SECONDS))
    assert firing.firing() == []
    stays_open(firing, clock, incident, [HOUR])
    assert firing.firing() == [incident]


def test_a_partition_that_is_handed_over_resolves_nothing(firing, clock):
    firing.observe([make_incident(time=clock.now)])
    firing.update({})
    assert (firing.firing(), firing.take_resolved()) == ([], [])
