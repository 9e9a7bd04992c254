"""`quesift score`: replays a file through the scorer that the daemon uses."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from quesift.cli.score.outputs import (
    refuse_overwriting,
    results_writer,
    scratch_beside,
    unfinished_outputs,
)
from quesift.cli.score.pages import Known, Paging
from quesift.cli.score.replay import Plan, Replay
from quesift.files import RecordFile
from quesift.files.timeline import Timeline
from quesift.files.windows import read_windows
from quesift.monitoring.logs import printable
from quesift.results.encoding import incident_lines, json_lines
from quesift.settings import Settings
from quesift.state.drafts import replacing

_FILE_OPTIONS = ("separator", "decimal", "date_order", "encoding", "header_line")


def score(settings: Settings, arguments: Namespace) -> None:
    """Results go to standard output or `--output`, and all else to standard error."""
    refuse_overwriting(arguments, settings.state.baseline)
    plan = Plan(settings, arguments.label, arguments.exclude)
    reading = replace(plan.reading, **{name: getattr(arguments, name) for name in _FILE_OPTIONS})
    known = arguments.known and Known(read_windows(arguments.known, reading), arguments.slack)
    source = RecordFile(arguments.input, reading)
    replay = Replay(plan, Timeline(source, reading, source.name, live=source.piped), source.name)
    paging = Paging(known) if known or arguments.report else None

    with unfinished_outputs() as outputs:
        write = outputs.enter_context(results_writer(arguments.output))
        tell = arguments.incidents and outputs.enter_context(results_writer(arguments.incidents))
        baseline_path = arguments.save_baseline and outputs.enter_context(
            replacing(arguments.save_baseline)
        )
        report = None
        if paging and arguments.report:
            from quesift.cli.report import Report

            report_path = outputs.enter_context(replacing(arguments.report))
            report = Report(replay, paging, outputs.enter_context(scratch_beside(report_path)))

        with outputs.enter_context(ExitStack()) as bar:
            advance = bar.enter_context(_progress(source, arguments.output is None))
            for outcomes in replay:
                if paging:
                    paging.add(outcomes)
                if report:
                    report.add(outcomes)
                if not settings.output.ranges:
                    outcomes.ranges = None  # Only the report asked for them.
                write(json_lines(outcomes))
                if tell:
                    tell(incident_lines(outcomes))
                advance(replay.summary.records)

        lines = replay.summary.lines() + (paging.lines() if paging else [])
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        if report:
            report_path.write_text(report.html(replay.scorer.layout), encoding="utf-8")
        if baseline_path:
            models = replay.scorer.save_baseline(baseline_path)
            print(f"Models saved in {arguments.save_baseline}: {models:,}.", file=sys.stderr)


@contextmanager
def _progress(source: RecordFile, results_on_screen: bool) -> Iterator[Callable[[int], None]]:
    """A bar, if there is a terminal for it that the results are not scrolling through."""
    if not sys.stderr.isatty() or (results_on_screen and sys.stdout.isatty()):
        yield lambda records: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Scoring", total=None)

        def advance(records: int) -> None:
            total = None if source.progress is None else 1
            text = f"{records:,} records"
            bar.update(task, description=text, total=total, completed=source.progress)

        yield advance
