import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tests.support.backtest import example_rows, save
from tests.support.fleet import at, fleet_rows

BY_HOST = "--set", "input.entity=host"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text = set(), [], [], ""
        self.articles, self._article = {}, None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "tr":
            self.rows.append([])
        if tag == "article":
            self._article = self.articles.setdefault(dict(attributes)["id"], [])
        if tag == "img" and self._article is not None:
            self._article.append("chart of " + dict(attributes)["alt"].split(" of ")[1])

    def handle_endtag(self, tag):
        if tag == "article":
            self._article = None

    def handle_data(self, data):
        self.text += data
        for texts in (self.rows[-1] if self.rows else None, self._article):
            if texts is not None and data.strip():
                texts.append(" ".join(data.split()))

    def images(self):
        urls = [value for key, value in self.attributes if key in ("src", "srcset")]
        assert all(url.startswith("data:image/svg+xml;base64,") for url in urls)
        return [ElementTree.fromstring(base64.b64decode(url.partition(",")[2])) for url in urls]


@pytest.fixture
def report(score, tmp_path):
    def report(rows, *options, name="a.jsonl", known=()):
        if known:
            windows = [
                {"start": at(a), "end": at(b), "entity": e, "name": n} for e, a, b, n in known
            ]
            options += "--known", save(tmp_path / "known.csv", windows)
        ran = score(save(tmp_path / name, rows), "--report", tmp_path / "page.html", *options)
        assert ran.status == 0, ran.errors
        return ran, Page(tmp_path / "page.html")

    return report


def test_the_page_agrees_with_the_results_and_changes_none(report, score, tmp_path):
    ran, page = report(example_rows(), "--label", "truth")
    rows = {row[0]: row for row in page.rows}  # The table of flags comes last.
    scores = [score for score in ran.column("score") if score is not None]
    assert rows["0.001"][2] == str(sum(ran.column("anomaly")))
    for rate, threshold in {"0.01": 2, "1e-05": 5}.items():
        assert rows[rate][2] == str(sum(score >= threshold for score in scores))
    assert re.fullmatch(r"record 70\d", page.articles["page-1"][1])
    assert "chart of b" in page.articles["page-1"]
    assert re.search(r"AUC (\S+),", ran.errors)[1] in page.text
    assert "holds values of your data" in page.text
    assert ran.results == score(tmp_path / "a.jsonl", "--label", "truth").results


def test_known_incidents_are_caught_or_missed_and_other_pages_wasted(report):
    known = [("db", 695, 729, "full disk"), ("app", 500, 520, "unseen"), ("", 5000, 5001, "later")]
    _, page = report(fleet_rows(), *BY_HOST, known=known)
    assert {"db", "caught full disk", "chart of disk"} <= set(page.articles["page-1"])
    assert {"web", "wasted", "chart of cpu"} <= set(page.articles["page-2"])
    assert {"app", "unseen", "chart of cpu", "chart of disk"} <= set(page.articles["known-1"])
    assert re.search("caught after [5-9]m, page 1", page.text)
    assert "not counted" in page.text
    assert {"app", "db", "web"} <= {text.strip() for text in page.images()[0].itertext()}


def test_the_table_of_other_settings_is_what_runs_with_them_give(report, score, tmp_path):
    rows = fleet_rows(2000)
    for step in range(1, 9):
        for row in rows[3300 + 300 * step :: 3][:6]:
            row["cpu"] += 1.5 + step / 2
    _, page = report(
        [row for row in rows if row["host"] != "db" or row["time"] < at(1800)], *BY_HOST
    )
    table, events = {row[0]: int(row[1]) for row in page.rows[1:10]}, tmp_path / "events"
    assert table["4"] > table["0.001"]
    for rate in ("4", "0.001"):
        setting = f"output.false_incidents_per_week={rate}"
        score(tmp_path / "a.jsonl", *BY_HOST, "--set", setting, "--incidents", events)
        told = [json.loads(line) for line in events.read_text().splitlines()]
        assert table[rate] == sum(event["event"] == "open" for event in told)
    [silence] = [texts for texts in page.articles.values() if "silent for" in " ".join(texts)]
    assert {"db", "chart of cpu"} <= set(silence)


