"""Which entities have a model, under a cap.

While there is room, every entity is given a slot. After that a newcomer stands trial: it takes
the place of a resident that stayed silent while the newcomer sent a number of records. Residents
are ranked by how much they have sent, and the higher the rank, the longer the trial. So keys seen
once or twice never get in, those with least to lose go first, and entities that are equally busy
do not keep evicting each other before any has warmed up.

Every decision follows from the order of the partition's records alone.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quesift.state.snapshot import Part

TRIALS = (8, 64, 256)
"""For each rank, the records that win a place from it. Having sent as many is the next rank."""

NO_SLOT = -1
_PROMOTIONS = np.array(TRIALS[:-1])
_FEWEST_ON_TRIAL = 4096

Slots = NDArray[np.intp]


def with_room(array: NDArray[Any], slot: int) -> NDArray[Any]:
    """An array that has a row for each slot, padded with zeros if this one lies past its end."""
    if slot < len(array):
        return array
    padding = np.zeros((slot + 1 + slot // 4 - len(array), *array.shape[1:]), array.dtype)
    return np.concatenate([array, padding])


class Eviction(NamedTuple):
    row: int
    """The record that took the place. It comes after all the evicted entity's own."""
    slot: int
    entity: str | None


class Seating(NamedTuple):
    """Where the records of one batch go."""

    slots: Slots
    """(n,) NO_SLOT for a record whose entity has none."""
    evicted: list[Eviction]


class Entities:
    """The residents of one partition. Without `input.entity` there is one, named None."""

    def __init__(self, cap: int) -> None:
        self.cap, self._most_on_trial = cap, max(cap, _FEWEST_ON_TRIAL)
        self.slots: dict[str | None, int] = {}
        self.names: dict[int, str | None] = {}
        self.left: set[str | None] = set()
        """Those whose saved models are to be deleted, unless they have come back."""
        self._position = 0
        # By slot: how many records it has sent, which is 0 in a free slot, and where the last was.
        self._records, self._last = np.zeros((2, 0), np.int64)
        # No resident of a rank has been silent since before this, which spares most searches.
        self._heard_since = [0] * len(TRIALS)
        self._trials: OrderedDict[str | None, tuple[int, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def contested(self) -> bool:
        """Whether a single record may be enough to evict."""
        return bool(self._trials)

    def seat(
        self, entities: Sequence[str] | None, count: int, admit: Callable[[str | None], int]
    ) -> Seating:
        """Take the next `count` records. `admit` gives a newcomer a slot that is not in use."""
        if entities is None:
            slots = np.full(count, self.slots.get(None, NO_SLOT), np.intp)
        else:
            slots = np.fromiter(map(self.slots.get, entities, repeat(NO_SLOT)), np.intp, count)
        if not count or slots.min() > NO_SLOT:
            self._hear(slots, np.arange(count), count)
            return Seating(slots, [])
        start = self._position
        seated: list[int] = []
        evicted: list[Eviction] = []

        def catch_up() -> None:
            slots = np.array(seated[self._position - start :], np.intp)
            rows = np.flatnonzero(slots > NO_SLOT)
            self._hear(slots[rows], rows, len(slots))

        for row, entity in enumerate(entities or [None] * count):
            slot = self.slots.get(entity)
            if slot is None:
                began, records = self._trials.pop(entity, (start + row, 0))
                if len(self) >= self.cap:
                    loser = self._displaced(began, records + 1, catch_up)
                    if loser is None:
                        self._keep_on_trial(entity, began, records + 1, start + row)
                        seated.append(NO_SLOT)
                        continue
                    evicted.append(Eviction(row, loser, self.leave(loser)))
                slot = admit(entity)
                self.enter(entity, slot, records)
            seated.append(slot)
        catch_up()
        return Seating(np.array(seated, np.intp), evicted)

    def enter(self, entity: str | None, slot: int, records: int, last: int = 0) -> None:
        self.slots[entity], self.names[slot] = slot, entity
        self._records, self._last = with_room(self._records, slot), with_room(self._last, slot)
        self._records[slot], self._last[slot] = records, last

    def leave(self, slot: int) -> str | None:
        entity = self.names.pop(slot)
        del self.slots[entity]
        self.left.add(entity)
        self._records[slot] = 0
        return entity

    def surplus(self) -> list[int]:
        """The slots that a lower cap has no room for: strangers, and then the longest silent."""
        taken = np.flatnonzero(self._records)
        order = np.lexsort((self._last[taken], self._ranks()[taken]))
        return list(taken[order[: max(0, len(taken) - self.cap)]].tolist())

    def _hear(self, slots: Slots, rows: NDArray[np.intp], count: int) -> None:
        """These rows of the next `count` have a slot."""
        np.add.at(self._records, slots, 1)
        self._last[slots] = self._position + rows  # Where a slot recurs, the last value stays.
        self._position += count

    def _ranks(self) -> NDArray[np.intp]:
        return np.where(self._records, _PROMOTIONS.searchsorted(self._records, "right"), -1)

    def _displaced(self, began: int, records: int, catch_up: Callable[[], None]) -> int | None:
        """The resident, if any, that a trial of so many records has beaten."""
        for rank, needed in enumerate(TRIALS):
            if records < needed:
                break
            if self._heard_since[rank] < began:
                catch_up()
                last = np.where(self._ranks() == rank, self._last, self._position)
                self._heard_since[rank] = int(last.min(initial=self._position))
                if self._heard_since[rank] < began:
                    return int(last.argmin())
        return None

    def _keep_on_trial(self, entity: str | None, began: int, records: int, position: int) -> None:
        if records >= TRIALS[-1]:
            return
        if len(self._trials) >= self._most_on_trial:
            # If every newcomer displaced one, then among very many of them no trial would last
            # until a second record. A hash picks one in 16, so no rhythm in the keys can hide one.
            if (position * 0x9E3779B97F4A7C15 >> 60) % 16:
                return
            self._trials.popitem(last=False)
        self._trials[entity] = (began, records)

    def state(self) -> Part:
        """Everything but the residents' names, which are those of their models' parts."""
        meta = {"position": self._position, "trials": list(self._trials.items())}
        return Part(meta, {"standing": np.column_stack([self._records, self._last])})

    def restore(self, part: Part, names: dict[int, str | None]) -> None:
        self._records, self._last = part.arrays["standing"].T.copy()
        if np.flatnonzero(self._records).tolist() != sorted(names):
            raise ValueError("the models are not those of the residents")
        self.names, self.slots = names, {entity: slot for slot, entity in names.items()}
        self.restore_trials(part.meta)

    def restore_trials(self, state: dict[str, Any]) -> None:
        self._position = int(state["position"])
        trials = state["trials"][-self._most_on_trial :]
        self._trials = OrderedDict((entity, (began, n)) for entity, (began, n) in trials)
