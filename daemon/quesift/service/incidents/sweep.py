"""The compiled pass over a batch. It stops wherever there is something to tell."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quesift.detector.compiled import entry, kernel
from quesift.records.times import NO_TIME
from quesift.service.incidents.pace import (
    NEVER,
    SOURCE,
    Limits,
    Stage,
    find_overdue,
    hear,
    is_ordinary_step,
)
from quesift.service.incidents.runs import Change, Policy, Records, weigh


class Stop(IntEnum):
    """After CHANGED the row is done. After the others, remove the cause and go on from that row."""

    END = 0
    GAP = 1
    """The row shows that the long gap before its entity's previous record was real."""
    BACK = 2
    """A silent or retired entity has sent the row."""
    OVERDUE = 3
    CHANGED = 4


@entry(SOURCE)
def sweep(*arguments: Any) -> tuple[int, int, int, int]:
    """`_sweep`, with its enums as numbers, since numba is slow to hand an enum to Python."""
    row, stop, slot, change = _sweep(*arguments)
    return row, stop.value, slot, change.value


@kernel
def _sweep(
    start: int,
    end: int,
    records: Records,
    paces: NDArray[Any],
    clocks: NDArray[Any],
    limits: Limits,
    runs: NDArray[Any],
    blame: NDArray[np.float64],
    policy: Policy,
) -> tuple[int, Stop, int, Change]:
    """The row at which it stopped, why, the slot concerned, and the change in that slot's run."""
    clock = clocks[0]
    for row in range(start, end):
        slot, time = records.slot[row], records.time[row]
        pace = paces[slot]
        if time != NO_TIME:
            if pace.gap_length and time > pace.gap_start + pace.gap_length // 2:
                return row, Stop.GAP, slot, Change.NONE
            pace.gap_length = 0
            if pace.stage != Stage.SENDING:
                return row, Stop.BACK, slot, Change.NONE
            if clock.now == NO_TIME:
                clock.now = time
            if is_ordinary_step(pace, time, limits.shortest):
                clock.now = max(clock.now, time - pace.ahead)
            if clock.now > clock.due or time > clock.due_time:
                overdue = find_overdue(paces, clocks, clock.now, time, slot, -NEVER)
                if overdue >= 0:
                    return row, Stop.OVERDUE, overdue, Change.NONE
            hear(pace, clock, time, records.offset[row], limits)
        change = weigh(runs[slot], blame, records, row, policy)
        if change != Change.NONE:
            return row, Stop.CHANGED, slot, change
    return end, Stop.END, -1, Change.NONE
