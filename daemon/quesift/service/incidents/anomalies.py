"""Anomaly incidents: their runs, their blame and their events."""

import math
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from quesift.records.times import NO_TIME
from quesift.results.incident import Blamed, ClosedBy, Incident
from quesift.results.outcomes import SHARE_STEPS
from quesift.service.entities import with_room
from quesift.service.incidents.events import Position, Source
from quesift.service.incidents.runs import RUN, Policy
from quesift.service.incidents.tables import columns, from_columns, new_table
from quesift.settings import Settings
from quesift.state.snapshot import Part

_WIDEST_LINK = 20
_LONGEST_CALM = 200
_MAIN_FEATURES = 5


class Anomalies:
    def __init__(self, settings: Settings, source: Source) -> None:
        output, rate = settings.output, settings.detector.false_alarm_rate
        calm = output.incident_calm_records or min(_LONGEST_CALM, round(1 / rate))
        self.policy = Policy(
            output.false_incidents_per_week,
            output.incident_min_anomalies or 0,
            # About one false alarm in ten, at most, has another this close behind it.
            min(_WIDEST_LINK, math.ceil(0.1 / rate), calm),
            output.incident_calm_records or 0,
            calm,
        )
        self.openings: dict[int, Incident] = {}
        self.runs, self.blame = new_table(RUN), np.zeros((0, 0))
        self._source = source
        self._features: tuple[str, ...] = ()

    def make_room(self, slot: int, features: tuple[str, ...]) -> None:
        """`features` names the columns of `blame` from now on, unless it is empty."""
        self.runs, self.blame = with_room(self.runs, slot), with_room(self.blame, slot)
        if features and features != self._features:
            earlier = dict(zip(self._features, self.blame.T, strict=True))
            self._features, self.blame = features, np.zeros((len(self.runs), len(features)))
            for column, name in enumerate(features):
                self.blame[:, column] = earlier.get(name, 0)

    def open(
        self, slot: int, entity: str | None, position: Position, explanation: list[Blamed]
    ) -> Incident:
        # One record may mislead, so its features are ranked by the blame of the whole run.
        run, shares = self.runs[slot], self._shares(slot)
        for one in explanation:
            one.share = shares.get(one.feature, 0.0)
        explanation.sort(key=lambda one: -one.share)
        first = Position(int(run.first_offset), int(run.first_time))
        bare = self._source.opening("anomaly", entity, first, position)
        self.openings[slot] = replace(bare, explanation=tuple(explanation), **self._figures(slot))
        return self.openings[slot]

    def close(self, slot: int, closed_by: ClosedBy) -> list[Incident]:
        """End the run. There is an event only if it had opened."""
        run, opening = self.runs[slot], self.openings.pop(slot, None)
        run.spent, run.active, run.open = run.open, False, False
        if opening is None:
            return []
        return [replace(opening, event="close", closed_by=closed_by, **self._figures(slot))]

    def _figures(self, slot: int) -> dict[str, Any]:
        run, shares = self.runs[slot], self._shares(slot)
        main = sorted(shares.items(), key=lambda item: (-item[1], item[0]))[:_MAIN_FEATURES]
        last = Position(int(run.last_offset), int(run.last_time))
        return {
            "last_offset": last.offset,
            "last_timestamp": last.timestamp,
            "count": int(run.count),
            "peak_score": float(run.peak),
            "features": {name: share for name, share in main if share * 10 >= main[0][1]},
        }

    def _shares(self, slot: int) -> dict[str, float]:
        steps = np.floor(self.blame[slot] * SHARE_STEPS / (self.runs[slot].weight or 1))
        return {self._features[i]: float(steps[i]) / SHARE_STEPS for i in np.flatnonzero(steps)}

    def state(self) -> Part:
        openings = msgspec.to_builtins(list(self.openings.items()))
        arrays = columns("run", self.runs) | {"blame": self.blame[self.runs["active"]]}
        return Part({"features": self._features, "anomalies": openings}, arrays)

    def restore(self, part: Part) -> None:
        self.openings = dict(msgspec.convert(part.meta["anomalies"], list[tuple[int, Incident]]))
        self.runs = from_columns("run", RUN, part.arrays)
        self._features = tuple(part.meta["features"])
        self.blame = np.zeros((len(self.runs), len(self._features)))
        self.blame[self.runs["active"]] = part.arrays["blame"]

    def inherit(self, slot: int, entity: str | None, saved: dict[str, Any]) -> None:
        """Go on with an incident that format 1 holds. It closes by a count, as it would have."""
        self.make_room(slot, tuple(dict.fromkeys([*self._features, *saved["blame"]])))
        self.blame[slot] = [saved["blame"].get(name, 0) / SHARE_STEPS for name in self._features]
        run = self.runs[slot]
        run.active = run.open = run.counted = True
        run.count = run.weight = saved["count"]
        run.calm, run.peak = saved["calm"], saved["peak_score"]
        for end in ("first", "last"):
            time = saved[f"{end}_timestamp"]
            run[f"{end}_offset"] = saved[f"{end}_offset"]
            run[f"{end}_time"] = NO_TIME if time is None else time
        opening = self.open(slot, entity, Position(0, NO_TIME), [])
        self.openings[slot] = replace(opening, opened_offset=None)
