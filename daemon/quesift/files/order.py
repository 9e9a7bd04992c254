"""Tells records that are out of time order, and rearranges them."""

from dataclasses import replace
from itertools import chain, compress
from operator import sub
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from quesift.records.batch import Batch, Table
from quesift.records.columns import listed
from quesift.records.times import NO_TIME

Piece = Batch | Table


def steps_of(times: NDArray[np.int64], owners: list[object], parts: int = 0) -> NDArray[np.int64]:
    """From each time to its owner's next one, or to the one 1/`parts` of its series later."""
    series, steps = dict[object, list[int]](), list[int]()
    for time, owner in compress(zip(times.tolist(), owners, strict=True), times != NO_TIME):
        series.setdefault(owner, []).append(time)
    for one in series.values():
        steps += map(sub, one[max(len(one) // parts, 1) if parts else 1 :], one)
    return np.array(steps, np.int64)


def backward_shares(times: NDArray[np.int64], owners: list[object]) -> list[float]:
    """Of the steps to the next record, and of those to one far on."""
    steps = (steps_of(times, owners, parts) for parts in (0, 3))
    return [float(np.sum(each < 0) / max(np.sum(each != 0), 1)) for each in steps]


def rearranged(pieces: list[Piece], order: list[int]) -> Piece:
    first, offsets = pieces[0], range(len(order))
    if isinstance(first, Batch):
        batches = cast(list[Batch], pieces)
        values = [value for batch in batches for value in batch.values]
        times = [time for batch in batches for time in batch.timestamps or ()]
        return replace(
            first,
            offsets=offsets,
            timestamps=[times[i] for i in order] if times else None,
            keys=[None] * len(order),
            values=[values[i] for i in order],
        )
    tables = cast(list[Table], pieces)
    faults = {t.offsets[i]: fault for t in tables for i, fault in t.rejections.items()}
    return replace(
        first,
        offsets=offsets,
        columns={path: _joined([t.columns[path] for t in tables])[order] for path in first.columns},
        rejections={new: faults[old] for new, old in enumerate(order) if old in faults},
    )


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """A column's type may change from one table to the next."""
    if len({(part.dtype, part.shape[1:]) for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter(chain(*map(listed, parts)), object)
