"""Has dateutil rewrite dates in ISO 8601, which is what records carry."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from dateutil import parser

from quesift.files.reading import Unreadable

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+][\d:]+)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_COMPACT = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
# dateutil would read GMT+1 as POSIX does, an hour behind.
_GMT_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)")
_MINUTES = re.compile(r":([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
_LONGEST = 64
# What dateutil fills in, so that a time with no date, or a date with no year, is refused.
_NO_DATE = datetime(1904, 1, 1)


def is_compact(cell: str) -> bool:
    """Whether this is a date in digits alone, such as 20240131 or 20240131170405."""
    return bool(_COMPACT.fullmatch(cell))


class Dates:
    """One column's dates. Whether day or month comes first is settled once, for all of them."""

    def __init__(self, order: str | None) -> None:
        self._order = order

    def to_iso(self, cells: list[Any], records: Sequence[int]) -> list[Any]:
        """What is not a date is left as it is, to be rejected with its row."""
        unusual = [i for i, c in enumerate(cells) if type(c) is str and not _ISO.fullmatch(c)]
        self.settle([cells[i] for i in unusual], [records[i] for i in unusual])
        for index in unusual:
            cells[index] = _iso(cells[index], self._order == "dmy")
        return cells

    def settle(self, cells: list[Any], records: Sequence[int]) -> None:
        """Raises Unreadable if the order matters to these cells, and none of them shows it."""
        doubt = None
        for cell, record in zip(cells, records, strict=False):
            if self._order:
                break
            if type(cell) is str and (match := _YEAR_LAST.match(cell)):
                first, second = int(match[1]), int(match[3])
                if second > 12 >= first:
                    self._order = "mdy"
                elif first > 12 >= second or match[2] == ".":
                    self._order = "dmy"
                elif first != second:
                    doubt = doubt or f"record {record}: {match[0]}"
        if doubt and not self._order:
            raise Unreadable(
                f"{doubt} could have the day or the month first. "
                "Add --date-order dmy or --date-order mdy."
            )


def _iso(cell: str, day_first: bool) -> str:
    # Reading a date is slow, and neighbouring rows share an hour, so only the hour is read.
    clock = _MINUTES.search(cell)
    hour = len(cell) <= _LONGEST and _read(_MINUTES.sub(":00", cell, count=1), day_first)
    if hour and clock:
        hour += timedelta(0, 60 * int(clock[1]) + float((clock[2] or "0").replace(",", ".")))
    return hour.isoformat() if hour else cell


@lru_cache(1024)
def _read(text: str, day_first: bool) -> datetime | None:
    written, text = _YEAR_LAST.match(text), _GMT_BEFORE_OFFSET.sub("", text)
    try:
        moment = parser.parse(
            text, default=_NO_DATE, dayfirst=day_first and bool(written), tzinfos=_zone
        )
    except (ValueError, OverflowError):
        return None
    # dateutil swaps a day and a month that do not fit, and makes a date of a lone year.
    swapped = written and moment.day != int(written[1 if day_first else 3])
    is_whole = moment.year != _NO_DATE.year and (re.search(r"\d\D+\d", text) or is_compact(text))
    return moment if is_whole and not swapped else None


def _zone(name: str | None, offset: int | None) -> int | None:
    """Abbreviations such as IST stand for several zones, and the machine's own must not matter."""
    if name is not None and offset is None:
        raise ValueError(name)
    return offset
