"""Writes docs/settings.md and config.yaml from the settings' own definitions.

Run `python -m docs.make_settings` after changing a setting. A test fails until that is done.
"""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo

from quesift.settings import Settings
from quesift.settings.fields import fields
from quesift.settings.section import Section

ROOT = Path(__file__).parent.parent
FIELDS = dict(fields(Settings))
ACTIVE = {"kafka.bootstrap_servers", "input.topics", "input.features", "detector.false_alarm_rate"}
"""What nearly everyone sets. The rest of config.yaml is commented out."""

INTRODUCTION = """\
# Settings

<!-- Written by `python -m docs.make_settings`. Edit the docstrings in daemon/quesift/settings/. -->

Every command takes settings from three places, each overriding the one before:

1. A YAML file: `--config config.yaml`
2. The environment: `QUESIFT_DETECTOR__WINDOW=4096`
3. The command line, in YAML: `--set 'input.topics=[orders, refunds]'`

A list or a mapping replaces the earlier one whole, but `--set input.filter.env=prod` changes one
entry. Durations are seconds, or have a unit: `500ms`, `30s`, `15m`, `1h`, `2d`. Text stays as
typed, so a topic called `no` or `007` needs no quotes. Give secrets through the environment or a
`_file` setting, since other users can see a command line.

Settings are read once, at start-up, and an unknown key or a bad value stops the command. The file
may hold 1 MiB and 100,000 values.

Defaults are in parentheses. [config.yaml](../config.yaml) also gives each number's allowed range.
"""


def manual() -> str:
    lines = [INTRODUCTION]
    for section in Settings.model_fields:
        lines.append(f"## {section}\n")
        for name, field in FIELDS.items():
            if name.startswith(f"{section}.") and not _is_section(field):
                key = name.removeprefix(f"{section}.").replace(".*.", "[].")
                default = "required" if field.is_required() else f"`{_default(field)}`"
                shown = "" if default in ("`null`", "`[]`", "`{}`") else f" ({default})"
                lines.append(f"- `{key}`{shown}: {_meaning(field)}")
        lines.append("")
    return "\n".join(lines)


def example() -> str:
    lines = [
        "# quesift's settings, each at its default. Use them with --config config.yaml.",
        "# To change one, remove the # in front of it. docs/settings.md says how the environment",
        "# and --set override this file. Give secrets through the environment or a _file setting.",
    ]
    for name, field in FIELDS.items():
        if "*" in name:
            continue
        indent, key = "  " * name.count("."), name.rpartition(".")[2]
        about = _about(field) if _is_section(field) else _meaning(field) + _bounds(field)
        lines += [""] * (not lines[-1].endswith(":"))
        lines += [f"{indent}## {line}" for line in textwrap.wrap(about, 96 - len(indent))]
        if _is_section(field):
            lines.append(f"{indent}{key}:")
        else:
            lines.append(f"{indent}{'' if name in ACTIVE else '# '}{key}: {_default(field)}")
    return "\n".join([*lines, ""])


def _is_section(field: FieldInfo) -> bool:
    return isinstance(field.annotation, type) and issubclass(field.annotation, Section)


def _about(field: FieldInfo) -> str:
    return " ".join(inspect.getdoc(field.annotation).split())


def _default(field: FieldInfo) -> str:
    listed = [field.get_default(call_default_factory=True)]
    text = yaml.safe_dump(listed, default_flow_style=True).strip()[1:-1]
    return text.strip("'")


def _meaning(field: FieldInfo) -> str:
    meaning = " ".join(field.description.split())
    choices = [f"`{choice}`" for choice in _choices(field.annotation)]
    if all(choice in meaning for choice in choices):
        return meaning
    return f"{meaning} One of {', '.join(choices)}."


def _bounds(field: FieldInfo) -> str:
    bounds = {
        kind: f"{getattr(limit, kind):,}".removesuffix(".0")
        for limit in field.metadata
        for kind in ("ge", "le")
        if hasattr(limit, kind)
    }
    unit = " seconds" if "_seconds" in repr(field) else ""
    if len(bounds) == 2:
        return f" From {bounds['ge']} to {bounds['le']}{unit}."
    if "le" in bounds:
        return f" At most {bounds['le']}{unit}."
    if bounds.get("ge", "0") not in ("0", "1"):
        return f" At least {bounds['ge']}{unit}."
    return ""


def _choices(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for inner in get_args(annotation):
            yield from _choices(inner)


if __name__ == "__main__":
    (ROOT / "docs/settings.md").write_text(manual(), encoding="utf-8")
    (ROOT / "config.yaml").write_text(example(), encoding="utf-8")
