"""How long each entity may send nothing. All times are the records' own, in milliseconds.

An entity is overdue when two clocks agree that it is: the date on the record in hand, and the
partition's clock, which moves only by the ordinary steps that each entity takes. The first alone
would be fooled by a host whose clock is wrong, and the second by a file sorted by entity.
"""

import math
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from quesift.detector.compiled import digest, entry

SOURCE = digest(Path(__file__).parent)
NEVER = 2**60
LATEST = NEVER // 4
"""Times are cut to this, so that no sum of them overflows."""
HOUR = 3_600_000
DAY = 24 * HOUR
_REMEMBERED = 16  # Enough for a week of nights and lunch hours.
_PACES = 10
_LONGEST_GAPS = 5
_UNEVEN = 3  # Random arrivals soon have a gap of so many times the mean. A timer does not.
_FEWEST_RECORDS = 30


class Stage(IntEnum):
    SENDING = 0
    SILENT = 1
    RETIRED = 2


PACE = np.dtype(
    [
        ("records", "i8"),
        ("born", "i8"),
        ("time", "i8"),  # Of its latest record.
        ("offset", "i8"),
        ("heard", "i8"),  # The partition's clock at that record.
        ("before", "i8"),  # The time of the record before that.
        ("ahead", "i8"),  # Of the partition's clock.
        ("usual", "f8"),  # The mean of its ordinary gaps.
        ("longest", "f8"),  # Of its ordinary gaps, fading over a week.
        ("surprises", "f8"),  # Long gaps that no habit explained, fading likewise.
        ("wait", "i8"),  # How long after its latest record something falls due.
        ("patience", "i8"),  # Likewise for closing its anomaly incident. 0 if it has none.
        ("grace", "i8"),  # Time for which Kafka was away, and which it has yet to make up.
        ("stage", "i8"),
        ("reports", "i8"),  # Silence incidents since its latest record.
        # A long gap that its latest record ended. The next record shows if that one was misdated.
        ("gap_length", "i8"),
        ("gap_start", "i8"),
        ("gap_offset", "i8"),
        ("gap_unreported", "?"),
    ],
    align=True,
)
GAPS = np.dtype([("start", "i8", _REMEMBERED), ("length", "i8", _REMEMBERED)])
"""An entity's latest long gaps, the newest first."""
CLOCK = np.dtype(
    [
        ("now", "i8"),
        ("steps", "i8"),
        ("time", "i8"),  # Of the partition's latest record.
        ("offset", "i8"),
        # Nothing falls due until the clock or a record's date reaches one of these.
        ("due", "i8"),
        ("due_time", "i8"),
    ]
)


class Limits(NamedTuple):
    shortest: int
    """No gap up to this long is unusual."""
    report_after: int
    """The same, or NEVER."""


def milliseconds(seconds: float) -> int:
    return min(round(seconds * 1000), LATEST)


@register_jitable
def allowance(pace: Any, shortest: int) -> int:
    """The longest gap that is ordinary for this entity at any time of day."""
    return int(min(max(shortest, _PACES * pace.usual, _LONGEST_GAPS * pace.longest), NEVER))


