"""Finds hosts that would share a model, in records that are in no metric format."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quesift.buckets.pooling import Pooled
from quesift.features.choice import barred, matches
from quesift.features.decoded import Notice
from quesift.features.labels import read_labels
from quesift.features.roles import is_clock, role
from quesift.records.batch import Batch, Table, concatenated
from quesift.records.columns import Cells, Columns, each, listed, numbers_in
from quesift.records.metrics import read_points
from quesift.records.reader import Reader
from quesift.records.rejection import RegistryUnavailable, quoted
from quesift.records.values import name, number
from quesift.settings.input import KEY, InputSettings

_HOST = re.compile(
    r"(.*\.)?(host|instance|node|server|machine|device|sensor|pod|container|vm|service)"
    r"([._ -]?(name|(?P<id>id)))?",
    re.IGNORECASE,
)
_FIRST_SAMPLE, _GROWTH, _LARGEST_SAMPLE = 24, 4, 6144
_LONGEST_PAUSE = 1_000_000
_GLANCE = 200
_MOST_BYTES = 4 << 20
_MOST_FIELDS = 64
_FEW = 10

Codes = NDArray[np.intp]


class Hosts(NamedTuple):
    """A field that tells apart series which go on side by side in one model."""

    path: str
    records_each: float
    differing: str | None
    """A feature whose level is each one's own. Hosts that are alike may well share a model."""

    @property
    def problem(self) -> str:
        what = "the Kafka key" if self.path == KEY else quoted(self.path)
        levels = f", each with its own level of {quoted(self.differing)}," if self.differing else ""
        return f"The series named by {what}{levels} share one model"

    @property
    def warning(self) -> str:
        return (
            f"{self.problem}. To give each its own, add {self.path} to input.entity; to pool"
            " them, put it in input.exclude"
        )


class HostWatch:
    """Judges a partition's first records, and later ones ever more rarely. They are not saved."""

    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self.strict = False
        """Whether to stop at hosts that differ, as no pooled model is in service yet."""
        self.found: Hosts | None = None
        self._sample: Batch | None = None
        self._wanted = _FIRST_SAMPLE
        self._seen = self._next_look = 0

    def check(self, batch: Batch | Table) -> list[Notice]:
        """Raises Pooled or RegistryUnavailable. A table is left to whoever read it."""
        may_be_joined = not (self._wanted or self.found or self._settings.entity)
        if may_be_joined and self._seen >= self._next_look:
            self._wanted = _FIRST_SAMPLE
        self._seen += len(batch)
        if not (self._wanted and isinstance(batch, Batch) and len(batch)):
            return []
        if self._sample and batch.offsets[0] <= self._sample.offsets[-1]:
            return []  # It is being tried again, as the registry was away.
        sample, before = batch[:_LARGEST_SAMPLE], self.found
        sample = concatenated(self._sample, sample) if self._sample else sample
        while 0 < self._wanted <= len(sample):
            self._judge(sample[: self._wanted])
        self._sample = sample if self._wanted else None
        if self.strict and self.found and self.found.differing:
            path = self.found.path
            problem = f"{self.found.problem}. To pool them, put {path} in input.exclude"
            raise Pooled(problem, {"entity": path}, "To give each its own")
        self._next_look = self._seen + min(self._seen, _LONGEST_PAUSE)
        self.strict &= bool(self._wanted)
        return [Notice(self.found.warning, True)] if self.found and not before else []

    def _judge(self, sample: Batch) -> None:
        try:
            survey = _Sample(sample, self._settings, [])
        except RegistryUnavailable:
            if self.strict:
                raise
            self._wanted = 0  # A look that could only warn must not hold up known schemas.
            return
        self.found = survey.hosts() or self.found
        size = sum(map(len, filter(None, sample.values)))
        has_room = len(sample) < _LARGEST_SAMPLE and _GROWTH * size <= _MOST_BYTES
        is_settled = self.found and (self.found.differing or not self.strict)
        self._wanted *= _GROWTH if survey.suspects and has_room and not is_settled else 0


def find_hosts(
    batch: Batch | Table, settings: InputSettings, names: Sequence[str] = ()
) -> Hosts | None:
    """`names` are fields that are known to tell series apart already."""
    suspects = _Sample(batch[:_GLANCE], settings, names).suspects
    return _Sample(batch, settings, names).hosts() if suspects else None


