"""Which entities have a model, under a cap.

While there is room, every entity is given a place. After that a newcomer stands trial: it takes
the place of a resident that stayed silent while the newcomer sent a number of records. Residents
are ranked by how much they have sent, and the higher the rank, the longer the trial. So keys seen
once or twice never get in, those with least to lose go first, and entities that are equally busy
do not keep evicting each other before any has warmed up.

Every decision follows from the order of the partition's records alone.
"""

from bisect import bisect
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

TRIALS = (8, 64, 256)
"""For each rank, the records that win a place from it. Having sent as many is the next rank."""

_PROMOTIONS = TRIALS[:-1]
_FEWEST_ON_TRIAL = 4096


@dataclass(eq=False, slots=True)
class Place:
    """One stay of an entity. An entity that is evicted and comes back has a new place."""

    entity: str | None
    records: int
    """How many it has sent, counted only until it has the top rank."""
    last: int = 0
    """The position of its latest record, counted over all the partition's entities."""

    @property
    def rank(self) -> int:
        return bisect(_PROMOTIONS, self.records)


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
        self._cap, self._most_on_trial = cap, max(cap, _FEWEST_ON_TRIAL)
        self._position = 0
        # In each rank, and among the trials, the longest silent comes first.
        self._ranks: list[OrderedDict[str | None, Place]] = [OrderedDict() for _ in TRIALS]
        self._trials: OrderedDict[str, tuple[int, int]] = OrderedDict()

    def __getitem__(self, entity: str | None) -> Place:
        [place] = (rank[entity] for rank in self._ranks if entity in rank)
        return place

    def seat(self, entities: Sequence[str] | None, count: int) -> Seating:
        """Take the next `count` records. Without entities, they all share one place."""
        top, start = self._ranks[-1], self._position
        if entities is None:
            only = top.setdefault(None, Place(None, TRIALS[-1]))
            return Seating(np.arange(count), [(only, slice(0, count))], [])
        rows: dict[Place, list[int]] = defaultdict(list)
        evicted: list[tuple[int, Place]] = []
        for row, entity in enumerate(entities):
            place = top.get(entity)
            if place is not None:
                top.move_to_end(entity)
            elif (place := self._meet(entity, row, evicted)) is None:
                continue
            place.last = start + row
            rows[place].append(row)
        self._position += count
        bounds = pairwise(accumulate(map(len, rows.values()), initial=0))
        spans = list(zip(rows, starmap(slice, bounds), strict=True))
        return Seating(np.fromiter(chain.from_iterable(rows.values()), np.intp), spans, evicted)

    def _meet(self, entity: str, row: int, evicted: list[tuple[int, Place]]) -> Place | None:
        """The place of an entity below the top rank, if it has or now earns one."""
        for rank in self._ranks:
            if place := rank.pop(entity, None):
                place.records += 1
                return self._file(place)
        position = self._position + row
        began, records = self._trials.pop(entity, (position, 0))
        records += 1
        if sum(map(len, self._ranks)) < self._cap:
            return self._file(Place(entity, records))
        for needed, rank in zip(TRIALS, self._ranks, strict=True):
            if records < needed:
                break
            if rank and next(iter(rank.values())).last < began:
                evicted.append((row, rank.popitem(last=False)[1]))
                return self._file(Place(entity, records))
        if records < TRIALS[-1] and self._make_room_for_trial(position):
            self._trials[entity] = (began, records)
        return None

    def _file(self, place: Place) -> Place:
        self._ranks[place.rank][place.entity] = place
        return place

    def _make_room_for_trial(self, position: int) -> bool:
        if len(self._trials) >= self._most_on_trial:
            # If every newcomer displaced one, then among very many of them no trial would last
            # until a second record. A hash picks one in 16, so no rhythm in the keys can hide one.
            if (position * 0x9E3779B97F4A7C15 >> 60) % 16:
                return False
            self._trials.popitem(last=False)
        return True

    def state(self) -> dict[str, Any]:
        """Everything but the places, which are saved with their models."""
        return {"position": self._position, "trials": list(self._trials.items())}

    def restore(self, state: dict[str, Any], places: Iterable[Place]) -> list[Place]:
        """Take up a saved state. Returns the places that a lower cap has no room for."""
        self._position = int(state["position"])
        trials = state["trials"][-self._most_on_trial :]
        self._trials = OrderedDict((entity, (began, n)) for entity, (began, n) in trials)
        ranked = sorted(places, key=lambda place: (place.rank, place.last))
        for place in ranked[-self._cap :]:
            self._file(place)
        return ranked[: -self._cap]