@register_jitable
def is_regular(pace: Any, shortest: int) -> bool:
    """Whether it has sent enough, for long enough, to be missed."""
    lived = pace.time - pace.born
    return bool(pace.records >= _FEWEST_RECORDS and lived >= allowance(pace, shortest) // 4)


@register_jitable
def is_ordinary_step(pace: Any, time: int, shortest: int) -> bool:
    return bool(pace.records > 0 and abs(time - pace.time) <= allowance(pace, shortest))


@register_jitable
def hear(pace: Any, clock: Any, time: int, offset: int, limits: Limits) -> None:
    """Learn from one record, for which the clock has been moved already."""
    allowed = allowance(pace, limits.shortest)
    gap, lead = time - max(pace.time, pace.before), max(time - clock.now, 0)
    if pace.records == 0:
        pace.born = pace.time = time
        pace.ahead = lead
    elif is_ordinary_step(pace, time, limits.shortest):
        step = abs(time - pace.time)
        clock.steps += 1
        # One that has fallen behind could not move the clock on, if those in front of it stopped.
        far_behind = time - pace.ahead < clock.now - allowed
        pace.ahead = time - clock.now if far_behind else min(pace.ahead, lead)
        pace.usual += (step - pace.usual) / min(pace.records, 100)
        # One that uploads in batches is away for longer than its records are apart.
        away = min(clock.now - pace.heard, clock.time - pace.time) - pace.grace
        fading = 1 - min(step / (7 * DAY), 0.005)
        pace.longest = max(pace.longest * fading, step, min(away, allowed))
    else:
        pace.ahead = lead
        if gap > allowed + pace.grace:
            pace.gap_length, pace.gap_start, pace.gap_offset = gap, time - gap, pace.offset
            pace.gap_unreported = pace.reports == 0 and is_regular(pace, limits.shortest)
    pace.grace = max(pace.grace - max(time - pace.time, 0), 0)
    pace.records += 1
    pace.reports = 0
    pace.before, pace.time, pace.offset, pace.heard = pace.time, time, offset, clock.now
    clock.time, clock.offset = time, offset
    pace.wait = NEVER
    if is_regular(pace, limits.shortest):
        pace.wait = allowance(pace, limits.report_after)
    clock.due = min(clock.due, pace.heard + soonest(pace))


@register_jitable
def soonest(pace: Any) -> int:
    return int(min(pace.wait, pace.patience) if pace.patience else pace.wait)


@entry(SOURCE)
def find_overdue(
    paces: NDArray[Any], clocks: NDArray[Any], now: int, time: int, sender: int, oldest: int
) -> int:
    """The first slot, other than the sender's, for which something is due. -1 if there is none.

    With a sender of -1 the whole partition is quiet, which leaves its anomaly incidents open.
    A silence that fell due before `oldest` is no news.
    """
    due = due_time = NEVER
    for slot in range(len(paces)):
        pace = paces[slot]
        if pace.records == 0 or slot == sender:
            continue
        if pace.stage == Stage.SENDING and pace.time + pace.wait < oldest:
            continue
        wait = (soonest(pace) if sender >= 0 else pace.wait) + pace.grace
        if now <= pace.heard + wait:
            due = min(due, pace.heard + wait)
        elif time <= pace.time + wait:
            due_time = min(due_time, pace.time + wait)
        else:
            return slot
    if sender >= 0:
        clocks[0].due, clocks[0].due_time = due, due_time
    return -1


def usual_return(pace: Any, gaps: Any, since: int) -> int:
    """When an entity that stopped at `since` is back by its habits. `since` if it has none.

    A habit is a gap at this time on any two days of the last fortnight. One, yesterday or on this
    day of the week, is enough unless the entity is known to have sent through the turn before it.
    """
    starts, lengths = gaps["start"], gaps["length"]
    leeway = np.minimum(lengths // 4, 3 * HOUR // 2)
    days = (since - starts + leeway) // DAY
    weekly = lengths >= DAY
    days = np.where(weekly, days // 7 * 7, days)
    returns = starts + days * DAY + lengths + leeway
    fits = (lengths > 0) & (days > 0) & (days <= 14) & (returns > since)
    second, longest = np.sort(np.where(fits, returns - since, 0))[-2:]
    twice = since + min(longest, 2 * second)  # A short gap cannot vouch for a long one.
    known_from = starts[-1] if lengths[-1] else pace.born
    once = fits & ((days == 1) | (days % 7 == 0)) & (starts - days * DAY < known_from + leeway)
    return int(returns[once].max(initial=twice))


def learn_gap(pace: Any, gaps: Any, shortest: int) -> None:
    """Remember a long gap, and allow more from now on if it shows the pace to be irregular.

    A lone outage shows nothing of the kind, and must not hide the next.
    """
    start, length = int(pace.gap_start), int(pace.gap_length)
    allowed, since_last = allowance(pace, shortest), abs(start - int(gaps["start"][0]))
    pace.surprises *= math.exp(-since_last / (7 * DAY))
    if start + length > usual_return(pace, gaps, start) + allowed:
        young = pace.records <= _FEWEST_RECORDS or start - pace.born < allowed // 4
        in_bursts = since_last < min(2 * length, DAY // 2) and length < 2 * gaps["length"][0]
        uneven = pace.longest > _UNEVEN * pace.usual
        if pace.records == 2 or in_bursts or (young and length <= HOUR):
            pace.longest = max(pace.longest, length)
        elif (uneven and length < 3 * allowed) or pace.surprises > 1.5:
            pace.longest = max(pace.longest, min(length, allowed))
        pace.surprises += not young
    for name, value in (("start", start), ("length", length)):
        gaps[name] = np.r_[value, gaps[name][:-1]]
    pace.gap_length = 0
