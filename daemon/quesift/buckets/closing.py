"""The rows of spans that have closed."""

import math

import msgspec

from quesift.buckets.clocks import Clocks
from quesift.buckets.events import COUNT, Events, Vocabulary
from quesift.buckets.rows import Summary
from quesift.buckets.samples import Row, metric_features
from quesift.buckets.series import Series
from quesift.buckets.span import Span
from quesift.features.choice import some
from quesift.features.decoded import Notice
from quesift.records.rejection import quoted
from quesift.settings.input import InputSettings

_NAMES_LAST = 1440
_NEARLY_WHOLE = 0.95


class State(msgspec.Struct):
    """All that is saved of a partition's buckets."""

    clocks: Clocks
    vocabulary: Vocabulary
    series: dict[int, Series] = {}
    names: set[str] = set()
    """The features that spans have had since the span `names_since`."""
    names_since: int = 0
    offset: int = 0
    """Of the latest record."""


class Closing:
    """It remembers only what it has told the log."""

    def __init__(self, settings: InputSettings, events: Events) -> None:
        self._settings, self._events = settings, events
        self._told_merged: set[str] = set()
        self._told_full = False

    def summaries(self, state: State, end: float) -> tuple[list[Summary], list[Notice]]:
        """Takes the closed spans from the clocks. `end` is the time at which the input ended."""
        clocks, settings = state.clocks, self._settings
        closed, merged, surplus = [], set[str](), list[str]()
        for stream, span, offset in clocks.closed:
            row = (
                metric_features(stream, span, state.series, settings, merged) if span.cells else {}
            )
            if span.events or not span.records:
                row |= self._events.features(stream, span)
            for name, terms in settings.ratios.items():
                above, below = (row.get(term, math.nan) for term in terms)
                row[name] = above / below if below else math.nan
            start = span.number * clocks.length
            if span.events:
                _allow_for_ends(row, clocks.began - start, end - start, clocks.length)
            if not row.keys() <= state.names:
                surplus += _drop_surplus(row, span, state, settings.max_features)[:1]
            closed.append(Summary(offset, stream.entity, start, span, row))
        clocks.closed.clear()
        strays, clocks.strays = clocks.strays, 0
        return closed, self._notices(merged, surplus, strays)

    def _notices(self, merged: set[str], surplus: list[str], strays: int) -> list[Notice]:
        notices, settings = [], self._settings
        if (new := merged - self._told_merged) and len(self._told_merged) < settings.max_features:
            self._told_merged |= new
            how = "series that share a name are merged (rates are added, and gauges averaged)"
            message = f"{how}: {some([*map(quoted, sorted(new))])}"
            notices.append(Notice(message, warning=not settings.ignore_tags))
        if surplus and not self._told_full:
            self._told_full = True
            what = f"features past input.max_features are not scored, such as {quoted(surplus[0])}"
            notices.append(Notice(f"{what}; see input.features and input.ignore_tags", True))
        if strays:
            why = "their times are far ahead of their entity's other records"
            notices.append(Notice(f"{strays:,} record(s) are in no span: {why}", True))
        return notices


def _allow_for_ends(row: Row, began: float, ended: float, length: int) -> None:
    """A count over part of a span would pass for a drop. The times are from the span's start."""
    began = began if 0 < began < length else 0
    covered = ((ended + 1 if began <= ended < length else length) - began) / length
    if covered < _NEARLY_WHOLE:
        totals = [name for name in row if name == COUNT or name.endswith(".sum")]
        for name in totals:
            row[name] = row[name] / covered if len(totals) == len(row) else math.nan


def _drop_surplus(row: Row, span: Span, state: State, most: int) -> list[str]:
    """Each feature is a column for all entities, so their number is bounded as a whole."""
    if len(state.names) >= most and span.number - state.names_since >= _NAMES_LAST:
        state.names.clear()  # Those that are still sent come straight back.
    if not state.names:
        state.names_since = span.number
    new, room = sorted(row.keys() - state.names), max(most - len(state.names), 0)
    state.names.update(new[:room])
    for name in new[room:]:
        del row[name]
    return new[room:]
