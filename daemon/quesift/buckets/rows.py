"""Closed spans as a table for the decoder, and its outcomes among those of the unused records."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quesift.buckets.events import COUNT
from quesift.buckets.samples import Row
from quesift.buckets.span import Span
from quesift.features.decoded import Decoded, Fate, Notice, Rows
from quesift.records.batch import Batch, Table
from quesift.records.rejection import Rejection
from quesift.records.times import NO_TIME
from quesift.results.outcomes import Extent, Outcome, Outcomes, Ranges
from quesift.settings.input import KEY, InputSettings

_START = "span start"
_ALREADY_WHOLE = {"batch", "entities", "copied", "rejections"}

Unused = dict[int, Rejection | None]
"""By offset, the records that were rejected, and with None those that were skipped."""


class _SpanSettings(InputSettings):
    counts = (COUNT,)


def decoder_settings(settings: InputSettings) -> InputSettings:
    """The settings under which a decoder reads what it is given: records, or their spans."""
    if not settings.bucket:
        return settings
    return _SpanSettings(
        entity=_entity_column(settings),
        timestamp=_START,
        timestamp_unit="ms",
        **settings.model_dump(include={"log", "lags", "max_features", "timezone"}),
    )


def _entity_column(settings: InputSettings) -> str | None:
    return " and ".join(settings.entity_paths).replace(KEY, "Kafka's key") or None


class Summary(NamedTuple):
    """A span that has closed."""

    offset: int
    """The record on whose arrival it did."""
    entity: str | None
    start: int
    span: Span
    row: Row


@dataclass(frozen=True, slots=True)
class Spans:
    """What came of a batch."""

    source: Batch | Table
    closed: list[Summary]
    unused: Unused
    features: list[str]
    """Those of the rows that are to be scored."""
    notices: list[Notice]
    settings: InputSettings
    bucketed: int = 0
    """How many of the batch's records went into spans."""

    def table(self, filled: bool = False) -> Table:
        """If `filled`, missing values are zeros."""
        closed = self.closed
        values = np.full((len(self.features) + 1, len(closed)), np.nan)
        places = {feature: place for place, feature in enumerate(self.features)}
        alike: dict[tuple[str, ...], list[int]] = {}
        for index, each in enumerate(closed):
            alike.setdefault(tuple(each.row), []).append(index)
        for names, indexes in alike.items():
            block = np.array([[*closed[index].row.values()] for index in indexes], np.float64)
            values[np.ix_([places.get(name, -1) for name in names], indexes)] = block.T
        values = np.nan_to_num(values) if filled else values
        columns: dict[str, NDArray[Any]] = dict(zip(self.features, values[:-1], strict=True))
        columns[_START] = np.array([each.start for each in closed], np.int64)
        if column := _entity_column(self.settings):
            columns[column] = np.array([each.entity for each in closed], object)
        offsets = [each.offset for each in closed]
        return Table(self.source.topic, self.source.partition, offsets, columns)

    def messages(self) -> Batch:
        """A stand-in record for each row of the table, keyed by its entity."""
        offsets = [each.offset for each in self.closed]
        return self._batch(offsets, [each.entity for each in self.closed], {})

    def complete(self, outcomes: Outcomes) -> Outcomes:
        """Adds to the table's outcomes what the table could not hold."""
        # A span may have no feature yet, as a counter's first has no rate.
        outcomes.status[list(outcomes.rejections)] = Outcome.WARMING_UP
        outcomes.rejections = {}
        outcomes.bucketed = self.bucketed
        outcomes.notices[:0] = self.notices
        spans = [each.span for each in self.closed]
        outcomes.extents = dict(
            enumerate(Extent(s.records, s.first_offset, s.last_offset) for s in spans)
        )
        outcomes.copied = {
            path: [span.copied(path) for span in spans] for path in self.settings.copy_fields
        }
        return self._among_unused(outcomes) if self.unused else outcomes

    def _among_unused(self, scored: Outcomes) -> Outcomes:
        """All in order of offset. Unused records may be most of a topic, so they get no rows."""
        offsets = np.array([*scored.batch.offsets, *self.unused])
        order = offsets.argsort(kind="stable")
        at, others = np.split(order.argsort(), [len(scored)])

        def spread(values: list[Any]) -> list[Any]:
            padded = values + [None] * len(others)
            return list(map(padded.__getitem__, order.tolist()))

        faults = zip(others.tolist(), self.unused.values(), strict=True)
        rejections = {index: rejection for index, rejection in sorted(faults) if rejection}
        fates = np.full(len(order), Fate.SKIPPED, np.uint8)
        fates[list(rejections)] = Fate.REJECTED
        entities = spread([each.entity for each in self.closed])
        decoded = Decoded(
            fates,
            rejections,
            Rows(np.empty((0, 0)), None, None),
            entities if self.settings.entity else None,
            np.full(len(order), NO_TIME),
            {path: spread(values) for path, values in scored.copied.items()},
            {},
        )
        whole = Outcomes.unscored(
            self._batch(offsets[order].tolist(), entities, rejections), decoded
        )
        for name in {each.name for each in fields(Outcomes)} - _ALREADY_WHOLE:
            match value := getattr(scored, name):
                case np.ndarray():
                    getattr(whole, name)[at] = value
                case dict():
                    setattr(whole, name, {int(at[index]): item for index, item in value.items()})
                case Ranges():
                    setattr(whole, name, replace(value, records=at[value.records]))
                case _:
                    setattr(whole, name, value)
        return whole

    def _batch(
        self, offsets: list[int], entities: list[str | None], rejections: dict[int, Rejection]
    ) -> Batch:
        """A rejected record stays whole, to be a dead letter."""
        source = self.source
        keys = [entity.encode() if entity else None for entity in entities]
        values: list[bytes | None] = [None] * len(offsets)
        if isinstance(source, Table) or not (offsets and len(source)):
            return Batch(source.topic, source.partition, offsets, None, keys, values)
        causes = np.searchsorted(source.offsets, offsets).tolist()
        for index in rejections:
            keys[index], values[index] = source.keys[causes[index]], source.values[causes[index]]
        stamps = source.timestamps and [source.timestamps[cause] for cause in causes]
        place = source.topic, source.partition
        return Batch(*place, offsets, stamps, keys, values, lambda i: source.headers(causes[i]))
