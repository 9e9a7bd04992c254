"""Every feature's value and normal range, as a result holds them under `output.ranges`."""

import msgspec
import numpy as np

from quesift.results.outcomes import Ranges

_DIGITS = 4


class Range(msgspec.Struct, gc=False, omit_defaults=True):
    value: float
    expected: float
    low: float
    high: float
    is_rate: bool = False


def by_feature(ranges: Ranges) -> list[dict[str, Range]]:
    """One for each of `ranges.records`. The estimates keep a few digits of the range's width.

    A feature with no value and no estimate is left out, or a result would tell of features that
    only other records of its batch have.
    """
    estimates = np.array([ranges.expected, ranges.low, ranges.high], np.float64)
    with np.errstate(all="ignore"):
        scale = 10 ** (_DIGITS - 1 - np.floor(np.log10(estimates[2] - estimates[1]))).clip(0)
        rounded = np.rint(estimates * scale) / scale
    tables = [ranges.value, *np.where(np.isfinite(rounded), rounded, estimates), ranges.is_rate]
    found = [
        dict(zip(ranges.names, map(Range, *row), strict=True))
        for row in zip(*(table.tolist() for table in tables), strict=True)
    ]
    for row, column in np.argwhere(np.isnan(ranges.value) & np.isnan(ranges.expected)).tolist():
        del found[row][ranges.names[column]]
    return found
