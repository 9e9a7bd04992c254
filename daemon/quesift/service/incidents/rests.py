"""Tells a rest, such as a night or a weekend, from a silence. Times are in milliseconds."""

import math
from calendar import SATURDAY
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from quesift.service.incidents.pace import DAY, FEWEST_RECORDS, HOUR, allowance
from quesift.service.incidents.tables import Table

_WEEK = 7 * DAY
_REMEMBERED = 16  # Enough for a week of nights and lunch hours.
_UNEVEN = 3  # Random arrivals soon have a gap of so many times the mean. A timer does not.
_TAPERED = 2  # Steady random arrivals seldom slow down so many times by chance.
_ELDERS = 9
_NIGHT = 4 * HOUR
_CALENDAR_CYCLE = 146_097 * DAY  # 400 years, after which dates fall on the same weekdays.

GAPS = np.dtype([("start", "i8", _REMEMBERED), ("length", "i8", _REMEMBERED)])
"""An entity's latest long gaps, the newest first."""


def expected_return(paces: Table, gaps: Table, slot: int, since: int, zone: tzinfo) -> int:
    """When an entity that stopped at `since` should be back. `since` if it is not at rest.

    A new one has no habits yet. It rests if its traffic tapered off, or if the older ones rest.
    """
    pace = paces[slot]
    back = _by_habit(pace, gaps[slot], since)
    if since - pace.born < DAY:
        tapered = _is_uneven(pace) and 0 < _TAPERED * pace.briskest < pace.recent
        back = max(back, (pace.born + DAY) * tapered, _by_elders(paces, gaps, since))
    # One that sleeps is not missed on a Saturday or Sunday until it has been through one.
    while back - since > _NIGHT and back - _WEEK < pace.born and _is_weekend(back, zone):
        back += DAY
    return int(back)


def _is_uneven(pace: Any) -> bool:
    return bool(pace.longest > _UNEVEN * pace.usual)


def _is_weekend(time: int, zone: tzinfo) -> bool:
    return datetime.fromtimestamp(time % _CALENDAR_CYCLE // 1000, zone).weekday() >= SATURDAY


def _by_elders(paces: Table, gaps: Table, since: int) -> int:
    """When most of a few entities that were there yesterday are back, by their habits."""
    elders = (paces["records"] > 0) & (paces["born"] < since - DAY) & (paces["time"] > since - DAY)
    returns = sorted(_by_habit(paces[i], gaps[i], since) for i in np.flatnonzero(elders)[:_ELDERS])
    return returns[(len(returns) - 1) // 2] if returns else since


def _by_habit(pace: Any, gaps: Any, since: int) -> int:
    """A habit is a gap at this time on any two days of the last fortnight.

    One, yesterday or on this day of the week, is enough unless the entity is known to have sent
    through the turn before it.
    """
    # A weekend is read in two ways: whole, and as its last night.
    began, whole_days = gaps["start"], gaps["length"] // DAY * DAY
    starts = np.array([began, began + whole_days])
    lengths = np.array([gaps["length"], gaps["length"] - whole_days])
    leeway = np.minimum(lengths // 4, 3 * HOUR // 2)
    days = (since - starts + leeway) // DAY
    weekly = lengths >= DAY
    days = np.where(weekly, days // 7 * 7, days)
    returns = starts + days * DAY + lengths + leeway
    fits = (lengths > 0) & (days > 0) & (days <= 14) & (returns > since)
    second, longest = np.sort(np.where(fits, returns - since, 0).max(axis=0))[-2:]
    twice = since + min(longest, 2 * second)  # A short gap cannot vouch for a long one.
    known_from = max(began[-1], pace.born)
    once = fits & ((days == 1) | (days % 7 == 0)) & (began - days * DAY < known_from + leeway)
    return int(returns[once].max(initial=twice))


def inherit_gaps(gaps: Any, earlier: list[tuple[int, int]], now: int) -> None:
    """Take those of a baseline, moved by whole weeks to end in the week before `now`."""
    for index, (start, length) in enumerate(earlier[:_REMEMBERED]):
        gaps["start"][index] = start + (now - earlier[0][0]) // _WEEK * _WEEK
        gaps["length"][index] = length


def learn_gap(pace: Any, gaps: Any, expected_back: int, shortest: int) -> None:
    """Remember a long gap, and allow more from now on if it shows the pace to be irregular.

    A lone outage shows nothing of the kind, and must not hide the next.
    """
    start, length = int(pace.gap_start), int(pace.gap_length)
    allowed, since_last = allowance(pace, shortest), abs(start - int(gaps["start"][0]))
    pace.surprises *= math.exp(-since_last / _WEEK)
    young = pace.records <= FEWEST_RECORDS or start - pace.born < allowed // 4
    if young and length <= HOUR:
        pace.longest = max(pace.longest, length)
    elif start + length > expected_back + allowed:
        in_bursts = since_last < min(2 * length, DAY // 2) and length < 2 * gaps["length"][0]
        if pace.records == 2 or in_bursts:
            pace.longest = max(pace.longest, length)
        elif (_is_uneven(pace) and length < 3 * allowed) or pace.surprises > 1.5:
            pace.longest = max(pace.longest, min(length, allowed))
        pace.surprises += not young
    for name, value in (("start", start), ("length", length)):
        gaps[name] = np.r_[value, gaps[name][:-1]]
    pace.gap_length = 0
