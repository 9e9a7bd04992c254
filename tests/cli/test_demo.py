import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from urllib.request import urlopen

from quesift.settings.metrics import MetricsSettings, split_address


def share(text):
    count, whole = (int(number.replace(",", "")) for number in text.split(" of "))
    return count / whole


def test_the_demo_catches_both_incidents_with_its_port_taken_and_no_terminal():
    default = MetricsSettings().listen
    with ExitStack() as stack:
        with suppress(OSError):  # It is taken already.
            stack.enter_context(socket.create_server(split_address(default)))
        command = [sys.executable, "-m", "quesift", "demo", "--records", "10000"]
        demo = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(demo.kill)
        text = metrics = ""
        for line in demo.stdout:
            text += line
            if line.startswith("Sending flood"):
                url = re.search(r"http://\S+/metrics", text)[0]
                assert default not in url
                with urlopen(url, timeout=10) as response:
                    metrics = response.read().decode()
        assert demo.wait(10) == 0

    assert float(re.search(r'^quesift_records_total{.*"scored".*} (.*)', metrics, re.M)[1]) > 2000
    rows = {
        name: [share(part) for part in re.findall(r"[\d,]+ of [\d,]+", rest)]
        for name, rest in re.findall(r"^(subtle|flood) (.*)", text, re.M)
    }
    assert rows["subtle"][0] > 0.7
    assert rows["flood"][0] > 0.97
    assert max(rows["subtle"][1], rows["flood"][1]) < 0.02
    assert len(re.findall(r"^Incident closed", text, re.M)) == 2
    assert re.search(r"^Incident closed.*\n  blame: payments\.latency_ms", text, re.M)
    assert '"anomaly":true' in text
    assert "\x1b" not in text
