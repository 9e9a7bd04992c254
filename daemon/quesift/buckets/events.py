"""Events into spans, and a closed span's events into features."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from quesift.buckets.clocks import Stream
from quesift.buckets.samples import LARGEST, Row
from quesift.buckets.series import is_wanted
from quesift.buckets.span import Span
from quesift.buckets.tally import Tally
from quesift.features.choice import barred, matches
from quesift.features.roles import role
from quesift.records.columns import Columns, each, listed, numbers_in
from quesift.records.values import label
from quesift.settings.input import InputSettings

COUNT = "count"
OTHER = "(other)"
_MOST_VALUES = 50
_MOST_VALUES_IN_A_SPAN = 1000
_MOST_FIELDS = 1000
_THIN_SHARE, _PLENTY, _NEWEST_WEIGHT = 0.25, 100, 1 / 60


class Vocabulary(msgspec.Struct):
    """What a partition's events have shown of their fields. It is saved."""

    spans: int = 0
    roles: dict[str, str | None] = {}
    """For each numeric field, why it is no measurement, or None."""
    values: dict[str, dict[str, bool]] = {}
    """For each category, the values that have a feature, and whether the warm-up had each."""


class Events:
    def __init__(self, settings: InputSettings, warmup: int) -> None:
        self._settings, self._warmup = settings, warmup
        self._shares = [percent / 100 for percent in settings.percentiles]
        self._suffixes = [f".p{percent:g}" for percent in settings.percentiles]
        terms = [term for pair in settings.ratios.values() for term in pair]
        self._summed = {*settings.sums, *(t[:-4] for t in terms if t.endswith(".sum"))}
        self._wanted: dict[tuple[str, tuple[str, ...]], bool] = {}
        self.vocabulary = Vocabulary()

    def add(self, columns: Columns, indexes: list[int], spans: list[Span]) -> None:
        """Counts the records at these indexes, each in its span."""
        _, firsts, groups = np.unique(list(map(id, spans)), return_index=True, return_inverse=True)
        owners = [spans[first] for first in firsts.tolist()]
        order = np.argsort(groups, kind="stable")
        rows, groups = np.array(indexes)[order], groups[order]
        for path in self._paths(columns):
            values = numbers_in(columns.cells(path, np.nan))[rows]
            there = np.abs(values) < LARGEST
            data = values[there].tobytes()
            for span, start, end in _slices(owners, groups[there]):
                tally = span.numbers.get(path)
                if tally is None:
                    tally = span.numbers[path] = Tally()
                tally.add(data[8 * start : 8 * end])
        for path in self._settings.categories:
            labels = np.array(each(label, columns.cells(path)), object)[rows].tolist()
            for span, start, end in _slices(owners, groups):
                _count_labels(span.labels.setdefault(path, {}), labels[start:end])
        for path in self._settings.copy_fields:
            cells = listed(columns.cells(path))
            for index, span in zip(indexes, spans, strict=True):
                span.copy(path, cells[index])
        for span in owners:
            if len(span.numbers) > _MOST_FIELDS:
                span.numbers = dict(sorted(span.numbers.items())[:_MOST_FIELDS])

    def _paths(self, columns: Columns) -> list[str]:
        """The fields that may be numbers to summarise."""
        scope = columns.scopes[0]
        found = {(p[len(scope) :], columns.scopes) for p in columns.named if p.startswith(scope)}
        for record in columns.records.values():
            found.update((path, record.scopes) for path, _ in record.body())
        if len(self._wanted) > 10 * _MOST_FIELDS:
            self._wanted.clear()
        for path, scopes in found - self._wanted.keys():
            spellings = [scopes[0].removeprefix(scope) + path for scope in scopes]
            self._wanted[path, scopes] = (
                bool(path)
                and not barred(path, self._settings, scopes)
                and is_wanted(spellings, self._settings)
            )
        return sorted({path for path, scopes in found if self._wanted[path, scopes]})

    def features(self, stream: Stream, span: Span) -> Row:
        row: Row = {COUNT: span.events}
        # When traffic collapses, the level and tail of the few events left are mostly chance, and
        # would take the blame that is the count's.
        is_thin = span.events < min(_THIN_SHARE * stream.usual_events, _PLENTY)
        if span.events:
            weight = _NEWEST_WEIGHT if stream.usual_events else 1
            stream.usual_events += weight * (span.events - stream.usual_events)
        for path in sorted(span.numbers):
            if self._is_measurement(path, span.numbers[path]):
                count, total, percentiles = span.numbers[path].summary(self._shares)
                row[path + ".mean"] = math.nan if is_thin else total / count
                if path in self._summed:
                    row[path + ".sum"] = total
                for suffix, value in zip(self._suffixes, percentiles, strict=True):
                    row[path + suffix] = math.nan if is_thin else value
        for path in self._summed:
            row.setdefault(path + ".sum", 0.0)
        if span.events:
            self.vocabulary.spans += 1
            for path, counts in span.labels.items():
                self._add_shares(row, path, counts, span.events)
        return row

    def _is_measurement(self, path: str, tally: Tally) -> bool:
        roles, settings = self.vocabulary.roles, self._settings
        if path in roles and roles[path] is None:
            return True
        named = [*self._summed, *settings.log]
        if settings.features != "auto" or (named and matches(path, named, ("",))):
            return True
        if path not in roles and len(roles) < _MOST_FIELDS:
            values = np.frombuffer(bytes(tally.recent))
            roles[path] = role(path, values, np.zeros(len(values), np.intp))
        return roles.get(path, "one too many") is None

    def _add_shares(self, row: Row, path: str, counts: dict[str, int], events: int) -> None:
        """A value that is new after the warm-up also counts as OTHER, which is scored at once."""
        known = self.vocabulary.values.setdefault(path, {})
        if len(known) < _MOST_VALUES:
            new = sorted(counts.keys() - known.keys() - {OTHER}, key=lambda v: (-counts[v], v))
            for value in new[: _MOST_VALUES - len(known)]:
                known[value] = self.vocabulary.spans <= self._warmup
        for value in known:
            row[f"{path}={value[:200]}"] = counts.get(value, 0) / events
        row[f"{path}={OTHER}"] = sum(n for v, n in counts.items() if not known.get(v)) / events


def _slices(owners: list[Span], groups: NDArray[np.intp]) -> Iterator[tuple[Span, int, int]]:
    """`groups` are places in `owners`, in rising order."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    bounds = pairwise([*starts.tolist(), len(groups)])
    return ((owners[g], *each) for g, each in zip(groups[starts].tolist(), bounds, strict=True))


def _count_labels(counts: dict[str, int], labels: list[str | None]) -> None:
    for value, times in Counter(labels).items() if len(labels) > 1 else [(labels[0], 1)]:
        if value is not None:
            key = value if value in counts or len(counts) < _MOST_VALUES_IN_A_SPAN else OTHER
            counts[key] = counts.get(key, 0) + times
