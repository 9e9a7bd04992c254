"""The outcomes of a batch that was scored in pieces, because its features changed on the way."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate, chain
from typing import Any

import numpy as np

from quesift.records.batch import Batch, Table
from quesift.results.outcomes import Explanations, Outcomes, Ranges


def joined(batch: Batch | Table, pieces: Sequence[Outcomes]) -> Outcomes:
    if len(pieces) == 1:
        return pieces[0]
    starts = list(accumulate(map(len, pieces[:-1]), initial=0))
    whole: dict[str, Any] = {"batch": batch}
    for name in (field.name for field in fields(Outcomes) if field.name != "batch"):
        each = [getattr(piece, name) for piece in pieces]
        given = [pair for pair in zip(starts, each, strict=True) if pair[1] is not None]
        if name == "copied":
            whole[name] = {path: list(chain(*(one[path] for one in each))) for path in each[0]}
        else:
            whole[name] = _join(*zip(*given, strict=True)) if given else None
    return Outcomes(**whole)


def _join(starts: Sequence[int], values: Sequence[Any]) -> Any:
    match values[0]:
        case np.ndarray():
            return np.concatenate(values)
        case list():
            return list(chain(*values))
        case dict():
            pairs = zip(starts, values, strict=True)
            return {start + index: item for start, each in pairs for index, item in each.items()}
        case Explanations():
            return _explanations(values)
        case Ranges():
            return _ranges(starts, values)
    return sum(values)


def _places(pieces: Sequence[Explanations | Ranges]) -> dict[str, int]:
    return {name: i for i, name in enumerate(dict.fromkeys(chain(*(p.names for p in pieces))))}


def _explanations(pieces: Sequence[Explanations]) -> Explanations:
    places, widest = _places(pieces), max(piece.feature.shape[1] for piece in pieces)

    def stacked(tables: list[Any], filler: int) -> Any:
        padding = (np.full((len(t), widest - t.shape[1]), filler) for t in tables)
        return np.concatenate([np.hstack(pair) for pair in zip(tables, padding, strict=True)])

    features = [np.array([*map(places.get, p.names), -1])[p.feature] for p in pieces]
    numbers = "share", "value", "expected", "rate", "expected_rate"
    others = ([getattr(p, name) for p in pieces] for name in numbers)
    return Explanations(tuple(places), stacked(features, -1), *(stacked(t, 0) for t in others))


def _ranges(starts: Sequence[int], pieces: Sequence[Ranges]) -> Ranges:
    places, tables = _places(pieces), []
    for piece in pieces:
        table = np.full((5, len(piece.records), len(places)), np.nan)
        columns = [places[name] for name in piece.names]
        table[:, :, columns] = piece.value, piece.expected, piece.low, piece.high, piece.is_rate
        tables.append(table)
    records = [start + piece.records for start, piece in zip(starts, pieces, strict=True)]
    value, expected, low, high, is_rate = np.concatenate(tables, axis=1)
    return Ranges(np.concatenate(records), tuple(places), value, expected, low, high, is_rate == 1)
