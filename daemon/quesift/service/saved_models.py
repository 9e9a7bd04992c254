"""A partition's models as saved parts: a snapshot of each now and then, and journals between."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from quesift.service.models import Models
from quesift.state import format_1, parts
from quesift.state.journal import Entry, Journal
from quesift.state.snapshot import Buffer, Part, from_buffers, meta_of

_MODEL = "model."
_NEVER = np.iinfo(np.int64).max
_GATHERED_BYTES = 32 << 20
_ROWS_A_BEAT = 10_000


def only(
    wanted: Callable[[str | None], bool], saved: Iterable[tuple[str, Sequence[Buffer]]]
) -> Iterator[tuple[str, Part]]:
    """For a quick look: the other entities keep their names, but get no model and read no row."""
    for name, buffers in saved:
        if len(buffers) == 1 and parts.is_model(name) and not wanted(parts.entity_of(name)):
            yield name, Part({"slot": meta_of(buffers[0])["slot"], "since": _NEVER})
        else:
            yield name, from_buffers(buffers)


class SavedModels:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._stored: set[str] = set()
        self._once: dict[str, Part] = {}

    def take_changes(self, everything: bool) -> tuple[list[str], list[str]]:
        """The parts to write, in order, and those that have gone."""
        entities, journal = self._models.entities, self._models.journal
        names, rows = entities.names, journal.take()
        stale = names.keys() if everything else journal.stale & names.keys()
        self._once = {
            parts.model_name(names[slot]): Part({"slot": slot, "since": since})
            for slot, since in journal.blank.items()
            if slot in names and slot not in stale
        }
        changed = [*self._once, *(parts.model_name(names[slot]) for slot in sorted(stale))]
        left = {parts.model_name(each) for each in entities.left if each not in entities.slots}
        gone = sorted(left & self._stored)
        self._stored.update(changed)
        self._stored.difference_update(gone)
        if rows and not everything:
            changed.append(parts.journal_name(rows.meta["first"]))
            self._once[changed[-1]] = rows
        journal.stale, journal.blank, entities.left = set(), {}, set()
        return [parts.ENTITIES, *changed], gone

    def take_stale(self, size: int) -> list[str]:
        """Models that need a snapshot, of about this size in all. Write them at once."""
        most = max(1, size // self._models.bytes_each)
        journal, names = self._models.journal, self._models.entities.names
        slots = [journal.stale.pop() for _ in range(min(most, len(journal.stale)))]
        for slot in slots:
            journal.blank.pop(slot, None)
        taken = [parts.model_name(names[slot]) for slot in slots if slot in names]
        self._stored.update(taken)
        return taken

    def part(self, name: str) -> Part:
        """A new model is saved as a mere name at first, since the journal has all its rows."""
        models = self._models
        if name in self._once:
            return self._once.pop(name)
        if name == parts.ENTITIES:
            return models.entities.state()
        slot = models.entities.slots[parts.entity_of(name)]
        arrays = {_MODEL + name: array for name, array in models.fleet.state(slot).items()}
        meta = {"slot": slot, "since": models.journal.count}
        return Part(meta, {**arrays, "history": models.history[slot]})

    def restore(self, saved: dict[str, Part], beat: Callable[[], None]) -> None:
        """Parts are taken out of `saved` as they are used, so that they can be freed."""
        models = self._models
        by_slot = {saved[name].meta["slot"]: name for name in saved if parts.is_model(name)}
        models.make_room(len(by_slot))
        self._stored = set(by_slot.values())
        since = np.full(max(by_slot, default=-1) + 1, _NEVER)
        # Each gets the slot that it had, by which journals and incidents know it.
        for slot in sorted(by_slot):
            beat()
            part = saved.pop(by_slot[slot])
            since[slot], arrays = part.meta["since"], dict(part.arrays)
            if since[slot] != _NEVER:
                history = arrays.pop("history", np.nan)
                state = {name.removeprefix(_MODEL): array for name, array in arrays.items()}
                models.set_history(models.fleet.add(state or None, slot), history)
        names = {slot: parts.entity_of(name) for slot, name in by_slot.items()}
        models.entities.restore(saved.pop(parts.ENTITIES), names)
        count = int(since[since < _NEVER].max(initial=0))
        entries: list[Entry] = []
        gathered = 0
        for first in sorted(saved[name].meta["first"] for name in saved if parts.is_journal(name)):
            beat()
            entry = Entry.from_part(saved.pop(parts.journal_name(first)))
            slots, count = entry.slots, max(count, first + len(entry.slots))
            needed = slots < len(since)
            needed[needed] = first + np.flatnonzero(needed) >= since[slots[needed]]
            if needed.any():
                entries.append(entry.where(needed))
                gathered += entries[-1].values.nbytes
            if gathered > _GATHERED_BYTES:
                self._replay(entries, beat)
                entries, gathered = [], 0
        if entries:
            self._replay(entries, beat)
        models.journal = Journal(count)

    def _replay(self, entries: list[Entry], beat: Callable[[], None]) -> None:
        """One model's rows after another's, since fetching a model costs more than a row does."""
        rows = Entry.joined(entries)
        order = rows.slots.argsort(kind="stable")
        for start in range(0, len(order), _ROWS_A_BEAT):
            beat()
            self._models.read(rows.where(order[start : start + _ROWS_A_BEAT]))

    def migrate(
        self, partition: Part, saved: dict[str, Part], beat: Callable[[], None]
    ) -> list[tuple[int, str | None, dict[str, object]]]:
        """Like `restore`, from format 1. Returns each open incident, with its slot and entity."""
        models, incidents = self._models, []
        self._stored = set(saved)
        places = [part.meta["place"] for part in saved.values()]
        places.sort(key=lambda place: (place["records"], place["last"]))
        models.entities.left = {place["entity"] for place in places}
        models.entities.restore_trials(partition.meta["entities"])
        places = places[-models.entities.cap :]
        models.make_room(len(places))
        for place in places:
            beat()
            part = saved.pop(parts.model_name(place["entity"]))
            slot = format_1.add_model(models.fleet, format_1.model_arrays(part))
            models.set_history(slot, format_1.history(part, models.layout))
            models.entities.enter(slot=slot, **place)
            models.journal.stale.add(slot)
            if (run := part.meta["run"]) and run["open"]:
                incidents.append((slot, place["entity"], run))
        return incidents
