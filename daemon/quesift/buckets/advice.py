"""The settings that would suit some metrics, worked out from their points."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from quesift.buckets.series import any_matches, is_wanted, owner, passes, split_tags
from quesift.records.batch import Batch
from quesift.records.metrics import read_points
from quesift.records.metrics.points import Kind, Origin, origin_of
from quesift.records.rejection import Rejected
from quesift.records.times import NO_TIME, read_times, zone
from quesift.records.values import number
from quesift.settings.input import InputSettings

HOSTS = (
    *("tags.host", "labels.instance", "resource.host.name", "resource.k8s.pod.name"),
    *("resource.service.name", "tags.source", "tags.agent_host", "labels.job"),
)
_BUCKETS = {"1m": 60, "2m": 120, "5m": 300, "10m": 600, "15m": 900, "30m": 1800, "1h": 3600}
_BATCH = re.compile(rb'\n|\s*{\s*"(metrics|resourceMetrics)"')
_JITTER = 1.05
_MOST_POINTS = 50_000
_MOST_GROWTH = 3
# Those of Telegraf's plugins for the system. Its formats do not mark them.
_COUNTERS = re.compile(
    r"net_((bytes|packets)_(sent|recv)|(err|drop)_(in|out))|diskio_(?!iops_in)\w*(s|time)"
    r"|kernel_(context_switches|interrupts|processes_forked)|swap_(in|out)|system_uptime"
)


class Seen(NamedTuple):
    """A point that `input.filter` lets through."""

    origin: Origin
    time: int
    values: Sequence[Any]
    record: int
    kafka_key: bytes | None
    batched: bool
    """Whether it came in a record that cannot be one row."""


def points_in(batch: Batch, settings: InputSettings) -> Iterator[Seen]:
    found = []
    for record, value, kafka_key in zip(batch.offsets, batch.values, batch.keys, strict=True):
        fits = value is not None and len(value) <= settings.max_record_bytes
        points = read_points(value) if fits else None
        if not isinstance(points, list):
            continue
        for key, time, values in points:
            try:
                origin = origin_of(key)
            except Rejected:
                continue
            if passes(origin, settings):
                batched = len(points) > 1 or bool(_BATCH.match(value or b""))
                found.append(Seen(origin, time, values, record, kafka_key, batched))
        if len(found) > _MOST_POINTS:
            break
    written = [each.time for each in found]
    times = read_times(written, settings.timestamp_unit, zone(settings.timezone)).tolist()
    return (each._replace(time=time) for each, time in zip(found, times, strict=True))


def for_metrics(points: Iterable[Seen], settings: InputSettings) -> dict[str, Any]:
    """What to change in `input`, so that each host's metrics are joined."""
    points = list(points)
    changes: dict[str, Any] = {}
    paths = settings.entity_paths
    if not paths or not any(owner(p.origin, p.kafka_key, paths) for p in points):
        paths = [h for h in HOSTS if any(p.origin.get(h) for p in points)][:1]
        if paths != settings.entity_paths:
            changes["entity"] = paths[0] if paths else None
    settings = settings.model_copy(update=changes)
    times: dict[Any, set[int]] = defaultdict(set)
    values: dict[str, dict[Any, set[str]]] = defaultdict(lambda: defaultdict(set))
    for origin, time, _, _, kafka_key, _ in points:
        entity, (tags, _) = owner(origin, kafka_key, paths), split_tags(origin, settings)
        times[entity, origin.name, *tags.items()].update({time} - {NO_TIME})
        for tag, value in tags.items():
            values[tag][entity].add(value)
    if not settings.bucket:
        gaps = [b - a for each in times.values() for a, b in pairwise(sorted(each))]
        pace = median(gaps or [0]) / 1000 / _JITTER
        changes["bucket"] = next((name for name, s in _BUCKETS.items() if s >= pace), "1d")
    if own := sorted(tag for tag, by_entity in values.items() if _names_the_host(by_entity)):
        changes["ignore_tags"] = [*settings.ignore_tags, *own]
    if counters := _unmarked_counters(points, settings):
        changes["counters"] = [*settings.counters, *counters]
    return changes


def _names_the_host(values: dict[Any, set[str]]) -> bool:
    """Such a tag would give every host features of its own, which all the others would lack."""
    return len(set().union(*values.values())) >= _MOST_GROWTH * max(map(len, values.values()))


def _unmarked_counters(points: list[Seen], settings: InputSettings) -> list[str]:
    """By their names, unless they fall."""
    last: dict[Any, float] = {}
    falls: dict[str, list[bool]] = defaultdict(list)
    for point in sorted(points, key=lambda point: point.time):
        for (metric, kind, _), value in zip(point.origin.measures, point.values, strict=True):
            if kind == Kind.GAUGE and _COUNTERS.fullmatch(metric):
                series, amount = (metric, point.kafka_key, str(point.origin.tags)), number(value)
                falls[metric].append((amount or 0) < last.get(series, 0))
                last[series] = amount or 0
    rising = (metric for metric, fell in sorted(falls.items()) if sum(fell) <= len(fell) / 20)
    return [
        m for m in rising if is_wanted([m], settings) and not any_matches([m], settings.counters)
    ]
