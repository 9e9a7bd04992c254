"""What the demo shows: the incidents as they are told, and then what the traffic really held."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from quesift.cli.text import duration
from quesift.cli.traffic import DAYS, FAULTS, HOSTS, HOUR, Fault, Reading
from quesift.results.encoding import incident_messages
from quesift.results.incident import Incident
from quesift.results.outcomes import Outcome, Outcomes
from quesift.settings import Settings


class Summary:
    def __init__(self, settings: Settings, records: int, troubled_from: int) -> None:
        self.answered = 0
        self.last_answer = time.monotonic()
        self._settings = settings
        self._console = console = Console(highlight=False, markup=False)
        self._bar = Progress(console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("Joining the group", total=records)
        self._awaited: deque[Reading] = deque()
        self._scored: Counter[Fault | None] = Counter()
        self._flagged: Counter[Fault | None] = Counter()
        self._opened: list[Incident] = []
        self._example = ""
        self._records, self._troubled_from = records, troubled_from

    def expect(self, readings: Sequence[Reading]) -> None:
        """Note the truth about records that are about to be sent."""
        self._awaited += readings

    def observe(self, outcomes: Outcomes) -> None:
        """Count a batch of results. There is one partition, so they come in the order sent."""
        scored = (outcomes.status == Outcome.SCORED).tolist()
        readings = [self._awaited.popleft() for _ in scored]
        for reading, has_score, flagged in zip(readings, scored, outcomes.anomaly, strict=True):
            self._scored[reading.fault] += has_score
            self._flagged[reading.fault] += int(flagged)
        if readings:
            self.answered, self.last_answer = self.answered + len(readings), time.monotonic()
            now = _clock(readings[-1].time)
            self._bar.update(self._task, completed=self.answered, description=now)
        for incident, message in zip(
            outcomes.incidents, incident_messages(outcomes)[1], strict=True
        ):
            self._tell(incident)
            if incident.event == "open":
                self._opened.append(incident)
                self._example = message.decode()

    def _tell(self, incident: Incident) -> None:
        if incident.event == "open":
            when, state, style = incident.opened_timestamp, "FIRING", "bold red"
            news = incident.symptoms(2)
        else:
            when = incident.closed_timestamp or incident.last_timestamp
            state, style = "RESOLVED", "green"
            lasted = (when or 0) - (incident.first_timestamp or 0)
            news = f"{incident.ending} after {duration(lasted)}"
        line = f"{_clock(when or 0)}  {state:8}  {incident.subject}: {news}"
        self._console.print(line, style=style, soft_wrap=True)

    @contextmanager
    def shown(self, servers: str, address: str | None) -> Iterator[None]:
        """Introduce the traffic, and close with how it went."""
        output = self._settings.output

        def say(*lines: str) -> None:
            self._console.print(*lines, sep="\n", soft_wrap=True)

        say(
            f"quesift is scoring {self._records:,} example records on an embedded Kafka broker.",
            f"Results:  {output.topic} and {output.incident_topic} at {servers}",
            *([f"Metrics:  http://{address}/metrics"] if address else []),
            "",
            f"{len(HOSTS)} hosts follow a daily wave for {DAYS} days. On the last day:",
            *(f"  {_hours(fault)}  {fault.host} {fault.story}." for fault in FAULTS),
            "",
            "quesift is told none of this. These are its incidents, in UTC:",
        )
        with self._bar:
            yield
        self._console.print("", self._table(), "", sep="\n")
        say(f"The false alarm rate is set to {self._settings.detector.false_alarm_rate * 100:g}%.")
        if self._example:
            say(f"An event from {output.incident_topic}:", self._example)

    def _table(self) -> Table:
        table = Table("traffic", box=None, header_style="bold", pad_edge=False)
        for heading in ("incidents", "records flagged"):
            table.add_column(heading, justify="right")
        incidents = Counter(_cause(one, self._troubled_from) for one in self._opened)
        for fault in (*FAULTS, None):
            flagged, scored = self._flagged[fault], self._scored[fault]
            table.add_row(
                f"{fault.host} {_hours(fault)}" if fault else "all the rest",
                str(incidents[fault]),
                f"{flagged:,} of {scored:,} {flagged / scored:8.2%}" if scored else "-",
            )
        return table


def _cause(incident: Incident, troubled_from: int) -> Fault | None:
    """The fault during which it opened, if any."""
    hour = ((incident.opened_timestamp or 0) - troubled_from) // HOUR
    return next((f for f in FAULTS if f.host == incident.entity and hour in f.hours), None)


def _hours(fault: Fault) -> str:
    return f"{fault.hours.start:02}:00-{fault.hours.stop:02}:00"


def _clock(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%b %d %H:%M}"
