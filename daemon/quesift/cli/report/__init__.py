"""The backtest's report: one HTML page with no scripts, whose size does not grow with the input."""

import re
from collections import Counter
from datetime import datetime
from heapq import nlargest
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from quesift.cli.report import cases
from quesift.cli.report.cases import Landmarks, Page
from quesift.cli.report.drawing import Marks, Painter
from quesift.cli.report.overview import Overview
from quesift.cli.report.spool import Piece, Spool
from quesift.cli.report.thresholds import Thresholds
from quesift.cli.report.what_if import WhatIf
from quesift.cli.score.pages import Pages, Paging
from quesift.cli.score.replay import Replay
from quesift.cli.text import count, duration
from quesift.features.layout import Layout
from quesift.monitoring.logs import printable
from quesift.records.times import zone
from quesift.results.outcomes import Outcome, Outcomes

MOST_ROWS = 50
"""Entities with a row of their own in the heat map."""
_QUIET_ROWS = 20
"""Past so many, only an entity that paged gets one."""
_WIDTHS = 1110, 360
"""Of the charts that fill the page, in pixels: for a desk and for a phone."""
_LONGEST_NAME = 80


class Report:
    """Gathers what the page shows beyond the summary's counts."""

    def __init__(self, replay: Replay, paging: Paging, scratch: IO[bytes]) -> None:
        """Make it before the replay runs."""
        summary, scorer = replay.summary, replay.scorer
        self._what_if = WhatIf(replay.settings, scorer.mutes, scorer.baseline)
        self._other_pages = {rate: Pages() for rate in self._what_if.events}
        scorer.incidents, scorer.ranges = self._what_if, True
        self._summary, self._paging, self._census = summary, paging, paging.census
        self._zone = zone(summary.settings.input.timezone)
        self._spool = Spool(scratch)
        self._thresholds = Thresholds(summary.settings.detector.false_alarm_rate)
        self._blame: Counter[str] = Counter()
        self._numbers: dict[str, int] = {}
        """Of the incidents that are open."""
        self._opened = 0
        self._pages: list[Page] = []

    def add(self, outcomes: Outcomes) -> None:
        """Call after `Paging.add`."""
        for rate, events in self._what_if.events.items():
            self._paging.enter(events, self._other_pages[rate])
            events.clear()
        labels = self._summary.labels
        truth = labels.truth if labels else np.full(len(outcomes), np.nan)
        self._thresholds.add(outcomes, truth)
        explained = outcomes.explanations
        first = np.bincount(explained.feature[:, 0] + 1)[1:]
        self._blame.update({explained.names[i]: int(first[i]) for i in np.flatnonzero(first)})
        if (ranges := outcomes.ranges) and len(scored := ranges.records):
            self._spool.add(
                Piece(
                    *self._paging.places,
                    outcomes.score[scored],
                    outcomes.anomaly[scored],
                    truth[scored] == 1,
                    outcomes.regime[scored],
                    ranges.names,
                    ranges.value,
                    ranges.is_rate,
                    Piece.packed(ranges.value, ranges.expected, ranges.low, ranges.high),
                )
            )
        for event in outcomes.incidents:
            if event.event == "open":
                self._opened = self._numbers[event.id] = self._opened + 1
            else:
                self._pages.append(Page(self._numbers.pop(event.id), event, *Paging.times(event)))
        if len(self._pages) > cases.MOST_LISTED:
            self._pages = nlargest(cases.MOST_LISTED, self._pages, lambda page: page.strength)

    def html(self, layout: Layout | None) -> str:
        summary, census = self._summary, self._census
        templates = Environment(
            loader=PackageLoader(__name__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters.update(
            name=_name,
            printable=printable,
            n="{:,}".format,
            about=lambda number: f"{number:,.0f}" if number >= 10 else f"{number:.2g}",
            count_of=count,
            clock=self._clock,
            duration=duration if census.timed else lambda records: count(records + 1, "record"),
        )
        first, last = census.extent()
        return templates.get_template("page.html").render(
            version=version("quesift"),
            title=Path(summary.source).name,
            summary=summary,
            entities=len(census.codes),
            length=last - first if census.timed else None,
            weeks=census.weeks(),
            unscored={kind.label: summary.outcomes[kind] for kind in Outcome},
            accuracy=summary.labels.accuracy() if summary.labels else None,
            blame=self._blame.most_common(8),
            thresholds=self._thresholds.rows(summary.scored),
            features=layout.names if layout else (),
            left_out=list(layout.left_out.items()) if layout else [],
            **(self._findings() if summary.scored else {"tally": None}),
        )

    def _findings(self) -> dict[str, Any]:
        paging, census = self._paging, self._census
        pages = sorted(self._pages, key=lambda page: page.number)
        tally, known = paging.tally(paging.pages), paging.known
        listed = cases.judge(pages, known.windows, tally) if known and tally else []
        painter = Painter(self._zone if census.timed else None)
        landmarks = Landmarks(pages, listed)
        cases.illustrate(pages, listed, landmarks, self._spool, census, painter)
        chosen = self._summary.settings.output.false_incidents_per_week
        rates = self._other_pages | {chosen: paging.pages}
        return self._overview(painter, landmarks) | {
            "tally": tally,
            "slack": None if known is None or known.slack is None else 1000 * known.slack,
            "known": listed,
            "not_counted": paging.lines()[1:],
            "missed": [case for case in listed if case.charts],
            "pages": pages,
            "most_charted": cases.MOST_CHARTED,
            "settings": [
                (rate, len(rates[rate]), paging.tally(rates[rate])) for rate in sorted(rates)[::-1]
            ],
        }

    def _overview(self, painter: Painter, landmarks: Landmarks) -> dict[str, Any]:
        """The timeline and, for a fleet, the heat map."""
        census, names = self._census, list(self._census.codes)
        codes, times = self._paging.pages.columns()
        paged = np.bincount(codes, minlength=len(names))
        shown = min(max(np.count_nonzero(paged), _QUIET_ROWS), MOST_ROWS)
        worst = np.lexsort((-census.entities["flags"][: len(names)], -paged))[:shown]
        row_of = np.full(len(names), len(worst))
        row_of[worst] = range(len(worst))
        overview = Overview(census.extent(), max(map(census.pace, worst)), row_of)
        for piece in self._spool:
            overview.add(piece)
        rows, labels = [], _without_domain([names[code] or "" for code in worst])
        labels.append(f"{len(names) - len(worst):,} others")
        for row in range(row_of.max() + 1):
            name = names[worst[row]] if row < len(worst) else None
            marks = landmarks.of(name, *census.extent())
            marks.pages = overview.distinct(times[row_of[codes] == row])
            rows.append((_name(labels[row]), marks))
        threshold = -np.log10(self._summary.settings.detector.false_alarm_rate)
        fleet = len(names) > 1
        marks = Marks() if fleet else rows[0][1]
        return {
            "threshold": threshold,
            "timeline": [painter.timeline(overview, threshold, marks, w) for w in _WIDTHS],
            "heat_map": fleet and [painter.heat_map(overview, threshold, rows, w) for w in _WIDTHS],
        }

    def _clock(self, time: int) -> str:
        if not self._census.timed:
            return f"record {time:,}"
        return f"{datetime.fromtimestamp(time // 1000, self._zone):%a %Y-%m-%d %H:%M:%S}"


def _without_domain(names: list[str]) -> list[str]:
    """An ending that all share, such as .example.com:9100, would crowd out what differs."""
    for mark in re.finditer("(?<=.)[.:]", names[0]):
        ending = names[0][mark.start() :]
        if all(name.endswith(ending) for name in names):
            return [name.removesuffix(ending) + "…" for name in names]
    return names


def _name(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…")
