"""`quesift run`: the daemon, until a signal stops it."""

import signal

from quesift.service.daemon import Daemon
from quesift.settings import Settings


def run(settings: Settings) -> None:
    daemon = Daemon(settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    with daemon:
        daemon.run()
