"""The command as a process of its own."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from subprocess import PIPE

import pytest

from tests.support.backtest import example_rows, save

QUESIFT = [sys.executable, "-m", "quesift"]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_help_loads_no_heavy_library():
    ran = run(sys.executable, "-X", "importtime", "-m", "quesift", "--help")
    assert all(command in ran.stdout for command in ("demo", "run", "score", "check"))
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numpy", "pydantic", "pyarrow", "kafka", "rich", "yaml"}


def test_version():
    assert run(*QUESIFT, "--version").stdout == f"quesift {version('quesift')}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "usage: quesift"),
        (["run", "--set", "detector.windw=1"], 2, "Did you mean detector.window?"),
        (["run", "--sett", "kafka.sasl_password=hunter2"], 2, "--sett"),
        (["--set", "kafka.sasl_password=hunter2", "run"], 2, "usage: quesift"),
        (["demo", "--records", "0"], 2, "1 or more"),
        (["score", "absent.csv"], 1, "absent.csv: No such file"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(arguments, status, message):
    ran = run(*QUESIFT, *arguments)
    assert (ran.returncode, ran.stdout) == (status, "")
    assert message in ran.stderr
    assert "Traceback" not in ran.stderr
    assert "hunter2" not in ran.stderr


def test_a_failure_is_json_when_the_log_is():
    ran = run(*QUESIFT, "score", "absent.csv", "--set", "log.format=json")
    assert "absent.csv" in json.loads(ran.stderr)["message"]


def test_blas_has_one_thread_whatever_the_environment_says(tmp_path):
    script = (
        "import sys, threadpoolctl; from quesift.cli.main import main; main(sys.argv[1:]);"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    arguments = ["score", save(tmp_path / "a.npy", example_rows(5)), "--output", os.devnull]
    ran = run(
        sys.executable, "-c", script, *arguments, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    )
    assert ran.stdout == "{1}\n"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_it_quietly(tmp_path, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    path = save(tmp_path / "a.npy", example_rows(5000))
    command = [*QUESIFT, "score", path, "--set", "log.level=error"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


@pytest.mark.parametrize(
    ("stop", "said"), [(signal.SIGINT, b"quesift: interrupted\n"), (signal.SIGTERM, b"")]
)
def test_a_pipe_is_answered_as_it_comes_and_a_stop_leaves_no_draft(tmp_path, stop, said):
    with subprocess.Popen(
        [*QUESIFT, "score", "-", "--report", tmp_path / "page.html"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], PIPE),
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b'{"a": 1}\n')
        process.stdin.flush()
        assert b"warming_up" in process.stdout.readline()
        process.send_signal(stop)
        assert process.stderr.read() == said
    assert process.returncode == 128 + stop
    assert not list(tmp_path.iterdir())


STOPPED_IN_A_CALLBACK = """
import ctypes, signal, sys
import quesift.cli.score
from quesift.cli.main import main

callback = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))
quesift.cli.score.json_lines = lambda outcomes: callback() or b""
sys.exit(main())
"""


def test_a_stop_is_not_lost_in_a_callback_from_c_such_as_the_compilers(tmp_path):
    path = save(tmp_path / "a.jsonl", example_rows(5))
    arguments = ["score", path, "--output", tmp_path / "results"]
    ran = subprocess.run([sys.executable, "-c", STOPPED_IN_A_CALLBACK, *arguments], check=False)
    assert (ran.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [path])


def test_a_terminal_gets_a_progress_bar_and_the_results_stay_clean(tmp_path):
    path = save(tmp_path / "a.jsonl", example_rows(20))
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*QUESIFT, "score", path], stdout=PIPE, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert [line[:1] for line in process.stdout] == [b"{"] * 20
    assert b"100%" in shown


@pytest.mark.parametrize(
    ("command", "status", "results", "message"),
    [
        ("- <&-", 1, 0, "standard input: it is closed"),
        ("a.jsonl >&-", 1, 0, "standard output: it is closed"),
        ("a.jsonl --output b.jsonl <&- >&-", 0, 0, "10 records"),
        ("a.jsonl 2>&-", 0, 10, ""),
    ],
)
def test_a_closed_stream(tmp_path, command, status, results, message):
    save(tmp_path / "a.jsonl", example_rows(10))
    ran = run("sh", "-c", f'"$@" score {command}', "sh", *QUESIFT, cwd=tmp_path)
    assert (ran.returncode, len(ran.stdout.splitlines())) == (status, results)
    assert message in ran.stderr
    assert "Traceback" not in ran.stderr
