"""Log lines: one a message, plain or JSON, whatever text users' records hold."""

import json
import logging
import sys
import time
from collections.abc import Callable, Hashable
from datetime import UTC, datetime

from quesift.settings.log import LogSettings

LONGEST_MESSAGE = 4000


def configure(settings: LogSettings) -> None:
    """Send quesift's messages, and its libraries' warnings, to standard error."""
    handler = _StandardError()
    handler.setFormatter(_Json() if settings.format == "json" else _Plain())
    libraries = Throttle()
    handler.addFilter(
        lambda record: (
            record.name.partition(".")[0] == "quesift"
            or libraries.admit((record.name, record.lineno), 1) is not None
        )
    )
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    # Below warnings, the Kafka and HTTP clients log whole requests, credentials included.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("quesift").setLevel(level)
    logging.captureWarnings(True)


class Throttle:
    """Lets each kind of event be logged once a minute. The kinds must be few."""

    SECONDS = 60

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._logged_at: dict[Hashable, float] = {}
        self._held: dict[Hashable, int] = {}

    def admit(self, kind: Hashable, events: int) -> int | None:
        """None if it is too soon; else how many events came since the last line, these too."""
        self._held[kind] = self._held.get(kind, 0) + events
        now = self._clock()
        if kind in self._logged_at and now - self._logged_at[kind] < self.SECONDS:
            return None
        self._logged_at[kind] = now
        return self._held.pop(kind, events)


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
