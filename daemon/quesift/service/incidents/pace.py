"""How long each entity may send nothing. All times are the records' own, in milliseconds.

An entity is overdue when two clocks agree that it is: the date on the record in hand, and the
partition's clock, which moves only by the ordinary steps that each entity takes. The first alone
would be fooled by a host whose clock is wrong, and the second by a file sorted by entity.
"""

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
_PACES = 10
_LONGEST_GAPS = 5
_RECENT = 16
FEWEST_RECORDS = 30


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
        ("briskest", "f8"),  # The least that this mean has been. 0 until it is known.
        ("recent", "f8"),  # The mean of the last few, which no single one can lift much.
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
    return bool(pace.records >= FEWEST_RECORDS and lived >= allowance(pace, shortest) // 4)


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
        pace.recent += (min(step, 4 * max(pace.recent, pace.usual)) - pace.recent) / _RECENT
        # The first hour may hold a burst of catching up.
        if pace.records >= FEWEST_RECORDS and time - pace.born > HOUR:
            pace.briskest = min(pace.briskest or pace.usual, pace.usual)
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
