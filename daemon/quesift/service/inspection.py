"""What a model holds, in the user's units. These are the objects of `quesift inspect --json`."""

import math
from typing import Literal

import msgspec

from quesift.detector.verdicts import Description
from quesift.features.layout import Layout
from quesift.results.incident import Incident
from quesift.service.explanations import latest_ranges
from quesift.service.saved import Saved

Status = Literal["incident", "silent", "muted", "warming_up", "normal"]


class Reading(msgspec.Struct):
    """One feature of the latest record. A category has no range."""

    feature: str
    value: float | str | None
    expected: float | str | None
    low: float | None
    high: float | None
    is_rate: bool
    """Whether these are a counter's rises a second."""

    @property
    def excess(self) -> float:
        """How far the value is from the expected one. At the edge of its range this is 1."""
        value, expected, low, high = self.value, self.expected, self.low, self.high
        if not isinstance(value, float) or not isinstance(expected, float):
            return 0.0
        edge = low if value < expected else high
        if edge is None or value == expected:
            return 0.0
        return abs((value - expected) / (edge - expected)) if edge != expected else math.inf


class Inspection(msgspec.Struct):
    entity: str | None
    topic: str
    partition: int
    offset: int
    status: Status
    score: float | None
    timestamp: int | None
    records: int
    warmup_progress: float
    seasons: tuple[float, ...]
    adopts_in: float | None
    muted_until: int | None
    in_maintenance: bool
    incidents: list[Incident]
    features: list[Reading]
    """The furthest from its expected value first."""

    @property
    def urgency(self) -> tuple[bool, bool, float]:
        return self.status == "incident", self.status == "silent", self.score or 0.0


def inspect_model(saved: Saved, entity: str | None, now: int) -> Inspection:
    scorer, models = saved.scorer, saved.scorer.models
    assert models
    slot = models.entities.slots[entity]
    model, incidents = models.fleet.describe(slot), scorer.incidents.of(slot)
    end, planned = scorer.mutes.end(entity), scorer.mutes.is_planned(entity, now)
    kinds = {incident.kind for incident in incidents}
    conditions: dict[Status, bool] = {
        "silent": "silence" in kinds,
        "incident": "anomaly" in kinds,
        "muted": end > now or planned,
        "warming_up": model.warmup_progress < 1,
        "normal": True,
    }
    return Inspection(
        entity,
        *saved.partition,
        saved.offset,
        status=next(status for status, holds in conditions.items() if holds),
        score=None if math.isnan(model.score) else round(float(model.score), 4),
        timestamp=model.time,
        records=int(model.records),
        warmup_progress=float(model.warmup_progress),
        seasons=tuple(map(float, model.seasons)),
        adopts_in=model.adopts_in,
        muted_until=end if end > now else None,
        in_maintenance=planned,
        incidents=incidents,
        features=_readings(models.layout, model),
    )


def _readings(layout: Layout, model: Description) -> list[Reading]:
    table, is_rate = latest_ranges(layout, model)
    readings = []
    for i, (value, expected, *edges) in enumerate(table.T.tolist()):
        low, high = (edge if i < layout.amounts and math.isfinite(edge) else None for edge in edges)
        shown = layout.show(i, value), layout.show(i, expected)
        readings.append(Reading(layout.names[i], *shown, low, high, bool(is_rate[i])))
    return sorted(readings, key=lambda reading: -reading.excess)
