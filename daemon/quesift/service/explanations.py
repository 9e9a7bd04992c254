"""A detector's blame for its own columns, told in the user's features and units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quesift.detector.verdicts import Counters, Description, Verdicts
from quesift.features.layout import Layout
from quesift.results.outcomes import SHARE_STEPS, Explanations, Ranges
from quesift.service.models import Scored

_LEAST_BESIDE_LEADER = 0.1
_EXPECTED_DIGITS = 4

Floats = NDArray[np.float64]


class Blame:
    """For each of m flags, every one of the user's f features."""

    def __init__(self, layout: Layout, decoded: Floats, rows: Floats, verdicts: Verdicts) -> None:
        """From the explained rows, as decoded and as the models saw them."""
        self._layout, self._decoded, self._rows, blame = layout, decoded, rows, verdicts.blame
        self._blame, self._expected, self._rates = blame, verdicts.expected, verdicts.rates
        self.shares = np.where(layout.missing(rows), 0, layout.shares(blame)).astype(np.float64)
        """(m, f) What was imputed has none."""

    def at_most_blamed_lag(self) -> tuple[Floats, Floats]:
        """(m, f) Values and expected values, for rules.

        With lags a spike is flagged again in the records that follow it. Those flags must be
        judged by the spike, since the records' own values are ordinary.
        """
        layout, rows, expected = self._layout, self._rows.copy(), self._expected.copy()
        amounts, lags = layout.amounts, 1 + len(layout.lags)
        # No change is a large share of a counter's total.
        rising = ~np.isnan(self._rates[:, 1])
        rising[:, : lags * amounts] &= np.tile(_is_plain(layout)[:amounts], lags)
        rows[rising], expected[rising] = self._rates[:, 0][rising], self._rates[:, 1][rising]
        if layout.lags:
            worst = (
                self._blame[:, : lags * amounts].reshape(len(rows), lags, amounts).argmax(axis=1)
            )
            columns = worst * amounts + np.arange(amounts)
            for array in (rows, expected):
                array[:, :amounts] = np.take_along_axis(array, columns, axis=1)
        return layout.in_user_units(rows), layout.in_user_units(expected)

    def explain(
        self,
        flags: NDArray[np.intp],
        most: int,
        labels: Mapping[str, Sequence[str | None]],
        records: NDArray[np.intp],
    ) -> Explanations:
        """Name up to `most` features for these of the flags, which are these `records`."""
        layout = self._layout
        feature, share = _largest(self.shares[flags], most)
        value: NDArray[Any] = values_sent(layout, self._decoded, self._rows)[
            flags[:, None], feature
        ]
        expected = layout.in_user_units(self._expected)[flags[:, None], feature]
        shown: NDArray[Any] = _rounded(expected, value)
        if not layout.is_amount.all():
            value, shown = value.astype(object), shown.astype(object)
            for row, rank in np.argwhere(feature >= layout.amounts).tolist():
                index = feature[row, rank]
                if texts := labels.get(layout.names[index]):
                    value[row, rank] = texts[records[row]]
                else:
                    value[row, rank] = layout.show(index, value[row, rank])
                shown[row, rank] = layout.show(index, expected[row, rank])
        plain = _is_plain(layout)[feature]
        rate, usual = (
            np.where(plain, self._rates[flags[:, None], k, feature], np.nan) for k in (0, 1)
        )
        rates = _rounded(rate, usual), _rounded(usual, rate)
        return Explanations(tuple(layout.names), feature, share, value, shown, *rates)


def _is_plain(layout: Layout) -> NDArray[np.bool_]:
    """(f,) Which features the model gets just as they were sent. Only their rates mean anything."""
    plain = layout.is_amount.copy()
    plain[[*layout.counters, *layout.roots, *(column for column, _ in layout.logs)]] = False
    return plain


def values_sent(layout: Layout, decoded: Floats, rows: Floats) -> Floats:
    values = layout.in_user_units(rows)
    # Undoing a logarithm or a root would not quite give back the number that the user sent.
    sent = [column for column, _ in layout.logs if column not in layout.counters] + layout.roots
    values[:, sent] = decoded[:, sent]
    return values


