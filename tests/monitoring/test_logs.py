import json
import logging
import math
import subprocess
import sys

import numpy as np
import pytest

from quesift.features.decoded import Notice
from quesift.monitoring.logs import LONGEST_MESSAGE, OutcomeLog, configure
from quesift.records.rejection import Reason, Rejection
from quesift.settings.log import LogSettings
from tests.support.outcomes import Clock, make_outcomes
from tests.support.scoring import make_settings

FORGERY = "x\n2030-01-01T00:00:00.000Z ERROR forged\r\x1b[2K\x85\u2028\u202e\ud800\x00 %s é"
log = logging.getLogger("quesift.example")


@pytest.fixture
def lines(capsys, monkeypatch):
    """Gives what was logged since the last call. Logging is put back afterwards."""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    levels = {logger: logger.level for logger in (logging.root, logging.getLogger("quesift"))}
    yield lambda: capsys.readouterr().err.splitlines()
    logging.captureWarnings(False)
    for logger, level in levels.items():
        logger.setLevel(level)


def test_text_cannot_forge_a_plain_line(lines):
    configure(LogSettings())
    log.warning("field %s", FORGERY)
    [line] = lines()
    assert line.isprintable()
    assert " WARNING field x\\n2030" in line
    assert line.endswith("%s é")


def test_text_cannot_forge_a_line_through_a_traceback(lines):
    configure(LogSettings())
    log.error("failed", exc_info=ValueError(FORGERY))
    first, *rest = lines()
    assert first.endswith("ERROR failed")
    assert "forged" in "".join(rest)
    assert all(line.startswith("| ") and line.isprintable() for line in rest)


def test_json_is_one_object_a_line(lines):
    configure(LogSettings(format="json"))
    log.error("%s", FORGERY, exc_info=ValueError("why"))
    [fields] = map(json.loads, lines())
    assert fields.pop("time").endswith("Z")
    assert fields == {
        "level": "error",
        "logger": "quesift.example",
        "message": FORGERY,
        "traceback": "ValueError: why",
    }


def test_a_long_message_is_cut(lines):
    configure(LogSettings())
    log.info("%s", "x" * 10**6)
    assert LONGEST_MESSAGE < len(lines()[0]) < LONGEST_MESSAGE + 100


def test_libraries_show_a_warning_once_and_nothing_less_even_at_debug(lines):
    configure(LogSettings(level="debug"))
    for _ in range(100):
        logging.getLogger("kafka.net").info("sending a password")
        logging.getLogger("kafka.net").warning("no connection")
    log.debug("ours")
    messages = [line.split(" ", 2)[2] for line in lines()]
    assert messages == ["kafka.net: no connection", "ours"]


def test_bad_records_get_a_line_a_minute_for_each_reason(lines):
    configure(LogSettings())
    clock = Clock()
    outcome_log = OutcomeLog(clock=clock)

    def reject(reason):
        rejections = dict.fromkeys(range(1, 11), Rejection(reason, "why"))
        outcome_log.observe(make_outcomes([math.nan] * 11, rejections=rejections))

    for _ in range(100):
        reject(Reason.MALFORMED)
    reject(Reason.TOO_DEEP)
    clock.now += 60
    reject(Reason.MALFORMED)
    assert [line.split(" ", 2)[2] for line in lines()] == [
        f"features[0]: rejected offset 1 ({reason}): why ({more} more since the last such line)"
        for reason, more in [("malformed", 9), ("too_deep", 9), ("malformed", 999)]
    ]


def test_notices_and_adoptions_are_logged_within_a_limit(lines):
    configure(LogSettings())
    notices = [Notice(f"field {n} is new", warning=n == 0) for n in range(500)]
    outcomes = make_outcomes([1, 1], notices=notices, adopted=np.array([False, True]))
    OutcomeLog(clock=Clock()).observe(outcomes)
    logged = lines()
    assert len(logged) == 101
    assert logged[0].endswith("WARNING features[0]: field 0 is new")
    assert logged[1].endswith("INFO features[0]: field 1 is new")
    assert logged[-1].endswith("adopted a lasting change as normal, at offset 1")


@pytest.mark.parametrize("sections", [{}, {"metrics": {"top_entities": 3}}], ids=str)
def test_an_entity_is_named_only_where_the_user_allows_it(lines, sections):
    settings = make_settings(**sections)
    configure(settings.log)
    outcomes = make_outcomes([1], adopted=np.array([True]), entities=["alice"])
    outcomes.failed_refits = ["bob"]
    OutcomeLog(settings.log.entity_names).observe(outcomes)
    adoption, refit = lines()
    assert ("a lasting change of 'alice'" if sections else "a lasting change as") in adoption
    assert ("a refit of 'bob' failed" if sections else "a refit failed") in refit


def test_a_crash_is_logged_in_the_chosen_format():
    code = (
        "from quesift.monitoring.logs import *; configure(LogSettings(format='json'))\n"
        "raise ValueError('why')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert done.returncode == 1
    assert json.loads(done.stderr)["traceback"].endswith("ValueError: why")


def test_logging_loads_nothing_heavy():
    code = "import sys, quesift.monitoring.logs; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
