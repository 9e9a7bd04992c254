"""The records around an incident, folded into a fixed number of points for its charts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from quesift.cli.report.spool import Floats, Piece, Spool
from quesift.cli.score.census import Census

_POINTS = 200
_FEATURES = 3
_RECORDS_BEFORE, _RECORDS_AFTER = 120, 60
# Sums and differences of values must stay finite.
_LARGEST = 1e290


class Trace:
    """One feature of one entity. A point keeps its records' extremes, so no spike is lost."""

    def __init__(self, span: tuple[int, int], pace: int) -> None:
        self.span = span
        # A whole number of records to a point, so that only a real gap breaks the line.
        self._step = pace * -(-(span[1] - span[0]) // (pace * _POINTS))
        self._pace = pace
        points = (span[1] - span[0]) // self._step + 1
        self.times, self.least, self.most, self.flagged = np.full((4, points), np.nan)
        self.expected, self.low, self.high = np.full((3, points), np.nan)

    def add(self, piece: Piece, rows: np.ndarray, feature: int) -> None:
        value, expected, low, high = piece.series(rows, feature).clip(-_LARGEST, _LARGEST)
        points = (piece.times[rows] - self.span[0]) // self._step
        np.fmin.at(self.times, points, piece.times[rows])
        for extreme, folded, values in [
            *((np.fmin, self.least, value), (np.fmax, self.most, value)),
            *((np.fmin, self.low, low), (np.fmax, self.high, high)),
        ]:
            extreme.at(folded, points, values)
        self.expected[points] = expected
        flags = piece.anomaly[rows]
        self.flagged[points[flags]] = value[flags]

    def finish(self) -> None:
        """Joins points across the short gaps of uneven arrivals, and marks a flag's worst value."""
        far = np.where(
            self.most - self.expected > self.expected - self.least, self.most, self.least
        )
        self.flagged = np.where(np.isnan(self.flagged), np.nan, far)
        empty = np.isnan(self.times)
        held = self.times[np.maximum.accumulate(np.where(empty, 0, np.arange(len(empty))))]
        waited = self.span[0] + np.arange(len(empty)) * self._step - held
        kept = ~empty | (waited > 8 * self._pace)
        for name in ("times", "least", "most", "flagged", "expected", "low", "high"):
            setattr(self, name, getattr(self, name)[kept])

    def limits(self) -> tuple[float, float]:
        """Room for every value, and for the range unless that would flatten them."""
        shown = _finite(self.least, self.most, self.expected)
        if not len(shown):
            return 0, 1
        low, high = shown.min(), shown.max()
        constant = high - low <= 1e-12 * abs(high)
        room = (abs(high) / 10 or 1) if constant else high - low
        band = _finite(self.low, self.high, shown).clip(low - room, high + room)
        low, high = band.min(), band.max()
        room = max(high - low, room)
        return low - 0.08 * room, high + 0.14 * room


def _finite(*arrays: Floats) -> Floats:
    joined = np.concatenate(arrays)
    return np.asarray(joined[np.isfinite(joined)])


@dataclass(slots=True)
class Subject:
    """Something to chart. If it has no entity or features, its highest score supplies them."""

    code: int | None
    start: int
    end: int
    features: Sequence[str] = ()
    peak: float | None = None
    traces: dict[tuple[str, bool], Trace] = field(default_factory=dict)
    """By feature, and whether it is a rate: a counter has totals until it is recognised."""


def trace(subjects: Sequence[Subject], spool: Spool, census: Census) -> None:
    """Fills in each subject's traces."""
    _choose([subject for subject in subjects if not subject.features], spool, census)
    first, last = census.extent()
    for subject in subjects:
        if subject.code is not None:
            pace, length = census.pace(subject.code), subject.end - subject.start
            start = subject.start - max(length, _RECORDS_BEFORE * pace)
            end = subject.end + max(length // 2, _RECORDS_AFTER * pace)
            span = max(start, min(first, subject.start)), min(end, max(last, subject.end)) + pace
            kinds = product(subject.features[:_FEATURES], (False, True))
            subject.traces = {kind: Trace(span, pace) for kind in kinds}
    for piece in spool:
        columns = {name: index for index, name in enumerate(piece.names)}
        for subject in subjects:
            rows = None
            for (name, is_rate), one in subject.traces.items():
                if rows is None:
                    rows = _rows(piece, subject.code, *one.span)
                if len(rows) and name in columns:
                    column = columns[name]
                    one.add(piece, rows[piece.is_rate[rows, column] == is_rate], column)
    for subject in subjects:
        for one in subject.traces.values():
            one.finish()


def _choose(subjects: Sequence[Subject], spool: Spool, census: Census) -> None:
    """Takes the features furthest out of their ranges on the record with the highest score."""
    wanted = [subject.code for subject in subjects]
    for piece in spool if subjects else ():
        for subject, code in zip(subjects, wanted, strict=True):
            margin = 2 * census.pace(code or 0)
            rows = _rows(piece, code, subject.start - margin, subject.end + margin)
            if not len(rows):
                # A silent entity has no record to choose by, and any feature shows the gap.
                subject.features = subject.features or piece.names[:1]
                continue
            row = rows[piece.score[rows].argmax()]
            if subject.peak is None or piece.score[row] > subject.peak:
                subject.peak, subject.code = float(piece.score[row]), int(piece.codes[row])
                expected, low, high = piece.bands[:, row]
                with np.errstate(all="ignore"):
                    out = np.nan_to_num(abs(expected) / (high - low))
                out[np.isnan(piece.value[row])] = -1
                subject.features = [piece.names[i] for i in np.argsort(-out)[:_FEATURES]]


def _rows(piece: Piece, code: int | None, start: int, end: int) -> np.ndarray:
    within = (piece.times >= start) & (piece.times <= end)
    return np.flatnonzero(within if code is None else within & (piece.codes == code))
