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

_FEWEST_STEPS = 20
"""A late record or two in a short file are no disorder."""


def steps_of(
    times: NDArray[np.int64], owners: list[object], far: bool = False
) -> NDArray[np.int64]:
    """From each time to its owner's next one, or if `far`, to the one as near to the end."""
    series, steps = dict[object, list[int]](), list[int]()
    for time, owner in compress(zip(times.tolist(), owners, strict=True), times != NO_TIME):
        series.setdefault(owner, []).append(time)
    for one in series.values():
        steps += map(sub, one[: (len(one) - 1) // 2 : -1] if far else one[1:], one)
    return np.array(steps, np.int64)


def backward_shares(times: NDArray[np.int64], owners: list[object]) -> list[float]:
    """Of the steps to the next record, and of those to one far on."""
    steps = (steps_of(times, owners, far) for far in (False, True))
    return [float(np.sum(each < 0) / max(np.sum(each != 0), _FEWEST_STEPS)) for each in steps]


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
