"""Model time: the records' own, made proof against wrong stamps and long silences."""

from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.model import Due

LONGEST_STEP = 60.0
PACE_SPAN = 64
SLOW = 10.0
"""At this many seconds a row, a daily wave outruns the level until it has been seen once."""
_QUARTER_HOUR = 900
_FURTHEST = 1e12


def local_seconds(times: np.ndarray, zone: str) -> np.ndarray:
    """Milliseconds since 1970 as seconds by the zone's clocks. An impossible time is NaN."""
    seconds = times / 1000
    seconds[~(abs(seconds) < _FURTHEST)] = np.nan
    if zone != "UTC":
        # Clocks change on the quarter hour, so one look-up serves all the times within it.
        quarters, inverse = np.unique(seconds // _QUARTER_HOUR, return_inverse=True)
        seconds += np.array([_offset(q * _QUARTER_HOUR, zone) for q in quarters.tolist()])[inverse]
    return np.asarray(seconds)


def utc_milliseconds(local: float, zone: str) -> int:
    """The inverse of `local_seconds`, but for the hour that comes twice."""
    return round(1000 * (local - _offset(local - _offset(local, zone), zone)))


def _offset(seconds: float, zone: str) -> float:
    with suppress(ValueError, OverflowError, OSError):
        if zone != "UTC" and (shift := datetime.fromtimestamp(seconds, ZoneInfo(zone)).utcoffset()):
            return shift.total_seconds()
    return 0.0


@kernel
def tick(run: Any, time: float) -> None:
    """Move the clock by the step to `time`, but by at most twice the longest recent step.

    A step back is limited alike, so a wrong stamp is undone by the next right one.
    """
    if np.isnan(time):
        return
    step, run.time = time - run.time, time
    if np.isnan(step):
        return
    run.stamps += 1
    # The first step has nothing to be compared with, so it only sets the limit for the second.
    if run.stamps == 1:
        run.gap = abs(step)
        return
    limit = max(LONGEST_STEP, 2 * run.gap)
    step = min(max(step, -limit), limit)
    run.gap = max(run.gap * (1 - 1 / PACE_SPAN**2), step)
    run.clock += step
    run.pace += (step - run.pace) / min(run.stamps - 1, PACE_SPAN)
    run.due |= Due.REFIT.value * (run.first_day > 0 and run.clock >= 86_400 and run.refits > 0)
    run.first_day = run.pace >= SLOW and run.clock < 86_400
