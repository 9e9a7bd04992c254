"""A detector's blame for its own columns, told in the user's features and units."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quesift.records.layout import Layout
from quesift.records.outcomes import SHARE_STEPS, Explanations

_LEAST_BESIDE_LEADER = 0.1
_EXPECTED_DIGITS = 4

Floats = NDArray[np.float64]


class Blame(NamedTuple):
    """Three (m, f) arrays: for each of m flags, every one of the user's f features."""

    shares: Floats
    value: Floats
    expected: Floats

    @classmethod
    def of(
        cls, layout: Layout, decoded: Floats, rows: Floats, blame: NDArray[Any], expected: Floats
    ) -> "Blame":
        """From the rows as decoded, and three (m, width) arrays. What was imputed has no blame."""
        shares = np.where(layout.missing(rows), 0, layout.shares(blame)).astype(np.float64)
        value = layout.in_user_units(rows)
        # Undoing a logarithm would not quite give back the number that the user sent.
        sent = [column for column, _ in layout.logs if column not in layout.counters]
        value[:, sent] = decoded[:, sent]
        return cls(shares, value, layout.in_user_units(expected))


def explain(
    blame: Blame,
    flags: NDArray[np.intp],
    most: int,
    layout: Layout,
    labels: Mapping[str, Sequence[str | None]],
    records: NDArray[np.intp],
) -> Explanations:
    """Name up to `most` features for these `flags` of `blame`, which are these `records`."""
    feature, share = _largest(blame.shares[flags], most)
    value, expected = blame.value[flags[:, None], feature], blame.expected[flags[:, None], feature]
    shown: NDArray[Any] = _rounded(expected, value)
    if not layout.is_amount.all():
        value, shown = value.astype(object), shown.astype(object)
        for row, rank in np.argwhere(~layout.is_amount[feature] & (feature >= 0)).tolist():
            index = feature[row, rank]
            texts = labels.get(layout.names[index])
            value[row, rank] = (
                texts[records[row]] if texts else layout.show(index, value[row, rank])
            )
            shown[row, rank] = layout.show(index, expected[row, rank])
    return Explanations(tuple(layout.names), feature, share, value, shown)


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
    layout: Layout, rows: Floats, records: NDArray[np.intp]
) -> dict[int, tuple[str, ...]]:
    """For each of `records` whose row lacks features, their names."""
    if not np.isnan(rows).any():
        return {}
    missing = layout.missing(rows)
    lacking = missing.any(axis=1)
    # In a sparse stream every record lacks something, but mostly in a few ways.
    bits = np.packbits(missing[lacking], axis=1)
    patterns = np.ascontiguousarray(bits).view(f"V{bits.shape[1]}").ravel().tolist()
    names = np.array(layout.names, dtype=object)
    examples = dict(zip(patterns, np.flatnonzero(lacking).tolist(), strict=True))
    named = {pattern: tuple(names[missing[row]]) for pattern, row in examples.items()}
    return dict(zip(records[lacking].tolist(), map(named.__getitem__, patterns), strict=True))
