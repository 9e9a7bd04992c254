"""The pages and the known incidents that the report lists, each with its verdict and its charts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from quesift.cli.report.drawing import Marks, Painter, Span
from quesift.cli.report.spool import Spool
from quesift.cli.report.traces import Subject, trace
from quesift.cli.score.census import Census
from quesift.cli.score.pages import Tally
from quesift.files.windows import Window
from quesift.results.incident import Incident

MOST_LISTED = 500
MOST_CHARTED = 100
MOST_MISSES_CHARTED = 50


class Chart(NamedTuple):
    feature: str
    is_rate: bool
    image: str


@dataclass(slots=True)
class Page:
    """An incident that has closed. Its times are as the Census gives them."""

    number: int
    """From 1, in the order of opening."""
    incident: Incident
    start: int
    opened: int
    end: int
    verdict: str | None = None
    window: Window | None = None
    charts: list[Chart] = field(default_factory=list)

    @property
    def strength(self) -> tuple[bool, float, int]:
        incident = self.incident
        return incident.kind == "anomaly", incident.peak_score, self.end - self.start

    @property
    def features(self) -> list[str]:
        """The one that the page named first, then those most blamed over the whole incident."""
        return list(dict.fromkeys(filter(None, [self.incident.feature, *self.incident.features])))


@dataclass(slots=True)
class KnownCase:
    number: int
    window: Window
    covered: bool
    delay: int | None
    """None unless it was caught."""
    page: int | None
    """The listed page that caught it, or that was open already when it began."""
    entity: str | None = None
    peak: float | None = None
    charts: list[Chart] = field(default_factory=list)

    @property
    def missed(self) -> bool:
        return self.covered and self.delay is None


def judge(pages: Sequence[Page], windows: Sequence[Window], tally: Tally) -> list[KnownCase]:
    """Gives the pages their verdicts, and returns the known incidents to list."""
    for page in pages:
        page.verdict = "wasted"
        if (index := tally.inside[page.number - 1]) >= 0:
            page.window = windows[index]
            page.verdict = "caught" if tally.caught_by[index] == page.number - 1 else "repeat"
    listed = {page.number for page in pages}
    cases = []
    for index, window in enumerate(windows):
        number = int(tally.caught_by[index]) + 1
        delay = int(tally.delay[index]) if number else None
        covered = bool(tally.covered[index])
        cases.append(
            KnownCase(index + 1, window, covered, delay, number if number in listed else None)
        )
    cases.sort(
        key=lambda case: (not case.missed, not case.covered, case.window.start - case.window.end)
    )
    cases = sorted(cases[:MOST_LISTED], key=lambda case: case.number)
    for case in filter(lambda case: case.missed, cases):
        for page in pages:
            if page.opened < case.window.start <= page.end and case.window.entity in (
                None,
                page.incident.entity,
            ):
                case.page = page.number
    return cases


class Landmarks:
    """What to mark on each entity's charts."""

    def __init__(self, pages: Sequence[Page], cases: Sequence[KnownCase]) -> None:
        self._marks: dict[str | None, Marks] = defaultdict(Marks)
        self._everywhere: list[Span] = []
        for page in pages:
            marks = self._marks[page.incident.entity]
            marks.pages.append(page.opened)
            marks.incidents.append((page.start, page.end))
        for window in (case.window for case in cases):
            among = self._everywhere if window.entity is None else self._marks[window.entity].known
            among.append((window.start, window.end))

    def of(self, entity: str | None, start: int, end: int) -> Marks:
        marks = self._marks[entity]
        return Marks(
            [time for time in marks.pages if start <= time <= end],
            *(
                [span for span in spans if span[0] <= end and span[1] >= start]
                for spans in (marks.incidents, marks.known + self._everywhere)
            ),
        )


def illustrate(
    pages: Sequence[Page],
    cases: Sequence[KnownCase],
    landmarks: Landmarks,
    spool: Spool,
    census: Census,
    painter: Painter,
) -> None:
    """Draws the charts of the strongest pages and of the longest misses."""
    strongest = sorted(pages, key=lambda page: page.strength, reverse=True)[:MOST_CHARTED]
    missed = [case for case in cases if case.missed]
    missed = sorted(missed, key=lambda case: case.window.start - case.window.end)[
        :MOST_MISSES_CHARTED
    ]
    subjects = [
        Subject(census.codes[page.incident.entity], page.start, page.end, page.features)
        for page in strongest
    ]
    subjects += [
        Subject(census.codes.get(case.window.entity), case.window.start, case.window.end)
        for case in missed
    ]
    trace(subjects, spool, census)
    names = list(census.codes)
    owners: list[Page | KnownCase] = [*strongest, *missed]
    for owner, subject in zip(owners, subjects, strict=True):
        entity = None if subject.code is None else names[subject.code]
        for kind, one in subject.traces.items():
            if len(one.times):
                image = painter.trace(one, landmarks.of(entity, *one.span))
                owner.charts.append(Chart(*kind, image))
        if isinstance(owner, KnownCase):
            owner.entity, owner.peak = entity, subject.peak
