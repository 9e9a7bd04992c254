"""The `quesift` command, but it freezes itself just before it first saves a change."""

import os
import signal
import sys

from quesift.cli.main import main


def freeze_once():
    from quesift.service.state_log import StateLog

    write = StateLog.write

    def frozen(log, changed, gone, read):
        if changed:
            StateLog.write = write
            print("Freezing", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
        return write(log, changed, gone, read)

    StateLog.write = frozen


if __name__ == "__main__":
    freeze_once()
    sys.exit(main())
