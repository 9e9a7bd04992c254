"""Tells times, sequence numbers and ids from measurements.

Leaving out a measurement hides incidents, so each rule asks for two kinds of evidence, or for
values that no measurement has.
"""

import re

import numpy as np
from numpy.typing import NDArray

from quesift.records.times import ticks_per_second

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_UNITS = {"s", "sec", "secs", "seconds", "ms", "millis", "us", "micros", "ns", "nanos", "utc"}
_CLOCKS = {"t", "ts", "time", "timestamp", "datetime", "date", "epoch"}
_TIMES = _CLOCKS | {"at", "created", "updated", "modified", "when", "unix", "expires", "seen"}
_SEQUENCES = {"seq", "seqno", "seqnum", "sequence", "lsn", "serial"}
_POSITIONS = {"offset", "index", "idx", "row", "n", "i", "tick", "frame", "step", "record"}
_NUMBERS = {"no", "nr", "num", "number"}
_THINGS = (
    "account|client|customer|device|event|host|invoice|item|job|machine|message|msg|node|order|"
    "product|record|request|row|sensor|seq|sequence|serial|session|span|trace|transaction|tx|user"
)
_ID = re.compile(rf"(?:{_THINGS})?id|uuid|guid")
_QUANTITY = re.compile(
    "amount|balance|bits|bytes|count|distance|energy|errors|free|k?wh|level|mem|memory|odometer|"
    "packets|price|requests|rx|size|sum|total|tx|uptime|usage|used|value|volume"
)
_YEAR_2000, _YEAR_2015, _YEAR_2040, _YEAR_2100 = 946e6, 1420e6, 2209e6, 4103e6


def role(path: str, values: NDArray[np.float64], entities: NDArray[np.intp]) -> str | None:
    """Why a field is no measurement, or None. `values` are finite and in the order they came."""
    words = [word.lower() for word in _WORD.findall(path.rpartition(".")[2])]
    if len(words) > 1 and words[-1] in _UNITS:
        words.pop()
    if all(word.isdigit() for word in words):
        return None
    # A number may run through the partition or through each entity.
    order = np.argsort(entities, kind="stable")
    with np.errstate(over="ignore"):
        runs = [np.diff(values), np.diff(values[order])[np.diff(entities[order]) == 0]]
    steps = [run for run in runs if len(run) >= 10]
    rising = any(np.mean(run > 0) >= 0.9 for run in steps)
    forward = any(np.mean(run >= 0) >= 0.95 and (run > 0).any() for run in steps)
    whole = bool((values == np.floor(values)).all())
    is_quantity = any(map(_QUANTITY.fullmatch, words))

    seconds = float(np.median(values / ticks_per_second(values)))
    named_as_time = words[-1] in _TIMES or words[0] in _CLOCKS or "timestamp" in words[-1]
    if (
        (named_as_time and _YEAR_2000 < seconds < _YEAR_2100)
        or (forward and not is_quantity and _YEAR_2015 < seconds < _YEAR_2040)
        or (forward and len(words) == 1 and words[0] in _CLOCKS)
        or words[-1] in ("timestamp", "datetime")
        or (whole and words[-1] == "date" and words[-2:-1] != ["to"] and not is_quantity)
    ):
        return "a timestamp"
    if not whole:
        return None
    if (
        words[-1] in _SEQUENCES
        or (rising and words[-1] in _POSITIONS | _NUMBERS)
        or (not is_quantity and any(np.mean(run == 1) >= 0.9 for run in steps))
    ):
        return "a sequence number"
    if _ID.fullmatch(words[-1]) or words[0] == "id":
        return "an id"
    if words[-1] in _NUMBERS and len(words) > 1 and re.fullmatch(_THINGS, words[-2]):
        return "an id"
    return None
