"""The files that `score` writes. None takes the place of an input, or appears unfinished."""

import os
import signal
import stat
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from quesift.errors import QuesiftError, SettingsError
from quesift.files import STANDARD_INPUT
from quesift.state.drafts import replacing


def refuse_overwriting(arguments: Namespace, baseline: Path | None) -> None:
    """Raise if one file has two roles, under whatever names. A baseline may be refreshed."""
    if arguments.save_baseline and _identity(arguments.save_baseline) is None:
        raise SettingsError("--save-baseline must name a file, not a folder, a pipe or a device.")
    roles: dict[object, str] = {}
    for role, file in [
        ("INPUT", sys.stdin if arguments.input == STANDARD_INPUT else arguments.input),
        ("--config", arguments.config),
        ("--known", arguments.known),
        ("state.baseline", baseline),
        ("--output", arguments.output) if arguments.output else ("standard output", sys.stdout),
        ("--incidents", arguments.incidents),
        ("--report", arguments.report),
        ("--save-baseline", arguments.save_baseline),
    ]:
        identity = None if file is None else _identity(file)
        earlier = role if identity is None else roles.setdefault(identity, role)
        if earlier != role and (earlier, role) != ("state.baseline", "--save-baseline"):
            raise SettingsError(f"{role} and {earlier} are the same file. Give {role} another.")


def _identity(file: Path | IO[Any]) -> object:
    """None for a terminal, a pipe or a device, which can take any number of writers."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except OSError:
        return os.path.realpath(file) if isinstance(file, Path) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def unfinished_outputs() -> Iterator[ExitStack]:
    """An exception unwinds this stack, and so does a signal to stop, which then ends the process.

    The handler cannot just raise: the compiler calls into Python from C, which drops exceptions.
    """

    def stop(number: int, _: object) -> None:
        try:
            with outputs:
                raise SystemExit
        finally:
            with suppress(OSError):
                os.write(2, b"quesift: interrupted\n" * (number == signal.SIGINT))
            os._exit(128 + number)

    with ExitStack() as handlers, ExitStack() as outputs:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield outputs


@contextmanager
def results_writer(path: Path | None) -> Iterator[Callable[[bytes], None]]:
    """Writes to `path`, or to standard output, at once: the reader may be following a pipe."""
    with ExitStack() as stack:
        if path is None and sys.stdout is None:
            raise QuesiftError("cannot write standard output: it is closed. Use --output FILE.")
        if path is None:
            # With no buffer, nothing is left over for Python to fail on again as it exits.
            stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        else:
            stream = stack.enter_context(stack.enter_context(replacing(path)).open("wb", 0))

        def write(lines: bytes) -> None:
            try:
                rest = memoryview(lines)
                while rest:
                    rest = rest[stream.write(rest) :]
            except BrokenPipeError:
                raise
            except OSError as error:
                where = path or "standard output"
                raise QuesiftError(f"cannot write {where}: {error.strerror}.") from None

        yield write


def scratch_beside(path: Path) -> IO[bytes]:
    """A file with no name, on the same disk: the usual folder for these is often in memory."""
    return TemporaryFile(dir=path.parent if path.is_file() else None)
