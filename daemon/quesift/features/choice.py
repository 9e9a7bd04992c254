"""Chooses a Layout from what the warm-up records held."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quesift.features.categories import Category
from quesift.features.decoded import Notice
from quesift.features.layout import Layout
from quesift.features.roles import ID, ROLES, role
from quesift.records.columns import Columns, Source, listed
from quesift.records.envelopes import DELETED
from quesift.records.record import join
from quesift.records.rejection import quoted
from quesift.records.typed_values import plain_path
from quesift.records.values import label
from quesift.settings.input import InputSettings

NUMBER, TEXT, BRANCH = "number", "text", "branch"
Shape = str | int
"""One of the three above, or the length of a vector."""

RAREST = 0.05
RARE, PAST_LIMIT = "in few records", "past input.max_features"
# The records that differ from a feature's shape are rejected, so they must be few.
_STEADY = 0.8
MOST_LEFT_OUT = 2000
NO_FEATURE = "No field is a feature: see what was left out, and name one in input.features"


def matches(path: str, patterns: Iterable[str], scopes: tuple[str, ...]) -> bool:
    """Whether the path, or one above it, is among the patterns, with or without its envelope."""
    spellings = [scopes[0].removeprefix(scope) + path for scope in scopes]
    patterns = [s for p in patterns for s in {p, p if "*" in p else plain_path(p)}]
    return any(
        fnmatchcase(spelling, glob) or fnmatchcase(spelling, glob + ".*")
        # Only `*` is special: names of columns often have brackets.
        for glob in (re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in patterns)
        for spelling in spellings
    )


def barred(path: str, settings: InputSettings, scopes: tuple[str, ...]) -> str | None:
    """Why the settings keep this path from being an amount, if they do."""
    uses: dict[str, Iterable[str]] = {"in input.exclude": settings.exclude}
    uses |= {"a category": settings.categories, "Debezium's marker": [DELETED]}
    if settings.features == "auto" or path not in settings.features:
        uses["the entity"] = settings.entity_paths
        uses["the timestamp"] = filter(None, [settings.timestamp])
        uses["in input.filter"] = settings.filter
    return next((why for why, paths in uses.items() if matches(path, paths, scopes)), None)


def natural(path: str) -> tuple[list[Any], str]:
    """Sorts x2 before x10, so that columns called 0, 1, 2... line up with an array's."""
    parts = re.split(r"([0-9]{1,18})", path)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path


