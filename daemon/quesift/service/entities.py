"""Which entities have a model, under a cap.

While there is room, every entity is given a place. After that a newcomer stands trial: it takes
the place of a resident that stayed silent while the newcomer sent a number of records. A short
trial is enough against a stranger, a resident that has itself sent less than that. Against a
regular it takes a long one. So keys seen once or twice never get in, and entities that are equally
busy do not keep evicting each other before any has warmed up.

Every decision follows from the order of the partition's records alone.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHORT_TRIAL = 8
LONG_TRIAL = 256
_FEWEST_TRIALS = 4096


@dataclass(eq=False, slots=True)
class Place:
    """One stay of an entity. An entity that is evicted and comes back has a new place."""

    entity: str | None
    records: int
    """How many it has sent, counted only as far as SHORT_TRIAL, which makes it a regular."""
    last: int
    """The position of its latest record, counted over all the partition's entities."""


@dataclass(frozen=True, slots=True)
class Seating:
    """Where the records of one batch go."""

    order: NDArray[np.intp]
    """The rows whose entity has a place, grouped by place."""
    spans: list[tuple[Place, slice]]
    """Each place's stretch of `order`."""
    evicted: list[tuple[int, Place]]
    """The row at which each of these lost its place, which is after all its own rows."""


class Entities:
    """The places of one partition."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._position = 0
        # Each of these has the longest silent first.
        self._strangers: OrderedDict[str | None, Place] = OrderedDict()
        self._regulars: OrderedDict[str | None, Place] = OrderedDict()
        self._trials: OrderedDict[str, tuple[int, int]] = OrderedDict()

    def __getitem__(self, entity: str | None) -> Place:
        return self._regulars.get(entity) or self._strangers[entity]

    def seat(self, entities: Sequence[str] | None, count: int) -> Seating:
        """Take the next `count` records. Without entities, they all share one place."""
        if entities is None:
            only = self._regulars.setdefault(None, Place(None, SHORT_TRIAL, 0))
            return Seating(np.arange(count), [(only, slice(0, count))], [])
        rows: dict[Place, list[int]] = defaultdict(list)
        evicted: list[tuple[int, Place]] = []
        regulars, start = self._regulars, self._position
        for row, entity in enumerate(entities):
            place = regulars.get(entity)
            if place is not None:
                regulars.move_to_end(entity)
            elif (place := self._meet(entity, row, evicted)) is None:
                continue
            place.last = start + row
            rows[place].append(row)
        self._position += count
        bounds = pairwise(accumulate(map(len, rows.values()), initial=0))
        spans = list(zip(rows, starmap(slice, bounds), strict=True))
        return Seating(np.fromiter(chain.from_iterable(rows.values()), np.intp), spans, evicted)

    def _meet(self, entity: str, row: int, evicted: list[tuple[int, Place]]) -> Place | None:
        """The place of an entity that is not a regular, if it has or now earns one."""
        if place := self._strangers.pop(entity, None):
            place.records += 1
        elif len(self._strangers) + len(self._regulars) < self._cap:
            self._trials.pop(entity, None)
            place = Place(entity, 1, 0)
        elif loser := self._stand_trial(entity, self._position + row):
            evicted.append((row, loser))
            place = Place(entity, SHORT_TRIAL, 0)
        else:
            return None
        self._file(place)
        return place

    def _file(self, place: Place) -> None:
        (self._regulars if place.records >= SHORT_TRIAL else self._strangers)[place.entity] = place

    def _stand_trial(self, entity: str, position: int) -> Place | None:
        """Count a newcomer's record, and evict a resident if that wins the trial."""
        began, records = self._trials.pop(entity, (position, 0))
        records += 1
        for needed, residents in ((SHORT_TRIAL, self._strangers), (LONG_TRIAL, self._regulars)):
            if records >= needed and residents and next(iter(residents.values())).last < began:
                return residents.popitem(last=False)[1]
        if len(self._trials) >= max(self._cap, _FEWEST_TRIALS):
            # If every newcomer displaced one, then among very many of them no trial would last
            # until a second record. A hash picks one in 16, so no rhythm in the keys can hide one.
            if (position * 0x9E3779B97F4A7C15 >> 60) % 16:
                return None
            self._trials.popitem(last=False)
        if records < LONG_TRIAL:
            self._trials[entity] = (began, records)
        return None

    def state(self) -> dict[str, Any]:
        """Everything but the places, which are saved with their models."""
        return {"position": self._position, "trials": list(self._trials.items())}

    def restore(self, state: dict[str, Any], places: Iterable[Place]) -> list[Place]:
        """Take up a saved state. Returns the places that a lower cap has no room for."""
        self._position = state["position"]
        trials = state["trials"][-max(self._cap, _FEWEST_TRIALS) :]
        self._trials = OrderedDict((entity, (began, n)) for entity, (began, n) in trials)
        ranked = sorted(places, key=lambda place: (place.records >= SHORT_TRIAL, place.last))
        for place in ranked[-self._cap :]:
            self._file(place)
        return ranked[: -self._cap]
