"""The manual's links and names are real, and the layers are as it says."""

import re

import pytest

from quesift.settings import Settings
from quesift.settings.fields import fields
from quesift.settings.load import load_settings
from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@each_page
def test_settings_that_are_named_exist(page):
    sections = "|".join(Settings.model_fields)
    named = re.findall(rf"`((?:{sections})\.[a-z_]+)(?<!\.py)[`:=.]", page.read_text())
    assert set(named) - set(dict(fields(Settings))) == set()


def test_the_example_settings_load(tmp_path):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", "".join(page.read_text() for page in PAGES))
    ours = [text for text in blocks if text.partition(":")[0] in Settings.model_fields]
    assert len(ours) > 10
    (secret := tmp_path / "secret").write_text("secret")
    for text in ours:
        (tmp_path / "my.yaml").write_text(re.sub(r"(?<=_file: )\S+", str(secret), text))
        load_settings(tmp_path / "my.yaml")


def test_each_layer_imports_only_from_those_above_it():
    table = re.findall(r"(?m)^- `(\w+)`:", (ROOT / "docs/architecture.md").read_text())
    source = ROOT / "daemon/quesift"
    assert set(table) == {file.parent.name for file in source.glob("*/__init__.py")}
    for depth, layer in enumerate(table):
        for file in (source / layer).rglob("*.py"):
            imported = re.findall(r"(?m)^ *(?:from|import) quesift\.(\w+)", file.read_text())
            assert set(imported) <= {"errors", *table[: depth + 1]}, file


@pytest.mark.parametrize(
    "example", re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text())
)
def test_the_python_examples_do_what_they_assert(example):
    assert "assert " in example
    exec(example, {})