class Choice:
    """One decision, over the withheld records and the shapes that each field had in them."""

    def __init__(
        self,
        settings: InputSettings,
        columns: Columns,
        entities: list[str] | None,
        scopes: tuple[str, ...],
    ) -> None:
        self._settings = settings
        self._columns = columns
        self._entities = np.unique(entities or [""] * columns.n, return_inverse=True)[1]
        self._scopes = scopes
        self._auto = settings.features == "auto"
        self.left_out: dict[str, str] = {}
        self.notices: list[Notice] = []

    def layout(self, shapes: dict[str, Counter[Shape]], categories: list[str]) -> Layout | None:
        """None if no field will do."""
        settings = self._settings
        candidates = (self.source(path, shapes[path]) for path in sorted(shapes, key=natural))
        sources = [source for source in candidates if source and source.names]
        if self._auto:
            # Where a number is now and then an object, that object's fields are no features.
            misfits = tuple(join(s.path, "") for s in sources if shapes[s.path][BRANCH])
            sources = [s for s in sources if not s.path or not s.path.startswith(misfits)]
        in_vectors = {place for source in sources if source.length for place in source.names}
        sources = [s for s in sources if s.length or s.path not in in_vectors]
        sources = self._within_limit(sources, shapes)
        names = [feature for source in sources for feature in source.names]
        learned = [
            Category.learn(path, map(label, listed(self._columns.cells(path))))
            for path in categories
        ]
        self._report_slips(shapes, learned)
        if not names and not learned:
            self._say(f"no field of the first records is a feature{self._omissions()}", True)
            return None
        self._report_unmatched(names)
        layout = Layout(
            tuple(sources),
            tuple(learned),
            *self.transforms(sources),
            tuple(sorted(set(settings.lags))),
            dict(list(self.left_out.items())[:MOST_LEFT_OUT]),
            self._scopes,
            settings.counts,
        )
        fields = [_describe(source) for source in sources] + [quoted(p) for p in categories]
        self._say(f"features, from {self._columns.n} records: {some(fields)}{self._omissions()}")
        return layout

    def source(self, path: str, votes: Counter[Shape]) -> Source | None:
        usable = Counter({shape: n for shape, n in votes.items() if shape not in (TEXT, BRANCH)})
        shape = max(usable, key=lambda s: (usable[s], str(s)), default=NUMBER)
        why = barred(path, self._settings, self._scopes)
        if self._auto and votes[BRANCH] >= max(votes.total() / 2, 1):
            return None
        if self._auto and not why:
            why = self._unsteady(path, votes, usable) or self._role(path, shape)
        if why:
            self.left_out[path] = why
            return None
        if not votes:
            self._say_absent(path, "features")
        return self._vector(path, shape) if isinstance(shape, int) else Source(path)

    def _unsteady(self, path: str, votes: Counter[Shape], usable: Counter[Shape]) -> str | None:
        numbers = usable.total()
        if numbers <= votes.total() / 2 or numbers < _STEADY * (numbers + votes[TEXT]):
            return "text"
        if numbers < RAREST * self._columns.n:
            return RARE
        if path and max(usable.values()) < _STEADY * numbers:
            return "of varying length"
        return None

    def _role(self, path: str, shape: Shape) -> str | None:
        if matches(path, self._settings.counters + self._settings.log, self._scopes):
            return None
        source = Source(path, shape if isinstance(shape, int) else None)
        values = source.read(self._columns, {})[:, 0]
        there = np.isfinite(values)
        found = role(path, values[there], self._entities[there]) if there.any() else None
        # One column of an array says little about the rest, so only its name can rule it out.
        return found if source.length is None or found == ID else None

    def _vector(self, path: str, length: int) -> Source:
        cells = [c for c in self._columns.cells(path) if type(c) is list and len(c) == length]
        words = Counter(i for c in cells if TEXT in c for i, item in enumerate(c) if item == TEXT)
        unused = []
        for i in range(length):
            why = barred(join(path, i), self._settings, self._scopes)
            if why or words[i] > len(cells) / 2:
                self.left_out[join(path, i)] = why or "text"
                unused.append(i)
        return Source(path, length, tuple(unused))

    def _within_limit(
        self, sources: list[Source], shapes: dict[str, Counter[Shape]]
    ) -> list[Source]:
        """Each record is within the limit, but together they may have more fields."""
        room = self._settings.max_features
        for source in sorted(sources, key=lambda source: -shapes[source.path].total()):
            if len(source.names) > room:
                self.left_out[source.path] = PAST_LIMIT
            else:
                room -= len(source.names)
        return [source for source in sources if source.path not in self.left_out]

    def transforms(
        self, sources: list[Source]
    ) -> tuple[tuple[int, ...], tuple[tuple[int, float], ...]]:
        """The `counters` and `logs` of a layout with these sources."""
        names = [feature for source in sources for feature in source.names]
        counters, logs = (
            [
                i
                for i, name in enumerate(names)
                if patterns and matches(name, patterns, self._scopes)
            ]
            for patterns in (self._settings.counters, self._settings.log)
        )
        values = np.hstack([s.read(self._columns, {}) for s in sources]) if logs else np.empty(0)
        scales = [(i, 1.0 if i in counters else _log_scale(values[:, i])) for i in logs]
        return tuple(counters), tuple(scales)

    def _report_unmatched(self, names: list[str]) -> None:
        for setting in ("counters", "log"):
            for pattern in getattr(self._settings, setting):
                if not any(matches(name, [pattern], self._scopes) for name in names):
                    self._say(f"input.{setting} has {quoted(pattern)}, which is no feature", True)

    def _report_slips(self, shapes: dict[str, Counter[Shape]], learned: list[Category]) -> None:
        # With a list of features, the other fields were never looked at.
        for pattern in self._settings.exclude if self._auto else ():
            if not any(matches(p, [pattern], self._scopes) for p in chain(self.left_out, shapes)):
                self._say_absent(pattern, "exclude")
        for category in learned:
            if not category.common:
                self._say_absent(category.path, "categories")

    def _say_absent(self, path: str, setting: str) -> None:
        self._say(f"no warm-up record has {quoted(path)}; check input.{setting}", True)

    def _omissions(self) -> str:
        # What the user did not ask for comes first, as the list is cut short.
        ranked = sorted(self.left_out.items(), key=lambda item: item[1] not in ROLES)
        omitted = [f"{quoted(path)} ({why})" for path, why in ranked if why != "a category"]
        return f"; left out: {some(omitted)}" if omitted else ""

    def _say(self, message: str, warning: bool = False) -> None:
        self.notices.append(Notice(message, warning))


def some(items: list[str], most: int = 40) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def _describe(source: Source) -> str:
    return quoted(source.path) + (f" ({len(source.names)} values)" if source.length else "")


def _log_scale(values: NDArray[np.float64]) -> float:
    """Where the logarithm turns linear: by the smallest size seen, so that units do not matter."""
    sizes = np.abs(values[np.isfinite(values)])
    smallest = float(sizes[sizes > 0].min(initial=math.inf))
    if math.isinf(smallest):
        return 1.0
    # A field that is never zero may fall far below anything seen, and that should show.
    return max(smallest / 1000 if sizes.all() else smallest, 1e-300)
