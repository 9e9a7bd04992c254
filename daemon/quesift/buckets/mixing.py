"""Finds the long form, in which a field says which metric each record's value is of."""

import re
from collections import Counter
from itertools import compress, repeat
from typing import Any, NamedTuple

from quesift.buckets.hosts import Hosts, find_hosts, is_free, is_plain, paths_in
from quesift.buckets.pooling import Pooled
from quesift.features.decoded import Fate
from quesift.features.labels import read_labels
from quesift.records.batch import Batch, Table
from quesift.records.columns import Columns, each
from quesift.records.reader import Reader
from quesift.records.rejection import quoted
from quesift.records.values import name
from quesift.settings.input import InputSettings

_VALUE = re.compile("_?(metric.?)?value", re.IGNORECASE)
_SERIES = re.compile("_*((series|metric|measurement|variable)(.?name)?|name|field)_*", re.I)
_FEW, _SAMPLE, _STRIDE = 10, 1000, 53
_MOST_PAIRS = 1000


class Parting(NamedTuple):
    """What `input.entity` lacks."""

    names: list[str]
    """In the long form, where one field holds the values of every series, those that say which."""
    hosts: Hosts | None

    @property
    def problem(self) -> str | None:
        """Why `run` stops. Hosts that are alike may be pooled, but different metrics are not."""
        if names := " and ".join(map(quoted, self.names)):
            return f"The series named by {names} would share one model"
        return self.hosts.problem if self.hosts and self.hosts.differing else None

    def entity(self, settings: InputSettings) -> str | list[str]:
        paths = [*settings.entity_paths, *([self.hosts.path] if self.hosts else []), *self.names]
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
                parting = Parting(names, find_hosts(batch, self._settings, names))
                problem = f"{parting.problem}. To pool them, put that in input.exclude"
                changes = {"entity": parting.entity(self._settings)}
                raise Pooled(problem, changes, "To give each its own")
        self._seen += len(batch)

    def varying(self, batch: Batch | Table) -> list[str]:
        """The fields that have by now named several series of one entity."""
        settings = self._settings
        if not self._counts:
            paths = paths_in(self._columns(batch[:_FEW])) if is_plain(batch) else []
            scored = paths if settings.features == "auto" else settings.features
            if any(_VALUE.fullmatch(path) and is_free(path, settings) for path in scored):
                names = (p for p in paths if _SERIES.fullmatch(p) and is_free(p, settings))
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
    return Parting(names, find_hosts(batch, settings, names))


def _are_series(counts: Counter[tuple[Any, Any]]) -> bool:
    """A few stray records are none, and nor are names that do not come again."""
    commonest = {entity: count for (entity, _), count in reversed(counts.most_common())}
    rest, names = counts.total() - sum(commonest.values()), {name for _, name in counts}
    return rest >= max(_FEW, counts.total() / 100) and 2 * len(names) <= counts.total()
