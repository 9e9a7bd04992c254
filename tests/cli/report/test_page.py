import re
from html.parser import HTMLParser

import pytest

from tests.support.backtest import example_rows, save


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text = set(), set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.text += data
        if self.rows and data.strip():
            self.rows[-1].append(data.strip())


@pytest.fixture
def report(score, tmp_path):
    def report(rows, *options, name="a.jsonl"):
        ran = score(save(tmp_path / name, rows), "--report", tmp_path / "page.html", *options)
        assert ran.status == 0, ran.errors
        return ran, Page(tmp_path / "page.html")

    return report


def test_the_page_agrees_with_the_results(report):
    ran, page = report(example_rows(), "--label", "truth")
    rows = {row[0]: row for row in page.rows}
    scores = [score for score in ran.column("score") if score is not None]
    assert rows["0.001"][2] == str(sum(ran.column("anomaly")))
    for rate, threshold in {"0.01": 2, "1e-05": 5}.items():
        assert rows[rate][2] == str(sum(score >= threshold for score in scores))
    first, last = map(int, rows["1"][1].split(" to "))
    assert first <= 700 < 729 <= last
    assert rows["1"][4] == "b"
    assert re.search(r"AUC (\S+),", ran.errors)[1] in page.text
    assert "regime 0" in page.text


def test_the_page_fetches_nothing_and_users_text_stays_text(report):
    name, entity = "<script>alert(1)</script>", '"><img src=x onerror=y>'
    rows = [{name: row["b"], "a": row["a"], "who": entity, "<u>": "x"} for row in example_rows()]
    rows[450][name] = "broken"
    _, page = report(rows, "--set", "input.entity=who", name="<iframe>.jsonl")
    assert not page.tags & {"script", "img", "iframe", "u", "link"}
    assert all(value[0] == "#" for key, value in page.attributes if key in ("href", "src"))
    assert all(text in page.text for text in (name, entity, "<u>", "<iframe>.jsonl"))


def test_only_the_largest_incidents_are_listed(report, monkeypatch):
    monkeypatch.setattr("quesift.cli.report.MOST_INCIDENTS", 1)
    rows = example_rows(1500)
    for row in rows[1200:1210]:
        row["c"] = 50
    _, page = report(rows, "--exclude", "truth")
    assert "The 1 largest of" in page.text
    assert [row[4] for row in page.rows if row[0] in ("1", "2")] == ["b"]


def test_a_page_with_no_scores_says_why(report):
    _, page = report(example_rows(10))
    assert "Nothing was scored" in page.text
