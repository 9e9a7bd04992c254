"""Numbers as spreadsheets and Grafana write them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quesift.files.reading import Unreadable
from quesift.records.rejection import quoted
from quesift.records.values import is_missing, number

_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2014\u2019", "---'", "$€£¥₹%")
_PLAIN = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_LONGEST = 400
_IP_ADDRESS = re.compile(r"[12]?\d?\d(\.([1-9]?\d|1\d\d|2[0-5]\d)){3}")

# Grafana scales each cell by itself, so one column holds both 240 ms and 1.85 s.
_PREFIXES = {"": 1, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "k": 1e3}
_PREFIXES |= {prefix: 1000**power for power, prefix in enumerate("KMGTP", 1)}
_PREFIXES |= {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTP", 1)}
_SCALED = ("s", "B", "b", "B/s", "b/s", "Bs", "bps", "p/s", "Hz", "W", "Wh", "J", "V", "A")
_COUNTS = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_RATES = ("c", "ops", "req", "rd", "wr", "io", "msg", "evt")
_SPANS = {"min": 60, "hour": 3600, "day": 86_400, "week": 604_800, "year": 31_536_000}
_UNITS = {
    **{f" {prefix}{unit}": size for prefix, size in _PREFIXES.items() for unit in _SCALED},
    **{f"{n} {rate}/{per}": size for n, size in _COUNTS.items() for rate in _RATES for per in "sm"},
    **{f" {span}{plural}": size for span, size in _SPANS.items() for plural in ("", "s")},
    **{" K": 1e3, " Mil": 1e6, " Bil": 1e9, " Tri": 1e12},
    **dict.fromkeys(["", "°C", " °C", "°F", " °F", " rpm"], 1),
}
_NUMBER = {
    mark: re.compile(
        rf"([-+]?) ?([1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+"
        rf"|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}|\d*)"
        rf"(?:[{mark}](\d*))?([eE][-+]?\d+)?(\D*)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def parse_number(cell: str, mark: str) -> float | None:
    """NaN for a missing value, None for text. `mark` is the decimal mark."""
    text = unicodedata.normalize("NFKC", cell[: _LONGEST + 1]).translate(_TYPOGRAPHY).strip()
    if len(text) > _LONGEST or _IP_ADDRESS.fullmatch(text):
        return None
    if not any(map(str.isdigit, text)) or text.startswith("#"):
        return math.nan if is_missing(text) else number(text)
    if text[0] + text[-1] == "()" or text[-1] == "-":
        text = "-" + text[:-1].removeprefix("(")
    match = _NUMBER[mark].fullmatch(text)
    if match is None or not (match[2] or match[3]):
        return None
    sign, whole, fraction, exponent, unit = match.groups("")
    amount = float(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}")
    return amount * _UNITS[unit] if unit in _UNITS else None


def either_number(cell: str) -> float | None:
    """The number under whichever decimal mark gives one."""
    amount = parse_number(cell, ".")
    return parse_number(cell, ",") if amount is None else amount


def decimal_marks(samples: dict[str, list[str]]) -> dict[str, str | None]:
    """For each column: its own mark, or else the file's. None if nothing shows it."""
    votes = {name: list(filter(None, map(_only_mark, cells))) for name, cells in samples.items()}
    overall = mode(every) if (every := list(chain(*votes.values()))) else None
    return {name: mode(own) if own else overall for name, own in votes.items()}


def _only_mark(cell: str) -> str | None:
    marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def parse_numbers(cells: Any, mark: str | None, separator: str, lines: Sequence[int]) -> Any:
    """An Arrow array of text as floats. If some cells are words, as objects with those left in."""
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    doubtful = r"\d,\d" + r"|^\D*[1-9]\d?\d?\.\d{3}\D*$" * (separator == ";")
    at = -1 if mark else pc.index(pc.match_substring_regex(cells, doubtful), True).as_py()
    if at >= 0 and len({parse_number(cells[at].as_py(), each) for each in ".,"}) > 1:
        raise Unreadable(
            f"line {lines[at]}: the rows before do not show whether {quoted(cells[at].as_py())} "
            "has a decimal mark or a thousands separator. Add --decimal , or --decimal . to say."
        )
    plain = cells
    if mark == ",":
        plain = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(plain.cast(pa.float64()))
    easy = pc.match_substring_regex(plain := pc.ascii_trim_whitespace(plain), _PLAIN)
    rest = cells.filter(pc.invert(easy)).dictionary_encode()
    values = [
        text.strip() if (amount := parse_number(text, mark or ".")) is None else amount
        for text in rest.dictionary.to_pylist()
    ]
    kind = object if str in map(type, values) else float
    numbers = np.array(pc.if_else(easy, plain, "nan").cast(pa.float64())).astype(kind)
    numbers[~np.asarray(easy)] = np.array(values, kind)[np.asarray(rest.indices)]
    return numbers
