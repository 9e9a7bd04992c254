"""`quesift inspect`: what a group's models hold, from its latest checkpoint."""

import logging
import math
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing

import msgspec

from quesift.cli.text import duration, say
from quesift.errors import QuesiftError
from quesift.monitoring.logs import printable
from quesift.results.incident import moment, shown, subject
from quesift.service.inspection import Inspection, Reading, inspect_model
from quesift.service.patterns import EVERYTHING, by_name, matcher, unknown
from quesift.service.saved import saved_scorers
from quesift.settings import Settings
from quesift.transport.connect import connect

log = logging.getLogger(__name__)

_MOST_FEATURES = 40


def inspect(settings: Settings, arguments: Namespace) -> None:
    pattern = arguments.entity or EVERYTHING
    models = sorted(_find(settings, pattern), key=_name)
    models.sort(key=lambda model: model.urgency, reverse=True)
    if arguments.json:
        for model in models:
            print(msgspec.json.encode(model).decode())
    elif len(models) == 1 or "*" not in pattern:
        for model in models:
            say(*_details(model), "")
    else:
        heading = ("ENTITY", "STATUS", "SCORE", "LATEST RECORD", "OUT OF RANGE")
        say(*_table([heading, *map(_summary, models)]))


def _find(settings: Settings, pattern: str) -> list[Inspection]:
    found: list[Inspection] = []
    names: list[str] = []
    is_meant, now = matcher([pattern]), round(time.time() * 1000)
    with closing(connect(settings.kafka)) as cluster:
        for saved in saved_scorers(cluster, settings, lambda one: one is None or is_meant(one)):
            named = by_name(*saved.partition, saved.scorer.entities)
            meant = list(filter(is_meant, named))
            names += named
            found += [inspect_model(saved, named[name], now) for name in meant]
            if meant and saved.behind > 1:  # A transaction's marker takes one offset.
                behind = f"{saved.behind:,} offsets behind its end"
                log.warning("%s: the latest checkpoint is %s", saved.partition, behind)
    if not found:
        raise QuesiftError(unknown(pattern, names))
    return found


def _summary(model: Inspection) -> tuple[str, ...]:
    worst = model.features[0]
    symptom = f"{_feature(worst)} is {shown(worst.value)}, expected {_range(worst)}"
    latest = "" if model.timestamp is None else moment(model.timestamp)
    return _name(model), _status(model), _score(model), latest, symptom * (worst.excess > 1)


def _details(model: Inspection) -> Iterator[str]:
    done = "done" if model.warmup_progress >= 1 else f"{model.warmup_progress:.0%} done"
    facts = [
        ("Status", _status(model)),
        ("Warm-up", f"{done}; {model.records:,} records seen"),
        ("Seasons", ", ".join(duration(1000 * each) for each in model.seasons) or "none found yet"),
    ]
    if model.timestamp is not None:
        facts.append(("Latest record", moment(model.timestamp)))
    if model.score is not None:
        facts.append(("Score", _score(model)))
    for one in model.incidents:
        since = f", since {moment(one.first_timestamp)}" * (one.kind == "anomaly")
        facts.append(("Incident", f"{one.id}{since}: {one.symptoms()}"))
    if model.adopts_in is not None:
        facts.append(("Adoption", f"in {duration(1000 * model.adopts_in)}, if the change lasts"))
    home = f" in {model.topic}[{model.partition}]" * (model.entity is not None)
    yield f"{_name(model)}{home}, as of offset {model.offset}"
    yield from _table(facts, indent="  ")
    if not model.records:
        return
    yield ""
    rows = [("FEATURE", "VALUE", "EXPECTED", "NORMAL RANGE", "")]
    for each in model.features[:_MOST_FEATURES]:
        expected = "" if each.expected is None else _about(each.expected, each)
        mark = "out of range" * (each.excess > 1)
        rows.append((_feature(each), shown(each.value), expected, _range(each), mark))
    yield from _table(rows, indent="  ")
    if (more := len(model.features) - _MOST_FEATURES) > 0:
        yield f"  and {more:,} more, which --json lists"


def _name(model: Inspection) -> str:
    return subject(model.topic, model.partition, model.entity)


def _feature(reading: Reading) -> str:
    return reading.feature + " a second" * reading.is_rate


def _status(model: Inspection) -> str:
    if model.status == "muted":
        return f"muted until {moment(model.muted_until)}" if model.muted_until else "in maintenance"
    return model.status.replace("_", " ")


def _score(model: Inspection) -> str:
    return "-" if model.score is None else f"{model.score:.1f}"


def _range(reading: Reading) -> str:
    if reading.low is None or reading.high is None:
        return ""
    return f"{_about(reading.low, reading)} to {_about(reading.high, reading)}"


def _about(estimate: float | str, reading: Reading) -> str:
    """To a hundredth or so of the range's width. More digits would be noise."""
    width = (reading.high or 0) - (reading.low or 0)
    if isinstance(estimate, float) and 0 < width < math.inf:
        estimate = round(estimate, max(0, 2 - math.floor(math.log10(width)))) + 0.0  # Never -0.
    return shown(estimate)


def _table(rows: Sequence[tuple[str, ...]], indent: str = "") -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield (indent + "  ".join(map(str.ljust, row, widths))).rstrip()
