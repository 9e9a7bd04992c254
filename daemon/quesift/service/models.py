"""The models of one partition: one for each entity that has a slot, or a single one."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from quesift.detector.fleet import Fleet
from quesift.detector.verdicts import Verdicts
from quesift.features.decoded import Rows
from quesift.features.layout import Layout, carry, continued
from quesift.results.status import PartitionStatus
from quesift.service.entities import NO_SLOT, TRIALS, Entities, Eviction, Slots, with_room
from quesift.service.memory import Share, model_bytes
from quesift.settings import Settings
from quesift.state.baseline import Baseline, Rests, write_baseline
from quesift.state.journal import Entry, Journal
from quesift.state.log import UPKEEP

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

_SHARE_FOR_EVICTED = 1 / 8


@dataclass(frozen=True, slots=True)
class Scored:
    """The m rows that had a model, in the order given."""

    order: NDArray[np.intp]
    """(m,) The index of each among the rows given."""
    slots: Slots
    """(m,) The model of each. No slot serves two entities in one batch."""
    rows: Floats
    """(m, width) As the models saw them."""
    absences: Floats
    """(m, f) See `Layout.absences`."""
    verdicts: Verdicts
    ranged: Mask | None
    """(m,) The rows that `verdicts.ranges` is for."""
    evicted: list[Eviction]
    """Each `row` is an index among the rows given."""


class Models:
    """Gives each row to its entity's model, making and evicting models as the cap demands."""

    def __init__(
        self, settings: Settings, layout: Layout, baseline: Baseline | None, share: Share
    ) -> None:
        self._settings, self._baseline, self.layout = settings, baseline, layout
        self._share, self.bytes_each = share, model_bytes(layout, settings)
        self.entities = Entities(settings.input.max_entities)
        self.fleet = Fleet(layout.width, settings.detector, settings.input.timezone)
        self.history = np.zeros((0, len(layout.new_history())))
        self.journal = Journal()

    @property
    def short_of_memory(self) -> bool:
        """Whether it was memory that set the cap for the latest rows."""
        return self.entities.cap < self._settings.input.max_entities

    def most_rows(self) -> int:
        """For one `score`, since an evicted model holds its memory until that ends."""
        if self._settings.input.entity is None:
            return sys.maxsize
        spare = max(1, int(_SHARE_FOR_EVICTED * self._share.memory.limit / self.bytes_each))
        return spare if self.entities.contested else spare * TRIALS[0]

    def score(
        self, given: Rows, ranges: bool | Collection[str] = False, frozen: Mask | None = None
    ) -> Scored:
        """Score and learn. `ranges` is for all rows or those of some entities."""
        entities = self.entities
        affordable = max(len(entities), self._share.room // self.bytes_each)
        entities.cap = min(self._settings.input.max_entities, affordable)
        slots, evicted = entities.seat(given.entities, len(given), self._start)
        entry = Entry(slots, given.values, given.times, frozen)
        order = (slots > NO_SLOT).nonzero()[0]
        if len(order) < len(slots):
            entry = entry.where(order)
        ranged = None
        if ranges is True:
            ranged = np.ones(len(order), bool)
        elif ranges and given.entities:
            ranged = np.array([name in ranges for name in given.entities], bool)[order]
        self.journal.note(entry, worth=self.bytes_each / (1 + UPKEEP))
        read = self.read(entry, False if ranged is None else ranged)
        for eviction in evicted:
            self.fleet.remove(eviction.slot)
        self._share.held = self._nbytes
        return Scored(order, entry.slots, *read, ranged, evicted)

    def read(self, entry: Entry, ranges: bool | Mask = False) -> tuple[Floats, Floats, Verdicts]:
        """All that rows do to their models, whether they are new or from the journal."""
        slots, values, times, frozen = entry
        rows = self.layout.expand(values, times, slots, self.history)
        absences = self.layout.absences(rows, slots, self.history)
        return rows, absences, self.fleet.process(slots, rows, times, frozen=frozen, ranges=ranges)

    def _start(self, entity: str | None) -> int:
        if not (self._baseline and self._baseline.serves(entity, self.layout)):
            return self._start_afresh()
        slot = self._baseline.add_to(self.fleet, entity, self.layout)
        self.set_history(slot, np.nan)
        self.journal.stale.add(slot)
        return slot

    def _start_afresh(self) -> int:
        slot = self.fleet.add()
        self.set_history(slot, np.nan)
        self.journal.blank[slot] = self.journal.count
        return slot

    def set_history(self, slot: int, history: Floats | float) -> None:
        self.history = with_room(self.history, slot)
        self.history[slot] = history

    def remove(self, slot: int) -> None:
        """Forget an entity. Its next record starts a new model."""
        self.entities.leave(slot)
        self.fleet.remove(slot)
        self._share.held = self._nbytes

    def accept(self, slot: int) -> None:
        """What the entity sends now is normal."""
        self.fleet.accept(slot)
        self.journal.stale.add(slot)

    def reset(self, slot: int) -> None:
        """The entity keeps its place, with a new model that owes nothing to a baseline."""
        self.fleet.remove(slot)
        again = self._start_afresh()
        assert again == slot, "the slot freed last is the first to be reused"

    def can_afford(self, layout: Layout) -> bool:
        needed = len(self.entities) * model_bytes(layout, self._settings)
        return needed <= max(self._nbytes, self._share.room)

    def make_room(self, count: int) -> None:
        """For so many saved models. Raises NoRoom."""
        self._share.reserve(count * self.bytes_each)

    def reshape(self, layout: Layout) -> None:
        """Go on with other features, keeping what was learned of those that stay."""
        before, self.layout = self.layout, layout
        if layout.columns != before.columns:
            self.fleet.reshape(continued(before.columns, layout.columns))
            self.history = carry(
                self.history, continued(before.remembered, layout.remembered), np.nan
            )
            self.journal.give_up(self.entities.names)
            self.bytes_each = model_bytes(layout, self._settings)
            self._share.held = self._nbytes

    @property
    def _nbytes(self) -> int:
        return len(self.entities) * self.bytes_each

    def save_baseline(self, path: Path, rests: Rests) -> None:
        """Entities of an earlier baseline that have no model now keep the one they had."""
        earlier, live, layout = self._baseline, self.entities.slots, self.layout
        carried = [e for e in earlier.entities if earlier.serves(e, layout)] if earlier else []

        def state_of(entity: str | None) -> dict[str, np.ndarray]:
            if earlier and entity not in live:
                return earlier.state(entity, layout)
            return self.fleet.state(live[entity])

        entities = list(dict.fromkeys([*live, *carried]))
        write_baseline(path, self._settings, layout, entities, state_of, rests)

    def status(self, open_incidents: int) -> PartitionStatus:
        if not self.entities:
            return PartitionStatus()
        gauges, count = self.fleet.gauges(), len(self.entities)
        return PartitionStatus(
            models=count,
            warming=int((gauges.warmup_progress < 1).sum()),
            warmup_progress=float(gauges.warmup_progress.max()),
            window_fill=float(gauges.window_fill.mean()),
            regimes=int(gauges.regimes.max()),
            foreign_share=float(gauges.foreign_share.max()),
            open_incidents=open_incidents,
            nbytes=self._nbytes,
        )
