"""Takes a partition's records through the compiled pass, and turns its stops into events."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quesift.records.batch import Batch
from quesift.records.times import NO_TIME
from quesift.results.incident import ClosedBy, Incident, OpenIncident
from quesift.results.outcomes import Explanations, Outcomes
from quesift.service.incidents.anomalies import Anomalies
from quesift.service.incidents.events import Position, Source
from quesift.service.incidents.pace import LATEST, NEVER
from quesift.service.incidents.runs import Change, Records
from quesift.service.incidents.silences import Silences
from quesift.service.incidents.sweep import Stop, sweep
from quesift.service.models import Scored
from quesift.service.mutes import Mutes
from quesift.settings import Settings
from quesift.state.baseline import Baseline
from quesift.state.snapshot import Part

_CLOSED_BY: dict[int, ClosedBy] = {
    Change.CALM: "calm",
    Change.ADOPTED: "adopted",
    Change.MUTED: "muted",
}

Names = Mapping[int, str | None]


class _Rows(NamedTuple):
    """The rows that had a model, with what an event needs to know of one."""

    records: Records
    explanations: Explanations
    names: Names
    at: NDArray[np.intp]
    """Their indexes in the batch."""
    written: Sequence[int] | None
    """The whole batch's Kafka timestamps."""

    def position(self, row: int) -> Position:
        written = self.written[self.at[row]] if self.written else NO_TIME
        return Position(int(self.records.offset[row]), int(self.records.time[row]), written)


def _array(offsets: Sequence[int]) -> NDArray[np.int64]:
    if isinstance(offsets, range):
        return np.arange(offsets.start, offsets.stop, offsets.step)
    return np.array(offsets, np.int64)


