import re

from docs.make_settings import FIELDS, ROOT, example, manual
from quesift.settings import Settings
from quesift.settings.load import load_settings
from quesift.settings.yaml_text import parse_yaml

STALE = "run: python -m docs.make_settings"


def test_the_manual_and_the_example_are_current():
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == manual(), STALE
    assert (ROOT / "config.yaml").read_text(encoding="utf-8") == example(), STALE


def test_the_example_gives_the_defaults():
    assert load_settings(ROOT / "config.yaml") == load_settings()


def test_the_example_shows_every_setting_at_its_default():
    uncommented = parse_yaml(re.sub(r"(?m)^( +)# ", r"\1", example()), "config.yaml")
    shown = {f"{section}.{key}" for section, keys in uncommented.items() for key in keys}
    assert shown == {name for name in FIELDS if name.count(".") == 1}
    assert Settings.model_validate(uncommented) == Settings.model_validate({})
