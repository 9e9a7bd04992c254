"""Log lines: one a message, plain or JSON, whatever text users' records hold."""

import json
import logging
import sys
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from quesift.records.rejection import quoted
from quesift.settings.log import LogSettings

if TYPE_CHECKING:
    from quesift.records.batch import Batch, Table
    from quesift.results.outcomes import Outcomes

log = logging.getLogger(__name__)

LONGEST_MESSAGE = 4000


def configure(settings: LogSettings) -> None:
    """Send quesift's messages, and its libraries' warnings, to standard error."""
    handler = _StandardError()
    handler.setFormatter(_Json() if settings.format == "json" else _Plain())
    libraries = Throttle()
    handler.addFilter(
        lambda record: (
            record.name.partition(".")[0] == "quesift"
            or libraries.admit((record.name, record.lineno)) > 0
        )
    )
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    # Below warnings, the Kafka and HTTP clients log whole requests, credentials included.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("quesift").setLevel(level)
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: log.critical("Stopped by a fault", exc_info=error)


class Throttle:
    """Allows each kind of event so many lines a minute. The kinds must be few."""

    def __init__(self, lines: int = 1, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._logged_at: dict[Hashable, deque[float]] = defaultdict(lambda: deque(maxlen=lines))
        self._held: Counter[Hashable] = Counter()

    def admit(self, kind: Hashable, events: int = 1) -> int:
        """0 if it is too soon; else how many events came since the last line, these too."""
        self._held[kind] += events
        now, latest = self._clock(), self._logged_at[kind]
        if len(latest) == latest.maxlen and now - latest[0] < 60:
            return 0
        latest.append(now)
        return self._held.pop(kind)


class OutcomeLog:
    """Tells of what batches held, in few lines however many records are bad."""

    def __init__(
        self, names: bool | None = False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._names = names
        self._faults = Throttle(1, clock)
        self._news = Throttle(100, clock)

    def observe(self, outcomes: "Outcomes") -> None:
        """Call once a batch. No value is logged, and an entity only if the settings allow it."""
        batch = outcomes.batch
        for notice in outcomes.notices:
            level = logging.WARNING if notice.warning else logging.INFO
            _say(self._news.admit("notice"), level, batch, notice.message)
        for index in outcomes.adopted.nonzero()[0].tolist():
            whose = self._of(outcomes.entities[index] if outcomes.entities else None)
            text = f"adopted a lasting change{whose} as normal, at offset {batch.offsets[index]}"
            _say(self._news.admit("adoption"), logging.WARNING, batch, text)
        if failed := outcomes.failed_refits:
            text = f"a refit{self._of(failed[0])} failed, so the last good fit stays in use"
            events = self._faults.admit((batch.topic, "refit"), len(failed))
            _say(events, logging.WARNING, batch, text)
        for events, text in (
            (
                outcomes.unmodelled - outcomes.without_memory,
                "an entity has no model, since input.max_entities is reached",
            ),
            (outcomes.without_memory, "an entity has no model, since state.max_memory is reached"),
        ):
            if events:
                _say(self._faults.admit((batch.topic, text), events), logging.WARNING, batch, text)
        by_reason: dict[str, list[int]] = defaultdict(list)
        for index, rejection in outcomes.rejections.items():
            by_reason[rejection.reason].append(index)
        for reason, indexes in by_reason.items():
            events = self._faults.admit((batch.topic, reason), len(indexes))
            offset, message = batch.offsets[indexes[0]], outcomes.rejections[indexes[0]].message
            _say(events, logging.WARNING, batch, f"rejected offset {offset} ({reason}): {message}")

    def observe_incidents(self, outcomes: "Outcomes") -> None:
        """For the daemon. A backtest has its summary instead."""
        for incident in outcomes.incidents:
            fate = f"closed ({incident.closed_by})" if incident.closed_by else "opened"
            text = f"{incident.kind} incident {incident.id}{self._of(incident.entity)} {fate}"
            if incident.feature and not incident.closed_by:
                text += f", blaming {quoted(incident.feature)}"
            _say(self._news.admit("incident"), logging.INFO, outcomes.batch, text)

    def _of(self, entity: str | None) -> str:
        return f" of {quoted(entity)}" if self._names and entity else ""


def _say(events: int, level: int, batch: "Batch | Table", text: str) -> None:
    if events:
        more = f" ({events - 1} more since the last such line)" if events > 1 else ""
        log.log(level, "%s[%d]: %s%s", batch.topic, batch.partition, text, more)


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and whatever else could disguise a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps the stream to keep lines above itself.
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


class _Json(logging.Formatter):
    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        message = record.getMessage()
        if len(message) > LONGEST_MESSAGE:
            message = message[:LONGEST_MESSAGE] + "..."
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return fields

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))


class _Plain(_Json):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        library = "" if record.name.partition(".")[0] == "quesift" else f"{record.name}: "
        lines = [f"{fields['time']} {record.levelname} {library}{fields['message']}"]
        lines += [f"| {line}" for line in fields.get("traceback", "").splitlines()]
        return "\n".join(map(printable, lines))