class Incidents:
    """Follows one partition's models, each known by its slot."""

    def __init__(
        self,
        settings: Settings,
        topic: str,
        partition: int,
        mutes: Mutes,
        baseline: Baseline | None,
    ) -> None:
        source = Source(topic, partition)
        self._anomalies = Anomalies(settings, source)
        self.silences = Silences(settings, source, mutes, baseline.rests if baseline else {})

    def _openings(self) -> list[dict[int, Incident]]:
        return [self._anomalies.openings, self.silences.openings]

    def __len__(self) -> int:
        return sum(map(len, self._openings()))

    def of(self, slot: int) -> list[Incident]:
        """The opening events of a model's open incidents."""
        return [openings[slot] for openings in self._openings() if slot in openings]

    def open(self) -> list[OpenIncident]:
        return [
            OpenIncident(opening, self.silences.current_until(slot, opening))
            for openings in self._openings()
            for slot, opening in openings.items()
        ]

    def follow(
        self, outcomes: Outcomes, scored: Scored, ready: NDArray[np.intp], names: Names
    ) -> list[Incident]:
        """The events that a batch causes. `ready` holds the indexes of the rows offered."""
        batch, times, indexes = outcomes.batch, outcomes.timestamps, ready[scored.order]
        at = slice(None) if len(indexes) == len(batch) else indexes
        counting = self._anomalies.policy.anomalies > 0
        explanations = outcomes.explanations if counting else outcomes.episode_explanations
        anomaly, episode = outcomes.anomaly[at], outcomes.episode[at]
        records = Records(
            slot=scored.slots,
            offset=_array(batch.offsets)[at],
            time=np.full(len(indexes), NO_TIME) if times is None else np.minimum(times[at], LATEST),
            score=outcomes.score[at],
            anomaly=anomaly,
            episode=episode,
            false_per_week=outcomes.false_per_week[at],
            adopted=outcomes.adopted[at],
            muted=outcomes.muted[at],
            explained=(anomaly if counting else episode).cumsum() - 1,
            feature=explanations.feature,
            share=explanations.share,
        )
        written = batch.timestamps if isinstance(batch, Batch) else None
        return self._follow(_Rows(records, explanations, names, indexes, written), scored)

    def learn_paces(self, scored: Scored, times: NDArray[np.int64] | None) -> None:
        """From the records that were held back until the features were chosen. Nothing opens."""
        if times is None:
            return
        records = Records.unscored(scored.slots, np.minimum(times[scored.order], LATEST))
        names, limits = dict.fromkeys(scored.slots.tolist()), self.silences.limits
        self.silences.limits = limits._replace(report_after=NEVER)
        self._follow(_Rows(records, Explanations(), names, scored.order, None), scored)
        self.silences.limits = limits
        self.silences.paces["gap_unreported"] = False

    def tick(self, idle: float, now: float, names: Names) -> list[Incident]:
        """The events of a partition that has had no record for `idle` seconds until `now`."""
        events = []
        while (slot := self.silences.overdue(idle, now)) is not None:
            events += self._miss(slot, names[slot], self.silences.after(idle, now))
        return events

    def close(self, slot: int, closed_by: ClosedBy) -> list[Incident]:
        """End a model's incidents. After `eviction` and `reset`, its pace is forgotten too."""
        self._make_room(slot)
        events = self._close_anomaly(slot, closed_by) + self.silences.close(slot, closed_by)
        if closed_by in ("eviction", "reset"):
            self.silences.forget(slot)
        return events

    def finish(self) -> list[Incident]:
        """The input has ended."""
        slots = sorted({*self._anomalies.openings, *self.silences.openings})
        events = [event for slot in slots for event in self.close(slot, "end_of_input")]
        return sorted(events, key=lambda event: (event.first_offset, event.id))

    def _make_room(self, slot: int, features: tuple[str, ...] = ()) -> None:
        self._anomalies.make_room(slot, features)
        self.silences.make_room(slot)

    def _follow(self, rows: _Rows, scored: Scored) -> list[Incident]:
        self._make_room(int(scored.slots.max(initial=0)), rows.explanations.names)
        if scored.evicted:
            evicted = {eviction.slot: eviction.entity for eviction in scored.evicted}
            rows = rows._replace(names={**rows.names, **evicted})
        events, start = [], 0
        for eviction in scored.evicted:
            end = int(scored.order.searchsorted(eviction.row))
            events += self._sweep(rows, start, end) + self.close(eviction.slot, "eviction")
            start = end
        return events + self._sweep(rows, start, len(scored.slots))

    def _sweep(self, rows: _Rows, row: int, end: int) -> list[Incident]:
        events: list[Incident] = []
        anomalies, silences = self._anomalies, self.silences
        pacing = silences.paces, silences.clocks, silences.limits
        weighing = anomalies.runs, anomalies.blame, anomalies.policy
        while True:
            row, stop, slot, change = sweep(row, end, rows.records, *pacing, *weighing)
            if stop == Stop.END:
                return events
            entity, position = rows.names[slot], rows.position(row)
            if stop == Stop.GAP:
                news = silences.end_gap(slot, entity, position)
            elif stop == Stop.BACK:
                news = silences.welcome(slot, position)
            elif stop == Stop.OVERDUE and silences.out_of_patience(slot):
                news = self._close_anomaly(slot, "silence")
            elif stop == Stop.OVERDUE:
                news = self._miss(slot, entity, position)
            elif change == Change.OPENED:
                explanation = rows.explanations.of(rows.records.explained[row])
                news = [anomalies.open(slot, entity, position, explanation)]
                silences.be_patient(slot, True)
            else:
                news = self._close_anomaly(slot, _CLOSED_BY[change])
            events += map(position.stamp, news)
            row += stop == Stop.CHANGED

    def _close_anomaly(self, slot: int, closed_by: ClosedBy) -> list[Incident]:
        self.silences.be_patient(slot, False)
        return self._anomalies.close(slot, closed_by)

    def _miss(self, slot: int, entity: str | None, position: Position) -> list[Incident]:
        news = self.silences.miss(slot, entity, position)
        if isinstance(news, Incident):
            return [news]
        return self.close(slot, news) if news else []

    def state(self) -> Part:
        first, second = self._anomalies.state(), self.silences.state()
        return Part(first.meta | second.meta, first.arrays | second.arrays)

    def restore(self, part: Part) -> None:
        self._anomalies.restore(part)
        self.silences.restore(part)

    def inherit(self, slot: int, entity: str | None, saved: dict[str, Any]) -> None:
        """Go on with a run that format 1 holds, if it had opened."""
        if saved["open"]:
            self._anomalies.inherit(slot, entity, saved)
            self.silences.inherit(slot, *saved["heard"])
