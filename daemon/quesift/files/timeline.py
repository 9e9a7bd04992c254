"""Gives a file's records their times, and puts them in the order that a live stream would have."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from quesift.buckets.mixing import parting_of
from quesift.buckets.series import owner
from quesift.errors import QuesiftError
from quesift.features.choice import barred
from quesift.features.roles import is_clock, is_time_part
from quesift.files.clocks import Clock, named_clock, possible_clocks
from quesift.files.order import Piece, backward_shares, rearranged, steps_of
from quesift.files.reading import Reading, Unreadable
from quesift.records.batch import Batch, Table
from quesift.records.columns import Cells, Columns, listed
from quesift.records.metrics import read_points
from quesift.records.metrics.points import Key, Point, origin_of
from quesift.records.reader import Reader
from quesift.records.rejection import Rejected, quoted
from quesift.records.times import NO_TIME, read_times, zone
from quesift.records.values import name

log = logging.getLogger(__name__)

_SAMPLE = 1000
_FEW = 10
_WARMUP = 100
"""Hosts with fewer records than this would get few scores, if each had a model."""
_ORDER_SAMPLE = 1 << 14
_MOST_RECORDS = 1 << 14
_MOST_SORTED = 20_000_000
_LONGEST_TIME = 64
_DAY = 86_400_000


class Timeline:
    """The pieces of one source. Making it reads the first. Both may raise QuesiftError.

    A `live` source is answered as it arrives, so its first record alone shows its time field, and
    it cannot be sorted.
    """

    def __init__(
        self, pieces: Iterable[Piece], reading: Reading, source: str, live: bool = False
    ) -> None:
        self.input = reading.input
        """The settings to read the pieces with, which name any time or series that was found."""
        self._reading, self._source, self._live = reading, source, live
        self._reader = Reader(reading.input)
        self._timed = self._metrics = False
        self._clock: Clock | None = None
        """None if the times need no rewriting."""
        self._pieces = rest = iter(pieces)
        with self._naming_the_source():
            for first in islice(rest, 1):
                self._choose(first)
                self._pieces = chain([first := self._dated(first)], map(self._dated, rest))
                self._part_series(first)

    def __iter__(self) -> Iterator[Piece]:
        with self._naming_the_source():
            for piece in self._in_order(self._pieces) if self._timed else self._pieces:
                for start in range(0, len(piece), _MOST_RECORDS):
                    yield piece[start : start + _MOST_RECORDS]

    @contextmanager
    def _naming_the_source(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            raise QuesiftError(f"{self._source}: {error}") from None

    def _choose(self, first: Piece) -> None:
        start = first[: 1 if self._live and isinstance(first, Batch) else _SAMPLE]
        if isinstance(start, Batch) and any(map(_first_point, start.values)):
            self._timed = self._metrics = True
            return
        columns = self._columns(start)
        if told := self.input.timestamp:
            self._use_named(told, first, columns)
            return
        try:
            self._use_evident(first, columns)
        except Unreadable as error:
            log.warning("%s is read without times: %s", self._source, error)

    def _use_named(self, path: str, first: Piece, columns: Columns) -> None:
        clock = named_clock(path, self._sample(columns), self._reading)
        # A line means what it would in Kafka, so that these settings would work there too.
        if isinstance(first, Batch) and clock.paths[0] != path:
            raise Unreadable(
                f"{quoted(path)} holds times of day. Leave input.timestamp unset, and they are "
                "joined to their dates."
            )
        self._timed = True
        if isinstance(first, Table) and path in first.columns:
            self._clock = clock

    def _use_evident(self, first: Piece, columns: Columns) -> None:
        if not (sample := self._sample(columns)):
            return
        clocks = possible_clocks(sample, self._reading)
        clock = next((clock for clock in clocks if self._is_evident(clock, first, columns)), None)
        if clock is None:
            log.info("No field is clearly the time. If one is, name it in input.timestamp.")
            return
        fields = " and ".join(map(quoted, clock.paths))
        log.info("Times come from %s. input.timestamp overrides this.", fields)
        plain = self._times(columns.cells(clock.paths[0], np.nan))
        is_plain = (plain == self._times(clock.cells(columns, first.offsets))).all()
        self._timed = True
        # Lines stay as they are. Times that the decoder cannot read go beside them, as Kafka's do.
        if isinstance(first, Table) or not is_plain:
            self._clock = clock
        if isinstance(first, Table) or is_plain:
            self.input = self.input.model_copy(update={"timestamp": " and ".join(clock.paths)})

    def _part_series(self, first: Piece) -> None:
        """Lines of several metrics stop as a topic would, so that their settings work there too."""
        parting, is_table = parting_of(first, self.input), isinstance(first, Table)
        hosts = parting.hosts
        can_warm_up = hosts and hosts.differing and hosts.records_each >= _WARMUP
        evident = is_table if parting.names else can_warm_up
        if evident and not self.input.entity and not self._reading.has_baseline:
            self.input = self.input.model_copy(update={"entity": parting.entity(self.input)})
            fields = " and ".join(map(quoted, self.input.entity_paths))
            log.info("Each value of %s gets a model. input.entity overrides this.", fields)
        elif hosts and is_table and not parting.names:
            log.warning("%s.", hosts.warning)

    def _columns(self, piece: Piece) -> Columns:
        return self._reader.in_bulk(piece, self._reader.payloads(piece))

    def _sample(self, columns: Columns) -> dict[str, list[str]]:
        """The values, as text, of each field that may have a part in the time."""
        records = islice(columns.records.values(), _FEW)
        paths = dict.fromkeys(chain(columns.named, (p for r in records for p, _ in r.body())))
        told = self.input.timestamp
        sample = {}
        for path in chain(paths, [told] if told else []):
            cells = columns.cells(path)
            if path != told and (
                getattr(cells, "ndim", 1) > 1
                or not (is_time_part(path) or isinstance(listed(cells[:1])[0], str | None))
                or barred(path, self.input, ("",))
            ):
                continue
            texts = filter(None, map(name, listed(cells)))
            sample[path] = [text[:_LONGEST_TIME] for text in texts]
        return sample

    def _is_evident(self, clock: Clock, first: Piece, columns: Columns) -> bool:
        """By its name, or else because it runs one way. A date alone must change at most rows."""
        if isinstance(first, Table) and clock.paths[0] in first.columns:
            clock.dates.settle(listed(first.columns[clock.paths[0]]), first.offsets)
        times = self._times(clock.cells(columns, first.offsets))
        readable = columns.n - len(columns.rejections) - len(columns.skipped)
        if np.count_nonzero(times != NO_TIME) <= 0.9 * readable:
            return False
        if any(map(is_clock, clock.paths)):
            return True
        steps = steps_of(times, self._owners(columns))
        steps = steps if len(steps) else np.diff(times[times != NO_TIME])
        moves = steps[steps != 0]
        dates_alone = not (moves % _DAY).any() and 2 * len(moves) < len(steps)
        return len(moves) > 0 and abs(np.sign(moves).mean()) > 0.8 and not dates_alone

    def _times(self, cells: Cells) -> NDArray[np.int64]:
        return read_times(cells, self.input.timestamp_unit, zone(self.input.timezone))

    def _owners(self, columns: Columns) -> list[object]:
        """What each record's series is known by."""
        paths = {*self.input.entity_paths, *self.input.filter}
        names = [map(name, listed(columns.cells(path))) for path in paths]
        return list(zip(*names, strict=True)) if names else [None] * columns.n

    def _entity_of(self, key: Key) -> object:
        with suppress(Rejected):
            return owner(origin_of(key), None, self.input.entity_paths)
        return None

    def _dated(self, piece: Piece) -> Piece:
        if self._clock is None:
            return piece
        cells = self._clock.cells(self._columns(piece), piece.offsets)
        if isinstance(piece, Batch):
            return replace(piece, timestamps=self._times(cells).tolist())
        column = np.fromiter(cells, object, len(cells)) if isinstance(cells, list) else cells
        return replace(piece, columns=piece.columns | {str(self.input.timestamp): column})

    def _when(self, piece: Piece) -> tuple[NDArray[np.int64], list[object]]:
        """The times and owners of a piece that has been dated."""
        if self._metrics and isinstance(piece, Batch):
            points = [_first_point(value) or (None, None, ()) for value in piece.values]
            owners = {key: key and self._entity_of(key) for key in {key for key, _, _ in points}}
            return self._times([time for _, time, _ in points]), [owners[p[0]] for p in points]
        columns = self._columns(piece)
        if isinstance(piece, Batch) and piece.timestamps is not None:
            return np.array(piece.timestamps, np.int64), self._owners(columns)
        return self._times(columns.cells(str(self.input.timestamp), np.nan)), self._owners(columns)

    def _in_order(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        first = next(pieces)
        near, far = backward_shares(*self._when(first[:_ORDER_SAMPLE]))
        if self._live and min(near, far) > 0.9:
            raise Unreadable(
                "its records come newest first. Put them in time order, or save them to a file, "
                "which is sorted as it is read."
            )
        # Late records are backward only near. One series after another is so only far, which
        # matters to a bucket alone: all but the first series would be late.
        if self._live or (far if self.input.bucket else min(near, far)) <= 0.25:
            yield from chain([first], pieces)
            return
        log.warning(
            "%s is not in time order, so it is sorted. Offsets count from its oldest record.",
            self._source,
        )
        held = [first]
        for piece in pieces:
            held.append(piece)
            if piece.offsets[-1] >= _MOST_SORTED:
                raise Unreadable(
                    f"over {_MOST_SORTED:,} records cannot be sorted. Sort it by time."
                )
        times = np.concatenate([self._when(piece)[0] for piece in held])
        yield rearranged(held, times.argsort(kind="stable").tolist())


def _first_point(value: bytes | None) -> Point | None:
    """Metrics keep their times where their formats say."""
    return points[0] if isinstance(points := read_points(value), list) and points else None
