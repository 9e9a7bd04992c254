"""When the replay would have paged, and how that compares with the incidents that are known."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from quesift.cli.score.census import Census, Integers
from quesift.cli.text import count, duration
from quesift.errors import SettingsError
from quesift.files.windows import Window
from quesift.records.rejection import quoted
from quesift.results.incident import Incident
from quesift.results.outcomes import Outcomes

_SLACK_RECORDS = 2


class Pages:
    """The entity and the time of each page, as the Census gives them, in 16 bytes."""

    def __init__(self) -> None:
        self._pairs = array("q")

    def __len__(self) -> int:
        return len(self._pairs) // 2

    def add(self, code: int, time: int) -> None:
        self._pairs.extend((code, time))

    def columns(self) -> tuple[Integers, Integers]:
        pairs = np.array(self._pairs, np.int64)
        return pairs[::2], pairs[1::2]


@dataclass(frozen=True, slots=True)
class Tally:
    """w known incidents against p pages."""

    covered: NDArray[np.bool_]
    """(w,) Its entity was being scored at the time. The others are neither caught nor missed."""
    caught_by: Integers
    """(w,) The first page in each, or -1."""
    delay: Integers
    """(w,) Milliseconds from its start to that page."""
    inside: Integers
    """(p,) The known incident that each page belongs to, or -1."""

    @property
    def caught(self) -> int:
        return int((self.caught_by >= 0).sum())

    @property
    def missed(self) -> int:
        return int(self.covered.sum()) - self.caught

    @property
    def wasted(self) -> int:
        return int((self.inside < 0).sum())

    @property
    def repeats(self) -> int:
        """Further pages for an incident that was caught already."""
        return len(self.inside) - self.wasted - len(set(self.caught_by.tolist()) - {-1})

    @property
    def median_delay(self) -> int | None:
        return round(np.median(self.delay[self.caught_by >= 0])) if self.caught else None


@dataclass(frozen=True, slots=True)
class Known:
    """The incidents that really happened."""

    windows: Sequence[Window]
    slack: float | None
    """Seconds by which a page may precede or follow one. None is two of its entity's records."""

    def tally(self, pages: Pages, census: Census) -> Tally:
        codes, times = pages.columns()
        if self.slack is None:
            present, inverse = np.unique(codes, return_inverse=True)
            slack = _SLACK_RECORDS * np.array([*map(census.pace, present)], np.int64)[inverse]
        else:
            slack = np.full(len(codes), round(1000 * self.slack))
        caught_by, delay = np.full((2, len(self.windows)), -1)
        inside = np.full(len(codes), -1)
        order = np.argsort(times, kind="stable")
        reach = slack.max(initial=0)
        bounds = [(window.start - reach, window.end + reach + 1) for window in self.windows]
        for index, (window, (low, high)) in enumerate(
            zip(self.windows, times[order].searchsorted(bounds), strict=True)
        ):
            near = order[low:high]
            if window.entity is not None:
                near = near[codes[near] == census.codes.get(window.entity, -1)]
            early, late = window.start - times[near], times[near] - window.end
            if len(near := near[np.maximum(early, late) <= slack[near]]):
                caught_by[index], delay[index] = near[0], times[near[0]] - window.start
                inside[near[inside[near] < 0]] = inside[near[0]] = index
        first, last = census.extent()
        covered = [
            window.start <= last and window.end >= _scored_from(window, census, first)
            for window in self.windows
        ]
        return Tally(np.array(covered, bool) | (caught_by >= 0), caught_by, delay, inside)


def _scored_from(window: Window, census: Census, first: int) -> float:
    if window.entity is None:
        return first
    code = census.codes.get(window.entity)
    return math.inf if code is None else int(census.entities["first"][code])


class Paging:
    """Follows the pages of a replay."""

    def __init__(self, known: Known | None) -> None:
        self.known = known
        self.census = Census()
        self.places: tuple[Integers, Integers]
        """The code and the time of each scored record in the latest batch."""
        self.pages = Pages()
        """One for each incident, in the order of their opening."""

    def add(self, outcomes: Outcomes) -> None:
        self.places = self.census.add(outcomes)
        if self.known and len(outcomes) and outcomes.timestamps is None:
            raise SettingsError("--known needs the records' times. Set input.timestamp.")
        self.enter(outcomes.incidents, self.pages)

    def enter(self, events: Iterable[Incident], pages: Pages) -> None:
        for event in events:
            if event.event == "open":
                opened = self.times(event)[1]
                pages.add(self.census.code(event.entity, opened), opened)

    @staticmethod
    def times(event: Incident) -> tuple[int, int, int]:
        """When it began, opened and closed or was last seen, as the Census counts time."""
        if event.first_timestamp is None:
            end = event.closed_offset or event.last_offset
            first, opened = event.first_offset, event.opened_offset or 0
        else:
            end = event.closed_timestamp or event.last_timestamp or 0
            first, opened = event.first_timestamp, event.opened_timestamp or 0
        return first, opened, max(opened, end)

    def tally(self, pages: Pages) -> Tally | None:
        return self.known.tally(pages, self.census) if self.known else None

    def lines(self) -> list[str]:
        """For the summary."""
        if not self.known or not (tally := self.tally(self.pages)):
            return []
        delay = tally.median_delay
        lines = [
            f"Known incidents: {tally.caught:,} caught"
            + ("" if delay is None else f" (median delay {duration(delay)})")
            + f", {tally.missed:,} missed. {count(tally.wasted, 'page')} wasted,"
            f" {count(tally.repeats, 'repeat')}."
        ]
        if outside := list(compress(self.known.windows, ~tally.covered)):
            lines.append(f"Not counted: {len(outside):,}. {self._why_outside(outside)}")
        return lines

    def _why_outside(self, windows: list[Window]) -> str:
        for entity in filter(None, (window.entity for window in windows)):
            if entity not in self.census.codes:
                names = {name.casefold(): name for name in self.census.codes if name}
                nearest = get_close_matches(entity.casefold(), names, 1)
                hint = f" Did you mean {quoted(names[nearest[0]])}?" if nearest else ""
                return f"No record of {quoted(entity)} was scored.{hint}"
        return "They lie in a warm-up, or outside the records' times."