def test_the_page_fetches_nothing_and_users_text_stays_text(report):
    name, title = "<script>alert(1)</script>", "<marquee>"
    hosts = {"app": "$\\frac$ 東京", "db": '"><img onerror=y>', "web": "</text><u>\0"}
    rows = [
        {"time": row["time"], "host": hosts[row["host"]], name: row["disk"], "<u>": "x"}
        for row in fleet_rows(800)
    ]
    ran, page = report(rows, *BY_HOST, name="<iframe>.jsonl", known=[("", 700, 710, title)])
    assert not page.tags & {"script", "iframe", "u", "link", "marquee"}
    assert all(value[0] == "#" for key, value in page.attributes if key == "href")
    assert "onerror" not in dict(page.attributes)
    assert all(text in page.text for text in (name, title, hosts["db"], "<u>", "<iframe>.jsonl"))
    drawn = set(page.images()[0].itertext()) | set(page.images()[1].itertext())
    assert {hosts["app"], hosts["db"], "</text><u>\\x00"} <= drawn
    assert "Glyph" not in ran.errors


def test_past_the_limits_only_the_worst_are_shown(report, monkeypatch):
    monkeypatch.setattr("quesift.cli.report.cases.MOST_LISTED", 1)
    monkeypatch.setattr("quesift.cli.report.MOST_ROWS", 1)
    rows = fleet_rows()
    for row in rows[3 * 900 + 2 : 3 * 930 : 3]:
        row["cpu"] -= 27
    _, page = report(rows, *BY_HOST)
    assert "The 1 strongest of 2" in page.text
    assert [texts[2] for texts in page.articles.values()] == ["db"]
    assert "2 others" in set(page.images()[0].itertext())


def test_the_heat_map_names_hosts_by_what_differs(report):
    rows = [row | {"host": f"{row['host']}.prod.example.com:9100"} for row in fleet_rows(500)]
    assert {"app…", "db…", "web…"} <= set(report(rows, *BY_HOST)[1].images()[0].itertext())


@pytest.mark.parametrize(
    "time",
    [
        lambda index: 1.7e9,
        lambda index: 1.7e9 + index / 5000,
        lambda index: 2.5e14 if index == 720 else 1.7e9 + index,
        lambda index: 1.7e9 + index * 86400 * 365,
    ],
)
def test_odd_clocks_are_drawn(report, time):
    rows = [row | {"time": time(index)} for index, row in enumerate(example_rows())]
    ran, page = report(rows, "--exclude", "truth", "--set", "input.timestamp=time")
    assert any("chart of b" in texts for texts in page.articles.values())
    assert "Warning" not in ran.errors


def test_a_feature_that_appears_later_is_charted(report):
    rows = example_rows(2400)
    for index, row in enumerate(rows[900:], 900):
        row["late"] = rows[index - 900]["a"] + 50 * (2300 <= index < 2330)
    _, page = report(rows, "--exclude", "truth")
    assert any("chart of late" in texts for texts in page.articles.values())


def test_extreme_and_missing_values_are_drawn(report):
    rows = example_rows()
    rows[705]["b"], rows[706]["b"], rows[707]["b"] = 1.7e308, -1.7e308, None
    ran, page = report(rows, "--exclude", "truth")
    assert "chart of b" in page.articles["page-1"]
    assert "Warning" not in ran.errors


def test_a_page_with_no_scores_says_why(report):
    _, page = report(example_rows(10))
    assert "Nothing was scored" in page.text


def test_a_counter_is_charted_as_a_rate(report):
    rows, total = [row for row in fleet_rows(800) if row["host"] == "db"], 10**9
    for row in rows:
        row["disk"] = total = total + 60 * row["disk"]
    _, page = report(rows)
    assert "disk a second" in page.articles["page-1"]
    labels = page.images()[-1].itertext()
    assert max(int(label) for label in labels if label.isdigit() and len(label) < 4) in range(
        60, 120
    )
