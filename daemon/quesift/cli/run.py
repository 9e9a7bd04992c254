"""`quesift run`: the daemon, until a signal stops it."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable

from quesift.cli.precompile import precompile
from quesift.service.daemon import Daemon
from quesift.service.spread import watching_for_spread
from quesift.settings import Settings

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    daemon = Daemon(settings)

    def thread_died(death: threading.ExceptHookArgs) -> None:
        """A client without its thread looks like an absent broker, and would be waited for."""
        name = death.thread.name if death.thread else "?"
        log.error("The thread %s died", name, exc_info=death.exc_value)
        daemon.fail(f"The thread {name} died. Nothing is lost; start quesift again.")

    threading.excepthook = thread_died
    # Until it has connected there is nothing to commit, and no loop to notice a request to stop.
    # The compiler calls back into Python from C, where the exception of `sys.exit` would be lost.
    _on_signal(lambda: os._exit(0))
    precompile()  # Before joining the group, so that no partition waits for the compiler.
    _on_signal(sys.exit)
    with watching_for_spread(settings, daemon.stop), daemon:
        _on_signal(daemon.stop)
        gc.freeze()  # What has been loaded stays, so the collector need not search it.
        daemon.run()


def _on_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, lambda *_: action())
