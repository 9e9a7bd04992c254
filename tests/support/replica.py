"""`quesift run` as a process of its own."""

import json
import os
import subprocess
import sys
import time
import uuid

from tests.support.tools import ROOT


def eventually(condition, what, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def merged(*layers):
    """Settings from layers of sections. Later keys win."""
    sections = {}
    for layer in layers:
        for name, section in layer.items():
            sections[name] = sections.get(name, {}) | section
    return sections


class Replica:
    def __init__(self, settings, folder, env=None, sabotage=None):
        stem = folder / uuid.uuid4().hex[:8]
        config, self.log_file = stem.with_suffix(".yaml"), stem.with_suffix(".log")
        config.write_text(json.dumps(settings))
        module = "tests.support.sabotaged" if sabotage else "quesift"
        if sabotage:
            # BLAS loads there before the command can ask it for one thread.
            env = os.environ | {"SABOTAGE": sabotage, "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-m", module, "run", "--config", config]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env, cwd=ROOT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self.log_file.read_text()

    def has_said(self, text):
        """Fails if the process has ended without saying it."""
        running = self.process.poll() is None
        said = text in self.log
        assert said or running, self.log
        return said

    def wait_for(self, text):
        eventually(lambda: self.has_said(text), f"{text!r} in {self.log_file}")

    def stop(self):
        """Send SIGTERM, and expect a clean end."""
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
