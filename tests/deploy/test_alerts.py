import re

import yaml

from tests.support.tools import ROOT, run_tool

CASES = ROOT / "tests/deploy/alerts_test.yaml"
GROUPS = yaml.safe_load((ROOT / "deploy/helm/alerts.yaml").read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}


def test_the_rules_and_the_files_that_load_them_are_valid():
    run_tool("promtool", "check", "config", *(ROOT / "deploy/prometheus").glob("*.yaml"))


def test_each_alert_fires_when_it_should():
    run_tool("promtool", "test", "rules", CASES)
    cases = [
        c for t in yaml.safe_load(CASES.read_text())["tests"] for c in t.get("alert_rule_test", ())
    ]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == set(RULES)


def test_each_alert_links_to_its_entry_in_the_runbook():
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert re.findall(r"^## (Quesift\w+)$", runbook, re.MULTILINE) == list(RULES)
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"
        assert rule["for"]
        assert rule["labels"]["severity"] in ("info", "warning", "critical")
