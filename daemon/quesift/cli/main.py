"""The `quesift` command: picks a job, and turns its failures into one message and a status."""

import atexit
import gc
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from quesift.cli.arguments import parser
from quesift.errors import QuesiftError, SettingsError

if TYPE_CHECKING:
    from quesift.settings import Settings

_BLAS_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return the exit status."""
    # Python gives None for a stream that was closed, and `print` would then use standard output.
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    arguments = parser().parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("quesift", version("quesift"))
        return 0
    if arguments.command is None:
        parser().print_help(sys.stderr)
        return SettingsError.exit_status
    # Sums split over threads round differently, and a replay must give the same scores. BLAS reads
    # these when it loads, which is why nothing above imports numpy.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    # Imports and batches make many objects and few cycles. By default the collector would search
    # them again and again, and once more at the exit: together, a third of a short command's time.
    gc.set_threshold(100_000, 5, 5)
    atexit.register(gc.freeze)
    settings = None
    try:
        from quesift.settings.load import load_settings

        settings = load_settings(arguments.config, arguments.overrides)
        _dispatch(settings, arguments)
        print(end="", flush=True)
    except QuesiftError as error:
        if settings and settings.log.format == "json":
            logging.getLogger("quesift").error("%s", error)
        else:
            print(f"quesift: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("quesift: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output as it exits, and would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return 0


def _dispatch(settings: "Settings", arguments: Namespace) -> None:
    from quesift.monitoring import logs

    logs.configure(settings.log)
    match arguments.command:
        case "run":
            from quesift.cli.run import run

            run(settings)
        case "check":
            from quesift.cli.check import check

            check(settings)
        case "inspect":
            from quesift.cli.inspect import inspect

            inspect(settings, arguments)
        case "accept" | "mute" | "unmute" | "reset":
            from quesift.cli.send import send

            send(settings, arguments)
        case "save-baseline":
            from quesift.cli.save_baseline import save_baseline

            save_baseline(settings, arguments)
        case "demo":
            from quesift.cli.demo import demo

            demo(settings, arguments.records)
        case "score":
            from quesift.cli.score import score

            score(settings, arguments)
