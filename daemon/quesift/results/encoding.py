"""Outcomes as strict JSON: results, the headers of dead letters, and incident events."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from quesift.records.batch import Batch
from quesift.records.times import NO_TIME
from quesift.results.incident import Blamed
from quesift.results.outcomes import Explanations, Extent, Outcome, Outcomes
from quesift.results.ranges import Range, by_feature

_LABELS = np.array([outcome.label for outcome in Outcome], dtype=object)
_ENCODER = msgspec.json.Encoder()

Messages = tuple[Sequence[bytes | None], list[bytes]]
"""Keys and values, to publish."""


class _Result(msgspec.Struct, gc=False, omit_defaults=True):
    """One record's result. msgspec writes NaN as null."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None
    entity: str | None
    status: str
    score: float
    anomaly: bool
    que: float
    regime: int | None
    model: int | None
    records: int | None = None
    first_offset: int | None = None
    last_offset: int | None = None
    explanation: list[Blamed] | None = None
    ranges: dict[str, Range] | None = None
    silenced: bool | None = None
    imputed: tuple[str, ...] | None = None
    reason: str | None = None
    reason_code: str | None = None
    fields: dict[str, Any] | None = None


_OPTIONAL = _Result.__struct_fields__[-len(_Result.__struct_defaults__) :]


def json_lines(outcomes: Outcomes) -> bytes:
    """One line for every record, whatever its status."""
    return _ENCODER.encode_lines(_results(outcomes))


def result_messages(outcomes: Outcomes) -> Messages:
    """The results of the scored and warming records of a Batch, under the input's keys."""
    assert isinstance(outcomes.batch, Batch)
    keys, results = outcomes.batch.keys, _results(outcomes)
    published = outcomes.status <= Outcome.WARMING_UP.value
    if not published.all():
        wanted = published.tolist()
        keys, results = list(compress(keys, wanted)), compress(results, wanted)
    # JSON escapes a line break, and one call is quicker than one for each.
    values = _ENCODER.encode_lines(results).split(b"\n")
    values.pop()
    return keys, values


def dead_letter_headers(outcomes: Outcomes, index: int) -> list[tuple[str, bytes]]:
    """A rejected record's position and reason, to follow its own headers."""
    batch, rejection = outcomes.batch, outcomes.rejections[index]
    facts = {
        "topic": batch.topic,
        "partition": batch.partition,
        "offset": batch.offsets[index],
        "reason": rejection.message,
        "reason_code": rejection.reason,
    }
    return [(f"quesift.{name}", str(fact).encode()) for name, fact in facts.items()]


def incident_messages(outcomes: Outcomes) -> Messages:
    """The incident events. They are keyed by id, so that a close never overtakes its open."""
    events = outcomes.incidents
    return [event.id.encode() for event in events], list(map(_ENCODER.encode, events))


def incident_lines(outcomes: Outcomes) -> bytes:
    """The same events, a line each."""
    return _ENCODER.encode_lines(outcomes.incidents)


def _results(outcomes: Outcomes) -> Iterator[_Result]:
    """Columns become records inside map(), which runs no Python code for a record.

    Each is encoded and freed before the next is made, so that all use the same warm memory.
    """
    batch, optional = outcomes.batch, _optional_columns(outcomes)
    used = max(map(_OPTIONAL.index, optional), default=-1) + 1
    return map(
        _Result,
        repeat(batch.topic),
        repeat(batch.partition),
        batch.offsets,
        _nullable(outcomes.timestamps, NO_TIME),
        outcomes.entities or repeat(None),
        _LABELS.take(outcomes.status).tolist(),
        outcomes.score.tolist(),
        outcomes.anomaly.tolist(),
        outcomes.que.tolist(),
        _nullable(outcomes.regime, -1),
        _nullable(outcomes.model, -1),
        *(optional.get(name, repeat(None)) for name in _OPTIONAL[:used]),
    )


def _optional_columns(outcomes: Outcomes) -> dict[str, Iterable[Any]]:
    """Those that some record has."""
    columns: dict[str, Iterable[Any]] = {}

    def scatter(name: str, indexes: Iterable[int], values: Iterable[Any]) -> None:
        column: list[Any] = [None] * len(outcomes)
        for index, value in zip(indexes, values, strict=True):
            column[index] = value
        columns[name] = column

    if extents := outcomes.extents:
        for name, values in zip(Extent._fields, zip(*extents.values(), strict=True), strict=True):
            scatter(name, extents, values)
    if explanations := outcomes.explanations:
        scatter("explanation", outcomes.anomaly.nonzero()[0].tolist(), _blames(explanations))
    if ranges := outcomes.ranges:
        scatter("ranges", ranges.records.tolist(), by_feature(ranges))
    if silenced := outcomes.silenced.nonzero()[0].tolist():
        scatter("silenced", silenced, [True] * len(silenced))
    if imputed := outcomes.imputed:
        scatter("imputed", imputed, imputed.values())
    if rejections := outcomes.rejections:
        scatter("reason", rejections, [each.message for each in rejections.values()])
        scatter("reason_code", rejections, [each.reason for each in rejections.values()])
    if copied := outcomes.copied:
        rows = zip(*copied.values(), strict=True)
        columns["fields"] = (dict(zip(copied, row, strict=True)) for row in rows)
    return columns


def _nullable(column: NDArray[np.int64] | None, absent: int) -> Iterable[int | None]:
    if column is None:
        return repeat(None)
    values: list[int | None] = column.tolist()
    for index in (column == absent).nonzero()[0].tolist():
        values[index] = None
    return values


def _blames(explanations: Explanations) -> list[list[Blamed]]:
    named = explanations.feature >= 0
    blames = list(
        map(
            Blamed,
            map(explanations.names.__getitem__, explanations.feature[named].tolist()),
            explanations.share[named].tolist(),
            explanations.value[named].tolist(),
            explanations.expected[named].tolist(),
        )
    )
    rates = np.array([explanations.rate[named], explanations.expected_rate[named]])
    for index in np.isfinite(rates).all(axis=0).nonzero()[0].tolist():
        blames[index].rate, blames[index].expected_rate = rates[:, index].tolist()
    ends = named.sum(axis=1).cumsum().tolist()
    return [blames[start:end] for start, end in zip([0, *ends], ends, strict=False)]
