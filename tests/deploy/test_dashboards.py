"""Grafana is not run. Its SDK reads the dashboards, and a real Prometheus answers their queries."""

import json
import math
import re
import runpy
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from quesift.cli.traffic import KEY, example_traffic
from tests.support.replica import Replica, eventually, merged
from tests.support.tools import ROOT, tool

# The SDK warns of it on import, but the classic format is what every Grafana can load.
pytestmark = pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")

FILES = {path.name: path.read_text() for path in (ROOT / "deploy/helm/dashboards").iterdir()}
BOARDS = [json.loads(text) for text in FILES.values()]
PANELS = [panel for board in BOARDS for panel in board["panels"]]


def test_the_files_are_what_the_script_writes():
    assert runpy.run_path(ROOT / "deploy/grafana/dashboards.py")["dashboards"]() == FILES


@pytest.mark.parametrize("board", BOARDS, ids=FILES)
def test_grafanas_models_know_every_field(board):
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    register_default_plugins()
    assert json.loads(json.dumps(Dashboard.from_json(board), cls=JSONEncoder)) == board


@pytest.mark.parametrize("board", BOARDS, ids=FILES)
def test_panels_are_described_filtered_and_apart(board):
    cells = []
    for panel in board["panels"]:
        assert all([panel["title"], panel["description"], panel["fieldConfig"]["defaults"]["unit"]])
        for target in panel["targets"]:
            filtered = target["expr"].count('{job=~"$job", instance=~"$instance"')
            assert target["expr"].count("quesift_") == filtered
        x, y, w, h = map(panel["gridPos"].get, "xywh")
        assert x + w <= 24
        cells += [(x + i, y + j) for i in range(w) for j in range(h)]
    assert len(cells) == len(set(cells))


@contextmanager
def running(*command, log):
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()


def found(pattern, log):
    return eventually(lambda: re.search(pattern, log.read_text()), f"{pattern} in {log}")[1]


@pytest.fixture(scope="module")
def prometheus(kafka, tmp_path_factory):
    """The Compose file's traffic, quesift and Prometheus, as plain processes. Gives its API."""
    program, folder = tool("prometheus"), tmp_path_factory.mktemp("stack")
    topic = kafka.topic()
    settings = merged(
        yaml.safe_load((ROOT / "deploy/compose/quesift.yaml").read_text()),
        {
            "kafka": {"bootstrap_servers": kafka.servers},
            "input": {"topics": [topic]},
            "output": {"incident_topic": f"{topic}.incidents"},
            "state": {"checkpoint_interval": "500ms"},
            "metrics": {"listen": "127.0.0.1:0"},
        },
    )
    with ExitStack() as stack:
        replica = stack.enter_context(Replica(settings, folder))
        replica.wait_for("Serving metrics")
        config = yaml.safe_load((ROOT / "deploy/prometheus/compose.yaml").read_text())
        config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(ROOT / "deploy/prometheus" / f) for f in config["rule_files"]]
        target = found(r"http://(\S+)/metrics", replica.log_file)
        config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        log = folder / "prometheus.log"
        options = f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"
        stack.enter_context(running(program, *options, "--web.listen-address=127.0.0.1:0", log=log))
        address = found(r'Listening on".*?address=(\S+)', log)
        found("(Server is ready)", log)

        def api(path, **parameters):
            with urlopen(f"http://{address}/api/v1/{path}?{urlencode(parameters)}") as response:
                return json.load(response)["data"]

        # A rate needs a sample from before the records.
        eventually(lambda: api("query", query="quesift_ready == 1")["result"], "a first scrape")
        values = [value for chunk in example_traffic(6000) for value in chunk.values]
        kafka.produce(topic, [*values, b"{cut off"], [KEY] * (len(values) + 1))
        traffic = sys.executable, ROOT / "deploy/compose/traffic.py", kafka.servers, topic
        stack.enter_context(running(*traffic, log=folder / "traffic"))
        yield api


def as_grafana_sends(query):
    query = re.sub(r"\$(job|instance|topic)\b", ".+", query)
    return re.sub(r"\$__(rate_interval|range)\b", "5m", query)


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_returns_data_with_the_labels_of_its_legend(prometheus, panel):
    for target in panel["targets"]:

        def data(query=target["expr"]):
            result = prometheus("query", query=as_grafana_sends(query))["result"]
            return [series for series in result if math.isfinite(float(series["value"][1]))]

        for series in eventually(data, f"data for {target['expr']}", seconds=30):
            assert set(series["metric"]) == set(re.findall(r"{{(\w+)}}", target["legendFormat"]))


def test_every_variable_has_a_value(prometheus):
    for board in BOARDS:
        source, *others = board["templating"]["list"]
        assert [v["name"] for v in (source, *others)] == ["datasource", "job", "instance", "topic"]
        for variable in others:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert prometheus(f"label/{label}/values", **{"match[]": as_grafana_sends(series)})


def test_every_series_that_an_alert_reads_exists(prometheus):
    rules = [rule for group in prometheus("rules")["groups"] for rule in group["rules"]]
    selectors = {s for rule in rules for s in re.findall(r"\w+{.*?}", rule["query"])}
    assert len(selectors) > 10
    for selector in selectors:
        eventually(lambda s=selector: prometheus("query", query=s)["result"], selector, seconds=30)


def test_the_example_traffic_reaches_a_model_for_each_shop(prometheus):
    # The fifth is that of the records sent beforehand.
    eventually(lambda: prometheus("query", query="quesift_models == 5")["result"], "five models")
