"""The `input` settings that would suit a topic's records, for `check` to print."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import yaml

from quesift.buckets.advice import for_metrics, points_in
from quesift.buckets.mixing import parting_of
from quesift.buckets.pooling import Pooled, Pooling
from quesift.features.roles import is_clock
from quesift.records.batch import Batch, concatenated
from quesift.records.reader import Reader
from quesift.records.times import read_times, zone
from quesift.settings.input import InputSettings

_RECORDS = 50
_YEAR_2000 = 946_684_800_000
_EVENTS = "If each record is one event, such as a request, add `bucket: 1m` to score their rate."


class Advice(NamedTuple):
    changes: dict[str, Any]
    problem: str | None = None
    """Why `run` would stop without them."""
    note: str | None = None
    warning: str | None = None

    def lines(self, settings: InputSettings, topic: str) -> list[str]:
        """The whole section, as YAML. The registry is left out, since it may hold a password."""
        others = settings.model_fields_set - {"topics", "registry"}
        section: dict[str, Any] = {"topics": [topic]}
        section |= settings.model_dump(mode="json", include=others)
        for key in ("bucket", "grace"):
            if seconds := section.get(key):
                section[key] = f"{seconds:g}s" if seconds % 60 else f"{seconds / 60:g}m"
        return [
            "input:",
            *(f"  {key}: {_inline(value)}" for key, value in (section | self.changes).items()),
            *([f"  # {self.note}"] if self.note else []),
        ]


def advise(partitions: Sequence[Sequence[Batch]], settings: InputSettings) -> Advice:
    """From the first batches of each partition."""
    batches = list(chain(*partitions))
    points = [point for batch in batches for point in points_in(batch, settings)]
    if not points:
        fullest = max(partitions, key=lambda each: sum(map(len, each)))
        return _for_records(fullest, settings) if fullest else Advice({})
    try:
        for each in partitions:
            pooling = Pooling(settings)
            for batch in each:
                pooling.check(batch)
    except Pooled as error:
        return Advice(for_metrics(points, settings), error.problem)
    return Advice(for_metrics(points, settings) if settings.bucket else {})


def _for_records(batches: Sequence[Batch], settings: InputSettings) -> Advice:
    batch = concatenated(*batches)
    changes = {} if settings.timestamp else _timestamp(batch, settings)
    parting = parting_of(batch, settings)
    if not any(parting):
        return Advice(changes, note=None if settings.bucket else _EVENTS)
    warning = parting.hosts.warning if parting.hosts and not parting.problem else None
    return Advice(changes | {"entity": parting.entity(settings)}, parting.problem, None, warning)


def _timestamp(batch: Batch, settings: InputSettings) -> dict[str, Any]:
    reader, first = Reader(settings), batch[:_RECORDS]
    columns = reader.one_by_one(first, reader.payloads(first))
    paths = dict.fromkeys(path for record in columns.records.values() for path, _ in record.body())
    for path in filter(is_clock, paths):
        times = read_times(columns.cells(path), settings.timestamp_unit, zone(settings.timezone))
        if (times[list(columns.records)] > _YEAR_2000).all():
            return {"timestamp": path}
    return {}


def _inline(value: object) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, width=1 << 20, allow_unicode=True)
    return text.strip()[1:-1]
