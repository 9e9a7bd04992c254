import numpy as np
import pytest

from quesift.service.entities import TRIALS, Entities

SHORT_TRIAL, MIDDLE_TRIAL, LONG_TRIAL = TRIALS


class Room:
    def __init__(self, cap):
        self.entities, self.evicted = Entities(cap), []

    def send(self, keys):
        """The keys that had a place at some point among these records."""
        seating = self.entities.seat(keys, len(keys))
        self.evicted += [place.entity for _, place in seating.evicted]
        return {place.entity for place, _ in seating.spans}


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def test_rows_are_grouped_by_entity_in_their_own_order():
    seating = Entities(2).seat(list("abcab"), 5)
    groups = {place.entity: seating.order[span].tolist() for place, span in seating.spans}
    assert groups == {"a": [0, 3], "b": [1, 4]}


def test_one_off_keys_push_out_nobody_even_while_the_busy_are_silent():
    room = Room(10)
    room.send(names("busy", 10) * 20)
    assert room.send(names("once", 50_000)) == set()
    assert room.send(names("twice", 2000) * 2) == set()
    assert room.evicted == []


def test_a_new_busy_entity_takes_the_place_of_a_one_off_not_of_a_resting_regular():
    room = Room(10)
    room.send(["old"] * 100 + names("once", 1000))
    assert room.send(["new"] * (SHORT_TRIAL - 1)) == set()
    assert room.send(["new"]) == {"new"}
    assert room.evicted == ["once0"]


def test_short_lived_entities_go_before_a_resting_regular():
    room = Room(10)
    room.send(["old"] * 500 + np.repeat(names("session", 1000), 30).tolist())
    assert room.evicted == []
    assert room.send(["new"] * MIDDLE_TRIAL) == {"new"}
    assert room.evicted == ["session0"]


@pytest.mark.parametrize("one_offs_between", [1, 15, 16])
def test_a_new_busy_entity_gets_in_amid_endless_one_offs(one_offs_between):
    room = Room(10)
    room.send(names("early", 10_000))
    keys = names("once", 300 * (one_offs_between + 1))
    keys[:: one_offs_between + 1] = ["new"] * 300
    assert room.send(keys) == {"new"}
    assert len(room.entities.state()["trials"]) <= 4096


def test_a_dead_regular_makes_room_and_a_live_one_does_not():
    room = Room(2)
    room.send(["dead", "live"] * 1000)
    assert room.send(["new", "live"] * (LONG_TRIAL - 1)) == {"live"}
    assert room.send(["new", "live"]) == {"new", "live"}
    assert room.send(["third", "new", "live"] * 1000) == {"new", "live"}
    assert room.evicted == ["dead"]


def test_dead_regulars_make_room_for_more_newcomers_than_can_stand_trial_at_once():
    room = Room(3)
    room.send(names("dead", 3) * 100)
    crowd = names("crowd", 4200)
    for _ in range(LONG_TRIAL + 10):
        room.send(crowd)
    assert sorted(room.evicted) == names("dead", 3)


@pytest.mark.parametrize("burst", [1, 10, 100])
def test_twice_as_many_equally_busy_entities_as_places_do_not_thrash(burst):
    room, rng = Room(50), np.random.default_rng(0)
    for _ in range(1000 // burst):
        room.send(np.repeat(rng.permutation(names("e", 100)), burst).tolist())
    assert len(room.evicted) <= 5


def test_a_lower_cap_drops_strangers_and_then_the_longest_silent():
    before = Entities(4)
    keys = ["a"] * 20 + ["b"] * 20 + ["c"] * 20 + ["stranger"]
    places = [place for place, _ in before.seat(keys, len(keys)).spans]
    dropped = Entities(2).restore(before.state(), places)
    assert [place.entity for place in dropped] == ["stranger", "a"]