def user_ranges(layout: Layout, decoded: Floats, scored: Scored, records: NDArray[Any]) -> Ranges:
    """The ranges that were asked for, less those of models that are warming up."""
    ranged, normal, counters = scored.ranged, scored.verdicts.ranges, scored.verdicts.counters
    assert ranged is not None
    assert normal is not None
    assert counters is not None
    warm = ~np.isnan(scored.verdicts.score[ranged])
    rows = np.flatnonzero(ranged)[warm]
    tables = [values_sent(layout, decoded[scored.order[rows]], scored.rows[rows])]
    tables += [layout.in_user_units(table[warm]) for table in normal]
    is_rate = _to_rates(layout, tables, Counters(*(line[warm] for line in counters)))
    names = tuple(layout.names[: layout.amounts])
    value, expected, low, high = (table[:, : len(names)] for table in tables)
    return Ranges(records[rows], names, value, expected, low, high, is_rate[:, : len(names)])


def latest_ranges(layout: Layout, model: Description) -> tuple[Floats, NDArray[np.bool_]]:
    """(4, f) The latest row's value, expected, low and high, and (f,) which are rates."""
    table = layout.in_user_units(np.array([model.value, model.expected, model.low, model.high]))
    return table, _to_rates(layout, [*table], model.counters)


def _to_rates(layout: Layout, tables: list[Floats], counters: Counters) -> NDArray[np.bool_]:
    """Rewrites the totals of recognised counters, whose ranges are too narrow to see beside them.

    The first table holds the values. Returns which cells are rates, those of listed counters too.
    """
    rate, passed = (line[..., : len(layout.names)] for line in counters)
    is_rate: NDArray[np.bool_] = _is_plain(layout) & ~np.isnan(passed)
    if is_rate.any():
        totals, rate, passed = tables[0][is_rate], rate[is_rate], passed[is_rate]
        with np.errstate(all="ignore"):
            for table in tables:
                table[is_rate] = rate + (table[is_rate] - totals) / passed
    is_rate[..., layout.counters] = True
    return is_rate


def _largest(shares: Floats, most: int) -> tuple[NDArray[np.intp], Floats]:
    """Overwrites `shares`. A few passes of argmax cost less than sorting wide rows."""
    rows = np.arange(len(shares))
    feature = np.empty((len(shares), min(most, shares.shape[1])), np.intp)
    share = np.empty(feature.shape)
    for rank in range(feature.shape[1]):
        feature[:, rank] = largest = shares.argmax(axis=1)
        share[:, rank] = shares[rows, largest]
        shares[rows, largest] = 0
    named = share > share[:, :1] * _LEAST_BESIDE_LEADER
    steps = np.floor(share * SHARE_STEPS)
    return np.where(named, feature, -1), np.where(named, steps / SHARE_STEPS, 0)


def _rounded(expected: Floats, value: Floats) -> Floats:
    """To a few digits of itself or of its distance from the value, whichever keeps more."""
    with np.errstate(all="ignore"):
        size = np.fmin(abs(expected), abs(value - expected))
        scale = 10 ** (_EXPECTED_DIGITS - 1 - np.floor(np.log10(size))).clip(0)
        rounded = np.rint(expected * scale) / scale
    return np.where(np.isfinite(rounded), rounded, expected)


def imputed_names(
    layout: Layout, missing: NDArray[np.bool_], records: NDArray[np.intp]
) -> dict[int, tuple[str, ...]]:
    """For each of `records` that has some of the (m, f) `missing` features, their names."""
    if not missing.any():
        return {}
    lacking = missing.any(axis=1)
    # In a sparse stream every record lacks something, but mostly in a few ways.
    bits = np.packbits(missing[lacking], axis=1)
    patterns = np.ascontiguousarray(bits).view(f"V{bits.shape[1]}").ravel().tolist()
    names = np.array(layout.names, dtype=object)
    examples = dict(zip(patterns, np.flatnonzero(lacking).tolist(), strict=True))
    named = {pattern: tuple(names[missing[row]]) for pattern, row in examples.items()}
    return dict(zip(records[lacking].tolist(), map(named.__getitem__, patterns), strict=True))
