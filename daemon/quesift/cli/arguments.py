"""What the command line accepts."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from quesift import __doc__ as summary

_ENTITY = "a name, or a quoted pattern in which * is any text"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A misplaced --set is quoted back, and its value may be a secret.
        super().error(re.sub(r"(?<=\w)=.*", "=...", message, flags=re.DOTALL))


def parser() -> ArgumentParser:
    """The parser of `quesift` and its commands."""
    root = _Parser(prog="quesift", description=summary, allow_abbrev=False)
    root.add_argument("--version", action="store_true", help="print the version and exit")
    commands = root.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, job: str) -> ArgumentParser:
        added = commands.add_parser(name, help=job, description=job, allow_abbrev=False)
        settings = added.add_argument_group(
            "settings", "--set overrides QUESIFT_SECTION__KEY variables, which override the file."
        )
        settings.add_argument("--config", type=Path, metavar="FILE", help="a YAML settings file")
        settings.add_argument(
            "--set",
            action="append",
            default=[],
            dest="overrides",
            metavar="SECTION.KEY=VALUE",
            help="change one setting; the value is YAML (repeatable)",
        )
        return added

    demo = command("demo", "Watch the daemon catch incidents, on an embedded broker.")
    demo.add_argument("--records", type=_at_least(1), metavar="N", help="how many records to send")
    command("run", "Score Kafka topics until stopped.")
    _add_score(command("score", "Replay a file through the code that `run` uses."))
    command("check", "Test the settings and the connection, and show the features to be used.")
    inspect = command("inspect", "Show what the models of a running group hold, worst first.")
    _add_entity(inspect, required=False)
    inspect.add_argument("--json", action="store_true", help="print one object for each model")
    _add_target(command("accept", "Take what an entity sends now as normal."))
    _add_target(mute := command("mute", "Open no incident for an entity, and learn nothing."))
    mute.add_argument(
        "--for", dest="duration", type=_seconds, required=True, help="such as 30m, 2h or 1d"
    )
    _add_target(command("unmute", "End a mute early."))
    _add_target(command("reset", "Forget what was learned of an entity, and learn it afresh."))
    save = command("save-baseline", "Write a group's models to a file, before adding partitions.")
    save.add_argument("file", type=Path, metavar="FILE", help="for state.baseline")
    save.add_argument("--topic", help="which of input.topics, if there are several")
    return root


def _add_entity(command: ArgumentParser, required: bool) -> None:
    which = command.add_mutually_exclusive_group(required=required)
    which.add_argument("entity", nargs="?", type=_entity, metavar="ENTITY", help=_ENTITY)
    which.add_argument("--all", action="store_true", help="every model")


def _add_target(command: ArgumentParser) -> None:
    _add_entity(command, required=True)
    command.add_argument(
        "--wait",
        type=_seconds,
        default=30.0,
        metavar="DURATION",
        help="how long to wait for the daemon's answer (default: 30s)",
    )


def _add_score(score: ArgumentParser) -> None:
    score.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="CSV, lines of records, Parquet, .npy or a Prometheus answer; - reads standard input",
    )
    score.add_argument(
        "--output",
        type=lambda text: None if text in ("-", "/dev/stdout") else Path(text),
        metavar="FILE",
        help="write the results here, not to standard output",
    )
    score.add_argument(
        "--label",
        type=_column,
        metavar="COLUMN",
        help="a column of true outcomes: keep it from the detector and measure the scores by it",
    )
    score.add_argument(
        "--exclude",
        type=_column,
        action="append",
        default=[],
        metavar="COLUMN",
        help="keep a column from the detector (repeatable)",
    )
    score.add_argument(
        "--incidents", type=Path, metavar="FILE", help="write the incident events, as JSON Lines"
    )
    score.add_argument("--report", type=Path, metavar="FILE.html", help="write an HTML report")
    score.add_argument(
        "--known",
        type=Path,
        metavar="FILE",
        help="incidents that really happened (start, end, entity, name), to judge the pages by",
    )
    score.add_argument(
        "--slack",
        type=_seconds,
        metavar="DURATION",
        help="how far outside a known incident a page still catches it (default: two records)",
    )
    score.add_argument(
        "--ranges",
        action="append_const",
        dest="overrides",
        const="output.ranges=true",
        help="give every feature's expected value and normal range in every result",
    )
    score.add_argument(
        "--save-baseline",
        type=Path,
        metavar="FILE",
        help="save what was learned, for `run` or `score` to start from with no warm-up",
    )
    csv = score.add_argument_group("CSV", "Needed only where a file could be read in two ways.")
    csv.add_argument(
        "--separator", type=_separator, metavar="CHARACTER", help="such as ';', tab or space"
    )
    csv.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="decimal mark: . or ,")
    csv.add_argument(
        "--date-order", choices=["dmy", "mdy"], help="dmy reads 01/02/2024 as 1 February"
    )
    csv.add_argument(
        "--header-line",
        type=_at_least(0),
        metavar="N",
        help="the line that names the columns, from 1; 0 if none does",
    )
    csv.add_argument("--encoding", type=_encoding, metavar="NAME", help="such as cp1251")


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 10**12:
            raise ArgumentTypeError(f"must be a whole number, {least} or more")
        return int(text)

    return whole_number


def _entity(name: str) -> str:
    if not name or any("\ud800" <= char <= "\udfff" for char in name):
        raise ArgumentTypeError("must name an entity, in UTF-8")
    return name


def _seconds(text: str) -> float:
    from quesift.settings.maintenance import LONGEST_MUTE
    from quesift.settings.section import to_seconds

    with suppress(ValueError):
        if 0 < (seconds := to_seconds(text)) <= LONGEST_MUTE:
            return seconds
    raise ArgumentTypeError("must be a duration such as 90s, 30m, 2h or 1d, and at most 366d")


def _column(name: str) -> str:
    if not name:
        raise ArgumentTypeError("must name a column")
    return name


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ArgumentTypeError("must be tab, space, or one ASCII character that is no quote")
    return character


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ArgumentTypeError("must be a text encoding, such as utf-8 or cp1252") from None
    return name