class _Sample:
    """The usable records, each entity's together and in order of time."""

    def __init__(self, batch: Batch | Table, settings: InputSettings, names: Sequence[str]) -> None:
        self.suspects: dict[str, Codes] = {}
        """The fields that name a host, or in which records of the same time differ."""
        if not is_plain(batch):
            return
        reader, self._settings = Reader(settings), settings
        self._columns = columns = reader.in_bulk(batch, reader.payloads(batch))
        labels = read_labels(batch, columns, settings)
        if not len(rows := labels.ready):
            return
        known = [labels.entities or [None] * len(batch), *map(columns.cells, names)]
        owners = _together(*map(_codes, known))
        times = owners if labels.times is None else labels.times
        self._rows = rows = rows[np.lexsort((times[rows], owners[rows]))]
        self._owners = owners[rows]
        self._paths = [p for p in paths_in(columns) if is_free(p, settings) and p not in names]
        self.suspects = dict(self._suspects())
        keys = [] if isinstance(batch, Table) or settings.entity else batch.keys
        if any(keys) and KEY not in settings.exclude:
            self.suspects[KEY] = _codes([key and key.hex() for key in keys])[rows]

    def _suspects(self) -> Iterator[tuple[str, Codes]]:
        rows, cells = self._rows, self._columns.cells
        clock = self._settings.timestamp or next(filter(is_clock, self._paths), None)
        moments = _together(self._owners, _codes(cells(clock))[rows]) if clock else rows
        crowded = len(np.unique(moments)) < 0.6 * len(rows)
        for path in sorted(self._paths, key=lambda p: not _HOST.fullmatch(p))[:_MOST_FIELDS]:
            if not ((named := _HOST.fullmatch(path)) or crowded):
                return
            first = listed(cells(path)[rows[0] : rows[0] + 1])[0]
            if (type(first) is str and number(first) is None) or (named and named["id"]):
                codes = _codes(cells(path))[rows]
                if named or len(rows) <= 1.01 * (_together(moments, codes).max() + 1):
                    yield path, codes

    def hosts(self) -> Hosts | None:
        """A name that changes for good is one series, and names that never return are none."""
        found = []
        for path, codes in self.suspects.items():
            series = _together(self._owners, codes)
            count, turns = int(series.max()) + 1, np.count_nonzero(np.diff(series))
            if turns >= max(2 * count - 1, _FEW, len(series) / 100):
                found.append(Hosts(path, len(series) / count, self._differing(path, series)))
        return min(found, key=lambda hosts: not hosts.differing, default=None)

    def _differing(self, host: str, series: Codes) -> str | None:
        """None also where the settings show that the records are pooled on purpose."""
        settings = self._settings
        if settings.entity or settings.bucket or host in settings.copy_fields:
            return None
        is_auto = settings.features == "auto"
        scored = [p for p in self._paths if is_auto or matches(p, settings.features, ("",))]
        for path in scored[:_MOST_FIELDS]:
            cells = self._columns.cells(path, np.nan)
            if path == host or getattr(cells, "ndim", 1) > 1:
                continue
            values = numbers_in(cells)[self._rows]
            there = np.abs(values) < 1e100
            values, owners = values[there], series[there]
            if _is_mostly_between(values, owners) and not (is_auto and role(path, values, owners)):
                return path
        return None


def _is_mostly_between(values: NDArray[np.float64], series: Codes) -> bool:
    """Whether over half of the variance is between the series, with a margin for chance."""
    counts = np.bincount(series)
    if (freedom := len(values) - np.count_nonzero(counts)) < _FEW or not np.ptp(values):
        return False
    means = np.bincount(series, values) / np.maximum(counts, 1)
    within = np.square(values - means[series]).sum() / freedom
    return bool(within < (0.5 - 1.5 / freedom**0.5) * values.var())


def _codes(cells: Cells) -> Codes:
    """A number for each distinct value."""
    if isinstance(cells, np.ndarray) and cells.dtype != object and cells.ndim == 1:
        return np.unique(cells, return_inverse=True)[1]
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(n, len(numbers)) for n in each(name, cells)], np.intp)


def _together(first: Codes, *others: Codes) -> Codes:
    """A number for each distinct combination, from 0."""
    for codes in others:
        first = np.unique(first * (codes.max() + 1) + codes, return_inverse=True)[1]
    return first


def is_plain(batch: Batch | Table) -> bool:
    return isinstance(batch, Table) or not any(map(read_points, batch.values[:_FEW]))


def paths_in(columns: Columns) -> list[str]:
    first = list(columns.records.values())[:_FEW]
    return [*dict.fromkeys([*columns.named, *(path for one in first for path, _ in one.body())])]


def is_free(path: str, settings: InputSettings) -> bool:
    return not barred(path, settings, ("",))
