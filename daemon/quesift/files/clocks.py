"""Which fields of a file tell the time."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

import numpy as np

from quesift.features.roles import TIMESTAMP, is_clock, is_moment, role
from quesift.files.dates import Dates, is_compact
from quesift.files.reading import Reading, Unreadable
from quesift.records.columns import Cells, Columns, listed
from quesift.records.rejection import quoted
from quesift.records.times import HHMMSS, ticks_per_second
from quesift.records.values import name, number

_DATE = re.compile(r"(?=.*(19|20)\d\d)(?=.*[-/ T]|.*\..*\.)|\d\d?([-/.])\d\d?\2\d\d")
_LATER_THAN_MIDNIGHT = re.compile(r".*(\d:(?!00)|[T ](?!00?:)\d\d?:)|\d{9}")
_TIME_OF_DAY = re.compile(
    r"\d\d?(:\d\d(:\d\d([.,]\d+)?)?|\.\d\d\.\d\d) ?([AaPp][Mm]|Z|[-+][\d:]+)?"
)
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
# Counted in days from 1900, these are 1954 to 2118; in seconds from 1970, they are its first day.
_SPREADSHEET_DAYS = (20_000, 80_000)
_YEAR_2000, _YEAR_2100 = 946e6, 4103e6
_MOST = 0.9


class Clock:
    """One field; a date and a time of day; or a year, a month, a day and perhaps more."""

    def __init__(self, paths: Sequence[str], reading: Reading, compact: bool = False) -> None:
        self.paths = paths
        self._compact = compact
        """Whether the date is in digits alone, which would pass for an epoch number."""
        self.dates = Dates(reading.date_order)

    def cells(self, columns: Columns, offsets: Sequence[int]) -> Cells:
        """For each record, ISO 8601 text or an epoch number where its fields make a time."""
        found = [columns.cells(path) for path in self.paths]
        if len(found) > 2:
            return list(map(_from_calendar, zip(*map(listed, found), strict=True)))
        first = found[0]
        if self._compact:
            first = list(map(name, listed(first)))
        elif len(found) == 1 and isinstance(first, np.ndarray) and first.dtype != object:
            return first
        dates = self.dates.to_iso(list(listed(first)), offsets)
        if len(found) == 1:
            return dates
        return self.dates.to_iso(list(map(_joined, dates, listed(found[1]))), offsets)


def named_clock(path: str, sample: dict[str, list[str]], reading: Reading) -> Clock:
    """The clock that has this field. `sample` has the first values of each field, as text."""
    texts = sample.get(path, [])
    guessing = reading.input.timestamp_unit == "auto"
    if _most(_TIME_OF_DAY.fullmatch, texts) or (guessing and _is_hhmmss(texts)):
        for day in sorted(sample, key=lambda other: (other.lower() != "date", other)):
            if _is_day(sample[day]):
                return Clock([day, path], reading, _most(is_compact, sample[day]))
        raise Unreadable(
            f"{quoted(path)} holds times of day, such as {quoted(texts[0])}, and no column holds "
            "their dates. Add one. If they are seconds, set input.timestamp_unit: s."
        )
    low, high = _SPREADSHEET_DAYS
    if guessing and texts and all(low < (number(text) or 0) < high for text in texts):
        raise Unreadable(
            f"the time {quoted(texts[0])} in {quoted(path)} looks like a spreadsheet's count of "
            "days. Format the column as dates. If it is seconds, set input.timestamp_unit: s."
        )
    compact = guessing and bool(texts) and all(map(is_compact, texts))
    for other, times in sample.items() if _is_day(texts) else ():
        beside = list(sample).index(other) == list(sample).index(path) + 1
        if (is_clock(other) and _is_hhmmss(times)) or (
            (beside or is_clock(other)) and _most(_TIME_OF_DAY.fullmatch, times)
        ):
            return Clock([path, other], reading, compact)
    return Clock([path], reading, compact)


def possible_clocks(sample: dict[str, list[str]], reading: Reading) -> Iterator[Clock]:
    """The likeliest first. Raises Unreadable if a field has a clock's name and no usable time."""
    for path in sorted(sample, key=lambda path: (not is_clock(path), len(path), path)):
        if _most(_DATE.match, sample[path]) or _is_epoch(path, sample[path]):
            yield named_clock(path, sample, reading)
    spelled = {path.lower(): path for path in sample}
    parts = list(takewhile(bool, (spelled.get(part, "") for part in _CALENDAR)))
    if len(parts) >= 3:
        yield Clock(parts, reading)
    for path in filter(is_moment, sample):
        named_clock(path, sample, reading)


def _most(test: Callable[[str], object], texts: list[str]) -> bool:
    return sum(map(bool, map(test, texts))) > _MOST * len(texts)


def _is_epoch(path: str, texts: list[str]) -> bool:
    """Or dates in digits alone. Seconds from the start of a test are no time of any day."""
    amounts = np.array([amount for text in texts if (amount := number(text) or 0) > 0])
    if not len(amounts) or role(path, amounts, np.zeros(len(amounts), np.intp)) != TIMESTAMP:
        return False
    seconds = np.median(amounts / ticks_per_second(amounts))
    return _most(is_compact, texts) or bool(_YEAR_2000 < seconds < _YEAR_2100)


def _is_day(texts: list[str]) -> bool:
    dated = _most(_DATE.match, texts) or _most(is_compact, texts)
    return dated and not any(map(_LATER_THAN_MIDNIGHT.match, texts))


def _is_hhmmss(texts: list[str]) -> bool:
    """A count of seconds soon has 60 or more in its last two places."""
    valid = all(HHMMSS.fullmatch(text.zfill(6)) for text in texts)
    lengths = set(map(len, texts))
    return valid and (lengths == {6} or (len(texts) >= 20 and max(lengths) >= 4))


def _joined(day: object, time: object) -> str | None:
    text = name(time)
    if text is None or not isinstance(day, str):
        return None
    if parts := HHMMSS.fullmatch(text.zfill(6) if text.isdigit() else text.replace(".", "")):
        text = ":".join(parts.groups())
    return f"{day[:10]} {text}"


def _from_calendar(parts: tuple[Any, ...]) -> str | None:
    try:
        return datetime(*(int(float(part)) for part in parts)).isoformat()  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
