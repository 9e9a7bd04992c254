"""The chosen features: where each is in a record, and which columns of a model it becomes.

A decoded row holds the amounts, then a code for each category. A model row holds the amounts
after rates, logarithms and roots, then their lags, and each category's columns.
"""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from quesift.features.categories import Category
from quesift.features.history import LARGEST, absences, lagged, rates
from quesift.records.columns import Source

Floats = NDArray[np.float64]

# Anscombe's shift: with it, the root of a Poisson count has one spread from a mean of about 4 up.
_SHIFT = 3 / 8


class Layout(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Saved state and baselines hold it, so its fields are a stored format."""

    sources: tuple[Source, ...]
    categories: tuple[Category, ...] = ()
    counters: tuple[int, ...] = ()
    """The amounts that become rates."""
    logs: tuple[tuple[int, float], ...] = ()
    """The amounts that become logarithms, each with the size below which it stays linear."""
    lags: tuple[int, ...] = ()
    left_out: dict[str, str] = {}
    """Other fields that records have had, each with why it is no feature."""
    scopes: tuple[str, ...] = ("",)
    """Those of the records' envelope, with or without which settings may spell a path."""
    counts: tuple[str, ...] = ()
    """The names of counts of events. These become square roots, unless they are in `logs`."""

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    @classmethod
    def from_dict(cls, saved: object) -> "Layout":
        """Raises ValueError if this is not what `to_dict` gave."""
        try:
            return msgspec.convert(saved, cls)
        except msgspec.ValidationError as error:
            raise ValueError(f"not a layout of features: {error}") from None

    @cached_property
    def amounts(self) -> int:
        """How many of the features are plain numbers. They come first."""
        return sum(len(source.names) for source in self.sources)

    @cached_property
    def names(self) -> list[str]:
        """The f features, as the user knows them."""
        names = [name for source in self.sources for name in source.names]
        return names + [category.path for category in self.categories]

    @cached_property
    def is_amount(self) -> NDArray[np.bool_]:
        return np.arange(len(self.names)) < self.amounts

    @cached_property
    def roots(self) -> list[int]:
        counts = (i for i in range(self.amounts) if self.names[i] in self.counts)
        return sorted({*counts} - dict(self.logs).keys())

    @cached_property
    def _owners(self) -> NDArray[np.int64]:
        widths = [category.width for category in self.categories]
        others = np.repeat(np.arange(self.amounts, len(self.names)), np.array(widths, int))
        return np.concatenate([np.tile(np.arange(self.amounts), 1 + len(self.lags)), others])

    @cached_property
    def _first_columns(self) -> NDArray[np.intp]:
        return np.unique(self._owners, return_index=True)[1]

    @cached_property
    def width(self) -> int:
        """The number of columns in a model row."""
        return len(self._owners)

    @cached_property
    def columns(self) -> list[Hashable]:
        """What each column of a model row means, by which a model goes on in another layout."""
        lagged = [(amount, lag) for lag in (0, *self.lags) for amount in self._meanings]
        return [*lagged, *((each, i) for each in self.categories for i in range(each.width))]

    @cached_property
    def remembered(self) -> list[Hashable]:
        """Likewise for a history: counters, their times, recent amounts, and absences."""
        counted = [(self.names[i], what) for what in ("count", "time") for i in self.counters]
        ages = range(max(self.lags, default=0), 0, -1)
        return [*counted, *((each, age) for age in ages for each in self._meanings), *self.names]

    @cached_property
    def _meanings(self) -> list[Hashable]:
        counters, scales = set(self.counters), dict(self.logs)
        return [(self.names[i], i in counters, scales.get(i)) for i in range(self.amounts)]

    def new_history(self) -> Floats:
        """What is remembered of one entity's earlier records."""
        recent = max(self.lags, default=0) * self.amounts
        return np.full(2 * len(self.counters) + recent + len(self.names), np.nan)

    def expand(
        self,
        values: Floats,
        times: NDArray[np.int64] | None,
        slots: NDArray[np.intp],
        histories: Floats,
    ) -> Floats:
        """Decoded rows to (m, width) model rows.

        Each row's entity has its history in that slot of `histories`, which is updated in place.
        """
        counted = 2 * len(self.counters)
        amounts = values[:, : self.amounts]
        if self.counters or self.logs or self.roots:
            amounts = amounts.copy()
        if self.counters:
            counts, last = amounts[:, self.counters], histories[:, :counted]
            amounts[:, self.counters] = rates(counts, times, slots, last)
        if self.logs:
            columns, scales = zip(*self.logs, strict=True)
            with np.errstate(over="ignore"):
                scaled = np.clip(amounts[:, columns] / scales, -LARGEST, LARGEST)
            amounts[:, columns] = np.arcsinh(scaled)
        for column in self.roots:
            count = amounts[:, column]
            amounts[:, column] = np.sign(count) * (np.sqrt(abs(count) + _SHIFT) - _SHIFT**0.5)
        blocks = [amounts]
        if self.lags and self.amounts:
            blocks += lagged(amounts, self.lags, slots, histories[:, counted : -len(self.names)])
        for i, category in enumerate(self.categories, self.amounts):
            blocks.append(category.expand(values[:, i]))
        return amounts if len(blocks) == 1 else np.hstack(blocks)

    def missing(self, rows: Floats) -> NDArray[np.bool_]:
        """(m, f) Which features the model rows lack."""
        return np.isnan(rows if self.width == len(self.names) else rows[:, self._first_columns])

    def absences(self, rows: Floats, slots: NDArray[np.intp], histories: Floats) -> Floats:
        """(m, f) For how many records in a row each feature has been missing. Updates histories.

        NaN if the entity has never sent it.
        """
        return absences(self.missing(rows), slots, histories[:, -len(self.names) :])

    def shares(self, blame: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
        """Adds up the (m, width) blame of columns into the (m, f) blame of features."""
        if self.width == len(self.names):
            return blame
        order = np.argsort(self._owners, kind="stable")
        starts = np.searchsorted(self._owners[order], np.arange(len(self.names)))
        return np.add.reduceat(blame[:, order], starts, axis=1)

    def in_user_units(self, rows: Floats) -> Floats:
        """Model rows, seen or expected, as (m, f) numbers for `show`. Counters stay rates."""
        values = rows[:, self._first_columns]
        if self.logs:
            columns, scales = zip(*self.logs, strict=True)
            with np.errstate(over="ignore"):
                values[:, columns] = np.sinh(values[:, columns]) * scales
        for column in self.roots:
            values[:, column] *= abs(values[:, column]) + 2 * _SHIFT**0.5
        for i, category in enumerate(self.categories, self.amounts):
            values[:, i] = category.likeliest(rows[:, self._first_columns[i] :])
        return values

    def show(self, feature: int, value: float) -> float | str | None:
        """One number from `in_user_units`, as a JSON value."""
        if not math.isfinite(value):
            return None
        if feature < self.amounts:
            return float(value)
        return self.categories[feature - self.amounts].common[int(value)]


def continued(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[int]:
    """The place among the old of each of the new, or -1."""
    places = {each: place for place, each in enumerate(old)}
    return [places.get(each, -1) for each in new]


def carry(table: NDArray[Any], places: Sequence[int], blank: float) -> NDArray[Any]:
    """The table's columns at these places, with a blank one for each -1."""
    return np.column_stack([table, np.full(len(table), blank, table.dtype)])[:, places]
