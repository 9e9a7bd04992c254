"""Whose a point is, and which feature each of its numbers belongs to."""

import json
import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from quesift.features.choice import matches
from quesift.features.labels import bad_entity, entity_of, is_among
from quesift.records.metrics.points import Key, Kind, Measure, Origin, origin_of
from quesift.records.rejection import Reason, Rejected, Rejection
from quesift.records.values import MAX_NAME_LENGTH, name, number
from quesift.settings.input import KEY, InputSettings

# These differ from host to host, or from one start to the next, for what is the same metric.
_INCIDENTAL = re.compile(
    r"scope\.name|resource\.(?!host\.name$)((host|os|cloud|telemetry)\..*|.*\.(id|uid|version)"
    r"|process\.(pid|parent_pid|command.*|runtime\..*))"
)
# The Prometheus convention for counters, less Telegraf's own gauges that end the same way.
_TOTAL = re.compile(
    r"(?!(mem(_(high|low|swap|vmalloc|huge_pages))?|swap|disk(_inodes)?|processes)_total$).*_total"
)
_PLAIN = re.compile(r'[^,={}"]*')
_LONGEST_NAME = 900
_CACHE_BYTES = 1 << 27
_OVERFLOWS = 20
_BYTES_AN_ENTRY = 300


class Series(msgspec.Struct, frozen=True, array_like=True, gc=False):
    metric: str
    tags: str
    """As they follow the metric in a feature's name."""
    kind: Kind
    bound: float | None = None
    """For a bucket of a histogram, the largest value that it counts."""
    unsure: bool = False
    """A counter only if it proves to be one of a `_sum` and a `_count`."""


class Plan(NamedTuple):
    """What to do with the points of one origin."""

    entity: str | None
    columns: list[tuple[int, bool] | None]
    """For each of its numbers, the series' key and whether it is a counter. None to leave it."""
    series: dict[int, Series]
    copies: dict[str, Any]


class Plans:
    """A cache: nothing here is part of a partition's state."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self.keyed = KEY in settings.entity_paths
        self.known: dict[Key, Plan | Rejection | None] = {}
        """By key, with Kafka's if that names the entity. None for what the settings leave out."""
        self._bytes = 0

    def make(self, key: Key, kafka_key: bytes | None) -> Plan | Rejection | None:
        plan: Plan | Rejection | None
        try:
            plan = self._plan(origin_of(key), kafka_key)
        except Rejected as fault:
            plan = fault.rejection
        series = len(plan.series) if isinstance(plan, Plan) else 0
        self._bytes += len(repr(key)) + _BYTES_AN_ENTRY * (1 + series)
        # Series come round in turn, so a full cache that made room at once would never hit.
        if self._bytes > _OVERFLOWS * _CACHE_BYTES:
            self.forget()
        elif self._bytes <= _CACHE_BYTES:
            self.known[(key, kafka_key) if self.keyed else key] = plan
        return plan

    def forget(self) -> None:
        self.known.clear()
        self._bytes = 0

    def _plan(self, origin: Origin, kafka_key: bytes | None) -> Plan | Rejection | None:
        settings = self._settings
        if not passes(origin, settings):
            return None
        entity = owner(origin, kafka_key, settings.entity_paths)
        if settings.entity and entity is None:
            return bad_entity(settings)
        if len(origin.measures) > settings.max_features:
            return TOO_MANY_SERIES
        named, unnamed = split_tags(origin, settings)
        plan = Plan(entity, [], {}, {path: origin.get(path) for path in settings.copy_fields})
        for measure in origin.measures:
            series = self._series(measure, named)
            if series is None:
                plan.columns.append(None)
                continue
            key = xxh3_64_intdigest(msgspec.msgpack.encode((series, unnamed)))
            plan.columns.append((key, series.kind == Kind.COUNTER))
            plan.series[key] = series
        return plan if plan.series else None

    def _series(self, measure: Measure, named: dict[str, str]) -> Series | None:
        metric, kind, tags = measure.metric, measure.kind, named | dict(measure.tags)
        bound = None
        if metric.endswith("_bucket") and "le" in tags:
            bound = math.inf if tags["le"].lower() in ("inf", "+inf") else number(tags["le"])
            if bound is not None:
                del tags["le"]
        text = _braces(tags)
        if len(metric + text) > _LONGEST_NAME:
            digest = xxh3_64_hexdigest(msgspec.msgpack.encode(metric + text))
            metric, text = metric[-_LONGEST_NAME // 2 :], f"{{{digest}}}"
        paired = metric.endswith(("_sum", "_count"))
        spellings = [metric, metric + text]
        if paired or bound is not None:
            spellings.append(metric.rpartition("_")[0])
        if not is_wanted(spellings, self._settings):
            return None
        if kind != Kind.GAUGE:
            return Series(metric, text, kind, bound)
        if (
            bound is not None
            or _TOTAL.fullmatch(metric)
            or any_matches(spellings, self._settings.counters)
        ):
            return Series(metric, text, Kind.COUNTER, bound)
        return Series(metric, text, Kind.COUNTER if paired else Kind.GAUGE, unsure=paired)


TOO_MANY_SERIES = Rejection(
    Reason.TOO_MANY_FEATURES,
    "the entity has more series than input.max_features: list those to score in input.features",
)


def passes(origin: Origin, settings: InputSettings) -> bool:
    return all(is_among(choices, origin.get(path)) for path, choices in settings.filter.items())


def owner(origin: Origin, kafka_key: bytes | None, paths: Iterable[str]) -> str | None:
    return entity_of([kafka_key if path == KEY else origin.get(path) for path in paths])


def split_tags(origin: Origin, settings: InputSettings) -> tuple[dict[str, str], list[Any]]:
    """The tags that name a feature, and those that only tell its series apart."""
    named, unnamed = {}, []
    for path, value in sorted(origin.tags.items()):
        tag = path.partition(".")[2]
        if path in settings.entity_paths or value in (None, ""):
            continue
        text = name(value) or json.dumps(value, sort_keys=True)
        if _INCIDENTAL.fullmatch(path) or any_matches([path, tag], settings.ignore_tags):
            unnamed.append((path, text))
        else:
            named[path if tag in named else tag] = text
    return named, unnamed


def is_wanted(spellings: list[str], settings: InputSettings) -> bool:
    listed = settings.features == "auto" or any_matches(spellings, settings.features)
    return listed and not any_matches(spellings, settings.exclude)


def any_matches(spellings: list[str], patterns: Iterable[str]) -> bool:
    return bool(patterns) and _matches(
        tuple(s[:MAX_NAME_LENGTH] for s in spellings), tuple(patterns)
    )


@lru_cache(1 << 14)
def _matches(spellings: tuple[str, ...], patterns: tuple[str, ...]) -> bool:
    """Every host asks about the same names."""
    return any(matches(each, patterns, ("",)) for each in spellings)


def _braces(tags: dict[str, str]) -> str:
    pairs = [
        f"{tag}={value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)}"
        for tag, value in sorted(tags.items())
    ]
    return "{" + ",".join(pairs) + "}" if pairs else ""
