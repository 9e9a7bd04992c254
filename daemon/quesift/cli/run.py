"""`quesift run`: the daemon, until a signal stops it."""

import gc
import logging
import signal
import threading

from quesift.service.daemon import Daemon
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
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    with daemon:
        # A batch is thousands of short-lived objects with no cycles, and by default the collector
        # would search them again and again.
        gc.collect()
        gc.freeze()
        gc.set_threshold(100_000, 5, 5)
        daemon.run()
