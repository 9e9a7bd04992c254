"""Record times, as milliseconds since 1970."""

import math
import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from quesift.records.columns import Cells, floats, listed
from quesift.records.values import number

NO_TIME = np.iinfo(np.int64).min
YEAR_9999 = 253_370_764_800_000
HHMMSS = re.compile(r"([01]\d|2[0-3])([0-5]\d)([0-5]\d)")
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TICKS, _UNIT_CHANGES = np.array([*_PER_SECOND.values()]), np.array([1e11, 1e14, 1e17])
_EPOCH = datetime(1970, 1, 1)


def zone(name: str) -> tzinfo:
    """UTC works even where the system has no time zone database."""
    return UTC if name == "UTC" else ZoneInfo(name)


def ticks_per_second(epochs: NDArray[np.float64]) -> NDArray[np.float64]:
    """The unit in which each epoch number falls between 1974 and the year 5000."""
    return _TICKS[_UNIT_CHANGES.searchsorted(epochs)]


def read_times(cells: Cells, unit: str, local: tzinfo) -> NDArray[np.int64]:
    """Epoch numbers or ISO 8601 text. NO_TIME for anything else, and for times before 1970.

    Unless a unit is stated, text such as "090100" is a time of day, which has no date.
    """
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        stamps = cells.astype("datetime64[ms]").astype(np.int64).astype(np.float64)
    else:
        epochs = floats(cells)
        seconds = None
        if epochs is None:
            values = listed(cells)
            seconds = np.array([_iso_seconds(value, local) for value in values])
            epochs = np.full(len(values), np.nan)
            for i in np.flatnonzero(np.isnan(seconds)).tolist():
                if not (unit == "auto" and type(values[i]) is str and HHMMSS.fullmatch(values[i])):
                    epochs[i] = number(values[i])
        ticks = ticks_per_second(epochs) if unit == "auto" else _PER_SECOND[unit]
        exact = epochs / ticks
        if seconds is not None:
            exact = np.where(np.isnan(seconds), exact, seconds)
        # Half a microsecond makes up for rounding, which would turn .123 s into 122 ms.
        stamps = np.floor(np.minimum(np.maximum(exact, -1), YEAR_9999) * 1000 + 5e-4)
    return np.where((stamps >= 0) & (stamps < YEAR_9999), stamps, NO_TIME).astype(np.int64)


def _iso_seconds(value: object, local: tzinfo) -> float:
    # Digits alone are an epoch number, though ISO 8601 could read some of them as a date.
    if type(value) is not str or (value[4:5] != "-" and value[8:9] != "T"):
        return math.nan
    try:
        time = datetime.fromisoformat(value.strip())
        if time.tzinfo is not None:
            return time.timestamp()
        if local is UTC:
            return (time - _EPOCH).total_seconds()
        return time.replace(tzinfo=local).timestamp()
    except (ValueError, OverflowError):
        return math.nan
