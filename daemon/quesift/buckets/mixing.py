"""Finds the fields that tell series apart, in records that are in no metric format."""

import re
from collections import Counter
from itertools import compress, repeat
from typing import Any, NamedTuple

from quesift.buckets.pooling import Pooled
from quesift.features.choice import barred
from quesift.features.decoded import Fate
from quesift.features.labels import read_labels
from quesift.features.roles import is_clock
from quesift.records.batch import Batch, Table
from quesift.records.columns import Columns, each, listed
from quesift.records.metrics import read_points
from quesift.records.reader import Reader
from quesift.records.rejection import quoted
from quesift.records.values import name, number
from quesift.settings.input import InputSettings

_VALUE = re.compile("_?(metric.?)?value", re.IGNORECASE)
_SERIES = re.compile("_*((series|metric|measurement|variable)(.?name)?|name|field)_*", re.I)
_FEW, _SAMPLE, _STRIDE = 10, 1000, 53
_MOST_PAIRS = 1000


class Parting(NamedTuple):
    """What `input.entity` lacks."""

    names: list[str]
    """In the long form, where one field holds the values of every series, those that say which."""
    others: list[str]
    """A text field in which records of the same time differ, such as a host."""

    @property
    def problem(self) -> str | None:
        """Why `run` stops. Hosts may be pooled on purpose, but different metrics are not."""
        names = " and ".join(map(quoted, self.names))
        return f"The series named by {names} would share one model" if names else None

    def entity(self, settings: InputSettings) -> str | list[str]:
        paths = [*settings.entity_paths, *self.others, *self.names]
        return paths if paths[1:] else paths[0]


class Mixing:
    """Stops before a long form's series are learned as one. It only raises, so it is not saved."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings, self._reader = settings, Reader(settings)
        self._seen = 0
        self._counts: dict[str, Counter[tuple[Any, Any]]] = {}
        """For each field that may name series, the records of each entity and name."""

    def check(self, batch: Batch | Table) -> None:
        """Raises Pooled or RegistryUnavailable. After the first records it looks at a sample."""
        if self._seen >= _FEW and not self._counts:
            return
        early = batch[: max(_SAMPLE - self._seen, 0)]
        for sample in filter(len, [early, batch[len(early) :][-self._seen % _STRIDE :: _STRIDE]]):
            if names := self.varying(sample):
                parting = Parting(names, _others(batch, self._settings, names))
                problem = f"{parting.problem}. To pool them, put that in input.exclude"
                changes = {"entity": parting.entity(self._settings)}
                raise Pooled(problem, changes, "To give each its own")
        self._seen += len(batch)

    def varying(self, batch: Batch | Table) -> list[str]:
        """The fields that have by now named several series of one entity."""
        settings = self._settings
        if not self._counts:
            paths = _paths(self._columns(batch[:_FEW])) if _is_plain(batch) else []
            scored = paths if settings.features == "auto" else settings.features
            if any(_VALUE.fullmatch(path) and _is_free(path, settings) for path in scored):
                names = (p for p in paths if _SERIES.fullmatch(p) and _is_free(p, settings))
                self._counts = {path: Counter() for path in names}
        if self._counts:
            labels = read_labels(batch, columns := self._columns(batch), settings)
        for path, counts in self._counts.items():
            if len(counts) > _MOST_PAIRS:
                counts.clear()
            pairs = zip(
                labels.entities or repeat(None), each(name, columns.cells(path)), strict=False
            )
            counts.update(p for p in compress(pairs, labels.fates == Fate.READY) if p[1])
        return [path for path, counts in self._counts.items() if _are_series(counts)]

    def _columns(self, batch: Batch | Table) -> Columns:
        return self._reader.in_bulk(batch, self._reader.payloads(batch))


def parting_of(batch: Batch | Table, settings: InputSettings) -> Parting:
    names = Mixing(settings).varying(batch if isinstance(batch, Table) else batch[:_SAMPLE])
    return Parting(names, _others(batch, settings, names))


def _are_series(counts: Counter[tuple[Any, Any]]) -> bool:
    """A few stray records are none, and nor are names that do not come again."""
    commonest = {entity: count for (entity, _), count in reversed(counts.most_common())}
    rest, names = counts.total() - sum(commonest.values()), {name for _, name in counts}
    return rest >= max(_FEW, counts.total() / 100) and 2 * len(names) <= counts.total()


def _others(batch: Batch | Table, settings: InputSettings, names: list[str]) -> list[str]:
    """A series has many records, each at a time of its own."""
    if not _is_plain(batch):
        return []
    reader, batch = Reader(settings), batch[:_SAMPLE]
    labels = read_labels(batch, columns := reader.in_bulk(batch, reader.payloads(batch)), settings)
    ready = labels.fates == Fate.READY

    def distinct(*fields: Any) -> int:
        return len(set(compress(zip(*(map(str, f) for f in fields), strict=False), ready)))

    clock = [settings.timestamp] if settings.timestamp else [*filter(is_clock, _paths(columns))][:1]
    known = [labels.entities or repeat(None), *map(columns.cells, clock + names)]
    if not clock or distinct(*known) >= 0.6 * ready.sum():
        return []
    for path in _paths(columns):
        first = listed((cells := columns.cells(path))[ready.argmax() :][:1])[0]
        is_text = type(first) is str and number(first) is None and _is_free(path, settings)
        if is_text and 2 * distinct(cells) <= ready.sum() <= 1.01 * distinct(cells, *known):
            return [path]
    return []


def _is_plain(batch: Batch | Table) -> bool:
    return isinstance(batch, Table) or not any(map(read_points, batch.values[:_FEW]))


def _paths(columns: Columns) -> list[str]:
    first = list(columns.records.values())[:_FEW]
    return [*dict.fromkeys([*columns.named, *(path for one in first for path, _ in one.body())])]


def _is_free(path: str, settings: InputSettings) -> bool:
    return not barred(path, settings, ("",))
