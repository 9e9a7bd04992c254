"""Stops before different metrics are learned as one feature, or different hosts as one model."""

import shlex
from dataclasses import dataclass
from typing import Any, NoReturn

import msgspec

from quesift.buckets.advice import HOSTS, Seen, for_metrics, points_in
from quesift.buckets.series import any_matches, owner, split_tags
from quesift.errors import SettingsError
from quesift.records.batch import Batch, Table
from quesift.records.metrics import may_hold_metrics
from quesift.records.rejection import quoted
from quesift.records.times import NO_TIME
from quesift.settings.input import InputSettings

_ENOUGH = 4
"""One stray record must not stop the daemon."""
_FIRST_RECORDS = 10_000
_LATER_SHARE = 0.01
_STRETCH = 200

_Series = tuple[str, dict[str, str]]
"""A metric's name and tags."""


class Pooled(SettingsError):
    """The records hold several series, and need these `changes` to the input settings."""

    def __init__(self, problem: str, changes: dict[str, Any], aim: str) -> None:
        self.problem, self.changes = problem, changes
        options = " ".join(
            f"--set input.{key}={_argument(value)}" for key, value in changes.items()
        )
        super().__init__(f"{problem}. {aim}, add: {options}")


@dataclass(slots=True)
class _Entity:
    series: Any
    latest: int
    earlier: Any = None
    overlaps: int = 0


class Pooling:
    """It only ever raises, so it is not saved, and after the first records it looks at a sample."""

    def __init__(self, settings: InputSettings) -> None:
        categories = [*settings.ignore_tags, *settings.categories]
        self._settings = settings.model_copy(update={"ignore_tags": categories})
        self._given = settings
        listed = [] if settings.features == "auto" else settings.features
        self._fields = tuple(path.removeprefix("fields.") for path in listed if path != "value")
        self._entities: dict[str | None, _Entity] = {}
        self._credit: float = _FIRST_RECORDS
        self._looked_at = self._batched = 0

    def check(self, batch: Batch | Table) -> None:
        """Raises Pooled."""
        if self._settings.bucket and self._settings.entity:
            return
        self._credit += _LATER_SHARE * len(batch)
        if isinstance(batch, Table) or self._credit < _STRETCH or self._settings.format != "auto":
            return
        batch = batch[: int(self._credit)]
        self._credit -= len(batch)
        if not may_hold_metrics(batch.values):
            return
        if len(self._entities) > 2 * self._settings.max_entities:
            self._entities.clear()
        points = list(points_in(batch, self._settings))
        if self._settings.bucket:
            for point in points:
                if host := self._host(point):
                    self._follow(point, (point.origin.name, host), point.origin.name, points)
            return
        self._looked_at += len(batch)
        self._batched += len({point.record for point in points if point.batched})
        if self._batched >= max(_ENOUGH, _LATER_SHARE * self._looked_at):
            self._stop("each record holds a batch of metrics, which cannot be one row", points)
        for point in points:
            if not point.batched and self._is_scored(point):
                origin, paths = point.origin, self._settings.entity_paths
                entity = owner(origin, point.kafka_key, paths)
                name = "" if "name" in self._given.categories else origin.name
                if entity is not None or not paths:
                    series = name, split_tags(origin, self._settings)[0]
                    self._follow(point, series, entity, points)

    def _is_scored(self, point: Seen) -> bool:
        metrics = [measure.metric for measure in point.origin.measures]
        return not self._fields or any(metric.endswith(self._fields) for metric in metrics)

    def _host(self, point: Seen) -> dict[str, str]:
        """Empty if the settings merge hosts."""
        for path in filter(point.origin.get, HOSTS):
            merged = any_matches([path, path.partition(".")[2]], self._given.ignore_tags)
            return {} if merged else {path: str(point.origin.get(path))}
        return {}

    def _follow(self, point: Seen, series: _Series, entity: str | None, points: list[Seen]) -> None:
        """A tag may change for good. Two series are pooled if they go on side by side."""
        known = self._entities.setdefault(entity, _Entity(series, point.time))
        if series != known.series:
            overlaps = point.time != NO_TIME and point.time <= known.latest
            known.overlaps += overlaps or series == known.earlier or point.time == NO_TIME
            if known.overlaps >= _ENOUGH:
                self._stop(f"{_difference(known.series, series)} would share one model", points)
            if overlaps:
                return
            known.earlier, known.series = known.series, series
        known.latest = max(known.latest, point.time)

    def _stop(self, problem: str, points: list[Seen]) -> NoReturn:
        raise Pooled(
            f"These records are metrics, and {problem}",
            for_metrics(points, self._given),
            "To join each entity's metrics by name",
        )


def _difference(one: _Series, other: _Series) -> str:
    if one[0] != other[0]:
        return f"different ones, such as {quoted(one[0])} and {quoted(other[0])},"
    tag = min(tag for tag, _ in one[1].items() ^ other[1].items())
    return f"the series of {quoted(one[0])} that differ in {quoted(tag)}"


def _argument(value: object) -> str:
    return shlex.quote(value if isinstance(value, str) else msgspec.json.encode(value).decode())
