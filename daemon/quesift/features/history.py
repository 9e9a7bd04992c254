"""Features that look back at an entity's earlier records, for all entities of a batch at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

LARGEST = float(np.finfo(np.float64).max)


class _Series(NamedTuple):
    """Places in one long series, in which each entity's history is followed by its new rows."""

    slots: Indexes
    """(e,) The entities that have rows."""
    rows: Indexes
    """(m,) Where each row goes."""
    old: Indexes
    """(e, depth) Where each history goes."""
    new: Indexes
    """(e, depth) What becomes each history."""

    def of(self, histories: Floats, rows: Floats) -> Floats:
        series = np.empty((self.old.size + len(rows), rows.shape[1]))
        series[self.old] = histories[self.slots].reshape(*self.old.shape, rows.shape[1])
        series[self.rows] = rows
        return series


def _series(slots: Indexes, depth: int) -> _Series:
    present, entity, counts = np.unique(slots, return_inverse=True, return_counts=True)
    rows = np.empty(len(slots), np.intp)
    rows[np.argsort(slots, kind="stable")] = np.arange(len(slots))
    new = (np.cumsum(counts + depth) - depth)[:, None] + np.arange(depth)
    return _Series(present, rows + depth * (entity + 1), new - counts[:, None], new)


def lagged(rows: Floats, lags: Sequence[int], slots: Indexes, recent: Floats) -> list[Floats]:
    """For each lag, the rows that many records ago. `recent` holds each slot's, oldest first."""
    at = _series(slots, max(lags))
    series = at.of(recent, rows)
    recent[at.slots] = series[at.new].reshape(len(at.slots), recent.shape[1])
    return [series[at.rows - lag] for lag in lags]


def rates(counts: Floats, times: NDArray[np.int64] | None, slots: Indexes, last: Floats) -> Floats:
    """Each counter's rise a second since its last known value, or a record if there are no times.

    `last` holds each slot's known values, and then their times. A fall is a reset. What was
    counted before it is unknown, so the rate is missing.
    """
    at, columns = _series(slots, 1), np.arange(counts.shape[1])
    last_values, last_times = np.hsplit(last, 2)
    old, new = at.old[:, 0], at.new[:, 0]
    values = at.of(last_values, counts)
    # Without a time, each record counts as a second, and `last` holds the age as a negative time.
    stamps = np.full(len(counts), -1000) if times is None else np.maximum(times, -1000)
    clock = at.of(last_times, np.broadcast_to(stamps[:, None], counts.shape))
    shift = (clock < 0) * np.arange(1, len(clock) + 1)[:, None] * 1000
    clock += shift
    known = ~np.isnan(values)
    known[old] = True
    latest = np.maximum.accumulate(known * np.arange(len(values))[:, None])
    values_before, clock_before = values[latest, columns], clock[latest, columns]
    last_values[at.slots] = values_before[new]
    untimed_before = shift[latest, columns] > 0
    last_times[at.slots] = clock_before[new] - untimed_before[new] * (at.new + 1) * 1000
    comparable = untimed_before[at.rows - 1] == (shift[at.rows] > 0)
    with np.errstate(all="ignore"):
        rise = counts - values_before[at.rows - 1]
        seconds = (clock[at.rows] - clock_before[at.rows - 1]) / 1000
        usable = comparable & (rise >= 0) & (seconds > 0)
        return np.where(usable, np.minimum(rise / seconds, LARGEST), np.nan)


def absences(missing: NDArray[np.bool_], slots: Indexes, last: Floats) -> Floats:
    """For each row and feature, the entity's records since it sent one. NaN if it never has."""
    counts = np.zeros(missing.shape)
    if not missing.any():
        last[slots] = 0
        return counts
    at, lacked = _series(slots, 1), np.flatnonzero(missing.any(axis=0))
    before = last[at.slots][:, lacked]
    series = np.zeros((len(at.slots) + len(slots), len(lacked)))
    series[at.old[:, 0]] = before
    lacking = np.zeros(series.shape, bool)
    lacking[at.rows] = missing[:, lacked]
    places = np.arange(len(series))[:, None]
    latest = np.maximum.accumulate(~lacking * places)
    series = np.take_along_axis(series, latest, axis=0) + (places - latest)
    counts[:, lacked] = series[at.rows]
    last[at.slots] = 0
    last[at.slots[:, None], lacked] = series[at.new[:, 0]]
    return counts
